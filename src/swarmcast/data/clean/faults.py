"""Detection of sensor faults in one column, with limits fitted on training rows.

A false positive costs accuracy, so each rule is disabled for a column in which its pattern is normal.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

MIN_VALUES = 50  # fewer would check shorter columns, with less reliable limits
MAX_SPIKE_STEPS = 2  # more would flag real ramps
SPIKE_LOOKBACK_ROWS = 4  # that a spike must differ from; more miss spikes, fewer flag returns from a dip
MAX_FAULT_FRACTION = 0.03  # of training rows; a more frequent pattern is normal. Higher risks flagging real values


class Fault(IntEnum):
    """Kind of sensor fault in a row."""

    NONE = 0
    SPIKE = 1
    FALSE_ZERO = 2
    FROZEN = 3
    OUTLIER = 4


@dataclass(frozen=True, kw_only=True)
class FaultLimits:
    """Thresholds of the fault rules for one column. A rule is disabled if its threshold is None."""

    spike_threshold: float | None = None  # minimum distance of a spike from the preceding values
    max_zero_run: int | None = None  # zeros are false if they end within this many steps
    min_frozen_run: int | None = None  # a value repeated this long is frozen if within `operating_range` ...
    operating_range: tuple[float, ...] = ()
    steady_values: tuple[float, ...] = ()  # ... and is not one of these
    lower_bound: float | None = None
    upper_bound: float | None = None

    @property
    def lookback_rows(self) -> int:
        """Number of preceding rows that a causal flag can depend on."""
        return max(2 * SPIKE_LOOKBACK_ROWS + MAX_SPIKE_STEPS, self.min_frozen_run or 0)


def fit_fault_limits(values: np.ndarray, steps_per_hour: float, is_angle: bool) -> FaultLimits:
    """Fit the fault limits of a column on its training `values`. An angle is only checked for freezing."""
    measured = values[~np.isnan(values)]
    changes = np.abs(np.diff(measured))
    changes = changes[changes > 0]
    if len(changes) < MIN_VALUES:
        return FaultLimits()
    limits = _fit_frozen_limits(values, measured, steps_per_hour)
    if is_angle:
        # A nacelle holds its position for as long as the turbine stands.
        return (
            limits
            if flag_column_faults(values, limits, non_causal=True).astype(bool).mean() < MAX_FAULT_FRACTION
            else FaultLimits()
        )
    threshold = _fit_spike_threshold(values, measured, changes)
    spike_rows = np.flatnonzero(_flag_spikes(values, threshold, non_causal=False))
    are_spikes_normal = len(spike_rows) > MAX_FAULT_FRACTION * len(measured) or _is_scheduled(
        spike_rows, steps_per_hour
    )
    return replace(
        limits,
        spike_threshold=None if are_spikes_normal else threshold,
        max_zero_run=_fit_max_zero_run(measured, changes, steps_per_hour),
    )


def _fit_spike_threshold(values: np.ndarray, measured: np.ndarray, changes: np.ndarray) -> float:
    typical_change, large_change = np.quantile(changes, [0.9, 0.99])
    low, high = np.quantile(measured, [0.02, 0.98])
    # Where spikes are frequent they make up the large changes themselves, hence the cap.
    threshold = float(max(5 * min(large_change, 4 * typical_change), 0.5 * (high - low)))
    is_spike = _flag_spikes(values, threshold, non_causal=False)
    level_shift_rows = np.flatnonzero(
        is_spike & ~np.roll(is_spike, 1) & ~_flag_spikes(values, threshold, non_causal=True)
    )
    if len(level_shift_rows) >= 3:  # changes of this size are real in this column
        shift_sizes = np.abs(values[level_shift_rows] - fill_forward(values, SPIKE_LOOKBACK_ROWS)[level_shift_rows - 1])
        threshold = 1.5 * float(np.quantile(shift_sizes, 0.8))
    return threshold


def _is_scheduled(rows: np.ndarray, steps_per_hour: float) -> bool:
    """Return whether `rows` share a time of day, as for a timed heater, or for longer steps a weekday or month."""
    period = round(24 * steps_per_hour) if steps_per_hour > 0.05 else 7 if steps_per_hour > 0.01 else 12
    return len(rows) >= 4 and np.bincount(rows % period).max() >= max(4, 0.3 * len(rows))


def _fit_max_zero_run(measured: np.ndarray, changes: np.ndarray, steps_per_hour: float) -> int | None:
    """Return the longest run of false zeros, or None unless the column otherwise stays far above zero."""
    low, median = np.quantile(measured[measured != 0], [0.005, 0.5])
    is_far_from_zero = low > max(0.25 * median, np.quantile(changes, 0.9))
    return (
        max(MAX_SPIKE_STEPS, round(6 * steps_per_hour))
        if is_far_from_zero and np.mean(measured == 0) < MAX_FAULT_FRACTION
        else None
    )


def _fit_frozen_limits(values: np.ndarray, measured: np.ndarray, steps_per_hour: float) -> FaultLimits:
    # Calms, nights, stops and rated power are all at the ends of the range.
    low, high = np.quantile(measured, [0.005, 0.995])
    operating_range = (float(low + 0.04 * (high - low)), float(high - 0.04 * (high - low)))
    starts, lengths = _find_runs(values)
    is_in_range = (values[starts] > operating_range[0]) & (values[starts] < operating_range[1]) & (values[starts] != 0)
    levels = values[starts][is_in_range]
    lengths = lengths[is_in_range]
    repeat_fraction = np.mean(lengths > 1) if len(lengths) >= MIN_VALUES else 1
    if repeat_fraction > 0.25:
        return FaultLimits()
    # A coarse sensor repeats by chance, and more so in steady weather than independent draws would.
    max_chance_run = 1 + np.log(1e-9) / np.log(max(repeat_fraction, 1e-3))
    min_run_length = int(max(6, np.ceil(steps_per_hour), max_chance_run, 3 * np.quantile(lengths, 0.99)))
    repeated_levels, run_counts = np.unique(levels[lengths >= min_run_length], return_counts=True)
    return FaultLimits(
        min_frozen_run=min_run_length,
        operating_range=operating_range,
        steady_values=(0.0, *repeated_levels[run_counts >= 3].tolist()),
    )


def flag_column_faults(values: np.ndarray, limits: FaultLimits, non_causal: bool) -> np.ndarray:
    """Return a `Fault` for each row. Unless `non_causal`, it depends on at most `limits.lookback_rows` prior rows."""
    faults = np.zeros(len(values), np.uint8)
    if limits.lower_bound is not None:
        faults[values < limits.lower_bound] = Fault.OUTLIER
    if limits.upper_bound is not None:
        faults[values > limits.upper_bound] = Fault.OUTLIER
    if limits.spike_threshold is not None:
        faults[_flag_spikes(values, limits.spike_threshold, non_causal)] = Fault.SPIKE
    if limits.max_zero_run is not None and (values == 0).any():
        run_position, run_length = compute_run_positions(values)
        faults[
            (values == 0) & (run_length <= limits.max_zero_run if non_causal else run_position <= MAX_SPIKE_STEPS)
        ] = Fault.FALSE_ZERO
    if limits.min_frozen_run is not None:
        faults[_flag_frozen(values, limits.min_frozen_run, limits, non_causal)] = Fault.FROZEN
    return faults


def fill_forward(values: np.ndarray, max_steps: int) -> np.ndarray:
    """Fill the first `max_steps` rows of each gap in `values` with the value before the gap."""
    missing_rows = np.flatnonzero(np.isnan(values))
    if not len(missing_rows):
        return values
    source_rows = np.maximum.accumulate(np.where(np.diff(missing_rows, prepend=-2) > 1, missing_rows, 0)) - 1
    is_fillable = (missing_rows - source_rows <= max_steps) & (source_rows >= 0)
    filled = values.copy()
    filled[missing_rows[is_fillable]] = values[source_rows[is_fillable]]
    return filled


def _flag_spikes(values: np.ndarray, threshold: float, non_causal: bool) -> np.ndarray:
    """Flag up to `MAX_SPIKE_STEPS` rows that are far from all recent values and, if `non_causal`, then return."""
    is_spike = np.zeros(len(values) + MAX_SPIKE_STEPS, bool)
    filled = fill_forward(values, SPIKE_LOOKBACK_ROWS)
    jump_rows = np.flatnonzero(np.abs(values[1:] - filled[:-1]) > threshold) + 1
    if len(jump_rows):
        padded = np.concatenate(
            [filled, np.full(SPIKE_LOOKBACK_ROWS, np.nan)]
        )  # negative indices also read the padding
        recent = padded[jump_rows[:, None] - np.arange(1, SPIKE_LOOKBACK_ROWS + 1)]
        jump_rows = jump_rows[~(np.abs(recent - values[jump_rows, None]) <= threshold / 2).any(axis=1)]
        jump_rows = jump_rows[np.diff(jump_rows, prepend=-2) > 1]
        distances = np.abs(padded[jump_rows[:, None] + np.arange(1, MAX_SPIKE_STEPS + 1)] - padded[jump_rows - 1, None])
        if non_causal:
            is_transient = (distances <= threshold / 2).any(axis=1)
            jump_rows, distances = jump_rows[is_transient], distances[is_transient]
        is_spike[jump_rows] = True
        is_spike[jump_rows[distances[:, 0] > threshold] + 1] = True
    return is_spike[: len(values)] & ~np.isnan(values)


def _flag_frozen(values: np.ndarray, min_run_length: int, limits: FaultLimits, non_causal: bool) -> np.ndarray:
    repeat_rows = np.flatnonzero(values[1:] == values[:-1])
    if not (
        repeat_rows[min_run_length - 2 :] - repeat_rows[: max(len(repeat_rows) - min_run_length + 2, 0)]
        == min_run_length - 2
    ).any():
        return np.zeros(len(values), bool)
    run_position, run_length = compute_run_positions(values)
    is_operating = (
        (values > limits.operating_range[0])
        & (values < limits.operating_range[1])
        & ~np.isin(values, limits.steady_values)
    )
    return is_operating & ((run_length if non_causal else run_position) >= min_run_length)


def _find_runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row and the length of each run of equal `values`."""
    starts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
    return starts, np.diff(starts, append=len(values))


def compute_run_positions(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's one-based position within its run of equal `values`, and the length of that run."""
    starts, lengths = _find_runs(values)
    return np.arange(1, len(values) + 1) - np.repeat(starts, lengths), np.repeat(lengths, lengths)
