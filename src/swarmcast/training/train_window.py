"""The sliding training window, which `train_window` or a detected change point sets."""

from dataclasses import replace

import numpy as np

from swarmcast.data import Clock
from swarmcast.errors import InputError
from swarmcast.evaluation.splits import build_time_folds
from swarmcast.forecasting.dataset import Dataset
from swarmcast.training.task import ForecastTask, get_min_series_rows


def parse_positive_steps(clock: Clock, duration: int | str, option: str) -> int:
    """Convert `duration` to one or more steps of `clock`. `option` names the setting in error messages."""
    step_count = clock.parse_step_count(duration, option)
    if not step_count:
        raise InputError(f"{option} must be one step or more, not {duration}.")
    return step_count


def get_window_start(task: ForecastTask, stop: int, min_start: int = 0) -> int:
    """Return the first row of a training period that ends at `stop`: `min_start`, or later with `train_window`."""
    window = task.settings.train_window
    start = 0 if window is None else stop - parse_positive_steps(task.training_data.clock, window, "`train_window`")
    return max(min_start, 0, start)


def apply_train_window(task: ForecastTask, min_start: int = 0) -> ForecastTask:
    """Return `task` with its labels and folds restricted to the training window."""
    data = mask_before_window(task, task.training_data, min_start)
    if data is task.training_data:
        return task
    settings = task.settings
    folds = build_time_folds(data.labels, len(task.folds), settings.validation_size, settings.validation == "sliding")
    return replace(task, training_data=data, folds=folds)


def mask_before_window(task: ForecastTask, data: Dataset, min_start: int = 0) -> Dataset:
    """Return `data` without the labels before the window, and with only the target history that its features read."""
    start = get_window_start(task, len(data), min_start)
    if not start:
        return data
    features = task.spec.features
    rows = np.arange(len(data))
    labels = np.where(rows < start, np.nan, data.labels)
    label_count = np.count_nonzero(~np.isnan(labels))
    required_count = get_min_series_rows(features.max_lead)
    if label_count < required_count:
        message = (
            f"The training window from {data.clock.format_iso([start])[0]} holds {label_count:,} usable rows, and "
            f"{required_count:,} are needed."
        )
        if task.settings.train_window is not None:
            message += " Set a longer `train_window`."
        raise InputError(message)
    target = np.where(rows < start - features.lookback_rows, np.nan, data.inputs[features.target])
    return replace(data, inputs=data.inputs | {features.target: target}, labels=labels)
