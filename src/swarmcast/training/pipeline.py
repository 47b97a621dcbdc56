"""The training sequence of a single series, of each separate model of a fleet, and of a pool.

`fit_group` selects and trains the model of a group. For each series, `adapt_to_series` then builds the forecasters,
and `evaluate_series` back-tests them. `FleetResult` aggregates the series of a fleet.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from swarmcast.errors import InputError
from swarmcast.forecasting.dataset import Dataset
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.forecasting.predictor import train_predictors
from swarmcast.forecasting.preprocessor import ForecastSpec
from swarmcast.forecasting.sample import Sample
from swarmcast.parallel.threads import limit_native_threads, map_in_threads, start_background_task
from swarmcast.settings.config import get_worker_count
from swarmcast.space import Params
from swarmcast.training.backtest import run_backtest
from swarmcast.training.groups import (
    TRAINING_LIMITS,
    GroupMember,
    ModelGroup,
    build_member_task,
    is_before_test_period,
)
from swarmcast.training.interval_scaling import fit_interval_scale
from swarmcast.training.pool import should_fit_separately
from swarmcast.training.rolling import plan_refit_windows, run_rolling_backtest
from swarmcast.training.searches import RunContext
from swarmcast.training.selection import Selection, select_model, shrink_to_fold_size
from swarmcast.training.series_result import SeriesResult, TrainedSeries
from swarmcast.training.task import ForecastTask
from swarmcast.training.train import (
    build_forecasters,
    delay_future_covariates,
    draw_training_sample,
    uses_future_covariates,
)
from swarmcast.training.train_window import apply_train_window
from swarmcast.training.trained_group import GroupModel, TrainedGroup
from swarmcast.training.tuning_set import build_tuning_set
from swarmcast.training.validation import ValidationForecasts, compute_validation_scores, forecast_at_common_origins

# On a pooled series' interval scale. Higher values trust its own few errors more, and the pool's many errors less.
SERIES_SCALE_EXPONENT = 0.7


class PoolRejectedError(InputError):
    """Separate models validate clearly better than the pool, and the settings leave the choice open."""


def build_single_group(task: ForecastTask) -> ModelGroup:
    """Return the group of one series. An invalid test period or refit schedule is rejected here, before any search."""
    task = apply_train_window(task)
    plan_refit_windows(task)
    return ModelGroup(settings=task.settings, members={"": task})


@limit_native_threads()
def fit_group(group: ModelGroup, context: RunContext, warm_start: Mapping[str, Params] | None = None) -> TrainedGroup:
    """Select and train the model of `group`. `warm_start` has initial parameters by preset name."""
    tasks = group.sample_tuning_tasks()
    # Only a single series is trained on its tuning task, so only its samples can be drawn during the searches.
    initial_spec = tasks[0].spec
    get_samples = None if group.pool_spec else _prefetch_samples(tasks[0])
    selection = select_model(tasks, context, warm_start)
    if group.pool_spec and group.settings.pool is None and should_fit_separately(tasks, selection):
        raise PoolRejectedError("Separate models are more accurate than a pool.")
    del tasks  # Releases the tuning tables of a pool.
    context.report_stage("Training on all series" if group.pool_spec else "Back-testing and refitting")
    return train_group(group, selection, get_samples if selection.spec.has_same_sampling(initial_spec) else None)


def train_group(
    group: ModelGroup, selection: Selection, get_samples: Callable[[], list[Sample]] | None = None
) -> TrainedGroup:
    """Train the selected model for the back-test, on all rows and, if applicable, with delayed future covariates.

    `get_samples` returns the training samples of the first two models, if they were drawn in advance.
    """
    jobs = get_worker_count(group.settings)
    fold_selection = shrink_to_fold_size(selection, group.settings)  # The delayed model gives only a secondary score.
    selection = _multiply_training_pairs(selection, group.pair_multiplier)
    if group.pool_spec:
        group = replace(group, pool_spec=replace(group.pool_spec, spec=selection.spec))
    tasks = group.sample_training_tasks()
    backtest_tasks = list(filter(is_before_test_period, tasks))

    def train_models(model_selection: Selection, samples: Sequence[Sample]) -> list[GroupModel]:
        predictors = train_predictors(model_selection.spec, model_selection.members, samples, jobs)
        if group.pool_spec:
            return [GroupModel(predictor) for predictor in predictors]
        forecasters = build_forecasters(tasks[0], model_selection, predictors, samples)
        return [GroupModel(forecaster.predictor, forecaster) for forecaster in forecasters]

    def train_delayed_model() -> GroupModel | None:
        if not (group.scores_delayed_covariates and any(map(uses_future_covariates, backtest_tasks))):
            return None
        sample = draw_training_sample(backtest_tasks, fold_selection.spec, _build_delayed_dataset)
        return train_models(fold_selection, [sample])[0]

    def train_one_model(draw_sample: Callable[[], Sample]) -> GroupModel:
        return train_models(selection, [draw_sample()])[0]

    samplers = _get_samplers(backtest_tasks, tasks, selection.spec)
    if group.pool_spec:
        # Each model's tables are released when it is trained. A large pool trains one at a time, to halve the memory.
        is_large = sum(len(task.training_data) for task in tasks) >= TRAINING_LIMITS.max_rows // 2
        steps: list[Callable[[], Any]] = [*(partial(train_one_model, draw) for draw in samplers), train_delayed_model]
        backtest_model, final_model, delayed_model = map_in_threads(lambda step: step(), steps, 1 if is_large else jobs)
    else:
        get_delayed_model = start_background_task(train_delayed_model, jobs)
        samples = get_samples() if get_samples else map_in_threads(lambda draw: draw(), samplers, jobs)
        backtest_model, final_model = train_models(selection, samples)
        delayed_model = get_delayed_model()
    return TrainedGroup(
        selection=selection,
        backtest_model=backtest_model,
        final_model=final_model,
        delayed_model=delayed_model,
        pool_spec=group.pool_spec,
    )


@limit_native_threads()
def adapt_to_series(trained_group: TrainedGroup, member: GroupMember) -> TrainedSeries:
    """Return the forecasters of one series. In a pool, they get its own cleaning, bounds and interval width."""
    task = build_member_task(trained_group.pool_spec, member)
    selection = trained_group.selection
    if task.is_pooled:
        task = replace(task, settings=replace(task.settings, jobs=1))  # The series are processed in parallel instead.
    validation_forecasts = None
    if task.is_pooled or task.settings.total:
        (table,) = build_tuning_set([task]).with_features(task.get_features(selection.spec)).tables
        validation_forecasts = forecast_at_common_origins(task, table, selection.fold_predictors)
    if task.is_pooled:
        selection = _calibrate_for_series(task, selection, validation_forecasts)

    def get_forecaster(model: GroupModel, get_dataset: Callable[[ForecastTask], Dataset]) -> Forecaster:
        forecaster = model.get_forecaster(task, selection, get_dataset)
        return replace(forecaster, metadata=replace(forecaster.metadata, params=selection.params))

    return TrainedSeries(
        task=task,
        selection=selection,
        backtest_forecaster=get_forecaster(trained_group.backtest_model, lambda task: task.training_data),
        forecaster=get_forecaster(trained_group.final_model, lambda task: task.full_dataset),
        delayed_model=trained_group.delayed_model,
        validation_forecasts=validation_forecasts,
    )


@limit_native_threads()
def evaluate_series(trained_series: TrainedSeries, context: RunContext) -> SeriesResult:
    """Back-test one series on its test period, with the refits and retunes that the settings schedule."""
    task = trained_series.task
    selection = trained_series.selection
    setup = task.backtest_setup
    jobs = get_worker_count(task.settings)

    def forecast_with_delayed_covariates() -> np.ndarray | None:
        if trained_series.delayed_model is None:
            return None
        forecaster = trained_series.delayed_model.get_forecaster(task, selection, _build_delayed_dataset)
        return run_backtest(forecaster, setup, jobs=jobs, input_series=delay_future_covariates(task).series).forecast

    get_delayed_forecast = start_background_task(forecast_with_delayed_covariates, jobs)
    backtest = run_backtest(trained_series.backtest_forecaster, setup, jobs=jobs)
    delayed_forecast = get_delayed_forecast()
    static_forecast = None
    if windows := plan_refit_windows(task):
        static_forecast = backtest.forecast
        backtest, delayed_forecast = run_rolling_backtest(
            task, selection, windows, context, static_backtest=backtest, delayed_forecast=delayed_forecast
        )
    return SeriesResult(
        **trained_series.get_fields(),
        backtest_result=backtest,
        delayed_forecast=delayed_forecast,
        static_forecast=static_forecast,
    )


def _prefetch_samples(task: ForecastTask) -> Callable[[], list[Sample]]:
    """Start to draw the samples of the back-test model and the final model with the initial spec."""
    samplers = _get_samplers([task], [task], task.spec)
    return start_background_task(lambda: [draw() for draw in samplers], get_worker_count(task.settings))


def _get_samplers(
    backtest_tasks: Sequence[ForecastTask], final_tasks: Sequence[ForecastTask], spec: ForecastSpec
) -> list[Callable[[], Sample]]:
    """Return the functions that draw the samples of the back-test model and of the final model."""
    return [
        partial(draw_training_sample, backtest_tasks, spec, lambda task: task.training_data),
        partial(draw_training_sample, final_tasks, spec, _get_full_dataset),
    ]


def _get_full_dataset(task: ForecastTask) -> Dataset:
    """Return all rows. Those of a pool's training tasks are not cached, because they are used only once."""
    return task.measurements.build_full_dataset() if task.is_pooled else task.full_dataset


def _build_delayed_dataset(task: ForecastTask) -> Dataset:
    return delay_future_covariates(task).build_dataset(task.split_row)


def _multiply_training_pairs(selection: Selection, multiplier: int) -> Selection:
    members = [
        replace(member, max_pairs=member.max_pairs and multiplier * member.max_pairs) for member in selection.members
    ]
    spec = replace(selection.spec, max_pairs=multiplier * selection.spec.max_pairs)
    return replace(selection, spec=spec, members=members)


def _calibrate_for_series(task: ForecastTask, selection: Selection, forecasts: ValidationForecasts | None) -> Selection:
    """Return a pool's `selection` with the spec, the interval width and the validation scores of one series."""
    interval_model = selection.interval_model
    bias_fraction = selection.bias_fraction
    scale_factor = 1.0
    scores = {}
    if forecasts and forecasts.has_labels:
        offsets = forecasts.compute_quantile_offsets(interval_model, bias_fraction)
        errors = forecasts.compute_errors(bias_fraction)
        scale_factor = fit_interval_scale(errors, offsets, interval_model.quantiles) ** SERIES_SCALE_EXPONENT
        scores = compute_validation_scores(task, forecasts.actual, forecasts.compute_forecast(bias_fraction))
    return replace(
        selection, spec=task.spec, interval_model=interval_model.scale_width(scale_factor), validation_scores=scores
    )
