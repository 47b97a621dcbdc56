"""Parsing of one column across all tables of a series, as numbers or as category codes."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.data.directions import SECTOR_DEGREES, parse_compass_points
from swarmcast.data.options import Layout, ReadOptions
from swarmcast.data.read.formats.preamble import EPW_SENTINELS
from swarmcast.data.read.numbers import BLANK_WORDS, BOOLEAN_WORDS, MISSING_WORDS, NumberParser, ParsedNumbers
from swarmcast.data.read.table import Table, factorize_text, get_sample_indices, to_mask, to_trimmed_text
from swarmcast.data.sentinel_values import (
    compute_deciles,
    contains_sentinel,
    find_fill_values,
    find_sentinel_candidates,
    is_sentinel,
    parse_numbers,
)
from swarmcast.data.series import match_name, normalize_name
from swarmcast.errors import InputError

MIN_ROWS_FOR_THREADS = 50_000  # on fewer rows, starting threads costs more than it saves
MAX_COMPASS_SPELLINGS = 100
MAX_REPORTED_SENTINELS = 20  # for one column
MIN_DISTINCT_NUMBERS = 20  # make a column numeric even if a word such as "Calm" fills most of it


@dataclass(kw_only=True)
class Column:
    """The parsed values of a column, and the properties that parsing detected."""

    values: np.ndarray  # NaN where missing; category codes if there are `labels`
    diagnostics: Counter[str] = field(default_factory=Counter)  # counts of missing cells, by cause
    first_text_cell: str | None = None  # the first non-numeric cell and its location
    labels: list[str] | None = None  # by category code; None for a numeric column
    unit: str = ""
    decimal: str | None = None  # the decimal separator
    sentinels: list[float] = field(default_factory=list)  # sentinel values, such as -9999, that mean "missing"
    sentinel_mask: np.ndarray | None = None  # the rows that held a sentinel value
    masked_values: list[float] = field(default_factory=list)  # the values in those rows
    rejected_sentinels: list[float] = field(default_factory=list)  # resemble sentinel values, but are measurements
    deciles: list[float] = field(default_factory=list)


def read_columns(
    names: list[str], tables: list[Table], timestamps: np.ndarray, options: ReadOptions, reference_layout: Layout
) -> dict[str, Column]:
    """Parse the columns `names`. `timestamps` has one entry for each row of the concatenated `tables`."""
    read_column = partial(
        _read_column, tables=tables, timestamps=timestamps, options=options, reference_layout=reference_layout
    )
    if len(timestamps) < MIN_ROWS_FOR_THREADS:
        return {name: read_column(name) for name in names}
    with ThreadPoolExecutor(pa.cpu_count()) as executor:
        return dict(zip(names, executor.map(read_column, names), strict=True))


def _read_column(
    name: str, tables: list[Table], timestamps: np.ndarray, options: ReadOptions, reference_layout: Layout
) -> Column:
    """Return the column `name` of the concatenated `tables`, with NaN for the rows of a table that lacks it."""
    headers = [match_name(name, table.column_names) for table in tables]
    read_categories = partial(_read_categories, tables=tables, headers=headers, timestamps=timestamps, options=options)
    if stored_name := match_name(name, reference_layout.categories):
        return read_categories(reference_layout.categories[stored_name])
    stored_name = match_name(name, reference_layout.sentinels) or ""
    was_in_degrees = max(reference_layout.deciles.get(stored_name, [0])) > SECTOR_DEGREES
    column, cell_units = _parse_numbers(tables, headers, options, reference_layout.decimal, was_in_degrees)

    if _is_categorical(column):
        if stored_name:
            raise InputError(
                f"The column {name!r} held numbers when the model was fitted, but has {column.first_text_cell}."
            )
        categorical_column = read_categories([])
        categorical_column.first_text_cell = column.first_text_cell
        return categorical_column

    stated_units = [
        table.metadata.get("units", {}).get(header, "") for table, header in zip(tables, headers, strict=True)
    ]
    column.unit = _get_common_unit(name, [reference_layout.units.get(stored_name, ""), *cell_units, *stated_units])
    is_infinite = np.isinf(column.values)
    column.values[is_infinite] = np.nan
    column.diagnostics["infinite"] = int(is_infinite.sum())
    column.sentinels = reference_layout.sentinels.get(stored_name, [])
    column.rejected_sentinels = reference_layout.rejected_sentinels.get(stored_name, [])
    column.deciles = reference_layout.deciles.get(stored_name, [])
    _mask_sentinels(column, name=name, tables=tables, timestamps=timestamps, options=options)
    column.deciles = column.deciles or compute_deciles(column.values)
    return column


def _parse_numbers(
    tables: list[Table],
    headers: list[str | None],
    options: ReadOptions,
    stored_decimal: str | None,
    was_in_degrees: bool,
) -> tuple[Column, list[str]]:
    """Return the numbers under each table's header as one column, and the unit in each table's cells."""
    chunks: list[ParsedNumbers] = []
    for table, header in zip(tables, headers, strict=True):
        if header:
            fallback_decimal = next((chunk.decimal for chunk in chunks if chunk.decimal), stored_decimal)
            parser = NumberParser(table, options.missing, options.decimal, fallback_decimal)
            chunks.append(_read_compass_points(table, header, options, was_in_degrees) or parser.parse_column(header))
        else:
            chunks.append(ParsedNumbers(values=np.full(len(table), np.nan)))
    column = Column(
        values=np.concatenate([chunk.values for chunk in chunks]),
        diagnostics=sum((chunk.diagnostics for chunk in chunks), Counter()),
        decimal=next((chunk.decimal for chunk in chunks if chunk.decimal), None),
    )
    for table, header, chunk in zip(tables, headers, chunks, strict=True):
        if chunk.is_text is not None and chunk.is_text.any():
            row = chunk.is_text.argmax()
            column.diagnostics["text"] += int(chunk.is_text.sum())
            column.first_text_cell = (
                column.first_text_cell or f"{table.cells[header].iloc[row]!r} in {table.describe_row(row)}"
            )
    return column, [chunk.unit for chunk in chunks]


def _is_categorical(column: Column) -> bool:
    if not (text_count := column.diagnostics["text"]):
        return False
    numbers = column.values[~np.isnan(column.values)]
    return text_count > len(numbers) and len(np.unique(numbers)) < MIN_DISTINCT_NUMBERS


def _get_common_unit(name: str, units: list[str]) -> str:
    """Return the only non-empty one of `units`, or "". Raise `InputError` if they differ."""
    unit, *other_units = list(dict.fromkeys(filter(None, units))) or [""]
    if other_units:
        raise InputError(f"The column {name!r} is in {other_units[0]!r} here, but was in {unit!r}. Use one unit.")
    return unit


def _read_compass_points(table: Table, name: str, options: ReadOptions, was_in_degrees: bool) -> ParsedNumbers | None:
    """Return the degrees of a column of texts such as SSE, or None for any other column."""
    cells = table.cells[name]
    if cells.dtype.kind not in "OU" or any(re.match(r"\s*-?\d", str(cell)) for cell in cells.iloc[:5].tolist()):
        return None
    texts, text_indices = factorize_text(to_trimmed_text(cells))
    if len(texts) > MAX_COMPASS_SPELLINGS:
        return None
    missing_words = MISSING_WORDS | {normalize_name(word) for word in options.missing}
    is_valid = np.array([normalize_name(text) not in missing_words for text in texts], bool)
    nonblank_indices = text_indices[text_indices >= 0]
    counts = np.bincount(nonblank_indices, minlength=len(texts))[is_valid]
    valid_texts = list(compress(texts, is_valid))
    if not was_in_degrees and all(normalize_name(text) in BOOLEAN_WORDS for text in valid_texts):
        return None  # N and NO are Booleans here
    if (valid_degrees := parse_compass_points(name, valid_texts, counts, was_in_degrees)) is None:
        return None
    degrees = np.full(len(texts) + 1, np.nan)  # the last entry is for index -1, a blank cell
    degrees[:-1][is_valid] = valid_degrees
    missing_word_count = int(np.isnan(degrees[nonblank_indices]).sum())
    return ParsedNumbers(values=degrees[text_indices], diagnostics=Counter(words=missing_word_count))


def _mask_sentinels(
    column: Column, *, name: str, tables: list[Table], timestamps: np.ndarray, options: ReadOptions
) -> None:
    """Replace the sentinel values and fill values of `column` with NaN, in place."""
    fill_values = np.empty(0) if "all" in options.not_missing else find_fill_values(column.values, column.deciles)
    fill_values = fill_values[~np.isclose(fill_values[:, None], parse_numbers(options.not_missing), 1e-6).any(axis=1)]
    column.sentinels, column.rejected_sentinels = _classify_sentinels(
        column, name=name, tables=tables, timestamps=timestamps, options=options, fill_values=fill_values
    )
    masked_values = np.append(column.sentinels, fill_values)
    if len(masked_values) and (mask := np.isin(column.values, masked_values)).any():
        column.masked_values = np.unique(column.values[mask])[:MAX_REPORTED_SENTINELS].tolist()
        column.sentinel_mask = mask
        column.values[mask] = np.nan
        column.diagnostics["codes"] = int(mask.sum())


def _classify_sentinels(
    column: Column,
    *,
    name: str,
    tables: list[Table],
    timestamps: np.ndarray,
    options: ReadOptions,
    fill_values: np.ndarray,
) -> tuple[list[float], list[float]]:
    """Return the sentinel values of `column`, and the candidates that are measurements.

    `options` take precedence, then the classification that a fitted model stores, then the data.
    """
    values = column.values
    configured_missing = parse_numbers(options.missing)
    configured_valid = parse_numbers(options.not_missing)
    is_epw = any("records_per_hour" in table.metadata and name in table.cells for table in tables)
    documented = [float(value) for value in EPW_SENTINELS.get(name, ()) if is_epw and (values == value).any()]
    candidates = find_sentinel_candidates(values) + documented
    sentinels: set[float] = set()
    measurements = set(column.rejected_sentinels)
    regular_values = None
    for value in {*candidates, *column.sentinels, *(value for value in configured_missing if (values == value).any())}:
        if contains_sentinel(value, configured_missing):
            is_missing = True
        elif "all" in options.not_missing or contains_sentinel(value, configured_valid) or value in measurements:
            is_missing = False
        elif value in column.sentinels or value in documented:
            is_missing = True
        else:
            if regular_values is None:
                excluded = [*candidates, *configured_missing, *column.sentinels, *fill_values]
                is_regular = ~np.isnan(values) & ~np.isin(values, excluded)
                regular_values = np.sort(np.append(values[is_regular], column.deciles))
            mask = values == value
            is_in_other_column = partial(_is_in_other_column, value, name, mask, tables)
            is_missing = is_sentinel(value, name, mask, regular_values, timestamps, is_in_other_column)
        (sentinels if is_missing else measurements).add(value)
    return sorted(sentinels), sorted(measurements - sentinels)


def _is_in_other_column(value: float, name: str, mask: np.ndarray, tables: list[Table]) -> bool:
    """Return whether a column other than `name`, requested or not, holds `value` in most rows of `mask`."""
    table_masks = np.split(mask, np.cumsum([len(table) for table in tables])[:-1])
    table, table_mask = max(zip(tables, table_masks, strict=True), key=lambda pair: pair[1].sum())
    sample_rows = np.flatnonzero(table_mask)[get_sample_indices(table_mask.sum(), 50)]
    cells = table.cells.iloc[sample_rows].drop(columns=match_name(name, table.column_names))
    pattern = "^" + re.escape(f"{value:.10g}").replace(r"\.", "[.,]") + ("0*$" if value % 1 else "([.,]0*)?$")
    return any(
        to_mask(pc.match_substring_regex(to_trimmed_text(other), pattern)).mean() > 0.5 for _, other in cells.items()
    )


def _read_categories(
    stored_labels: list[str],
    *,
    tables: list[Table],
    headers: list[str | None],
    timestamps: np.ndarray,
    options: ReadOptions,
) -> Column:
    """Return category codes. New labels are numbered in time order, so later rows never change earlier codes."""
    texts = [
        to_trimmed_text(table.cells[header]).cast(pa.large_string())
        if header
        else pa.nulls(len(table), pa.large_string())
        for table, header in zip(tables, headers, strict=True)
    ]
    order = np.argsort(timestamps, kind="stable")
    cell_labels, label_indices = factorize_text(pa.concat_arrays(texts).take(order))
    missing_words = BLANK_WORDS | {normalize_name(word) for word in options.missing}
    all_labels = [*stored_labels, *cell_labels]
    keys = [normalize_name(label).removesuffix(".") for label in all_labels]
    labels_by_key: dict[str, str] = {}
    for key, label in zip(keys, all_labels, strict=True):
        if key not in missing_words:
            labels_by_key.setdefault(key, label)
    codes_by_key = {key: code for code, key in enumerate(labels_by_key)}
    label_codes = [codes_by_key.get(key, np.nan) for key in keys[len(stored_labels) :]]
    values = np.empty(len(order))
    values[order] = np.array([*label_codes, np.nan])[label_indices]
    missing_word_count = int(np.isnan(values).sum() - (label_indices < 0).sum())
    return Column(values=values, diagnostics=Counter(words=missing_word_count), labels=list(labels_by_key.values()))
