"""Conventions that the column names of weather publishers imply."""

import re
from collections.abc import Collection

from swarmcast.data.clock import DAY_US, HOUR_US

# From the start of a run until it is published. ECMWF's, the slowest of the global models, takes up to 7.8 hours.
PUBLICATION_DELAY = 8 * HOUR_US

_TIME_WORDS = r"forecast|fcst|model|nwp|weather|date|time|stamp|utc|gmt|dt|ts|at|of"
_RUN_START = re.compile(
    r"init(ial(i[sz](ation|ed))?)?|ref(erence)?|run(init|start)?|anal(ysis)?|base|cycle|origin|起报"
)
_ARRIVAL = re.compile(r"issued?|issuance|publish(ed)?|publication|available|received|created|发布")
_LEAD = re.compile(
    r"(?:(?:forecast|fcst)[ _]?)?(?:lead|step|horizon)(?![a-z]{1,2}\b).*|lead[ _]?(?:h|hr|s)|fxx|fhr?|fhour|tau"
    r"|(?:forecast|fcst)[ _]?(?:hour|minute|period)s?",
    re.IGNORECASE,
)

# NOAA's fluxes as wgrib2, cfgrib and NetCDF servers spell them. GFS and GEFS average them; HRRR and RAP do not.
NOAA_SHORTWAVE = re.compile(r"[du]swrf|downward.short.?wave.radiation.flux.*average", re.IGNORECASE)
NOAA_AVERAGE = re.compile(r"[du]lwrf|[ls]htfl|(?<![a-z])avg_|_ave(?![a-z])|intervals.average", re.IGNORECASE)
# The leading A of ICON's and COSMO's names stands for the average since the start of the run.
ICON_SHORTWAVE = re.compile(r"(?<![a-z])a(sob|sod|swdir|swdif[du]|pab)_[st](?![a-z])", re.IGNORECASE)
ICON_AVERAGE = re.compile(r"(?<![a-z])a(th[bdu]|lw[du]|[ls]hfl|[uv]mfl)_[st](?![a-z])", re.IGNORECASE)

_PRECEDING_INTERVAL = re.compile(
    # Open-Meteo, whose names may be followed by a model, a member or a unit.
    r"^((shortwave|direct|diffuse|terrestrial)_radiation|(direct_normal|global_tilted)_irradiance|wind_?gusts_10m"
    r"|sunshine_duration|precipitation|rain|showers|snowfall|(et0_fao_)?evapotranspiration)(?![a-z])"
    # ECMWF and NOAA amounts that are already per step, and DWD's MOSMIX.
    r"|^(ssrd?|strd?|fdir|tp|apcp|tot_prec|rad1h|rads3|rr[136]c?|sund[13]|fx[13])(?![a-z0-9])"
    # The Met Office, FMI, Meteomatics and dynamical.org.
    r"|^(totalprecipamount|totalsnowamount|max10mwindgust|precipitation1h|downward_short_wave_radiation_flux_surface)"
    r"|_(1|3|6)h:",
    re.IGNORECASE,
)
_INSTANT = re.compile(r"instant|(?<![a-z])(rate|type)(?![a-z])", re.IGNORECASE)
_FOLLOWING_INTERVAL = re.compile(r"next_1_hours", re.IGNORECASE)  # MET Norway's Locationforecast
_WEATHER_VARIABLE = re.compile(
    r"temp|wind|speed|irrad|radiation|cloud|humid|(?<![a-z])(ghi|dni|poa|ws|t2m|ssrd)(?![a-z])|温度|风速|辐",
    re.IGNORECASE,
)
_OUTPUT = re.compile(r"power|energy|load|output|generation|production|farm|(?<![a-z])[kmg]wh?(?![a-z/])", re.IGNORECASE)
_PREVIOUS_DAY = re.compile(r"_previous_day(\d)")
_KNMI_PRECEDING_HOUR = frozenset({"Q", "SQ", "DR", "RH", "FH", "FX"})


def is_run_start(name: str, names: list[str]) -> bool:
    """Return whether column `name` holds the initialization time of a run. cfgrib calls it `time`, beside `step`."""
    if name.lower() == "time":
        return any(re.fullmatch(r"valid[ _]?time|step", other, re.IGNORECASE) for other in names)
    return bool(_RUN_START.fullmatch(_strip_time_words(name)))


def is_arrival(name: str) -> bool:
    """Return whether column `name` holds the time at which a run became available."""
    return bool(_ARRIVAL.fullmatch(_strip_time_words(name)))


def is_lead(name: str) -> bool:
    """Return whether column `name` holds the lead time."""
    return bool(_LEAD.fullmatch(name))


def is_weather_variable(name: str) -> bool:
    """Return whether column `name` denotes a weather variable, and no power or energy output."""
    return bool(_WEATHER_VARIABLE.search(name)) and not _OUTPUT.search(name)


def get_interval_label(name: str, names: list[str]) -> str | None:
    """Return "end" if column `name` covers the interval before its timestamp, and "start" for the one after."""
    if _FOLLOWING_INTERVAL.search(name):
        return "start"
    if name in _KNMI_PRECEDING_HOUR and "YYYYMMDD" in names:
        return "end"
    return "end" if _PRECEDING_INTERVAL.search(name) and not _INSTANT.search(name) else None


def find_late_columns(names: Collection[str], max_lead: int) -> list[str]:
    """Return the columns of Open-Meteo's Previous Runs that are published less than `max_lead` microseconds ahead.

    `x_previous_day2` is from a run that started 2 days before its time. The oldest column of `x` is never returned.
    """
    ages = {name: int(match[1]) * DAY_US if (match := _PREVIOUS_DAY.search(name)) else 0 for name in names}
    variables = {name: _PREVIOUS_DAY.sub("", name) for name in names}
    oldest = {variables[name]: ages[name] for name in sorted(names, key=ages.__getitem__)}
    return [name for name in names if ages[name] < min(max_lead + PUBLICATION_DELAY, oldest[variables[name]])]


def _strip_time_words(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|时间", " ", name).lower()
    words = re.sub(r"(date)?time(stamp)?\b|date\b|^(model|forecast)", " ", words.replace("_", " "))
    return "".join(word for word in re.split(r"\W+", words) if not re.fullmatch(_TIME_WORDS, word))
