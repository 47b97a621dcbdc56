"""The cross-validation data of a kernel search at one fidelity: all rows or a sample, and a maximum rank."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from swarmcast.errors import InputError
from swarmcast.models.kernel.factor import LandmarkPool
from swarmcast.models.row_blocks import RowIndexer, to_slice_if_contiguous
from swarmcast.objective import Fold, Problem

MIN_SAMPLED_ROWS = 256  # Per fold. Fewer is faster but ranks the candidates less accurately.


@dataclass(frozen=True)
class FoldRows:
    """The rows of one fold.

    Attributes
    ----------
    train_rows : slice
        The rows of `FoldData.X` from the first training row to the last. A slice avoids copying the features.
    weights : ndarray
        The weight of each of `train_rows`, or 0 if it is not a training row. The weights of a sample are scaled up to
        the total of all rows, so that C has the same effect.
    validation_rows : slice or ndarray
        The validation rows in `FoldData.X`.
    problem_rows : ndarray
        The validation rows in `Problem.X`.
    """

    train_rows: slice
    weights: np.ndarray
    validation_rows: RowIndexer
    problem_rows: np.ndarray


class FoldData:
    """The rows that the folds of `problem` use, and a landmark pool from their training rows.

    If `max_rows` is set, the rows are sampled: about `max_rows` for the largest training set, and about twice as many
    for all validation sets together.
    """

    def __init__(self, problem: Problem, max_rank: int, max_rows: int | None = None) -> None:
        row_count = len(problem.y)
        weights = np.ones(row_count) if problem.weights is None else np.asarray(problem.weights, float)
        full_folds = [(train[weights[train] > 0], validation) for train, validation in problem.folds]
        for fold_number, (train, _) in enumerate(full_folds, start=1):
            if not len(train):
                raise InputError(
                    f"Fold {fold_number} of {len(full_folds)} has no training row with a weight above zero. "
                    "Use fewer folds or different sample weights."
                )
        if max_rows is None:
            folds = full_folds
            train_fraction = 1.0
        else:
            folds, train_fraction = _sample_folds(full_folds, row_count, max_rows, problem.seed)
        self.is_sampled = _count_rows(folds) < _count_rows(full_folds)

        train_mask = np.zeros(row_count, bool)
        validation_mask = np.zeros(row_count, bool)
        for train, validation in folds:
            train_mask[train] = True
            validation_mask[validation] = True
        selected_mask = train_mask | validation_mask
        selected_rows = to_slice_if_contiguous(np.flatnonzero(selected_mask))
        local_indices = np.cumsum(selected_mask) - 1  # Row index in `problem.X` -> row index in `self.X`.

        self.X = np.ascontiguousarray(problem.X[selected_rows], float)
        self.target_mean = float(np.mean(problem.y[train_mask]))
        self.target_std = float(np.std(problem.y[train_mask]))
        # The features are float32, so the solvers need a centred target.
        self.y = np.asarray(problem.y[selected_rows], float) - self.target_mean
        self.landmark_pool = LandmarkPool(self.X[to_slice_if_contiguous(local_indices[train_mask])], max_rank)

        self.folds = []
        for train, validation in folds:
            start = local_indices[train].min()
            fold_weights = np.bincount(local_indices[train] - start, weights[train] / train_fraction)
            self.folds.append(
                FoldRows(
                    train_rows=slice(start, start + len(fold_weights)),
                    weights=fold_weights,
                    validation_rows=to_slice_if_contiguous(local_indices[validation]),
                    problem_rows=validation,
                )
            )
        self.max_total_weight = max(float(fold.weights.sum()) for fold in self.folds)


def _count_rows(folds: Sequence[Fold]) -> int:
    return sum(len(train) + len(validation) for train, validation in folds)


def _sample_folds(folds: Sequence[Fold], row_count: int, max_rows: int, seed: int) -> tuple[list[Fold], float]:
    """Return the sampled folds and the sampling fraction of the training rows.

    All folds use the same random key for a row, which preserves their overlaps.
    """
    keys = np.random.default_rng(seed).random(row_count)
    train_sizes = [len(train) for train, _ in folds]
    validation_sizes = [len(validation) for _, validation in folds]
    train_fraction = min(max(max_rows / max(train_sizes), MIN_SAMPLED_ROWS / min(train_sizes)), 1.0)
    validation_fraction = max(2 * max_rows / sum(validation_sizes), MIN_SAMPLED_ROWS / min(validation_sizes))
    sampled_folds = [
        (train[keys[train] < train_fraction], validation[keys[validation] < validation_fraction])
        for train, validation in folds
    ]
    return sampled_folds, train_fraction
