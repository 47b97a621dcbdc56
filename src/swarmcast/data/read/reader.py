"""The reading pipeline, from files or DataFrames to a regular series."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from swarmcast.data.options import READER_VERSION, Layout, ReadOptions, Tail
from swarmcast.data.read.clock_selection import align_records
from swarmcast.data.read.columns import Column, read_columns
from swarmcast.data.read.duplicates import check_conflicting_period, check_single_series, check_single_weather_run
from swarmcast.data.read.entities import check_single_entity, drop_estimated_rows
from swarmcast.data.read.grid import Records
from swarmcast.data.read.joining import CovariateJoiner
from swarmcast.data.read.sources import Source, open_tables, select_tables_with_rows
from swarmcast.data.read.table import Table, find_column
from swarmcast.data.read.tail import select_latest_rows
from swarmcast.data.read.timestamps.interval_labels import find_interval_labels, shift_to_opposite_end
from swarmcast.data.read.timestamps.timeline import Timeline, read_timeline
from swarmcast.data.read.timestamps.unparsed import find_unparsed_time_column
from swarmcast.data.read_log import ReadLog
from swarmcast.data.sentinel_values import parse_numbers
from swarmcast.data.series import Series, match_name
from swarmcast.errors import InputError


def read_series(
    source: Source,
    options: ReadOptions | None = None,
    columns: Sequence[str] | None = None,
    *,
    future_covariates: Sequence[str] = (),
    reference_layout: Layout | None = None,
    tail: Tail | None = None,
    require_regular_step: bool = True,
) -> Series:
    """Read columns of `source` onto a regular time grid.

    Parameters
    ----------
    source : path, DataFrame or sequence of them
        The data. Sources are joined by timestamp and column name.
    options : ReadOptions, optional
        Overrides of what the reader would infer.
    columns : sequence of str, optional
        The columns to read, by default all. The files that hold the first one set the clock.
    future_covariates : sequence of str, default ()
        The future covariates. Only these are interpolated onto the clock.
    reference_layout : Layout, optional
        The layout of a series that was read before. The data are read in the same way.
    tail : Tail, optional
        Return only the latest rows. With a reference layout, the rest of a long table is not parsed.
    require_regular_step : bool, default True
        If False, rows whose timestamps have no regular step are numbered instead of rejected.

    Returns
    -------
    Series
        The columns, their clock and their layout.

    Raises
    ------
    InputError
        If the data are unreadable or ambiguous, or do not match the reference layout.
    """
    options = merge_stored_options(options or ReadOptions(), reference_layout)
    tables = select_tables_with_rows(open_tables(source, options, columns or (), reference_layout), columns or ())
    if tail and reference_layout:
        for step_count in (tail.row_count, 16 * tail.row_count):
            tail_tables = [select_latest_rows(table, reference_layout, step_count) for table in tables]
            if all(tail_table is table for tail_table, table in zip(tail_tables, tables, strict=True)):
                break
            series, timeline = read_tables(
                tail_tables,
                options,
                columns,
                reference_layout,
                require_regular_step=require_regular_step,
                future_covariates=future_covariates,
            )
            start = _find_tail_start(series, tail)
            # Each truncated table must begin before `start`: its first row may lack part of an interval.
            first_times = np.minimum.reduceat(timeline.values, np.cumsum([0, *map(len, timeline.tables[:-1])]))
            is_truncated = [len(tail_table) < len(table) for tail_table, table in zip(tail_tables, tables, strict=True)]
            if start > 0 and (first_times[is_truncated] <= series.clock.get_instants([start - 1])).all():
                return series.slice_rows(start, len(series))
    series, _ = read_tables(
        tables,
        options,
        columns,
        reference_layout,
        require_regular_step=require_regular_step,
        future_covariates=future_covariates,
    )
    return series.slice_rows(max(_find_tail_start(series, tail), 0), len(series)) if tail else series


def _find_tail_start(series: Series, tail: Tail) -> int:
    valid_rows = np.flatnonzero(~np.isnan(series.columns[series.resolve_name(tail.column)]))
    return int(valid_rows[-1]) + 1 - tail.row_count if len(valid_rows) else 0


def merge_stored_options(options: ReadOptions, reference_layout: Layout | None) -> ReadOptions:
    """Return `options`, with each unset one taken from the options stored in `reference_layout`."""
    if reference_layout is None:
        return options
    stored = reference_layout.options
    valid_numbers = parse_numbers(options.not_missing)
    stored_missing = [word for word in stored.missing if not set(parse_numbers([word])).intersection(valid_numbers)]
    return replace(
        options,
        step=options.step or stored.step,
        aggregate=stored.aggregate if stored.step else options.aggregate,
        timezone=options.timezone or stored.timezone,
        date_format=options.date_format or stored.date_format,
        missing=(*stored_missing, *options.missing),
        not_missing=(*stored.not_missing, *options.not_missing),
        sheet=options.sheet or stored.sheet,
        encoding=options.encoding or stored.encoding,
        delimiter=options.delimiter or stored.delimiter,
    )


def read_tables(
    tables: list[Table],
    options: ReadOptions,
    requested_columns: Sequence[str] | None,
    reference: Layout | None,
    *,
    require_regular_step: bool,
    future_covariates: Sequence[str] = (),
) -> tuple[Series, Timeline]:
    """Return the series in the opened `tables`, and their parsed timestamps. See `read_series` for the parameters."""
    read_log = ReadLog()
    for table in tables:
        read_log.row_counts.update(table.diagnostics)
    files_with_target = [
        file
        for file, table in enumerate(tables)
        if not requested_columns or match_name(requested_columns[0], table.column_names)
    ]
    timeline = read_timeline(tables, files_with_target, options, reference, read_log.row_counts)
    if reference and reference.clock.zone != timeline.zone:
        reference = replace(reference, clock=replace(reference.clock, zone=timeline.zone))

    names, unused_names = _select_columns(timeline, requested_columns)
    covariate_names = [name for requested_name in future_covariates if (name := match_name(requested_name, names))]
    columns = read_columns(names, timeline.tables, timeline.values, options, reference or Layout())
    read_log.cell_counts = {name: column.diagnostics for name, column in columns.items()}
    read_log.sentinels = {name: column.masked_values for name, column in columns.items() if column.masked_values}
    if reference is None:
        _check_unparsed_times(timeline, require_regular_step, read_log)
    categories = {name: column.labels for name, column in columns.items() if column.labels is not None}
    file_indices = np.repeat(np.arange(len(tables), dtype=np.int32), [len(table) for table in timeline.tables])
    values = {name: column.values for name, column in columns.items()}
    records = Records(timeline.values, file_indices, values, frozenset(categories))

    target_files = _find_target_files(records, timeline, reference)
    interval_labels = find_interval_labels(timeline, target_files, options, reference)
    shifted_files = [
        file for file in target_files if timeline.has_timestamps and interval_labels.has_different_label(file)
    ]
    for file in shifted_files:
        is_in_file = file_indices == file
        step = reference.source_step if reference else None
        label = interval_labels.file_labels[file]
        shifted_times = shift_to_opposite_end(
            records.timestamps[is_in_file], label, step, timeline.zone, tables[file].label
        )
        records.timestamps[is_in_file] = shifted_times
        read_log.row_counts["shifted_rows"] += len(shifted_times)
    file_end_times = np.maximum.reduceat(records.timestamps, file_indices.searchsorted(np.arange(len(tables)))).tolist()
    last_row_times = {
        name: max(
            time for time, table in zip(file_end_times, tables, strict=True) if match_name(name, table.column_names)
        )
        for name in names
    }
    last_sentinel_times = {
        name: int(records.timestamps[column.sentinel_mask].max())
        for name, column in columns.items()
        if column.masked_values
    }

    input_columns = (
        [name for name in names if not (require_regular_step and name in categories)] if requested_columns else []
    )
    check_single_entity(records, timeline, input_columns)
    records = drop_estimated_rows(records, timeline)
    read_log.row_counts["estimated_rows"] = len(file_indices) - len(records.timestamps)
    _check_duplicates(
        records, timeline, target_files=target_files, future_covariates=covariate_names, reference=reference
    )
    has_covariate_files = len(target_files) < len(tables)
    binary_columns = [name for name in covariate_names if has_covariate_files and _is_binary(columns[name])]
    aligned = align_records(
        records,
        timeline=timeline,
        joiner=CovariateJoiner(target_files, interval_labels, covariate_names, binary_columns),
        options=options,
        reference_layout=reference,
        require_regular_step=require_regular_step,
        read_log=read_log,
    )

    boundary_times = [int(records.timestamps.min()), max(file_end_times), *(reference.time_range if reference else ())]
    implies_start_labels = bool(shifted_files or (reference and reference.starts_interval))
    layout = Layout(
        clock=aligned.clock,
        options=replace(options, step=aligned.step_option),
        time_columns=timeline.timestamps[target_files[0]].columns
        if aligned.source_step or aligned.clock.has_timestamps
        else (),
        source_step=aligned.source_step,
        has_end_labels=interval_labels.has_end_labels,
        date_order=next(
            (parsed_times.date_order for parsed_times in timeline.timestamps if parsed_times.date_order), None
        ),
        decimal=options.decimal or next((column.decimal for column in columns.values() if column.decimal), None),
        sentinels={name: column.sentinels for name, column in columns.items() if name not in categories},
        categories=categories,
        units={name: column.unit for name, column in columns.items() if column.unit},
        has_start_labels=(
            interval_labels.starts_interval(aligned.clock)
            or (not interval_labels.series_label and implies_start_labels)
        ),
        rejected_sentinels={
            name: column.rejected_sentinels for name, column in columns.items() if column.rejected_sentinels
        },
        deciles={name: column.deciles for name, column in columns.items() if column.deciles},
        time_range=(min(boundary_times), max(boundary_times)),
        reader_version=reference.reader_version if reference else READER_VERSION,
        hold_limits=aligned.resampling.hold_limits,
        aggregates=aligned.resampling.aggregates,
    )
    series = Series(
        clock=aligned.clock,
        columns=aligned.columns,
        unused_columns=unused_names,
        layout=layout,
        read_log=read_log,
        first_text_cells={name: column.first_text_cell for name, column in columns.items() if column.first_text_cell},
        last_row_instants=last_row_times,
        last_sentinel_instants=last_sentinel_times,
    )
    return series, timeline


def _check_unparsed_times(timeline: Timeline, require_regular_step: bool, read_log: ReadLog) -> None:
    """Reject a table whose timestamps could not be parsed if `require_regular_step`, and otherwise log it."""
    for table, parsed_times in zip(timeline.tables, timeline.timestamps, strict=True):
        if parsed_times.columns or (name := find_unparsed_time_column(table)) is None:
            continue
        if require_regular_step:
            raise InputError(
                f"The column {name!r} of {table.label} seems to hold times, such as "
                f"{str(table.cells[name].dropna().iloc[0])!r}, but cannot be parsed as dates, so the order and spacing "
                "of the rows are unknown. Set `time` and `date_format`, or remove the column to count rows as steps."
            )
        read_log.get_cell_counts(name)["unparsed_times"] += len(table)


def _find_target_files(records: Records, timeline: Timeline, reference: Layout | None) -> list[int]:
    """Return the files with a value in the first column, or all files if those have too few rows to set a clock."""
    all_files = list(range(len(timeline.tables)))
    if len(all_files) == 1 or not timeline.has_timestamps:
        return all_files
    has_target = ~np.isnan(next(iter(records.columns.values())))
    target_files = np.flatnonzero(np.bincount(records.file_indices[has_target])).tolist()
    row_count = sum(len(timeline.tables[file]) for file in target_files)
    return target_files if row_count >= (1 if reference else 2) else all_files


def _check_duplicates(
    records: Records,
    timeline: Timeline,
    *,
    target_files: list[int],
    future_covariates: list[str],
    reference: Layout | None,
) -> None:
    """Raise `InputError` if duplicate timestamps come from several series or weather runs."""
    is_ascending = records.timestamps[1:] > records.timestamps[:-1]
    is_file_boundary = records.file_indices[1:] != records.file_indices[:-1]
    if (is_ascending | is_file_boundary if len(target_files) == 1 else is_ascending).all():
        return
    records = records.sort_by_time()
    first_name, first_values = next(iter(records.columns.items()))
    has_target = first_name not in future_covariates
    if has_target:
        check_single_series(records.take(np.isin(records.file_indices, target_files)), timeline)
        if reference is None or reference.reader_version > 2:
            check_conflicting_period(records, timeline)
    # At horizon 0 the target is not read, so only its column distinguishes measurements from weather runs.
    unread_names = [name for name in reference.sentinels if not match_name(name, records.columns)] if reference else []
    for file, table in enumerate(timeline.tables):
        is_in_file = records.file_indices == file
        if (np.diff(records.timestamps[is_in_file]) != 0).all():
            continue
        if has_target:
            check_single_weather_run(records.take(is_in_file & np.isnan(first_values)), future_covariates, timeline)
        elif not any(match_name(name, table.column_names) for name in unread_names):
            check_single_weather_run(records.take(is_in_file), future_covariates, timeline)
        if not has_target or file not in target_files:
            check_single_series(records.take(is_in_file), timeline)


def _is_binary(column: Column) -> bool:
    values = np.append(column.values, column.deciles)
    return bool(np.isin(values[~np.isnan(values)], (0, 1)).all())


def _select_columns(timeline: Timeline, requested_columns: Sequence[str] | None) -> tuple[list[str], tuple[str, ...]]:
    """Return the columns to read, and the others. A timestamp component such as the hour is read only on request."""
    names = timeline.tables[0].column_names
    for table in timeline.tables[1:]:
        new_names = [name for name in table.column_names if name not in names]
        names += [name for name in new_names if match_name(name, names) is None]
    time_columns = {name for parsed_times in timeline.timestamps for name in parsed_times.columns}
    value_columns = [name for name in names if name not in time_columns]
    if requested_columns is None:
        selected = value_columns
    else:
        selected = [find_column(name, names, timeline.tables) for name in requested_columns]
    if not selected:
        raise InputError(f"There is no column of values in {timeline.tables[0].label}, only: {', '.join(names)}.")
    if (
        timeline.has_timestamps
        and len(timeline.timestamps[0].columns) == 1
        and (conflicts := time_columns.intersection(selected))
    ):
        raise InputError(
            f"The column {conflicts.pop()!r} holds the timestamps. Select a column of values, or change `time`."
        )
    return list(dict.fromkeys(selected)), tuple(name for name in value_columns if name not in selected)
