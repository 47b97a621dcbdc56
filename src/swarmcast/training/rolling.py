"""Rolling back-tests, in which the model is periodically refitted or retuned on the rows available at that time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from swarmcast.evaluation.backtest import Backtest
from swarmcast.settings.config import get_worker_count
from swarmcast.training.backtest import run_backtest
from swarmcast.training.searches import RunContext
from swarmcast.training.selection import Selection, select_model
from swarmcast.training.task import ForecastTask, build_task
from swarmcast.training.train import delay_future_covariates, train_forecasters
from swarmcast.training.train_window import apply_train_window, parse_positive_steps


class RefitWindow(NamedTuple):
    """The back-test origins, by `origin_indices`, that use a model trained on the rows before `stop`."""

    stop: int
    is_retuned: bool
    origin_indices: np.ndarray


def plan_refit_windows(task: ForecastTask) -> list[RefitWindow]:
    """Return the updates after the start of the test period. There are none without `refit_every` or `retune_every`."""
    # A forecast may use the row at its origin, except at horizon 0, where it predicts that row.
    available_counts = task.origins + (1 if task.spec.horizon else 0) - task.split_row
    refit_offsets = _find_update_offsets(task, available_counts, "refit_every")
    retune_offsets = _find_update_offsets(task, available_counts, "retune_every")
    update_offsets = np.maximum(refit_offsets, retune_offsets)
    windows = []
    previous_retune_offset = 0
    for offset in np.unique(update_offsets[update_offsets > 0]).tolist():
        origin_indices = np.flatnonzero(update_offsets == offset)
        retune_offset = retune_offsets[origin_indices[0]]
        windows.append(
            RefitWindow(task.split_row + offset, bool(retune_offset > previous_retune_offset), origin_indices)
        )
        previous_retune_offset = retune_offset
    return windows


def run_rolling_backtest(
    task: ForecastTask,
    selection: Selection,
    windows: Sequence[RefitWindow],
    context: RunContext,
    *,
    static_backtest: Backtest,
    delayed_forecast: np.ndarray | None,
) -> tuple[Backtest, np.ndarray | None]:
    """Return `static_backtest` and `delayed_forecast` with each window's forecasts from the model updated for it.

    `delayed_forecast` holds the forecasts with delayed future covariates, or is None if the task has none.
    """
    jobs = get_worker_count(task.settings)
    values = _stack_forecasts(static_backtest)
    if delayed_forecast is not None:
        delayed_forecast = delayed_forecast.copy()
    for window, window_task, window_selection in _iter_selections(task, selection, windows, context):
        inputs = [window_task.measurements]
        if delayed_forecast is not None:
            inputs.append(delay_future_covariates(window_task))
        datasets = [measurements.build_dataset(window.stop) for measurements in inputs]
        forecasters = train_forecasters(window_task, window_selection, datasets)
        setup = replace(task.backtest_setup, origins=task.origins[window.origin_indices])
        backtests = [
            run_backtest(forecaster, setup, jobs=jobs, input_series=measurements.series)
            for forecaster, measurements in zip(forecasters, inputs, strict=True)
        ]
        values[window.origin_indices] = _stack_forecasts(backtests[0])
        if delayed_forecast is not None:
            delayed_forecast[window.origin_indices] = backtests[1].forecast
    forecast, *quantile_forecasts = np.moveaxis(values, 2, 0)
    forecasts_by_level = dict(zip(static_backtest.quantile_forecasts, quantile_forecasts, strict=True))
    return replace(static_backtest, forecast=forecast, quantile_forecasts=forecasts_by_level), delayed_forecast


def _stack_forecasts(backtest: Backtest) -> np.ndarray:
    return np.stack([backtest.forecast, *backtest.quantile_forecasts.values()], axis=2)


def _iter_selections(
    task: ForecastTask, selection: Selection, windows: Sequence[RefitWindow], context: RunContext
) -> Iterator[tuple[RefitWindow, ForecastTask, Selection]]:
    """Yield each window with the task and the selection of the latest retune."""
    for index, window in enumerate(windows):
        if context.progress:
            context.progress("Updating through the test period", index, len(windows), None)
        if window.is_retuned:
            task = apply_train_window(build_task(task.measurements.series, task.settings, window.stop))
            journal_directory = context.journal_directory and context.journal_directory / f"retune-{window.stop}"
            selection = select_model([task], RunContext(None, journal_directory), selection.params)
        yield window, task, selection


def _find_update_offsets(task: ForecastTask, available_counts: np.ndarray, setting_name: str) -> np.ndarray:
    """Return, for each origin, the number of test rows that were available at the last update of this setting."""
    interval = getattr(task.settings, setting_name)
    if interval is None:
        return np.zeros_like(available_counts)
    interval_steps = parse_positive_steps(task.training_data.clock, interval, f"`{setting_name}`")
    return available_counts // interval_steps * interval_steps
