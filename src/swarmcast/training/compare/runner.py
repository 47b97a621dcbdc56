"""The runs of a model comparison, each a search, a fit and a back-test, and the state that they share."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import joblib
import numpy as np

from swarmcast.data import Series
from swarmcast.errors import InputError
from swarmcast.features.history import History
from swarmcast.features.signal import compute_row_mean
from swarmcast.features.spec import FeatureSpec
from swarmcast.features.table import FeatureTable
from swarmcast.forecasting.predictor import train_predictors
from swarmcast.forecasting.sample import SeriesRows, TrainingSet
from swarmcast.parallel.threads import limit_native_threads
from swarmcast.training.compare.runs import BacktestResult, RunResult, RunResults, execute_runs, select_checkpoints
from swarmcast.training.compare.spec import ComparisonSpec, RunSpec
from swarmcast.training.searches import RunContext
from swarmcast.training.selection import TuningResult, apply_final_params, tune_members
from swarmcast.training.task import ForecastTask, build_task
from swarmcast.tuning.options import UNTUNED

MAX_PREDICTION_ROWS = 2_000_000  # Of predictions.csv, at about 90 bytes each. More retain the forecasts of more seeds.


class EvaluationSet:
    """The test period that all models share.

    Attributes
    ----------
    backtest : Backtest
        Origins, measurements and naive forecasts. Its own forecast is a placeholder of zeros.
    test_metric : {"rmse", "mae"}
        The test score that corresponds to the loss that the searches minimize.
    target : str
        Name of the target column.
    retained_seeds : range
        Seeds whose forecasts are retained for predictions.csv and the figures.
    """

    def __init__(self, task: ForecastTask, spec: ComparisonSpec) -> None:
        self.backtest = task.backtest_setup.build_backtest(np.zeros((len(task.origins), len(task.spec.leads))), {})
        self.test_metric = "rmse" if task.metric_spec.loss == "squared" else "mae"
        self.target = task.settings.target
        rows_per_seed = self.backtest.actual.size * len(spec.models) * len(spec.labels)
        retained_count = max(min(MAX_PREDICTION_ROWS // rows_per_seed, spec.seed_count), 1)
        self.retained_seeds = range(spec.settings.seed, spec.settings.seed + retained_count)

    def evaluate_forecast(self, forecast: np.ndarray, retain_forecast: bool = True) -> BacktestResult:
        """Score `forecast`, of shape (n_origins, n_leads), against the measurements."""
        if not np.isfinite(forecast[self.backtest.scored_mask]).all():
            raise InputError("The tuned model's forecasts are not finite. Narrow its search ranges with `param`.")
        absolute_errors = np.abs(self.backtest.compute_errors(forecast))
        origin_losses = compute_row_mean(absolute_errors**2 if self.test_metric == "rmse" else absolute_errors)
        retained_forecast = forecast.astype(float).ravel() if retain_forecast else np.empty(0)
        return BacktestResult(self.backtest.score(forecast), origin_losses, retained_forecast)


class FeatureTables:
    """The features of one `FeatureSpec` for tuning, for the fit on all rows before the test period, and for testing."""

    @limit_native_threads()
    def __init__(self, task: ForecastTask, spec: FeatureSpec) -> None:
        self._task = task
        self.spec = spec
        data = task.training_data
        self.tuning_table = data.build_table(spec, profiles_before=task.folds[0].start)
        self.training_set = TrainingSet([SeriesRows(data, data.build_table(spec), 0, len(data))])

        training_history = self.training_set.table.history
        # The extra lead of a daily schedule can extend past the end of the series.
        series = task.measurements.series.slice_rows(0, task.origins[-1] + 1 + spec.max_lead)
        cleaned_inputs = task.measurements.cleaner.clean_inputs(series)
        history = History(spec, training_history.day_profiles, cleaned_inputs, series.clock, series.weather)
        self.test_table = FeatureTable(history, int(task.origins[0]))
        bounds = task.fit_bounds(training_history, data.labels)
        self.forecast_limits = bounds.compute_limits(history, task.origins, task.spec.leads)

    def __reduce__(self) -> tuple:
        """Rebuild the tables in the worker process, because they are large and contain locks."""
        return FeatureTables, (self._task, self.spec)


class ModelRunner:
    """Executes the runs of one model.

    The constructor evaluates the untuned model once. That selects the baseline for all runs, and fills the shared
    caches so that no run's CPU time includes them.
    """

    @limit_native_threads()
    def __init__(self, task: ForecastTask, tables: FeatureTables, evaluation: EvaluationSet) -> None:
        self._tables = tables
        self._evaluation = evaluation
        self._problem_cache: dict = {}
        self._backtest_cache: dict[str, BacktestResult] = {}
        with suppress(Exception):  # The runs raise the same error, and report it.
            baseline = self._tune_model(_replace_settings(task, optimizer=UNTUNED)).spec.baseline
            if task.settings.baseline == "auto" and baseline != "arima":
                task = replace(_replace_settings(task, baseline=baseline), spec=replace(task.spec, baseline=baseline))
        self._task = _replace_settings(task, jobs=1)

    def __reduce__(self) -> tuple:
        """Call the constructor in the worker process, to fill the caches there too."""
        return ModelRunner, (self._task, self._tables, self._evaluation)

    def execute_run(self, run: RunSpec) -> RunResult:
        """Tune the model with the optimizer and seed of `run`, then fit and back-test the best candidate."""
        task = replace(self._task, settings=run.apply_to_settings(self._task.settings))
        start_time = time.thread_time()
        tuning_result = self._tune_model(task)
        cpu_seconds = time.thread_time() - start_time
        search_result = tuning_result.best_searches[0].result
        return RunResult(
            objective_value=search_result.value,
            trial_count=len(search_result.convergence),
            convergence=select_checkpoints(search_result.convergence, task.settings.trials or 0),
            cpu_seconds=cpu_seconds,
            params=" ".join(f"{name}={value}" for name, value in search_result.scalar_params.items()),
            backtest=self._get_backtest(tuning_result, retain_forecast=run.seed in self._evaluation.retained_seeds),
        )

    def _tune_model(self, task: ForecastTask) -> TuningResult:
        tuning_result = tune_members(task, RunContext(), self._tables.tuning_table, problem_cache=self._problem_cache)
        return replace(tuning_result, members=apply_final_params(task, tuning_result.members))

    def _get_backtest(self, tuning_result: TuningResult, retain_forecast: bool) -> BacktestResult:
        """Return a cached back-test if possible, because many searches select the same parameters."""
        if not isinstance(self._task.settings.model, str):  # A custom estimator may be non-deterministic.
            return self._run_backtest(tuning_result, retain_forecast)
        key = joblib.hash((tuning_result.spec, tuning_result.members, retain_forecast))
        if key not in self._backtest_cache:
            self._backtest_cache[key] = self._run_backtest(tuning_result, retain_forecast)
        return self._backtest_cache[key]

    def _run_backtest(self, tuning_result: TuningResult, retain_forecast: bool) -> BacktestResult:
        feature_spec = tuning_result.spec.features
        tables = self._tables if feature_spec == self._tables.spec else FeatureTables(self._task, feature_spec)
        (predictor,) = train_predictors(tuning_result.spec, tuning_result.members, [tables.training_set], jobs=1)
        origins = self._evaluation.backtest.origins
        chunk_forecasts = [
            predictor.predict_path(tables.test_table, chunk).point for chunk in predictor.split_origins(origins)
        ]
        forecast = tables.test_table.history.to_original_units(np.concatenate(chunk_forecasts))
        return self._evaluation.evaluate_forecast(np.clip(forecast, *tables.forecast_limits), retain_forecast)


def compare_models(spec: ComparisonSpec, series: Series, context: RunContext) -> tuple[EvaluationSet, RunResults]:
    """Return the test period, and the results of the runs in `spec` followed by those of the naive forecasts."""
    context.report_stage("Building features")
    evaluation, runners = build_runners(spec, series)
    results = execute_runs(_dispatch_run, runners, spec, context)
    for name, forecast in evaluation.backtest.baselines.items():
        naive_run = RunSpec(model=name, optimizer=UNTUNED, seed=None, constants={})
        results.append((naive_run, RunResult(backtest=evaluation.evaluate_forecast(forecast))))
    return evaluation, results


@limit_native_threads()
def build_runners(spec: ComparisonSpec, series: Series) -> tuple[EvaluationSet, dict[str, ModelRunner]]:
    """Return the test period and a runner for each model. Models with equal features share their tables."""
    tasks = {model: build_task(series, settings) for model, settings in spec.models.items()}
    evaluation = EvaluationSet(next(iter(tasks.values())), spec)
    table_cache: list[FeatureTables] = []
    runners = {}
    for model, task in tasks.items():
        tables = next((tables for tables in table_cache if tables.spec == task.spec.features), None)
        if tables is None:
            tables = FeatureTables(task, task.spec.features)
            table_cache.append(tables)
        runners[model] = ModelRunner(task, tables, evaluation)
    return evaluation, runners


def _replace_settings(task: ForecastTask, **changes: Any) -> ForecastTask:
    return replace(task, settings=replace(task.settings, **changes))


def _dispatch_run(runners: Mapping[str, ModelRunner], run: RunSpec) -> RunResult:
    return runners[run.model].execute_run(run)
