"""Training data for XGBoost: standardized and binned once, then used to add trees incrementally."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xgboost

SMOOTHING_FRACTION = 0.3  # Of the mean absolute residual. Lower is closer to the absolute loss, but needs more trees.
SAMPLE_ROWS_PER_BIN = 40  # Rows sampled to find the bin edges. More gives more even bins but is slower.


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    """Training rows in float32. The target is standardized, so that no hyperparameter depends on its units."""

    X: np.ndarray
    target: np.ndarray
    weights: np.ndarray | None
    loss: str
    target_centre: float
    target_scale: float

    @classmethod
    def from_arrays(cls, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None, loss: str) -> Self:
        """Drop the rows with zero weight, and standardize `y` around the constant that minimizes `loss`."""
        if weights is not None:
            has_weight = weights > 0
            X = X[has_weight]
            y = y[has_weight]
            weights = weights[has_weight].astype(np.float32)
        y = y.astype(float)
        if loss == "absolute":
            centre = float(np.quantile(y, 0.5, weights=weights, method="inverted_cdf"))
        else:
            centre = float(np.average(y, weights=weights))
        scale = float(np.average(np.abs(y - centre), weights=weights)) or 1.0
        return cls(
            X=X.astype(np.float32, copy=False),
            target=((y - centre) / scale).astype(np.float32),
            weights=weights,
            loss=loss,
            target_centre=centre,
            target_scale=scale,
        )

    def compute_absolute_loss_derivatives(
        self, predictions: np.ndarray, _matrix: xgboost.DMatrix
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and Hessian of `sqrt(residual ** 2 + smoothing ** 2)` as reweighted least squares.

        That Hessian is an upper bound, so a doubled gradient still gives a descent step, and halves the tree count.
        """
        residuals = predictions - self.target
        smoothing = max(SMOOTHING_FRACTION * float(np.average(np.abs(residuals), weights=self.weights)), 1e-6)
        hessian = 1 / np.sqrt(residuals**2 + smoothing**2)
        # With a mean of 1, min_child_weight and reg_lambda have the same meaning as for the squared loss.
        hessian /= np.average(hessian, weights=self.weights)
        if self.weights is not None:
            hessian *= self.weights
        return 2 * residuals * hessian, hessian


class BinnedData:
    """Training data as a quantized matrix that any number of boosters can share.

    `bin_counts` is one count for all columns, or an array with one per column, where 0 drops the column.
    """

    def __init__(self, data: TrainingData, bin_counts: int | np.ndarray, thread_count: int) -> None:
        self.data = data
        row_count, column_count = data.X.shape
        column_bin_counts = np.broadcast_to(bin_counts, column_count)
        self.column_indices = np.flatnonzero(column_bin_counts)
        self._matrix_params = {"max_bin": int(np.max(bin_counts)), "nthread": thread_count}
        X = data.X if len(self.column_indices) == column_count else data.X.take(self.column_indices, axis=1)
        reference = None
        if isinstance(bin_counts, np.ndarray) or row_count > 2 * SAMPLE_ROWS_PER_BIN * bin_counts:
            # XGBoost has one max_bin for all columns and a slow quantile sketch. A reference matrix bypasses both.
            bin_edges = _compute_bin_edges(X, column_bin_counts[self.column_indices])
            reference = xgboost.QuantileDMatrix(bin_edges, **self._matrix_params)
        self._matrix = xgboost.QuantileDMatrix(
            X, data.target, weight=data.weights, ref=reference, **self._matrix_params
        )

    def create_booster(self, params: Mapping[str, Any], *validation_matrices: xgboost.DMatrix) -> xgboost.Booster:
        """Return an empty booster that caches its predictions for the training rows and `validation_matrices`."""
        # Boosters in one thread share a random stream unless each iteration is seeded separately.
        booster_params = {**params, "base_score": 0.0, "seed_per_iteration": True, **self._matrix_params}
        return xgboost.Booster(booster_params, [self._matrix, *validation_matrices])

    def add_trees(self, booster: xgboost.Booster, iterations: range) -> None:
        """Add one tree to `booster` for each iteration index in `iterations`."""
        objective = self.data.compute_absolute_loss_derivatives if self.data.loss == "absolute" else None
        for iteration in iterations:
            booster.update(self._matrix, iteration, objective)


def _compute_bin_edges(X: np.ndarray, bin_counts: np.ndarray) -> np.ndarray:
    """Return the lower edge of each bin, of shape (max(bin_counts), n_columns), padded by repeating the last edge.

    The bins of a column contain equal numbers of the distinct values of a row sample.
    """
    minima = np.fmin.reduce(X)
    maxima = np.fmax.reduce(X)
    has_missing_values = np.isnan(X.sum(axis=0))
    max_bin_count = bin_counts.max()
    sample_size = SAMPLE_ROWS_PER_BIN * max_bin_count
    if len(X) > 2 * sample_size:
        sampled_rows = np.random.default_rng(0).choice(len(X), sample_size, replace=False)
        X = np.vstack([minima, maxima, X[sampled_rows]])

    bin_indices = np.arange(max_bin_count)
    edges = np.full((max_bin_count, X.shape[1]), np.nan, np.float32)
    for column_index, bin_count in enumerate(bin_counts):
        column = X[:, column_index]
        distinct_values = np.unique(column[~np.isnan(column)])
        if len(distinct_values):
            value_indices = np.minimum(bin_indices, bin_count - 1) * len(distinct_values) // bin_count
            edges[:, column_index] = distinct_values[value_indices]
    # XGBoost separates missing from non-missing values at the maximum of the reference, so that must be the true one.
    is_last_bin = bin_indices[:, None] >= bin_counts - 1
    return np.where(has_missing_values & is_last_bin, maxima, edges)
