"""Parsing of timestamp text. A column has one format, and each distinct date and time of day is parsed once."""

import re
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.data.clock import DAY_US, HOUR_US, MINUTE_US, NO_TIME, SECOND_US, to_month_numbers
from swarmcast.data.read.numbers import AmbiguousFormatError
from swarmcast.data.read.table import factorize_text, is_true_for_majority
from swarmcast.errors import InputError

TIME_COLUMN_NAME = re.compile(
    r"time|date|stamp|datum|zeit|fecha|hora|heure|时间|日期|时刻|epoch|unix|yyyy"
    r"|(?<![a-z])(ts|ds|dt|utc|mtu|ymd)(?![a-z])",
    re.IGNORECASE,
)
_MONTH_NAMES = (
    "jan|jän|ene feb|fév mar|mär|mrz apr|avr|abr may|mai jun|juin jul|juil aug|aoû|ago sep oct|okt nov dec|dez|déc|dic"
)
_MONTH_PATTERNS = [re.compile(names) for names in _MONTH_NAMES.split()]
_MONTH = rf"(?:{_MONTH_NAMES.replace(' ', '|')})[a-zéû]*\.?"
_YEAR = r"(?:1[6-9]|2\d)\d\d"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_DATE = "|".join(
    [
        r"\d{4} ?[年년] ?\d\d? ?[月월](?: ?\d\d? ?[日号일])?",
        r"\d{4}[-/.] ?\d\d?[-/.] ?\d\d?\.?",
        r"\d\d?[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d)",
        rf"[0-3]?\d [0-3]?\d {_YEAR}|{_YEAR} [01]\d [0-3]\d",
        rf"{_DAY}[- /]?{_MONTH}[- /,]*(?:{_YEAR}|\d\d)",
        rf"{_MONTH}[- /]{_DAY}[- /,]+(?:{_YEAR}|\d\d)",
        rf"{_YEAR}[- /]{_MONTH}(?:[- /]\d\d?)?",
        rf"{_MONTH}[- /](?:{_YEAR}|\d\d)$",
        rf"{_YEAR}(?:[-/m]\d\d?|[- ]?q[1-4]|-?w\d\d)$",
        rf"(?:\d\d?[-/]|q[1-4][- /]){_YEAR}$",
    ]
)
_DATE_PREFIX = r"^(?:'|=\")?(?:(?:mon|tue|wed|thu|fri|sat|sun|mo|di|mi|do|fr|sa|so)[a-z]*\.?,? )?"
_COMPACT_DATE = rf"{_YEAR}[01]\d[0-3]\d"
_WITHOUT_YEAR = rf"(?i)^ *(\d\d?[-/]\d\d?|{_MONTH} \d\d?|\d\d?[- ]{_MONTH}),? +(\d\d?:\d\d)"
_DATE_AND_TIME = rf"(?i){_DATE_PREFIX}(?P<date>{_DATE}|{_COMPACT_DATE})(?P<clock>.*)$"
DATE_PATTERN = re.compile(
    rf"{_DATE_PREFIX}(?:(?:{_DATE})(?![\d,]\d*$)(?![\d])|{_COMPACT_DATE}(?:[T _:-]\d[\d:]|\d\d:\d\d))"
    rf"|{_WITHOUT_YEAR[4:]}",
    re.IGNORECASE,
)
_TIME_OF_DAY = re.compile(
    r"[ t_,:-]*(?:at )?(?P<early>上午|下午)? ?(?P<hour>\d\d?)(?:[:.h时点]?(?P<minute>\d\d|(?<=[:时点])\d))?"
    r"(?:[:.分]?(?P<second>\d\d|(?<=[:分])\d)(?P<fraction>[.,]\d+)?)?[h时点分秒]? ?(?:(?P<half>[ap])\.? ?m\.?|uhr)?"
    r" ?(?P<zone>[a-z]{1,4})?(?: ?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
    r"(?P<rest> ?[(\[].*| ?(?:[-–~/]|to |bis ) ?\d.*)?\"?"
)
_OFFSET_HOURS_BY_ZONE = frozendict(
    {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2, "eest": 3}
    | {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "jst": 9, "aest": 10, "aedt": 11}
)
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
PLACEHOLDER_YEAR = 2001  # for timestamps without a year: it is no leap year, and it starts on a Monday
_FORMAT_BY_DATE_ORDER = frozendict({"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y", "ymd": "%y/%m/%d"})


@dataclass
class ParsedTimestamps:
    """Local times in microseconds, `NO_TIME` where unparsable. `offsets` from UTC are NaN where a cell has none."""

    local_times: np.ndarray
    format: str
    _: KW_ONLY
    offsets: np.ndarray | None = None
    date_order: str | None = None
    has_end_labels: bool = False
    midnights: np.ndarray | None = None  # of the dates, if the time of day is in a separate column
    period: int = 0  # length in microseconds of numbered periods, or 0
    has_numbered_hours: bool = False  # the periods are hours counted from 1, each labeled by its end


def is_time_of_day(cell: str) -> bool:
    """Return whether `cell` is a time of day, such as "13:30"."""
    return bool(re.search(r"\d[:时点]|\d\.\d\d\.\d|^1900-01-01$", cell)) and parse_time_of_day(cell)[0] != NO_TIME


def parse_timestamps(
    text: pa.Array,
    date_format: str | None,
    default_date_order: str | None,
    location: str,
    has_time_column: bool = False,
) -> ParsedTimestamps:
    """Parse a column of timestamp `text`, with `date_format` if it fits.

    `default_date_order` resolves dates that may be day-first or month-first. `location` names the column in error
    messages. `has_time_column` indicates that another column holds the time of day.
    """
    if date_format and "%" in date_format and (parsed := _parse_with_format(text, date_format)):
        return parsed
    with suppress(pa.ArrowInvalid):
        pc.cast(text[:20], pa.timestamp("us"))  # fail early
        return ParsedTimestamps(
            pc.cast(text, pa.timestamp("us")).to_numpy(zero_copy_only=False).view(np.int64), "ISO 8601"
        )
    configured_order = _extract_date_order(date_format) if date_format else None
    if is_true_for_majority(text[:20].drop_null().to_pylist(), re.compile(_WITHOUT_YEAR).match):
        return _parse_without_year(text, date_format, default_date_order, location)
    dates, time_texts = _split_date_and_time(text)
    dates, date_indices = factorize_text(dates)
    time_texts, time_indices = factorize_text(time_texts)
    parsed_times = [parse_time_of_day(time_text) for time_text in time_texts] + [(NO_TIME, np.nan)]
    time_of_day = np.array([row_time for row_time, _ in parsed_times])
    offsets = np.array([offset for _, offset in parsed_times])
    is_subdaily = len(np.unique(time_of_day[:-1])) > 2 or (has_time_column and len(text) > 2 * len(dates))
    date_order, days = _parse_dates(
        dates,
        configured_order=configured_order,
        default_order=default_date_order,
        is_subdaily=is_subdaily,
        location=location,
    )
    row_midnights = np.append(days, NO_TIME)[date_indices]
    row_time = time_of_day[time_indices]
    local_times = np.where((row_midnights == NO_TIME) | (row_time == NO_TIME), NO_TIME, row_midnights + row_time)
    # In "00:00-01:00, 01:00-02:00" the second part is the end of an interval and no offset.
    interval_lengths = (-offsets - time_of_day)[~np.isnan(offsets)]
    are_interval_ends = len(interval_lengths) > 1 and np.ptp(interval_lengths) == 0 and interval_lengths[0] > 0
    has_offsets = 0 < len(np.unique(offsets[~np.isnan(offsets)])) <= 3 and not are_interval_ends
    format_name = {"dmy": "day first", "mdy": "month first"}.get(date_order or "", "year first")
    return ParsedTimestamps(
        local_times,
        format_name,
        offsets=offsets[time_indices] if has_offsets else None,
        date_order=date_order,
        has_end_labels=DAY_US in time_of_day,
    )


def _parse_without_year(
    text: pa.Array, date_format: str | None, date_order: str | None, location: str
) -> ParsedTimestamps:
    """Parse timestamps such as "Jan 1, 1:00 am" in `PLACEHOLDER_YEAR`, which advances after each December."""
    format_with_year = date_format and f"{date_format} %Y"
    parsed = parse_timestamps(
        pc.replace_substring_regex(text, _WITHOUT_YEAR, rf"\1/{PLACEHOLDER_YEAR} \2"),
        format_with_year,
        date_order,
        location,
    )
    rows = np.flatnonzero(parsed.local_times != NO_TIME)
    year_offsets = np.cumsum(np.diff(parsed.local_times[rows], prepend=parsed.local_times[rows[:1]]) < -300 * DAY_US)
    parsed.local_times[rows] += year_offsets * 365 * DAY_US
    parsed.format += f" without a year, placed from {PLACEHOLDER_YEAR}"
    return parsed


def _split_date_and_time(text: pa.Array) -> list[pa.Array]:
    """Return the date of each cell and the text that follows it."""
    if pc.all(pc.match_substring_regex(text, r"^\d{4}-\d\d-\d\d[T ]")).as_py():
        return [pc.utf8_slice_codeunits(text, 0, 10), pc.utf8_slice_codeunits(text, 10)]
    normalized = pc.replace_substring_regex(pc.utf8_trim_whitespace(text), "[\xa0\u202f ]+", " ")
    return pc.extract_regex(normalized, _DATE_AND_TIME).flatten()


def parse_time_of_day(text: str) -> tuple[int, float]:
    """Return the time since midnight and the UTC offset in microseconds, or `NO_TIME` and NaN where unknown.

    For a range of times, the start is returned.
    """
    text = text.strip(' "').lower()
    # A spreadsheet keeps 24:00 as the first day of 1900, and a duration counts its days.
    text = re.sub(r"^(1900-01-01|0?1/0?1/1900|1 days?,?)( 0?0:00(:00)?)?$", "24:00", text).removeprefix("0 days ")
    if not text or re.match(r"[-–~/] ?\d+[-/.]\d+[-/.]", text):
        return 0, np.nan
    if not (match := _TIME_OF_DAY.fullmatch(text)):
        return NO_TIME, np.nan
    hour, minute, second = (int(match[group_name] or 0) for group_name in ("hour", "minute", "second"))
    if meridiem := match["half"] or match["early"]:
        hour = hour % 12 + 12 * (meridiem in ("p", "下午")) if hour < 24 else hour
    fraction = float("0" + (match["fraction"] or "").replace(",", "."))
    time = hour * HOUR_US + minute * MINUTE_US + round((second + fraction) * SECOND_US)
    if minute > 59 or second > 60 or time > DAY_US:
        return NO_TIME, np.nan
    if match["sign"] and (match["sign"] == "+" or not match["rest"] or match["rest"].strip()[0] in "([/"):
        return time, int(f"{match['sign']}1") * (int(match["hours"]) * HOUR_US + int(match["minutes"] or 0) * MINUTE_US)
    return time, _OFFSET_HOURS_BY_ZONE.get(match["zone"], np.nan) * HOUR_US


def _parse_with_format(text: pa.Array, date_format: str) -> ParsedTimestamps | None:
    """Parse `text` with `date_format`, or return None if it fits too few cells, as when it omits the time of day."""
    has_offsets = "%z" in date_format or "%Z" in date_format
    try:
        times = pd.to_datetime(text.to_pandas(), format=date_format, errors="coerce", utc=has_offsets)
    except (ValueError, re.error) as error:
        raise InputError(f"`date_format={date_format!r}` is invalid ({error}). Write it like %d/%m/%Y.") from None
    if not times.count() or times.count() < 0.99 * (len(text) - text.null_count) - 5:
        return None
    local_times = pd.DatetimeIndex(times).as_unit("us").asi8
    # Footers may fail, but a date such as "31/01/2024 24:00" needs the general parser.
    if any(DATE_PATTERN.match(cell or "") for cell in text.filter(local_times == NO_TIME).to_pylist()):
        return None
    if not has_offsets:
        return ParsedTimestamps(local_times, date_format)
    # pandas has converted the times to UTC, but their offsets define the local day.
    suffixes, indexes = factorize_text(pc.extract_regex(text, r"(?P<offset>[-+]\d\d:?\d\d)\s*$").flatten()[0])
    offsets = np.nan_to_num([*(parse_time_of_day(f"00:00{suffix}")[1] for suffix in suffixes), 0])[indexes]
    return ParsedTimestamps(
        np.where(local_times == NO_TIME, NO_TIME, local_times + offsets.astype(np.int64)), date_format, offsets=offsets
    )


def _extract_date_order(date_format: str) -> str:
    letters = re.sub(r"%[HIMSfpzZaA]", "", date_format).lower().replace("%b", "m")
    if letters.replace("-", "").replace(" ", "") in ("dayfirst", "monthfirst"):
        return "dmy" if letters.startswith("d") else "mdy"
    date_order = "".join(dict.fromkeys(re.findall("[dmy]", letters)))
    if date_order not in _FORMAT_BY_DATE_ORDER:
        raise InputError(f"`date_format={date_format!r}` does not fit the timestamps. Write it like '%d/%m/%Y %H:%M'.")
    return date_order


def _parse_dates(
    dates: list[str], configured_order: str | None, default_order: str | None, is_subdaily: bool, location: str
) -> tuple[str | None, np.ndarray]:
    """Return the field order that parses the most `dates` into the most regular series, and their midnights."""
    fields = [_parse_date_fields(text) for text in dates]
    midnights_by_order = {
        date_order: np.array([_compute_midnight(date_fields, date_order) for date_fields in fields], np.int64)
        for date_order in _FORMAT_BY_DATE_ORDER
    }
    if all(np.array_equal(days, midnights_by_order["dmy"]) for days in midnights_by_order.values()):
        return None, midnights_by_order["dmy"]
    if configured_order:
        return configured_order, midnights_by_order[configured_order]
    parsed_counts = {date_order: np.count_nonzero(days != NO_TIME) for date_order, days in midnights_by_order.items()}
    scores = {
        date_order: _compute_regularity(days, is_subdaily)
        for date_order, days in midnights_by_order.items()
        if parsed_counts[date_order] == max(parsed_counts.values())
    }
    plausible_orders = [date_order for date_order in scores if scores[date_order] > max(scores.values()) / 2]
    if default_order in plausible_orders:
        return default_order, midnights_by_order[default_order]
    for other_order in plausible_orders[1:]:
        if (differs := midnights_by_order[other_order] != midnights_by_order[plausible_orders[0]]).any():
            row = differs.argmax()
            first_date, second_date = (
                np.datetime64(int(midnights_by_order[date_order][row]) // DAY_US, "D")
                for date_order in (plausible_orders[0], other_order)
            )
            first_format, second_format = (_FORMAT_BY_DATE_ORDER[key] for key in (plausible_orders[0], other_order))
            raise AmbiguousFormatError(
                f"In {location}, {dates[row]!r} could be {first_date} or {second_date}, and both give a regular "
                f"series. Set `date_format={first_format!r}` or `date_format={second_format!r}`."
            )
    return plausible_orders[0], midnights_by_order[plausible_orders[0]]


def _parse_date_fields(text: str) -> tuple[list[int], str | None]:
    """Return the three numbers of a date, and their order if its notation determines that."""
    text = text.lower()
    digits = re.findall(r"\d+", text)
    numbers = [int(number) for number in digits]
    if len(digits[0]) == 8:
        return [numbers[0] // 10_000, numbers[0] // 100 % 100, numbers[0] % 100], "ymd"
    is_year_first = len(digits[0]) == 4
    if month_match := re.search(_MONTH, text):
        month = next(number for number, pattern in enumerate(_MONTH_PATTERNS, 1) if pattern.match(month_match[0]))
        year, *day = numbers if is_year_first else numbers[::-1]
        return [year, month, *(day or [1])], "ymd"
    if len(numbers) == 3:
        return numbers, "ymd" if is_year_first else None
    year, period_number = numbers if is_year_first else numbers[::-1]
    if "w" in text:
        with suppress(ValueError):
            return list(date.fromisocalendar(year, period_number, 1).timetuple()[:3]), "ymd"
    return [year, 3 * period_number - 2 if "q" in text else period_number, 1], "ymd"


def _compute_midnight(fields: tuple[list[int], str | None], date_order: str) -> int:
    numbers, fixed_order = fields
    year, month, day = (numbers[(fixed_order or date_order).index(letter)] for letter in "ymd")
    if year < 100:
        year += 1900 if year >= 69 else 2000
    try:
        return (date(year, month, day).toordinal() - _EPOCH_ORDINAL) * DAY_US
    except ValueError:
        return NO_TIME


def _compute_regularity(midnights: np.ndarray, is_subdaily: bool) -> float:
    """Return the fraction of the days, weeks or months between the first and the last date that are present."""
    days = np.unique(midnights[midnights != NO_TIME])
    if len(days) < 2:
        return 1.0
    gaps = np.diff(days) // DAY_US
    if is_subdaily:
        return len(days) / (gaps.sum() + 1)
    if gaps.min() >= 28:
        gaps = np.maximum(np.diff(to_month_numbers(days)), 1)
    return len(days) / (gaps.sum() / np.gcd.reduce(gaps) + 1)
