"""Sample-and-hold for irregular or change-triggered rows: each value lasts until the next, up to a limit."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.data.clock import DAY_US, SECOND_US, Clock
from swarmcast.data.read.grid import Records
from swarmcast.data.read.spans import Spans
from swarmcast.data.read.table import to_mask, to_trimmed_text
from swarmcast.data.read.timestamps.timeline import Timeline
from swarmcast.data.series import match_name

MIN_ROWS = 50  # with fewer, absent rows cannot be distinguished from logging on change
MIN_FIT_ROWS = 200
MIN_RECURRENCES = 4  # a gap is ordinary if it recurs this often, and once in `RECURRENCE_DAYS`; rarer ones are outages
RECURRENCE_DAYS = 10


def is_logged_on_change(records: Records, source_clock: Clock, clock: Clock) -> bool:
    """Return whether `records` on the grid of `source_clock` omit the rows in which no value changed."""
    gaps = np.diff(records.timestamps)
    if len(gaps) < MIN_ROWS or not (is_long_gap := gaps > 1.5 * source_clock.step).any():
        return False
    is_unchanged = np.all([~(np.abs(np.diff(values)) > 0) for values in records.columns.values()], axis=0)
    if is_unchanged.mean() > 0.1:
        return False
    intervals = clock.find_floor_rows(clock.to_ticks(records.timestamps))
    counts = np.diff(np.flatnonzero(np.diff(intervals, prepend=intervals[0] - 1, append=intervals[-1] + 1)))
    coverage_fractions = counts * source_clock.step / clock.step
    if np.median(coverage_fractions) < 0.5:
        return True
    if coverage_fractions.mean() > 0.98:
        return False
    # Rows that are absent at random follow any value. An idle state is followed by nearly every long gap.
    for values in records.columns.values():
        is_zero = values[:-1] == 0
        if (
            is_long_gap.sum() >= 10
            and min(is_zero[is_long_gap].mean(), is_long_gap[is_zero].sum() / max(is_zero.sum(), 1)) > 0.8
        ):
            return True
    return bool(is_unchanged.mean() < 0.01 and all(len(np.unique(values)) <= 20 for values in records.columns.values()))


def build_hold_spans(
    records: Records, timeline: Timeline, limits: dict[str, list[int]], is_end_labeled: bool
) -> tuple[dict[str, Spans], dict[str, list[int]]]:
    """Return the spans of each column, and its hold limits: those in `limits`, or else fitted to `records`.

    If `is_end_labeled`, a value applies to the time before its row.
    """
    spans = {}
    column_limits = {}
    for index, (name, values) in enumerate(records.columns.items()):
        is_logged = ~np.isnan(values)
        if not is_logged.all():
            is_logged |= np.isin(records.timestamps, _find_interruptions(name, timeline))
        timestamps, values = records.timestamps[is_logged], values[is_logged]
        # The target is not held into later rows, which may be forecasts of other columns.
        last_time = timestamps[-1:] if index == 0 else records.timestamps[-1:]
        gaps = (
            np.diff(timestamps, prepend=timestamps[:1])
            if is_end_labeled
            else np.diff(timestamps, append=last_time[: len(timestamps)])
        )
        stored_name = match_name(name, limits)
        column_limits[name] = limits[stored_name] if stored_name else _fit_limits(gaps, values)
        durations = np.minimum(gaps, np.where(values == 0, *column_limits[name]))
        starts = timestamps - durations if is_end_labeled else timestamps
        spans[name] = Spans(starts, starts + durations, values)
    return spans, column_limits


def _fit_limits(gaps: np.ndarray, values: np.ndarray) -> list[int]:
    """Return the longest hold of a zero and of another value, in microseconds, from the first half of the rows."""
    row_count = max(len(gaps) // 2, MIN_FIT_ROWS)
    gaps, values = gaps[:row_count], values[:row_count]
    rank = max(MIN_RECURRENCES, int(gaps.sum() / (RECURRENCE_DAYS * DAY_US)))

    def find_limit(hold_gaps: np.ndarray) -> int:
        longest_gap = np.sort(hold_gaps)[-min(rank, (len(hold_gaps) + 1) // 2)] if len(hold_gaps) else 0
        # Rounding up to a power of two keeps the limit when a few rows are added.
        return SECOND_US << int(np.ceil(np.log2(max(1.5 * longest_gap / SECOND_US, 1))))

    limit = find_limit(gaps[np.abs(values) > 0])
    return [max(find_limit(gaps[values == 0]), limit), limit]


def _find_interruptions(name: str, timeline: Timeline) -> np.ndarray:
    """Return the times at which a missing value of the column `name` ends the value before it.

    A blank cell does not if its row holds a number in another column: such a row logs the change of that column.
    """
    masks = []
    for table, parsed_times in zip(timeline.tables, timeline.timestamps, strict=True):
        mask = np.zeros(len(table), bool)
        if (header := match_name(name, table.column_names)) is not None:
            mask = to_mask(to_trimmed_text(table.cells[header]).is_valid())
            blank_rows = table.cells[~mask].drop(columns=list(parsed_times.columns))
            mask[~mask] = ~_has_number([to_trimmed_text(column) for _, column in blank_rows.items()], len(blank_rows))
        masks.append(mask)
    return timeline.values[np.concatenate(masks)]


def _has_number(columns: Collection[pa.Array], row_count: int) -> np.ndarray:
    has_number = np.zeros(row_count, bool)
    for column in columns:
        has_number |= to_mask(pc.match_substring_regex(column, r"^[-+]?[\d.,]+(e[-+]?\d+)?$"))
    return has_number
