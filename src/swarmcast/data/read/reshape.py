"""Reshaping of a table to one row for each timestamp, under one row of column names."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from swarmcast.data.options import READER_VERSION, ReadOptions
from swarmcast.data.read.daily_tables import unpivot_day_columns, unpivot_day_rows
from swarmcast.data.read.formats.header import TOTAL_LABEL
from swarmcast.data.read.formats.publishers import add_epw_periods, mark_aemo_times
from swarmcast.data.read.table import Table, factorize_text, is_true_for_majority, to_trimmed_text
from swarmcast.data.read.timestamps.components import match_time_component
from swarmcast.data.read.timestamps.parsing import DATE_PATTERN, is_time_of_day
from swarmcast.data.series import match_name

FOOTER_ROW_COUNT = 10  # searched for totals; more would risk dropping data rows with such a label

# Takes a table, the options and the required columns. Returns None for a table that does not have its layout.
type Reshaper = Callable[[Table, ReadOptions, Collection[str]], Table | None]


def join_header_rows(table: Table, options: ReadOptions, required_columns: Collection[str]) -> Table | None:
    """Name the columns after all header rows, for names above heights or units, and for merged header cells."""
    names = {full_name: name for full_name, name in table.full_names.items() if name in table.cells}
    if all(full_name == name for full_name, name in names.items()):
        return None
    return table.record_reshape(
        table.cells[list(names.values())].set_axis(list(names), axis=1), "names from several rows"
    )


def fill_down_dates(table: Table, options: ReadOptions, required_columns: Collection[str]) -> Table | None:
    """Forward-fill dates that appear only in the first row of their day, as merged cells leave them."""
    second_row = min(1, len(table) - 1)
    if not pd.isna([table.cells.iat[second_row, column] for column in range(min(3, len(table.column_names)))]).any():
        return None
    sample = table.cells.iloc[:600, :4]
    for date_name, time_name in zip(sample, sample.columns[1:], strict=False):
        if not (0 < sample[date_name].count() < sample[time_name].count() / 2 and pd.notna(sample[date_name].iloc[0])):
            continue
        date_texts = to_trimmed_text(sample[date_name]).drop_null().to_pylist()
        time_texts = to_trimmed_text(sample[time_name]).drop_null().to_pylist()
        has_dates = is_true_for_majority(
            date_texts, lambda cell: DATE_PATTERN.match(cell) or re.fullmatch(r"20\d{6}(\.0)?", cell)
        )
        if has_dates and (
            is_true_for_majority(time_texts, is_time_of_day) or match_time_component(time_name) in ("hour", "period")
        ):
            dates = _fill_forward(
                table.cells[date_name], table.cells[date_name].notna(), table.cells[time_name].notna()
            )
            return table.record_reshape(table.cells.assign(**{date_name: dates.array}), "dates filled down")
    return None


def split_date_rows(table: Table, options: ReadOptions, required_columns: Collection[str]) -> Table | None:
    """Move dates that have a separate row, above that day's times in the same column, to a new column."""
    for name in table.column_names[:2]:
        if table.cells[name].dtype.kind not in "OU":
            continue
        sample = to_trimmed_text(table.cells[name].iloc[:20]).drop_null().to_pylist()
        if len(sample) < 2 or not DATE_PATTERN.match(sample[0]) or not any(map(_is_time_without_date, sample)):
            continue
        texts, text_indices = factorize_text(to_trimmed_text(table.cells[name]))
        is_date = np.array([*(bool(DATE_PATTERN.match(text)) for text in texts), False])[text_indices]
        if table.take(is_date).has_values(exclude=[name]).any():
            continue  # a date instead of 00:00, or a day's total: these timestamps stay unparsed
        is_time = np.array([*map(_is_time_without_date, texts), False])[text_indices]
        date_name = f"date of {name}"
        cells = table.cells.assign(**{date_name: _fill_forward(table.cells[name], is_date, is_time).array})
        return table.record_reshape(
            cells[~is_date], "a date row above each day's times", time_columns=[date_name, name]
        )
    return None


def _fill_forward(column: pd.Series, is_source: np.ndarray, is_destination: np.ndarray) -> pd.Series:
    """Return `column` with each destination row set to the latest source row up to it."""
    rows = np.arange(len(column))
    source_rows = np.maximum.accumulate(np.where(is_source, rows, 0))
    return column.iloc[np.where(is_destination, source_rows, rows)]


def _is_time_without_date(cell: str) -> bool:
    return not DATE_PATTERN.match(cell) and is_time_of_day(cell)


RESHAPERS: tuple[Reshaper, ...] = (
    join_header_rows,
    add_epw_periods,
    split_date_rows,
    fill_down_dates,
    unpivot_day_rows,
    unpivot_day_columns,
)


def reshape_table(
    table: Table, options: ReadOptions, required_columns: Collection[str] = (), reader_version: int = READER_VERSION
) -> Table:
    """Apply each reshape that matches `table`.

    A reshape that would remove one of the `required_columns` is skipped, so naming a column resolves an ambiguity.
    """
    if not len(table):
        return table
    original = table
    for reshaper in (*RESHAPERS, mark_aemo_times) if reader_version > 2 else RESHAPERS:
        candidate = reshaper(table, options, required_columns)
        protected_names = (name for name in (*required_columns, *options.time) if match_name(name, table.column_names))
        if candidate and all(match_name(name, candidate.column_names) for name in protected_names):
            table = candidate
    return table if table is original else replace(table, reshape_record=(table.cells, original))


def drop_total_rows(table: Table) -> Table:
    """Drop the footer rows that start with a word such as Total, have no date, and are the only rows with that word."""
    total_rows = []
    for row in range(len(table) - 1, max(len(table) - FOOTER_ROW_COUNT, 0), -1):
        cells = table.cells.iloc[row, :6].dropna().astype(str).str.strip()
        cells = cells[cells != ""]
        if len(cells) and TOTAL_LABEL.fullmatch(cells.iloc[0]) and not any(map(DATE_PATTERN.match, cells)):
            labels = to_trimmed_text(table.cells[cells.index[0]].iloc[-1000:]).to_pylist()
            if labels.count(cells.iloc[0]) == 1:
                total_rows.append(row)
    if not total_rows:
        return table
    table.diagnostics["total_rows"] += len(total_rows)
    return table.take(np.delete(np.arange(len(table)), total_rows))
