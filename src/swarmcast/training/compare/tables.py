"""Data frames of a comparison: individual runs, statistics over seeds, and significance tests."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from swarmcast.evaluation.significance import (
    Significance,
    apply_holm_correction,
    count_overlapping_origins,
    run_diebold_mariano_test,
    run_friedman_test,
    run_signed_rank_test,
)
from swarmcast.training.compare.runner import EvaluationSet
from swarmcast.training.compare.runs import RunResults, compute_checkpoints
from swarmcast.training.compare.spec import RANDOM_SEARCH
from swarmcast.tuning.options import UNTUNED

METHOD_COLUMNS = ["model", "optimizer"]
TEST_METRICS = ["rmse", "mae", "mape", "r2"]
AVERAGED_COLUMNS = ["validation", *TEST_METRICS, "trials", "seconds"]

type MethodKey = tuple[str, str]
"""A model name and an optimizer name."""


def build_runs_table(
    results: RunResults, group_column: str, objective_column: str, test_metrics: Sequence[str] = TEST_METRICS
) -> pd.DataFrame:
    """Return one row per run, grouped by method.

    A naive forecast has one row, without a seed. The column "error" is present only if a run failed.
    """
    table = pd.DataFrame(
        {
            group_column: run.model,
            "optimizer": run.optimizer,
            "seed": run.seed,
            objective_column: result.objective_value,
            **{name: result.backtest.scores[name] if result.backtest else None for name in test_metrics},
            "trials": result.trial_count,
            "seconds": result.cpu_seconds,
            "params": result.params,
            "error": result.error,
        }
        for run, result in results
    ).astype({"seed": "Int64", **dict.fromkeys(test_metrics, float)})
    row_order = table.groupby([group_column, "optimizer"], sort=False).ngroup().argsort(kind="stable")
    table = table.iloc[row_order].reset_index(drop=True)
    return table if table["error"].ne("").any() else table.drop(columns="error")


def build_convergence_table(results: RunResults, group_column: str, budget: int) -> pd.DataFrame:
    """Return the best objective value so far at each checkpoint of each run."""
    keys = pd.DataFrame(
        [(run.model, run.optimizer, run.seed) for run, _ in results], columns=[group_column, "optimizer", "seed"]
    ).astype({"seed": "Int64"})
    table = keys.loc[keys.index.repeat([len(result.convergence) for _, result in results])]
    evaluations = np.concatenate([compute_checkpoints(result.trial_count, budget) for _, result in results])
    best_values = np.concatenate([result.convergence for _, result in results])
    best_values = np.where(np.isfinite(best_values), best_values, np.nan)
    return table.assign(evaluation=evaluations, best=best_values).reset_index(drop=True)


def build_pairwise_table(runs_table: pd.DataFrame, group_column: str, score_columns: Sequence[str]) -> pd.DataFrame:
    """Return the Wilcoxon signed-rank test for each pair of optimizers and each of `score_columns`.

    The Holm correction is applied over the pairs of one model or function and one score.
    """
    rows: list[tuple] = []
    for group_name, group_runs in runs_table[runs_table["optimizer"] != UNTUNED].groupby(group_column, sort=False):
        pairs = list(combinations(group_runs["optimizer"].unique(), 2))
        for score_column in score_columns:
            scores = group_runs.pivot(index="seed", columns="optimizer", values=score_column)
            samples = [(scores[first].to_numpy(), scores[second].to_numpy()) for first, second in pairs]
            tests = [run_signed_rank_test(*sample_pair) for sample_pair in samples]
            p_values = _correct_p_values(tests)
            for pair, (first, second), test, p_value in zip(pairs, samples, tests, p_values, strict=True):
                outcome_counts = ((first < second).sum(), (first == second).sum(), (first > second).sum())
                rows.append(
                    (group_name, score_column, *pair, *outcome_counts, p_value, test and test.select_better(*pair))
                )
    columns = [group_column, "score", "first", "second", "wins", "ties", "losses", "p", "better"]
    return pd.DataFrame(rows, columns=columns)


def build_function_summary(runs_table: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    """Return statistics over seeds for each function and optimizer. "rank" and "p_friedman" are per function."""
    ranks = runs_table.groupby(["function", "seed"])["best"].rank(na_option="bottom")
    method_groups = runs_table.assign(rank=ranks).groupby(["function", "optimizer"], sort=False)
    summary = method_groups.agg(
        runs=("best", "count"),
        **{f"best_{statistic}": ("best", statistic) for statistic in ("mean", "std", "median", "min", "max")},
        trials_mean=("trials", "mean"),
        seconds_mean=("seconds", "mean"),
        rank=("rank", "mean"),
    ).reset_index()
    summary.insert(2, "label", summary["optimizer"].map(labels))
    p_values = {
        name: run_friedman_test(
            function_runs.pivot(index="seed", columns="optimizer", values="best").dropna(axis=1).to_numpy()
        )
        for name, function_runs in runs_table.groupby("function")
    }
    return summary.assign(p_friedman=[p_values[name] for name in summary["function"]])


def build_model_summary(
    runs_table: pd.DataFrame, results: RunResults, evaluation: EvaluationSet, labels: Mapping[str, str]
) -> pd.DataFrame:
    """Return the mean and standard deviation over seeds for each method, and its significance tests.

    The Holm correction is applied over each column of pairwise p-values.
    """
    successful_trials = runs_table["trials"].where(runs_table["rmse"].notna())
    method_groups = runs_table.assign(trials=successful_trials).groupby(METHOD_COLUMNS, sort=False)
    summary = method_groups[AVERAGED_COLUMNS].agg(["mean", "std"])
    summary.columns = [f"{name}_{statistic}" for name, statistic in summary.columns]
    methods: list[MethodKey] = list(summary.index)
    naive_names = evaluation.backtest.baselines
    summary.insert(0, "label", ["Naive" if model in naive_names else labels[name] for model, name in methods])
    summary.insert(1, "runs", method_groups["rmse"].count())
    winner = _select_winner(summary)

    validation_scores = _pivot_by_seed(runs_table, "validation")
    test_scores = _pivot_by_seed(runs_table, evaluation.test_metric)
    random_search_tests = [_compare_seeds(validation_scores, method, (method[0], RANDOM_SEARCH)) for method in methods]
    winner_tests = [_compare_seeds(test_scores, method, winner) for method in methods]

    losses = _average_origin_losses(results)
    overlap = count_overlapping_origins(evaluation.backtest.origins, evaluation.backtest.lead_range[1])
    diebold_mariano_tests = [
        run_diebold_mariano_test(losses[winner], losses[method], overlap)
        if method != winner and method in losses
        else None
        for method in methods
    ]
    return summary.assign(
        rank=validation_scores.rank(axis=1, na_option="bottom").mean(),
        p_friedman=run_friedman_test(validation_scores.dropna(axis=1).to_numpy()),
        **_build_test_columns("random", random_search_tests, "this", RANDOM_SEARCH),
        **_build_test_columns("winner", winner_tests, "this", "winner"),
        **_build_test_columns("diebold_mariano", diebold_mariano_tests, "winner", "this"),
        winner=[method == winner for method in methods],
    ).reset_index()


def _select_winner(summary: pd.DataFrame) -> MethodKey:
    """Return the method with the lowest mean validation error among those with the most successful runs.

    The mean of a method that failed on some seeds is biased, because it covers only the other seeds.
    """
    # Reversed, so that the untuned model or random search, which come last, win a tie.
    candidates = summary.dropna(subset="validation_mean").iloc[::-1]
    return candidates[candidates["runs"] == candidates["runs"].max()]["validation_mean"].idxmin()


def _pivot_by_seed(runs_table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return `column` with a row per seed and a column per method. Naive forecasts are omitted."""
    return runs_table.dropna(subset="seed").pivot(index="seed", columns=METHOD_COLUMNS, values=column)


def _compare_seeds(scores: pd.DataFrame, method: MethodKey, comparator: MethodKey) -> Significance | None:
    if method == comparator or method not in scores:
        return None
    return run_signed_rank_test(scores[method].to_numpy(), scores[comparator].to_numpy())


def _average_origin_losses(results: RunResults) -> dict[MethodKey, np.ndarray]:
    """Return each method's loss at each origin, averaged over its seeds."""
    losses_by_method: dict[MethodKey, list[np.ndarray]] = defaultdict(list)
    for run, result in results:
        if result.backtest:
            losses_by_method[run.model, run.optimizer].append(result.backtest.origin_losses)
    return {method: np.mean(losses, axis=0) for method, losses in losses_by_method.items()}


def _build_test_columns(
    suffix: str, tests: Sequence[Significance | None], first_name: str, second_name: str
) -> dict[str, Any]:
    return {
        f"p_{suffix}": _correct_p_values(tests),
        f"better_{suffix}": [test and test.select_better(first_name, second_name) for test in tests],
    }


def _correct_p_values(tests: Sequence[Significance | None]) -> np.ndarray:
    return apply_holm_correction([test.p_value if test else None for test in tests])
