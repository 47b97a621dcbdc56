"""Parsing of the numeric variables of a MATLAB file as columns."""

import io
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from swarmcast.data.read.table import Table, build_table, check_size
from swarmcast.data.series import match_name
from swarmcast.errors import InputError, make_unknown_name_error

_COMPRESSED_TYPE = 15  # the type tag of a zlib-compressed variable
_DATENUM_1970 = 719_529


def read_matlab(content: bytes, label: str, variable_name: str | None, max_bytes: int) -> Table:
    """Return the variable `variable_name`, or all that are as long as the longest. A matrix's longer axis is time."""
    if content.startswith(b"MATLAB 7.3"):
        raise InputError(f"{label} is in MATLAB's HDF5 format. Save it again with save(..., '-v7'), or as CSV.")
    if content.startswith(b"MATLAB") and _measure_decompressed_size(content, max_bytes) > max_bytes:
        raise InputError(f"{label} unpacks to over {max_bytes >> 20} MB, far more than its size. Export it as CSV.")
    try:
        matrices = dict(_iterate_matrices(loadmat(io.BytesIO(content), simplify_cells=True)))
    except (MatReadError, ValueError, TypeError, LookupError, MemoryError) as error:
        raise InputError(f"{label} cannot be opened as a MATLAB file ({error}). Save it again, or as CSV.") from None
    if not matrices:
        raise InputError(f"{label} holds no matrix of numbers. Export a MATLAB table as CSV, with writetable.")
    if variable_name and variable_name.lower() != "all":
        if not (name := match_name(variable_name, matrices)):
            raise make_unknown_name_error("`sheet`", variable_name, matrices)
        matrices = {name: matrices[name]}
    row_count = max(map(len, matrices.values()))
    if any(max(row_count / 20, 24) <= len(matrix) < row_count for matrix in matrices.values()):
        sizes = ", ".join(f"{name} ({len(matrix):,} rows)" for name, matrix in matrices.items())
        raise InputError(f"{label} has variables of different lengths: {sizes}. Select one with `sheet`.")
    matrices = {name: matrix for name, matrix in matrices.items() if len(matrix) == row_count}
    check_size(label, row_count, sum(matrix.shape[1] for matrix in matrices.values()))
    columns = {
        f"{name}_{number}" if matrix.shape[1] > 1 else name: _convert_datenums(column)
        for name, matrix in matrices.items()
        for number, column in enumerate(matrix.T.astype(float), 1)
    }
    metadata = {"format": "MATLAB", "reshaped": [f"the longer side of {', '.join(map(repr, matrices))} as rows"]}
    return replace(build_table(pd.DataFrame(columns)), label=label, metadata=metadata)


def _measure_decompressed_size(content: bytes, max_bytes: int) -> int:
    """Return the decompressed size of a version 5 file. Counting stops once it exceeds `max_bytes`."""
    tag_dtype = "<u4" if content[126:128] == b"IM" else ">u4"
    offset = 128
    total_bytes = 0
    while offset + 8 <= len(content) and total_bytes <= max_bytes:
        element_type, size = np.frombuffer(content, tag_dtype, 2, offset).tolist()
        payload = content[offset + 8 : offset + 8 + size]
        offset += 8 + size
        if element_type == _COMPRESSED_TYPE:
            payload = zlib.decompressobj().decompress(payload, max_bytes + 1)
        total_bytes += len(payload)
    return total_bytes


def _iterate_matrices(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield the dotted name and the matrix, longer axis first, of each numeric variable or struct field."""
    for name, value in variables.items():
        if name.startswith("__"):
            continue
        if isinstance(value, Mapping):
            yield from _iterate_matrices(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.ndim in (1, 2) and value.size:
            matrix = value.reshape(len(value), -1)
            yield prefix + name, matrix if len(matrix) >= matrix.shape[1] else matrix.T


def _convert_datenums(column: np.ndarray) -> np.ndarray:
    """Return `column` as datetimes if it holds MATLAB day numbers, and otherwise unchanged.

    Day numbers lie between 1950 and 2100, and have a regular step or ascend by at most a day.
    """
    is_finite = np.isfinite(column)
    days = column[is_finite]
    if len(days) < max(2, len(column) / 2) or not 712_000 < days.min() < days.max() < 767_000:
        return column
    gaps = np.diff(days)
    step = np.median(np.abs(gaps[gaps != 0]))
    # Rows may descend, repeat an hour at a clock change, or start again for another series.
    direction = np.sign(np.sign(gaps).sum())
    is_regular = step <= 31 and np.isclose(gaps[gaps != 0], step * direction, 0.1).mean() > 0.7
    if not is_regular and not (0 < np.median(gaps) <= 1 and gaps.min() >= 0):
        return column
    times = np.full(len(column), np.datetime64("NaT", "s"))
    times[is_finite] = np.round((days - _DATENUM_1970) * 86_400).astype(np.int64).view("M8[s]")
    return times
