"""The results of a fleet: a compact record of each series, and their aggregation."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, Unpack

import pandas as pd

from swarmcast.data import Source
from swarmcast.evaluation.backtest import Backtest
from swarmcast.forecasting.aggregation import TOTAL_ID, Total
from swarmcast.forecasting.fleet import Fleet, concatenate_with_ids
from swarmcast.forecasting.forecaster import Forecaster, PredictKeywords
from swarmcast.settings.definitions import Settings
from swarmcast.training.series_result import SeriesResult, TrainedSeries
from swarmcast.training.total import (
    Summand,
    aggregate_backtests,
    build_backtest_summand,
    build_hindcast_summand,
    build_validation_summand,
    fit_total,
)
from swarmcast.training.train import get_storable_options
from swarmcast.training.trained_group import TrainedGroup

POOL_ID = "pooled"  # The id of a pool's trials.
SCORE_COLUMNS = ("id", "mae", "rmse", "naive_mae", "skill", "coverage", "mape", "r2", "failure")


@dataclass(frozen=True, kw_only=True)
class SeriesRecord:
    """What a fleet retains of one series.

    Attributes
    ----------
    forecaster : Forecaster
        Trained on all rows.
    metrics : dict
        As for a single series. Empty for a pooled series that has no rows in the test period.
    forecast_needs : str or None
        The inputs that the next forecast requires, if they are missing.
    tables : dict of bytes
        "forecast", "backtest" and "trials", where they exist, as Parquet, which is compact and can be journaled as is.
    summands : dict or None
        With `total`, the "test" summand and, where they exist, the "validation" and "hindcast" summands.
    """

    forecaster: Forecaster
    metrics: dict[str, Any]
    forecast_needs: str | None
    tables: dict[str, bytes]
    summands: dict[str, Summand] | None = None

    @classmethod
    def from_result(cls, result: TrainedSeries) -> Self:
        """Build the record of `result`, which has a back-test only if it is a `SeriesResult`."""
        frames = {"forecast": result.forecast}
        metrics = {}
        summands = None
        if isinstance(result, SeriesResult):
            frames["backtest"] = result.backtest
            metrics = result.metrics
            summands = _build_summands(result) if result.settings.total else None
        if not result.task.is_pooled:
            trials = result.trials
            frames["trials"] = trials.astype(dict.fromkeys(trials.columns[trials.dtypes == "object"], "str"))
        return cls(
            forecaster=result.forecaster,
            metrics=metrics,
            forecast_needs=result.forecast_needs,
            tables={name: frame.to_parquet() for name, frame in frames.items() if frame is not None},
            summands=summands,
        )

    def read_table(self, name: str) -> pd.DataFrame:
        """Decode the table `name`."""
        return pd.read_parquet(io.BytesIO(self.tables[name]))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FleetResult:
    """The aggregated results of all series of a fleet.

    Attributes
    ----------
    settings : Settings
        The settings of the fit.
    runs : dict of SeriesRecord
        The fitted series, by id.
    failures : dict of str
        The error message of each series that could not be fitted, by id.
    files : tuple of str
        Paths of the input files.
    pool : TrainedGroup or None
        The global model, or None if each series has its own.
    """

    settings: Settings
    runs: dict[str, SeriesRecord]
    failures: dict[str, str]
    files: tuple[str, ...] = ()
    pool: TrainedGroup | None = None

    @cached_property
    def forecaster(self) -> Fleet:
        """The forecasters of all series, trained on all rows."""
        forecasters = {series_id: run.forecaster for series_id, run in self.runs.items()}
        template = self.pool.build_template(forecasters, get_storable_options(self.settings)) if self.pool else None
        total = self._total
        if total and self._total_backtest:
            total = replace(total, test_scores=self._total_backtest.compute_scores())
        return Fleet(str(self.settings.id), forecasters, template, total)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The contents of metrics.json: "series" (the metrics by id), "failures" and "pooled"."""
        metrics_by_id = {series_id: run.metrics for series_id, run in self.runs.items() if run.metrics}
        if backtest := self._total_backtest:
            total = {
                "test": backtest.compute_scores(),
                "baselines": backtest.baseline_scores,
                "lacks": self.untested_ids,
            }
            metrics_by_id = {TOTAL_ID: total} | metrics_by_id
        return {"series": metrics_by_id, "failures": self.failures, "pooled": bool(self.pool)}

    @property
    def untested_ids(self) -> list[str]:
        """The series that failed or have no rows in the test period. If there are any, the total has no back-test."""
        return [series_id for series_id, run in self.runs.items() if not run.metrics] + list(self.failures)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row of test scores per series. `skill` is 1 - MAE / MAE of the best naive forecast."""
        metrics_by_id = self.metrics["series"]
        rows = [{"id": series_id, **_get_test_scores(metrics)} for series_id, metrics in metrics_by_id.items()]
        rows += [{"id": series_id} for series_id in self.runs if series_id not in metrics_by_id]
        rows += [{"id": series_id, "failure": message} for series_id, message in self.failures.items()]
        return pd.DataFrame(rows).reindex(columns=list(SCORE_COLUMNS))

    @cached_property
    def forecast(self) -> pd.DataFrame | None:
        """The forecasts after the last measurements, with an `id` column. None if no series has one."""
        forecasts = self._read_tables("forecast")
        return self.forecaster.combine_forecasts(forecasts) if forecasts else None

    @property
    def forecast_needs(self) -> str | None:
        """A message that names the missing inputs of the first series without a forecast, or None."""
        for series_id, run in self.runs.items():
            if run.forecast_needs:
                return f"For {series_id!r}: {run.forecast_needs}"
        return None

    @cached_property
    def backtest(self) -> pd.DataFrame:
        """The back-tests of all tested series and of the total, with an `id` column."""
        return concatenate_with_ids(
            {series_id: self.get_series_backtest(series_id) for series_id in self.metrics["series"]}
        )

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per trial, with an `id` column, which is "pooled" for a pool."""
        return concatenate_with_ids({POOL_ID: self.pool.selection.trials} if self.pool else self._read_tables("trials"))

    def get_series_backtest(self, series_id: str) -> pd.DataFrame:
        """Return the back-test of the series `series_id`, or of the total."""
        if self._total_backtest and series_id == TOTAL_ID:
            return self._total_backtest.to_frame()
        return self.runs[series_id].read_table("backtest")

    def predict(
        self,
        data: Source | None = None,
        future: Source | None = None,
        jobs: int = 1,
        **options: Unpack[PredictKeywords],
    ) -> pd.DataFrame:
        """Forecast each series from new data with the models that were trained on all rows.

        Parameters
        ----------
        data : path, DataFrame or list of them, optional
            Recent measurements, with the id column and the other columns of the fit.
        future : path, DataFrame or list of them, optional
            Values of the `known` columns over the horizon, if `data` does not contain them.
        jobs : int, default 1
            Number of worker processes.
        **options
            Further arguments of `Fleet.predict`, such as `weather` and `at`.

        Returns
        -------
        DataFrame
            One row per series and step. A series that cannot be forecast is omitted with a warning.

        Raises
        ------
        InputError
            If the inputs cannot be read, or no series can be forecast.
        """
        return self.forecaster.predict(data, future, jobs, **options)

    @cached_property
    def _total(self) -> Total | None:
        if not self.settings.total:
            return None
        return fit_total([*self.runs, *self.failures], self._get_summands("validation"), self.settings.quantiles)

    @cached_property
    def _total_backtest(self) -> Backtest | None:
        if not self._total or self.untested_ids:
            return None
        first_run = next(iter(self.runs.values()))
        return aggregate_backtests(
            self._total, self._get_summands("test"), self._get_summands("hindcast"), first_run.forecaster
        )

    def _get_summands(self, period: str) -> list[Summand]:
        return [run.summands[period] for run in self.runs.values() if run.summands and period in run.summands]

    def _read_tables(self, name: str) -> dict[str, pd.DataFrame]:
        return {series_id: run.read_table(name) for series_id, run in self.runs.items() if name in run.tables}


def _build_summands(result: SeriesResult) -> dict[str, Summand]:
    summands = {"test": build_backtest_summand(result.backtest_result)}
    series = result.task.measurements.series
    if hindcast := build_hindcast_summand(result.backtest_forecaster, series, result.backtest_result.origins):
        summands["hindcast"] = hindcast
    if result.validation_forecasts:
        selection = result.selection
        summands["validation"] = build_validation_summand(
            result.validation_forecasts, selection.interval_model, selection.bias_fraction
        )
    return summands


def _get_test_scores(metrics: Mapping[str, Any]) -> dict[str, Any]:
    scores = metrics["test"]
    baseline_name = scores["best_baseline"]
    return scores | {"naive_mae": metrics["baselines"][baseline_name]["mae"], "skill": scores["skill"][baseline_name]}
