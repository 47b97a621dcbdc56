"""Issue times and valid times of the rows of a weather file."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from swarmcast.data.clock import (
    DAY_US,
    HOUR_US,
    MINUTE_US,
    NO_TIME,
    SECOND_US,
    parse_duration,
    to_instants,
    to_local_times,
)
from swarmcast.data.options import Layout, ReadOptions
from swarmcast.data.read.table import Table, factorize_text, to_trimmed_text
from swarmcast.data.read.timestamps.columns import Timestamps, find_time_columns, read_timestamps
from swarmcast.data.read.timestamps.timeline import read_timeline, require_naive_zone
from swarmcast.data.series import match_name
from swarmcast.data.weather.conventions import is_arrival, is_lead, is_run_start
from swarmcast.data.weather_forecasts import WeatherFormat
from swarmcast.errors import InputError, make_unknown_name_error

MAX_LEAD_HOURS = 24 * 366
LEAD_UNITS = frozendict({
    "h|hrs?|hours?|stunden?": HOUR_US,
    "m|mins?|minutes?|minuten": MINUTE_US,
    "s|secs?|seconds?|sekunden": SECOND_US,
    "d|days?|tage?": DAY_US,
    "ms": 1000,
    "us": 1,
})  # fmt: skip
# The steps at which weather forecasts are published.
COMMON_STEPS = (
    *(minutes * MINUTE_US for minutes in (1, 5, 10, 15, 20, 30)),
    *(hours * HOUR_US for hours in (1, 2, 3, 4, 6, 8, 12, 24)),
)


class RunTable(NamedTuple):
    """Weather table with its valid and issue times: UTC if the series has a zone, and otherwise local times."""

    table: Table
    """Without its rows that lack a timestamp."""
    valid_times: np.ndarray
    issue_times: np.ndarray | None
    valid_columns: tuple[str, ...]
    used_columns: tuple[str, ...]
    date_order: str | None
    lead_unit: int = HOUR_US
    naive_zone: str | None = None


def find_run_columns(
    table: Table, weather_format: WeatherFormat, date_order: str | None
) -> tuple[str | None, str | None]:
    """Return the columns of the issue time and the lead: those in `weather_format`, or else those named like them."""
    issue_column = weather_format.issue_column and _resolve_column(table, weather_format.issue_column, "issued")
    candidates = [
        *filter(is_arrival, table.column_names),
        *(name for name in table.column_names if is_run_start(name, table.column_names)),
    ]
    if issue_column or weather_format.lead_column:
        candidates = [issue_column] if issue_column else []
    for name in candidates:
        other_columns = replace(table, cells=table.cells.drop(columns=[name]))
        valid_columns = find_time_columns(other_columns, ReadOptions(), None)
        lead_column = weather_format.lead_column or (
            None if valid_columns else next(filter(is_lead, other_columns.column_names), None)
        )
        if issue_column:
            return issue_column, lead_column
        if find_time_columns(replace(table, cells=table.cells[[name]]), ReadOptions(), None):
            if lead_column:
                return name, lead_column
            issue_times, valid_times = (
                read_timestamps(table, time_columns, ReadOptions(), date_order).values
                for time_columns in ((name,), valid_columns)
            )
            # The date of an export is constant, or later than the times that it holds.
            if valid_columns and issue_times.min() < issue_times.max() and np.mean(valid_times >= issue_times) > 0.5:
                return name, None
    return None, weather_format.lead_column


def read_run_times(
    table: Table, weather_format: WeatherFormat, series_layout: Layout, date_order: str | None
) -> RunTable:
    """Read the issue and valid times of `table`. `date_order` resolves dates that may be day-first or month-first."""
    issue_column, lead_column = (
        name and _resolve_column(table, name, option)
        for name, option in ((weather_format.issue_column, "issued"), (weather_format.lead_column, "lead"))
    )
    is_fitted = bool(weather_format.layout.sentinels)
    if lead_column and not issue_column:
        raise InputError("`lead` counts from the issue time. Set `issued` to its column.")
    if lead_column and issue_column:
        table, issue_timestamps = _read_table_timestamps(table, (issue_column,), date_order)
        issue_instants = _convert_to_series_scale(table, issue_timestamps, series_layout, None)
        leads, lead_unit = _read_leads(table, lead_column, weather_format.lead_unit if is_fitted else None)
        return RunTable(
            table=table,
            valid_times=issue_instants + leads,
            issue_times=issue_instants,
            valid_columns=(),
            used_columns=(issue_column, lead_column),
            date_order=issue_timestamps.date_order,
            lead_unit=lead_unit,
        )
    value_table = replace(table, cells=table.cells.drop(columns=[issue_column])) if issue_column else table
    retained_table, valid_timestamps = _read_table_timestamps(value_table, (), date_order)
    table = replace(table, cells=table.cells.loc[retained_table.cells.index])
    issue_times = naive_zone = None
    if issue_column:
        issue_timestamps = read_timestamps(
            table, (issue_column,), ReadOptions(), valid_timestamps.date_order or date_order
        )
        if not issue_timestamps.has_timestamps or (is_unparsed := issue_timestamps.values == NO_TIME).any():
            location = table.describe_row(is_unparsed.argmax() if issue_timestamps.has_timestamps else 0)
            raise InputError(
                f"Cannot read the issue time in {location}, column {issue_column!r}. Write it like 2024-03-01 06:00."
            )
        if bool(issue_timestamps.zone) != bool(valid_timestamps.zone):
            naive_zone = (
                weather_format.naive_zone
                if is_fitted
                else _infer_naive_zone(table, issue_timestamps, valid_timestamps, series_layout.options.timezone)
            )
        issue_times = _convert_to_series_scale(table, issue_timestamps, series_layout, None, column_zone=naive_zone)
    used_columns = (*valid_timestamps.columns, *filter(None, [issue_column]))
    valid_times = _convert_to_series_scale(table, valid_timestamps, series_layout, issue_times, column_zone=naive_zone)
    return RunTable(
        table=table,
        valid_times=valid_times,
        issue_times=issue_times,
        valid_columns=valid_timestamps.columns,
        used_columns=used_columns,
        date_order=valid_timestamps.date_order,
        naive_zone=naive_zone,
    )


def _infer_naive_zone(table: Table, issued: Timestamps, valid: Timestamps, timezone: str | None) -> str:
    """Return the zone of the column that states none. In the right zone, runs begin at a lead of 0 or one step."""
    naive, aware = (valid, issued) if issued.zone else (issued, valid)
    rows = pd.DataFrame({"issued": issued.values, "valid": valid.values}).drop_duplicates().sort_values("valid")
    step = rows.groupby("issued")["valid"].diff().min()
    first_rows = rows.drop_duplicates("issued")

    def compute_first_leads(zone: str) -> tuple[int, ...]:
        starts, times = (
            first_rows[name].to_numpy() if timestamps.zone else to_instants(first_rows[name].to_numpy(), zone)
            for name, timestamps in (("issued", issued), ("valid", valid))
        )
        return tuple((times - starts).tolist())

    def is_plausible(leads: tuple[int, ...]) -> bool:
        return bool(np.isin(leads, (0, step)).mean() > 0.8)

    # Zones that give the same leads count as one.
    zones = {compute_first_leads(zone): zone for zone in (aware.zone, timezone) if zone}
    plausible = list(filter(is_plausible, zones))
    if not plausible and is_plausible(compute_first_leads("UTC")):
        return "UTC"
    candidates = plausible or list(zones)
    if len(candidates) == 1 or (plausible and naive is issued):
        return zones[min(candidates, key=sum)]  # the later issue times, which cannot leak
    raise InputError(
        f"In {table.label}, {aware.columns[0]!r} has offsets from UTC and {naive.columns[0]!r} has none, so its times "
        f"could be in {aware.zone} or, as `timezone` says, in {timezone}. Write both columns with offsets."
    )


def _resolve_column(table: Table, requested_name: str, option: str) -> str:
    if (name := match_name(requested_name, table.column_names)) is None:
        raise make_unknown_name_error(f"`{option}` column in {table.label} called", requested_name, table.column_names)
    return name


def _read_table_timestamps(table: Table, columns: tuple[str, ...], date_order: str | None) -> tuple[Table, Timestamps]:
    options = ReadOptions(time=columns or find_time_columns(table, ReadOptions(), None))
    timestamps = read_timestamps(table, options.time, options, date_order)
    if not timestamps.has_timestamps:
        raise InputError(f"Found no times in {table.label}. It needs a column of valid times, or `issued` and `lead`.")
    if (timestamps.values == NO_TIME).any():
        timeline = read_timeline([table], [0], options, None, Counter())  # distinguishes a footer from a mistyped time
        return timeline.tables[0], timeline.timestamps[0]
    return table, timestamps


def _convert_to_series_scale(
    table: Table,
    timestamps: Timestamps,
    series_layout: Layout,
    issue_times: np.ndarray | None,
    column_zone: str | None = None,
) -> np.ndarray:
    """Convert `timestamps` to the series' scale. If they are naive, `column_zone` overrides the `timezone` option."""
    zone = series_layout.clock.zone
    configured_zone = series_layout.options.timezone
    if bool(zone) == bool(timestamps.zone):
        return timestamps.values
    configured_zone = require_naive_zone(
        table, timestamps, zone, (zone and column_zone) or configured_zone, "the measurements"
    )
    if not zone:
        return to_local_times(timestamps.values, configured_zone)
    # In the hour that autumn repeats, a run's second row for a valid time is the second occurrence.
    is_repeated = (
        pd.DataFrame({"time": timestamps.values, "run": 0 if issue_times is None else issue_times})
        .duplicated()
        .to_numpy()
    )
    return to_instants(
        timestamps.values, configured_zone, ~is_repeated | (issue_times is None and is_repeated.mean() > 0.25)
    )


def _read_leads(table: Table, name: str, unit: int | None) -> tuple[np.ndarray, int]:
    """Return the leads in microseconds, and the `unit` of plain numbers, which is inferred if it is None."""
    column = table.cells[name]
    if column.dtype.kind == "m":
        hours = (column / pd.Timedelta("1h")).to_numpy(float)
    else:
        cells, cell_indices = factorize_text(to_trimmed_text(column))
        numbers = pd.to_numeric(pd.Series([cell.replace(",", ".") for cell in cells]), errors="coerce").to_numpy(float)
        unit = unit or _infer_lead_unit(name, numbers[np.isfinite(numbers)])
        durations = [
            _parse_lead_hours(cell) if np.isnan(number) else number * unit / HOUR_US
            for cell, number in zip(cells, numbers, strict=True)
        ]
        hours = np.array([*durations, np.nan])[cell_indices]
    if (is_invalid := ~(np.abs(hours) <= MAX_LEAD_HOURS)).any():
        row = int(is_invalid.argmax())
        raise InputError(
            f"The lead {column.iloc[row]!r} in {table.describe_row(row)}, column {name!r}, is not a number of hours "
            "or a duration such as 90min."
        )
    return np.rint(hours * 3600).astype(np.int64) * (HOUR_US // 3600), unit or HOUR_US


def _infer_lead_unit(name: str, leads: np.ndarray) -> int:
    """Return the unit in the column's `name`, or else the longest in which `leads` have a usual step."""
    words = re.findall("[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    for pattern, unit in LEAD_UNITS.items():
        if any(
            re.fullmatch(f"(lead|step|f)?(time)?({pattern})", word) for word in words if word not in ("leads", "steps")
        ):
            return unit
    levels = np.unique(leads)
    gaps = np.diff(levels) if len(levels) > 1 else levels[levels >= 60]
    units = (HOUR_US, MINUTE_US, SECOND_US, 1000, 1)
    return next((unit for unit in units if len(gaps) and gaps.min() * unit in COMMON_STEPS), HOUR_US)


def _parse_lead_hours(cell: str) -> float:
    """Return the hours in a `cell` such as 90min, 06:00, f006, PT6H or "0 days 06:00:00", or NaN."""
    parsers = (
        lambda: float(cell.lower().removeprefix("f")),
        lambda: parse_duration(cell.removeprefix("+"), "") / HOUR_US,
        lambda: pd.Timedelta(f"{cell}:00" if cell.count(":") == 1 else cell) / pd.Timedelta("1h"),
    )
    for parser in parsers:
        try:
            return parser()
        except ValueError:
            continue
    return np.nan
