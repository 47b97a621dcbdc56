"""The results of training and back-testing one series."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd

from swarmcast.evaluation.backtest import Backtest
from swarmcast.evaluation.breakdown import ScoredPoints
from swarmcast.evaluation.diagnoses import Diagnosis
from swarmcast.forecasting.forecaster import Forecaster, MissingFutureInputError, PredictKeywords
from swarmcast.settings.config import serialize_settings
from swarmcast.settings.definitions import Settings
from swarmcast.training.diagnosis import diagnose_run
from swarmcast.training.selection import Selection
from swarmcast.training.task import ForecastTask
from swarmcast.training.trained_group import GroupModel
from swarmcast.training.validation import ValidationForecasts


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainedSeries:
    """The forecasters of one series, before the back-test.

    Attributes
    ----------
    task : ForecastTask
        The series, with its split in time.
    selection : Selection
        The selected model.
    backtest_forecaster : Forecaster
        Trained on the rows before the test period.
    forecaster : Forecaster
        Trained on all rows.
    delayed_model : GroupModel or None
        Trained on the rows before the test period, with the future covariates delayed.
    validation_forecasts : ValidationForecasts or None
        Out-of-fold forecasts at the origins that a fleet shares, for a pool or a total.
    """

    task: ForecastTask
    selection: Selection
    backtest_forecaster: Forecaster
    forecaster: Forecaster
    delayed_model: GroupModel | None
    validation_forecasts: ValidationForecasts | None

    @property
    def settings(self) -> Settings:
        """The settings of the fit, with resolved column names."""
        return self.task.settings

    @property
    def forecast(self) -> pd.DataFrame | None:
        """The forecast after the last measurement, or None if inputs are missing: see `forecast_needs`."""
        return self._next_forecast[0]

    @property
    def forecast_needs(self) -> str | None:
        """A message that names the inputs that `forecast` requires, or None if there is a forecast."""
        return self._next_forecast[1]

    @property
    def trials(self) -> pd.DataFrame:
        """One row per trial, with its hyperparameters, validation score, state and duration in seconds."""
        return self.selection.trials

    def predict(self, data: Any = None, future: Any = None, **options: Unpack[PredictKeywords]) -> pd.DataFrame:
        """Forecast from new data with the model that was trained on all rows.

        Parameters
        ----------
        data : path, DataFrame or list of them, optional
            Recent measurements, with the columns of the fit.
        future : path, DataFrame or list of them, optional
            Values of the `known` columns over the horizon, if `data` does not contain them.
        **options
            Further arguments of `Forecaster.predict`, such as `weather` and `at`.

        Returns
        -------
        DataFrame
            One row per step, with the timestamp, the forecast and its quantiles.

        Raises
        ------
        InputError
            If the inputs cannot be read, or lack a required column or row.
        """
        return self.forecaster.predict(data, future, **options)

    def get_fields(self) -> dict[str, Any]:
        """Return the dataclass fields by name, without copying them, to construct an instance of a subclass."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _next_forecast(self) -> tuple[pd.DataFrame | None, str | None]:
        series = self.task.measurements.series
        if not self.task.spec.horizon:
            start = len(self.task.measurements.measured)
            stop = int(series.weather.steps[-1]) + 1 - series.clock.first_step if series.weather else len(series)
            if stop <= start:
                known_names = ", ".join(map(repr, self.settings.known))
                required_input = "`weather`" if series.weather else f"rows that have {known_names}"
                return None, f"To predict, provide {required_input}."
            series = series.slice_rows(start, stop)
        try:
            forecast = self.forecaster.predict_series(series)
        except MissingFutureInputError as error:
            return None, str(error)
        forecast.attrs = {}  # A fleet stores the forecast as Parquet, whose attributes cannot hold a timestamp.
        return forecast, None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SeriesResult(TrainedSeries):
    """The forecasters of one series, with their back-test.

    Attributes
    ----------
    backtest_result : Backtest
        The back-test, as arrays.
    delayed_forecast : ndarray of shape (n_origins, n_leads), or None
        The back-test's forecasts with the future covariates delayed.
    static_forecast : ndarray of shape (n_origins, n_leads), or None
        For a rolling back-test, the forecasts of the model that was never updated.
    files : tuple of str
        Paths of the input files.
    """

    backtest_result: Backtest
    delayed_forecast: np.ndarray | None
    static_forecast: np.ndarray | None
    files: tuple[str, ...] = ()

    @cached_property
    def backtest(self) -> pd.DataFrame:
        """One row per origin and step of the test period, with the measurement, the forecast and its quantiles."""
        return self.backtest_result.to_frame()

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The contents of metrics.json."""
        selection = self.selection
        options = serialize_settings(self.settings)
        params = selection.params
        estimators = [estimator for member in self.forecaster.predictor.members for estimator in member.estimators]
        metrics: dict[str, Any] = {
            "model": options["model"],
            "params": params if options["model"] == "auto" else next(iter(params.values())),
            "blend": selection.ensemble_weights,
            "baseline": selection.spec.baseline,
            "approximate": any(getattr(estimator, "approximate_", False) for estimator in estimators),
            "trials": self.trials["state"].value_counts().to_dict(),
            "validation": {"metric": options["metric"], **selection.validation_scores},
            "test": self.backtest_result.compute_scores(),
            "baselines": self.backtest_result.baseline_scores,
            **self._compute_optional_scores(),
        }
        # Validation excludes plant stops, so the test MAE that it is compared with must exclude them too.
        test_mae = metrics.get("test_without_stops", metrics["test"])["mae"]
        diagnoses = diagnose_run(self.task, selection, self.backtest_result, self.points, test_mae=test_mae)
        return metrics | {"diagnoses": [diagnosis._asdict() for diagnosis in diagnoses], "data": self._describe_data()}

    @property
    def diagnoses(self) -> list[Diagnosis]:
        """The detected problems, the most serious first, each with a suggested action."""
        return [Diagnosis(**entry) for entry in self.metrics["diagnoses"]]

    @cached_property
    def points(self) -> ScoredPoints:
        """The scored points of the back-test, as flat arrays."""
        return ScoredPoints.from_backtest(self.backtest_result)

    def _compute_optional_scores(self) -> dict[str, Any]:
        backtest = self.backtest_result
        measurements = self.task.measurements
        series = measurements.series
        scores: dict[str, Any] = {}
        if self.delayed_forecast is not None:
            scores["test_without_known"] = backtest.score(self.delayed_forecast)
        if weather := series.weather:
            scores["weather"] = {"file": weather.label, "columns": list(weather.columns), **weather.metadata}
        if self.static_forecast is not None:
            scores["test_without_updating"] = backtest.score(self.static_forecast)
        is_stopped = measurements.stop_rule.flag_stops(series).take(backtest.target_rows, mode="clip")
        if is_stopped.any() and (backtest.scored_mask & ~is_stopped).any():
            scores["test_without_stops"] = backtest.score(backtest.forecast, ~is_stopped)
        if self.settings.capacity:
            stop = int(backtest.target_rows[-1, -1]) + 1
            history = self.backtest_forecaster.build_history(series.slice_rows(0, stop))
            lower_bound, upper_bound = self.backtest_forecaster.bounds.compute_limits(
                history, backtest.origins, backtest.leads
            )
            scores["grid"] = backtest.assess_grid_compliance(self.settings.capacity, lower_bound == upper_bound)
        if self.settings.second_metric:
            scores["pareto"] = [
                {**trial.params, "value": trial.outcome.value, "second": trial.outcome.second}
                for trial in self.selection.best_searches[0].result.pareto
            ]
        return scores

    def _describe_data(self) -> dict[str, Any]:
        measurements = self.task.measurements
        series = measurements.series
        return {
            "reading": series.read_log.to_json(),
            "cleaning": measurements.cleaner.count_faults(series),
            "stops": int(measurements.stop_rule.flag_stops(series).sum()),
            "excluded": int((np.isnan(measurements.actual) & ~np.isnan(measurements.measured)).sum()),
            "unused_columns": list(series.unused_columns),
        }
