"""The tables and statistics of a finished comparison."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from swarmcast.evaluation.backtest import Backtest
from swarmcast.evaluation.significance import run_friedman_test
from swarmcast.training.compare.runner import EvaluationSet
from swarmcast.training.compare.runs import RunResults
from swarmcast.training.compare.spec import ComparisonSpec, RunSpec
from swarmcast.training.compare.tables import (
    build_convergence_table,
    build_function_summary,
    build_model_summary,
    build_pairwise_table,
    build_runs_table,
)


class ComparisonResult:
    """The tables that comparisons of models and comparisons on benchmark functions have in common.

    Attributes
    ----------
    runs, summary, pairwise, convergence : pandas.DataFrame
        The contents of the CSV files with these names. `ModelComparison` and `FunctionComparison` list the columns.
    spec : ComparisonSpec
        The validated options.
    group_column : {"model", "function"}
        The column that identifies the problem that the optimizers solved.
    objective_column : {"validation", "best"}
        The column of `runs` that the optimizers minimized.
    """

    group_column: ClassVar[str]
    objective_column: ClassVar[str]
    summary: pd.DataFrame

    def __init__(
        self, spec: ComparisonSpec, results: RunResults, runs_table: pd.DataFrame, score_columns: list[str]
    ) -> None:
        self.spec = spec
        self.runs = runs_table
        self.convergence = build_convergence_table(results, self.group_column, spec.budget)
        self.pairwise = build_pairwise_table(runs_table, self.group_column, score_columns)

    @property
    def metric(self) -> str:
        """Display name of the quantity that the searches minimized."""
        raise NotImplementedError


class ModelResult(ComparisonResult):
    """The result of a comparison of models.

    Attributes
    ----------
    evaluation : EvaluationSet
        The test period, with its measurements and naive forecasts.
    """

    group_column = "model"
    objective_column = "validation"

    def __init__(self, spec: ComparisonSpec, evaluation: EvaluationSet, results: RunResults) -> None:
        runs_table = build_runs_table(results, self.group_column, self.objective_column)
        super().__init__(spec, results, runs_table, [self.objective_column, evaluation.test_metric])
        self.evaluation = evaluation
        self.summary = build_model_summary(runs_table, results, evaluation, spec.labels)
        self._results = results

    @property
    def winner(self) -> pd.Series:
        """The row of `summary` with the lowest mean validation error."""
        return self.summary[self.summary["winner"]].iloc[0]

    @property
    def p_friedman(self) -> float | None:
        """The p-value of the Friedman test that all methods have equal mean rank by validation error."""
        return self.summary["p_friedman"].iloc[0]

    @property
    def metric(self) -> str:
        """Display name of the validation metric, such as "MAE"."""
        metric: Any = self.spec.settings.metric
        if metric == "r2":
            return "1 - R2"
        return getattr(metric, "__name__", None) or str(metric).upper()

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The forecasts of each run for the test period, with the measurements."""
        return pd.concat(self.iter_prediction_tables(), ignore_index=True)

    def iter_prediction_tables(self) -> Iterator[pd.DataFrame]:
        """Yield the rows of `predictions` one run at a time."""
        for run, backtest in self.iter_backtests():
            frame = backtest.to_frame()
            key_columns = {"model": run.model, "optimizer": run.optimizer, "seed": run.seed}
            yield frame.assign(**key_columns).astype({"seed": "Int64"})[[*key_columns, *frame]]

    def iter_backtests(self) -> Iterator[tuple[RunSpec, Backtest]]:
        """Yield the runs whose forecasts were retained, ordered by seed, and then the naive forecasts."""
        template = self.evaluation.backtest
        for run, result in self._results:
            if result.backtest and len(result.backtest.forecast):
                yield run, replace(template, forecast=np.reshape(result.backtest.forecast, template.actual.shape))


class FunctionResult(ComparisonResult):
    """The result of a comparison on benchmark functions."""

    group_column = "function"
    objective_column = "best"

    def __init__(self, spec: ComparisonSpec, results: RunResults) -> None:
        runs_table = build_runs_table(results, self.group_column, self.objective_column, test_metrics=())
        super().__init__(spec, results, runs_table.drop(columns="params"), [self.objective_column])
        self.summary = build_function_summary(self.runs, spec.labels)

    @property
    def metric(self) -> str:
        """Display name of the objective: "value"."""
        return "value"

    @property
    def ranks(self) -> pd.Series:
        """The rank of each optimizer by its mean best value, averaged over the functions. 1 is best."""
        return self._mean_values.rank(axis=1).mean()

    @property
    def p_friedman(self) -> float | None:
        """The p-value of the Friedman test of equal mean rank, over the functions or over one function's seeds."""
        mean_values = self._mean_values
        return run_friedman_test(mean_values.to_numpy()) if len(mean_values) > 1 else self.summary["p_friedman"].iloc[0]

    @property
    def winner(self) -> pd.Series:
        """The first row of `summary` for the optimizer with the lowest value in `ranks`. Random search wins ties."""
        return self.summary[self.summary["optimizer"] == self.ranks.iloc[::-1].idxmin()].iloc[0]

    @property
    def _mean_values(self) -> pd.DataFrame:
        mean_values = self.summary.pivot(index="function", columns="optimizer", values="best_mean")
        return mean_values[list(self.spec.labels)].fillna(np.inf)
