"""Create model files with the components that format 2 added, and their forecasts. Never regenerate them."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import swarmcast as sc

FIXTURE_DIRECTORY = Path(__file__).parent
COMMON_OPTIONS = {"target": "y", "horizon": 4, "model": "ridge", "trials": 4, "jobs": 1, "max_pairs": 2000}
FLEET_OPTIONS = {"id": "site", "pool": True, "total": True, "capacity": "rated"}
# The name of each model, its measurements, its weather, and its options.
CASES = {
    "day-ahead": ("farm", "runs", {"horizon": None, "day_ahead": "09:00", "issued": "issued", "weather_delay": "2h"}),
    "solar": ("solar", "sky", {"horizon": 12, "capacity": 80}),
    "direction": ("vane", None, {"direction": "y"}),
    "holidays": ("weeks", None, {"holidays": "DE"}),
    "pooled": ("fleet", None, FLEET_OPTIONS),
    "pooled-weather": ("fleet", "sites", FLEET_OPTIONS | {"horizon": 0, "model": "auto", "trials": 8}),
    "separate-total": ("fleet", None, FLEET_OPTIONS | {"pool": False}),
}


def make_inputs():
    rng = np.random.default_rng(0)
    hours = pd.date_range("2024-04-01", periods=800, freq="h")
    measured_row_count = 24 * 30 + 9

    def simulate_ar1(row_count=800, coefficient=0.95):
        return lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], rng.normal(size=row_count))

    def make_power(speed, rated):
        return pd.DataFrame({"time": hours, "y": rated * np.clip((speed - 3) / 9, 0, 1) ** 2})[:measured_row_count]

    u = 6 + 3 * simulate_ar1()
    v = 3 * simulate_ar1()
    runs = [
        pd.DataFrame({"issued": hours[row], "time": hours, "u": u + 0.5 * simulate_ar1(), "v": v})[row : row + 60 : 3]
        for row in range(0, measured_row_count, 12)
    ]
    ghi = (
        800 * np.sin(2 * np.pi * (hours.hour - 6) / 24).to_numpy().clip(0) * (0.7 + 0.15 * simulate_ar1()).clip(0.1, 1)
    )
    speeds = {name: np.hypot(u, v) + 0.5 * simulate_ar1() for name in "abc"}
    weeks = pd.date_range("2018-01-01", periods=310, freq="7D")
    return {
        "farm": make_power(np.hypot(u, v), 20),
        "runs": pd.concat(runs),
        "solar": pd.DataFrame({"time": hours, "y": ghi / 10 * (1 + 0.05 * simulate_ar1(coefficient=0.3))})[
            :measured_row_count
        ],
        "sky": pd.DataFrame({"time": hours, "ghi": ghi}),
        "vane": pd.DataFrame({"time": hours, "y": (350 + 60 * simulate_ar1()) % 360}),
        "weeks": pd.DataFrame({"time": weeks, "y": 300 - 40 * (weeks.day_of_year > 353) + 4 * simulate_ar1(310, 0.5)}),
        "fleet": pd.concat(
            make_power(speeds[name], capacity).assign(site=name, rated=capacity)
            for capacity, name in enumerate(speeds, 20)
        ),
        "sites": pd.concat(
            pd.DataFrame({"time": hours, "site": name, "speed": speeds[name] + 0.5 * simulate_ar1()}) for name in speeds
        ),
    }


def get_input_path(name):
    return name and FIXTURE_DIRECTORY / f"input-{name}.csv.gz"


def predict_case(case_name):
    """Return the stored model's forecast. The pooled case includes a series that was not in the training data."""
    source, weather, _ = CASES[case_name]
    rows = pd.read_csv(get_input_path(source))
    if case_name == "pooled":
        rows = pd.concat([rows, rows[rows.site == "a"].assign(site="new", y=lambda frame: 3 * frame.y)])
    frame = sc.load(FIXTURE_DIRECTORY / f"{case_name}.swarmcast").predict(rows, weather=get_input_path(weather))
    return frame.astype({"time": str})[:: 10 if len(frame) > 100 else 1].reset_index(drop=True)


def main():
    for name, frame in make_inputs().items():
        frame.to_csv(get_input_path(name), index=False, float_format="%.2f", compression={"method": "gzip", "mtime": 0})
    for case_name, (source, weather, options) in CASES.items():
        sc.save(
            sc.fit(get_input_path(source), weather=get_input_path(weather), **COMMON_OPTIONS | options).forecaster,
            FIXTURE_DIRECTORY / f"{case_name}.swarmcast",
        )
        predict_case(case_name).to_csv(FIXTURE_DIRECTORY / f"{case_name}.csv", index=False)


if __name__ == "__main__":
    main()
