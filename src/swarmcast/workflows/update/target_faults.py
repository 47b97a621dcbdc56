"""Detection of target values from a dead sensor or in other units, which no model may be trained on."""

import numpy as np

from swarmcast.data.clean.faults import compute_run_positions
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.forecasting.input_validation.training_stats import (
    MAX_RANGE_MULTIPLE,
    SPANS_PER_WEEK,
    ValueRange,
)

# Values this many times above or below the training range indicate a change of units. A lower factor detects more of
# those, and also rejects more real changes.
UNIT_CHANGE_FACTOR = 2.5


def find_target_faults(model: Forecaster, values: np.ndarray) -> tuple[np.ndarray, str | None]:
    """Return a mask of the faulty target `values`, and a description of the fault if it lasts to their end."""
    spec = model.feature_spec
    is_faulty = np.zeros(len(values), bool)
    if spec.circular:
        return is_faulty, None
    training_range = model.stats.ranges[spec.target]
    valid_rows = np.flatnonzero(~np.isnan(values))
    is_faulty[valid_rows] = _detect_target_faults(model, training_range, values[valid_rows])
    faulty_rows = np.flatnonzero(is_faulty)
    if len(faulty_rows) > 1 and faulty_rows[-2] >= valid_rows[-1] - spec.trailing_steps:
        return is_faulty, f"{training_range.format_units_warning(spec.target, values[faulty_rows[-1]])} and its sensor"
    return is_faulty, None


def _detect_target_faults(model: Forecaster, training_range: ValueRange, values: np.ndarray) -> np.ndarray:
    cycle_steps = model.feature_spec.trailing_steps
    _, run_lengths = compute_run_positions(values)
    is_frozen = run_lengths > model.stats.max_run_lengths[1]
    is_faulty = (
        training_range.find_dead_rows(values, cycle_steps)
        | training_range.is_out_of_range(values, MAX_RANGE_MULTIPLE)
        | is_frozen
    )
    if training_range.has_trend:
        return is_faulty
    magnitudes = np.abs(values)
    # A series that returns to zero is too large only at its peaks, so the fault extends from one peak to the next.
    peak_interval = 1 if training_range.excludes_zero else SPANS_PER_WEEK * cycle_steps
    is_large = magnitudes > UNIT_CHANGE_FACTOR * max(abs(training_range.low), abs(training_range.high))
    if np.count_nonzero(is_large) > 2:
        is_faulty |= _extend_mask(is_large, peak_interval)
    return is_faulty | _detect_scale_drop(training_range, magnitudes, cycle_steps, peak_interval)


def _detect_scale_drop(
    training_range: ValueRange, magnitudes: np.ndarray, cycle_steps: int, peak_interval: int
) -> np.ndarray:
    """Mark long runs of small values that begin abruptly. A seasonal decline is gradual, unlike a change of units."""
    if training_range.excludes_zero:
        is_small = magnitudes < training_range.low
    else:
        is_small = magnitudes < training_range.min_weekly_peak / UNIT_CHANGE_FACTOR
    positions_in_run, run_lengths = compute_run_positions(is_small)
    run_starts = np.arange(len(magnitudes)) + 1 - positions_in_run
    cumulative_sums = np.append(0, np.cumsum(magnitudes))
    window_steps = max(cycle_steps, peak_interval)

    def compute_means(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return (cumulative_sums[stops] - cumulative_sums[starts]) / np.maximum(stops - starts, 1)

    means_before = compute_means(np.maximum(run_starts - window_steps, 0), run_starts)
    means_after = compute_means(run_starts, run_starts + np.minimum(run_lengths, window_steps))
    is_abrupt = (run_starts == 0) | (means_before > UNIT_CHANGE_FACTOR * means_after)
    return is_small & (run_lengths >= max(peak_interval, cycle_steps // 4)) & is_abrupt


def _extend_mask(mask: np.ndarray, width: int) -> np.ndarray:
    """Return a mask of the marked rows and of those less than `width` rows after one."""
    rows = np.arange(len(mask))
    return rows - np.maximum.accumulate(np.where(mask, rows, -width)) < width
