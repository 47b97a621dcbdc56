"""Create a small model file of format 1 for each case, with its forecast from `input.csv`.

Never regenerate them. A new format gets its own fixtures.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import swarmcast as sc

FIXTURE_DIRECTORY = Path(__file__).parent
ROW_COUNT = 130
COMMON_OPTIONS = {"target": "load", "horizon": 3, "known": "temperature", "model": "ridge", "trials": 4, "jobs": 1}
CASES = {
    "auto": {"model": "auto", "param": {"n_estimators": 10}},
    "lssvr": {"model": "lssvr"},
    "svr": {"model": "svr"},
    "xgboost": {"model": "xgboost", "param": {"n_estimators": 10}},
    "delm": {"model": "delm", "param": {"layers": "6-4"}},
    "mlp": {"model": "mlp"},
    "ridge": {},
    "arima-lssvr": {"model": "arima-lssvr"},
    "recursive": {"strategy": "recursive"},
    "hybrid": {"strategy": "hybrid", "direct_steps": 2},
    "per-step": {"tune_per_step": True, "features": "window", "pca": 3, "correct_bias": True},
    "horizon-0": {"horizon": 0, "model": "lssvr"},
    "fleet": {"id": "site"},
}


def make_measurements(seed):
    rng = np.random.default_rng(seed)
    temperature = 15 + np.convolve(rng.normal(size=ROW_COUNT), np.ones(6), "same")
    load = 100 + 20 * np.sin(2 * np.pi * np.arange(ROW_COUNT) / 24) + 2 * temperature + rng.normal(size=ROW_COUNT)
    load[-3:] = np.nan
    timestamps = pd.date_range("2024-01-01", periods=ROW_COUNT, freq="h")
    return pd.DataFrame({"time": timestamps, "load": load.round(2), "temperature": temperature.round(2)})


def main():
    make_measurements(0).to_csv(FIXTURE_DIRECTORY / "input.csv", index=False)
    fleet = pd.concat([make_measurements(seed).assign(site=f"00{seed}") for seed in (1, 2)])
    fleet.to_csv(FIXTURE_DIRECTORY / "input-fleet.csv", index=False)
    for case_name, options in CASES.items():
        source = FIXTURE_DIRECTORY / ("input-fleet.csv" if "id" in options else "input.csv")
        model = sc.fit(source, **COMMON_OPTIONS | options, max_pairs=100).forecaster
        sc.save(model, FIXTURE_DIRECTORY / f"{case_name}.swarmcast")
        model.predict(source).to_csv(FIXTURE_DIRECTORY / f"{case_name}.csv", index=False)


if __name__ == "__main__":
    main()
