"""Timestamps of the rows of a regular series.

Times are integer microseconds since 1970. An instant is in UTC, or timezone-naive if the series has no time zone. A
tick is on the scale of a `Clock`: local time if the clock follows local time, and otherwise an instant.
"""

import re
from dataclasses import dataclass, replace
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from swarmcast.errors import InputError

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US
MONTH_US = 2_629_746 * SECOND_US
NO_TIME = np.iinfo(np.int64).min

_DURATION_UNITS = {
    "ms": 1000,
    "s|secs?|seconds?": SECOND_US,
    "m|t|mins?|minutes?": MINUTE_US,
    "h|hrs?|hours?": HOUR_US,
    "d|days?": DAY_US,
    "w|weeks?": 7 * DAY_US,
    "mo|months?": MONTH_US,
    "q|quarters?": 3 * MONTH_US,
    "y|years?": 12 * MONTH_US,
}
_DURATION_TERM = re.compile(r"(\d+(?:\.\d+)?)?\s*([a-z]+)\s*")
_UTC_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([+-])(\d\d?)(?::?(\d\d))?", re.IGNORECASE)


def parse_duration(text: str, option: str) -> int:
    """Return the length in microseconds of a duration such as "90min", "1h30min" or "2 days".

    Calendar months are multiples of `MONTH_US`. `option` names the option in error messages.
    """
    # As in pandas, a capital M is a month and a small one a minute.
    normalized = re.sub(r"(?<![A-Za-z])M[SE]?$", "mo", text.strip()).lower()
    lengths = [
        next(
            (
                float(amount or 1) * unit_length
                for pattern, unit_length in _DURATION_UNITS.items()
                if re.fullmatch(pattern, unit)
            ),
            np.nan,
        )
        for amount, unit in _DURATION_TERM.findall(normalized)
    ]
    if not lengths or _DURATION_TERM.sub("", normalized) or not sum(lengths) < 1000 * 12 * MONTH_US:
        raise InputError(f"{option} {text!r} is not a duration. Write it like 10min, 4h, 2d, 1w or 1mo.")
    return round(sum(lengths))


def describe_duration(duration: int) -> str:
    """Format `duration`, in microseconds, in the longest unit that divides it."""
    for unit_length, unit_name in ((12 * MONTH_US, "year"), (MONTH_US, "month"), (7 * DAY_US, "week"), (DAY_US, "day")):
        if duration % unit_length == 0:
            return f"{duration // unit_length} {unit_name}{'' if duration == unit_length else 's'}"
    for unit_length, unit_name in ((HOUR_US, "h"), (MINUTE_US, "min")):
        if duration % unit_length == 0:
            return f"{duration / unit_length:g} {unit_name}"
    return f"{duration / SECOND_US:g} s"


def find_zone(name: str) -> tzinfo:
    """Return the time zone for a case-insensitive IANA `name`, or for a fixed offset such as "+08:00"."""
    if (offset := _UTC_OFFSET.fullmatch(name.strip())) and int(offset[2]) < 24:
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        for zone_name in available_timezones():
            if zone_name.lower() == name.strip().lower():
                return ZoneInfo(zone_name)
    raise InputError(f"`timezone={name!r}` is not a time zone. Use a name such as Europe/Berlin, or an offset: +08:00.")


def format_utc_offset(offset: int) -> str:
    """Format `offset`, in microseconds, like "+08:00"."""
    hours, minutes = divmod(abs(offset) // MINUTE_US, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def to_datetime_index(instants: np.ndarray, zone: str | None = None) -> pd.DatetimeIndex:
    """Return `instants` as a DatetimeIndex, converted to `zone` if it is set."""
    index = pd.DatetimeIndex(instants.view("M8[us]"))
    return index.tz_localize("UTC").tz_convert(find_zone(zone)) if zone else index


def to_local_times(instants: np.ndarray, zone: str | None) -> np.ndarray:
    """Return the local times in `zone` at `instants`."""
    return to_datetime_index(instants, zone).tz_localize(None).asi8 if zone else instants


def to_instants(local_times: np.ndarray, zone: str | None, is_first_occurrence: np.ndarray | None = None) -> np.ndarray:
    """Return the instants of `local_times` in `zone`.

    `is_first_occurrence` resolves the ambiguous hour at the end of daylight saving time, and defaults to all true.
    """
    if not zone:
        return local_times
    is_first_occurrence = np.ones(len(local_times), bool) if is_first_occurrence is None else is_first_occurrence
    return (
        to_datetime_index(local_times)
        .tz_localize(find_zone(zone), ambiguous=is_first_occurrence, nonexistent="shift_forward")
        .asi8
    )


def to_month_numbers(local_times: np.ndarray) -> np.ndarray:
    """Return the number of whole months from January 1970 to each of `local_times`."""
    return local_times.view("M8[us]").astype("M8[M]").view(np.int64)


def get_month_starts(months: np.ndarray) -> np.ndarray:
    """Return the local time at which each of `months`, counted from January 1970, starts."""
    return months.view("M8[M]").astype("M8[us]").view(np.int64)


@dataclass(frozen=True)
class Clock:
    """Regular time grid, on which row `i` lies `first_step + i` steps after `origin`.

    `origin` and `step` are in microseconds if `has_timestamps`, and otherwise row counts.
    """

    origin: int = 0
    step: int = 1
    has_timestamps: bool = False
    zone: str | None = None
    follows_local_time: bool = False  # origin and step are in local time, whose days may have 23 or 25 hours
    is_month_end: bool = False
    first_step: int = 0

    @property
    def months_per_step(self) -> int:
        """Number of calendar months in a step, or 0 if the step has a fixed length."""
        return self.step // MONTH_US if self.has_timestamps and self.step % MONTH_US == 0 else 0

    @property
    def step_seconds(self) -> float | None:
        """Step in seconds, or None without timestamps."""
        return self.step / SECOND_US if self.has_timestamps else None

    def describe_step(self) -> str:
        """Format the step, such as "15 min" or "1 row"."""
        return describe_duration(self.step) if self.has_timestamps else "1 row"

    def shift_rows(self, row_count: int) -> Clock:
        """Return the clock whose row 0 is row `row_count` of this one."""
        return replace(self, first_step=self.first_step + int(row_count))

    def get_ticks(self, rows: ArrayLike) -> np.ndarray:
        """Return the times of `rows` as ticks: in local time if `follows_local_time`, and otherwise in UTC."""
        steps = np.atleast_1d(np.asarray(rows, np.int64)) + self.first_step
        if not self.months_per_step:
            return self.origin + steps * self.step
        origin_month = to_month_numbers(np.array([self.origin])) + self.is_month_end
        return get_month_starts(origin_month + steps * self.months_per_step) + (
            self.origin - get_month_starts(origin_month)
        )

    def find_floor_rows(self, ticks: np.ndarray) -> np.ndarray:
        """Return the last row at or before each of `ticks`."""
        if not self.months_per_step:
            return (ticks - self.origin) // self.step - self.first_step
        rows = (
            to_month_numbers(ticks) - to_month_numbers(np.array([self.origin]))
        ) // self.months_per_step - self.first_step
        return rows - (self.get_ticks(rows) > ticks)

    def to_ticks(self, instants: np.ndarray) -> np.ndarray:
        """Convert `instants` to the scale of this clock."""
        return to_local_times(instants, self.zone) if self.follows_local_time else instants

    def get_instants(self, rows: ArrayLike) -> np.ndarray:
        """Return the instants of `rows`."""
        return to_instants(self.get_ticks(rows), self.zone) if self.follows_local_time else self.get_ticks(rows)

    def get_time_index(self, rows: ArrayLike) -> pd.Index:
        """Return the timestamps of `rows` as a pandas index, which holds integers if there are none."""
        return (
            to_datetime_index(self.get_instants(rows), self.zone)
            if self.has_timestamps
            else pd.Index(self.get_ticks(rows))
        )

    def get_local_seconds(self, rows: ArrayLike) -> np.ndarray:
        """Return local time in seconds since 1970, in the shape of `rows`."""
        ticks = self.get_ticks(np.ravel(rows))
        local_times = ticks if self.follows_local_time else to_local_times(ticks, self.zone)
        return (local_times // SECOND_US if self.has_timestamps else local_times).reshape(np.shape(rows))

    def format_iso(self, rows: ArrayLike) -> list[str]:
        """Format `rows` as ISO 8601 text, with a UTC offset only if the time zone is known."""
        unique_rows, row_indices = np.unique(np.asarray(rows, np.int64), return_inverse=True)
        instants = self.get_instants(unique_rows)
        if not self.has_timestamps:
            return instants.astype(str)[row_indices].tolist()
        local_times = to_local_times(instants, self.zone)
        precision = "us" if (local_times % SECOND_US).any() else "s"
        text = np.datetime_as_string(local_times.view("M8[us]"), precision).astype(object)
        if self.zone:
            offsets, offset_indices = np.unique(local_times - instants, return_inverse=True)
            text += np.array([format_utc_offset(offset) for offset in offsets.tolist()], object)[offset_indices]
        return text[row_indices].tolist()

    def find_row(self, time: str | pd.Timestamp | int) -> int:
        """Return the first row at or after `time`, which is local time unless it has a UTC offset."""
        return int(self.find_floor_rows(self.parse_tick(time) - 1)[0]) + 1

    def parse_tick(self, time: str | pd.Timestamp | int) -> np.ndarray:
        """Return `time`, an ISO 8601 timestamp or a row number, as an array of one tick."""
        text = str(time).strip()
        if not self.has_timestamps:
            if not re.fullmatch(r"-?\d{1,18}", text):
                raise InputError(f"The data have no timestamps, so give a row number instead of {text!r}.")
            return np.array([int(text)])
        # Only year-first text is accepted, because 01/02/2024 is ambiguous.
        timestamp = pd.to_datetime(text, format="ISO8601", errors="coerce")
        if pd.isna(timestamp):
            raise InputError(f"{text!r} is not a time. Write it year first, like 2024-03-01 or '2024-03-01 06:00'.")
        if timestamp.tz and not self.zone:
            raise InputError(f"{text!r} has a UTC offset but the data have no zone. Remove it, or set `timezone`.")
        ticks = np.array([timestamp.as_unit("us").asm8]).view(np.int64)
        return self.to_ticks(ticks if timestamp.tz else to_instants(ticks, self.zone))

    def parse_step_count(self, duration: str | int, option: str) -> int:
        """Return the number of steps in `duration`, a count ("24") or a length ("4h"). Errors name `option`."""
        text = str(duration).strip()
        if text.isdecimal():
            return int(text)
        if not self.has_timestamps or re.fullmatch(r"[-+.\d]+", text):
            hint = ", or a duration such as 4h" if self.has_timestamps else ", as the data have no timestamps"
            raise InputError(f"{option} {text!r} must be a whole number of steps, 0 or more{hint}.")
        step_count, remainder = divmod(parse_duration(text, option), self.step)
        if remainder:
            raise InputError(
                f"{option} {text} is not a whole number of the data's steps of {self.describe_step()}. "
                f"Give a multiple of that, or a count such as {step_count + 1}."
            )
        return step_count
