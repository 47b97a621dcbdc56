"""A forecaster's training data, and the (origin, lead) pairs that are sampled from it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from swarmcast.data import Clock, Series
from swarmcast.data.weather_forecasts import Weather
from swarmcast.features.day_profiles import DayProfiles, fit_day_profiles
from swarmcast.features.history import History
from swarmcast.features.spec import FeatureSpec
from swarmcast.features.table import FeatureTable
from swarmcast.features.weather.conversion import fit_conversion
from swarmcast.features.weather.table import WeatherTable


class Pairs(NamedTuple):
    """Parallel arrays of forecast origins, as row indices, and leads, in steps."""

    origins: np.ndarray
    leads: np.ndarray

    @property
    def times(self) -> np.ndarray:
        """The row that each pair forecasts."""
        return self.origins + self.leads

    @classmethod
    def from_product(cls, origins: np.ndarray, leads: np.ndarray) -> Self:
        """Return every combination of `origins` and `leads`, ordered by origin."""
        return cls(np.repeat(origins, len(leads)), np.tile(leads, len(origins)))


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs and labels, truncated at the end of training so that no later row can leak into a model."""

    inputs: dict[str, np.ndarray]
    labels: np.ndarray
    """The target where it was measured and valid, and otherwise NaN. Never an imputed value."""
    clock: Clock
    weather: Weather | None = None
    """Not truncated, since each origin reads only the weather runs that had arrived."""

    def __len__(self) -> int:
        return len(self.labels)

    def build_table(self, spec: FeatureSpec, profiles_before: int | None = None, first_origin: int = 0) -> FeatureTable:
        """Build a feature table, with day profiles fitted on the rows before `profiles_before` (default: all rows)."""
        training_inputs = {name: values[:profiles_before] for name, values in self.inputs.items()}
        local_seconds = self.clock.get_local_seconds(np.arange(len(training_inputs[spec.target])))
        profiles = fit_day_profiles(spec, training_inputs, local_seconds)
        if spec.weather and self.weather:
            labels = spec.standardizer.transform(self.labels[:profiles_before])
            zero_level = float(spec.standardizer.transform(np.zeros(1))[0])
            conversion = fit_conversion(WeatherTable(spec.weather, self.weather, self.clock), labels, zero_level)
            profiles = replace(profiles, conversion=conversion)
        return self.build_table_with_profiles(spec, profiles, first_origin)

    def build_table_with_profiles(
        self, spec: FeatureSpec, profiles: DayProfiles, first_origin: int = 0
    ) -> FeatureTable:
        """Build a feature table with `profiles` that are already fitted."""
        return FeatureTable(History(spec, profiles, self.inputs, self.clock, self.weather), first_origin)

    def has_weather(self, rows: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return whether a weather run that had arrived at each origin covers its row. All true without weather."""
        if self.weather is None:
            return np.ones(np.shape(rows), bool)
        return self.weather.has_forecast(rows + self.clock.first_step, origins + self.clock.first_step)

    def find_origins(self, spec: FeatureSpec, start: int, stop: int) -> np.ndarray:
        """Return the origins that have enough history and whose entire horizon lies in rows `start:stop`."""
        if spec.kind == "same-time":
            is_usable = find_complete_rows(spec, self.inputs) & ~np.isnan(self.labels)
            return start + np.flatnonzero(is_usable[start:stop])
        longest_cycle = spec.cycle.longest_period_steps if spec.seasonal and spec.cycle else 0
        warm_up_rows = min(max(spec.window - 1, longest_cycle), len(self) // 8)
        rows = np.arange(max(start - 1, warm_up_rows), stop - spec.max_lead)
        return rows[~np.isnan(self.inputs[spec.target][rows])]

    def sample_pairs(self, origins: np.ndarray, leads: np.ndarray, max_pairs: int, seed: int = 0) -> Pairs:
        """Return the labelled pairs in time order: all of them, or those in a seeded sample of `max_pairs`."""
        pair_count = len(origins) * len(leads)
        if pair_count <= max_pairs:
            indices = np.arange(pair_count)
        else:
            indices = np.random.default_rng(seed).choice(pair_count, max_pairs, replace=False)
        pairs = Pairs(origins[indices // len(leads)], leads[indices % len(leads)])
        order = np.argsort(pairs.times, kind="stable")
        order = order[~np.isnan(self.labels[pairs.times[order]])]
        order = order[self.has_weather(pairs.times[order], pairs.origins[order])]
        return Pairs(pairs.origins[order], pairs.leads[order])


def find_excluded_rows(series: Series, column: str) -> np.ndarray:
    """Return a mask of the rows at which the `exclude` column, named `column`, is neither zero nor missing."""
    return np.nan_to_num(series.get_numeric_column(column)) != 0


def find_complete_rows(spec: FeatureSpec, inputs: dict[str, np.ndarray]) -> np.ndarray:
    """Return a mask of the rows at which no covariate is missing."""
    is_complete = np.ones(len(inputs[spec.target]), bool)
    for covariate in spec.covariates:
        if covariate.form != "holiday":
            is_complete &= ~np.isnan(inputs[covariate.column])
    return is_complete
