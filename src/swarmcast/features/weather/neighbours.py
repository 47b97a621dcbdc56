"""Selection, for each site of a fleet, of the other sites with the most correlated weather."""

from collections.abc import Mapping

import numpy as np

from swarmcast.data import Clock
from swarmcast.data.weather_forecasts import Weather
from swarmcast.features.screening import normalize_columns
from swarmcast.features.weather.variables import WeatherSpec, get_entry_seconds

MAX_NEIGHBOURS = 9  # More cover a wider area, and add four features each.
MAX_SAMPLE_STEPS = 2000  # A larger sample ranks the sites more reliably, and is slower.
DUPLICATE_CORRELATION = 0.99999  # Sites in one grid cell of the weather model carry the same information.


def find_neighbours(
    spec: WeatherSpec, sites: Mapping[str, Weather], clock: Clock, steps: np.ndarray
) -> dict[str, list[str]]:
    """Return each site's neighbours, by decreasing correlation of the primary variable at `steps`.

    `steps` must precede the test period, and all sites must share `clock`.
    """
    steps = steps[:: len(steps) // MAX_SAMPLE_STEPS + 1]
    columns = []
    for weather in sites.values():
        values = spec.variables[0].compute_values(weather, get_entry_seconds(weather, clock), None)
        columns.append(np.append(values, np.nan)[weather.find_latest_entries(steps, steps)])
    normalized = normalize_columns(np.column_stack(columns))
    correlation_matrix = normalized.T @ normalized
    names = list(sites)
    neighbours = {}
    for name, correlations in zip(names, correlation_matrix, strict=True):
        selected: list[int] = []
        for index in np.argsort(-correlations, kind="stable").tolist():
            is_duplicate = (correlation_matrix[index, selected] >= DUPLICATE_CORRELATION).any()
            if 0 < correlations[index] < DUPLICATE_CORRELATION and not is_duplicate:
                selected.append(index)
            if len(selected) == MAX_NEIGHBOURS:
                break
        neighbours[name] = [names[index] for index in selected]
    return neighbours
