"""Inference of time zones, and conversion of local times across clock changes."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from swarmcast.data.clock import (
    DAY_US,
    HOUR_US,
    NO_TIME,
    SECOND_US,
    find_zone,
    format_utc_offset,
    to_datetime_index,
    to_instants,
    to_local_times,
)
from swarmcast.data.read.numbers import NUMBER_PATTERN
from swarmcast.data.read.table import Table
from swarmcast.errors import InputError

# One zone for each common rule of clock changes.
COMMON_DST_ZONES = [
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "America/Chicago", "America/Denver"),
    *("America/Los_Angeles", "America/Halifax", "America/Anchorage", "America/Santiago", "America/Sao_Paulo"),
    *("America/Mexico_City", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "Asia/Jerusalem"),
]
_HEADER_ZONE = re.compile(r"(?<![a-z])(?:utc|gmt)(?![a-z]) ?([+-]\d\d?(?::?\d\d)?)?", re.IGNORECASE)


def get_zone_name(zone: tzinfo) -> str | None:
    """Return the name or the fixed offset of `zone`, or None if it has neither."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    offset = zone.utcoffset(None)
    if offset is None:
        return None
    return format_utc_offset(int(offset.total_seconds()) * SECOND_US) if offset else "UTC"


def parse_header_offsets(names: tuple[str, ...], row_count: int) -> np.ndarray | None:
    """Return `row_count` copies of the offset in microseconds in a header such as "Time (UTC+1)", or None."""
    if not (match := _HEADER_ZONE.search(" ".join(names))):
        return None
    offset = find_zone(match[1] or "+0").utcoffset(None)
    return np.full(row_count, offset.total_seconds() * SECOND_US if offset else 0)


def _find_matching_zone(instants: np.ndarray, offsets: np.ndarray) -> str | None:
    """Return a zone that has these `offsets` at these `instants`: a common one if possible, else any in tzdata."""
    changes = np.flatnonzero(np.diff(offsets))[:4]
    probes = [
        (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=int(instants[row])), int(offsets[row]))
        for row in (0, -1, *changes, *(changes + 1))
    ]
    for name in _iterate_zone_names():
        zone = ZoneInfo(name)
        is_likely = all(time.astimezone(zone).utcoffset() == timedelta(microseconds=offset) for time, offset in probes)
        if is_likely and np.array_equal(to_local_times(instants, name) - instants, offsets):
            return name
    return None


def _iterate_zone_names() -> Iterator[str]:
    yield from COMMON_DST_ZONES
    yield from _list_regional_zones()


@cache
def _list_regional_zones() -> list[str]:
    regions = ("Europe/", "America/", "Asia/", "Africa/", "Australia/", "Pacific/", "Atlantic/", "Indian/")
    return sorted(name for name in available_timezones() if name.startswith(regions))


def infer_zone_from_offsets(instants: np.ndarray, offsets: np.ndarray) -> str:
    """Return a zone that has `offsets` at `instants`, so that hours stay local, or else the latest offset."""
    latest_offset = int(offsets[instants.argmax()])
    return _find_matching_zone(instants, offsets) or (format_utc_offset(latest_offset) if latest_offset else "UTC")


def find_zone_of_daily_times(instants: np.ndarray) -> str | None:
    """Return a zone in which daily or longer steps, whose UTC hour changes with the season, have one time of day."""
    first_gaps = np.abs(np.diff(instants[:50]))
    if len(instants) < 3 or ((first_gaps > 0) & (first_gaps < 23 * HOUR_US)).any():
        return None
    instants = np.unique(instants)
    times_of_day = instants % DAY_US
    if len(np.unique(times_of_day)) != 2:
        return None
    for offsets in (-times_of_day, DAY_US - times_of_day, (DAY_US // 2 - times_of_day) % DAY_US - DAY_US // 2):
        # Where the clock skips midnight, the last row before the change already has the later offset.
        rows = np.flatnonzero(np.diff(offsets, append=offsets[-1]) <= 0)
        zone = _find_matching_zone(instants[rows], offsets[rows]) if np.ptp(offsets) <= HOUR_US else None
        if zone and np.array_equal(to_instants(instants + offsets, zone), instants):
            return zone
    # Another local hour, such as a gas day's 06:00, fits every zone with the same clock changes.
    return next((zone for zone in COMMON_DST_ZONES if np.ptp(to_local_times(instants, zone) % DAY_US) == 0), None)


def is_fixed_offset(zone: str) -> bool:
    """Return whether `zone` is UTC or a fixed offset from it."""
    return zone == "UTC" or zone.startswith(("+", "-"))


def find_common_zone(zone_samples: list[tuple[np.ndarray, str]], candidates: list[str]) -> str | None:
    """Return a zone with clock changes that agrees with each (instants, zone) of `zone_samples`, or None.

    For example, Europe/Berlin agrees with +02:00 in summer and +01:00 in winter. Named `candidates` are preferred.
    """
    local_samples = [(instants, to_local_times(instants, zone)) for instants, zone in zone_samples]
    if not (zones := [zone for zone in candidates if not is_fixed_offset(zone)]):
        instants, local_times = map(np.concatenate, zip(*local_samples, strict=True))
        return _find_matching_zone(instants, local_times - instants)
    return next(
        (
            zone
            for zone in zones
            if all(
                np.array_equal(to_local_times(sample_instants, zone), local_times)
                for sample_instants, local_times in local_samples
            )
        ),
        None,
    )


def localize(
    local_times: np.ndarray, zone: str, table: Table, time_columns: tuple[str, ...], has_end_labels: bool = False
) -> np.ndarray:
    """Convert `local_times` in `zone` to instants. The row order resolves the hour that autumn repeats.

    Raise InputError if a row with measurements lies in the hour that spring skips.
    """
    instants = to_datetime_index(local_times).tz_localize(find_zone(zone), ambiguous="NaT", nonexistent="NaT")
    is_unresolved = instants.isna() & (local_times != NO_TIME)
    if not is_unresolved.any():
        return instants.asi8
    # Times that end their hour repeat 02:00, where the clock itself repeats 01:00.
    nearby_rows = np.flatnonzero(
        np.isin(local_times // DAY_US, (local_times[is_unresolved] + np.array([[0], [HOUR_US]])) // DAY_US)
    )
    is_repeated, ends_repeated_hour = (_is_repeated(local_times[nearby_rows] - offset, zone) for offset in (0, 1))
    end_offset = int(
        np.count_nonzero(ends_repeated_hour & ~is_repeated) + has_end_labels
        > np.count_nonzero(is_repeated & ~ends_repeated_hour)
    )
    is_unresolved[nearby_rows[ends_repeated_hour]] = True
    rows = np.flatnonzero(is_unresolved)
    rows = rows if local_times[0] <= local_times[-1] else rows[::-1]
    instants = instants.asi8.copy()
    shift = end_offset * np.isin(rows, nearby_rows[ends_repeated_hour | is_repeated])
    is_first_occurrence = _is_first_occurrence(local_times[rows], table.cells.iloc[rows])
    instants[rows] = to_instants(local_times[rows] - shift, zone, is_first_occurrence) + shift
    skipped_rows = rows[(to_local_times(instants[rows], zone) != local_times[rows]) & (shift == 0)]
    # A logger may call the moment of the change 02:00 or 03:00, but not both.
    conflicting_rows = skipped_rows[np.isin(instants[skipped_rows], np.delete(instants, skipped_rows))]
    value_cells = table.cells.iloc[conflicting_rows].drop(columns=list(time_columns)).to_numpy(object)
    if measured_rows := [
        row for row, cells in zip(conflicting_rows, value_cells, strict=True) if any(map(_is_number, cells))
    ]:
        row = measured_rows[0]
        standard_offset = format_utc_offset(
            int(local_times[row] - DAY_US - to_instants(local_times[[row]] - DAY_US, zone)[0])
        )
        raise InputError(
            f"{to_datetime_index(local_times)[row]} ({table.describe_row(row)}) does not exist in {zone}, "
            "where clocks skip that hour. If the logger ignores summer time, "
            f"set its fixed offset: `timezone={standard_offset!r}`."
        )
    return instants


def _is_number(cell: object) -> bool:
    return bool(NUMBER_PATTERN.fullmatch(str(cell).strip()))


def _is_repeated(local_times: np.ndarray, zone: str) -> np.ndarray:
    return to_instants(local_times, zone) != to_instants(local_times, zone, np.zeros(len(local_times), bool))


def _is_first_occurrence(local_times: np.ndarray, cells: pd.DataFrame) -> np.ndarray:
    times = pd.Series(local_times)
    occurrence_counts = times.groupby(local_times).transform("size")
    is_out_of_order = (occurrence_counts == 1) & (times < times.groupby(local_times // DAY_US).cummax())
    is_second_occurrence = times.duplicated() | is_out_of_order
    # Rows beyond the two occurrences are duplicates, and are resolved like the row that they duplicate.
    row_hashes = pd.util.hash_pandas_object(cells.astype("str"), index=False).to_numpy()
    return ~is_second_occurrence.where(
        occurrence_counts <= 2, is_second_occurrence.groupby(row_hashes).transform("first")
    ).to_numpy(bool)


def count_clock_change_rows(local_times: np.ndarray) -> int:
    """Return the number of duplicates in sorted naive `local_times` if all lie at a clock change, and otherwise 0."""
    duplicates = local_times[1:][np.diff(local_times) == 0]
    return len(duplicates) if len(duplicates) and is_at_clock_change(duplicates).all() else 0


def is_at_clock_change(local_times: np.ndarray) -> np.ndarray:
    """Flag the `local_times` that lie on a Sunday night in spring or autumn, when clocks change."""
    times = to_datetime_index(local_times)
    return (times.day_of_week == 6) & (local_times % DAY_US <= 3 * HOUR_US) & np.isin(times.month, (3, 4, 10, 11))
