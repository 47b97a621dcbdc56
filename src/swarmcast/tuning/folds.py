"""The generic objective for estimators: clone, fit and score on each fold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from swarmcast.objective import EstimatorLoss, Fold, Objective, Outcome, Problem, Trial
from swarmcast.space import Params

MIN_TRIALS_TO_PRUNE = 8  # Complete trials. Fewer saves more fits, but may prune the best candidate.


def count_rows(X: Any) -> int:
    """Return the number of rows of an array, a sparse matrix, a table or a list."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(data: Any, rows: np.ndarray) -> Any:
    """Select `rows` by position from an array, a sparse matrix, a table or a list."""
    if hasattr(data, "iloc") or type(data).__module__.startswith("pyarrow"):
        return data.take(rows)
    return data[rows] if hasattr(data, "shape") else [data[row] for row in rows]


def slice_params(params: Params, rows: np.ndarray, row_count: int) -> Params:
    """Return `params` with `rows` selected from each list or array of length `row_count`."""
    return {name: take_rows(value, rows) if _is_per_row(value, row_count) else value for name, value in params.items()}


def _is_per_row(value: Any, row_count: int) -> bool:
    return (isinstance(value, list) or getattr(value, "ndim", 0) > 0) and len(value) == row_count


def clone_with_params(estimator: Any, params: Params) -> Any:
    """Return an unfitted clone with `params` set. The values are cloned too, because they may be estimators."""
    return clone(estimator).set_params(**clone(params, safe=False))


def get_weight_keyword(estimator: Any) -> str | None:
    """Return the keyword by which `estimator.fit` takes sample weights, or None if it takes none."""
    if isinstance(estimator, Pipeline):
        step_name, final_estimator = estimator.steps[-1]
        keyword = get_weight_keyword(final_estimator)
        return keyword and f"{step_name}__{keyword}"
    return "sample_weight" if hasattr(estimator, "fit") and has_fit_parameter(estimator, "sample_weight") else None


class FoldObjective(Objective):
    """Cross-validation of any estimator, with pruning between folds. The arguments are as in `tune`."""

    def __init__(
        self, estimator: Any, problem: Problem, scorer: EstimatorLoss | None = None, fit_params: Params | None = None
    ) -> None:
        self.estimator = estimator
        self.problem = problem
        self.scorer = scorer
        self.releases_gil = getattr(estimator, "releases_gil", False)
        self.fit_params = dict(fit_params or {})
        if problem.weights is not None and (keyword := get_weight_keyword(estimator)):
            self.fit_params[keyword] = problem.weights
        self.is_pairwise = hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise

    def score(self, candidates: Sequence[Params], history: Sequence[Trial]) -> list[Outcome]:
        """Cross-validate each candidate. An outcome's `curve` is the running mean of its fold losses."""
        return [self._score_candidate(params, history) for params in candidates]

    def _score_candidate(self, params: Params, history: Sequence[Trial]) -> Outcome:
        # An unseeded estimator would make trials irreproducible, and the refitted model differ from the scored one.
        seed_params = {
            name: self.problem.seed
            for name, value in clone_with_params(self.estimator, params).get_params().items()
            if value is None and name.rpartition("__")[2] == "random_state"
        }
        folds = self.problem.folds
        reference_trials = history if len(folds) > 1 else []
        curves = np.array([trial.outcome.curve for trial in reference_trials if trial.outcome.state == "complete"])
        losses: list[float] = []
        second_losses: list[float | None] = []
        curve: list[float] = []
        for fold in folds:
            loss, second_loss = self._score_fold(clone_with_params(self.estimator, params | seed_params), fold)
            losses.append(loss)
            second_losses.append(second_loss)
            curve.append(float(np.mean(losses)))
            if not np.isfinite(loss):
                break
            if len(curve) < len(folds) and (estimate := _estimate_pruned_loss(curve, curves)) is not None:
                return Outcome(estimate, "pruned", curve=tuple(curve), fold_losses=tuple(losses))
        second_value = None if None in second_losses else float(np.mean(np.array(second_losses)))
        return Outcome(
            curve[-1], second=second_value, curve=tuple(curve), learnt=seed_params, fold_losses=tuple(losses)
        )

    def _score_fold(self, model: Any, fold: Fold) -> tuple[float, float | None]:
        problem = self.problem
        train_rows, validation_rows = fold
        X_train = take_rows(problem.X, train_rows)
        X_validation = take_rows(problem.X, validation_rows)
        if self.is_pairwise:
            X_train, X_validation = (getattr(X, "iloc", X)[:, train_rows] for X in (X_train, X_validation))
        y_train = None if problem.y is None else take_rows(problem.y, train_rows)
        model.fit(X_train, y_train, **slice_params(self.fit_params, train_rows, count_rows(problem.X)))
        if self.scorer:
            return self.scorer(model, X_validation, validation_rows)
        predictions = np.asarray(model.predict(X_validation))
        second_loss = float(problem.second_loss(validation_rows, predictions)) if problem.second_loss else None
        return float(problem.loss(validation_rows, predictions)), second_loss


def _estimate_pruned_loss(curve: list[float], complete_curves: np.ndarray) -> float | None:
    """Estimate the final loss of a candidate that should be pruned, or return None to continue evaluating it.

    A candidate is pruned if its partial `curve` is above the median of `complete_curves`, of shape (n_trials, n_folds),
    and even their largest improvement over the remaining folds would not make it the best trial.
    """
    if len(complete_curves) < MIN_TRIALS_TO_PRUNE:
        return None
    partial_losses = complete_curves[:, len(curve) - 1]
    final_losses = complete_curves[:, -1]
    loss_changes = final_losses - partial_losses
    if curve[-1] <= np.median(partial_losses) or curve[-1] + loss_changes.min() <= final_losses.min():
        return None
    return float(curve[-1] + np.median(loss_changes))
