"""Weather forecasts on a series' clock, indexed by valid time and by the arrival of each run."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from swarmcast.data.clock import HOUR_US
from swarmcast.data.options import Layout

ALWAYS_AVAILABLE = -(2**40)  # the arrival of a file's only run, which is available at every origin


@dataclass(frozen=True)
class AccumulationWindow:
    """Period that a running mean or a total covers, up to each row's time. Durations are in microseconds."""

    is_mean: bool = False
    period: int = 0
    """Interval between resets. With 0, the window spans the run."""
    run_interval: int = 1
    """A run starts at its issue time, rounded down to a multiple of this."""
    phase: int | None = None
    """An instant at which the window resets, if that is not the start of the run."""
    resolution: float | None = None
    """The rounding of a column that is never negative."""


@dataclass(frozen=True)
class WeatherFormat:
    """Record of how a weather file was read. A model stores it, so that `predict` needs no weather options."""

    layout: Layout
    """The keys of its `sentinels` are the columns that were read."""
    issue_column: str | None = None
    lead_column: str | None = None
    delay: int | None = 0
    """In microseconds. None, before the file is read, infers it from the name of `issue_column`."""
    reset_times: dict[str, list[int]] = field(default_factory=dict)
    """By column, the times of day at which its total resets. It also resets with each run."""
    direction_columns: list[str] = field(default_factory=list)
    flag_columns: list[str] = field(default_factory=list)
    lead_unit: int = HOUR_US
    """Unit of numeric leads, in microseconds."""
    naive_zone: str | None = None
    """Time zone of the naive issue times or valid times, where only the other column states a zone."""
    windows: dict[str, AccumulationWindow] = field(default_factory=dict)
    interval_labels: dict[str, str] = field(default_factory=dict)
    """By column, "start" or "end": the end of its interval that a timestamp labels, unless the header states it."""
    target_interval_label: str | None = None
    """The inferred interval label of measurements that state none."""
    sensor_id: str | None = None
    """The only id in a file that serves a whole fleet."""


@dataclass(frozen=True, eq=False)
class Weather:
    """Forecast values with one entry for each valid time of each run, sorted by valid time and then by run.

    Times are steps from the clock's origin: a series' row plus its `clock.first_step`.
    """

    steps: np.ndarray
    run_indices: np.ndarray
    columns: dict[str, np.ndarray]
    available_steps: np.ndarray
    """By run, ascending: the step at which it became available."""
    arrival_origins: np.ndarray
    """By run: the first origin that may use it. It differs from `available_steps` only where measurements are late."""
    format: WeatherFormat
    label: str
    metadata: dict[str, Any] = field(default_factory=dict)
    sites: dict[str, Weather] = field(default_factory=dict)
    """The weather of the other series of a fleet."""
    arrival_ticks: np.ndarray = field(default_factory=lambda: np.array([ALWAYS_AVAILABLE]))
    """By run: the exact time at which it became available, on the scale of `Clock.get_ticks`."""
    cache: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def has_runs(self) -> bool:
        """Whether the file has issue times."""
        return self.format.issue_column is not None

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.steps * len(self.available_steps) + self.run_indices

    def find_latest_entries(self, steps: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return the entry for each of `steps` from the latest run that covers it and had arrived at its origin.

        The entry is -1 if there is no such run.
        """
        return self.find_entries(steps, self.arrival_origins.searchsorted(origins, "right") - 1)

    def has_forecast(self, steps: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return whether a run that had arrived at each of `origins` covers the corresponding step."""
        return self.find_latest_entries(steps, origins) >= 0

    def find_entries(self, steps: np.ndarray, last_runs: np.ndarray) -> np.ndarray:
        """Return the entry for each of `steps` from the latest covering run up to `last_runs`, or -1."""
        entries = self._keys.searchsorted(steps * len(self.available_steps) + last_runs, "right") - 1
        return np.where((entries >= 0) & (self.steps[entries] == steps), entries, -1) if len(self.steps) else entries

    def slice_steps(self, start: int, stop: int) -> Weather:
        """Return the entries whose step lies in [`start`, `stop`)."""
        entries = slice(*self.steps.searchsorted([start, stop]))
        columns = {name: values[entries] for name, values in self.columns.items()}
        sites = {name: site.slice_steps(start, stop) for name, site in self.sites.items()}
        return replace(
            self, steps=self.steps[entries], run_indices=self.run_indices[entries], columns=columns, sites=sites
        )

    def hide_runs_after_step(self, step: int) -> Weather:
        """Return the weather as if no run had arrived after `step`."""
        sites = {name: site.hide_runs_after_step(step) for name, site in self.sites.items()}
        return replace(
            self,
            arrival_origins=np.where(self.available_steps <= step, self.arrival_origins, -ALWAYS_AVAILABLE),
            sites=sites,
        )

    def hide_runs_after_tick(self, tick: int) -> Weather:
        """Return the weather as if no run had arrived after the time `tick`."""
        if not self.has_runs:
            return self
        sites = {name: site.hide_runs_after_tick(tick) for name, site in self.sites.items()}
        issued, arrivals = np.where(
            self.arrival_ticks <= tick, [self.available_steps, self.arrival_origins], -ALWAYS_AVAILABLE
        )
        return replace(self, available_steps=issued, arrival_origins=arrivals, sites=sites)

    def select_runs_at_issue(self, step: int, origin: int) -> Weather:
        """Return the weather for a forecast from `origin` that is issued at `step`, with the runs available by then."""
        arrivals = np.where(
            self.available_steps <= step,
            np.minimum(self.available_steps, origin),
            np.maximum(self.available_steps, origin + 1),
        )
        sites = {name: site.select_runs_at_issue(step, origin) for name, site in self.sites.items()}
        return replace(self, arrival_origins=arrivals, sites=sites)

    def shift_steps(self, step_count: int) -> Weather:
        """Return the weather with all valid times and arrivals `step_count` steps later."""
        sites = {name: site.shift_steps(step_count) for name, site in self.sites.items()}
        return replace(
            self,
            sites=sites,
            steps=self.steps + step_count,
            available_steps=self.available_steps + step_count,
            arrival_origins=self.arrival_origins + step_count,
        )
