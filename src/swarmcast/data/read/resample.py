"""Downsampling of regular data to means or sums over a longer step."""

from collections.abc import Collection
from functools import partial

import numpy as np

from swarmcast.data.clock import (
    DAY_US,
    MONTH_US,
    Clock,
    get_month_starts,
    to_instants,
    to_local_times,
    to_month_numbers,
)
from swarmcast.data.directions import compute_mean_direction, is_direction
from swarmcast.data.read.grid import Records
from swarmcast.data.read_log import ReadLog

_FIRST_MONDAY = 4 * DAY_US  # 1970-01-05


def build_calendar_clock(step: int, first_timestamp: int, zone: str | None) -> Clock:
    """Return a clock whose intervals start at local midnight, on Mondays, or with the month, quarter or year."""
    midnight = to_local_times(np.array([first_timestamp]), zone) // DAY_US * DAY_US
    if step % MONTH_US == 0:
        months = to_month_numbers(midnight)
        midnight = get_month_starts(months - months % (step // MONTH_US))
    elif step % (7 * DAY_US) == 0:
        midnight -= (midnight - _FIRST_MONDAY) % (7 * DAY_US)
    elif step % DAY_US:
        return Clock(int(to_instants(midnight, zone)[0]), step, True, zone)
    return Clock(int(midnight[0]), step, True, zone, follows_local_time=True)


def downsample_records(
    records: Records,
    *,
    source_clock: Clock | None,
    clock: Clock,
    summed_columns: Collection[str],
    is_end_labeled: bool,
    read_log: ReadLog,
) -> Records:
    """Return one row for each interval of `clock`, from sorted, distinct `records` on the grid of `source_clock`.

    A sum needs every value of its interval, and a mean half of them. An interval that begins before a column's first
    value or ends after its last is incomplete. If `is_end_labeled`, input and output timestamps end their intervals.
    """
    label_offset = int(is_end_labeled)
    rows = clock.find_floor_rows(clock.to_ticks(records.timestamps - label_offset))
    starts = np.flatnonzero(np.append(True, rows[1:] != rows[:-1]))
    interval_starts = clock.get_instants(rows[starts]) + label_offset
    interval_stops = clock.get_instants(rows[starts] + 1) + label_offset
    if source_clock:
        start_rows = source_clock.find_floor_rows(source_clock.to_ticks(interval_starts - 1)) + 1
        stop_rows = source_clock.find_floor_rows(source_clock.to_ticks(interval_stops - 1)) + 1
        expected_counts = stop_rows - start_rows
        earliest = source_clock.get_instants(start_rows)
        latest = source_clock.get_instants(stop_rows - 1)
    else:
        median_gap = int(np.median(np.diff(records.timestamps))) if len(rows) > 1 else 0
        expected_counts = 1
        earliest = interval_starts + median_gap
        latest = interval_stops - median_gap
    sum_intervals = partial(np.add.reduceat, indices=starts)
    columns = {}
    for name, values in records.columns.items():
        is_valid = ~np.isnan(values)
        is_summed = name in summed_columns
        counts = np.add.reduceat(is_valid, starts, dtype=np.int64)
        min_counts = expected_counts / (1 if is_summed else 2)
        valid_times = records.timestamps[is_valid]
        # The sum of a one-element slice is that element, or 0 for a column without values.
        is_complete = (counts >= min_counts) & (earliest >= valid_times[:1].sum()) & (latest <= valid_times[-1:].sum())
        if name in records.categorical_columns:
            last_valid_rows = np.maximum.reduceat(np.where(is_valid, np.arange(len(values)), 0), starts)
            aggregates = values[last_valid_rows]
        elif is_direction(name, values):
            angles = np.radians(values)
            sine_sums = sum_intervals(np.nan_to_num(np.sin(angles)))
            cosine_sums = sum_intervals(np.nan_to_num(np.cos(angles)))
            aggregates = compute_mean_direction(sine_sums, cosine_sums)
        else:
            aggregates = sum_intervals(np.nan_to_num(values)) / (1 if is_summed else np.maximum(counts, 1))
        columns[name] = np.where(is_complete, aggregates, np.nan)
        read_log.get_cell_counts(name)["incomplete"] += int((~is_complete & (counts > 0)).sum())
    read_log.row_counts["resampled_rows"] += len(rows)
    return Records(
        clock.get_instants(rows[starts] + label_offset),
        records.file_indices[starts],
        columns,
        records.categorical_columns,
    )
