"""The options of `update`, and the new data on which it scores a model and its challengers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from swarmcast.data import Series, Source, StopRule, fit_stop_rule
from swarmcast.errors import InputError
from swarmcast.evaluation.reference import BacktestReference, OriginErrors
from swarmcast.forecasting.dataset import Dataset
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.forecasting.metadata import TimeRange
from swarmcast.forecasting.model import CheckedForecast
from swarmcast.forecasting.model_inputs import parse_read_options, read_model_inputs
from swarmcast.settings.config import get_worker_count, replace_custom_optimizer, validate_settings
from swarmcast.settings.definitions import Settings
from swarmcast.settings.presets import DEFAULT_TRIALS
from swarmcast.storage.schema import build_from_stored_fields
from swarmcast.training.backtest import BacktestSetup
from swarmcast.training.measurements import Measurements
from swarmcast.training.task import get_origin_seconds


@dataclass(frozen=True, kw_only=True)
class UpdateOptions:
    """The parsed options of `update`. The overrides take precedence over what the model was fitted with."""

    period: int | str | None
    setting_overrides: dict[str, Any]
    read_overrides: dict[str, Any]
    weather: Any = None

    def to_worker_options(self) -> Self:
        """Return the options for one series of a fleet, which has its own weather and runs on one core."""
        return replace(self, setting_overrides=self.setting_overrides | {"jobs": 1, "cluster": None}, weather=None)


@dataclass(frozen=True, eq=False)
class MonitoringData:
    """The model in use and the measurements on which it and its challengers are scored."""

    champion: Forecaster
    settings: Settings
    measurements: Measurements

    @property
    def series(self) -> Series:
        """The series that was read."""
        return self.measurements.series

    @property
    def row_count(self) -> int:
        """Number of rows up to the last measurement of the target."""
        return len(self.measurements.measured)

    @cached_property
    def reference(self) -> BacktestReference:
        """The champion's reference error: that of its back-test, or of its holdout after a regime change."""
        return build_from_stored_fields("Launch", self.champion.metadata.backtest_reference or {})

    @cached_property
    def dataset(self) -> Dataset:
        """The cleaned inputs and labels of all rows."""
        return self.measurements.build_dataset(self.row_count)

    @cached_property
    def origins(self) -> np.ndarray:
        """The origins with enough history and no training row in their horizon, spaced as in the back-test."""
        stride = self.settings.stride
        start_row = max(self.get_stop_row(self.champion.metadata.training_range), 1)
        if get_origin_seconds(self.settings, self.series) is None:
            backtest_start_row = self.get_row_after_origin(self.series.clock.find_row(self.reference.first_origin))
            start_row += (backtest_start_row - start_row) % stride
        return self.find_origins(start_row, stride)

    def find_origins(self, start_row: int, stride: int) -> np.ndarray:
        """Return the origins from the row before `start_row` on that have enough history and a label to score."""
        spec = self.champion.feature_spec
        issue_seconds = get_origin_seconds(self.settings, self.series)
        origins = self.measurements.find_origins(self.champion.predictor.spec, start_row, stride, issue_seconds)
        if spec.max_lead:
            lacks_history = self.champion.stats.detect_sparse_history(spec, self.dataset.inputs[spec.target], origins)
            origins = origins[~lacks_history.any(axis=0)]
        actuals = self.measurements.take_at_leads(self.champion.predictor.spec, self.dataset.labels, origins)
        return origins[~np.isnan(actuals).all(axis=1)]

    def get_row_after_origin(self, origin: int) -> int:
        """Return the first row that is unknown at `origin`. At horizon 0 that is the origin itself."""
        return origin + 1 if self.champion.feature_spec.max_lead else origin

    def get_start_row(self, time_range: TimeRange) -> int:
        """Return the first row of `time_range`, or the last detected change point if that is later."""
        timestamps = (time_range.start, self.champion.metadata.change_point)
        return max(self.series.clock.find_row(timestamp) for timestamp in timestamps if timestamp)

    def get_stop_row(self, time_range: TimeRange) -> int:
        """Return the first row after `time_range`. It is negative if the data begin later."""
        return self.series.clock.find_row(time_range.end) + 1

    def replace_series(self, series: Series) -> Self:
        """Return a copy whose measurements are taken from `series`."""
        return replace(self, measurements=replace(self.measurements, series=series))

    def compute_errors(self, model: Forecaster, origins: np.ndarray) -> OriginErrors:
        """Return the MAE at each of `origins` of `model` and of the champion's reference naive forecast."""
        return self.score_forecast(origins, self.forecast_uncorrected(model, origins))

    def forecast_uncorrected(self, model: Forecaster, origins: np.ndarray) -> CheckedForecast:
        """Return the forecasts of `model` from `origins`, without fallbacks and without the self-check's correction.

        Both would hide drift. The correction would also favour the champion over a challenger, which has no hindcast
        at the start of the holdout.
        """
        model = replace(model, short_history_weight=None)
        series = self.series.slice_rows(0, origins[-1] + 1 + model.feature_spec.max_lead)
        return model.forecast(series, model.build_history(series), origins, get_worker_count(self.settings))

    def score_forecast(self, origins: np.ndarray, forecast: CheckedForecast) -> OriginErrors:
        """Return the MAE at each of `origins` of `forecast` and of the champion's reference naive forecast."""
        spec = self.champion.predictor.spec
        setup = BacktestSetup(
            measurements=self.measurements,
            spec=spec,
            origins=origins,
            labels=self.dataset.labels,
            constant_baseline=None if spec.horizon else spec.features.standardizer.mean,
        )
        backtest = setup.build_backtest(forecast.values[..., 0], {})
        baselines = backtest.baselines
        naive = baselines.get(self.reference.baseline, baselines["persistence"]) if spec.horizon else baselines["mean"]
        return OriginErrors.from_forecasts(origins, backtest.actual, backtest.forecast, naive)


def read_monitoring_data(model: Forecaster, source: Source, options: UpdateOptions) -> MonitoringData:
    """Read `source` and the weather in the format that `model` was trained on."""
    columns = [*model.cleaner.limits, *filter(None, [model.metadata.settings.get("exclude")])]
    series = read_model_inputs(model, source, parse_read_options(options.read_overrides), columns=columns)
    series = model.attach_weather(series, options.weather)
    settings = resolve_settings(model, options)
    target = series.resolve_name(settings.target)
    if np.isnan(series.get_numeric_column(target)).all():
        raise InputError(f"{target!r} has no measured value, so the model cannot be assessed.")
    detects_stops = settings.clean and not model.feature_spec.max_lead
    stop_rule = fit_stop_rule(series, target, model.known_columns) if detects_stops else StopRule(target)
    measurements = Measurements(
        series=series, target=target, exclude=settings.exclude, cleaner=model.cleaner, stop_rule=stop_rule
    )
    return MonitoringData(model, settings, measurements)


def resolve_settings(model: Forecaster, options: UpdateOptions) -> Settings:
    """Return the settings that `model` was fitted with, overridden by `options`."""
    stored_options, _ = replace_custom_optimizer(model.metadata.settings)
    fit_options = stored_options | {"weather": options.weather}
    if fit_options["model"] not in DEFAULT_TRIALS:  # The model was passed as an estimator.
        fit_options["model"] = clone(model.predictor.members[0].estimators[0])
    return validate_settings(fit_options | options.setting_overrides)
