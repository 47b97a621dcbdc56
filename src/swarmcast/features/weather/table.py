"""Weather features for (target row, origin) pairs. An entry is one run's forecast for one time."""

import numpy as np

from swarmcast.data import Clock
from swarmcast.data.weather_forecasts import Weather
from swarmcast.features.calendar import DAY
from swarmcast.features.columns import Column
from swarmcast.features.signal import fill_nan
from swarmcast.features.weather.variables import WeatherSpec, compute_variable_values, get_entry_seconds

CONTEXT_HOURS = 12  # On each side, because weather forecasts have timing errors. More smooth more, and cost memory.
HOUR_OFFSETS = (-3, -2, -1, 1, 2, 3)  # Individual features of the primary variable.

type WeatherFeatures = dict[Column, np.ndarray]
"""Feature values by variable name and statistic."""


def get_steps_per_hour(clock: Clock) -> int:
    """Return the number of steps in an hour, at least 1."""
    return max(1, round(3600 / (clock.step_seconds or 3600)))


class WeatherTable:
    """Standardized weather `values`, shape (n_variables, n_entries + 1). The last entry, index -1, is missing."""

    def __init__(self, spec: WeatherSpec, weather: Weather, clock: Clock) -> None:
        self.spec = spec
        self.weather = weather
        self.clock = clock
        self._steps_per_hour = get_steps_per_hour(clock)
        # Tuning, validation and the final fit all read the same arrays.
        if (cached := weather.cache.get("table")) is None or cached[0] != spec:
            cached = weather.cache["table"] = (spec, *self._build_arrays())
        self.values: np.ndarray = cached[1]
        self._context_entries: np.ndarray = cached[2]
        self._seconds: np.ndarray = cached[3]

    def _build_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the standardized variables, the entries in the hours around each entry, and each entry's time."""
        spec = self.spec
        weather = self.weather
        seconds = get_entry_seconds(weather, self.clock)
        entry_count = len(weather.steps)
        values = np.full((len(spec.variables), entry_count + 1), np.nan, np.float32)
        for row, variable in zip(values, spec.variables, strict=True):
            raw_values = compute_variable_values(variable, weather, seconds=seconds, clock=self.clock, sun=spec.sun)
            row[:-1] = variable.standardizer.transform(raw_values)
        context = np.full((entry_count + 1, 2 * CONTEXT_HOURS + 1), -1, np.int32)
        context[:-1, CONTEXT_HOURS] = np.arange(entry_count)
        for sign in (-1, 1):
            for hours in range(1, CONTEXT_HOURS + 1):
                # Only the entry's run and earlier runs are read. Beyond their range, the nearest hour is repeated.
                entries = weather.find_entries(weather.steps + sign * hours * self._steps_per_hour, weather.run_indices)
                nearer_entries = context[:-1, CONTEXT_HOURS + sign * (hours - 1)]
                context[:-1, CONTEXT_HOURS + sign * hours] = np.where(entries >= 0, entries, nearer_entries)
        return values, context, np.append(seconds, 0)

    def find_entries(self, rows: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return the newest entry for each of `rows` that had arrived by its origin, or -1."""
        return self.weather.find_latest_entries(rows + self.clock.first_step, origins + self.clock.first_step)

    def get_leads(self, entries: np.ndarray) -> np.ndarray:
        """Return the steps from each entry's issue time to its valid time, or 0 for a missing entry."""
        return np.where(
            entries >= 0,
            self.weather.steps[entries] - self.weather.available_steps[self.weather.run_indices[entries]],
            0,
        )

    def compute_features(self, entries: np.ndarray, max_offsets: np.ndarray | None = None) -> WeatherFeatures:
        """Return the features of `entries`.

        A file without runs may end with the horizon, so it is read at most `max_offsets` rows after each entry.
        """
        context = self._context_entries[entries]
        if max_offsets is not None and not self.weather.has_runs:
            last_columns = CONTEXT_HOURS + np.clip(max_offsets // self._steps_per_hour, 0, CONTEXT_HOURS)[:, None]
            context = np.take_along_axis(context, np.minimum(np.arange(context.shape[1]), last_columns), axis=1)
        features: WeatherFeatures = {}
        for variable, values in zip(self.spec.variables, self.values, strict=True):
            value = values[entries]
            columns = {"forecast": value}
            if hours := variable.context_hours:
                window = fill_nan(values[context[:, CONTEXT_HOURS - hours : CONTEXT_HOURS + hours + 1]], value[:, None])
                offsets = HOUR_OFFSETS if hours == CONTEXT_HOURS else (-1, 1) if variable.site is None else ()
                columns |= {f"{offset:+} h": window[:, hours + offset] for offset in offsets}
                for radius in (3, 6, 12):
                    if radius <= hours:
                        columns[f"mean of {2 * radius + 1} h"] = window[:, hours - radius : hours + radius + 1].mean(1)
                if hours == CONTEXT_HOURS:
                    columns["scatter over 7 h"] = window[:, hours - 3 : hours + 4].std(1)
                    columns |= self._compute_previous_run_features(values, entries)
            features |= {(variable.name, name): column for name, column in columns.items()}
        if self.weather.has_runs:
            features["weather", "log lead"] = np.log1p(np.maximum(self.get_leads(entries), 0), dtype=np.float32)
        if sun := self.spec.sun:
            seconds = self._seconds[entries]
            noon_seconds = seconds // DAY * DAY + sun.noon
            features["weather", "clear sky"] = sun.compute_clear_sky(seconds).astype(np.float32)
            features["weather", "clear sky at noon"] = sun.compute_clear_sky(noon_seconds).astype(np.float32)
        return features

    def _compute_previous_run_features(self, values: np.ndarray, entries: np.ndarray) -> dict[str, np.ndarray]:
        """Return the two previous runs' values for the same time, and the total absolute change between runs."""
        if not self.weather.has_runs:
            return {}
        steps = self.weather.steps
        run_values = [values[entries]]
        for run_lag in (1, 2):
            previous_entries = np.maximum(entries - run_lag, 0)
            same_time_mask = (entries >= run_lag) & (steps[previous_entries] == steps[entries])
            run_values.append(fill_nan(np.where(same_time_mask, values[previous_entries], np.nan), run_values[-1]))
        change = np.abs(run_values[0] - run_values[1]) + np.abs(run_values[1] - run_values[2])
        return {"run before": run_values[1], "two runs before": run_values[2], "change between runs": change}
