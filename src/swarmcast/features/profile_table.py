"""Cached access to a history's profiles, restricted to the cycles that were measured by each origin."""

import threading
from collections.abc import Callable
from functools import cached_property

import numpy as np

from swarmcast.features.history import History
from swarmcast.features.profiles import Profile, Regressor, build_regressors, compute_profile
from swarmcast.features.signal import Signal, fill_nan
from swarmcast.features.spec import RESIDUAL_CYCLES, FeatureSpec
from swarmcast.models.row_blocks import RowIndexer

TIME_SHIFT_PENALTY = 0.003  # A squared standardized slope. The time shift of a flatter profile shrinks towards zero.


class ProfileTable:
    """The profiles of the rows from `first_row` on, computed on demand for each cycle lag."""

    def __init__(self, history: History, first_row: int) -> None:
        assert history.spec.cycle
        self.history = history
        self.first_row = first_row
        self.cycle = history.spec.cycle
        self._profiles: dict[int, Profile] = {}
        self._residuals: dict[str, Signal] = {}
        self._lock = threading.Lock()

    @property
    def latest(self) -> Profile:
        """The profile with a lag of one cycle."""
        return self._get_profile(1)

    @cached_property
    def regressors(self) -> list[Regressor]:
        """The terms of the local regression."""
        return build_regressors(self.history)

    def get_statistic(self, name: str, rows: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return the statistic `name` at `rows`, from the latest profile available at each of `origins`."""
        if self.history.spec.max_lead <= self.cycle.steps:
            return self.latest[name].get_values(rows)
        return self.map_profiles(lambda profile, indices: profile[name].get_values(rows[indices]), rows, origins)

    def map_profiles(
        self, function: Callable[[Profile, RowIndexer], np.ndarray], rows: np.ndarray, origins: np.ndarray
    ) -> np.ndarray:
        """Group the pairs by cycle lag, call `function(profile, indices)` per group, and restore the pairs' order."""
        if self.history.spec.max_lead <= self.cycle.steps or not len(rows):
            return function(self.latest, slice(None))
        cycle_lags = compute_cycle_lags(self.history, rows, origins)
        groups = {lag: np.flatnonzero(cycle_lags == lag) for lag in np.flatnonzero(np.bincount(cycle_lags)).tolist()}
        grouped_values = np.concatenate([function(self._get_profile(lag), indices) for lag, indices in groups.items()])
        values = np.empty_like(grouped_values)
        values[np.concatenate(list(groups.values()))] = grouped_values
        return values

    def get_residuals(self, name: str, observed: Signal | None = None) -> Signal:
        """Return `observed`, by default the target, minus the statistic `name` of the latest profile."""
        if name not in self._residuals:
            values = (observed or self.history.target).values[self.first_row :] - self.latest[name].values
            self._residuals[name] = Signal(values, self.first_row)
        return self._residuals[name]

    @cached_property
    def absolute_errors(self) -> Signal:
        """The absolute residuals of the local regression."""
        return Signal(np.abs(self.get_residuals("local fit").values), self.first_row)

    def predict_local_fit(self, rows: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return the local regression's prediction, with regressor offsets truncated at the last known row."""
        predictions = self.get_statistic("local fit", rows, origins)
        last_rows = self.history.get_last_known_rows(rows, origins)
        truncated = np.flatnonzero(rows + max(regressor.offset for regressor in self.regressors) > last_rows)
        if len(truncated):
            rows = rows[truncated]
            origins = origins[truncated]
            effects = self.get_statistic("slopes", rows, origins) * self.build_design_matrix(rows, last_rows[truncated])
            predictions[truncated] = self.get_statistic("level", rows, origins) + effects.sum(1)
        return predictions

    def build_design_matrix(self, rows: np.ndarray, last_rows: np.ndarray) -> np.ndarray:
        """Return the regressors at `rows`, shape (n_rows, n_regressors), reading no row after `last_rows`."""
        return np.column_stack([regressor.compute_values(rows, last_rows) for regressor in self.regressors])

    def estimate_time_shift(self, origins: np.ndarray, width: int) -> np.ndarray:
        """Estimate by least squares the steps by which the target led its profile in the last `width` rows."""
        products, squares = self._time_shift_moments
        return products.compute_trailing_mean(origins, width) / (
            squares.compute_trailing_mean(origins, width) + TIME_SHIFT_PENALTY
        )

    @cached_property
    def _time_shift_moments(self) -> tuple[Signal, Signal]:
        """The profile's slope times the residual, and the squared slope."""
        profile = self.latest["recent profile"]
        rows = np.arange(self.first_row, len(self.history))
        slope = fill_nan(profile.get_values(rows + 1) - profile.get_values(rows - 1), 0) / 2
        residuals = self.get_residuals("local fit").values
        return Signal(slope * residuals, self.first_row), Signal(slope * slope, self.first_row)

    def _get_profile(self, cycle_lag: int) -> Profile:
        if cycle_lag not in self._profiles:
            with self._lock:
                if cycle_lag not in self._profiles:
                    self._profiles[cycle_lag] = compute_profile(self.history, self.first_row, cycle_lag)
        return self._profiles[cycle_lag]


def compute_cycle_lags(history: History, rows: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """Return the number of cycles, at least 1, that takes each of `rows` back to its origin or earlier."""
    assert history.spec.cycle
    cycle_steps = history.spec.cycle.steps
    min_lags = np.maximum(-((origins - rows) // cycle_steps), 1)
    if history.spec.max_lead <= 7 * cycle_steps:
        return min_lags
    # Round up to 14, 28, 56 and so on. At such leads staleness barely matters, and a profile per lag would be slow.
    return np.where(min_lags <= 7, min_lags, 7 * 2 ** np.ceil(np.log2(min_lags / 7))).astype(int)


def get_profile_lookback(spec: FeatureSpec) -> int:
    """Return the number of rows before an origin at which its features read a profile."""
    cycle_steps = spec.cycle.steps if spec.cycle else 1
    # Beyond seven cycles, `compute_cycle_lags` rounds up to less than twice the minimum lag.
    rounding_rows = spec.max_lead if spec.max_lead > 7 * cycle_steps else 0
    return RESIDUAL_CYCLES * spec.trailing_steps + spec.trailing_steps // 4 + 3 + rounding_rows
