"""Write the manual's sample: a simulated wind farm, and weather forecasts whose error grows with the lead time."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

OUTPUT_DIRECTORY = Path(__file__).parent
LAST_ISSUE_HOUR = 60 * 24
LEAD_HOURS = np.arange(0, 55, 3)


def simulate_ar_process(rng: np.random.Generator, shape: int | tuple[int, int], coefficient: float) -> np.ndarray:
    """Return an AR(1) process along the last axis, with a stationary variance of 1."""
    return lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], rng.normal(size=shape))


def main() -> None:
    """Write `farm.csv` and `nwp.csv` to `OUTPUT_DIRECTORY`."""
    rng = np.random.default_rng(0)
    timestamps = pd.date_range("2024-01-01", periods=LAST_ISSUE_HOUR + 72, freq="h")
    eastward_wind = 5 + 5 * simulate_ar_process(rng, len(timestamps), 0.97)
    northward_wind = 4 * simulate_ar_process(rng, len(timestamps), 0.97)
    wind_speed = np.hypot(eastward_wind, northward_wind) + 0.5 * simulate_ar_process(rng, len(timestamps), 0.6)
    power = 20 * np.clip((wind_speed - 3) / 9, 0, 1) ** 2
    measurements = pd.DataFrame({"time": timestamps, "power": power.round(2)})
    measurements[: LAST_ISSUE_HOUR + 10].to_csv(OUTPUT_DIRECTORY / "farm.csv", index=False)

    issue_hours = np.arange(0, LAST_ISSUE_HOUR + 1, 12)
    valid_hours = (issue_hours[:, None] + LEAD_HOURS).ravel()
    runs = pd.DataFrame({"issued": timestamps[issue_hours.repeat(len(LEAD_HOURS))], "time": timestamps[valid_hours]})
    error_std = 0.6 + LEAD_HOURS / 40
    for column, wind in (("u100", eastward_wind), ("v100", northward_wind)):
        errors = error_std * simulate_ar_process(rng, (len(issue_hours), len(LEAD_HOURS)), 0.8)
        runs[column] = (wind[valid_hours] + errors.ravel()).round(1)
    runs.to_csv(OUTPUT_DIRECTORY / "nwp.csv", index=False, date_format="%Y-%m-%d %H:%M")


if __name__ == "__main__":
    main()
