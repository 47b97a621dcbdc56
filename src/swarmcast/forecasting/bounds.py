"""Physical bounds on a forecast: a floor, a capacity, and zero output at night."""

from dataclasses import dataclass

import numpy as np

from swarmcast.features.history import History
from swarmcast.features.signal import Signal

NIGHT_LOOKBACK_DAYS = 14  # More classifies fewer overcast hours as night, and adapts later to shorter days.
# Standard deviations below zero. More retains the floor under a larger standby consumption, and longer in a frost.
STANDBY_TOLERANCE = 0.1
MIN_IDLE_FRACTION = 0.02  # Of values near zero. It distinguishes plant output from a temperature that crosses zero.
FLOOR_QUANTILE = 0.002  # The fraction of the values that may lie below the floor.
ZERO_TOLERANCE = 1e-5  # In standardized units, above the rounding error of float32.


@dataclass(frozen=True)
class Bounds:
    """The physical bounds that the training data showed."""

    never_negative: bool = False
    """Whether the target is non-negative, apart from a standby consumption down to `floor`."""
    is_zero_at_night: bool = False
    """Whether the target is reliably zero at the times of day at which it has been zero for two weeks."""
    capacity: float | None = None
    floor: float = 0.0

    def compute_limits(self, history: History, origins: np.ndarray, leads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper limits in the target's original units, each of shape (origins, leads)."""
        shape = (len(origins), len(leads))
        lower = np.full(shape, -np.inf)
        upper = np.full(shape, np.inf if self.capacity is None else self.capacity)
        if self.never_negative:
            # Summer temperatures are never negative either, so a recent value below the floor disables it.
            threshold = history.spec.standardizer.transform(np.array(self.floor)) - STANDBY_TOLERANCE
            was_below_floor = (
                Signal(history.target.values < threshold).compute_trailing_mean(
                    origins, 7 * history.spec.trailing_steps
                )
                > 0
            )
            lower[~was_below_floor] = self.floor
        if self.is_zero_at_night:
            is_night = _detect_night(history, origins, leads)
            lower[is_night] = upper[is_night] = 0
        conversion = history.day_profiles.conversion
        if history.weather and conversion and conversion.darkness_threshold is not None:
            entries = history.weather.find_entries(origins[:, None] + leads, origins[:, None])
            is_dark = history.weather.values[0, entries] <= conversion.darkness_threshold
            lower[is_dark] = upper[is_dark] = 0
        return lower, upper


def fit_bounds(history: History, labels: np.ndarray, capacity: float | None) -> Bounds:
    """Infer the bounds from the training `labels`, in the target's original units."""
    if history.spec.circular:
        return Bounds()
    values = labels[~np.isnan(labels)]
    standby_limit = STANDBY_TOLERANCE * history.spec.standardizer.std
    floor = min(0.0, float(np.quantile(values, FLOOR_QUANTILE)))
    has_idle_periods = np.mean(np.abs(values) <= standby_limit) > MIN_IDLE_FRACTION and floor >= -standby_limit
    if values.min() < 0 and not has_idle_periods:
        return Bounds(capacity=capacity)
    return Bounds(
        never_negative=True, is_zero_at_night=_is_zero_at_night(history, labels), capacity=capacity, floor=floor
    )


def _is_zero_at_night(history: History, labels: np.ndarray) -> bool:
    """Return whether `_detect_night` selects over 10% of the rows, of which over 97% are zero."""
    cycle = history.spec.cycle
    if not (cycle and cycle.daily and cycle.steps > 1 and np.mean(labels == 0) > 0.1):
        return False
    rows = np.flatnonzero(~np.isnan(labels[1:])) + 1
    night_labels = labels[rows[_detect_night(history, rows - 1, np.ones(1, int))[:, 0]]]
    return bool(len(night_labels) > 0.1 * len(rows) and np.mean(night_labels == 0) > 0.97)


def _detect_night(history: History, origins: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """Return a mask, shape (origins, leads), of the times of day at which the target has recently always been zero."""
    assert history.spec.cycle
    steps_per_day = history.spec.cycle.steps
    zero_threshold = history.standardized_zero + ZERO_TOLERANCE
    is_night = np.empty((len(origins), len(leads)), bool)
    lead_days = -(-leads // steps_per_day)
    for day_count in np.unique(lead_days).tolist():
        lead_mask = lead_days == day_count
        times = origins[:, None] + leads[lead_mask]
        rows = np.arange(times.min(), times.max() + 1)
        lags = (day_count + np.arange(NIGHT_LOOKBACK_DAYS)) * steps_per_day
        past_values = history.target.get_values(history.get_same_time_rows(rows, lags))
        was_zero = (np.fmax.reduce(past_values, axis=1) < zero_threshold) & ((~np.isnan(past_values)).sum(1) > 1)
        is_night[:, lead_mask] = Signal(was_zero, rows[0]).get_values(times) > 0
    # Zeros throughout the last week indicate a shutdown, not night.
    was_producing = history.target.compute_trailing_mean(origins, 7 * steps_per_day) > zero_threshold
    return is_night & was_producing[:, None]
