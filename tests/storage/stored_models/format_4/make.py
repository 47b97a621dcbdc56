"""Create model files with the components that format 4 added, and their forecasts. Never regenerate them.

Each model is fitted on the first `TRAINING_DAYS`, so that its forecast from the end of the input has a self-check.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import swarmcast as sc

FIXTURE_DIRECTORY = Path(__file__).parent
TRAINING_DAYS = 24
MEASURED_ROW_COUNT = 24 * 36 + 10
HOURS = pd.date_range("2024-04-01", periods=MEASURED_ROW_COUNT + 60, freq="h")
COMMON_OPTIONS = {"target": "y", "horizon": 6, "model": "ridge", "trials": 4, "jobs": 1, "max_pairs": 2000}
ENSEMBLE_OPTIONS = {"model": "auto", "param": {"width": 8, "n_estimators": 8}}
# The name of each model, its measurements, its weather, and its options.
CASES = {
    "load": ("load", None, ENSEMBLE_OPTIONS),
    "day-ahead": ("solar", "runs", ENSEMBLE_OPTIONS | {"horizon": None, "day_ahead": "09:00"}),
    "pooled": ("fleet", None, {"id": "site", "pool": True, "total": True}),
    "direction": ("vane", None, {"horizon": 0, "known": "nwp_direction", "direction": "y"}),
    "on-change": ("heater", None, {"step": "1h"}),
}


def make_inputs():
    rng = np.random.default_rng(0)

    def simulate_ar1(coefficient=0.9):
        return lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], rng.normal(size=len(HOURS)))

    def make_frame(values, **columns):
        return pd.DataFrame({"time": HOURS, "y": values, **columns})[:MEASURED_ROW_COUNT]

    wave = np.sin(2 * np.pi * (HOURS.hour.to_numpy() - 6) / 24)
    is_changed = np.arange(len(HOURS)) >= 24 * TRAINING_DAYS
    noise_factor = np.where(is_changed, 2, 1)
    ghi = 800 * wave.clip(0) * (0.7 + 0.15 * simulate_ar1()).clip(0.1, 1)
    runs = []
    for row in range(0, MEASURED_ROW_COUNT, 12):
        hourly_means = (ghi * (1 + 0.1 * simulate_ar1()))[row + 1 : row + 61]
        running_means = (hourly_means.reshape(-1, 6).cumsum(axis=1) / np.arange(1, 7)).ravel()
        runs.append(pd.DataFrame({"init_time": HOURS[row], "time": HOURS[row + 1 : row + 61], "DSWRF": running_means}))
    direction = rng.uniform(0, 360, len(HOURS))
    switch_minutes = rng.uniform(10, 40, 2 * MEASURED_ROW_COUNT).cumsum()
    return {
        "load": make_frame(100 + 20 * wave + 2 * noise_factor * simulate_ar1()),
        "solar": make_frame(ghi / 10 * np.where(is_changed, 0.85, 1)),
        "runs": pd.concat(runs),
        "fleet": pd.concat(
            make_frame(size * (10 + 2 * wave + 0.3 * noise_factor * simulate_ar1()), site=site)
            for size, site in enumerate("abc", 1)
        ),
        "vane": make_frame((direction + rng.normal(0, 5, len(HOURS))) % 360, nwp_direction=direction),
        "heater": pd.DataFrame(
            {
                "time": HOURS[0] + pd.to_timedelta((60 * switch_minutes).round(), "s"),
                "y": np.arange(len(switch_minutes)) % 2 * rng.normal(2000, 30, len(switch_minutes)),
            }
        ),
    }


def get_input_path(name):
    return name and FIXTURE_DIRECTORY / f"input-{name}.csv.gz"


def predict_case(case_name):
    data_name, weather_name, _ = CASES[case_name]
    model = sc.load(FIXTURE_DIRECTORY / f"{case_name}.swarmcast")
    forecast = model.predict(get_input_path(data_name), weather=get_input_path(weather_name))
    return forecast.drop(columns="warning", errors="ignore").astype({"time": str}).tail(24).reset_index(drop=True)


def main():
    for name, frame in make_inputs().items():
        compression = {"method": "gzip", "mtime": 0}
        frame.to_csv(get_input_path(name), index=False, float_format="%.2f", compression=compression)
    for case_name, (data_name, weather_name, options) in CASES.items():
        frame = pd.read_csv(get_input_path(data_name), parse_dates=["time"])
        training_frame = frame[frame.time < HOURS[24 * TRAINING_DAYS]]
        run = sc.fit(training_frame, weather=get_input_path(weather_name), **COMMON_OPTIONS | options)
        sc.save(run.forecaster, FIXTURE_DIRECTORY / f"{case_name}.swarmcast")
        predict_case(case_name).to_csv(FIXTURE_DIRECTORY / f"{case_name}.csv", index=False)


if __name__ == "__main__":
    main()
