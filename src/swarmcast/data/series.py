"""Numeric columns on a regular time grid, and matching of column names."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from swarmcast.data.clock import Clock
from swarmcast.data.options import Layout
from swarmcast.data.read_log import ReadLog
from swarmcast.data.weather_forecasts import Weather
from swarmcast.errors import InputError, make_unknown_name_error


def match_name(requested_name: str, names: Collection[str]) -> str | None:
    """Return the one of `names` that equals `requested_name` up to case, spacing and Unicode form, or None."""
    if requested_name.strip() in names:
        return requested_name.strip()
    normalized = normalize_name(requested_name)
    matches = [name for name in names if normalize_name(name) == normalized]
    if len(matches) > 1:
        raise InputError(f"{requested_name!r} could be the column {matches[0]!r} or {matches[1]!r}. Type it exactly.")
    return matches[0] if matches else None


def normalize_name(name: str) -> str:
    """Return `name` with case, spacing and Unicode form normalized."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass(frozen=True, eq=False)
class Series:
    """Regular time series with one float64 array for each column, NaN where nothing was measured.

    A text column holds indices into `layout.categories`.
    """

    clock: Clock
    columns: dict[str, np.ndarray]
    unused_columns: tuple[str, ...] = ()
    layout: Layout = field(default_factory=Layout)
    read_log: ReadLog = field(default_factory=ReadLog)
    first_text_cells: dict[str, str] = field(default_factory=dict)  # by column: its first text value and location
    # By column, as instants: the last row of any file with that column, blank or not, and its last sentinel value.
    last_row_instants: dict[str, int] = field(default_factory=dict)
    last_sentinel_instants: dict[str, int] = field(default_factory=dict)
    weather: Weather | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def resolve_name(self, requested_name: str) -> str:
        """Return the column name that matches `requested_name`, or raise InputError."""
        if (name := match_name(requested_name, self.columns)) is None:
            raise make_unknown_name_error("column", requested_name, self.columns)
        return name

    def find_measured_rows(self, name: str) -> np.ndarray:
        """Return the indices of the rows in which the numeric column `name` has a value."""
        return np.flatnonzero(~np.isnan(self.get_numeric_column(name)))

    def get_numeric_column(self, name: str) -> np.ndarray:
        """Return the values of the column `name`, or raise InputError if it contains text."""
        name = self.resolve_name(name)
        if name in self.first_text_cells:
            raise InputError(
                f"The column {name!r} must hold numbers, but has {self.first_text_cells[name]}. "
                "Correct it or, if it means that nothing was measured, add it to `missing`."
            )
        return self.columns[name]

    def slice_rows(self, start: int, stop: int) -> Series:
        """Return the rows [`start`, `stop`), as a view if possible. Rows outside the series are NaN."""
        columns = {name: _slice_with_padding(values, start, stop) for name, values in self.columns.items()}
        return replace(self, clock=self.clock.shift_rows(start), columns=columns)


def _slice_with_padding(values: np.ndarray, start: int, stop: int) -> np.ndarray:
    if 0 <= start <= stop <= len(values):
        return values[start:stop]
    padded = np.full(max(stop - start, 0), np.nan)
    overlap = values[max(start, 0) : max(stop, 0)]
    padded[max(-start, 0) :][: len(overlap)] = overlap
    return padded
