"""Unpivoting of tables with a row or a column for each day into one row for each timestamp."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from swarmcast.data.clock import DAY_US, HOUR_US, MINUTE_US
from swarmcast.data.options import ReadOptions
from swarmcast.data.read.table import TEXT_DTYPE, Table, check_size, is_true_for_majority, to_mask, to_trimmed_text
from swarmcast.data.read.timestamps.columns import find_date_only_columns
from swarmcast.data.read.timestamps.components import DAILY_PERIOD_COUNTS, to_numbers
from swarmcast.data.read.timestamps.parsing import DATE_PATTERN, is_time_of_day, parse_time_of_day
from swarmcast.data.series import match_name

VALUE_COLUMN = "value"
_NAME_SUFFIX = re.compile(r" \[column \d+\]$|(?<=\d)\.0$")
_TIME_LABEL = re.compile(
    r"(?P<before>.*?)(?P<hour>\d\d?)[:_.h时点]?(?P<minute>\d\d)(?::00|分)?(?P<half> ?[ap]m)?"
    r"(?: ?(?:[-–~至]|to) ?\d\d?[:_.h]?\d\d(?::00)?(?: ?[ap]m)?)?(?P<after>\D*)",
    re.IGNORECASE,
)
_NUMBER_LABEL = re.compile(
    r"(?P<before>.*?)(?P<number>\d{1,3})(?:-\d\d?)?(?:[abx*]\b|\*)?(?P<after>\D*)", re.IGNORECASE
)
_TIME_WORDS = re.compile(
    r"(?<![^\W\d_])(h|hh|hr|he|hour|ending|stunde|uhr|heure|hora|ora|period[eo]?|sp|qh|interval|int|slot|time)"
    r"(?![^\W\d_])|时段|时刻|小时|[第点时]",
    re.IGNORECASE,
)
# A day's total or peak would leak the rest of its day into each row.
_SUMMARY = re.compile(
    r"(?i)^(?!.*(temp|温)).*"
    r"(total|(?<!con)sum(?!mer)|mean|avg|average|max|min(?!al)|peak|daily|合计|总|最|均|峰|谷|电量|率)"
)


def unpivot_day_rows(table: Table, options: ReadOptions, required_columns: Collection[str]) -> Table | None:
    """Unpivot a table with a row for each day and a column for each time of day, or return None for another layout."""
    groups = _find_column_groups(table, required_columns) if len(table.column_names) > 24 else {}
    if not groups or (required_columns and not any(match_name(name, groups) for name in required_columns)):
        return None
    label_column, first_labels = next(iter(groups.values()))
    groups = {name: group for name, group in groups.items() if list(group[1].values()) == list(first_labels.values())}
    other_columns = table.cells.drop(columns=[name for _, labels in groups.values() for name in labels])
    if not (date_columns := find_date_only_columns(replace(table, cells=other_columns), options)):
        return None
    summary_columns = [name for name in other_columns if _SUMMARY.match(name) and name not in date_columns]
    summary_columns = [name for name in summary_columns if not match_name(name, required_columns)]
    label_count = len(first_labels)
    check_size(table.label, len(table) * label_count, 0)
    cells = other_columns.drop(columns=[*summary_columns, *other_columns.columns.intersection([label_column, *groups])])
    cells = cells.iloc[np.repeat(np.arange(len(table)), label_count)]
    cells[label_column] = pd.array(list(first_labels.values()), TEXT_DTYPE).take(
        np.tile(np.arange(label_count), len(table))
    )
    for name, (_, labels) in groups.items():
        cells[name] = _flatten_rows(table.cells[list(labels)])
    description = f"a row for each day: {label_count} columns from {next(iter(first_labels))!r}"
    description += f" as {' and '.join(map(repr, groups))}"
    description += f", without {', '.join(map(repr, summary_columns))}" if summary_columns else ""
    description += " (to read one of them as a daily series, name it as `target`)"
    unpivoted = table.record_reshape(cells, description, time_columns=[*date_columns, label_column], periods=True)
    digit_masks = [to_mask(pc.match_substring_regex(to_trimmed_text(cells[name]), r"\d")) for name in groups]
    is_blank = ~np.any(digit_masks, axis=0)
    return unpivoted.take(
        ~_flag_nonexistent_periods(is_blank.reshape(-1, label_count), list(first_labels.values())).ravel()
    )


def unpivot_day_columns(table: Table, options: ReadOptions, required_columns: Collection[str]) -> Table | None:
    """Unpivot a table with a column for each day and a row for each time of day, or return None for another layout."""
    days = [name for name in table.column_names[1:] if DATE_PATTERN.match(name) or re.fullmatch(r"20\d{6}", name)]
    if (
        not days
        or 2 * len(days) < len(table.column_names) - 1
        or len(table) > 1500
        or not match_name(VALUE_COLUMN, required_columns or [VALUE_COLUMN])
    ):
        return None
    times = table.cells[table.column_names[0]]
    if not is_true_for_majority(to_trimmed_text(times).drop_null().to_pylist(), is_time_of_day):
        return None
    columns = {"date": np.repeat(days, len(table)), "time": np.tile(times, len(days))}
    cells = pd.DataFrame(
        columns | {VALUE_COLUMN: _flatten_rows(table.cells[days].T)}, np.tile(table.cells.index, len(days))
    )
    return table.record_reshape(
        cells,
        f"a column for each day: {len(days)} columns as {VALUE_COLUMN!r}",
        time_columns=list(columns),
        periods=True,
    )


def _flatten_rows(cells: pd.DataFrame) -> pd.api.extensions.ExtensionArray:
    stacked = pd.concat(column for _, column in (cells.astype(object) if cells.dtypes.nunique() > 1 else cells).items())
    return stacked.array.take(np.arange(cells.size).reshape(cells.shape[::-1]).T.ravel())


def _flag_nonexistent_periods(is_blank: np.ndarray, labels: list[str]) -> np.ndarray:
    """Flag the blank cells of the hour that spring skips, and of the extra columns for the hour that autumn repeats."""
    periods_per_day = max((count for count in DAILY_PERIOD_COUNTS if count <= len(labels)), default=24)
    is_extra = pd.Series(labels).duplicated().to_numpy()
    is_extra = is_extra if is_extra.any() else np.arange(len(labels)) >= periods_per_day
    is_short = is_blank[:, ~is_extra].sum(axis=1, keepdims=True) == periods_per_day // 24
    return is_blank & (is_extra | is_short)


def _find_column_groups(table: Table, required_columns: Collection[str]) -> dict[str, tuple[str, dict[str, str]]]:
    """Return, by quantity, the sets of columns that cover a day: the kind of their labels and each column's label."""
    groups, names = {}, table.column_names
    for pattern, parse_labels in ((_TIME_LABEL, _parse_time_labels), (_NUMBER_LABEL, _parse_number_labels)):
        matches_by_affixes = defaultdict[tuple[str, str], dict[str, re.Match]](dict)
        for name in names:
            if match := pattern.fullmatch(
                re.sub("^(1900-01-01|1 day, 0:00:00).*", "24:00", _NAME_SUFFIX.sub("", name))
            ):
                matches_by_affixes[match["before"], match["after"]][name] = match
        for affixes, columns in matches_by_affixes.items():
            affix_text = " ".join(affixes)
            quantity = _TIME_WORDS.sub("", affix_text).strip(" _-.:#")
            quantity = quantity if len(quantity) > 1 else VALUE_COLUMN
            if not (parsed_labels := parse_labels(list(columns.values()))):
                continue
            labels = dict(zip(columns, parsed_labels[1], strict=True))
            if len(set(labels.values())) == len(labels):  # repeated labels are distinguished by their order
                labels = dict(sorted(labels.items(), key=lambda item: item[1].zfill(5)))
            is_time_label = pattern is _TIME_LABEL or not affix_text.strip() or _TIME_WORDS.search(affix_text)
            if (
                is_time_label
                or match_name(quantity, required_columns)
                or _has_correlated_neighbors(table.cells[list(labels)])
            ):
                groups[quantity] = parsed_labels[0], labels
                names = [name for name in names if name not in columns]
    return groups


def _parse_time_labels(labels: list[re.Match]) -> tuple[str, list[str]] | None:
    times = np.array(
        [parse_time_of_day(f"{match['hour']}:{match['minute']}{match['half'] or ''}")[0] for match in labels]
    )
    if len(times) < 24 or times.min() < 0:
        return None
    if (times[:-1] > 0).all() and times[-2] == times.max():
        times[-1] = times[-1] or DAY_US
    gaps = np.diff(np.unique(times))
    if not len(gaps) or np.ptp(gaps) or not DAY_US <= gaps[0] * (len(gaps) + 1) <= DAY_US + gaps[0]:
        return None
    # A gas or trading day extends into the next date.
    wraps_once = times[0] > times[-1] and np.count_nonzero(np.diff(times) < -HOUR_US) == 1
    if wraps_once and np.median(np.diff(times)) > 0:
        return None
    return "time of day", [f"{time // HOUR_US:02}:{time % HOUR_US // MINUTE_US:02}" for time in times]


def _parse_number_labels(labels: list[re.Match]) -> tuple[str, list[str]] | None:
    numbers = [int(match["number"]) for match in labels]
    distinct_count = len(set(numbers))
    if (
        not any(distinct_count in (period_count, period_count * 25 // 24) for period_count in DAILY_PERIOD_COUNTS)
        or min(numbers) > 1
    ):
        return None
    if max(numbers) - min(numbers) != distinct_count - 1 or len(numbers) > distinct_count * 25 // 24:
        return None
    if distinct_count <= 25:
        return "hour", list(map(str, numbers))
    return "period", [str(number + 1 - min(numbers)) for number in numbers]


def _has_correlated_neighbors(cells: pd.DataFrame) -> bool:
    """Return whether adjacent columns differ less than those a quarter of a day apart, as hours do, unlike plants."""
    values = np.column_stack([to_numbers(to_trimmed_text(column)) for _, column in cells.iloc[:60].items()])
    values[np.isinf(values)] = np.nan
    adjacent_difference, distant_difference = (
        np.nansum(np.abs(values - np.roll(values, shift, axis=1))) for shift in (1, values.shape[1] // 4)
    )
    return bool(adjacent_difference < 0.6 * distant_difference)
