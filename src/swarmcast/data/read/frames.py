"""Conversion of Polars and Arrow frames to pandas."""

from typing import Protocol

import pandas as pd
lazy import narwhals.stable.v2 as nw

from swarmcast.data.options import MAX_ROWS
from swarmcast.data.read.table import check_size
from swarmcast.errors import InputError


class ArrowFrame(Protocol):
    """The static type of a Polars DataFrame or Series, or an Arrow Table. It needs no import of Polars."""

    def __arrow_c_stream__(self) -> object: ...


class LazyFrame(Protocol):
    """The static type of a Polars LazyFrame."""

    def collect_schema(self) -> object:
        """Return the names and types of the columns."""


def convert_to_pandas(source: object) -> pd.DataFrame:
    """Return a Polars DataFrame, LazyFrame or Series, or an Arrow Table, as a pandas DataFrame.

    Raise `InputError` if `source` has another type, or exceeds the size limits.
    """
    frame = nw.from_native(source, allow_series=True, pass_through=True)
    if isinstance(frame, nw.Series):
        frame = frame.alias(frame.name or "value").to_frame()
    elif isinstance(frame, nw.LazyFrame):
        frame = frame.head(MAX_ROWS + 1).collect()  # An oversized query is rejected without materializing all of it.
        if len(frame) > MAX_ROWS:
            raise InputError(f"The LazyFrame has more rows than the limit of {MAX_ROWS:,}. Select a shorter period.")
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            f"The data must be a path, a pandas or Polars DataFrame or an Arrow Table, not {type(source).__name__}."
        )
    check_size("The DataFrame", *frame.shape)
    return frame.to_pandas()
