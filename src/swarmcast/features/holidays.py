"""Public holidays and make-up working days from the `holidays` package. Days are counted from 1970-01-01."""

import datetime
import warnings
from collections import defaultdict
from functools import cache
from typing import Any, NamedTuple

import numpy as np
lazy import holidays

from swarmcast.errors import InputError

# Without a subdivision, these countries list only the holidays common to all subdivisions, which no region observes.
DEFAULT_SUBDIVISIONS = frozendict({"GB": "GB-ENG", "UK": "GB-ENG"})
# From these years on the calendar is set by annual decree, so a year without make-up days is not yet published.
FIRST_DECREE_YEARS = frozendict({"CN": 2001})
MAKE_UP_DAY_NAME = "make-up working day"


class _YearCalendar(NamedTuple):
    names_by_day: dict[int, list[str]]
    make_up_days: list[int]
    is_complete: bool


def resolve_region(region: str) -> str:
    """Return `region` with its default subdivision, if it has one."""
    return DEFAULT_SUBDIVISIONS.get(region.strip().upper(), region)


def list_holidays(region: str, first_day: int, last_day: int) -> list[int]:
    """Return the holidays from `first_day` to `last_day`, inclusive, of a country (DE) or subdivision (DE-BY)."""
    days = (day for year in _list_years(first_day, last_day) for day in _load_calendar(region, year).names_by_day)
    return sorted(day for day in days if first_day <= day <= last_day)


def list_make_up_days(region: str, first_day: int, last_day: int) -> list[int]:
    """Return the weekend days that are worked in exchange for a day off, which may fall in the next year."""
    days = {day for year in _list_years(first_day, last_day + 31) for day in _load_calendar(region, year).make_up_days}
    return sorted(day for day in days if first_day <= day <= last_day)


def group_days_by_name(region: str, first_day: int, last_day: int) -> dict[str, list[int]]:
    """Return the days of each named holiday, and the make-up working days under `MAKE_UP_DAY_NAME`."""
    days_by_name = defaultdict(list)
    for day in list_holidays(region, first_day, last_day):
        for name in _load_calendar(region, int(_get_year(day))).names_by_day[day]:
            days_by_name[name].append(day)
    return {**days_by_name, MAKE_UP_DAY_NAME: list_make_up_days(region, first_day, last_day)}


def has_complete_calendar(region: str, days: np.ndarray) -> np.ndarray:
    """Return a mask of the `days` for whose year the package lists every holiday."""
    years = _get_year(days)
    return np.isin(years, [year for year in np.unique(years).tolist() if _load_calendar(region, year).is_complete])


def _get_year(days: np.ndarray | int) -> np.ndarray:
    return np.asarray(days).astype("M8[D]").astype("M8[Y]").astype(np.int64) + 1970


def _list_years(first_day: int, last_day: int) -> range:
    return range(int(_get_year(first_day)), int(_get_year(last_day)) + 1)


@cache
def _load_calendar(region: str, year: int) -> _YearCalendar:
    country, options = _parse_region(region)
    # For a year beyond its lunar tables, the package warns and lists only the other holidays.
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        calendar = holidays.country_holidays(country, years=year, **options)
    lacks_lunar_holidays = any("available only" in str(warning.message) for warning in caught_warnings)
    needs_decree = year >= FIRST_DECREE_YEARS.get(getattr(calendar, "country", ""), np.inf)
    lacks_decree = needs_decree and not any(date.year == year for date in calendar.weekend_workdays)
    return _YearCalendar(
        {_to_day_number(date): sorted(set(map(_normalize_name, calendar.get_list(date)))) for date in calendar},
        [_to_day_number(date) for date in calendar.weekend_workdays],
        calendar.start_year <= year <= calendar.end_year and not lacks_decree and not lacks_lunar_holidays,
    )


@cache
def _parse_region(region: str) -> tuple[str, dict[str, Any]]:
    """Return the country code and the keyword arguments of `holidays.country_holidays` for `region`."""
    country, _, subdivision = region.strip().upper().partition("-")
    try:
        calendar = holidays.country_holidays(country)
    except NotImplementedError:
        raise InputError(
            f"`holidays={region!r}` is not a known region. Give a country code such as DE, or a subdivision such as "
            "DE-BY."
        ) from None
    spellings = {name.upper(): name for name in (*calendar.subdivisions, *calendar.subdivisions_aliases)}
    # Without an explicit language, holiday names would depend on the locale.
    language = "en_US" if "en_US" in calendar.supported_languages else calendar.default_language
    options: dict[str, Any] = {"subdiv": spellings.get(subdivision, subdivision) or None, "language": language}
    try:
        holidays.country_holidays(country, **options)
    except NotImplementedError:
        advice = f"Give {country} alone"
        if calendar.subdivisions:
            advice += f", or with one of its subdivisions: {', '.join(calendar.subdivisions)}"
        raise InputError(f"`holidays={region!r}` is not a known region. {advice}.") from None
    return country, options


def _to_day_number(date: datetime.date) -> int:
    return int(np.datetime64(date, "D").astype(np.int64))


def _normalize_name(name: str) -> str:
    """Remove suffixes that vary between years, such as "(estimated)" or "(substituted from 02/04/2024)"."""
    base_name = name.partition(" (")[0]
    return f"{base_name} (observed)" if "observed" in name else base_name
