"""Totals accumulated since the start of a run or a day, as weather models publish radiation and precipitation."""

import numpy as np

from swarmcast.data.clock import DAY_US, HOUR_US

RELATIVE_TOLERANCE = 1e-3  # of the highest total: packed files round by about this much, which is no reset
MIN_INCREASES = 10  # fewer recognises a shorter file, and more columns by chance
MAX_DECREASE_RATIO = 0.02  # decreases between resets, per increase
MIN_RESET_STEPS = 4  # between resets; with fewer, a daily cycle looks like a total
MIN_RESET_DROP = 0.2  # of the total before it
RESET_PERIODS = (DAY_US, 12 * HOUR_US, 6 * HOUR_US)


def find_reset_times(values: np.ndarray, times: np.ndarray, run_indices: np.ndarray, step: int) -> list[int] | None:
    """Return the times of day at which a total resets, besides each run's start, or None if `values` is no total."""
    is_present = ~np.isnan(values)
    values, times, run_indices = values[is_present], times[is_present], run_indices[is_present]
    if len(values) <= MIN_INCREASES or values.min() < -RELATIVE_TOLERANCE * values.max():
        return None
    is_same_run = np.diff(run_indices) == 0
    changes = np.diff(values)
    tolerance = RELATIVE_TOLERANCE * values.max()
    is_decrease = is_same_run & (changes < -tolerance)
    increase_count = np.count_nonzero(is_same_run & (changes > tolerance))
    decrease_times = times[1:][is_decrease]
    if increase_count < MIN_INCREASES:
        return None
    if len(decrease_times) <= MAX_DECREASE_RATIO * increase_count and run_indices[-1] > run_indices[0]:
        return []
    # A reset returns towards zero. Pressure only steps down where a file joins one run to the next.
    values_before = values[:-1][is_decrease]
    if not len(decrease_times) or np.median(-changes[is_decrease] / values_before.clip(tolerance)) < MIN_RESET_DROP:
        return None
    for period in (period for period in RESET_PERIODS if period >= MIN_RESET_STEPS * step and len(decrease_times) > 1):
        phases, counts = np.unique(decrease_times % period, return_counts=True)
        phase = int(phases[counts.argmax()])
        if len(decrease_times) - counts.max() <= MAX_DECREASE_RATIO * min(int(increase_count), 5 * len(decrease_times)):
            return list(range(phase, DAY_US, period))
        # A total that resets at local midnight has two reset times in UTC, so only its decreases identify a reset.
        if period == DAY_US and counts[np.abs(phases - phase) == HOUR_US].max(initial=0) + counts.max() == len(
            decrease_times
        ):
            return []
    return None


def compute_hourly_amounts(
    totals: np.ndarray, times: np.ndarray, run_starts: np.ndarray, reset_times: list[int], step: int
) -> np.ndarray:
    """Return the amount per hour in the interval that each of `times` ends. `run_starts` is each row's issue time."""
    is_run_start = np.append(True, run_starts[1:] != run_starts[:-1])
    previous_totals = np.where(is_run_start, 0, np.roll(totals, 1))
    previous_times = np.where(is_run_start, run_starts, np.roll(times, 1))
    is_reset = np.isin(times % DAY_US, reset_times) | (
        totals < previous_totals - RELATIVE_TOLERANCE * np.fmax.reduce(totals)
    )
    hours = np.where(is_reset & (times - previous_times > 1.5 * step), step, times - previous_times) / HOUR_US
    # The first total of a file, or of a run whose early hours were left out, covers an unknown period.
    is_known = (hours > 0) & (is_reset | (times - previous_times <= 1.5 * step))
    amounts = np.maximum(np.where(is_reset, totals, totals - previous_totals), 0)
    return np.divide(amounts, hours, out=np.full(len(totals), np.nan), where=is_known)
