"""A search's history in the layout of scikit-learn's `cv_results_`."""

from typing import Any

import numpy as np

from swarmcast.tuning.result import SearchResult


def build_cv_results(result: SearchResult, fold_count: int) -> dict[str, Any]:
    """Return the columns of `cv_results_`. Scores are negated losses, and unranked trials share the last rank."""
    history = result.history
    outcomes = [trial.outcome for trial in history]
    candidates = [result.fixed_params | trial.params for trial in history]
    mean_scores = -np.array([outcome.value for outcome in outcomes])
    # Code written for scikit-learn treats the highest mean as the best trial, so an estimate must stay below it.
    mean_scores[mean_scores > -result.value] = np.nextafter(-result.value, -np.inf)
    fold_losses = np.full((len(history), fold_count), np.nan)
    for row, outcome in zip(fold_losses, outcomes, strict=True):
        row[: len(outcome.fold_losses)] = outcome.fold_losses
    ranks = {id(trial): rank for rank, trial in enumerate(result.ranking, 1)}
    columns = {
        "params": candidates,
        **{
            f"param_{name}": _build_column([params.get(name) for params in candidates]) for name in result.scalar_params
        },
        **{f"split{index}_test_score": -fold_losses[:, index] for index in range(fold_count)},
        "mean_test_score": np.where(np.isfinite(mean_scores), mean_scores, np.nan),
        "std_test_score": fold_losses.std(axis=1),
        "rank_test_score": np.array([ranks.get(id(trial), len(ranks) + 1) for trial in history], np.int32),
        "mean_fit_time": np.array([trial.seconds for trial in history]) / fold_count,
        "state": np.array([outcome.state for outcome in outcomes]),
    }
    if result.pareto:
        columns["mean_test_second_score"] = -np.array([outcome.second for outcome in outcomes], float)
    return columns


def _build_column(values: list[Any]) -> np.ndarray:
    is_numeric = all(isinstance(value, int | float) for value in values)
    return np.array(values) if is_numeric else np.fromiter(values, object, len(values))
