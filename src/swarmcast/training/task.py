"""The forecasting task of one series: its cleaning rules, its split in time and its features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from swarmcast.data import Cleaner, CleanOptions, Layout, Series, StopRule, fit_stop_rule
from swarmcast.data.clean.units import describe_unit_changes
from swarmcast.data.directions import compute_mean_direction
from swarmcast.errors import InputError
from swarmcast.evaluation.metrics import MetricSpec, compute_mase_scale, get_metric_spec
from swarmcast.evaluation.splits import TimeFold, build_time_folds
from swarmcast.features.calendar import DAY
from swarmcast.features.history import History
from swarmcast.features.lags import compute_autocorrelation
from swarmcast.features.schedule import Schedule, parse_issue_time
from swarmcast.features.spec import FeatureSpec
from swarmcast.features.table import FeatureTable
from swarmcast.forecasting.bounds import Bounds, fit_bounds
from swarmcast.forecasting.dataset import Dataset
from swarmcast.forecasting.naive import get_naive_periods
from swarmcast.forecasting.pooling import adapt_feature_spec
from swarmcast.forecasting.preprocessor import ForecastSpec
from swarmcast.settings.definitions import Settings, get_horizon
from swarmcast.training.backtest import BacktestSetup
from swarmcast.training.columns import find_weather_column, get_known_columns, resolve_capacity, resolve_column_roles
from swarmcast.training.measurements import Measurements
from swarmcast.training.planning import build_initial_spec

DEFAULT_FOLD_COUNT = 3  # More folds validate on more seasons, and each costs one fit.
MIN_ROWS = 20  # With MIN_HORIZON_COUNT. Lower values accept shorter files, whose scores are less reliable.
MIN_HORIZON_COUNT = 5
MAX_CAPACITY_RATIO = 1.15  # Turbines can run slightly above their rated power.
MAX_OVERLOAD_FRACTION = 0.05  # Of the training rows, above MAX_CAPACITY_RATIO.
MIN_AUTOCORRELATION = 0.3  # Below it, rows without timestamps are treated as unordered samples.
MAX_BACKTEST_FORECASTS = 10_000_000  # The back-test is held in memory.


@dataclass(frozen=True, eq=False, kw_only=True)
class ForecastTask:
    """Everything about one series that is fixed before model selection.

    Attributes
    ----------
    settings : Settings
        The settings, with resolved column names, capacity and horizon.
    measurements : Measurements
        All rows of the series, with the cleaning rules.
    split_row : int
        First row of the test period.
    training_data : Dataset
        The rows before the test period.
    folds : list of TimeFold
        Validation folds within `data`.
    spec : ForecastSpec
        Features and strategy. Model selection may change its baseline, window and columns.
    is_pooled : bool
        Whether `spec` is that of a pool, adapted to this series.
    """

    settings: Settings
    measurements: Measurements
    split_row: int
    training_data: Dataset
    folds: list[TimeFold]
    spec: ForecastSpec
    is_pooled: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached table, whose lock cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "tuning_table"}

    @cached_property
    def tuning_table(self) -> FeatureTable:
        """The features of `data`, with day profiles fitted on the rows before the first fold."""
        return self.training_data.build_table(self.spec.features, profiles_before=self.folds[0].start)

    @cached_property
    def full_dataset(self) -> Dataset:
        """All measured rows, including the test period."""
        return self.measurements.build_full_dataset()

    @cached_property
    def mase_scale(self) -> float:
        """The MAE of the naive forecast on the training rows."""
        features = self.spec.features
        return compute_mase_scale(
            self.training_data.labels, get_naive_periods(features.cycle)["seasonal_naive"] if features.seasonal else 1
        )

    @cached_property
    def metric_spec(self) -> MetricSpec:
        """The metric that model selection minimizes, with its training loss."""
        return get_metric_spec(self.settings.metric, self.mase_scale)

    @property
    def known_columns(self) -> list[str]:
        """The future covariates that are columns of the measurements, not of the weather."""
        return get_known_columns(self.measurements.series, self.settings)

    @cached_property
    def origins(self) -> np.ndarray:
        """The origins of the back-test. Raises `InputError` if there are too many, or none can be scored."""
        settings = self.settings
        measurements = self.measurements
        series = measurements.series
        origins = measurements.find_origins(
            self.spec, self.split_row, settings.stride, get_origin_seconds(settings, series)
        )
        forecast_count = len(origins) * self.spec.horizon
        if forecast_count > MAX_BACKTEST_FORECASTS:
            min_stride = settings.stride * -(-forecast_count // MAX_BACKTEST_FORECASTS)
            raise InputError(
                f"The back-test would contain {forecast_count:,} forecasts, and the limit is "
                f"{MAX_BACKTEST_FORECASTS:,}. Set `stride={min_stride}` or more."
            )
        if np.isnan(measurements.take_at_leads(self.spec, measurements.actual, origins)).all():
            test_start = series.clock.format_iso([self.split_row])[0]
            message = (
                f"The test period, from {test_start}, has no forecast to score. Set an earlier "
                "`test_start`, a larger `test_size` or a shorter `horizon`."
            )
            if series.weather:
                message += (
                    f" Each forecast needs runs in {series.weather.label} that are available at its origin and cover "
                    "its last lead."
                )
            raise InputError(message)
        return origins

    @property
    def backtest_setup(self) -> BacktestSetup:
        """The back-test of the test period, which is scored against the uncleaned measurements."""
        return BacktestSetup(
            measurements=self.measurements,
            spec=self.spec,
            origins=self.origins,
            labels=self.measurements.actual,
            mase_scale=self.mase_scale,
            constant_baseline=self.measurements.mean_direction,
        )

    def get_features(self, selected_spec: ForecastSpec) -> FeatureSpec:
        """Return this series' features under `selected_spec`. A pooled task was built from it, with its own scales."""
        return self.spec.features if self.is_pooled else selected_spec.features

    def fit_bounds(self, history: History, labels: np.ndarray) -> Bounds:
        """Return the bounds that forecasts are clipped to, from the training `labels` and the capacity."""
        return fit_bounds(history, labels, self.settings.capacity)


def get_origin_seconds(settings: Settings, series: Series) -> int | None:
    """Return the latest local time of day, in seconds, of a row that is complete at the issue time, if one is set."""
    issue_time = settings.day_ahead or settings.issue_time
    if not issue_time:
        return None
    interval_seconds = int(series.clock.step_seconds or 0) if series.layout.starts_interval else 0
    return parse_issue_time(issue_time) - interval_seconds


def get_min_series_rows(max_lead: int) -> int:
    """Return the number of measured rows that a series or a training window requires."""
    return MIN_ROWS + MIN_HORIZON_COUNT * max_lead


def get_min_training_rows(max_lead: int) -> int:
    """Return the number of labelled rows that must precede the test period, or a pool's first fold."""
    return MIN_ROWS // 2 + 3 * max_lead


def build_task(
    series: Series,
    settings: Settings,
    split: int | None = None,
    pool_reference: tuple[ForecastSpec, Layout] | None = None,
) -> ForecastTask:
    """Validate `settings` against `series`, and build the task.

    `split` overrides the first row of the test period. `pool_reference` is the spec of a pool and the layout of the
    series that it was planned on. With it, the task adapts those features instead of choosing its own.
    """
    settings = resolve_column_roles(series, settings)
    if settings.clean and (unit_change := next(describe_unit_changes(series), None)):
        raise InputError(f"{unit_change} Convert it to one unit or, if the change is real, set `clean=False`.")
    settings = replace(settings, capacity=resolve_capacity(series, settings))

    schedule = _build_schedule(series, settings)
    if settings.horizon is None and not schedule:
        _check_is_time_series(series, settings)
        settings = replace(settings, horizon=get_horizon(settings))
    horizon = (
        schedule.get_max_lead(series.clock)
        if schedule
        else series.clock.parse_step_count(get_horizon(settings), "`horizon`")
    )
    gap = series.clock.parse_step_count(settings.gap, "`gap`")
    _check_horizon(series, settings, horizon, gap)
    if settings.issue_time and series.layout.starts_interval:
        gap += 1  # The row whose timestamp is the issue time is incomplete, so the origin is one row earlier.
    max_lead = gap + horizon

    if split is None:
        split = _find_split(series, settings, max_lead)
    measurements = _fit_cleaning_rules(series, settings, split, horizon)
    data = measurements.build_dataset(split)
    _check_training_rows(data, settings, max_lead)
    folds = _build_folds(data, settings, max_lead)
    if pool_reference:
        pool_spec, reference_layout = pool_reference
        spec = replace(
            pool_spec, features=adapt_feature_spec(pool_spec.features, reference_layout, data, series.layout)
        )
    else:
        spec = build_initial_spec(settings, measurements, data, gap=gap, horizon=horizon, schedule=schedule)
    return ForecastTask(
        settings=settings,
        measurements=measurements,
        split_row=split,
        training_data=data,
        folds=folds,
        spec=spec,
        is_pooled=pool_reference is not None,
    )


def _fit_cleaning_rules(series: Series, settings: Settings, split: int, horizon: int) -> Measurements:
    """Fit the cleaner and the stop rule on the rows before `split`."""
    target = settings.target
    training_series = series.slice_rows(0, split)
    known_columns = get_known_columns(series, settings)
    directions = tuple(name for name in settings.direction if not find_weather_column(series, name))
    options = CleanOptions(settings.clean, settings.three_sigma, settings.smooth, directions, settings.capacity)
    cleaner = Cleaner.fit(training_series, target, settings.past, options, known=known_columns)
    if not horizon:
        cleaner = replace(cleaner, max_fill_steps=0)  # The inputs of another row do not determine this row's target.
    stop_rule = (
        fit_stop_rule(training_series, target, known_columns) if settings.clean and not horizon else StopRule(target)
    )
    circular_mean = None
    if target in cleaner.direction_columns and horizon:
        cleaner = replace(cleaner, unwrapped_column=target)
    elif target in cleaner.direction_columns:
        angles = np.radians(training_series.columns[target])
        circular_mean = float(compute_mean_direction(np.nansum(np.sin(angles)), np.nansum(np.cos(angles))))
    return Measurements(
        series=series,
        target=target,
        exclude=settings.exclude,
        cleaner=cleaner,
        stop_rule=stop_rule,
        mean_direction=circular_mean,
    )


def _build_schedule(series: Series, settings: Settings) -> Schedule | None:
    if not settings.day_ahead:
        return None
    if not series.clock.has_timestamps or DAY % (series.clock.step_seconds or 1):
        raise InputError(
            "`day_ahead` needs timestamps whose step divides a day. Name their column with `time`, or set `step`."
        )
    return Schedule(
        get_origin_seconds(settings, series) or 0, series.layout.starts_interval, series.layout.has_end_labels
    )


def _check_is_time_series(series: Series, settings: Settings) -> None:
    """Reject a table without timestamps that may hold samples whose target depends on the other columns."""
    if series.clock.has_timestamps or not series.unused_columns or settings.known or settings.past:
        return
    if (
        settings.recipe
        or abs(compute_autocorrelation(series.get_numeric_column(settings.target), 1)[1]) < MIN_AUTOCORRELATION
    ):
        unused_columns = series.unused_columns
        raise InputError(
            f"The data have no timestamps, and {len(unused_columns):,} more column(s) that would be unused, such as "
            f"{unused_columns[0]!r}. To predict {settings.target!r} from them, set `horizon=0` and `known` for each. "
            "To forecast it from its own earlier rows, set `horizon=1`."
        )


def _check_horizon(series: Series, settings: Settings, horizon: int, gap: int) -> None:
    if not horizon and not settings.known and not series.weather:
        raise InputError(
            "`horizon=0` predicts the target from `known` columns at the same timestamp. Name one, or set `weather`."
        )
    if not horizon and (gap or settings.past or settings.issue_time or settings.model == "arima-lssvr"):
        raise InputError("`gap`, `past`, `issue_time` and `model='arima-lssvr'` need a `horizon` of 1 or more.")
    if (settings.issue_time or settings.holidays) and not series.clock.has_timestamps:
        raise InputError("`issue_time` and `holidays` need a time column. Name it with `time`.")


def _find_split(series: Series, settings: Settings, max_lead: int) -> int:
    """Return the first row of the test period."""
    rows = series.find_measured_rows(settings.target)
    required_count = get_min_series_rows(max_lead)
    if len(rows) < required_count:
        raise InputError(
            f"{settings.target!r} has {len(rows):,} measured rows, too few to train and test a forecast {max_lead:,} "
            f"steps ahead, which needs {required_count:,}. Provide more data or set a shorter `horizon`."
        )
    if settings.test_start is None:
        return int(rows[min(round(len(rows) * (1 - settings.test_size)), len(rows) - 1)])
    split = series.clock.find_row(settings.test_start)
    if not rows[0] < split <= rows[-1]:
        first_time, last_time = series.clock.format_iso(rows[[0, -1]])
        raise InputError(
            f"`test_start` {settings.test_start} is outside the measurements, {first_time} to {last_time}."
        )
    return split


def _check_training_rows(data: Dataset, settings: Settings, max_lead: int) -> None:
    if (weather := data.weather) and np.isnan(data.labels).all():
        raise InputError(
            f"{weather.label}, from {weather.metadata['start']} to {weather.metadata['end']}, has no forecast for the "
            "measurements before the test period. Provide past weather forecasts too, and check `timezone`."
        )
    label_count = np.count_nonzero(~np.isnan(data.labels))
    required_count = get_min_training_rows(max_lead)
    if label_count < required_count:
        raise InputError(
            f"Only {label_count:,} usable rows of {settings.target!r} precede the test period, and {required_count:,} "
            "are needed. Provide more data, or set a later `test_start`, a smaller `test_size` or a shorter `horizon`."
        )
    if settings.capacity:
        overload_fraction = np.sum(data.labels > MAX_CAPACITY_RATIO * settings.capacity) / label_count
        if overload_fraction > MAX_OVERLOAD_FRACTION:
            raise InputError(
                f"{settings.target!r} is well above `capacity={settings.capacity:g}` in {overload_fraction:.0%} of the "
                f"training rows, up to {np.nanmax(data.labels):g}. Set it to the rated power in the column's own units."
            )
    for name in (*settings.known, *settings.past):
        if name in data.inputs and np.isnan(data.inputs[name]).all():
            raise InputError(f"{name!r} has no value before the test period. Remove it from `known` or `past`.")


def _build_folds(data: Dataset, settings: Settings, max_lead: int) -> list[TimeFold]:
    label_count = np.count_nonzero(~np.isnan(data.labels))
    # The number of folds of two horizons each that the validation period can hold.
    supported_count = int(label_count * settings.validation_size) // max(2 * max_lead, 2)
    if settings.validation == "holdout" and label_count >= settings.folds_below:
        fold_count = 1
    else:
        fold_count = settings.folds or max(1, min(DEFAULT_FOLD_COUNT, supported_count))
    max_count = max(1, 2 * supported_count)
    if fold_count > max_count:
        raise InputError(
            f"{label_count:,} rows are too few for {fold_count} folds at this horizon. "
            f"Set `folds={max_count}` or fewer."
        )
    return build_time_folds(data.labels, fold_count, settings.validation_size, settings.validation == "sliding")
