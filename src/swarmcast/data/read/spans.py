"""Duration-weighted means and sums of rows that cover intervals of different lengths."""

from typing import NamedTuple

import numpy as np

from swarmcast.data.clock import Clock
from swarmcast.data.directions import compute_mean_direction, is_direction
from swarmcast.data.read.grid import Records, check_grid_size
from swarmcast.data.read_log import ReadLog


class Spans(NamedTuple):
    """One column's values, each valid from its start to its stop. They are sorted and do not overlap."""

    starts: np.ndarray
    stops: np.ndarray
    values: np.ndarray
    is_summed: bool = False


def resample_spans(
    records: Records, spans: dict[str, Spans], clock: Clock, has_end_labels: bool, read_log: ReadLog
) -> Records:
    """Return one record for each interval of `clock` from the first to the last of `records`.

    A sum needs values for its whole interval and a mean for half of it. An interval that extends past a column's first
    start or last stop is incomplete. With `has_end_labels`, timestamps label the ends of their intervals.
    """
    row_range = clock.find_floor_rows(clock.to_ticks(records.timestamps[[0, -1]] - has_end_labels))
    check_grid_size(clock, row_range, len(records.timestamps))
    edges = clock.get_instants(np.arange(row_range[0], row_range[1] + 2))
    columns = {}
    for name, column_spans in spans.items():
        values, covered_durations = _aggregate_column(name, column_spans, edges, name in records.categorical_columns)
        is_complete = covered_durations >= np.diff(edges) / (1 if column_spans.is_summed else 2)
        if len(column_spans.starts):
            is_complete &= (edges[:-1] >= column_spans.starts[0]) & (edges[1:] <= column_spans.stops[-1])
        columns[name] = np.where(is_complete, values, np.nan)
        read_log.get_cell_counts(name)["incomplete"] += int((~is_complete & (covered_durations > 0)).sum())
    read_log.row_counts["resampled_rows"] += len(records.timestamps)
    record_counts = np.diff(records.timestamps.searchsorted(edges + has_end_labels))
    is_present = (record_counts > 0) | np.any([~np.isnan(values) for values in columns.values()], axis=0)
    files = records.file_indices[np.maximum(record_counts.cumsum() - 1, 0)]
    return Records(edges[1:] if has_end_labels else edges[:-1], files, columns, records.categorical_columns).take(
        is_present
    )


def _aggregate_column(
    name: str, spans: Spans, edges: np.ndarray, is_categorical: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the value of each interval between `edges`, and the duration for which it has values."""
    interval_count = len(edges) - 1
    if not len(spans.starts):
        return np.full(interval_count, np.nan), np.zeros(interval_count)
    # Each piece lies within one span and one interval.
    breakpoints = np.sort(np.concatenate([spans.starts, edges]), kind="stable")
    breakpoints = breakpoints[(breakpoints >= max(edges[0], spans.starts[0])) & (breakpoints <= edges[-1])]
    rows = spans.starts.searchsorted(breakpoints[:-1], "right") - 1
    durations = np.minimum(breakpoints[1:], spans.stops[rows]) - breakpoints[:-1]
    is_valid = (durations > 0) & ~np.isnan(spans.values[rows])
    rows = rows[is_valid]
    durations = durations[is_valid]
    intervals = edges.searchsorted(breakpoints[:-1][is_valid], "right") - 1
    values = spans.values[rows]
    covered_durations = np.bincount(intervals, durations, interval_count)
    weights = durations / covered_durations[intervals]

    def sum_pieces(pieces: np.ndarray) -> np.ndarray:
        return np.bincount(intervals, pieces, interval_count)

    if is_categorical:
        return sum_pieces(values * (np.diff(intervals, append=-1) != 0)), covered_durations
    if is_direction(name, spans.values):
        sines, cosines = (sum_pieces(weights * function(np.radians(values))) for function in (np.sin, np.cos))
        return compute_mean_direction(sines, cosines), covered_durations
    if spans.is_summed:
        weights = durations / (spans.stops - spans.starts)[rows]
    return sum_pieces(weights * values), covered_durations
