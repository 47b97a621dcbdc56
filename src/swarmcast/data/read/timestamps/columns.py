"""Detection of the timestamp columns of a table, and reading of each row's timestamp."""

import re
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.data.clock import DAY_US, NO_TIME, SECOND_US, format_utc_offset, get_month_starts
from swarmcast.data.options import READER_VERSION, Layout, ReadOptions
from swarmcast.data.read.table import (
    Table,
    find_column,
    get_sample_indices,
    is_true_for_majority,
    to_raw_text,
    to_trimmed_text,
)
from swarmcast.data.read.timestamps.components import (
    DATE_COMPONENTS,
    add_time_of_day,
    assemble_dates,
    find_time_components,
    is_calendar,
    match_time_component,
    to_numbers,
)
from swarmcast.data.read.timestamps.parsing import (
    DATE_PATTERN,
    TIME_COLUMN_NAME,
    ParsedTimestamps,
    is_time_of_day,
    parse_timestamps,
)
from swarmcast.data.read.timestamps.repair import compute_period_instants, repair_discontinuities
from swarmcast.data.read.timestamps.zones import (
    get_zone_name,
    infer_zone_from_offsets,
    is_fixed_offset,
    localize,
    parse_header_offsets,
)
from swarmcast.data.series import match_name
from swarmcast.errors import InputError

_EXACT_TIME_NAME = re.compile(r"(date|time|stamp|datum|zeit|数据|时间|日期|utc|local|[ _/-])+", re.IGNORECASE)
_DATE_NAME = re.compile(r"(?<!up)date$|_dt$|^day$|日期$", re.IGNORECASE)
_TIME_RANGE = re.compile(
    r"(?<![\d.])\d\d?\.\d\d\s?[-–]\s?\d\d?\.\d\d$|"
    r"\d[:h]\d\d(:\d\d)?(\.\d+)?\s?[a-z]{0,4}([-+]\d\d:?\d\d)?(\s?\([^)]*\))?\s?([-–~/至]|to|bis)\s?\d",
    re.IGNORECASE,
)
_FINAL_OFFSET = re.compile(r"-\d\d(:?\d\d)?(\s?[(\[].*)?$")
_SPREADSHEET_EPOCH = -25_569 * DAY_US
_SAMPLE_SIZE = 60  # cells that determine a column's type; more are more reliable but slower
_MAX_SAMPLED_ROW = 100_000  # the sample is taken from the first rows, so that a long table costs no more


@dataclass
class Timestamps:
    """Timestamps of a table: UTC if `zone` is set, otherwise as written, and row counts unless `has_timestamps`."""

    values: np.ndarray
    _: KW_ONLY
    columns: tuple[str, ...] = ()
    format: str = "row numbers"
    has_timestamps: bool = False
    zone: str | None = None
    date_order: str | None = None  # of the date fields: "dmy", "mdy" or "ymd"
    has_end_labels: bool = False
    has_start_labels: bool = False


def find_time_columns(table: Table, options: ReadOptions, reference_layout: Layout | None) -> tuple[str, ...]:
    """Return the columns that make up the timestamps of `table`, or an empty tuple."""
    if "time_columns" in table.metadata:
        return tuple(table.metadata["time_columns"])
    if options.time:
        return tuple(find_column(name, table.column_names, [table]) for name in options.time)
    if reference_layout:
        reference_columns = [match_name(name, table.column_names) for name in reference_layout.time_columns]
        if all(reference_columns):  # also if the reference has no timestamp columns
            return tuple(filter(None, reference_columns))
    cells = _sample_cells(table)
    components = find_time_components(name for name in cells if cells[name])
    if date_columns := _find_date_columns(cells, components):
        time_columns = _find_time_of_day_columns(table, date_columns, cells, components)
        if (
            _is_date_column(cells, date_columns[0])
            or "year" in components
            or (time_columns and _is_chronological(table, date_columns, time_columns))
        ):
            return (*date_columns, *time_columns)
    for name in cells:
        is_integer = all(re.fullmatch(r"-?\d+(\.0)?", cell) for cell in cells[name])
        if (
            cells[name]
            and _EXACT_TIME_NAME.fullmatch(name)
            and (is_integer or not is_true_for_majority(cells[name], _is_number))
        ):
            return (name,)
    return ()


def find_date_only_columns(table: Table, options: ReadOptions) -> list[str]:
    """Return the date columns of `table` if it has no times of day, and otherwise an empty list."""
    cells = _sample_cells(table)
    components = find_time_components(name for name in cells if cells[name])
    requested_columns = [name for requested_name in options.time if (name := match_name(requested_name, cells))]
    date_columns = requested_columns or _find_date_columns(cells, components)
    if (
        not date_columns
        or _has_time_of_day(cells[date_columns[0]])
        or _find_time_of_day_columns(table, date_columns, cells, components)
    ):
        return []
    return date_columns


def _sample_cells(table: Table) -> dict[str, list[str]]:
    row_count = min(len(table), _MAX_SAMPLED_ROW)
    sample_rows = np.union1d(get_sample_indices(row_count, _SAMPLE_SIZE), np.arange(min(row_count, _SAMPLE_SIZE)))
    sample = table.cells.iloc[:row_count].iloc[sample_rows]
    return {name: to_trimmed_text(column).drop_null().to_pylist() for name, column in sample.items()}


def _find_date_columns(cells: dict[str, list[str]], components: dict[str, str]) -> list[str]:
    if candidates := [name for name in cells if _is_date_column(cells, name)]:
        # The day of export, or of a forecast's issue, varies less than the time that the values belong to.
        max_distinct_count = max(len(set(cells[name])) for name in candidates)
        varied = [name for name in candidates if len(set(cells[name])) > 0.8 * max_distinct_count]
        minutes = {name: {match[0] for cell in cells[name] if (match := re.search(r":\d\d", cell))} for name in varied}
        has_varying_minutes = len(minutes[varied[0]]) > 1  # then a column with constant minutes is preferred
        return [next((name for name in varied if has_varying_minutes and len(minutes[name]) == 1), varied[0])]
    if components.keys() & {"day", "day_of_year"} or {"year", "month"} <= components.keys():
        return [components[component] for component in DATE_COMPONENTS if component in components]
    is_yearly = "year" in components and len(set(cells[components["year"]])) == max(map(len, cells.values()))
    return [components["year"]] if is_yearly else []


def _has_time_of_day(cells: list[str]) -> bool:
    matches = (re.search(r"\d\d?:\d\d|(?<=\d)T\d\d|(?<=^\d{8})[:T_ ]?\d\d+", cell) for cell in cells)
    return len({match[0] for match in matches if match}) > 1


def _is_chronological(table: Table, date_columns: list[str], time_columns: list[str]) -> bool:
    """Return whether dates without a year, with their times of day, are distinct in the first rows and advance."""
    first_rows = table.cells[date_columns + time_columns].iloc[:_SAMPLE_SIZE]
    return first_rows.duplicated().mean() < 0.1 and is_calendar(table, find_time_components(date_columns))


def _find_time_of_day_columns(
    table: Table, date_columns: list[str], cells: dict[str, list[str]], components: dict[str, str]
) -> list[str]:
    """Return the columns that complete `date_columns`: a time of day, or the number of the hour or period."""
    if _has_time_of_day(cells[date_columns[0]]):
        return []
    has_repeated_dates = _has_duplicate_rows(cells, date_columns)
    has_date_components = not _is_date_column(cells, date_columns[0])
    if not has_repeated_dates and is_true_for_majority(
        cells[date_columns[0]], re.compile(r"1[0-8]\d{8}(\d{3})*$").match
    ):
        return []  # a Unix time is complete
    for name in cells:
        is_hhmm = _EXACT_TIME_NAME.fullmatch(name) and is_true_for_majority(
            cells[name], re.compile(r"\d{1,4}$|0?[.,]\d+$").match
        )
        is_time = is_true_for_majority(cells[name], is_time_of_day) or (
            has_repeated_dates and is_hhmm and not (has_date_components and "hour" in components)
        )
        if (
            name not in date_columns
            and (has_repeated_dates or TIME_COLUMN_NAME.search(name) or match_time_component(name))
            and is_time
        ):
            return [name]
    if not (has_repeated_dates or has_date_components or len(table) == 1):
        return []
    if "hour" in components and "hhmm" not in components:
        periods = {cell.removesuffix(".0") for cell in cells.get(components.get("period", ""), [])}
        is_finer = periods in [set(map(str, range(1, count + 1))) for count in (2, 4, 6, 12)]
        has_sub_hour_periods = (
            is_finer and "minute" not in components and _has_duplicate_rows(cells, [*date_columns, components["hour"]])
        )
        time_components = ["hour", "minute", "second"]
        if has_sub_hour_periods:
            time_components.append("period")
        return [components[component] for component in time_components if component in components]
    if not has_repeated_dates and len(table) != 1:
        return []
    named_columns = [components[component] for component in ("hhmm", "period") if component in components]
    named_columns += [name for name in cells if name.lower() == "h"]
    return named_columns[:1]


def _has_duplicate_rows(cells: dict[str, list[str]], names: list[str]) -> bool:
    rows = list(zip(*(cells[name] for name in names), strict=False))
    return len(set(rows)) < len(rows)


def read_timestamps(
    table: Table,
    columns: tuple[str, ...],
    options: ReadOptions,
    default_date_order: str | None,
    reference_layout: Layout | None = None,
) -> Timestamps:
    """Read the timestamps in `columns` of `table`, or number the rows if `columns` is empty.

    `default_date_order` resolves dates that may be day-first or month-first.
    """
    if not columns:
        return Timestamps(np.arange(len(table)))
    first_column = table.cells[columns[0]]
    if isinstance(first_column.dtype, pd.DatetimeTZDtype) and len(columns) == 1:
        instants = pd.DatetimeIndex(first_column).as_unit("us")
        if zone := get_zone_name(instants.tz):
            return Timestamps(instants.asi8, columns=columns, format="date and time", has_timestamps=True, zone=zone)
    components = {
        component: name for component, name in find_time_components(columns).items() if component in DATE_COMPONENTS
    }
    if "year" in components or (components and columns[1:] and not _is_date_column(_sample_cells(table), columns[0])):
        parsed = assemble_dates(table, components)
        remaining_columns = [name for name in columns if name not in components.values()]
    elif parsed_first := _parse_first_column(table, columns, options, default_date_order):
        parsed = parsed_first
        remaining_columns = [] if parsed_first.format == options.date_format else list(columns[1:])
    else:
        return _read_row_counts(table, columns[0])
    if remaining_columns:
        add_time_of_day(parsed, table, remaining_columns, reference_layout.source_step if reference_layout else None)
    version = reference_layout.reader_version if reference_layout else READER_VERSION
    if should_repair := version > 1:
        repair_discontinuities(parsed, allow_descending=version > 2)
    has_end_labels = parsed.has_end_labels or bool(reference_layout and reference_layout.has_end_labels)
    timestamps = Timestamps(
        parsed.local_times,
        columns=columns,
        format=parsed.format,
        has_timestamps=True,
        date_order=parsed.date_order,
        has_end_labels=has_end_labels,
    )
    timestamps.has_start_labels = version > 2 and _has_start_labels(table, columns, parsed)
    offsets = parse_header_offsets(columns, len(table)) if parsed.offsets is None else parsed.offsets
    if offsets is not None:
        _apply_offsets(timestamps, offsets, table)
        return timestamps
    # `timezone` overrides a stated zone with clock changes, which a logger may ignore. A stated offset is converted.
    stated_zone = table.metadata.get("zone")
    zone = stated_zone if stated_zone and is_fixed_offset(stated_zone) else options.timezone or stated_zone
    if (zone or should_repair) and (period_instants := compute_period_instants(parsed, table, zone)) is not None:
        timestamps.values = period_instants
        timestamps.zone = zone
    elif stated_zone and zone:
        timestamps.values = localize(
            parsed.local_times, zone, table, time_columns=columns, has_end_labels=has_end_labels
        )
        timestamps.zone = zone
    return timestamps


def _has_start_labels(table: Table, columns: tuple[str, ...], parsed: ParsedTimestamps) -> bool:
    """Return whether the rows are periods or ranges of time, each of which `parsed` gives by its start."""
    if parsed.has_end_labels or parsed.has_numbered_hours:
        return False
    if parsed.period or table.metadata.get("periods") or "period" in find_time_components(columns):
        return True
    sample = table.cells.iloc[get_sample_indices(len(table), _SAMPLE_SIZE)]
    for name in columns:
        cells = to_trimmed_text(sample[name]).drop_null().to_pylist()
        if parsed.offsets is not None:
            cells = [_FINAL_OFFSET.sub("", cell) for cell in cells]
        if is_true_for_majority(cells, _TIME_RANGE.search):
            return True
    return False


def _is_date_column(cells: dict[str, list[str]], name: str) -> bool:
    return is_true_for_majority(cells[name], DATE_PATTERN.match) or _is_numeric_time(name, cells)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"-?[\d.,]+(e[-+]?\d+)?", cell, re.IGNORECASE))


def _is_numeric_time(name: str, cells: dict[str, list[str]]) -> bool:
    """Return whether a numeric column holds timestamps: by its `name`, or as regular Unix times in the first column."""
    has_time_name = TIME_COLUMN_NAME.search(name) or _DATE_NAME.search(name)
    if (
        not has_time_name
        and name != next(iter(cells))
        and not is_true_for_majority(cells[name], re.compile(r"(19|20)\d{6}").match)
    ):
        return False
    numbers = to_numbers(pa.array(cells[name], pa.string()))
    numbers = numbers[np.isfinite(numbers)]
    if 2 * len(numbers) <= len(cells[name]) or (kind := _infer_numeric_format(numbers)) is None:
        return False
    if kind == "spreadsheet days":
        return bool(_EXACT_TIME_NAME.fullmatch(name) or _DATE_NAME.search(name))
    if kind == "digits" and np.ptp(numbers) > 0:
        return True
    gaps = np.diff(numbers[:_SAMPLE_SIZE])
    return bool(has_time_name) or (len(gaps) > 2 and gaps.all() and np.mean(gaps == np.median(gaps)) > 0.5)


def _parse_first_column(
    table: Table, columns: tuple[str, ...], options: ReadOptions, date_order: str | None
) -> ParsedTimestamps | None:
    """Parse the first of `columns` as timestamps, or return None if it holds plain counts."""
    column = table.cells[columns[0]]
    if pd.api.types.is_datetime64_dtype(column.dtype):
        return ParsedTimestamps(column.to_numpy().astype("M8[us]", copy=False).view(np.int64), "date and time")
    location = f"the column {columns[0]!r} of {table.label}"
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    text = to_raw_text(column)
    if options.date_format and re.search("%[HI]", options.date_format) and len(columns) > 1:
        cells = [to_trimmed_text(table.cells[name]).cast(pa.string()) for name in columns]
        with suppress(InputError):
            joined = parse_timestamps(
                pc.binary_join_element_wise(*cells, " "), options.date_format, date_order, location
            )
            if joined.format == options.date_format:
                return joined
    sample = [cell.strip() for cell in text[:_SAMPLE_SIZE].to_pylist() if cell]
    if (
        options.date_format
        or not is_true_for_majority(sample, _is_number)
        or is_true_for_majority(sample, DATE_PATTERN.match)
    ):
        return parse_timestamps(text, options.date_format, date_order, location, has_time_column=len(columns) > 1)
    numbers = to_numbers(to_trimmed_text(column))
    kind = _infer_numeric_format(numbers[~np.isnan(numbers)])
    if kind == "digits":
        return parse_timestamps(
            pc.replace_substring_regex(to_trimmed_text(column), r"\.0$", ""), None, date_order, location
        )
    return _convert_numeric_timestamps(numbers, kind) if kind else None


def _infer_numeric_format(numbers: np.ndarray) -> str | None:
    median = np.median(numbers) if len(numbers) else 0
    sample = [f"{number:.0f}" for number in numbers[get_sample_indices(len(numbers), _SAMPLE_SIZE)]]
    date_pattern = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-4])([0-5]\d){0,2})?"
    if sample and all(re.fullmatch(date_pattern, number) for number in sample):
        return "digits"
    if sample and all(re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])", number) for number in sample):
        return "year and month"
    for unit, ticks_per_second in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        if 3e8 < median / ticks_per_second < 4e9:
            return f"Unix time in {unit}"
    return "spreadsheet days" if len(numbers) and numbers.min() > 25_569 and median < 73_000 else None


def _convert_numeric_timestamps(numbers: np.ndarray, kind: str) -> ParsedTimestamps:
    is_parsed = np.isfinite(numbers)
    numbers = np.where(is_parsed, numbers, 0)
    if kind == "year and month":
        local_times = get_month_starts(((numbers // 100 - 1970) * 12 + numbers % 100 - 1).astype(np.int64))
    elif kind == "spreadsheet days":
        local_times = np.round(numbers * 86_400) * SECOND_US + _SPREADSHEET_EPOCH
    else:
        local_times = np.round(numbers * {"s": 1e6, "ms": 1e3, "us": 1, "ns": 1e-3}[kind.split()[-1]])
    is_parsed &= np.abs(local_times) < 2e17
    local_times = np.where(is_parsed, np.where(is_parsed, local_times, 0).astype(np.int64), NO_TIME)
    return ParsedTimestamps(local_times, kind, offsets=np.zeros(len(local_times)) if kind.startswith("Unix") else None)


def _read_row_counts(table: Table, name: str) -> Timestamps:
    numbers = to_numbers(to_trimmed_text(table.cells[name]))
    is_integer = (numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)
    return Timestamps(
        np.where(is_integer, np.where(is_integer, numbers, 0).astype(np.int64), NO_TIME),
        columns=(name,),
        format="counts",
    )


def _apply_offsets(timestamps: Timestamps, offsets: np.ndarray, table: Table) -> None:
    is_parsed = timestamps.values != NO_TIME
    if (lacks_offset := is_parsed & np.isnan(offsets)).any():
        location = table.describe_row(lacks_offset.argmax())
        raise InputError(f"The time in {location} has no offset from UTC, but others have. Use one format.")
    offsets = np.nan_to_num(offsets).astype(np.int64)
    timestamps.values = np.where(is_parsed, timestamps.values - offsets, NO_TIME)
    parsed_offsets = offsets[is_parsed]
    if len(parsed_offsets) and np.ptp(parsed_offsets):
        timestamps.zone = infer_zone_from_offsets(timestamps.values[is_parsed], parsed_offsets)
    else:
        timestamps.zone = format_utc_offset(int(parsed_offsets[0])) if parsed_offsets.any() else "UTC"
