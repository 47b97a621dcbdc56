"""Timestamps split over several columns: year, month and day, with a time of day or a numbered hour or period."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.data.clock import DAY_US, HOUR_US, MINUTE_US, NO_TIME, SECOND_US
from swarmcast.data.read.table import Table, factorize_text, is_true_for_majority, to_trimmed_text
from swarmcast.data.read.timestamps.parsing import PLACEHOLDER_YEAR, ParsedTimestamps, is_time_of_day, parse_time_of_day

_MARKET_PREFIX = "(?:(?:settlement|trading|delivery|operating|oper|opr).?)?"
COMPONENT_PATTERNS = frozendict(
    {
        "year": "year|yr|yy|yyyy|jahr|ano|año|anno|année|年份?",
        "month": "month|mo|mon|mnth|mm|monat|mes|mese|mois|月份?",
        "day": "day|dy|dd|day.?of.?month|tag|dia|día|giorno|jour|日",
        "day_of_year": "doy|jday|day.?of.?year|julian.?day",
        "hour": rf"{_MARKET_PREFIX}(?:hour|hr)(?:.?end(?:ing)?|.?beginning)?"
        "|hh|he|stunde|hora|ora|heure|uur|godzina|小?时",
        "hhmm": "hhmm|hrmn|hour.?min(?:ute)?|[ecmp]st",
        "minute": "minute|min|mi|mn|分钟?",
        "second": "second|sec|ss|秒",
        "period": rf"{_MARKET_PREFIX}(?:period[eo]?|interval)(?:.?(?:id|no|number))?|sp|ptu|isp|时[段点]|時刻コード",
    }
)
DATE_COMPONENTS = ("year", "month", "day", "day_of_year")
DAILY_PERIOD_COUNTS = (24, 48, 96, 144, 288)


def match_time_component(name: str) -> str | None:
    """Return the timestamp component, such as "hour", that the column `name` denotes, or None."""
    normalized = re.sub(r"^# ?|_rtm$| ?[(\[](utc|gmt|lst|local|\d+-\d+).*", "", name.lower())
    return next(
        (component for component, pattern in COMPONENT_PATTERNS.items() if re.fullmatch(pattern, normalized)), None
    )


def find_time_components(names: Iterable[str]) -> dict[str, str]:
    """Return the first of `names` for each timestamp component."""
    components: dict[str, str] = {}
    for name in names:
        if component := "minute" if name.lower() == "mm" and "hour" in components else match_time_component(name):
            components.setdefault(component, name)
    return components


def to_numbers(text: pa.Array) -> np.ndarray:
    """Convert `text` with a decimal point or comma to floats, NaN where it is not numeric."""
    return pd.to_numeric(pc.replace_substring(text, ",", ".").to_pandas(), errors="coerce").to_numpy(np.float64)


def _parse_component(table: Table, name: str) -> np.ndarray:
    """Parse the column `name` as numbers: H01 is 1, and the repeated autumn hour 2A, 02X or 2* is 2."""
    cells, cell_indices = factorize_text(to_trimmed_text(table.cells[name]))
    normalized = pa.array(
        [re.sub(r"^(?:he?|p|sp) ?(?=\d)|(?<=\d) ?(?:[abx*]|dst)$", "", cell.lower()) for cell in cells], "string"
    )
    numbers = np.append(to_numbers(pc.utf8_normalize(normalized, "NFKC")), np.nan)
    return np.where(np.abs(numbers) < 100_000, numbers, np.nan)[cell_indices]


def assemble_dates(table: Table, components: dict[str, str]) -> ParsedTimestamps:
    """Assemble dates from the columns in `components`. Without a year, they start in `PLACEHOLDER_YEAR`."""
    year, month, day, day_of_year = (
        _parse_component(table, components[component]) if component in components else None
        for component in DATE_COMPONENTS
    )
    ones = np.ones(len(table))
    lacks_year = year is None
    if month is None or (day is None and day_of_year is not None):
        day_of_year = day if day_of_year is None else day_of_year
        month = day = None
    if year is not None:
        year = year + np.where(year < 69, 2000, np.where(year < 100, 1900, 0))
    elif month is None:
        year = ones * PLACEHOLDER_YEAR
    else:
        year = PLACEHOLDER_YEAR + np.cumsum(pd.Series(month).ffill().diff().to_numpy() == -11)
        year -= (year[(month == 2) & (day == 29)][:1] % 4).sum()  # a 29 February needs a leap year
    fields = {"year": year, "month": ones if month is None else month, "day": ones if day is None else day}
    local_times = pd.DatetimeIndex(pd.to_datetime(fields, errors="coerce")).as_unit("us").asi8
    if day_of_year is not None:
        local_times = _add_durations(local_times, (day_of_year - 1) * DAY_US)
    return ParsedTimestamps(
        local_times, f"parts without a year, placed from {np.min(year):.0f}" if lacks_year else "parts"
    )


def _add_durations(local_times: np.ndarray, durations: np.ndarray) -> np.ndarray:
    is_valid = (local_times != NO_TIME) & ~np.isnan(durations)
    return np.where(is_valid, local_times + np.where(is_valid, durations, 0).astype(np.int64), NO_TIME)


def add_time_of_day(timestamps: ParsedTimestamps, table: Table, names: list[str], default_step: int | None) -> None:
    """Add the time of day in the columns `names` to the dates in `timestamps`, in place.

    `default_step` is the length of a numbered period if the table is too short to show it.
    """
    cells, cell_indices = factorize_text(to_trimmed_text(table.cells[names[0]]))
    midnights = np.where(timestamps.local_times == NO_TIME, NO_TIME, timestamps.local_times // DAY_US * DAY_US)
    if is_true_for_majority(cells, is_time_of_day):
        parsed_cells = np.array([*map(parse_time_of_day, cells), (NO_TIME, np.nan)])
        time_of_day = np.where(parsed_cells[:, 0] == NO_TIME, np.nan, parsed_cells[:, 0])[cell_indices]
        if len(np.unique(parsed_cells[:-1, 1])) <= 3 and not np.isnan(parsed_cells[:, 1]).all():
            timestamps.offsets = parsed_cells[cell_indices, 1]
    else:
        time_of_day = _parse_numbered_time(timestamps, table, names, default_step)
    timestamps.local_times = _add_durations(
        midnights, np.where((time_of_day >= 0) & (time_of_day <= DAY_US + HOUR_US), time_of_day, np.nan)
    )
    # Period 49 of a day with 25 hours starts 24 hours after midnight, and is no 24:00.
    counts_periods = timestamps.period and not timestamps.has_numbered_hours
    timestamps.has_end_labels = timestamps.has_end_labels or bool(not counts_periods and (time_of_day == DAY_US).any())
    timestamps.midnights = midnights


def _parse_numbered_time(
    parsed: ParsedTimestamps, table: Table, names: list[str], default_step: int | None
) -> np.ndarray:
    """Return the time since midnight from hours, periods, 1330 for 13:30, or day fractions. Set `parsed.period`."""
    numbers = _parse_component(table, names[0])
    component = match_time_component(names[0])
    finer_components = {
        component: _parse_component(table, name)
        for component, name in find_time_components(["hour", *names[1:]]).items()
        if component != "hour"
    }
    largest, smallest = np.fmax.reduce(numbers, initial=0), np.fmin.reduce(numbers, initial=1)
    sub_hour_time = finer_components.get("minute", 0) * MINUTE_US + finer_components.get("second", 0) * SECOND_US
    if "period" in finer_components:  # the quarter of an hour that is numbered by its end
        period_length = default_step or HOUR_US / np.fmax.reduce(finer_components["period"], initial=1)
        parsed.has_end_labels = bool(smallest >= 1)
        return (numbers - parsed.has_end_labels) * HOUR_US + (
            finer_components["period"] - 1 + parsed.has_end_labels
        ) * period_length
    if component == "hhmm" or (largest >= 100 and component != "period" and not (numbers % 100 >= 60).any()):
        return numbers // 100 * HOUR_US + numbers % 100 * MINUTE_US + sub_hour_time
    if largest <= 1 and (numbers % 1 > 0).any():
        return np.round(numbers * 86_400) * SECOND_US
    periods_per_day = next((count for count in DAILY_PERIOD_COUNTS if largest <= count * 25 / 24), 24)
    if (
        component == "period"
        and default_step
        and DAY_US // default_step > periods_per_day
        and np.ptp(parsed.local_times) == 0
    ):
        periods_per_day = DAY_US // default_step
    if component == "period" or periods_per_day > 24:
        parsed.period = DAY_US // periods_per_day
        parsed.format += f", with {periods_per_day} periods a day counted from midnight"
        return (numbers - max(smallest, 0)) * parsed.period
    if smallest >= 1 and not finer_components:
        previous_numbers = np.roll(numbers, 1)
        numbers = np.where(
            (numbers == 25) & (previous_numbers <= 3), previous_numbers, numbers
        )  # listed where the hour repeats
        parsed.period, parsed.has_numbered_hours = HOUR_US, True
    return numbers * HOUR_US + sub_hour_time


def is_calendar(table: Table, components: dict[str, str]) -> bool:
    """Return whether the dates in `components` advance. In a table of shuffled samples they are features instead."""
    days = assemble_dates(table, components).local_times
    gaps = np.diff(days[days != NO_TIME])
    is_long = "month" not in components and len(gaps) > 0 and np.ptp(days[days != NO_TIME]) > 31 * DAY_US
    # The days of a long file start again for each of its series.
    is_ordered = np.mean(gaps < 0) < 0.002 if is_long else not (gaps < 0).any()
    return bool(len(gaps) >= 0.9 * len(days) - 2 and is_ordered and np.sum(gaps > DAY_US) <= np.sum(gaps > 0) / 2)
