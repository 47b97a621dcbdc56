"""Detection and repair of future covariates that were padded with zeros or with one repeated value."""

import numpy as np
import pandas as pd

from swarmcast.data.clean.faults import compute_run_positions
from swarmcast.features.calendar import Cycle
from swarmcast.forecasting.input_validation.windows import count_in_windows

MIN_HISTORY_CHANGES = 20  # A flag or a rare event changes too seldom for a constant run to indicate padding.
RUN_LENGTH_FACTOR = 2  # On the longest past run. Lower detects shorter padding, and flags more steady weather.
DROP_FACTOR = 1.5  # On the largest past change, for a drop to zero.
PHASE_TOLERANCE_HOURS = 2  # Allows for the seasonal shift of sunrise, and for daylight saving time.


def detect_padding_at_origins(
    values: np.ndarray,
    future_values: np.ndarray,
    origins: np.ndarray,
    *,
    cycle: Cycle | None,
    max_zero_run_length: int,
    lookback_rows: int,
) -> np.ndarray:
    """Return `detect_padding` at each origin, as a mask of `future_values`, shape (n_origins, n_future_rows).

    The past of an origin is the `lookback_rows` rows of `values` up to it.
    """
    is_padded = np.zeros(future_values.shape, bool)
    indices = np.arange(len(origins))
    if len(origins) > 1:
        indices = _find_candidate_indices(values, future_values, origins, cycle, max_zero_run_length, lookback_rows)
    for index in indices:
        past_values = values[: origins[index] + 1][-lookback_rows:]
        window = np.concatenate([past_values, future_values[index]])
        is_padded[index] = detect_padding(window, len(past_values) - 1, cycle, max_zero_run_length)[len(past_values) :]
    return is_padded


def detect_padding(values: np.ndarray, origin: int, cycle: Cycle | None, max_zero_run_length: int) -> np.ndarray:
    """Return a mask of the rows after `origin` that are constant far longer than is normal at that time of day.

    `max_zero_run_length` is the column's longest run of zeros in training. If it spans a day, such a run is normal at
    any time of day.
    """
    is_padded = np.zeros(len(values), bool)
    past_values, future_values = values[: origin + 1], values[origin + 1 :]
    if not ((future_values == 0).any() or (np.diff(future_values) == 0).any()):
        return is_padded
    past_changes = np.abs(np.diff(past_values))
    if np.count_nonzero(past_changes > 0) < MIN_HISTORY_CHANGES or _is_binary(past_values):
        return is_padded

    period, phase_tolerance = _get_phase_steps(cycle)
    past_run_ages, _ = compute_run_positions(past_values)
    max_age_by_phase = np.ones(period, int)
    np.maximum.at(max_age_by_phase, np.arange(len(past_values)) % period, past_run_ages)
    future_rows = np.arange(origin + 1, len(values))
    nearby_phases = (future_rows[:, None] + np.arange(-phase_tolerance, phase_tolerance + 1)) % period
    max_past_ages = max_age_by_phase[nearby_phases].max(axis=1)
    is_anomalous = _detect_anomalies(
        values[None, origin:], max_past_ages, np.nanmax(past_changes), period, max_zero_run_length
    )[0]
    run_ids = np.cumsum(compute_run_positions(future_values)[0] == 1)
    is_padded[origin + 1 :] = np.isin(run_ids, run_ids[is_anomalous])
    return is_padded


def _find_candidate_indices(
    values: np.ndarray,
    future_values: np.ndarray,
    origins: np.ndarray,
    cycle: Cycle | None,
    max_zero_run_length: int,
    lookback_rows: int,
) -> np.ndarray:
    """Return the indices of the `origins` that may have padding, judged by a lower bound on the past run lengths."""
    changes = np.abs(np.diff(values, prepend=np.nan))
    has_changes = count_in_windows(changes > 0, origins, lookback_rows) >= MIN_HISTORY_CHANGES
    if _is_binary(values) or not has_changes.any():
        return origins[:0]
    period, phase_tolerance = _get_phase_steps(cycle)
    future_count = future_values.shape[1]
    # The bound reads the rows of each phase that are before the origin and in the later half of its lookback.
    half_lookback = lookback_rows // 2
    skipped_periods = -(-(future_count + phase_tolerance) // period)
    period_count = (half_lookback - phase_tolerance) // period - skipped_periods
    min_past_ages = np.ones(future_values.shape)
    if period_count > 0:
        run_ages = pd.Series(compute_run_positions(values)[0].clip(max=half_lookback))
        nearby_ages = run_ages.rolling(2 * phase_tolerance + 1, min_periods=1, center=True).max().to_numpy()
        ages_by_phase = pd.DataFrame(np.pad(nearby_ages, (0, -len(values) % period)).reshape(-1, period))
        row_bounds = ages_by_phase.rolling(period_count, min_periods=1).max().shift(skipped_periods, fill_value=1)
        min_past_ages = row_bounds.to_numpy().ravel()[origins[:, None] + np.arange(1, future_count + 1)]
    max_changes = pd.Series(changes).rolling(lookback_rows - 1, min_periods=1).max().to_numpy()[origins, None]
    paths = np.column_stack([values[origins], future_values])
    is_anomalous = _detect_anomalies(paths, min_past_ages, max_changes, period, max_zero_run_length)
    return np.flatnonzero(has_changes & is_anomalous.any(axis=1))


def _detect_anomalies(
    paths: np.ndarray, max_past_ages: np.ndarray, max_past_changes: np.ndarray, period: int, max_zero_run_length: int
) -> np.ndarray:
    """Return a mask of the future rows in too long a run or after a drop to zero. Each path starts at its origin."""
    future_values = paths[:, 1:]
    is_zero = future_values == 0
    if max_zero_run_length >= period:
        max_past_ages = np.maximum(max_past_ages, is_zero * (max_zero_run_length // RUN_LENGTH_FACTOR))
    positions = np.arange(future_values.shape[1])
    run_ages = positions + 1 - np.maximum.accumulate(positions * (future_values != paths[:, :-1]), axis=1)
    # Real weather repeats a nonzero value by chance, so such a run must also last a quarter of a day.
    min_ages = np.where(is_zero, 0, max(period // 4, 6))
    is_too_long = run_ages > np.maximum(RUN_LENGTH_FACTOR * max_past_ages + 1, min_ages)
    return is_too_long | (is_zero & (np.abs(paths[:, :-1]) > DROP_FACTOR * max_past_changes))


def _is_binary(values: np.ndarray) -> bool:
    return not ((values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))).any()


def _get_phase_steps(cycle: Cycle | None) -> tuple[int, int]:
    """Return the period and the phase tolerance in steps."""
    return (cycle.steps, PHASE_TOLERANCE_HOURS * cycle.hour_steps) if cycle and cycle.daily else (1, 0)


def repair_padding(values: np.ndarray, is_padded: np.ndarray, cycle: Cycle | None) -> np.ndarray:
    """Return `values` with each padded row copied from one cycle before or, if that is NaN, from the previous row."""
    values = values.copy()
    lag = cycle.steps if cycle else 1
    for row in np.flatnonzero(is_padded).tolist():
        lagged_value = values[max(row - lag, 0)]
        values[row] = values[row - 1] if np.isnan(lagged_value) else lagged_value
    return values
