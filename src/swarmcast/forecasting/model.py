"""The fitted components of a forecaster, and the array computation that back-tests and live forecasts share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from swarmcast.data import Cleaner, Layout, Series
from swarmcast.data.series import match_name
from swarmcast.features.history import History
from swarmcast.features.spec import FeatureSpec
from swarmcast.features.table import FeatureTable
from swarmcast.forecasting.bias_correction import compute_bias_lags, compute_recent_bias
from swarmcast.forecasting.bounds import Bounds
from swarmcast.forecasting.dataset import find_excluded_rows
from swarmcast.forecasting.input_validation.training_stats import MAX_RANGE_MULTIPLE, TrainingStats
from swarmcast.forecasting.intervals.conformal import ConformalIntervals
from swarmcast.forecasting.intervals.distribution import QuantileDistribution
from swarmcast.forecasting.metadata import ModelMetadata
from swarmcast.forecasting.predictor import Predictor
from swarmcast.forecasting.self_check.adjustment import SelfCheck
from swarmcast.forecasting.self_check.hindcast import ForecastPaths, count_hindcast_rows, find_grid_origins
from swarmcast.forecasting.self_check.monitoring import Alert
from swarmcast.parallel.threads import map_in_threads


class CheckedForecast(NamedTuple):
    """Forecasts after the self-check."""

    values: np.ndarray
    """In the target's units, shape (n_origins, n_leads, 1 + n_quantiles)."""
    alerts: list[Alert | None]
    """One for each origin."""


@dataclass(frozen=True, kw_only=True, repr=False)
class ForecastModel:
    """A trained predictor with its prediction intervals and bounds. `Forecaster` documents the fields."""

    layout: Layout
    cleaner: Cleaner
    predictor: Predictor
    intervals: ConformalIntervals | QuantileDistribution
    bounds: Bounds
    stats: TrainingStats
    metadata: ModelMetadata
    bias_fraction: float = 0.0
    short_history_weight: float | None = None

    def __repr__(self) -> str:
        member_names = ", ".join(member.name for member in self.predictor.members if member.weight)
        spec = self.predictor.spec
        return f"Forecaster(target={spec.features.target!r}, horizon={spec.horizon}, models={member_names})"

    @property
    def feature_spec(self) -> FeatureSpec:
        """The definition of the features."""
        return self.predictor.spec.features

    @property
    def known_columns(self) -> list[str]:
        """The names of the future covariates that the data must contain."""
        covariates = self.feature_spec.covariates
        columns = (covariate.column for covariate in covariates if covariate.known and covariate.form != "holiday")
        return list(dict.fromkeys(columns))

    @property
    def lookback_rows(self) -> int:
        """The number of rows of history that a forecast can depend on."""
        hindcast_rows = count_hindcast_rows(self.feature_spec) if self._has_self_check else 0
        return hindcast_rows + self._max_bias_lag + self.feature_spec.lookback_rows + self.cleaner.lookback_rows + 1

    @property
    def column_names(self) -> list[str]:
        """The names of the value columns of a forecast: "forecast", then each quantile, such as "p10"."""
        return ["forecast", *map(format_quantile_name, self.intervals.quantiles)]

    def build_history(self, series: Series, inputs: Mapping[str, np.ndarray] | None = None) -> History:
        """Return the standardized history of `series`. `inputs` are its cleaned columns, if they are at hand."""
        inputs = self.cleaner.clean_inputs(series) if inputs is None else inputs
        return History(self.feature_spec, self.predictor.day_profiles, inputs, series.clock, series.weather)

    def mask_excluded_rows(self, series: Series) -> np.ndarray:
        """Return a mask of the rows that the `exclude` column marks. Live data may lack that column."""
        exclude_column = match_name(self.metadata.settings.get("exclude") or "", series.columns)
        return find_excluded_rows(series, exclude_column) if exclude_column else np.zeros(len(series), bool)

    def forecast(
        self,
        series: Series,
        history: History,
        origins: np.ndarray,
        jobs: int = 1,
        *,
        detect_invalid_origins: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> CheckedForecast:
        """Forecast from the sorted `origins` of `series`, and apply the self-check.

        `history` is that of `series`. `detect_invalid_origins` returns a mask of the origins to omit from the hindcast.
        """
        hindcast_origins = self._find_hindcast_origins(history, origins)
        if detect_invalid_origins and len(hindcast_origins):
            hindcast_origins = hindcast_origins[~detect_invalid_origins(hindcast_origins)]
        all_origins = np.union1d(hindcast_origins, origins)
        table = FeatureTable(history, int(all_origins[0]) - self._max_bias_lag)
        paths = self._predict_paths(table, all_origins, jobs)
        alerts: list[Alert | None] = [None] * len(origins)
        if len(hindcast_origins):
            self_check = SelfCheck(
                history=history,
                leads=self.predictor.spec.leads,
                quantiles=self.intervals.quantiles,
                covariate_ranges={name: (limits.low, limits.high) for name, limits in self.stats.ranges.items()},
                prior_weight=self.short_history_weight,
            )
            hindcast_paths = paths.take(all_origins.searchsorted(hindcast_origins))
            residuals = self_check.collect_residuals(hindcast_paths, hindcast_origins, self._get_valid_target(series))
            if len(all_origins) > len(origins):
                paths = paths.take(all_origins.searchsorted(origins))
            alerts = self_check.adjust_paths(paths, origins, residuals)
        point = paths.point[..., None]
        values = np.concatenate([point, point + paths.offsets], axis=2)
        return CheckedForecast(values.clip(paths.lower_bound[..., None], paths.upper_bound[..., None]), alerts)

    def _predict_paths(self, table: FeatureTable, origins: np.ndarray, jobs: int) -> ForecastPaths:
        """Return the forecasts of the fitted model, before the self-check."""

        def predict_chunk(chunk_origins: np.ndarray) -> tuple[np.ndarray, ...]:
            path = self.predictor.predict_path(table, chunk_origins)
            return path.point, self.intervals.compute_offsets(path), self.intervals.compute_expected_error(path)

        chunks = map_in_threads(predict_chunk, self.predictor.split_origins(origins), jobs)
        point, offsets, expected_error = (np.concatenate(arrays, dtype=float) for arrays in zip(*chunks, strict=True))
        if self.bias_fraction:
            point += self.bias_fraction * compute_recent_bias(self.predictor, table, origins)
        conversion = table.history.day_profiles.conversion
        if table.history.weather and conversion and conversion.lead_skill and self.short_history_weight is not None:
            offsets = conversion.lead_skill.widen_offsets(
                offsets,
                point=point,
                table=table.history.weather,
                origins=origins,
                leads=self.predictor.spec.leads,
                quantiles=self.intervals.quantiles,
            )
        point = table.history.to_original_units(point)
        lower_bound, upper_bound = self.bounds.compute_limits(table.history, origins, self.predictor.spec.leads)
        if self.intervals.surrounds_forecast:
            point = np.clip(point, lower_bound, upper_bound)
        std = self.feature_spec.standardizer.std
        return ForecastPaths(point, std * offsets, std * expected_error, lower_bound, upper_bound)

    def _find_hindcast_origins(self, history: History, origins: np.ndarray) -> np.ndarray:
        """Return the grid origins that precede `origins`, were not trained on, and had the inputs that they need."""
        spec = self.feature_spec
        if not self._has_self_check:
            return origins[:0]
        training_end = history.clock.find_row(self.metadata.training_range.end)
        first_row = max(training_end, origins[0] - count_hindcast_rows(spec))
        if first_row >= origins[-1]:
            return origins[:0]
        grid = find_grid_origins(history, len(self.predictor.spec.leads))
        grid = grid[(grid >= first_row) & (grid < origins[-1])]
        is_complete = self.stats.has_enough_history(spec, history.target.values, grid)
        for covariate, signal in zip(spec.covariates, history.covariates, strict=True):
            if covariate.known and covariate.form == "value":
                is_complete &= ~np.isnan(signal.get_values(grid))
        if history.weather:
            is_complete &= history.weather.find_entries(grid + self.predictor.spec.leads[0], grid) >= 0
        return grid[is_complete]

    def _get_valid_target(self, series: Series) -> np.ndarray:
        """Return the measured target, with NaN at the rows that were known to be faulty or excluded at the time."""
        name = self.feature_spec.target
        measured = series.get_numeric_column(name)
        is_invalid = self.cleaner.flag_faults(series, name, non_causal=False) > 0
        is_invalid |= self.stats.ranges[name].is_out_of_range(measured, MAX_RANGE_MULTIPLE)
        is_invalid |= self.mask_excluded_rows(series)
        return np.where(is_invalid, np.nan, measured)

    @property
    def _has_self_check(self) -> bool:
        """At horizon 0 no measurements are read, and without timestamps the training rows cannot be told apart."""
        return bool(self.feature_spec.max_lead) and self.layout.clock.has_timestamps

    @property
    def _max_bias_lag(self) -> int:
        return int(compute_bias_lags(self.feature_spec)[-1]) if self.bias_fraction else 0


def format_quantile_name(quantile: float) -> str:
    """Return the column name of a quantile level, such as "p10" for 0.1."""
    return f"p{100 * quantile:g}"
