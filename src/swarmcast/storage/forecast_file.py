"""Output of a forecast to a file. The only existing file that it replaces is a previous forecast."""

import os
from pathlib import Path

import pandas as pd

from swarmcast.storage.atomic import write_file
from swarmcast.storage.file_types import FORECAST_FILE, is_forecast_file
from swarmcast.storage.manifest import check_output_path, check_replaceable, is_run_file, read_manifest, write_run_files
from swarmcast.storage.table_formats import get_encoder


def save_forecast(forecast: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a forecast atomically as CSV, an Excel workbook, Parquet or JSON.

    Parameters
    ----------
    forecast : pandas.DataFrame
        The result of a model's `predict`.
    path : str or path-like
        Output file in an existing directory. Its extension selects the format: .csv, .xlsx, .parquet or .json. A name
        without an extension gets CSV.

    Raises
    ------
    InputError
        If `path` belongs to a run or is a non-empty file other than a forecast, if the extension is unknown, if a
        workbook would exceed 1,048,575 rows, or if the file cannot be written. An existing file is then unchanged.
    """
    path = Path(path).expanduser()
    check_forecast_path(path)
    write_forecast(path, forecast)


def check_forecast_path(path: Path, model_file: Path | None = None) -> None:
    """Raise `InputError` unless a forecast may be written to `path`.

    Among the files of runs, it may replace only the forecast in the directory of `model_file`.
    """
    resolved_path = path.resolve()
    if model_file and resolved_path == model_file.resolve().with_name(FORECAST_FILE) and is_run_file(resolved_path):
        check_replaceable(resolved_path.parent, [FORECAST_FILE], read_manifest(resolved_path.parent))
    else:
        check_output_path("The output file", path, is_forecast_file, "an earlier forecast")
    get_encoder(path)


def write_forecast(path: Path, forecast: pd.DataFrame) -> None:
    """Write `forecast` to a `path` that passed `check_forecast_path`."""
    resolved_path = path.resolve()
    content = get_encoder(path)(forecast)
    if is_run_file(resolved_path):
        write_run_files(resolved_path.parent, {FORECAST_FILE: content}, remove_others=False)
    else:
        write_file(path, content)
