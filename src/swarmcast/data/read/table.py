"""The raw cells of a file or DataFrame, before they are parsed as timestamps and numbers."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.data.options import MAX_COLUMNS, MAX_ROWS
from swarmcast.data.series import match_name
from swarmcast.errors import InputError, make_unknown_name_error

TEXT_DTYPE = pd.api.types.pandas_dtype("str")
_INVISIBLE_CHARACTERS = re.compile("[\ufeff\u200b-\u200f\u2060]")
_TRIMMED_CHARACTERS = " \t\r\n\xa0\u202f\u3000\ufeff\u200b\u200e\x1a\x00"


@dataclass(frozen=True, eq=False, kw_only=True)
class Table:
    """Named columns of raw cells. The index of `cells` holds the line or row numbers in the source."""

    cells: pd.DataFrame
    label: str = "the DataFrame"  # names the source in messages
    row_noun: str = "row"  # "row", "line" or "record", for messages
    metadata: dict[str, Any] = field(default_factory=dict)  # format, encoding, time zone and other properties
    diagnostics: Counter[str] = field(default_factory=Counter)  # counts of dropped or repaired rows, by cause
    full_names: dict[str, str] = field(default_factory=dict)  # name joined from all header rows -> column of `cells`
    reshape_record: tuple[pd.DataFrame, Table] | None = None  # the reshaped cells, and the table before reshaping
    alternatives: tuple[Table, ...] = ()  # the file's other tables; naming one of their columns selects them

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def column_names(self) -> list[str]:
        """The column names."""
        return self.cells.columns.tolist()

    def take(self, rows: np.ndarray | slice) -> Table:
        """Return a table of the `rows`, which are positions or a Boolean mask."""
        return replace(self, cells=self.cells.iloc[rows], reshape_record=None, alternatives=())

    def record_reshape(self, cells: pd.DataFrame, description: str, **extra_metadata: Any) -> Table:
        """Return a table of the reshaped `cells`, with the `description` of the reshape added to its metadata."""
        descriptions = [*self.metadata.get("reshaped", []), description]
        metadata = self.metadata | extra_metadata | {"reshaped": descriptions}
        return replace(self, cells=cells, metadata=metadata, full_names={}, reshape_record=None)

    def undo_reshape(self) -> Table:
        """Return the table before it was reshaped, unless its cells have been replaced since."""
        if self.reshape_record is None:
            return self
        reshaped_cells, original = self.reshape_record
        return original if reshaped_cells is self.cells else self

    def describe_row(self, row: int | np.integer) -> str:
        """Return the source location of the row at position `row`, such as "line 7 of a.csv"."""
        return f"{self.row_noun} {self.cells.index[row]} of {self.label}"

    def has_values(self, exclude: Iterable[str] = ()) -> np.ndarray:
        """Return a mask of the rows that have a non-blank cell outside the columns in `exclude`."""
        has_value = np.zeros(len(self), bool)
        for name in set(self.column_names).difference(exclude):
            has_value |= to_mask(to_trimmed_text(self.cells[name]).is_valid())
        return has_value


def build_table(data: pd.DataFrame | pd.Series) -> Table:
    """Return `data` as a table. A named or non-numeric index becomes the first columns."""
    frame = data.to_frame("value" if data.name is None else data.name) if isinstance(data, pd.Series) else data
    check_size("The DataFrame", *frame.shape)
    index = frame.index
    frame = frame.reset_index(drop=True)
    if any(index.names) or not pd.api.types.is_numeric_dtype(index.dtype):
        default_name = "index" if "time" in frame.columns else "time"
        # Unlike reset_index, this does not copy a long index.
        levels = [
            pd.Series(index.get_level_values(level).array, name=name or default_name, copy=False)
            for level, name in enumerate(index.names)
        ]
        frame = pd.concat([*levels, frame], axis=1)
    return Table(cells=set_column_names(frame, frame.columns.tolist()))


def find_column(requested_name: str, names: Collection[str], tables: Iterable[Table]) -> str:
    """Return the one of `names` that matches `requested_name`.

    Raise `InputError` if there is none. It suggests `encoding` if decoding one of `tables` may have garbled the names.
    """
    if (name := match_name(requested_name, names)) is not None:
        return name
    error = make_unknown_name_error("column", requested_name, names)
    for table in tables:
        if "encoding" in table.metadata and not "".join(table.column_names).isascii():
            encoding = table.metadata["encoding"]
            raise InputError(f"{error} {table.label} was decoded as {encoding}: if names are garbled, set `encoding`.")
    raise error


def set_column_names(cells: pd.DataFrame, headers: list[Any]) -> pd.DataFrame:
    """Return `cells` under the names that `make_column_names` gives, without duplicated columns."""
    names = make_column_names(cells, headers)
    if names == cells.columns.tolist() and cells.columns.is_unique:
        return cells
    is_first = ~pd.Index(names).duplicated()
    return cells.iloc[:, is_first].set_axis(list(dict.fromkeys(names)), axis=1)


def make_column_names(cells: pd.DataFrame, headers: list[Any]) -> list[str]:
    """Return a name for each column of `cells`.

    Differing columns under one header get their column numbers, so that none is selected by mistake. Identical columns
    share a name.
    """
    names = [_normalize_header(header) or f"column {number}" for number, header in enumerate(headers, 1)]
    indices_by_name: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        indices_by_name.setdefault(name, []).append(index)
    for name, (first, *others) in indices_by_name.items():
        if differing := [index for index in others if not cells.iloc[:, first].equals(cells.iloc[:, index])]:
            for index in (first, *others):
                names[index] = f"{name} [column {(index if index in differing else first) + 1}]"
    return names


def _normalize_header(header: Any) -> str:
    text = " ".join(map(str, header)) if isinstance(header, tuple) else str(header)
    return re.sub(r"\s*[\r\n]\s*", " ", _INVISIBLE_CHARACTERS.sub("", text)).strip()


def check_size(label: str, row_count: int, column_count: int) -> None:
    """Raise `InputError` if the source `label` exceeds `MAX_ROWS` or `MAX_COLUMNS`."""
    if row_count > MAX_ROWS:
        raise InputError(f"{label} has {row_count:,} rows, and the limit is {MAX_ROWS:,}. Select a shorter period.")
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"{label} has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. Keep the columns that you need, "
            "with one row for each timestamp."
        )


def to_text_chunks(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    """Return `column` as Arrow text, without a copy if Arrow already stores it."""
    is_arrow_text = isinstance(column.dtype, pd.StringDtype) and column.dtype.storage != "python"
    return pa.array((column if is_arrow_text else column.astype(TEXT_DTYPE)).array)


def to_raw_text(column: pd.Series) -> pa.Array:
    """Return `column` as one contiguous array of untrimmed text."""
    text = to_text_chunks(column)
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def to_trimmed_text(column: pd.Series) -> pa.Array:
    """Return `column` as trimmed text, with nulls for blank cells."""
    text = pc.utf8_trim(to_raw_text(column), _TRIMMED_CHARACTERS)
    return pc.if_else(pc.equal(text, ""), None, text)


def to_mask(flags: pa.Array) -> np.ndarray:
    """Return the Arrow Booleans `flags` as a NumPy mask, with False for nulls."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def factorize_text(text: pa.Array) -> tuple[list[str], np.ndarray]:
    """Return the unique values of `text` in order of appearance, and each cell's index among them, or -1 if null."""
    encoded = text.dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()


def get_sample_indices(length: int, max_count: int) -> np.ndarray:
    """Return up to `max_count` evenly spaced indices below `length`."""
    return np.linspace(0, length - 1, min(length, max_count)).astype(np.int64)


def is_true_for_majority(cells: list[str], predicate: Callable[[str], object]) -> bool:
    """Return whether `predicate` is true for more than half of `cells`."""
    return 2 * sum(bool(predicate(cell)) for cell in cells) > len(cells)
