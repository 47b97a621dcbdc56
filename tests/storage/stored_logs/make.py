"""Create forecast logs of format 1, with their models and scores. Commit aa00ee8 wrote them. Never regenerate them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import swarmcast as sc

FIXTURE_DIRECTORY = Path(__file__).parent
COMMON_OPTIONS = {"target": "y", "model": "ridge", "trials": 3, "jobs": 1}
TRAINING_END = "2024-03-29"
ISSUE_TIMES = ("2024-03-29 09:00", "2024-03-30 09:00", "2024-03-30 09:00")  # DST starts on 31 March.
# The name of each log, its measurements, and the options of its model.
CASES = {
    "day-ahead": ("single", {"day_ahead": "09:00", "capacity": 200}),
    "horizon-0": ("single", {"horizon": 0, "known": "x"}),
    "fleet": ("fleet", {"horizon": 4, "id": "site", "pool": True, "total": True}),
}


def make_measurements(seed):
    generator = np.random.default_rng(seed)
    times = pd.date_range("2024-03-01", "2024-04-03", freq="h", tz="Europe/Berlin")
    x = generator.normal(size=len(times))
    y = 100 + 20 * np.sin(2 * np.pi * times.hour / 24) + 2 * x + generator.normal(size=len(times))
    return pd.DataFrame({"time": times, "y": y, "x": x}).round({"y": 1, "x": 1})


def get_input_path(case_name):
    return FIXTURE_DIRECTORY / f"input-{CASES[case_name][0]}.csv.gz"


def predict_at(model, case_name, issue_time):
    measurements = pd.read_csv(get_input_path(case_name), dtype={"site": str})
    if case_name == "horizon-0":
        return model.predict(measurements[measurements.time >= issue_time][:6])
    return model.predict(measurements, at=issue_time)


def main():
    fleet = pd.concat(make_measurements(seed).assign(site=name) for seed, name in enumerate(["007", "=b"]))
    inputs = {"single": make_measurements(2), "fleet": fleet.drop(columns="x")}
    for case_name, (input_name, options) in CASES.items():
        measurements = inputs[input_name]
        measurements.to_csv(get_input_path(case_name), index=False)
        model = sc.fit(measurements[measurements.time < TRAINING_END], **COMMON_OPTIONS | options).forecaster
        sc.save(model, FIXTURE_DIRECTORY / f"{case_name}.swarmcast")
        for issue_time in ISSUE_TIMES:
            sc.log_forecast(model, predict_at(model, case_name, issue_time), FIXTURE_DIRECTORY / f"{case_name}.csv")
        scores = sc.score(FIXTURE_DIRECTORY / f"{case_name}.csv", get_input_path(case_name)).to_json()
        (FIXTURE_DIRECTORY / f"{case_name}.json").write_text(json.dumps(scores) + "\n")


if __name__ == "__main__":
    main()
