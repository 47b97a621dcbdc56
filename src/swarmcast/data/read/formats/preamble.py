"""Parsing of the time zone and interval label that the lines above the data state."""

import re
from contextlib import suppress
from itertools import pairwise
from typing import Any

from swarmcast.data.clock import HOUR_US, find_zone, format_utc_offset
from swarmcast.data.read.timestamps.zones import get_zone_name
from swarmcast.errors import InputError

# EnergyPlus weather files have no header. Their minute is 0 or 60 in hourly data, so it is not a timestamp component.
EPW_COLUMNS = (
    "year month day hour minute_field data_source temperature dew_point relative_humidity pressure "
    "extraterrestrial_horizontal extraterrestrial_normal infrared ghi dni dhi global_illuminance direct_illuminance "
    "diffuse_illuminance zenith_luminance wind_direction wind_speed sky_cover opaque_sky_cover visibility ceiling "
    "weather_observed weather_codes precipitable_water aerosol_depth snow_depth days_since_snow albedo precipitation "
    "precipitation_hours"
)
# The sentinel values of the EPW data dictionary, and those of files converted from TMY2.
_EPW_SENTINEL_GROUPS = (
    ("temperature dew_point", [99.9]),
    ("relative_humidity wind_direction wind_speed precipitable_water snow_depth albedo precipitation", [999]),
    ("pressure", [999_999]),
    ("extraterrestrial_horizontal extraterrestrial_normal infrared ghi dni dhi visibility", [9999]),
    ("global_illuminance direct_illuminance diffuse_illuminance", [999_900, 999_999]),
    ("zenith_luminance", [9999, 99_990]),
    ("sky_cover opaque_sky_cover days_since_snow precipitation_hours", [99]),
    ("ceiling", [99_999]),
    ("aerosol_depth", [0.999]),
)
EPW_SENTINELS = frozendict({name: values for names, values in _EPW_SENTINEL_GROUPS for name in names.split()})
_END_LABEL_STATEMENT = re.compile(r"end of (the )?(period|interval)|(period|interval)[- ]ending|^TOA5 ", re.IGNORECASE)
_AEMO_COLUMN = re.compile(r"\b(REGION(ID)?|DUID)\b")
_ZONE_KEY = r"(?:time ?_?zone|zeitzone|fuseau horaire|zona horaria|时区|time reference|(?:utc|gmt)[ _]offset)"
_ZONE_VALUE = r"[a-z]+/[\w/+-]+|(?:utc|gmt)? ?[-+]\d\d?(?::?\d\d|\.\d+)?|\d\d?(?:\.\d+)?|universal time|[a-z]{2,4}"
# "(UTC+01:00) Berlin" is how Windows names a zone with summer time, so it states no offset.
_ZONE_STATEMENT = re.compile(
    rf"(?:(?<!local )(?<!local_){_ZONE_KEY}(?: \((?:h|hours|hrs)\))?[\s:：=,;(]+"
    r"|\b(?:time(?: ?stamp)?s?|dates\b.*|zeit(?:en|angaben)) (?:(?:are|is|sind) )?(?:given )?in )"
    rf"(?P<zone>{_ZONE_VALUE})(?![/:.+-]\w|\w|\) *[a-z])",
    re.IGNORECASE,
)


def is_epw(rows: list[list[str]]) -> bool:
    """Return whether `rows` start with the header lines of an EnergyPlus weather file."""
    return len(rows) > 8 and rows[0][:1] == ["LOCATION"] and rows[7][:1] == ["DATA PERIODS"]


def parse_epw_preamble(rows: list[list[str]]) -> dict[str, Any]:
    """Return the zone and the number of records per hour that an EPW file's eight header lines state."""
    record_count = "".join(rows[7][2:3]).strip()
    return parse_preamble(rows[:1], None) | {
        "records_per_hour": max(int(record_count), 1) if record_count.isdecimal() else 1
    }


def parse_preamble(rows: list[list[str]], header_row: int | None) -> dict[str, str]:
    """Return the time zone (key "zone") and interval label (key "stamps") that the `rows` above the data state."""
    metadata = {}
    for index, row in enumerate(rows):
        line = " ".join(row)
        # AEMO's SETTLEMENTDATE ends an interval; Elexon's is a day. Other column names state nothing.
        is_aemo = "SETTLEMENTDATE" in row and _AEMO_COLUMN.search(line)
        if is_aemo or (index != header_row and _END_LABEL_STATEMENT.search(line)):
            metadata["stamps"] = "end"
    zone_texts = _find_zone_texts([[cell.strip() for cell in row] for row in rows[:header_row]])
    if zone := next(filter(None, map(_parse_zone, zone_texts)), None):
        metadata["zone"] = zone
    return metadata


def _find_zone_texts(rows: list[list[str]]) -> list[str]:
    """Return the texts that may state a zone, by precedence: an offset overrides the name of the site's zone."""
    tables = [dict(zip(keys, row, strict=False)) for keys, row in pairwise(rows) if len(keys) > 2]
    cells = [(key.lower(), value) for table in tables for key, value in table.items()]
    offsets = [int(value) for key, value in cells if key == "utc_offset_seconds" and re.fullmatch(r"-?\d+", value)]
    zone_texts = [f"{seconds / 3600:g}" for seconds in offsets]
    zone_texts += [value for key, value in cells if re.fullmatch(_ZONE_KEY, key)]
    zone_texts += [match["zone"] for row in rows if (match := _ZONE_STATEMENT.search(" ".join(row)))]
    for row in rows:
        if row[:1] == ["LOCATION"]:
            zone_texts += row[8:9]
        elif re.match(r"\d+\n[^\n]*[a-z][^\n]*\n[^\n\d]*(\n-?\d+([.,]\d+)?){4}", "\n".join(row).lower()):
            zone_texts.append(row[3])  # TMY3: station, name, state, zone, latitude, longitude, elevation
    return zone_texts


def _parse_zone(text: str) -> str | None:
    """Return the zone that `text` names, or None. CET or EST may or may not include summer time, so they give None."""
    text = text.replace(",", ".")
    if text.lower() in ("utc", "gmt", "ut", "z", "universal time"):
        return "UTC"
    if text.upper() in ("CET/CEST", "MEZ/MESZ"):
        return "Europe/Berlin"
    if hours := re.fullmatch(r"(?:utc|gmt)? ?([-+]?\d\d?(?:\.\d+)?)", text, re.IGNORECASE):
        return format_utc_offset(round(float(hours[1]) * HOUR_US)) if abs(float(hours[1])) <= 14 else None
    with suppress(InputError):
        if re.search(r"/|\d", text):
            return get_zone_name(find_zone(text))
    return None
