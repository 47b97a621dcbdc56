"""Append to the forecast log, an append-only CSV file.

The rows of one forecast share their `id` and `logged` time. The record in the `model` column is repeated, so that rows
can be scored after others were deleted.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from swarmcast.errors import InputError
from swarmcast.forecasting.fleet import Fleet
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.storage.atomic import lock_for_writing, write_file
from swarmcast.storage.file_types import is_forecast_log
from swarmcast.storage.log_reader import QUANTILE_COLUMN_PATTERN, get_complete_length, read_header, read_rows
from swarmcast.storage.logged_model import LoggedModel
from swarmcast.storage.manifest import check_output_path
from swarmcast.storage.table_formats import ENCODERS
from swarmcast.storage.text_formats import format_csv

IN_SAMPLE_WARNING = "the model was trained on data up to or after this time"
# A model record is several times as long as the rest of a row. Every row has one while the log is small. After that,
# every 12th row and the last of each forecast do: a shorter interval survives more deletions, in a larger file.
SMALL_LOG_BYTES = 1 << 20
RECORD_INTERVAL_ROWS = 12


def log_forecast(model: Forecaster | Fleet, forecast: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Append a forecast to a CSV log, which `score` later compares with measurements.

    Each row has the columns `issued`, `id` (for a fleet), `time`, `forecast`, the quantiles, `warning`, `logged` (the
    time of writing, in UTC) and `model` (a JSON record with which the row can be scored without the model file).
    Concurrent calls are serialized by a file lock.

    Parameters
    ----------
    model : Forecaster or Fleet
        The model that made `forecast`.
    forecast : pandas.DataFrame
        The result of `model.predict`, whose `attrs` contain the issue time.
    path : str or path-like
        The log file, which is created if it does not exist. Its directory must exist.

    Raises
    ------
    InputError
        If `forecast` has no issue time, if `path` is a non-empty file other than a log, if the log is for a fleet and
        `model` is not or vice versa, or if the file cannot be written. The log is then unchanged.
    """
    with open_log_transaction(model, forecast, Path(path).expanduser()):
        pass


@contextmanager
def open_log_transaction(model: Forecaster | Fleet, forecast: pd.DataFrame, path: Path) -> Iterator[None]:
    """Append `forecast` to the log at `path`, and roll that back if the append or the `with` block fails."""
    rows = _build_rows(model, forecast)
    check_log_path(path)
    with lock_for_writing(path.resolve().parent), ExitStack() as rollback:
        check_log_path(path)  # Again, now that no other process can write.
        log_size = path.stat().st_size if path.exists() else 0
        rows["logged"] = pd.Timestamp.now("UTC").strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        rows["model"] = _drop_repeated_records(rows, log_size)
        column_names, delimiter = read_header(path) if log_size else (list(rows), ",")
        if ("id" in column_names) != ("id" in rows):
            log_type = "a fleet" if "id" in column_names else "one series"
            raise InputError(f"{path} is the log of {log_type}, and this model is not. Use another log file.")
        if log_size and delimiter == "," and set(rows) <= set(column_names):
            _append_rows(path, rows.reindex(columns=column_names), rollback)
        else:
            _write_full_log(path, rows, rollback)
        yield
        rollback.pop_all()


def check_log_path(path: Path) -> None:
    """Raise `InputError` unless `path` is a forecast log or may become one."""
    check_output_path("The log file", path, is_forecast_log, "a log of forecasts")
    if path.suffix.lower() in ENCODERS.keys() - {".csv"}:
        raise InputError(f"The log file {path} has the extension {path.suffix}, but a log is always CSV. Use .csv.")


def _build_rows(model: Forecaster | Fleet, forecast: pd.DataFrame) -> pd.DataFrame:
    """Return `forecast` with the log's columns. The `logged` column is still empty."""
    first_forecaster = next(iter(model.forecasters.values())) if isinstance(model, Fleet) else model
    clock = first_forecaster.layout.clock
    issue_times = forecast.attrs.get("issued")
    rows = forecast.reset_index(drop=True)
    rows.attrs = {}  # pandas would copy them in every operation.
    if ("id" in rows) != isinstance(model, Fleet) or (issue_times is None and first_forecaster.feature_spec.max_lead):
        raise InputError("The forecast has no issue time from this model. Pass the frame that its predict() returned.")
    if isinstance(model, Fleet):
        id_codes, series_ids = pd.factorize(rows["id"])
        records = [LoggedModel.from_fleet(model, series_id, series_ids).to_text() for series_id in series_ids]
    else:
        id_codes = np.zeros(len(rows), int)
        records = [LoggedModel.from_forecaster(model).to_text()]
    rows["model"] = pd.Categorical(records).take(id_codes)
    if not issue_times:
        issue_times = rows["time"]  # At horizon 0 it may be unknown, and `score` then relies on `logged`.
    elif isinstance(issue_times, dict):
        issue_times = rows["id"].map(issue_times)
    warnings = rows.get("warning", pd.Series("", rows.index)).fillna("")
    if clock.has_timestamps:
        in_sample_warnings = (warnings + ". ").where(warnings != "", "") + IN_SAMPLE_WARNING
        warnings = warnings.mask(_find_in_sample_rows(model, rows, has_timezone=bool(clock.zone)), in_sample_warnings)
    quantile_names = filter(QUANTILE_COLUMN_PATTERN.fullmatch, rows)
    column_names = ["issued", *rows.filter(["id"]), "time", "forecast", *quantile_names, "warning", "logged", "model"]
    return rows.assign(issued=issue_times, warning=warnings).reindex(columns=column_names)


def _find_in_sample_rows(model: Forecaster | Fleet, rows: pd.DataFrame, has_timezone: bool) -> pd.Series:
    """Mark the rows up to the end of training. For a total or a new series, that is the latest end in the fleet."""
    forecasters = model.forecasters if isinstance(model, Fleet) else {"": model}
    end_texts = pd.Series({name: forecaster.metadata.training_range.end for name, forecaster in forecasters.items()})
    training_ends = pd.to_datetime(end_texts, format="ISO8601", utc=True)
    latest_end = training_ends.max()
    row_ends = training_ends.reindex(rows["id"], fill_value=latest_end).array if "id" in rows else latest_end
    timestamps = rows["time"] if has_timezone else pd.to_datetime(rows["time"]).dt.tz_localize(None)
    return pd.to_datetime(timestamps, utc=True) <= row_ends


def _drop_repeated_records(rows: pd.DataFrame, log_size: int) -> pd.Series:
    """Return the `model` column, with most records removed if they would take the log over `SMALL_LOG_BYTES`."""
    if log_size + rows["model"].str.len().sum() <= SMALL_LOG_BYTES:
        return rows["model"]
    remaining_row_count = rows.groupby(rows.get("id", np.zeros(len(rows)))).cumcount(ascending=False)
    return rows["model"].where(remaining_row_count % RECORD_INTERVAL_ROWS == 0)


def _format_without_header(rows: pd.DataFrame) -> str:
    return format_csv(rows).partition("\n")[2]


def _append_rows(path: Path, rows: pd.DataFrame, rollback: ExitStack) -> None:
    """Append `rows`, which have the log's columns, after removing a truncated last line."""
    content = _format_without_header(rows).encode()
    try:
        with path.open("rb+") as file:
            complete_length = get_complete_length(file, len(rows.columns))
            file.seek(complete_length - 1)
            if file.read(1) != b"\n":
                content = b"\n" + content
            file.truncate(complete_length)
            rollback.callback(os.truncate, path, complete_length)
            file.seek(complete_length)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _write_full_log(path: Path, rows: pd.DataFrame, rollback: ExitStack) -> None:
    """Write a new log, or rewrite one that needs columns for new quantiles or has another delimiter."""
    original_content = path.read_bytes() if path.exists() else None
    chunks = [format_csv(rows)]
    if original_content:
        previous_rows = read_rows(path)
        for name in rows.columns.difference(previous_rows.columns, sort=False):
            previous_rows.insert(previous_rows.columns.get_loc("warning"), name, np.nan)
        chunks = [
            previous_rows.to_csv(index=False, lineterminator="\n"),  # Its formulas are already escaped.
            _format_without_header(rows.reindex(columns=previous_rows.columns)),
        ]
    write_file(path, chunks)
    if original_content is None:
        rollback.callback(path.resolve().unlink)
    else:
        rollback.callback(write_file, path, original_content)
