"""Create model files of format 1 with the components that those in the parent directory lack, and their forecasts.

Release 0.1.0 wrote them. Never regenerate them.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import swarmcast as sc

FIXTURE_DIRECTORY = Path(__file__).parent
COMMON_OPTIONS = {"target": "y", "horizon": 4, "model": "ridge", "trials": 4, "jobs": 1, "max_pairs": 3000}
# The name of each model, its input, and its options.
CASES = {
    "band-networks": ("load", {"known": "temperature", "quantiles": [0.05, 0.25, 0.75, 0.95]}),
    "gap": ("load", {"known": "temperature", "gap": 2, "horizon": 2}),
    "select": ("load", {"known": "temperature", "select": 12}),
    "label": ("load", {"known": ["temperature", "sky"]}),
    "bias": ("drifting", {"correct_bias": True, "features": "window", "baseline": "level", "lags": 1}),
    "wind": ("wind", {"past": ["speed", "wind_direction"], "capacity": 2000}),
    "wind-learnt": ("wind", {"past": "speed", "baseline": "learnt"}),
    "years": ("years", {"holidays": "DE"}),
    "clock-change": ("berlin", {"timezone": "Europe/Berlin", "horizon": 12}),
    "nights": ("solar", {"known": "ghi", "capacity": 70, "horizon": 24}),
    "resampled": ("wind", {"step": "30min"}),
}


def make_inputs():
    rng = np.random.default_rng(0)

    def simulate_ar1(row_count, coefficient=0.95):
        return lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], rng.normal(size=row_count))

    def make_frame(start, step, y, future_row_count=0, zone=None, **columns):
        timestamps = pd.date_range(start, periods=len(y), freq=step, tz=zone).tz_localize(None)
        return pd.DataFrame(
            {"time": timestamps, "y": np.where(np.arange(len(y)) < len(y) - future_row_count, y, np.nan), **columns}
        )

    daily_cycle = np.sin(2 * np.pi * (np.arange(1500) - 6) / 24)
    temperature = 12 + 4 * simulate_ar1(1500)
    sky = rng.choice(["clear", "cloud", "rain"], 1500)
    load = 500 + 80 * daily_cycle - 6 * temperature + 15 * (sky == "rain") + 5 * simulate_ar1(1500, 0.6)
    speed = np.abs(8 + 3 * simulate_ar1(1500))
    power = 2000 * np.clip((speed - 3) / 10, 0, 1) ** 2
    direction = (200 + 90 * simulate_ar1(1500)) % 360
    days = pd.date_range("2022-01-01", periods=2898, freq="6h")
    is_holiday = days.strftime("%m-%d").isin(["01-01", "05-01", "10-03", "12-25", "12-26"])
    multiyear_load = (
        300 + 50 * (days.hour == 12) - 40 * (days.day_of_week > 4) - 60 * is_holiday + 4 * simulate_ar1(len(days))
    )
    local_timestamps = pd.date_range("2024-02-10", periods=1250, freq="h", tz="Europe/Berlin")
    office_load = (
        100
        + 60 * ((local_timestamps.hour >= 8) & (local_timestamps.hour < 17))
        + 2 * simulate_ar1(len(local_timestamps))
    )
    ghi = 800 * daily_cycle.clip(0) * (0.7 + 0.15 * simulate_ar1(1500)).clip(0.1, 1)
    frames = {
        "load": make_frame("2024-01-01", "h", load, 4, temperature=temperature, sky=sky),
        "drifting": make_frame("2024-01-01", "h", 100 + 0.05 * np.arange(900) + 6 * rng.normal(size=900)),
        "wind": make_frame("2024-01-01", "10min", power, speed=speed, wind_direction=direction),
        "years": make_frame("2022-01-01", "6h", multiyear_load),
        "berlin": make_frame("2024-02-10", "h", office_load, zone="Europe/Berlin"),
        "solar": make_frame("2024-04-01", "h", ghi / 10 * (1 + 0.03 * simulate_ar1(1500, 0.3)), 24, ghi=ghi),
    }
    return {name: frame.set_index("time").round(1) for name, frame in frames.items()}


def main():
    for name, frame in make_inputs().items():
        frame.to_csv(FIXTURE_DIRECTORY / f"input-{name}.csv.gz", compression={"method": "gzip", "mtime": 0})
    for case_name, (source, options) in CASES.items():
        model = sc.fit(FIXTURE_DIRECTORY / f"input-{source}.csv.gz", **COMMON_OPTIONS | options).forecaster
        sc.save(model, FIXTURE_DIRECTORY / f"{case_name}.swarmcast")
        model.predict(FIXTURE_DIRECTORY / f"input-{source}.csv.gz").to_csv(
            FIXTURE_DIRECTORY / f"{case_name}.csv", index=False
        )


if __name__ == "__main__":
    main()
