"""Planning of a pool, which is one global model for all series of a fleet, and its comparison with separate models."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from swarmcast.data import Clock, Series
from swarmcast.errors import InputError
from swarmcast.features.calendar import find_coprime_stride
from swarmcast.features.weather.neighbours import find_neighbours
from swarmcast.forecasting.ensemble.members import sample_rows
from swarmcast.parallel.series_map import TaskFailure, call_catching_errors
from swarmcast.settings.definitions import Settings
from swarmcast.training.groups import ModelGroup, PooledSeries, PoolSpec
from swarmcast.training.periods import find_split_points
from swarmcast.training.selection import Selection, train_fold_predictors
from swarmcast.training.task import ForecastTask, build_task
from swarmcast.training.tuning_set import TuningSet, build_tuning_set
from swarmcast.training.validation import forecast_out_of_fold

MAX_BACKTEST_PAIRS = 1_000_000  # Over all series. More give more precise scores, and larger, slower files.
PAIR_MULTIPLIER = 2
SAME_TIME_PAIR_MULTIPLIER = 4  # At horizon 0, no two pairs share a label.
PLANNING_SERIES_COUNT = 5  # To choose the pool's features on. More are more reliable, and slower.
COMPARISON_SERIES_COUNT = 12  # To decide whether to pool, with the same trade-off.
COMPARISON_ORIGIN_COUNT = 300  # Per compared series.
MAX_SEPARATE_ERROR_RATIO = 0.95  # Separate MAE / pooled MAE. Values nearer 1 reject the pool by chance more often.


def build_pool_group(
    fleet: Mapping[str, Series], settings: Settings, holdout_row_count: int | None = None
) -> ModelGroup:
    """Return the group of all series of `fleet`, with the features that most of a few long series would get alone.

    `holdout_row_count` overrides the test period of `settings`, for an update, which runs no full back-test.
    """
    has_backtest = holdout_row_count is None
    for name in ("refit_every", "retune_every"):
        if getattr(settings, name) is not None and has_backtest:
            raise InputError(f"`{name}` is for separate models. Set `pool=False`, or omit it.")
    initial_points = find_split_points(fleet, settings, 1, holdout_row_count)
    test_starts = {series_id: points.test_start for series_id, points in initial_points.items()}
    reference_id, reference_task = _choose_reference_task(fleet, settings, test_starts)
    weather_spec = reference_task.spec.features.weather
    if weather_spec and len(fleet) > 1:
        fleet = _attach_neighbour_weather(fleet, weather_spec, reference_task)
        reference_task = _build_separate_task(settings, (fleet[reference_id], test_starts[reference_id]))
    spec = reference_task.spec

    split_points = find_split_points(fleet, settings, len(reference_task.folds), holdout_row_count)
    if settings.stride == 1 and not (settings.issue_time or settings.day_ahead) and has_backtest:
        origin_count = sum(max(len(series) - test_starts[series_id], 0) for series_id, series in fleet.items())
        settings = replace(
            settings, stride=_choose_stride(origin_count * len(spec.leads), spec.features.trailing_steps)
        )
    layout = reference_task.measurements.series.layout
    return ModelGroup(
        settings=settings,
        members={
            series_id: PooledSeries(series, split_points[series_id], index)
            for index, (series_id, series) in enumerate(fleet.items())
        },
        pool_spec=PoolSpec(settings=settings, spec=spec, layout=layout, series_count=len(fleet)),
        pair_multiplier=PAIR_MULTIPLIER if spec.horizon else SAME_TIME_PAIR_MULTIPLIER,
        scores_delayed_covariates=has_backtest,
    )


def should_fit_separately(tasks: Sequence[ForecastTask], selection: Selection) -> bool:
    """Return whether the selected models, trained on one series each, beat the pool on nearly all sampled series."""
    tuning_set = build_tuning_set(tasks).with_features(selection.spec.features)
    indices = sample_rows(np.arange(len(tasks)), COMPARISON_SERIES_COUNT).tolist()
    win_count = 0
    loss_count = 0

    def select_origins(origins: np.ndarray) -> np.ndarray:
        return sample_rows(origins, COMPARISON_ORIGIN_COUNT)

    for index in indices:
        task = replace(tasks[index], folds=tasks[index].folds[-1:])
        table = tuning_set.tables[index]
        pooled = forecast_out_of_fold(task, table, selection.fold_predictors[-1:], select_origins)
        if not pooled or not pooled.has_labels:
            continue
        predictors = train_fold_predictors(TuningSet([task], [table]), selection.spec, selection.members)
        separate = forecast_out_of_fold(task, table, predictors, select_origins) or pooled
        separate_mae = np.nanmean(np.abs(separate.compute_forecast(0) - separate.actual))
        pooled_mae = np.nanmean(np.abs(pooled.compute_forecast(0) - pooled.actual))
        if separate_mae < MAX_SEPARATE_ERROR_RATIO * pooled_mae:
            win_count += 1
        else:
            loss_count += 1
        if loss_count > len(indices) // 5:
            return False
    return win_count > loss_count


def _choose_reference_task(
    fleet: Mapping[str, Series], settings: Settings, test_starts: Mapping[str, int]
) -> tuple[str, ForecastTask]:
    """Return the id and task of a long series that has the most common step and the majority's seasonality."""
    step = Counter(series.clock.step for series in fleet.values()).most_common(1)[0][0]
    series_ids = [series_id for series_id, series in fleet.items() if series.clock.step == step]
    series_ids.sort(key=lambda series_id: -test_starts[series_id])
    longer_half = series_ids[: -(-len(series_ids) // 2)]
    sampled_ids = [longer_half[index] for index in sample_rows(np.arange(len(longer_half)), PLANNING_SERIES_COUNT)]
    results = {
        series_id: call_catching_errors(_build_separate_task, settings, (fleet[series_id], test_starts[series_id]))
        for series_id in sampled_ids
    }
    tasks = {series_id: task for series_id, task in results.items() if not isinstance(task, TaskFailure)}
    if not tasks:
        first_id = sampled_ids[0]
        raise InputError(f"None of the longest series can be fitted. {first_id!r}: {results[first_id].message}")
    is_seasonal = 2 * sum(task.spec.features.seasonal for task in tasks.values()) > len(tasks)
    return next((series_id, task) for series_id, task in tasks.items() if task.spec.features.seasonal == is_seasonal)


def _build_separate_task(settings: Settings, item: tuple[Series, int]) -> ForecastTask:
    """Return the task that a series would get outside the pool. `item` is the series and its first test row."""
    series, split = item
    last_row = series.find_measured_rows(settings.target)[-1]
    return build_task(series, settings, int(np.clip(split, 1, last_row + 1)))


def _attach_neighbour_weather(
    fleet: Mapping[str, Series], weather_spec: Any, reference_task: ForecastTask
) -> dict[str, Series]:
    """Return `fleet` with the weather of each series' neighbouring sites attached to its own."""
    clock = reference_task.training_data.clock
    fleet = {series_id: _align_clock_origin(series, clock) for series_id, series in fleet.items()}
    weather_by_id = {series_id: series.weather for series_id, series in fleet.items() if series.weather}
    training_steps = np.arange(reference_task.split_row) + clock.first_step
    neighbour_ids = find_neighbours(weather_spec, weather_by_id, clock, training_steps)
    result = {}
    for series_id, series in fleet.items():
        sites = {site_id: weather_by_id[site_id] for site_id in neighbour_ids[series_id]}
        result[series_id] = replace(series, weather=replace(weather_by_id[series_id], sites=sites))
    return result


def _align_clock_origin(series: Series, reference: Clock) -> Series:
    """Count the steps of `series` from the origin of `reference`, so that a weather step is one time at every site."""
    clock = series.clock
    weather = series.weather
    origin_row = int(clock.find_floor_rows(np.array([reference.origin]))[0])
    offset = -origin_row - clock.first_step
    if not weather or not offset:
        return series
    clock = replace(clock, origin=int(clock.get_ticks([origin_row])[0]), first_step=-origin_row)
    weather = weather.shift_steps(offset) if weather.has_runs else replace(weather, steps=weather.steps + offset)
    return replace(series, clock=clock, layout=replace(series.layout, clock=clock), weather=weather)


def _choose_stride(pair_count: int, cycle_steps: int) -> int:
    """Return the smallest sufficient stride that is coprime with the cycle, so that origins cover every time of day."""
    min_stride = -(-pair_count // MAX_BACKTEST_PAIRS)
    return find_coprime_stride(min_stride, cycle_steps)
