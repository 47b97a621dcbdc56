"""Detection of the hours of the day or week at which a series is never logged, such as nights or weekends."""

import numpy as np

from swarmcast.data import Clock
from swarmcast.data.clean.faults import compute_run_positions
from swarmcast.features.calendar import DAY

HOURS_PER_WEEK = 168
MIN_OUTAGE_SECONDS = 4 * DAY  # A gap this long is an outage, not part of a logging schedule.
MIN_EMPTY_COUNT = 3  # Occurrences of an hour without a value. Fewer detects a schedule sooner, with more false alarms.
# The probability that values missing at random leave one hour empty. Higher blanks more rows of a sparse series.
MAX_FALSE_ALARM_PROBABILITY = 1e-5


def get_hour_of_week(local_seconds: np.ndarray) -> np.ndarray:
    """Return the hour of the week, 0 to 167, counted from the weekday of the epoch."""
    return local_seconds // 3600 % HOURS_PER_WEEK


def find_unmeasured_hours(values: np.ndarray, clock: Clock) -> list[int]:
    """Return the hours of the week (see `get_hour_of_week`) at which `values` are missing every day or every week."""
    is_missing = np.isnan(values)
    if not clock.step_seconds or clock.step_seconds > DAY or not is_missing.any():
        return []
    _, run_lengths = compute_run_positions(is_missing)
    is_short_gap = is_missing & (run_lengths * clock.step_seconds < MIN_OUTAGE_SECONDS)
    hours = clock.get_local_seconds(np.arange(len(values))) // 3600
    measured_hours = np.unique(hours[~is_missing])
    empty_hours = np.setdiff1d(hours[is_short_gap], measured_hours)
    is_unmeasured = np.zeros(HOURS_PER_WEEK, bool)
    for period in (24, HOURS_PER_WEEK):
        measured_counts = np.bincount(measured_hours % period, minlength=period)
        empty_counts = np.bincount(empty_hours % period, minlength=period)
        is_logged = measured_counts > 0
        empty_rate = empty_counts[is_logged].sum() / max((measured_counts + empty_counts)[is_logged].sum(), 1)
        # A gap spans several hours, so the rate is only approximate. The minimum count guards against that.
        is_significant = (empty_counts >= MIN_EMPTY_COUNT) & (empty_rate**empty_counts < MAX_FALSE_ALARM_PROBABILITY)
        is_unmeasured |= np.resize(~is_logged & is_significant, HOURS_PER_WEEK)
    return np.flatnonzero(is_unmeasured).tolist()


def detect_unmeasured_rows(
    measured: np.ndarray, clock: Clock, rows: np.ndarray, *, recent_count: int, untrained_hours: list[int]
) -> np.ndarray:
    """Return a mask of the future `rows` whose hour has no value in `measured`, the target up to the origin.

    An hour counts if the last `recent_count` rows lack it, or if all rows do and it is among `untrained_hours`.
    """
    is_measured = ~np.isnan(measured)
    start = max(len(measured) - recent_count, int(np.argmax(is_measured)))
    unmeasured_hours = find_unmeasured_hours(measured[start:], clock.shift_rows(start))
    if untrained_hours:
        measured_hours = get_hour_of_week(clock.get_local_seconds(np.flatnonzero(is_measured)))
        unmeasured_hours += np.setdiff1d(untrained_hours, measured_hours).tolist()
    return np.isin(get_hour_of_week(clock.get_local_seconds(rows)), unmeasured_hours)
