"""Pivoting of weather tables with a row for each parameter or level into a column for each."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from swarmcast.data.read.numbers import NUMBER_PATTERN
from swarmcast.data.read.table import (
    Table,
    check_size,
    factorize_text,
    get_sample_indices,
    is_true_for_majority,
    to_trimmed_text,
)
from swarmcast.data.weather.times import RunTable

_PARAMETER = re.compile(
    r"(weather[ _]?)?(param(eter)?|var(iable)?|element|quantity|metric|field|measure(ment)?|short[ _]?name|name|要素)"
    r"[ _]?(name|id|code)?",
    re.IGNORECASE,
)
_VALUE = re.compile(r"(param(eter)?|forecast)?[ _]?(values?|val|wert|waarde|valeur|valor|数?值)", re.IGNORECASE)
_LEVEL = re.compile(r"(pressure[ _]?)?level|height([ _]?(m|above[ _]?ground))?|isobaricinhpa", re.IGNORECASE)
_WGRIB2_NAMES = ("reference_time", "valid_time", "variable", "level", "longitude", "latitude", "value")


def assign_wgrib2_names(table: Table) -> Table:
    """Name the seven headerless columns that `wgrib2 -csv` writes. Other tables are returned unchanged."""
    if table.column_names != [f"column {number}" for number in range(1, 8)] or not len(table):
        return table
    first_row = ",".join(map(str, table.cells.iloc[0]))
    if not re.match(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,){2}[A-Z]", first_row):
        return table
    return table.record_reshape(table.cells.set_axis(list(_WGRIB2_NAMES), axis=1), "names of wgrib2", zone="UTC")


def list_column_names(table: Table) -> list[str]:
    """Return the names of `table`, and those that pivoting gives it."""
    key_columns, value_names = _find_key_and_value_columns(table, ())
    if not key_columns:
        return table.column_names
    labels = _factorize_labels(table, key_columns)[0]
    return [*table.column_names, *(_join_name(name, label) for name in value_names for label in labels)]


def pivot_parameters(run_table: RunTable) -> RunTable:
    """Return one row for each time of each run. A parameter that repeats, as for two sites, gives further rows."""
    table = run_table.table
    key_columns, value_names = _find_key_and_value_columns(table, run_table.used_columns)
    if not key_columns:
        return run_table
    labels, label_index = _factorize_labels(table, key_columns)
    rows = pd.DataFrame(
        {"issued": 0 if run_table.issue_times is None else run_table.issue_times, "valid": run_table.valid_times}
    )
    rows["occurrence"] = rows.groupby([rows["issued"], rows["valid"], label_index]).cumcount()
    row_index = rows.groupby(list(rows), sort=False).ngroup().to_numpy()
    first_rows = np.unique(row_index, return_index=True)[1]
    if len(first_rows) == len(table) and not _VALUE.fullmatch(value_names[0]):
        return run_table  # the level is a variable, such as the height of the cloud base
    check_size(table.label, len(first_rows), len(labels) * len(value_names))
    positions = np.full((len(labels) + 1, len(first_rows)), -1)
    positions[label_index, row_index] = np.arange(len(table))
    columns = {
        _join_name(name, label): table.cells[name].array.take(positions[index], allow_fill=True)
        for name in value_names
        for index, label in enumerate(labels)
    }
    pivoted = replace(table, cells=pd.DataFrame(columns, index=table.cells.index[first_rows]), reshape_record=None)
    issue_times = None if run_table.issue_times is None else run_table.issue_times[first_rows]
    return run_table._replace(table=pivoted, valid_times=run_table.valid_times[first_rows], issue_times=issue_times)


def _find_key_and_value_columns(table: Table, time_columns: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the columns that name a row's parameter and level, and those that hold its values."""
    names = [name for name in table.column_names if name not in time_columns]
    levels = [name for name in names if _LEVEL.fullmatch(name)][:1]
    value_names = [name for name in names if _VALUE.fullmatch(name)][:1]
    parameters = sorted((name for name in names if _PARAMETER.fullmatch(name)), key=lambda name: name.lower() == "name")
    if value_names and parameters:
        return [parameters[0], *levels], value_names
    if levels and 1 < table.cells[levels[0]].nunique() <= len(table) / 10:
        numeric = [name for name in names if name not in levels and _is_numeric_column(table, name)]
        return (levels, numeric) if numeric else ([], [])
    return [], []


def _is_numeric_column(table: Table, name: str) -> bool:
    cells = to_trimmed_text(
        table.cells[name].dropna().pipe(lambda column: column.iloc[get_sample_indices(len(column), 50)])
    )
    return is_true_for_majority(cells.drop_null().to_pylist(), NUMBER_PATTERN.fullmatch)


def _factorize_labels(table: Table, key_columns: list[str]) -> tuple[list[str], np.ndarray]:
    """Return the distinct labels, such as "UGRD 100 m above ground", and each row's index among them: -1 if blank."""
    labels, label_index = factorize_text(to_trimmed_text(table.cells[key_columns[0]]))
    if len(key_columns) == 1:
        return [label.removesuffix(".0") for label in labels], label_index
    levels, level_index = factorize_text(to_trimmed_text(table.cells[key_columns[1]]).fill_null(""))
    pair_index, pairs = pd.factorize(np.where(label_index < 0, np.nan, label_index * len(levels) + level_index))
    pairs = (divmod(int(pair), len(levels)) for pair in pairs)
    return [f"{labels[label]} {levels[level].removesuffix('.0')}".strip() for label, level in pairs], pair_index


def _join_name(value_name: str, label: str) -> str:
    return label if _VALUE.fullmatch(value_name) else f"{value_name} {label}"
