"""Resolution of the settings that name columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from swarmcast.data import Series
from swarmcast.data.series import match_name
from swarmcast.errors import InputError
from swarmcast.settings.definitions import Settings

ALL_COLUMNS = "all"  # As a value of `known`: every column that has no other role.


def resolve_column_roles(series: Series, settings: Settings) -> Settings:
    """Return `settings` with each column named as in the file, and check that no column has two roles."""
    past = tuple(dict.fromkeys(map(series.resolve_name, settings.past)))
    target = series.resolve_name(settings.target)
    exclude = settings.exclude and series.resolve_name(settings.exclude)
    known_names = list(settings.known)
    if ALL_COLUMNS in known_names and not match_name(ALL_COLUMNS, series.columns):
        known_names = [name for name in series.columns if name not in (target, exclude, settings.capacity, *past)]
    known = tuple(dict.fromkeys(find_weather_column(series, name) or series.resolve_name(name) for name in known_names))
    if target in (*known, *past, exclude):
        raise InputError(f"{target!r} is the target, so it cannot have another role. Its past values are always used.")
    settings = replace(settings, target=target, known=known, past=past, exclude=exclude)
    for name in get_known_columns(series, settings):
        if name in past:
            raise InputError(f"{name!r} is in both `known` and `past`. Keep it in `known` only if it is known ahead.")
    return settings


def resolve_capacity(series: Series, settings: Settings) -> Any:
    """Return the capacity as a number or None. If the setting names a column, that column must be constant."""
    capacity: Any = settings.capacity
    if isinstance(capacity, str):
        values = series.get_numeric_column(capacity)
        unique_values = np.unique(values[~np.isnan(values)])
        if len(unique_values) != 1:
            raise InputError(
                f"The `capacity` column {capacity!r} has {len(unique_values):,} values for one series, and needs one."
            )
        capacity = float(unique_values[0])
    if capacity is not None and not capacity > 0:
        raise InputError(f"`capacity` must be above 0, not {capacity:g}.")
    return capacity


def find_weather_column(series: Series, name: str) -> str | None:
    """Return the weather column of `series` that matches `name`, if there is one."""
    return match_name(name, series.weather.columns) if series.weather else None


def get_known_columns(series: Series, settings: Settings) -> list[str]:
    """Return the names in `settings.known` that are not weather columns."""
    return [name for name in settings.known if not find_weather_column(series, name)]
