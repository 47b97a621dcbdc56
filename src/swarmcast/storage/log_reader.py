"""Read a forecast log, also after its rows were sorted or deleted, or a spreadsheet saved it."""

import csv
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
lazy import pyarrow as pa
lazy from pyarrow import csv as arrow_csv

from swarmcast.data import Clock
from swarmcast.data.clock import NO_TIME, to_instants
from swarmcast.data.options import MAX_ROWS
from swarmcast.data.read.sources import MAX_BYTES
from swarmcast.errors import InputError
from swarmcast.storage.file_types import is_forecast_log
from swarmcast.storage.logged_model import LoggedModel
from swarmcast.storage.text_formats import FORMULA_PATTERN
lazy from swarmcast.data.read.timestamps.parsing import parse_timestamps

QUANTILE_COLUMN_PATTERN = re.compile(r"p\d[\d.e-]*")
UTC_OFFSET_PATTERN = r":\d\d(?:\.\d+)? ?[-+Z]"
MAX_LINE_BYTES = 1 << 20  # Searched for the start of the last line. No row is nearly as long.
NO_MODEL_INDEX = -1


@dataclass(frozen=True, eq=False)
class ParsedTimeColumn:
    """The distinct values of one of a log's time columns, each parsed once."""

    log_path: Path
    values: np.ndarray
    """Microseconds since 1970, or row numbers."""
    is_timestamp: np.ndarray
    has_offset: np.ndarray

    def get_instants(self, column: pd.Series, clock: Clock) -> np.ndarray:
        """Return the instants of the categorical `column`. Timestamps without a UTC offset are local to `clock`."""
        codes = column.cat.codes
        values = self.values[codes]
        has_offset = self.has_offset[codes]
        if (self.is_timestamp[codes] != clock.has_timestamps).any():
            raise InputError(
                f"Only one of {self.log_path} and the measurements has regular timestamps. Check `time` and `step`."
            )
        if has_offset.any() and not clock.zone:
            raise InputError(
                f"The timestamps in {self.log_path} have UTC offsets, and the measurements have none. Set `timezone`."
            )
        values[~has_offset] = to_instants(values[~has_offset], clock.zone)
        return values


@dataclass(frozen=True, eq=False)
class ForecastLog:
    """The parsed content of a forecast log."""

    rows: pd.DataFrame
    """`issued`, `id` and `time` are categorical text, `logged` is in microseconds since 1970 UTC, and `model` is an
    index into `models`, or `NO_MODEL_INDEX`."""
    models: list[LoggedModel]
    time_columns: dict[str, ParsedTimeColumn]
    """For the columns `issued` and `time`."""


def read_log(path: Path) -> ForecastLog:
    """Read the log at `path`, and assign a model record to each row for which one can be inferred."""
    if not path.is_file():
        raise InputError(f"There is no log {path}. Create one with: swarmcast predict --log")
    if not is_forecast_log(path):
        raise InputError(f"{path} is not a log of forecasts. Give the log first, then the measurements.")
    if path.stat().st_size > MAX_BYTES or len(rows := read_rows(path)) > MAX_ROWS:
        raise InputError(
            f"{path} is over the limit of {MAX_BYTES >> 30} GB or {MAX_ROWS:,} rows. "
            "Move its older rows to another file."
        )
    # Sorted, so that no index depends on the order of the rows.
    records = rows["model"].cat.categories.drop("", errors="ignore").sort_values()
    try:
        models = [LoggedModel.from_text(record) for record in records]
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"A cell in the model column of {path} is damaged ({error}). Restore the log.") from None
    if "id" in rows:
        rows["id"] = rows["id"].cat.rename_categories(_remove_formula_escape)
    time_columns = _parse_time_columns(rows, path)
    rows["logged"] = time_columns.pop("logged").values[rows["logged"].cat.codes]
    rows["model"] = rows["model"].cat.set_categories(records).cat.codes
    rows["model"] = _fill_model_indices(rows, models)
    return ForecastLog(rows, models, time_columns)


def read_header(path: Path) -> tuple[list[str], str]:
    """Return the column names and the delimiter, which a spreadsheet may have changed to a semicolon."""
    with path.open("rb") as file:
        line = file.readline().decode("utf-8-sig").rstrip().replace('"', "")
    delimiter = line[len("issued")]
    return line.split(delimiter), delimiter


def read_rows(path: Path) -> pd.DataFrame:
    """Return the forecasts and quantiles as floats, and the other columns as categorical text."""
    column_names, delimiter = read_header(path)
    numeric_names = ["forecast", *filter(QUANTILE_COLUMN_PATTERN.fullmatch, column_names)]
    column_types = dict.fromkeys(column_names, pa.dictionary(pa.int32(), pa.string()))
    column_types |= dict.fromkeys(numeric_names, pa.float64() if delimiter == "," else pa.string())
    parse_options = arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
    convert_options = arrow_csv.ConvertOptions(column_types=column_types)
    try:
        with path.open("rb") as file:
            complete_length = get_complete_length(file, len(column_names), delimiter)
            file.seek(0)
            content = pa.BufferReader(file.read(complete_length))
        rows = arrow_csv.read_csv(content, parse_options=parse_options, convert_options=convert_options).to_pandas()
        if delimiter != ",":  # The decimal separator may then be a comma.
            rows[numeric_names] = rows[numeric_names].replace(",", ".", regex=True).replace("", "nan").astype(float)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the log {path} ({str(error)[:200]}). Correct or remove that row.") from None
    is_empty_row = (rows["time"] == "") & rows["forecast"].isna()
    if is_empty_row.any():
        rows = rows[~is_empty_row].reset_index(drop=True)
        text_names = rows.columns.drop(numeric_names)
        rows = rows.assign(**{name: rows[name].cat.remove_unused_categories() for name in text_names})
    return rows


def get_complete_length(file: BinaryIO, column_count: int, delimiter: str = ",") -> int:
    """Return the file's length without a truncated last line. A line that lacks only its line ending is complete."""
    file_length = file.seek(0, os.SEEK_END)
    file.seek(max(file_length - MAX_LINE_BYTES, 0))
    last_line = file.read().rpartition(b"\n")[2]
    text = last_line.decode(errors="replace").rstrip("\r")
    cells = next(csv.reader([text], delimiter=delimiter), [])
    is_complete = len(cells) == column_count and cells[-1][-1:] in ("", "}") and text.count('"') % 2 == 0
    return file.tell() - (0 if is_complete else len(last_line))


def _remove_formula_escape(cell: str) -> str:
    return cell.removeprefix("'") if FORMULA_PATTERN.match(cell) else cell


def _fill_model_indices(rows: pd.DataFrame, models: list[LoggedModel]) -> np.ndarray:
    """Return the model index of each row.

    A row without a record takes that of its forecast or, if all records of its series have one `group_key`, the latest.
    """
    id_codes = rows["id"].cat.codes if "id" in rows else 0
    keys = pd.DataFrame(
        {"id": id_codes, "logged": rows["logged"], "model": rows["model"].replace(NO_MODEL_INDEX, np.nan)}
    )
    indices = keys["model"].fillna(keys.groupby(["id", "logged"])["model"].transform("max"))
    if indices.hasnans:
        recorded_keys = keys.dropna().drop_duplicates().sort_values(["logged", "model"])
        group_keys = [models[int(index)].group_key for index in recorded_keys["model"]]
        by_id = recorded_keys.assign(group_key=group_keys).groupby("id")
        latest_indices = by_id["model"].last()[by_id["group_key"].nunique() == 1]
        indices = indices.fillna(keys["id"].map(latest_indices))
    return indices.fillna(NO_MODEL_INDEX).to_numpy(np.int64)


def _parse_time_columns(rows: pd.DataFrame, path: Path) -> dict[str, ParsedTimeColumn]:
    """Parse the time columns together, so that all have the same order of day and month."""
    categories = {name: rows[name].cat.categories for name in ("issued", "time", "logged")}
    texts = pd.Index(np.concatenate(list(categories.values())), dtype=str)
    is_timestamp = ~np.asarray(texts.str.fullmatch(r"-?\d{1,18}"), bool)
    values = np.empty(len(texts), np.int64)
    values[~is_timestamp] = texts[~is_timestamp].astype(np.int64)
    timestamps = pd.to_datetime(texts[is_timestamp], format="ISO8601", utc=True, errors="coerce")
    values[is_timestamp] = timestamps.as_unit("us").asi8
    is_reformatted = values == NO_TIME
    if is_reformatted.any():
        try:
            values[is_reformatted] = parse_timestamps(
                pa.array(texts[is_reformatted].tolist()), None, None, str(path)
            ).local_times
        except InputError:
            raise InputError(
                f"Timestamps such as {texts[is_reformatted][0]!r} in {path} could be day first or month first. "
                "Save the log with its timestamps year first."
            ) from None
    has_offset = np.asarray(texts.str.contains(UTC_OFFSET_PATTERN), bool)
    is_invalid = (values == NO_TIME) | (is_reformatted & has_offset)
    if is_invalid.any():
        raise InputError(f"{texts[is_invalid][0]!r} in {path} is not a timestamp. Correct or remove that row.")
    columns = {}
    start = 0
    for name, column_texts in categories.items():
        selection = slice(start, start + len(column_texts))
        columns[name] = ParsedTimeColumn(path, values[selection], is_timestamp[selection], has_offset[selection])
        start = selection.stop
    return columns
