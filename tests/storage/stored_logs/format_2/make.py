"""Create forecast logs of format 2, with their measurements and scores. Never regenerate them after a release.

Their model records have "max_lead", and "aggregates" or "hold_limits" in the layout.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import swarmcast as sc

FIXTURE_DIRECTORY = Path(__file__).parent
COMMON_OPTIONS = {"target": "y", "model": "ridge", "trials": 3, "jobs": 1}
TRAINING_END = "2024-03-20"
ISSUE_TIMES = ("2024-03-20 09:00", "2024-03-21 09:00")
HORIZONS = (2, 6)  # Each log has two models, which only "max_lead" distinguishes.
CASES = {"step-change": {}, "irregular": {"step": "1h"}}  # The options for each input.


def make_measurements(name):
    generator = np.random.default_rng(0)
    timestamps = pd.date_range("2024-03-01", "2024-03-23", freq="15min", inclusive="left")
    values = 100 + 20 * np.sin(2 * np.pi * timestamps.hour / 24) + generator.normal(size=len(timestamps))
    frame = pd.DataFrame({"time": timestamps, "y": values})
    if name == "irregular":
        frame["time"] += pd.to_timedelta(generator.integers(840, size=len(frame)), "s")
    else:
        hourly_sums = frame[frame.time < "2024-03-10"].resample("h", on="time").sum().reset_index()
        frame = pd.concat([hourly_sums, frame[frame.time >= "2024-03-10"]])
    return frame.round({"y": 1})


def get_input_path(name):
    return FIXTURE_DIRECTORY / f"input-{name}.csv.gz"


def main():
    for name, options in CASES.items():
        measurements = make_measurements(name)
        measurements.to_csv(get_input_path(name), index=False, compression={"method": "gzip", "mtime": 0})
        log_path = FIXTURE_DIRECTORY / f"{name}.csv"
        for horizon in HORIZONS:
            model = sc.fit(
                measurements[measurements.time < TRAINING_END], horizon=horizon, **COMMON_OPTIONS | options
            ).forecaster
            for issue_time in ISSUE_TIMES:
                sc.log_forecast(model, model.predict(measurements, at=issue_time), log_path)
        scores = sc.score(log_path, get_input_path(name)).to_json()
        (FIXTURE_DIRECTORY / f"{name}.json").write_text(json.dumps(scores) + "\n")


if __name__ == "__main__":
    main()
