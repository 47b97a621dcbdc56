"""Reading of a file of weather forecasts into `Weather`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from swarmcast.data.clock import DAY_US, HOUR_US, Clock, describe_duration
from swarmcast.data.directions import is_direction
from swarmcast.data.interpolation import ValueKind
from swarmcast.data.options import Layout, ReadOptions
from swarmcast.data.read.columns import Column, read_columns
from swarmcast.data.read.sources import Source, open_tables, select_tables_with_rows, split_by_id
from swarmcast.data.read.table import Table
from swarmcast.data.read.timestamps.interval_labels import parse_header_label
from swarmcast.data.series import match_name
from swarmcast.data.weather.accumulation import compute_hourly_amounts, find_reset_times
from swarmcast.data.weather.alignment import END, START, UNSTATED, Alignment, StepRange, find_step_range
from swarmcast.data.weather.comparison import MeasuredColumns, find_copies, infer_target_label
from swarmcast.data.weather.conventions import (
    PUBLICATION_DELAY,
    find_late_columns,
    get_interval_label,
    is_lead,
    is_run_start,
)
from swarmcast.data.weather.pivot import assign_wgrib2_names, pivot_parameters
from swarmcast.data.weather.times import RunTable, find_run_columns, read_run_times
from swarmcast.data.weather.windows import RunRows, compute_interval_means, infer_windows
from swarmcast.data.weather_forecasts import ALWAYS_AVAILABLE, Weather, WeatherFormat
from swarmcast.errors import InputError

INFERENCE_FRACTION = 0.5  # of the rows, from which totals are recognised; the later ones may be the test period
MIN_INFERENCE_ROWS = 200
LABEL_DIRECTIONS = frozendict({"start": START, "end": END, None: UNSTATED})


def open_weather(source: Source) -> list[Table]:
    """Open the tables of `source` with default options, as those of the measurements do not apply to weather."""
    tables = open_tables(source, ReadOptions())
    if not (nonempty_tables := select_tables_with_rows(tables)):
        raise InputError(f"There are no rows for {tables[0].metadata['absent_id']!r} in {tables[0].label}. Add them.")
    nonempty_tables = list(map(assign_wgrib2_names, nonempty_tables))
    return [table if table.metadata else replace(table, label="the weather's DataFrame") for table in nonempty_tables]


def split_weather_by_id(source: Source | None, id_column: str, ids: Collection[str]) -> dict[str, Any]:
    """Return the weather rows of each of `ids`. A file without `id_column`, or with one unknown id, serves all."""
    if source is None:
        return dict.fromkeys(ids)
    tables = open_weather(source)
    if not any(match_name(id_column, table.column_names) for table in tables):
        return dict.fromkeys(ids, tables)
    sources_by_id = split_by_id(tables, ReadOptions(), id_column, ids)
    if len(sources_by_id) == 1 and sources_by_id.keys().isdisjoint(ids):
        ((sensor_id, sensor_source),) = sources_by_id.items()
        shared_tables = [
            replace(table, metadata=table.metadata | {"sensor_id": sensor_id}) for table in open_weather(sensor_source)
        ]
        return dict.fromkeys(ids, shared_tables)
    return {
        name: sources_by_id.get(name) or replace(tables[0].take(slice(0)), metadata={"absent_id": name}) for name in ids
    }


def read_weather(
    source: Source,
    series_layout: Layout,
    weather_format: WeatherFormat,
    selected_columns: Collection[str] = (),
    measurements: MeasuredColumns | None = None,
) -> Weather:
    """Read the columns that `weather_format` has read before, or else `selected_columns`, or else every numeric one.

    Columns that are copies of the `measurements` are excluded.
    """
    tables = open_weather(source)
    clock = replace(series_layout.clock, first_step=0)
    is_fitted = bool(weather_format.layout.sentinels)
    file_name = " and ".join(dict.fromkeys(table.label for table in tables))
    if not clock.has_timestamps:
        raise InputError(f"{file_name} is matched by time, but the measurements have none. Set `time` to their column.")
    run_tables, weather_format = _read_run_tables(tables, series_layout, weather_format)
    valid_times = np.concatenate([run_table.valid_times for run_table in run_tables])
    issue_times = np.concatenate(
        [
            np.zeros_like(run_table.valid_times) if run_table.issue_times is None else run_table.issue_times
            for run_table in run_tables
        ]
    )
    columns = _read_columns(
        run_tables,
        valid_times,
        series_layout=series_layout,
        reference_layout=weather_format.layout,
        selected_columns=selected_columns,
        file_name=file_name,
    )
    if measurements and measurements.max_lead and not (is_fitted or selected_columns):
        late_columns = find_late_columns(columns, measurements.max_lead)
        columns = {name: column for name, column in columns.items() if name not in late_columns}

    retained_rows = _find_unique_rows(
        valid_times, issue_times, columns=columns, run_tables=run_tables, clock=clock, weather_format=weather_format
    )
    rows = RunRows(valid_times[retained_rows], issue_times[retained_rows])
    run_starts, run_indices = np.unique(issue_times[retained_rows], return_inverse=True)
    values = {name: column.values[retained_rows] for name, column in columns.items()}
    source_steps = find_step_range(rows.valid_times, run_indices, weather_format.layout.source_step or clock.step)
    alignment = Alignment(rows.valid_times, run_indices, source_steps=source_steps, clock=clock, file_name=file_name)
    copies = find_copies(values, rows.valid_times, source_steps.shortest, measurements) if measurements else {}
    _check_copies(copies, values, is_fitted=is_fitted, selected_columns=selected_columns, file_name=file_name)
    columns = {name: column for name, column in columns.items() if name not in copies}
    values = {name: values[name] for name in columns}
    fitted_format = weather_format
    if not is_fitted:
        fitted_format = _infer_format(
            weather_format,
            columns=columns,
            values=values,
            rows=rows,
            run_indices=run_indices,
            steps=source_steps,
            run_tables=run_tables,
        )
    for name, reset_times in fitted_format.reset_times.items():
        values[name] = compute_hourly_amounts(
            values[name], rows.valid_times, rows.issue_times, reset_times=reset_times, step=source_steps.longest
        )
    for name, window in fitted_format.windows.items():
        values[name] = compute_interval_means(values[name], rows, window, source_steps.longest)

    header_label = parse_header_label(run_tables[0].valid_columns)
    interval_labels = dict.fromkeys(values, header_label) if header_label else dict(fitted_format.interval_labels)
    interval_labels |= dict.fromkeys([*fitted_format.reset_times, *fitted_format.windows], "end")
    stated_label = "end" if series_layout.has_end_labels else "start" if series_layout.starts_interval else None
    if measurements and not (is_fitted or stated_label or header_label):
        interval_means = [values[name] for name, interval_label in interval_labels.items() if interval_label == "end"]
        fitted_format = replace(
            fitted_format, target_interval_label=infer_target_label(interval_means, alignment, measurements)
        )
    for name in values:
        # Measurements that state no interval label adopt that of the column, unless the weather's header states one.
        default_label = "end" if interval_labels.get(name) == "end" and not header_label else "start"
        target_label = stated_label or fitted_format.target_interval_label or default_label
        values[name] = alignment.align_column(
            values[name],
            _get_value_kind(name, fitted_format),
            LABEL_DIRECTIONS[interval_labels.get(name)],
            LABEL_DIRECTIONS[target_label],
        )
    delay = fitted_format.delay or 0
    ticks = clock.to_ticks(run_starts + delay)
    arrivals = clock.find_floor_rows(ticks - 1) + 1 if weather_format.issue_column else np.array([ALWAYS_AVAILABLE])
    metadata = _build_metadata(
        clock,
        rows.valid_times,
        rows.issue_times if weather_format.issue_column else None,
        steps=source_steps,
        columns=columns,
    )
    if copies:
        metadata["copies"] = copies
    if weather_format.issue_column:
        metadata |= {"issued": weather_format.issue_column, "delay_hours": delay / HOUR_US}
    steps, entry_runs, entry_values = _sort_entries(alignment, values)
    return Weather(
        steps=steps,
        run_indices=entry_runs,
        columns=entry_values,
        available_steps=arrivals,
        arrival_origins=arrivals,
        format=fitted_format,
        label=file_name,
        metadata=metadata,
        arrival_ticks=ticks,
    )


def _read_run_tables(
    tables: list[Table], series_layout: Layout, weather_format: WeatherFormat
) -> tuple[list[RunTable], WeatherFormat]:
    """Return the pivoted `tables` with their times, and `weather_format` with the inferred run columns and delay."""
    date_order = weather_format.layout.date_order or series_layout.date_order
    is_fitted = bool(weather_format.layout.sentinels)
    sensor_id = tables[0].metadata.get("sensor_id")
    if not is_fitted:
        issue_column, lead_column = find_run_columns(tables[0], weather_format, date_order)
        default_delay = PUBLICATION_DELAY if issue_column and is_run_start(issue_column, tables[0].column_names) else 0
        delay = default_delay if weather_format.delay is None else weather_format.delay
        weather_format = replace(
            weather_format, issue_column=issue_column, lead_column=lead_column, delay=delay, sensor_id=sensor_id
        )
    elif sensor_id not in (None, weather_format.sensor_id):
        raise InputError(
            f"There are no rows for this series in {tables[0].label}, only for {sensor_id!r}. Add them or, to use "
            "those for every series, remove the id column."
        )
    run_tables = [read_run_times(table, weather_format, series_layout, date_order) for table in tables]
    # A model that was fitted on an unpivoted `value` column keeps reading it.
    if is_fitted and all(match_name(name, tables[0].column_names) for name in weather_format.layout.sentinels):
        return run_tables, weather_format
    return list(map(pivot_parameters, run_tables)), weather_format


def _check_copies(
    copies: Mapping[str, str],
    names: Collection[str],
    is_fitted: bool,
    selected_columns: Collection[str],
    file_name: str,
) -> None:
    """Raise InputError if one of `copies` cannot be excluded: it was requested, or no other column would remain."""
    for name, original in copies.items():
        if is_fitted or match_name(name, selected_columns) or len(copies) == len(names):
            raise InputError(
                f"The column {name!r} of {file_name} is a copy of the measured {original!r}, which is not known ahead. "
                "Replace it with weather forecasts."
            )


def _read_columns(
    run_tables: Sequence[RunTable],
    valid_times: np.ndarray,
    series_layout: Layout,
    reference_layout: Layout,
    selected_columns: Collection[str],
    file_name: str,
) -> dict[str, Column]:
    tables = [run_table.table for run_table in run_tables]
    names = list(
        dict.fromkeys(
            name
            for run_table in run_tables
            for name in run_table.table.column_names
            if name not in run_table.used_columns
        )
    )
    for name in reference_layout.sentinels:
        if match_name(name, names) is None:
            raise InputError(f"{file_name} has no column {name!r}, which the model was fitted with. Add it.")
    requested_columns = list(reference_layout.sentinels) or [
        matched_name for requested_name in selected_columns if (matched_name := match_name(requested_name, names))
    ]
    options = ReadOptions(missing=series_layout.options.missing, not_missing=series_layout.options.not_missing)
    reference_layout = replace(reference_layout, decimal=reference_layout.decimal or series_layout.decimal)
    columns = read_columns(requested_columns or names, tables, valid_times, options, reference_layout)
    for name in requested_columns:
        if columns[name].labels is not None:
            raise InputError(
                f"The column {name!r} of {file_name} must hold numbers, but has {columns[name].first_text_cell}."
            )
    if not requested_columns:
        # A constant, such as a latitude, has no information, and the lead is a feature already.
        has_runs = run_tables[0].issue_times is not None
        columns = {
            name: column
            for name, column in columns.items()
            if _has_varying_numbers(column) and not (has_runs and is_lead(name))
        }
    if not columns:
        raise InputError(f"{file_name} has no column of numbers that vary, only: {', '.join(names) or 'its times'}.")
    return columns


def _has_varying_numbers(column: Column) -> bool:
    return column.labels is None and np.fmax.reduce(column.values) > np.fmin.reduce(column.values)


def _find_unique_rows(
    valid_times: np.ndarray,
    issue_times: np.ndarray,
    columns: dict[str, Column],
    run_tables: Sequence[RunTable],
    clock: Clock,
    weather_format: WeatherFormat,
) -> np.ndarray:
    """Return the index of one row for each valid time of each run, in that order. The later file takes precedence."""
    file_indices = np.repeat(np.arange(len(run_tables)), [len(run_table.valid_times) for run_table in run_tables])
    sort_order = np.lexsort((valid_times, issue_times))
    is_duplicate = (np.diff(valid_times[sort_order]) == 0) & (np.diff(issue_times[sort_order]) == 0)
    duplicate_indices = np.flatnonzero(is_duplicate)
    first_rows, second_rows = sort_order[duplicate_indices], sort_order[duplicate_indices + 1]
    has_different_values = np.any(
        [np.abs(column.values[first_rows] - column.values[second_rows]) > 0 for column in columns.values()], axis=0
    )
    conflicting_rows = first_rows[has_different_values & (file_indices[first_rows] == file_indices[second_rows])]
    # Naive local times repeat one hour each autumn.
    max_conflicting_hours = 0
    if not clock.zone:
        year_count = np.ptp(valid_times) // (8000 * HOUR_US)
        max_conflicting_hours = year_count + int(len(conflicting_rows) < 0.01 * len(valid_times))
    if len(np.unique(valid_times[conflicting_rows] // HOUR_US)) > max_conflicting_hours:
        time = replace(
            clock, origin=int(valid_times[conflicting_rows[0]]), follows_local_time=False, step=1
        ).format_iso([0])[0]
        advice = (
            "Keep one row for each issue time and valid time or, for several sites, set `id`."
            if weather_format.issue_column
            else "If it holds several runs, set `issued` to the column of their issue times."
        )
        raise InputError(
            f"{run_tables[file_indices[conflicting_rows[0]]].table.label} has differing rows for {time}. {advice}"
        )
    return np.delete(sort_order, duplicate_indices)


def _infer_format(
    weather_format: WeatherFormat,
    columns: dict[str, Column],
    values: dict[str, np.ndarray],
    rows: RunRows,
    run_indices: np.ndarray,
    steps: StepRange,
    run_tables: Sequence[RunTable],
) -> WeatherFormat:
    valid_times = rows.valid_times
    inference_rows = slice(max(int(INFERENCE_FRACTION * len(valid_times)), MIN_INFERENCE_ROWS))
    reset_times_by_column = {
        name: find_reset_times(
            column_values[inference_rows], valid_times[inference_rows], run_indices[inference_rows], steps.shortest
        )
        for name, column_values in values.items()
    }
    windows = infer_windows(
        {name: column_values[inference_rows] for name, column_values in values.items()},
        rows.take(inference_rows),
        bool(weather_format.issue_column),
    )
    table_label = run_tables[0].table.metadata.get("stamps")
    names = [*run_tables[0].valid_columns, *values]
    # A daily value covers the day that its date starts, whatever its name.
    interval_labels = {
        name: table_label or (steps.shortest < DAY_US and get_interval_label(name, names)) for name in values
    }
    layout = Layout(
        source_step=steps.shortest,
        date_order=run_tables[0].date_order,
        decimal=next((column.decimal for column in columns.values() if column.decimal), None),
        sentinels={name: column.sentinels for name, column in columns.items()},
        units={name: column.unit for name, column in columns.items() if column.unit},
        rejected_sentinels={
            name: column.rejected_sentinels for name, column in columns.items() if column.rejected_sentinels
        },
        deciles={name: column.deciles for name, column in columns.items() if column.deciles},
    )
    return replace(
        weather_format,
        layout=layout,
        reset_times={
            name: reset_times
            for name, reset_times in reset_times_by_column.items()
            if reset_times is not None and name not in windows
        },
        windows=windows,
        interval_labels={name: interval_label for name, interval_label in interval_labels.items() if interval_label},
        lead_unit=run_tables[0].lead_unit,
        naive_zone=run_tables[0].naive_zone,
        direction_columns=[
            name
            for name, column_values in values.items()
            if name in weather_format.direction_columns or is_direction(name, column_values[inference_rows])
        ],
        flag_columns=[
            name
            for name, column_values in values.items()
            if np.isin(np.nan_to_num(column_values[inference_rows]), (0, 1)).all() and not reset_times_by_column[name]
        ],
    )


def _get_value_kind(name: str, fitted_format: WeatherFormat) -> ValueKind:
    return (
        "direction"
        if name in fitted_format.direction_columns
        else "held"
        if name in fitted_format.flag_columns
        else "number"
    )


def _sort_entries(
    alignment: Alignment, values: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Return the steps, runs and values of nonempty entries by time. A missing value comes from the previous run."""
    retained_rows = np.flatnonzero(~np.all([np.isnan(column_values) for column_values in values.values()], axis=0))
    retained_rows = retained_rows[np.argsort(alignment.steps[retained_rows], kind="stable")]
    steps = alignment.steps[retained_rows]
    filled = (
        pd.DataFrame({name: column_values[retained_rows] for name, column_values in values.items()})
        .groupby(steps)
        .ffill()
    )
    return steps, alignment.run_indices[retained_rows], {name: filled[name].to_numpy() for name in values}


def _build_metadata(
    clock: Clock, valid_times: np.ndarray, issue_times: np.ndarray | None, steps: StepRange, columns: dict[str, Column]
) -> dict[str, Any]:
    """Return the description of the file that `inspect` and the summary show."""
    start, end = (
        Clock(int(time), 1, True, clock.zone).format_iso([0])[0] for time in (valid_times.min(), valid_times.max())
    )
    metadata = {
        "rows": len(valid_times),
        "start": start,
        "end": end,
        "step": " to ".join(map(describe_duration, dict.fromkeys(steps))),
        "missing_codes": {name: column.masked_values for name, column in columns.items() if column.masked_values},
    }
    if issue_times is None:
        return metadata
    gaps = np.diff(np.unique(issue_times))
    median_gap = int(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else 0
    return metadata | {
        "runs": len(gaps) + 1,
        "issued_every": describe_duration(median_gap) if median_gap else None,
        "missing_runs": int(np.maximum(np.rint(gaps / max(median_gap, 1)) - 1, 0).sum()),
        "lead_hours": [float(reduce(valid_times - issue_times) / HOUR_US) for reduce in (np.min, np.max)],
    }
