"""Opening of data sources: DataFrames, and text, Excel, Parquet and MATLAB files, compressed or not."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from pyarrow import parquet

from swarmcast.data.options import READER_VERSION, Layout, ReadOptions
from swarmcast.data.read.formats.publishers import MMS_SIGNATURE, NEM12_SIGNATURE, read_nem12, split_mms_tables
from swarmcast.data.read.formats.sections import select_table
from swarmcast.data.read.frames import ArrowFrame, LazyFrame, convert_to_pandas
from swarmcast.data.read.legacy import emulate_version_1
from swarmcast.data.read.reshape import drop_total_rows, reshape_table
from swarmcast.data.read.table import Table, build_table, check_size, factorize_text, find_column, to_trimmed_text
from swarmcast.data.series import match_name
from swarmcast.errors import InputError
lazy from swarmcast.data.read.formats.delimited import read_delimited
lazy from swarmcast.data.read.formats.matlab import read_matlab
lazy from swarmcast.data.read.formats.workbook import read_workbook

type SingleSource = str | os.PathLike | pd.DataFrame | pd.Series | ArrowFrame | LazyFrame | Table
type Source = SingleSource | Sequence[SingleSource]

MAX_BYTES = 4 << 30
MAX_COMPRESSION_RATIO = 200  # measurements compress about tenfold; a far higher ratio could exhaust the memory
SAFE_DECOMPRESSED_BYTES = 64 << 20  # accepted at any compression ratio
_DECOMPRESSORS: frozendict[bytes, Callable[..., Any]] = frozendict(
    {b"\x1f\x8b": gzip.open, b"BZh[1-9]": bz2.open, b"\xfd7zXZ": lzma.open}
)
_ZIP_SIGNATURE = b"PK\x03\x04"
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_PARQUET_SIGNATURE = b"PAR1"
# Version 4 has no signature, but five integers in either byte order: type, rows, columns, complex flag, name length.
_MATLAB_SIGNATURE = re.compile(
    rb"(?s)MATLAB \d\.\d MAT-file|[\0-\x34]\0{3}.{8}[\0\1]\0{3}[\2-@]\0{3}[A-Za-z]"
    rb"|\0\0[\3\4].{9}\0{3}[\0\1]\0{3}[\2-@][A-Za-z]"
)
_CORRUPTION_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    RuntimeError,
    pa.ArrowException,
)


def open_tables(
    source: Source, options: ReadOptions, required_columns: Collection[str] = (), reference_layout: Layout | None = None
) -> list[Table]:
    """Return the tables of `source`, reshaped to one row for each timestamp.

    Reshaping keeps the `required_columns`, and follows the reader version of `reference_layout`.
    """
    tables = [select_table(table, required_columns) for table in _open_sources(source, options)]
    if reference_layout and reference_layout.reader_version == 1:
        return [emulate_version_1(table, reference_layout) for table in tables]
    reader_version = reference_layout.reader_version if reference_layout else READER_VERSION
    return [reshape_table(table, options, required_columns, reader_version) for table in tables]


def split_by_id(
    source: Source, options: ReadOptions, id_column: str, model_ids: Collection[str] = ()
) -> dict[str, Source]:
    """Return one source for each series id in a long-format `source`.

    A table without `id_column` is shared by all series. An id takes its spelling in `model_ids`, such as a model's
    1.0 for the file's 1.
    """
    tables = []
    for opened_table in _open_sources(source, options):
        table = select_table(opened_table, [id_column])
        is_multirow_name = not match_name(id_column, table.column_names) and match_name(id_column, table.full_names)
        tables.append(reshape_table(table, options) if is_multirow_name else table)
    if not any(match_name(id_column, table.column_names) for table in tables):
        find_column(id_column, tables[0].column_names, tables)  # raises the error that lists the columns
    model_spellings = dict(zip(_normalize_ids(list(model_ids)), model_ids, strict=True))
    grouped_tables = [_group_by_id(table, id_column) for table in tables]
    series_ids = dict.fromkeys(series_id for _, slices in grouped_tables for series_id in slices or ())
    return {
        model_spellings.get(series_id, series_id): [
            table if slices is None else _select_series(table, slices, series_id) for table, slices in grouped_tables
        ]
        for series_id in series_ids
    }


def select_tables_with_rows(tables: list[Table], required_columns: Sequence[str] = ()) -> list[Table]:
    """Return those `tables` of one series of a fleet that have rows for it.

    Raise `InputError` if one of the `required_columns` is only in tables without rows for the series.
    """
    nonempty_tables = [table for table in tables if "absent_id" not in table.metadata]
    if len(nonempty_tables) == len(tables):
        return nonempty_tables
    for name in required_columns:
        matches = [table for table in tables if match_name(name, table.column_names)]
        if matches and all("absent_id" in table.metadata for table in matches):
            absent_id = matches[0].metadata["absent_id"]
            raise InputError(
                f"There are no rows for {absent_id!r} in {matches[0].label}, which holds {name!r}. "
                "Add them, or check the spelling of the id there."
            )
    return nonempty_tables


def _group_by_id(table: Table, id_column: str) -> tuple[Table, dict[str, slice] | None]:
    """Return `table` sorted by id and without `id_column`, and the rows of each id, or None if it has no ids."""
    if (name := match_name(id_column, table.column_names)) is None:
        return table, None
    raw_ids, id_indices = factorize_text(to_trimmed_text(table.cells[name]))
    series_ids = _normalize_ids(raw_ids, pd.api.types.is_float_dtype(table.cells[name].dtype))
    first_indices = {series_id: index for index, series_id in reversed(list(enumerate(series_ids)))}
    id_indices = np.array([*(first_indices[series_id] for series_id in series_ids), -1])[id_indices]
    value_table = replace(table, cells=table.cells.drop(columns=name), diagnostics=Counter())
    rows_by_id = pd.Series(id_indices).groupby(id_indices).indices
    blank_id_table = value_table.take(rows_by_id.pop(-1, slice(0)))
    if len(invalid_rows := np.flatnonzero(blank_id_table.cells.notna().sum(axis=1) > 1)):
        location = blank_id_table.describe_row(invalid_rows[0])
        raise InputError(f"The `id` column {name!r} is blank in {location}. Fill it in every row.")
    # Taking rows from a chunked column costs its full length, so that is done once, and each id then has a slice.
    bounds = pairwise(np.cumsum([0, *map(len, rows_by_id.values())]).tolist())
    slices = {series_ids[index]: slice(start, stop) for index, (start, stop) in zip(rows_by_id, bounds, strict=True)}
    return value_table.take(np.concatenate([np.empty(0, int), *rows_by_id.values()])), slices


def _select_series(table: Table, slices: dict[str, slice], series_id: str) -> Table:
    """Return the rows of `series_id`, or an empty table whose metadata name the absent id."""
    if series_id not in slices:
        return replace(table, cells=pd.DataFrame(columns=table.column_names), metadata={"absent_id": series_id})
    view = table.take(slices[series_id])
    return view.take(np.arange(len(view)))  # a copy: pickling a view would send a worker the full column


def _normalize_ids(series_ids: list[str], is_float_column: bool = False) -> list[str]:
    """Return `series_ids` with 1.0 written as 1, except among text ids such as 1.1 and 1.10."""
    if is_float_column or not any(re.fullmatch(r"-?\d+\.(?!0$)\d+", series_id) for series_id in series_ids):
        return [re.sub(r"^(-?\d+)\.0$", r"\1", series_id) for series_id in series_ids]
    return series_ids


def _open_sources(source: Source, options: ReadOptions) -> list[Table]:
    sources = list(source) if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    if not sources:
        raise InputError("No data were given. Pass a file or a DataFrame.")
    return [table for single_source in sources for table in _open_source(single_source, options)]


def _open_source(source: Any, options: ReadOptions) -> list[Table]:
    if isinstance(source, Table):
        return [source.undo_reshape()]  # the required columns, or a model, may call for another reshape
    if isinstance(source, pd.DataFrame | pd.Series):
        return [build_table(source)]
    if isinstance(source, list | tuple):
        return _open_sources(source, options)
    if isinstance(source, str | os.PathLike):
        return _read_file(Path(source).expanduser(), options)
    return [build_table(convert_to_pandas(source))]


def _read_file(path: Path, options: ReadOptions) -> list[Table]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GB. Export a shorter period.")
        content = path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check its name and directory.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Pass the path of a readable file.") from None
    try:
        return [drop_total_rows(table) for table in _parse_content(content, str(path), options)]
    except _CORRUPTION_ERRORS as error:
        raise InputError(f"{path} is damaged or incomplete ({error}). Export it again.") from None


def _parse_content(content: bytes, label: str, options: ReadOptions) -> list[Table]:
    """Return the tables in the bytes of a file, whose signature determines the format."""
    max_bytes = min(MAX_BYTES, max(SAFE_DECOMPRESSED_BYTES, MAX_COMPRESSION_RATIO * len(content)))
    content = _decompress_content(content, label, max_bytes)
    if not content or content.isspace():
        raise InputError(f"{label} is empty. It needs a header, and one row for each timestamp.")
    if content.startswith(_PARQUET_SIGNATURE):
        return [_read_parquet(content, label)]
    if content.startswith((_ZIP_SIGNATURE, _XLS_SIGNATURE)):
        return read_workbook(content, label, options)
    if _MATLAB_SIGNATURE.match(content):
        return [read_matlab(content, label, options.sheet, max_bytes)]
    if NEM12_SIGNATURE.match(content):
        return [read_nem12(content, label)]
    if MMS_SIGNATURE.match(content):
        tables = [read_delimited(text, label, options) for text in split_mms_tables(content, label, options.sheet)]
        return [replace(table, metadata=table.metadata | {"format": "AEMO MMS"}) for table in tables]
    return [read_delimited(content, label, options)]


def _decompress_content(content: bytes, label: str, max_bytes: int) -> bytes:
    """Return `content` decompressed, or unchanged if it is uncompressed or a workbook."""
    size_error = InputError(
        f"{label} unpacks to over {max_bytes >> 20} MB, far more than its size. Pass an uncompressed CSV file."
    )
    if content.startswith(_ZIP_SIGNATURE):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = [item for item in archive.infolist() if not (item.is_dir() or "__MACOSX" in item.filename)]
            if sum(member.file_size for member in members) > max_bytes:
                raise size_error
            if len(members) == 1:
                return archive.read(members[0])
            if not {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                raise InputError(f"{label} holds {len(members)} files. Unpack it, and pass those that you need.")
    for signature, open_stream in _DECOMPRESSORS.items():
        if re.match(signature, content):
            with open_stream(io.BytesIO(content)) as stream:
                content = stream.read(max_bytes + 1)
            if len(content) > max_bytes:
                raise size_error
    return content


def _read_parquet(content: bytes, label: str) -> Table:
    file = parquet.ParquetFile(pa.BufferReader(content))
    check_size(label, file.metadata.num_rows, file.metadata.num_columns)
    if 8 * file.metadata.num_rows * file.metadata.num_columns > MAX_BYTES:
        raise InputError(f"{label} unpacks to over {MAX_BYTES >> 30} GB. Keep the columns and period that you need.")
    return replace(build_table(file.read().to_pandas()), label=label, metadata={"format": "parquet"})
