"""Selection of the most recent rows of a long table, without parsing the others."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.data.options import Layout
from swarmcast.data.read.table import Table, to_text_chunks
from swarmcast.data.series import match_name

EXTRA_ROW_COUNT = 256  # for future values and duplicates; too few force a second, longer read
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def select_latest_rows(table: Table, layout: Layout, step_count: int) -> Table:
    """Return the rows of about the last `step_count` steps, or `table` itself if they cannot be found cheaply."""
    rows_per_step = -(-layout.clock.step // (layout.source_step or 1))
    row_count = step_count * rows_per_step + EXTRA_ROW_COUNT
    if len(table) <= 2 * row_count or len(layout.time_columns) != 1:
        return table
    if (name := match_name(layout.time_columns[0], table.column_names)) is None:
        return table
    column = table.cells[name]
    if column.dtype.kind == "M":
        return table.take(_find_latest_datetime_rows(pd.DatetimeIndex(column, copy=False), row_count))
    rows = _find_latest_text_rows(column, row_count)
    return table if rows is None else table.take(rows)


def _find_latest_datetime_rows(index: pd.DatetimeIndex, row_count: int) -> slice | np.ndarray:
    timestamps = index.asi8
    if timestamps[:-row_count].max() < timestamps[-row_count:].min():
        return slice(-row_count, None)
    if timestamps[row_count:].max() < timestamps[:row_count].min():
        return slice(row_count)
    if 0 < np.count_nonzero(np.abs(np.diff(index.values)) > np.timedelta64(300, "D")) < 12:
        return slice(None)  # the last rows of a typical meteorological year need not have the latest timestamps
    return np.flatnonzero(timestamps >= np.partition(timestamps, -row_count)[-row_count])


def _find_latest_text_rows(column: pd.Series, row_count: int) -> slice | None:
    """Return the first or last `row_count` rows if they hold the latest ISO timestamps, or else None.

    ISO timestamps sort as text. Every row is compared, since a recent one may be anywhere.
    """
    if not _ISO_DATE.match(str(column.iloc[0])):
        return None
    text = to_text_chunks(column)
    head_minimum = pc.min(text[:row_count])
    tail_minimum = pc.min(text[-row_count:])
    if not all(_ISO_DATE.match(minimum.as_py() or "") for minimum in (head_minimum, tail_minimum)):
        return None
    is_ascending = head_minimum.as_py() < tail_minimum.as_py()
    remainder = text[:-row_count] if is_ascending else text[row_count:]
    upper_bound = tail_minimum if is_ascending else head_minimum
    # Text that sorts before the century has another format, and may be recent too.
    century = pa.scalar(min(head_minimum.as_py(), tail_minimum.as_py())[:2] + "0", text.type)
    if pc.any(pc.or_(pc.greater(remainder, upper_bound), pc.less(remainder, century))).as_py():
        return None
    return slice(-row_count, None) if is_ascending else slice(row_count)
