"""Checks for duplicate timestamps whose values must not be merged."""

from collections.abc import Collection

import numpy as np

from swarmcast.data.clock import HOUR_US
from swarmcast.data.read.grid import Records
from swarmcast.data.read.timestamps.timeline import Timeline
from swarmcast.data.read.timestamps.zones import is_at_clock_change
from swarmcast.errors import InputError

MAX_CONFLICTING_RUN = 6  # successive timestamps; a longer run is a second series or version, not a logging error


def check_single_series(records: Records, timeline: Timeline) -> None:
    """Raise `InputError` if timestamps repeat with different values throughout the sorted `records`.

    Such rows belong to different series. Duplicates within a single hour are accepted.
    """
    is_duplicate = records.timestamps[1:] == records.timestamps[:-1]
    if not is_duplicate.any():
        return
    is_different = np.zeros(len(is_duplicate), bool)
    for values in records.columns.values():
        is_different |= np.abs(np.diff(values)) > 0
    rows = np.flatnonzero(is_duplicate & is_different)
    times = np.unique(records.timestamps[rows])
    distinct_count = len(records.timestamps) - is_duplicate.sum()
    if len(times) > max(2, 0.25 * distinct_count) and (not timeline.has_timestamps or np.ptp(times) > HOUR_US):
        file_names = timeline.format_file_names(records.file_indices[rows[0] : rows[0] + 2])
        raise InputError(
            f"In {file_names}, {len(times):,} timestamps such as "
            f"{timeline.format_iso(times[0])} repeat with different values. "
            "If the rows belong to several series, set `id` to the column that identifies them. "
            "If another column completes the timestamp, name both columns in `time`."
        )


def check_conflicting_period(records: Records, timeline: Timeline) -> None:
    """Raise `InputError` if one file has clearly different values of the first column at successive timestamps."""
    name, values = next(iter(records.columns.items()))
    if not timeline.has_timestamps or name in records.categorical_columns or np.isnan(values).all():
        return
    is_duplicate = np.diff(records.timestamps) == 0
    is_conflict = (
        is_duplicate & (np.diff(records.file_indices) == 0) & (np.abs(np.diff(values)) > 0.1 * np.nanstd(values))
    )
    rows = np.flatnonzero(is_conflict)
    rows = rows[~is_at_clock_change(records.timestamps[rows])]
    time_indices, first_indices = np.unique(np.cumsum(~is_duplicate)[rows], return_index=True)
    is_run = time_indices[MAX_CONFLICTING_RUN:] - time_indices[:-MAX_CONFLICTING_RUN] == MAX_CONFLICTING_RUN
    if is_run.any() and np.ptp(records.timestamps[rows]) > HOUR_US:
        row = rows[first_indices[is_run.argmax()]]
        file_name = timeline.format_file_names([records.file_indices[row]])
        timestamp = timeline.format_iso(records.timestamps[row])
        raise InputError(
            f"In {file_name}, {name!r} has different values for {len(time_indices):,} "
            f"timestamps, such as {values[row]:g} and {values[row + 1]:g} at {timestamp}. "
            "If they are separate series, set `id`. If one corrects the other, pass them as separate files, the "
            "newest last."
        )


def check_single_weather_run(records: Records, future_covariates: Collection[str], timeline: Timeline) -> None:
    """Raise `InputError` if one of the `future_covariates` has two values for a timestamp.

    `records` are one file's sorted rows without a measured target. The mean of two weather runs would match neither.
    """
    for name in future_covariates:
        is_valid = ~np.isnan(records.columns[name])
        timestamps = records.timestamps[is_valid]
        values = records.columns[name][is_valid]
        times = timestamps[1:][(np.diff(timestamps) == 0) & (np.diff(values) != 0)]
        if len(times) and not timeline.zone:
            times = times[~is_at_clock_change(times)]
        if len(times):
            file_name = timeline.format_file_names(records.file_indices[:1])
            raise InputError(
                f"In {file_name}, {name!r} has different values for {timeline.format_iso(times[0])}, "
                "as if from two weather runs. Keep one row for each timestamp, or pass the runs as separate files, "
                "the newest last. If the rows belong to several series, set `id` to the column that identifies them."
            )
