"""Training of the selected model, and the construction of forecasters from it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from swarmcast.forecasting.dataset import Dataset
from swarmcast.forecasting.ensemble.members import sample_rows
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.forecasting.input_validation.training_stats import fit_training_stats
from swarmcast.forecasting.intervals.conformal import ConformalIntervals
from swarmcast.forecasting.intervals.distribution import QuantileDistribution
from swarmcast.forecasting.metadata import ModelMetadata, TimeRange
from swarmcast.forecasting.predictor import Predictor, train_predictors
from swarmcast.forecasting.preprocessor import ForecastSpec
from swarmcast.forecasting.sample import Sample, SeriesRows, TrainingSet
from swarmcast.parallel.threads import map_in_threads
from swarmcast.settings.config import get_worker_count, serialize_settings
from swarmcast.settings.definitions import Settings
from swarmcast.training.measurements import Measurements
from swarmcast.training.selection import Selection
from swarmcast.training.task import ForecastTask
from swarmcast.training.train_window import get_window_start, mask_before_window

# The sample on which interval widths are compared. A larger one is more stable, and slower.
WIDTH_SAMPLE_CYCLES = 14
WIDTH_SAMPLE_ORIGINS = 100
WEATHER_DECORRELATION_CYCLES = 3  # Weather values this far apart are almost independent.


def draw_training_sample(
    tasks: Sequence[ForecastTask],
    spec: ForecastSpec,
    get_dataset: Callable[[ForecastTask], Dataset],
    min_start: int = 0,
) -> Sample:
    """Draw the training pairs from the dataset of each task, within its training window and from row `min_start`."""
    series_rows = [_build_series_rows(task, spec, get_dataset(task), min_start=min_start) for task in tasks]
    return spec.draw_sample(TrainingSet(series_rows))


def train_forecasters(
    task: ForecastTask, selection: Selection, datasets: Sequence[Dataset], min_start: int = 0
) -> list[Forecaster]:
    """Train the selected model on each of the `datasets` of one series, from row `min_start`."""
    jobs = get_worker_count(task.settings)

    def draw_from_dataset(data: Dataset) -> Sample:
        return draw_training_sample([task], selection.spec, lambda _: data, min_start)

    samples = map_in_threads(draw_from_dataset, datasets, jobs)
    return build_forecasters(
        task, selection, train_predictors(selection.spec, selection.members, samples, jobs), samples
    )


def build_forecasters(
    task: ForecastTask, selection: Selection, predictors: Sequence[Predictor], samples: Sequence[Sample]
) -> list[Forecaster]:
    """Return a forecaster for each of the `predictors`, which were trained on `samples` of one series."""

    def build_one(item: tuple[Predictor, Sample]) -> Forecaster:
        predictor, sample = item
        (rows,) = sample.source.series_rows
        interval_model = _preserve_interval_width(selection, predictor, rows)
        return build_forecaster(task, replace(selection, interval_model=interval_model), predictor, rows)

    return map_in_threads(build_one, zip(predictors, samples, strict=True), get_worker_count(task.settings))


def adapt_pool_predictor(task: ForecastTask, selection: Selection, predictor: Predictor, data: Dataset) -> Forecaster:
    """Return a forecaster with a pool's `predictor`, and the day profiles and bounds of one series' `data`."""
    rows = _build_series_rows(task, selection.spec, data, first_origin=len(data) - 1)
    return build_forecaster(task, selection, predictor.adapt_to_series(rows.table.history), rows)


def build_forecaster(task: ForecastTask, selection: Selection, predictor: Predictor, rows: SeriesRows) -> Forecaster:
    """Return a forecaster whose output bounds and input ranges are fitted on the training `rows`."""
    measurements = task.measurements
    history = rows.table.history
    training_range = _get_time_range(rows.data)
    return Forecaster(
        layout=measurements.series.layout,
        cleaner=measurements.cleaner,
        predictor=predictor,
        intervals=selection.interval_model,
        bounds=task.fit_bounds(history, rows.data.labels),
        stats=fit_training_stats(history.spec, measurements.cleaner, rows.data),
        metadata=ModelMetadata(
            training_range=training_range, tuning_range=training_range, settings=get_storable_options(task.settings)
        ),
        bias_fraction=selection.bias_fraction,
        short_history_weight=selection.short_history_weight if task.settings.self_check else None,
    )


def get_storable_options(settings: Settings) -> dict[str, Any]:
    """Return the options that `update` retunes with: none that is machine-specific, and no function as the metric."""
    metric = settings.metric if isinstance(settings.metric, str) else Settings.metric
    return serialize_settings(replace(settings, metric=metric, jobs=None, cluster=None, warm_start=None, weather=None))


def uses_future_covariates(task: ForecastTask) -> bool:
    """Return whether a forecast reads a `known` column or the weather at timestamps after its origin."""
    return bool((task.settings.known or task.training_data.weather) and task.spec.horizon)


def delay_future_covariates(task: ForecastTask) -> Measurements:
    """Return the measurements with the future covariates delayed by whole cycles, so that none is after an origin."""
    series = task.measurements.series
    features = task.spec.features
    cycle_steps = features.cycle.steps if features.cycle else 1
    delay = -(-features.max_lead // cycle_steps) * cycle_steps
    delayed_columns = series.slice_rows(-delay, len(series) - delay).columns
    columns = series.columns | {name: delayed_columns[name] for name in task.known_columns}
    # The limit keeps a delay of yearly cycles within the training rows.
    extra_cycles = min(WEATHER_DECORRELATION_CYCLES, task.split_row // (4 * cycle_steps))
    weather = series.weather and series.weather.shift_steps(delay + extra_cycles * cycle_steps)
    return replace(task.measurements, series=replace(series, columns=columns, weather=weather))


def _build_series_rows(
    task: ForecastTask, spec: ForecastSpec, data: Dataset, *, min_start: int = 0, first_origin: int = 0
) -> SeriesRows:
    data = mask_before_window(task, data, min_start)
    table = data.build_table(task.get_features(spec), first_origin=first_origin)
    return SeriesRows(data, table, get_window_start(task, len(data), min_start), len(data))


def _preserve_interval_width(
    selection: Selection, predictor: Predictor, rows: SeriesRows
) -> ConformalIntervals | QuantileDistribution:
    """Rescale the intervals to their validated width. They follow the profiles' residuals, which more data change."""
    interval_model = selection.interval_model
    features = selection.spec.features
    data = rows.data
    start = max(len(data) - WIDTH_SAMPLE_CYCLES * features.trailing_steps, 0)
    origins = sample_rows(data.find_origins(features, start, len(data)), WIDTH_SAMPLE_ORIGINS)
    if not features.seasonal or isinstance(interval_model, QuantileDistribution) or not len(origins):
        return interval_model
    calibration_table = data.build_table_with_profiles(features, selection.day_profiles, int(origins[0]))
    calibrated_width = np.abs(interval_model.compute_offsets(predictor.predict_path(calibration_table, origins))).sum()
    current_width = np.abs(interval_model.compute_offsets(predictor.predict_path(rows.table, origins))).sum()
    return interval_model.scale_width(calibrated_width / current_width if current_width else 1)


def _get_time_range(data: Dataset) -> TimeRange:
    labelled_rows = np.flatnonzero(~np.isnan(data.labels))
    rows = np.append(labelled_rows, len(data) - 1)
    instants = data.clock.get_instants(rows)  # Shuffled rows are not in time order.
    start, end = data.clock.format_iso(rows[[instants.argmin(), instants.argmax()]])
    return TimeRange(start, end, len(labelled_rows))
