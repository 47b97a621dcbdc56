"""Conversion of rows and steps to the values on a chart's axes."""

from typing import Any

import numpy as np
import pandas as pd

from swarmcast.data import Clock

UNIT_SECONDS = frozendict(days=86_400, hours=3600, minutes=60, seconds=1)


def get_axis_times(clock: Clock, rows: np.ndarray) -> np.ndarray:
    """Return the local times of `rows`, since Plotly has no time zones, or row numbers without timestamps."""
    if not clock.has_timestamps:
        return clock.get_ticks(rows)
    return clock.get_time_index(rows).tz_localize(None).to_numpy("M8[ms]" if clock.step % 10**6 else "M8[s]")


def to_axis_values(time_column: pd.Series) -> np.ndarray:
    """Return the local times or row numbers in a table's `time` column."""
    if not pd.api.types.is_datetime64_any_dtype(time_column):
        return time_column.to_numpy()
    return time_column.dt.tz_localize(None).to_numpy("M8[ms]" if time_column.dt.microsecond.any() else "M8[s]")


def create_time_axis(clock: Clock) -> dict[str, Any]:
    """Return the settings of an axis for the rows of `clock`."""
    return {"title": clock.zone or "", "type": "date"} if clock.has_timestamps else {"title": "row"}


def to_durations(clock: Clock, steps: np.ndarray) -> tuple[np.ndarray, str]:
    """Return `steps` as durations and their unit: the largest in which the maximum is at least 3."""
    if clock.months_per_step:
        return steps * clock.months_per_step, "months"
    if clock.step_seconds is None:
        return steps, "steps"
    seconds = steps * clock.step_seconds
    unit = next((name for name, length in UNIT_SECONDS.items() if seconds.max(initial=0) >= 3 * length), "seconds")
    return seconds / UNIT_SECONDS[unit], unit
