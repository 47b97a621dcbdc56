"""Checksums that identify the data of a fit. Journals store them, so their format must not change."""

import zlib
from collections.abc import Iterable
from typing import Any

import pandas as pd

from swarmcast.data import Clock, Series
from swarmcast.data.read.table import Table


def compute_series_fingerprint(series: Series) -> list[Any]:
    """Return the serialized clock of `series`, followed by the CRC-32 of each column and of the weather's arrays."""
    arrays = list(series.columns.values())
    if series.weather:
        arrays += [series.weather.steps, *series.weather.columns.values()]
    return [_serialize_clock(series.clock), *(zlib.crc32(array.tobytes()) for array in arrays)]


def compute_fleet_fingerprint(tables: Iterable[Table]) -> list[Any]:
    """Return the column names and a hash of the cells of each table of measurements or weather."""
    return [[table.column_names, int(pd.util.hash_pandas_object(table.cells).sum())] for table in tables]


def _serialize_clock(clock: Clock) -> str:
    """Return the text that released journals contain. It is independent of the names in the code."""
    stored_fields = {
        "origin": clock.origin,
        "step": clock.step,
        "timed": clock.has_timestamps,
        "zone": clock.zone,
        "on_wall": clock.follows_local_time,
        "month_end": clock.is_month_end,
        "first": clock.first_step,
    }
    return f"Clock({', '.join(f'{name}={value!r}' for name, value in stored_fields.items())})"
