"""The names of a run's files, and detection of swarmcast's files by content where no manifest lists them."""

import io
import json
import re
import tomllib
import zipfile
from collections.abc import Iterable
from pathlib import Path

lazy import tomli_w
lazy from pyarrow import parquet
lazy from python_calamine import CalamineWorkbook

from swarmcast.settings.comparison import FIGURE_FORMATS

MODEL_FILE = "model.swarmcast"
FORECAST_FILE = "forecast.csv"
CONFIG_FILE = "config.toml"
JOURNAL_DIRECTORY = "journal"
IDENTITY_FILE = "run.json"
MODEL_MANIFEST_ENTRY = "manifest.json"
MODEL_CHECKSUM_ENTRY = "checksum.txt"

SINGLE_SERIES_FILES = (
    CONFIG_FILE,
    "metrics.json",
    MODEL_FILE,
    FORECAST_FILE,
    "backtest.csv",
    "trials.csv",
    "report.html",
)
FLEET_FILES = (*SINGLE_SERIES_FILES, "summary.csv")
COMPARISON_FILES = (CONFIG_FILE, "runs.csv", "summary.csv", "convergence.csv", "table.tex", "report.html")
RESERVED_FILES = tuple(dict.fromkeys(FLEET_FILES + COMPARISON_FILES))
"""Reserved in every run directory. The files below belong to a run only if its manifest lists them."""
PAIRWISE_FILE = "pairwise.csv"
PREDICTIONS_FILE = "predictions.csv"
FIGURE_DIRECTORY = "figures"
FUNCTION_FIGURES = ("convergence", "errors")
MODEL_FIGURES = (*FUNCTION_FIGURES, "forecast", "scatter")

QUANTILE_COLUMNS_PATTERN = rb"(,p[\d.e-]+)*"
HEADER_PATTERNS = frozendict(
    {
        "metrics.json": rb'\{\n  "(model": ".*",\n  "params|series)": \{',
        FORECAST_FILE: rb"(id,)?time,forecast" + QUANTILE_COLUMNS_PATTERN + rb"(,warning)?\n",
        "backtest.csv": rb"(id,)?origin,time,step,actual,forecast" + QUANTILE_COLUMNS_PATTERN + rb"\n",
        "trials.csv": rb"(.*,)?value,(.*,)?state,seconds(,.*)?\n",
        "report.html": rb'(?s)\s*<!doctype html>.*<p class="maker">swarmcast report</p>',
        "summary.csv": rb"id,mae,rmse,naive_mae,|model,optimizer,label,runs,",
        "runs.csv": rb"model,optimizer,seed,validation,",
        "convergence.csv": rb"model,optimizer,seed,evaluation,best\n",
        "table.tex": rb"% Needs \\usepackage\{booktabs,graphicx\}\n",
    }
)
LOG_HEADER_PATTERN = (
    rb"(\xef\xbb\xbf)?issued[,;](id[,;])?time[,;]forecast([,;]p[\d.e-]+)*[,;]warning[,;]logged[,;]model\r?\n"
)
SCORE_REPORT_TITLE = "Logged forecasts of"
HEADER_BYTE_COUNT = 65_536  # A higher count recognizes longer headers, and reads more of every file.
MIN_RUN_FILE_COUNT = 3  # With a lower minimum, files that were copied out of a run would be detected as a run.


def get_figure_path(name: str, file_format: str) -> str:
    """Return the path of a comparison's figure, relative to the run directory."""
    return f"{FIGURE_DIRECTORY}/{name}.{file_format}"


def list_comparison_files(figure_formats: Iterable[str], compares_models: bool) -> list[str]:
    """Return the relative paths of a comparison's files. `compares_models` is false for benchmark functions."""
    figure_names = MODEL_FIGURES if compares_models else FUNCTION_FIGURES
    figure_paths = [get_figure_path(name, file_format) for file_format in figure_formats for name in figure_names]
    table_paths = [PAIRWISE_FILE, PREDICTIONS_FILE] if compares_models else [PAIRWISE_FILE]
    return [*COMPARISON_FILES, *table_paths, *figure_paths]


ALL_RUN_FILES = tuple(dict.fromkeys([*RESERVED_FILES, *list_comparison_files(FIGURE_FORMATS, compares_models=True)]))
"""A manifest may list no other paths, so that an edited one cannot make swarmcast delete an arbitrary file."""


def is_model_file(path: Path) -> bool:
    """Return whether `path` is a zip archive with the entries of a model file."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {MODEL_MANIFEST_ENTRY, MODEL_CHECKSUM_ENTRY} <= set(archive.namelist())
    except OSError, zipfile.BadZipFile:
        return False


def is_forecast_file(path: Path) -> bool:
    """Return whether `path` has the columns of a forecast, in any format that `predict` writes."""
    try:
        return bool(re.match(HEADER_PATTERNS[FORECAST_FILE], _read_header_as_csv(path)))
    except Exception:  # The readers of JSON, Parquet and workbooks raise unrelated exception types.
        return False


def is_forecast_log(path: Path) -> bool:
    """Return whether `path` has the header of a forecast log, possibly as saved by a spreadsheet."""
    return bool(re.match(LOG_HEADER_PATTERN, _read_header_bytes(path).replace(b'"', b"")))


def is_score_report(path: Path) -> bool:
    """Return whether `path` is an HTML report from `score`."""
    pattern = HEADER_PATTERNS["report.html"] + rb"\s*<h1>" + SCORE_REPORT_TITLE.encode()
    return bool(re.match(pattern, _read_header_bytes(path)))


def has_interrupted_run(directory: Path) -> bool:
    """Return whether `directory` contains the journal of a fit or a comparison."""
    try:
        identity = json.loads((directory / JOURNAL_DIRECTORY / IDENTITY_FILE).read_bytes())
    except OSError, ValueError:
        return False
    return isinstance(identity, dict) and identity.keys() == {"data", "settings"}


def detect_legacy_run_files(directory: Path) -> list[str]:
    """Return the names of the files of a run from release 0.1.0, which wrote no manifest."""
    detected_names = [
        name for name in RESERVED_FILES if (directory / name).is_file() and _has_run_content(directory / name)
    ]
    is_fleet = _read_header_bytes(directory / "metrics.json").startswith(b'{\n  "series"')
    fit_names = [name for name in detected_names if name in (FLEET_FILES if is_fleet else SINGLE_SERIES_FILES)]
    comparison_file_names = [name for name in detected_names if name in COMPARISON_FILES]
    names = max(fit_names, comparison_file_names, key=len)
    return names if len(names) >= MIN_RUN_FILE_COUNT or has_interrupted_run(directory) else []


def _has_run_content(path: Path) -> bool:
    """Return whether `path` has the content that a run writes to a file of that name."""
    if path.name == MODEL_FILE:
        return is_model_file(path)
    if path.name != CONFIG_FILE:
        return bool(re.match(HEADER_PATTERNS[path.name], _read_header_bytes(path)))
    try:
        text = path.read_text(encoding="utf-8")
        options = tomllib.loads(text)
    except OSError, ValueError:
        return False
    # A user's comments or formatting do not survive the round trip.
    return {"target", "model", "optimizer"} <= options.keys() and tomli_w.dumps(options) == text


def _read_header_as_csv(path: Path) -> bytes:
    header_bytes = _read_header_bytes(path)
    if header_bytes.startswith(b"PAR1"):
        column_names = parquet.read_schema(path).names
    elif header_bytes.startswith(b"PK"):
        with CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())) as workbook:
            (sheet_name,) = workbook.sheet_names  # Raises if the user added a sheet.
            column_names = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False).to_python(nrows=1)[0]
    elif header_bytes.startswith(b"["):
        column_names = json.loads(path.read_bytes())[0]
    else:
        return header_bytes.replace(b"\r\n", b"\n")  # A Windows shell writes CRLF to redirected output.
    return ",".join(column_names).encode() + b"\n"


def _read_header_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(HEADER_BYTE_COUNT)
    except OSError:
        return b""
