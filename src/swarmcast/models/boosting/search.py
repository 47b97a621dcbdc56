"""The XGBoost search objective: small proxy models screen the candidates, and the best are trained in full."""

import math
import threading
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import xgboost

from swarmcast.models.boosting.column_screening import (
    MAX_UNSCREENED_COLUMNS,
    allocate_bins,
    compute_column_importance,
    rank_columns,
)
from swarmcast.models.boosting.training_data import BinnedData, TrainingData
from swarmcast.objective import Objective, Outcome, Problem, Trial, find_best_indices
from swarmcast.space import Float, Params, Space

MAX_TREES = 2000  # A higher limit helps only the lowest learning rates, and takes longer.
EARLY_STOPPING_ROUNDS = 30  # Fewer is faster but may stop on noise.
PROXY_BINS = 64  # Fewer is faster but approximates the full model less well.
PROXY_COLUMNS = 8  # Applies if columns are screened, with the same trade-off.
PROXY_TREES = 32  # More is less biased against low learning rates, but slower.
PROXY_LEARNING_RATE = 0.25  # At the centre of the searched range. Higher needs fewer trees but ranks less accurately.
RUNGS = (2, 3, 4.5, 7)  # Values of learning_rate x tree count at which a proxy is compared with previous proxies.
SURVIVAL_FRACTION = 0.4  # At each rung. Lower is faster but may prune a candidate that converges slowly.
TRIALS_PER_FINALIST_PAIR = 60  # Fewer selects the best candidate more reliably, but trains more in full.
MAX_FINALISTS = 6  # Limits the time spent on full training.


class BinnedFold(NamedTuple):
    """The training and validation matrices of one fold."""

    train: BinnedData
    validation_matrix: xgboost.DMatrix
    validation_rows: np.ndarray


class Checkpoint(NamedTuple):
    """The validation results of all folds at one tree count."""

    mean_loss: float
    tree_count: int
    fold_losses: tuple[float, ...]
    fold_predictions: list[np.ndarray]


class BoostingSearch(Objective):
    """Scores parameter candidates for the XGBoost estimator `template`, on folds that are binned once."""

    def __init__(self, template: Any, problem: Problem, space: Space) -> None:
        self.template = template
        self.problem = problem
        self.space = space
        self.uses_proxies = bool(space) and template.screen_candidates and problem.second_loss is None

        is_screening_unset = template.screen_columns is None and "screen_columns" not in space
        is_wide = problem.X.shape[1] > MAX_UNSCREENED_COLUMNS
        self.implied_params = {"screen_columns": True} if is_screening_unset and is_wide and space else {}

        rate_dimension = space.get("learning_rate")
        central_rate = template.learning_rate
        if isinstance(rate_dimension, Float):
            central_rate = math.sqrt(rate_dimension.low * rate_dimension.high)
        self.trees_per_proxy_tree = max(1, PROXY_LEARNING_RATE / (central_rate or PROXY_LEARNING_RATE))

        self._cache_lock = threading.Lock()
        self._get_importance = cache(self._compute_importance)
        self._get_binned_folds = lru_cache(maxsize=4)(self._bin_folds)

    def __reduce__(self) -> tuple:
        """Pickle only the constructor arguments, because the lock and the caches cannot be pickled."""
        return type(self), (self.template, self.problem, self.space)

    def score(self, candidates: Sequence[Params], history: Sequence[Trial]) -> list[Outcome]:
        """Score each candidate with a proxy model, or in full if proxies are disabled."""
        if self.uses_proxies:
            return [self._score_proxy(params, history) for params in candidates]
        return [self._score_full_model(params) for params in candidates]

    def finalists(self, history: Sequence[Trial]) -> list[int]:
        """Return the indices of the trials with the best proxy scores."""
        finalist_count = min(2 * math.ceil(len(history) / TRIALS_PER_FINALIST_PAIR), MAX_FINALISTS)
        return find_best_indices(history, finalist_count, "pruned")

    def rescore(self, trial: Trial) -> Outcome:
        """Score `trial` with the full model."""
        return self._score_full_model(trial.params)

    def _score_full_model(self, params: Params) -> Outcome:
        """Score the model that `fit` builds. Without `n_estimators`, stop early on the mean loss of the folds."""
        model = self.template.copy_with_params(self.implied_params | params)
        tree_counts = [model.n_estimators] if model.n_estimators else range(1, MAX_TREES + 1)
        checkpoints = self._iter_checkpoints(model, model.get_tree_params(), tree_counts, is_proxy=False)
        best = next(checkpoints)
        for checkpoint in checkpoints:
            if checkpoint.mean_loss < best.mean_loss:
                best = checkpoint
            elif checkpoint.tree_count >= best.tree_count + EARLY_STOPPING_ROUNDS:
                break
        second_loss = None
        if self.problem.second_loss:
            fold_results = zip(self.problem.folds, best.fold_predictions, strict=True)
            second_losses = [self.problem.second_loss(rows, predicted) for (_, rows), predicted in fold_results]
            second_loss = float(np.mean(second_losses))
        refit_params = self.implied_params | {"n_estimators": best.tree_count}
        return Outcome(best.mean_loss, second=second_loss, learnt=refit_params, fold_losses=best.fold_losses)

    def _score_proxy(self, params: Params, history: Sequence[Trial]) -> Outcome:
        """Train a proxy model until its loss at a rung exceeds the threshold that `history` sets for that rung."""
        model = self.template.copy_with_params(self.implied_params | params)
        learning_rate = 1 - (1 - model.learning_rate) ** self.trees_per_proxy_tree
        tree_params = model.get_tree_params() | {"learning_rate": learning_rate}
        # A proxy tree replaces several trees, each of which would sample its columns independently.
        tree_params["colsample_bylevel"] = tree_params.pop("colsample_bytree")

        max_trees = math.ceil(model.n_estimators / self.trees_per_proxy_tree) if model.n_estimators else PROXY_TREES
        rung_tree_counts = [count for rung in RUNGS if (count := math.ceil(rung / learning_rate)) <= max_trees]
        tree_counts = rung_tree_counts
        if model.n_estimators or len(rung_tree_counts) < len(RUNGS):
            tree_counts = [*rung_tree_counts, max_trees]

        losses: list[float] = []
        for rung_index, checkpoint in enumerate(self._iter_checkpoints(model, tree_params, tree_counts, is_proxy=True)):
            losses.append(checkpoint.mean_loss)
            if rung_index < len(rung_tree_counts) and min(losses) > _compute_rung_threshold(history, rung_index):
                break
        loss = losses[-1] if model.n_estimators else min(losses)
        return Outcome(loss, "pruned", curve=tuple(losses[: len(rung_tree_counts)]))

    def _iter_checkpoints(
        self, model: Any, tree_params: Params, tree_counts: Sequence[int], *, is_proxy: bool
    ) -> Iterator[Checkpoint]:
        """Train one booster per fold, and yield their validation results at each of the ascending `tree_counts`."""
        with self._cache_lock:
            folds = self._get_binned_folds(model.loss, model.max_bin, bool(model.screen_columns), is_proxy)
        boosters = [fold.train.create_booster(tree_params, fold.validation_matrix) for fold in folds]
        for previous_count, tree_count in pairwise([0, *tree_counts]):
            fold_predictions = []
            fold_losses = []
            for fold, booster in zip(folds, boosters, strict=True):
                fold.train.add_trees(booster, range(previous_count, tree_count))
                standardized = booster.predict(fold.validation_matrix, output_margin=True, validate_features=False)
                predicted = fold.train.data.target_centre + fold.train.data.target_scale * standardized.astype(float)
                fold_predictions.append(predicted)
                fold_losses.append(float(self.problem.loss(fold.validation_rows, predicted)))
            yield Checkpoint(sum(fold_losses) / len(fold_losses), tree_count, tuple(fold_losses), fold_predictions)

    def _bin_folds(self, loss: str, max_bin: int, screen_columns: bool, is_proxy: bool) -> list[BinnedFold]:
        folds = []
        for fold_index, (_, validation_rows) in enumerate(self.problem.folds):
            bin_counts: int | np.ndarray = min(max_bin, PROXY_BINS) if is_proxy else max_bin
            if screen_columns and is_proxy:
                ranks = rank_columns(self._get_importance(fold_index, loss))
                is_retained = (ranks < PROXY_COLUMNS) | (len(ranks) <= MAX_UNSCREENED_COLUMNS)
                bin_counts = np.where(is_retained, bin_counts, 0)
            elif screen_columns:
                bin_counts = allocate_bins(self._get_importance(fold_index, loss), max_bin)
            train = BinnedData(self._build_training_data(fold_index, loss), bin_counts, thread_count=1)
            validation_inputs = self.problem.X[np.ix_(validation_rows, train.column_indices)]
            folds.append(BinnedFold(train, xgboost.DMatrix(validation_inputs, nthread=1), validation_rows))
        return folds

    def _compute_importance(self, fold_index: int, loss: str) -> np.ndarray:
        return compute_column_importance(self._build_training_data(fold_index, loss), thread_count=1)

    def _build_training_data(self, fold_index: int, loss: str) -> TrainingData:
        problem = self.problem
        train_rows, _ = problem.folds[fold_index]
        weights = None if problem.weights is None else problem.weights[train_rows]
        return TrainingData.from_arrays(problem.X[train_rows], problem.y[train_rows], weights, loss)


def _compute_rung_threshold(history: Sequence[Trial], rung_index: int) -> float:
    """Return the `SURVIVAL_FRACTION` quantile of the best losses that previous proxies had reached at this rung."""
    curves = [trial.outcome.curve for trial in history]
    losses = sorted(min(curve[: rung_index + 1]) for curve in curves if len(curve) > rung_index)
    return losses[int(SURVIVAL_FRACTION * len(losses))] if losses else math.inf
