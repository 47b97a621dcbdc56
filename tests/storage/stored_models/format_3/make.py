"""Create model files of format 3, which added feature version 2, and their forecasts. Never regenerate them."""

from pathlib import Path

import pandas as pd

import swarmcast as sc

FIXTURE_DIRECTORY = Path(__file__).parent
COMMON_OPTIONS = {
    "target": "y",
    "horizon": 4,
    "trials": 4,
    "jobs": 1,
    "max_pairs": 2000,
    "param": {"width": 8, "n_estimators": 8},
}
# The name of each model, its measurements, and its options.
CASES = {
    "load": ("more/input-load", {"known": "temperature"}),
    "solar": ("format_3/input-solar", {"known": "ghi"}),
    "wind": ("more/input-wind", {"strategy": "hybrid", "horizon": 6}),
}


def get_input_path(case_name):
    return FIXTURE_DIRECTORY.parent / f"{CASES[case_name][0]}.csv.gz"


def predict_case(case_name):
    return (
        sc.load(FIXTURE_DIRECTORY / f"{case_name}.swarmcast").predict(get_input_path(case_name)).astype({"time": str})
    )


def main():
    power, irradiance = (
        pd.read_csv(FIXTURE_DIRECTORY.parent / "format_2" / f"input-{name}.csv.gz") for name in ("solar", "sky")
    )
    irradiance.merge(power, how="left").to_csv(
        get_input_path("solar"), index=False, compression={"method": "gzip", "mtime": 0}
    )
    for case_name, (_, options) in CASES.items():
        sc.save(
            sc.fit(get_input_path(case_name), **COMMON_OPTIONS | options).forecaster,
            FIXTURE_DIRECTORY / f"{case_name}.swarmcast",
        )
        predict_case(case_name).to_csv(FIXTURE_DIRECTORY / f"{case_name}.csv", index=False)


if __name__ == "__main__":
    main()
