"""Calibration of the prediction intervals and the bias correction on out-of-fold errors."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from swarmcast.errors import InputError
from swarmcast.evaluation.splits import TimeFold
from swarmcast.features.day_profiles import DayProfiles
from swarmcast.features.table import FeatureTable
from swarmcast.forecasting.ensemble.members import sample_rows
from swarmcast.forecasting.intervals.conformal import ConformalIntervals, fit_conformal_intervals
from swarmcast.forecasting.intervals.distribution import QuantileDistribution, fit_quantile_distribution
from swarmcast.forecasting.predictor import PointForecast, Predictor
from swarmcast.parallel.threads import map_in_threads
from swarmcast.training.task import ForecastTask
from swarmcast.training.tuning_set import TuningSet
from swarmcast.training.validation import ValidationForecasts, compute_validation_scores, forecast_out_of_fold

CALIBRATION_PAIR_COUNT = 36_000  # More give more stable intervals, and are slower.
MIN_ORIGINS_PER_FOLD = 150
FINAL_ERROR_RATIO = 0.96  # Error of the final ensemble over that of the smaller fold models, for seasonal series.
SEASONAL_SKEW_FRACTION = 0.5  # Of the fitted skew, which for seasonal series depends on a few anomalous days.


class Calibration(NamedTuple):
    """The calibrated fields of a `Selection`."""

    interval_model: ConformalIntervals | QuantileDistribution
    day_profiles: DayProfiles
    bias_fraction: float
    validation_scores: dict[str, Any]


def calibrate_intervals(tuning_set: TuningSet, predictors: list[Predictor], jobs: int) -> Calibration:
    """Fit the interval model and the bias fraction on out-of-fold forecasts of all leads, and score those forecasts."""
    task = tuning_set.primary_task
    settings = task.settings
    spec = predictors[0].spec
    series_forecasts = _forecast_all_series(tuning_set, predictors, jobs)
    # The interval model is fitted on alternate blocks of time, so the series of a pool are interleaved by timestamp.
    ticks = np.concatenate([forecasts.history.clock.get_ticks(forecasts.origins) for forecasts in series_forecasts])
    order = np.argsort(ticks, kind="stable")

    def stack_series(get_values: Callable[[ValidationForecasts], np.ndarray]) -> np.ndarray:
        return np.concatenate([get_values(forecasts) for forecasts in series_forecasts])[order]

    def stack_in_score_units(get_values: Callable[[ValidationForecasts], np.ndarray]) -> np.ndarray:
        return stack_series(lambda forecasts: get_values(forecasts) / forecasts.history.spec.score_unit)

    actual = stack_in_score_units(lambda forecasts: forecasts.actual)
    is_scored = ~np.isnan(actual)

    def score_bias_fraction(fraction: float) -> float:
        forecast = stack_in_score_units(lambda forecasts: forecasts.compute_unclipped_forecast(fraction))
        return float(task.metric_spec.metric(actual[is_scored], forecast[is_scored]))

    bias_fraction = 0.0
    if settings.correct_bias and spec.horizon:
        bias_fraction = min(np.linspace(0, 1, 11).tolist(), key=score_bias_fraction)
    point_fields = zip(*(forecasts.point_forecast for forecasts in series_forecasts), strict=True)
    point_forecast = PointForecast(*(np.concatenate(arrays)[order] for arrays in point_fields))
    errors = stack_series(lambda forecasts: forecasts.compute_errors(bias_fraction))

    interval_model: ConformalIntervals | QuantileDistribution
    if predictors[0].has_distribution:
        distances = stack_series(lambda forecasts: forecasts.compute_bound_distances(bias_fraction))
        bound_distances = (distances[..., 0], distances[..., 1])
        interval_model = fit_quantile_distribution(point_forecast, errors, bound_distances, list(settings.quantiles))
    else:
        is_median = spec.loss == "absolute" and spec.emphasis == "none"
        in_sample = _forecast_in_sample(tuning_set, predictors[0], bias_fraction, jobs)
        interval_model = fit_conformal_intervals(
            point_forecast, errors, settings.quantiles, is_median, settings.seed, jobs, in_sample
        )
        if spec.features.seasonal and is_median and interval_model.networks:
            scale_factor = FINAL_ERROR_RATIO if settings.model == "auto" else 1
            interval_model = replace(interval_model, skew_fraction=SEASONAL_SKEW_FRACTION).scale_width(scale_factor)
    forecast = stack_in_score_units(lambda forecasts: forecasts.compute_forecast(bias_fraction))
    scores = compute_validation_scores(task, actual, forecast)
    return Calibration(interval_model, series_forecasts[0].interval_profiles, bias_fraction, scores)


def _forecast_all_series(tuning_set: TuningSet, predictors: list[Predictor], jobs: int) -> list[ValidationForecasts]:
    """Return the out-of-fold forecasts of each series that has validation origins."""
    series_count = len(tuning_set.tasks)
    origins_per_fold = CALIBRATION_PAIR_COUNT // len(predictors[0].spec.leads) // len(predictors)
    max_origins = -(-max(origins_per_fold, MIN_ORIGINS_PER_FOLD) // series_count)
    series_jobs = jobs if series_count == 1 else 1

    def forecast_series(item: tuple[ForecastTask, FeatureTable]) -> ValidationForecasts | None:
        return forecast_out_of_fold(*item, predictors, lambda rows: sample_rows(rows, max_origins), jobs=series_jobs)

    results = map_in_threads(forecast_series, zip(tuning_set.tasks, tuning_set.tables, strict=True), jobs)
    series_forecasts = [forecasts for forecasts in results if forecasts]
    if not series_forecasts:
        raise InputError("The validation period is shorter than the horizon. Provide more data, or set fewer `folds`.")
    return series_forecasts


def _forecast_in_sample(
    tuning_set: TuningSet, predictor: Predictor, bias_fraction: float, jobs: int
) -> tuple[PointForecast, np.ndarray] | None:
    """Return the first fold predictor's forecasts and errors on its training rows, which cover more seasons.

    Only an ensemble on rich features is regularized enough for in-sample errors to resemble out-of-sample errors.
    """
    task = tuning_set.primary_task
    if task.settings.model != "auto" or not predictor.spec.features.is_rich or len(tuning_set.tasks) > 1:
        return None
    fold = task.folds[0]
    max_origins = CALIBRATION_PAIR_COUNT // len(predictor.spec.leads)
    forecasts = forecast_out_of_fold(
        replace(task, folds=[TimeFold(fold.training_start, fold.training_start, fold.start)]),
        tuning_set.tables[0],
        [predictor],
        lambda origins: sample_rows(origins, max_origins),
        jobs=jobs,
        profile_row_count=fold.start,
    )
    return (forecasts.point_forecast, forecasts.compute_errors(bias_fraction)) if forecasts else None
