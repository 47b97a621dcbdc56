"""Timestamps of all the tables of one series, converted to one scale."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from swarmcast.data.clock import DAY_US, NO_TIME, Clock, to_datetime_index, to_local_times
from swarmcast.data.options import Layout, ReadOptions
from swarmcast.data.read.numbers import AmbiguousFormatError
from swarmcast.data.read.table import Table, get_sample_indices, to_trimmed_text
from swarmcast.data.read.timestamps.columns import Timestamps, find_time_columns, read_timestamps
from swarmcast.data.read.timestamps.zones import (
    COMMON_DST_ZONES,
    find_common_zone,
    find_zone_of_daily_times,
    is_fixed_offset,
    localize,
)
from swarmcast.errors import InputError


@dataclass(frozen=True)
class Timeline:
    """Tables of one series with their timestamps, in UTC if `zone` is set and otherwise timezone-naive."""

    tables: list[Table]  # without their rows that lack a timestamp
    timestamps: list[Timestamps]
    values: np.ndarray  # the concatenated timestamps of all tables
    zone: str | None

    @property
    def has_timestamps(self) -> bool:
        """Whether the values are timestamps instead of row counts."""
        return self.timestamps[0].has_timestamps

    def format_file_names(self, file_indices: Iterable[int]) -> str:
        """Join the distinct labels of the tables at `file_indices`."""
        return " and ".join(dict.fromkeys(self.tables[file_index].label for file_index in file_indices))

    def format_iso(self, instant: int) -> str:
        """Format `instant` as ISO 8601 text in the timeline's zone."""
        return Clock(int(instant), 1, self.has_timestamps, self.zone).format_iso([0])[0]


def read_timeline(
    tables: list[Table],
    target_files: list[int],
    options: ReadOptions,
    reference_layout: Layout | None,
    row_counts: Counter[str],
) -> Timeline:
    """Read the timestamps of `tables`. The `target_files` hold the target, and determine the time zone."""
    time_columns = [find_time_columns(table, options, reference_layout) for table in tables]
    date_order = reference_layout.date_order if reference_layout else None
    unambiguous = {}
    for index, table in enumerate(tables):
        with suppress(
            AmbiguousFormatError
        ):  # a short file that could be day-first or month-first is read like the others
            unambiguous[index] = read_timestamps(
                table, time_columns[index], options, date_order, reference_layout=reference_layout
            )
            date_order = date_order or unambiguous[index].date_order
    timestamps = [
        unambiguous.get(index)
        or read_timestamps(table, time_columns[index], options, date_order, reference_layout=reference_layout)
        for index, table in enumerate(tables)
    ]
    tables = [
        _drop_rows_without_timestamp(table, entry, row_counts) for table, entry in zip(tables, timestamps, strict=True)
    ]
    has_timestamps = (
        reference_layout.clock.has_timestamps if reference_layout else any(entry.has_timestamps for entry in timestamps)
    )
    for table, entry in zip(tables, timestamps, strict=True):
        if entry.has_timestamps != has_timestamps:
            raise InputError(
                f"Found no dates in {table.label}, but the rest of the series has them. Set `time` to their column."
                if has_timestamps
                else f"The model counts in steps, but {table.label} has dates. Fit it again on data with dates."
            )
    zone = _choose_zone(timestamps, target_files, options.timezone, reference_layout)
    values = [
        _convert_to_series_scale(table, entry, zone, options.timezone)
        for table, entry in zip(tables, timestamps, strict=True)
    ]
    concatenated = np.concatenate(values) if any(time_columns) else np.arange(sum(map(len, tables)))
    if zone == "UTC" and not options.timezone and not options.step:
        target_instants = np.concatenate([values[index] for index in target_files or [0]])
        zone = _choose_daily_zone(target_instants, reference_layout) or zone
    timeline = Timeline(tables, timestamps, concatenated, zone if has_timestamps else None)
    if has_timestamps:
        _reject_outlying_timestamps(timeline)
    return timeline


def _drop_rows_without_timestamp(table: Table, timestamps: Timestamps, row_counts: Counter[str]) -> Table:
    is_retained = timestamps.values != NO_TIME if timestamps.columns else _flag_data_rows(table)
    if is_retained.any() and is_retained.all():
        return table
    dropped = table.take(~is_retained)
    has_values = dropped.has_values()
    if timestamps.columns:
        _reject_unparsable_rows(
            dropped.take(dropped.has_values(exclude=timestamps.columns)), timestamps.columns, int(is_retained.sum())
        )
    if not is_retained.any():
        raise InputError(f"Found no rows of data in {table.label}. It needs a header, and one row for each time.")
    row_counts.update(
        untimed_rows=dropped.cells.index[has_values].nunique(), empty_rows=dropped.cells.index[~has_values].nunique()
    )
    timestamps.values = timestamps.values[is_retained]
    return table.take(is_retained)


def _flag_data_rows(table: Table) -> np.ndarray:
    """Flag the rows of a table without timestamps. An empty line counts only before the last value of a lone column."""
    if "header_line" not in table.metadata:
        return np.ones(len(table), bool)
    has_values = table.has_values()
    if len(table.column_names) > 1 or has_values.mean() < 0.6:
        return has_values
    return np.logical_or.accumulate(has_values[::-1])[::-1]


def _reject_unparsable_rows(dropped: Table, columns: tuple[str, ...], retained_count: int) -> None:
    """Raise InputError if `dropped` has measurements with mistyped timestamps. Totals and headers are allowed."""
    column_texts = [to_trimmed_text(dropped.cells[name]).fill_null("").to_pylist() for name in columns]
    for row, cells in enumerate(zip(*column_texts, strict=True)):
        if cells[0][:1].isdigit() or dropped.cells.index.nunique() > max(0.1 * retained_count, 5) or not retained_count:
            time_text = " ".join(cells).strip()
            raise InputError(
                f"Cannot read the time {time_text!r} in {dropped.describe_row(row)}, column {columns[0]!r}. "
                "Correct it, or set `date_format` to its format, or `time` to the right column."
            )


def _choose_zone(
    timestamps: list[Timestamps], target_files: list[int], configured_zone: str | None, reference_layout: Layout | None
) -> str | None:
    """Choose the series' zone. A fixed offset is replaced by a named zone once other data show a clock change."""
    target_timestamps = [timestamps[file_index] for file_index in target_files]
    if reference_layout:
        zone = reference_layout.clock.zone
        is_configured = bool(reference_layout.options.timezone)
    else:
        stated_zones = (entry.zone for entry in [*target_timestamps, *timestamps] if entry.zone)
        zone = configured_zone or next(stated_zones, None)
        is_configured = bool(configured_zone)
    if not zone or not is_fixed_offset(zone) or is_configured:
        return zone
    if zone == "UTC" and not (reference_layout and reference_layout.time_range):
        return zone
    # A file in UTC has no information on local time.
    local_timestamps = [entry for entry in target_timestamps if entry.zone not in (None, "UTC")]
    if all(entry.zone == zone for entry in local_timestamps):
        local_timestamps += [
            entry for entry in timestamps if reference_layout and entry.zone not in (None, "UTC", zone)
        ]
    zone_samples = [
        (entry.values[get_sample_indices(len(entry.values), 400)], entry.zone)
        for entry in local_timestamps
        if entry.zone
    ]
    zones = [configured_zone] if configured_zone else [sample_zone for _, sample_zone in zone_samples]
    should_check_change = (
        reference_layout and reference_layout.reader_version > 2 and not configured_zone and zone != "UTC"
    )
    other_zone_timestamps = [
        entry for entry in target_timestamps if should_check_change and entry.zone not in (None, zone)
    ]
    if all(name == zone for name in zones) and not other_zone_timestamps:
        return zone
    if reference_layout:
        start, end = reference_layout.time_range or reference_layout.clock.get_instants([0, 0])
        zone_samples.append((np.linspace(start, end, 400).astype(np.int64), zone))
    if any(name != zone for name in zones) and (common_zone := find_common_zone(zone_samples, zones)):
        return common_zone
    if other_zone_timestamps:
        _reject_hidden_clock_change(zone_samples[-1][0], other_zone_timestamps, zone)
    return zone


def _reject_hidden_clock_change(training_instants: np.ndarray, timestamps: list[Timestamps], offset: str) -> None:
    """Raise InputError if `timestamps` in another zone cannot show whether the training `offset` still applies."""
    latest = np.array([entry.values.max() for entry in timestamps])
    for zone in COMMON_DST_ZONES:
        fits_training = np.array_equal(
            to_local_times(training_instants, zone), to_local_times(training_instants, offset)
        )
        if fits_training and not np.array_equal(to_local_times(latest, zone), to_local_times(latest, offset)):
            raise InputError(
                f"The model was fitted on times at {offset}, and these are in {timestamps[0].zone}, "
                f"after a clock change in {zone}. "
                f"Set `timezone` to the site's zone, or `timezone={offset!r}` if its clocks do not change."
            )


def _choose_daily_zone(instants: np.ndarray, reference_layout: Layout | None) -> str | None:
    """Return the zone in which daily UTC `instants`, with days of 23 or 25 hours, are local midnights."""
    if reference_layout and (reference_layout.reader_version < 3 or reference_layout.clock.step < DAY_US):
        return None
    zone = find_zone_of_daily_times(instants)
    if zone and reference_layout:
        raise InputError(
            f"The timestamps follow the clock changes of {zone}, but the model has steps in UTC. "
            f"Fit it again with `timezone={zone!r}`."
        )
    return zone


def require_naive_zone(
    table: Table, timestamps: Timestamps, zone: str | None, configured_zone: str | None, other_source: str
) -> str:
    """Return `configured_zone`, which is required if only one of `timestamps` and `other_source` has a zone."""
    if not configured_zone:
        table_state, other_description = (
            ("have an offset from UTC", "have none") if timestamps.zone else ("have no zone", f"are in {zone}")
        )
        raise InputError(
            f"The times in {table.label} {table_state}, but {other_source} {other_description}. "
            "Set `timezone` to the zone of the timestamps that have none."
        )
    return configured_zone


def _convert_to_series_scale(
    table: Table, timestamps: Timestamps, zone: str | None, configured_zone: str | None
) -> np.ndarray:
    """Return `timestamps` in UTC if the series has a `zone`, and otherwise as local times."""
    if not timestamps.has_timestamps or bool(zone) == bool(timestamps.zone):
        return timestamps.values
    configured_zone = require_naive_zone(
        table, timestamps, zone, configured_zone, "those of the model or the other files"
    )
    if not zone:
        return to_local_times(timestamps.values, configured_zone)
    return localize(
        timestamps.values,
        configured_zone,
        table,
        time_columns=timestamps.columns,
        has_end_labels=timestamps.has_end_labels,
    )


def _reject_outlying_timestamps(timeline: Timeline) -> None:
    """Raise InputError for a timestamp with a mistyped year, which would extend the grid and move the origin."""
    values = timeline.values
    if len(values) < 10:
        return
    trimmed_count = max(1, len(values) // 100)
    low, high = np.sort(values, kind="stable")[[trimmed_count, -1 - trimmed_count]]
    margin = max(high - low, 180 * DAY_US)
    if not (is_outlier := (values < low - margin) | (values > high + margin)).any():
        return
    row = int(is_outlier.argmax())
    time, start, end = to_datetime_index(np.array([values[row], low, high]), timeline.zone)
    for table in timeline.tables:
        if row < len(table):
            raise InputError(
                f"The time {time} in {table.describe_row(row)} lies far from the others, which run from about "
                f"{start:%Y-%m-%d} to {end:%Y-%m-%d}. Correct or remove that row."
            )
        row -= len(table)
