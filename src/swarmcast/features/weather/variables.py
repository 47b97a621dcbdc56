"""Derivation and selection of weather variables, such as wind speed and shear, from a weather file's columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from swarmcast.data import Clock
from swarmcast.data.clock import SECOND_US
from swarmcast.data.weather_forecasts import Weather, WeatherFormat
from swarmcast.features.screening import compute_relevance, screen_columns
from swarmcast.features.standardizer import Standardizer, fit_standardizer
from swarmcast.features.weather.sun import Sun, fit_sun, is_solar_radiation

MAX_VARIABLES = 40  # More use wider files, and are slower.
MAX_SECONDARY_VARIABLES = 4  # Non-primary variables whose adjacent hours are features. More are slower.
MAX_SAMPLE_ROWS = 20_000  # A larger sample ranks the variables more reliably, and is slower.
SKEWNESS_THRESHOLD = 3  # A more skewed variable, such as rain, is replaced with its square root.
SHEAR_SPEED_OFFSET = 0.3  # Added to both speeds in a ratio, which calm wind would otherwise dominate.

# A pattern in the name of an eastward wind component, and its replacement in the northward component's name.
COMPONENT_PATTERNS = (
    (r"(?<![a-z])u(?![a-z])|(?<![a-z])u(?=grd|wind|wnd|comp)|(?<=wind)u(?![a-z])", "v"),
    ("eastward", "northward"),
    ("zonal", "meridional"),
    ("纬向", "经向"),
    (r"(?<=wind_)x|x(?=_wind)", "y"),
)
SPEED_PATTERN = re.compile(r"speed|spd|(?<![a-z])(ws|ff|si10|wind)(?![a-z_])|(?<![a-z])ws_|geschw|风速", re.IGNORECASE)

type Transform = Literal["value", "root", "speed", "sin", "cos", "shear", "clear-sky ratio"]


@dataclass(frozen=True, kw_only=True)
class Variable:
    """A quantity derived from one or more weather columns."""

    name: str
    form: Transform
    columns: list[str]
    """For a speed or a direction, one column or two components. For shear, those of the upper and the lower speed."""
    standardizer: Standardizer = field(default_factory=Standardizer)
    context_hours: int = 0
    """The hours on each side of the target time from which features are computed."""
    site: str | None = None
    """The neighbouring series whose weather is read, or None for this series."""

    def compute_values(self, weather: Weather, seconds: np.ndarray, sun: Sun | None) -> np.ndarray:
        """Return the unstandardized value of each entry of `weather`, whose times are `seconds`."""
        columns = [weather.columns[name] for name in self.columns]
        match self.form:
            case "speed":
                return _compute_speed(columns)
            case "sin" | "cos":
                # Both expressions give the direction from which the wind blows.
                angle = np.radians(columns[0]) if len(columns) == 1 else np.arctan2(-columns[0], -columns[1])
                return getattr(np, self.form)(angle)
            case "shear":
                upper_speed = np.maximum(_compute_speed(columns[: len(columns) // 2]), 0)
                lower_speed = np.maximum(_compute_speed(columns[len(columns) // 2 :]), 0)
                return np.log((upper_speed + SHEAR_SPEED_OFFSET) / (lower_speed + SHEAR_SPEED_OFFSET))
            case "clear-sky ratio" if sun:
                return sun.compute_clear_sky_index(columns[0], seconds)
            case "root":
                return np.sqrt(np.maximum(columns[0], 0))
        return columns[0]


@dataclass(frozen=True)
class WeatherSpec:
    """The format of a weather file, and the variables derived from it."""

    format: WeatherFormat
    variables: list[Variable]
    """The first is the primary variable, the most relevant to the target."""
    sun: Sun | None
    """The solar geometry, if the primary variable is solar radiation."""


def get_entry_seconds(weather: Weather, clock: Clock) -> np.ndarray:
    """Return the valid time of each entry, in seconds since 1970 on the series' time scale."""
    return clock.get_instants(weather.steps - clock.first_step) // SECOND_US


def sample_training_entries(weather: Weather, clock: Clock, labels: np.ndarray, max_count: int) -> np.ndarray:
    """Return up to `max_count` entries that have a label and whose run arrived by their valid time."""
    rows = weather.steps - clock.first_step
    entries = np.flatnonzero(
        (rows >= 0) & (rows < len(labels)) & (weather.arrival_origins[weather.run_indices] <= weather.steps)
    )
    entries = entries[~np.isnan(labels[rows[entries]])]
    if len(entries) <= max_count:
        return entries
    return np.sort(np.random.default_rng(0).choice(entries, max_count, replace=False))


def build_weather_spec(weather: Weather, clock: Clock, labels: np.ndarray) -> WeatherSpec:
    """Derive, rank and standardize the weather variables. `labels` holds the target in the training rows."""
    entries = sample_training_entries(weather, clock, labels, MAX_SAMPLE_ROWS)
    seconds = get_entry_seconds(weather, clock)
    target = labels[weather.steps[entries] - clock.first_step]
    candidates = list(_generate_candidates(weather, entries))
    values = np.column_stack([variable.compute_values(weather, seconds, None)[entries] for variable in candidates])
    screened = screen_columns(values, target, MAX_VARIABLES)
    ranking = [screened[index] for index in np.argsort(-compute_relevance(values[:, screened], target), kind="stable")]
    ranking.sort(key=lambda index: candidates[index].form in ("sin", "cos", "shear"))
    primary, *secondary = (candidates[index] for index in ranking)

    sun = None
    selected = [replace(primary, context_hours=12)]
    if is_solar_radiation(values[:, ranking[0]], seconds[entries]):
        sun = fit_sun(values[:, ranking[0]], seconds[entries])
        selected.append(
            replace(primary, name=f"{primary.name} (clear-sky ratio)", form="clear-sky ratio", context_hours=12)
        )
    directions = [variable for variable in secondary if variable.form in ("sin", "cos") and primary.form == "speed"]
    primary_direction = sorted(directions, key=lambda variable: variable.columns != primary.columns)[:2]
    for rank, variable in enumerate(secondary):
        has_context = rank < MAX_SECONDARY_VARIABLES or variable in primary_direction
        selected.append(replace(variable, context_hours=3 if has_context else 0))
    selected += _build_neighbour_variables(selected, weather)
    return _fit_standardizers(WeatherSpec(weather.format, selected, sun), weather, clock, labels)


def adapt_to_site(spec: WeatherSpec, weather: Weather, clock: Clock, labels: np.ndarray) -> WeatherSpec:
    """Return `spec` with another site's neighbours, solar geometry and standardizers.

    Neighbours are replaced in order of correlation. One without a replacement gets the name "", and reads as NaN.
    """
    new_sites = iter(weather.sites)
    old_sites = dict.fromkeys(variable.site for variable in spec.variables if variable.site is not None)
    site_mapping = {site: next(new_sites, "") for site in old_sites}
    variables = [
        variable if variable.site is None else replace(variable, site=site_mapping[variable.site])
        for variable in spec.variables
    ]
    entries = sample_training_entries(weather, clock, labels, MAX_SAMPLE_ROWS)
    sun = spec.sun
    if sun and len(entries):
        seconds = get_entry_seconds(weather, clock)
        sun = fit_sun(variables[0].compute_values(weather, seconds, None)[entries], seconds[entries])
    return _fit_standardizers(WeatherSpec(spec.format, variables, sun), weather, clock, labels)


def compute_variable_values(
    variable: Variable, weather: Weather, *, seconds: np.ndarray, clock: Clock, sun: Sun | None
) -> np.ndarray:
    """Return `variable` for each entry of `weather`. A neighbour's value is from no later run than the entry's."""
    if variable.site is None:
        return variable.compute_values(weather, seconds, sun)
    site = weather.sites.get(variable.site)
    if site is None or not len(site.steps):
        return np.full(len(seconds), np.nan)
    entries = site.find_entries(
        weather.steps, site.available_steps.searchsorted(weather.available_steps[weather.run_indices], "right") - 1
    )
    return np.where(entries >= 0, variable.compute_values(site, get_entry_seconds(site, clock), sun)[entries], np.nan)


def _build_neighbour_variables(variables: list[Variable], weather: Weather) -> list[Variable]:
    """Return the primary variable and its direction at each neighbour.

    Neighbours substitute for the surrounding grid of the weather model: they show a front arriving early or late.
    """
    primary = next((variable for variable in variables if variable.form == "clear-sky ratio"), variables[0])
    templates = [replace(primary, context_hours=3)]
    for variable in variables:
        if variable.form in ("sin", "cos") and variable.columns == primary.columns:
            templates.append(replace(variable, context_hours=0))
    return [
        replace(template, name=f"{template.name}, at neighbour {rank}", site=site)
        for rank, site in enumerate(weather.sites, start=1)
        for template in templates
    ]


def _fit_standardizers(spec: WeatherSpec, weather: Weather, clock: Clock, labels: np.ndarray) -> WeatherSpec:
    """Return `spec` with each variable's standardizer fitted on the training entries."""
    entries = sample_training_entries(weather, clock, labels, MAX_SAMPLE_ROWS)
    seconds = get_entry_seconds(weather, clock)
    variables = []
    for variable in spec.variables:
        values = compute_variable_values(variable, weather, seconds=seconds, clock=clock, sun=spec.sun)
        variables.append(replace(variable, standardizer=fit_standardizer(values[entries], 1)))
    return replace(spec, variables=variables)


def _compute_speed(columns: list[np.ndarray]) -> np.ndarray:
    return columns[0] if len(columns) == 1 else np.hypot(*columns)


def _generate_candidates(weather: Weather, entries: np.ndarray) -> Iterator[Variable]:
    """Yield every variable that the columns allow, judging their distributions at `entries`."""
    pairs = _find_component_pairs(list(weather.columns))
    speeds = [
        Variable(name=f"speed of {east} and {north}", form="speed", columns=[east, north]) for east, north in pairs
    ]
    for name, values in weather.columns.items():
        values = values[entries][~np.isnan(values[entries])]
        if any(name in pair for pair in pairs) or not len(values):
            continue
        if name in weather.format.direction_columns:
            yield from _build_direction_variables(name, [name])
        elif SPEED_PATTERN.search(name) and values.min() >= 0:
            speeds.insert(0, Variable(name=name, form="speed", columns=[name]))
        else:
            third_moment = np.mean((values - values.mean()) ** 3)
            is_skewed = values.min() >= 0 and third_moment > SKEWNESS_THRESHOLD * values.std() ** 3
            yield Variable(name=name, form="root" if is_skewed else "value", columns=[name])
    yield from speeds
    for east, north in pairs:
        yield from _build_direction_variables(f"direction of {east} and {north}", [east, north])
    for column_count in (1, 2):
        levels = sorted(
            (height, speed.columns)
            for speed in speeds
            if len(speed.columns) == column_count and (height := _parse_height(speed.columns[0]))
        )
        if levels and levels[0][0] < levels[-1][0]:
            lower, upper = levels[0][1], levels[-1][1]
            yield Variable(name=f"shear from {lower[0]} to {upper[0]}", form="shear", columns=upper + lower)


def _build_direction_variables(name: str, columns: list[str]) -> list[Variable]:
    return [Variable(name=f"{name} ({form})", form=form, columns=columns) for form in ("sin", "cos")]


def _find_component_pairs(names: list[str]) -> list[tuple[str, str]]:
    """Return (eastward, northward) column pairs, such as u100 and v100, 10u and 10v, or UGRD_80m and VGRD_80m."""
    names_by_lowercase = {name.lower(): name for name in names}
    northward_names = {}
    for name in names:
        for pattern, replacement in COMPONENT_PATTERNS:
            counterpart = re.sub(pattern, replacement, name.lower(), count=1)
            if counterpart != name.lower() and counterpart in names_by_lowercase:
                northward_names[name] = names_by_lowercase[counterpart]
    return list(northward_names.items())


def _parse_height(name: str) -> float:
    """Return the first number in a column name, or 0."""
    return float(match[0]) if (match := re.search(r"\d+", name)) else 0
