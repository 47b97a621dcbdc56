"""Out-of-fold forecasts of one series, each by the predictor that was trained before its fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from swarmcast.evaluation.metrics import compute_point_scores
from swarmcast.features.calendar import GOLDEN_RATIO_FRACTION
from swarmcast.features.day_profiles import DayProfiles
from swarmcast.features.history import History
from swarmcast.features.table import FeatureTable
from swarmcast.forecasting.angles import unwrap_angles
from swarmcast.forecasting.bias_correction import compute_recent_bias
from swarmcast.forecasting.intervals.conformal import ConformalIntervals
from swarmcast.forecasting.intervals.distribution import QuantileDistribution
from swarmcast.forecasting.predictor import PointForecast, Predictor
from swarmcast.parallel.threads import map_in_threads
from swarmcast.training.task import ForecastTask

# Day profiles from this many cycles are stable. A higher value costs a second feature table on longer series.
MIN_PROFILE_CYCLES = 28
# The validation sample of each series of a fleet. More calibrates its intervals and the total's better, and is slower.
FLEET_PAIR_COUNT = 3_000
MIN_FLEET_ORIGINS = 20


@dataclass(frozen=True, kw_only=True)
class ValidationForecasts:
    """Out-of-fold forecasts. The methods correct the fraction `bias_fraction` of the recent bias.

    Attributes
    ----------
    history : History
        The inputs of the features.
    interval_profiles : DayProfiles
        The day profiles from which the interval features were computed.
    origins : ndarray of shape (n_origins,)
        Rows at which the forecasts are issued.
    point_forecast : PointForecast
        Standardized forecasts, with their scale and interval features.
    bias : ndarray of shape (n_origins, n_leads)
        Standardized recent bias.
    actual, lower_bound, upper_bound : ndarray of shape (n_origins, n_leads)
        Labels and forecast bounds, in the user's units.
    """

    history: History
    interval_profiles: DayProfiles
    origins: np.ndarray
    point_forecast: PointForecast
    bias: np.ndarray
    actual: np.ndarray
    lower_bound: np.ndarray
    upper_bound: np.ndarray

    @property
    def target_scale(self) -> float:
        """The size of one standardized unit, in the user's units."""
        return self.history.spec.standardizer.std

    @property
    def has_labels(self) -> bool:
        """Whether any forecast can be scored."""
        return not np.isnan(self.actual).all()

    def compute_unclipped_forecast(self, bias_fraction: float) -> np.ndarray:
        """Return the forecasts in the user's units."""
        return self.history.to_original_units(self.point_forecast.point + bias_fraction * self.bias)

    def compute_forecast(self, bias_fraction: float) -> np.ndarray:
        """Return the forecasts in the user's units, clipped to the bounds."""
        return np.clip(self.compute_unclipped_forecast(bias_fraction), self.lower_bound, self.upper_bound)

    def compute_errors(self, bias_fraction: float) -> np.ndarray:
        """Return the standardized errors, with NaN where the two bounds are equal, as at night."""
        errors = (self.actual - self.compute_forecast(bias_fraction)) / self.target_scale
        return np.where(self.lower_bound < self.upper_bound, errors, np.nan)

    def compute_bound_distances(self, bias_fraction: float) -> np.ndarray:
        """Return the signed standardized distances to both bounds, shape (n_origins, n_leads, 2)."""
        bounds = np.stack([self.lower_bound, self.upper_bound], axis=2)
        return (bounds - self.compute_forecast(bias_fraction)[..., None]) / self.target_scale

    def compute_quantile_offsets(
        self, interval_model: ConformalIntervals | QuantileDistribution, bias_fraction: float
    ) -> np.ndarray:
        """Return the standardized offsets within the bounds, shape (n_origins, n_leads, n_quantiles)."""
        distances = self.compute_bound_distances(bias_fraction)
        return np.clip(interval_model.compute_offsets(self.point_forecast), distances[..., :1], distances[..., 1:])


def forecast_out_of_fold(
    task: ForecastTask,
    table: FeatureTable,
    predictors: Sequence[Predictor],
    select_origins: Callable[[np.ndarray], np.ndarray],
    *,
    jobs: int = 1,
    profile_row_count: int | None = None,
) -> ValidationForecasts | None:
    """Forecast from the origins that `select_origins` keeps of each fold. Return None if it keeps none.

    `predictors` has one predictor per fold. `profile_row_count` is the number of rows that the day profiles of `table`
    were fitted on, by default those before the first fold.
    """
    features = table.spec
    leads = predictors[0].spec.leads
    data = task.training_data
    batches = [
        (predictor, origins)
        for predictor, fold in zip(predictors, task.folds, strict=True)
        for origins in predictor.split_origins(select_origins(data.find_origins(features, fold.start, fold.stop)))
    ]
    if not batches:
        return None
    # Day profiles from a few days greatly underestimate the residual scale, to which the intervals are proportional.
    has_unstable_profiles = (
        features.seasonal
        and not predictors[0].has_distribution
        and (profile_row_count or task.folds[0].start) < MIN_PROFILE_CYCLES * features.trailing_steps
    )
    interval_table = data.build_table(features) if has_unstable_profiles else table

    def forecast_batch(batch: tuple[Predictor, np.ndarray]) -> PointForecast:
        predictor, origins = batch
        forecast = predictor.predict_path(table, origins)
        if interval_table is table:
            return forecast
        return predictor.predict_path(interval_table, origins)._replace(point=forecast.point)

    batch_forecasts = map_in_threads(forecast_batch, batches, jobs)
    point_forecast = PointForecast(*map(np.concatenate, zip(*batch_forecasts, strict=True)))
    origins = np.concatenate([batch_origins for _, batch_origins in batches])
    target_rows = origins[:, None] + leads
    actual = np.where(data.has_weather(target_rows, origins[:, None]), data.labels[target_rows], np.nan)
    if features.circular:
        actual = unwrap_angles(actual, table.history.to_original_units(point_forecast.point))
    if task.settings.correct_bias and features.max_lead:
        bias = np.concatenate(
            map_in_threads(lambda batch: compute_recent_bias(batch[0], table, batch[1]), batches, jobs)
        )
    else:
        bias = np.zeros(point_forecast.point.shape)
    lower_bound, upper_bound = task.fit_bounds(table.history, data.labels).compute_limits(table.history, origins, leads)
    return ValidationForecasts(
        history=table.history,
        interval_profiles=interval_table.history.day_profiles,
        origins=origins,
        point_forecast=point_forecast,
        bias=bias,
        actual=actual,
        lower_bound=lower_bound,
        upper_bound=upper_bound,
    )


def forecast_at_common_origins(
    task: ForecastTask, table: FeatureTable, predictors: Sequence[Predictor]
) -> ValidationForecasts | None:
    """Forecast from origins that are sampled by timestamp alone, so that the series of a fleet share them."""
    clock = task.training_data.clock
    max_count = max(FLEET_PAIR_COUNT // len(predictors[0].spec.leads) // len(predictors), MIN_FLEET_ORIGINS)

    def select_origins(origins: np.ndarray) -> np.ndarray:
        priorities = clock.get_ticks(origins) // clock.step * GOLDEN_RATIO_FRACTION % 1
        return np.sort(origins[np.argsort(priorities)[:max_count]])

    return forecast_out_of_fold(task, table, predictors, select_origins)


def compute_validation_scores(task: ForecastTask, actual: np.ndarray, forecast: np.ndarray) -> dict[str, Any]:
    """Return the task's metric as "value", and the point metrics, over the entries where `actual` is not NaN."""
    is_scored = ~np.isnan(actual)
    actual = actual[is_scored]
    forecast = forecast[is_scored]
    value = float(task.metric_spec.metric(actual, forecast))
    return {"value": value, **compute_point_scores(actual, forecast, task.mase_scale)}
