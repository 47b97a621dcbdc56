"""Application of the checks in `evaluation.diagnoses` to a run."""

from collections.abc import Iterator

import numpy as np

from swarmcast.evaluation.backtest import Backtest
from swarmcast.evaluation.breakdown import ScoredPoints
from swarmcast.evaluation.diagnoses import Diagnosis, forecast, leaks, search, target
from swarmcast.evaluation.metrics import compute_mae
from swarmcast.forecasting.ensemble.members import sample_rows
from swarmcast.forecasting.naive import compute_naive_forecasts
from swarmcast.training.selection import Selection
from swarmcast.training.task import ForecastTask

MIN_MEMBER_WEIGHT = 0.5  # A better search for a member with less weight would barely change the ensemble.
NAIVE_ORIGIN_COUNT = 1000  # For the naive forecast's validation MAE. More are more stable, and slower.


def diagnose_run(
    task: ForecastTask, selection: Selection, backtest: Backtest, points: ScoredPoints, *, test_mae: float
) -> list[Diagnosis]:
    """Return the diagnoses, the most serious first. A diagnosis of several searches is reported for the first only."""
    diagnoses = [_check_target(task), *_check_leaks(task), *_check_forecasts(task, backtest, points)]
    if selection.validation_scores:  # A pooled series may begin after the validation period.
        model_errors = (selection.validation_scores["mae"], test_mae)
        diagnoses.append(_compare_with_validation(task, backtest, points, model_errors))
    diagnoses.append(forecast.detect_miscalibrated_interval(backtest))
    search_diagnoses = [diagnosis for diagnosis in _check_searches(task, selection) if diagnosis]
    first_by_name = {diagnosis.name: diagnosis for diagnosis in reversed(search_diagnoses)}
    return [*filter(None, diagnoses), *reversed(first_by_name.values())]


def _check_target(task: ForecastTask) -> Diagnosis | None:
    is_time_ordered = (
        task.spec.horizon or task.training_data.clock.has_timestamps
    )  # A table of samples may be sorted by its target.
    return target.detect_running_total(task.settings.target, task.measurements.measured) if is_time_ordered else None


def _check_leaks(task: ForecastTask) -> Iterator[Diagnosis | None]:
    training_target = task.measurements.measured[: task.split_row]
    for name in task.known_columns:
        values = task.measurements.series.columns[name][: task.split_row]
        yield leaks.detect_target_copy(name, values, training_target, task.spec.features.max_lead)


def _check_forecasts(task: ForecastTask, backtest: Backtest, points: ScoredPoints) -> list[Diagnosis | None]:
    features = task.spec.features
    if constant_diagnosis := forecast.detect_constant_forecast(points):
        return [constant_diagnosis]  # A constant forecast explains every other pattern in the errors.
    has_daily_cycle = features.cycle and features.cycle.daily
    return [
        forecast.detect_persistence_forecast(points),
        forecast.detect_oscillation(backtest),
        forecast.detect_bias(points),
        forecast.detect_underestimated_peaks(points),
        forecast.detect_error_cycle(points, features.kind == "window") if has_daily_cycle else None,
    ]


def _compare_with_validation(
    task: ForecastTask, backtest: Backtest, points: ScoredPoints, model_errors: tuple[float, float]
) -> Diagnosis | None:
    """Compare the model's (validation MAE, test MAE) with those of the best naive forecast."""
    baseline_name = backtest.best_baseline
    features = task.spec.features
    leads = task.spec.leads
    origins = sample_rows(
        task.training_data.find_origins(features, task.folds[0].start, task.split_row), NAIVE_ORIGIN_COUNT
    )
    training_target = task.measurements.valid_target[: task.split_row]
    naive_forecast = compute_naive_forecasts(training_target, origins, leads, features.cycle)[baseline_name]
    actual = task.training_data.labels[origins[:, None] + leads]
    is_scored = ~np.isnan(actual)
    validation_mae = float(compute_mae(actual[is_scored], naive_forecast[is_scored]))
    naive_errors = (validation_mae, backtest.baseline_scores[baseline_name]["mae"] or 0)
    return forecast.detect_generalization_gap(model_errors, naive_errors, float(points.actual.std()))


def _check_searches(task: ForecastTask, selection: Selection) -> Iterator[Diagnosis | None]:
    settings = task.settings
    if settings.second_metric:
        return  # The search covers the Pareto front, and does not converge to one best value.
    for best_search in selection.best_searches:
        if selection.ensemble_weights.get(best_search.preset_name, 0) < MIN_MEMBER_WEIGHT:
            continue
        result = best_search.result
        label = best_search.label.removesuffix(", round 2")
        # The range of "lags" is set by the data, not by `param`.
        yield from (search.detect_optimum_on_bound(result, label, name) for name in result.space if name != "lags")
        if settings.optimizer != "grid":
            yield search.detect_late_improvement(result, label) or search.detect_stagnation(result, label)
            if not settings.patience:  # Early stopping gives the restarts unequal numbers of trials.
                yield search.detect_seed_disagreement(search.compute_restart_minima(result, settings.restarts), label)
