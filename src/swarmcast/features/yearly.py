"""The anomaly of each day of earlier years against its preceding weeks, which predicts unlisted holidays.

A forecaster stores the anomalies, so that a forecast needs weeks of history instead of years.
"""

from dataclasses import dataclass

import numpy as np

from swarmcast.features.calendar import DAY, YEAR
from swarmcast.features.signal import Signal, compute_row_mean, compute_row_median, divide_or_nan

MIN_SLOT_SECONDS = 3 * 3600  # Longer slots are less noisy and smaller to store, but blur the daily pattern.
WEEK = 7 * DAY
YEAR_LAGS = np.arange(1, 4)


@dataclass(frozen=True)
class YearlyAnomalies:
    """The mean standardized anomaly in consecutive time slots, which are numbered from 1970."""

    first_slot: int
    slot_seconds: int
    slot_means: np.ndarray

    def compute_features(self, target_seconds: np.ndarray, origin_seconds: np.ndarray) -> dict[str, np.ndarray]:
        """Return the mean anomaly of earlier years, aligned by weekday and by date, from slots before the origin."""
        months = target_seconds.astype("M8[s]").astype("M8[M]")
        seconds_into_month = target_seconds - months.astype("M8[s]").astype(np.int64)
        lagged_months = months[:, None] - YEAR_LAGS * np.timedelta64(12, "M")
        lagged_seconds = {
            "weekday": target_seconds[:, None] - np.rint(YEAR_LAGS * YEAR / WEEK).astype(int) * WEEK,
            "date": lagged_months.astype("M8[s]").astype(np.int64) + seconds_into_month[:, None],
        }
        features = {}
        for alignment, seconds in lagged_seconds.items():
            slots = seconds // self.slot_seconds
            values = self.slot_means.take(slots - self.first_slot, mode="clip")
            values[slots >= origin_seconds[:, None] // self.slot_seconds] = np.nan
            features[f"a year ago, by {alignment}"] = compute_row_mean(values)
        return features


def fit_yearly_anomalies(target: np.ndarray, seconds: np.ndarray, steps_per_day: int) -> YearlyAnomalies:
    """Average by slot the difference between `target` and its median at the same time in the five previous weeks."""
    previous_weeks = Signal(target).get_values(np.arange(len(target))[:, None] - 7 * steps_per_day * np.arange(1, 6))
    anomalies = target - compute_row_median(previous_weeks)
    valid_mask = ~np.isnan(anomalies)
    slot_seconds = max(MIN_SLOT_SECONDS, DAY // steps_per_day)
    slots = seconds // slot_seconds
    # An empty slot at each end gives NaN to out-of-range lookups.
    first_slot = int(slots.min()) - 1
    slot_count = int(slots.max()) - first_slot + 2
    indices = slots[valid_mask] - first_slot
    means = divide_or_nan(
        np.bincount(indices, anomalies[valid_mask], slot_count), np.bincount(indices, minlength=slot_count)
    )
    return YearlyAnomalies(first_slot, slot_seconds, means.astype(np.float32))
