"""Adapters from scikit-learn scorers to losses."""

from dataclasses import dataclass
from inspect import signature
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
lazy from sklearn.metrics import check_scoring, get_scorer_names

from swarmcast.errors import InputError, make_unknown_name_error
from swarmcast.objective import Loss
from swarmcast.tuning.folds import slice_params, take_rows
from swarmcast.tuning.sklearn.routing import RoutedParams

VECTORIZED_SCORERS = ("neg_root_mean_squared_error", "neg_mean_squared_error", "neg_mean_absolute_error", "r2")


@dataclass(frozen=True)
class VectorizedLoss:
    """The negated score of one of the `VECTORIZED_SCORERS`, for predictions of shape (..., n_rows)."""

    scorer_name: str
    y: np.ndarray
    weights: np.ndarray | None

    def __call__(self, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return the losses of `predictions` for `rows`, of shape (...)."""
        actual = self.y[rows]
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        normalized_weights = weights / weights.sum()
        errors = predictions - actual
        if self.scorer_name == "neg_mean_absolute_error":
            return np.abs(errors, out=errors) @ normalized_weights
        mse = np.square(errors, out=errors) @ normalized_weights
        if self.scorer_name == "r2":
            if not np.ptp(actual):
                # scikit-learn's R² for a constant target is 1 for a perfect prediction, and otherwise 0.
                return np.where(np.isfinite(mse), -np.where(mse == 0, 1.0, 0.0), np.nan)
            variance = np.square(actual - actual @ normalized_weights) @ normalized_weights
            return mse / variance - 1
        return np.sqrt(mse) if self.scorer_name == "neg_root_mean_squared_error" else mse


@dataclass(frozen=True, repr=False)
class EstimatorScorer:
    """An `EstimatorLoss` that negates the scores of one or two scikit-learn scorers."""

    scorers: list[Any]
    y: Any
    row_count: int
    routed_params: RoutedParams

    def __repr__(self) -> str:
        """Return the "metric" field of a journal's header. Changing it invalidates existing journals."""
        routed_params = self.routed_params
        if not routed_params.score_params:
            return repr(self.scorers)
        return repr(self.scorers) + joblib.hash((routed_params.fit_params, routed_params.score_params))

    def __call__(self, model: Any, X: Any, rows: np.ndarray) -> tuple[float, float | None]:
        """Return the loss and the second loss or None of the fitted `model` on `X`, the inputs at `rows`."""
        arguments = (model, X) if self.y is None else (model, X, take_rows(self.y, rows))
        losses = []
        for index, scorer in enumerate(self.scorers):
            if score_params := self.routed_params.score_params:
                score = scorer(*arguments, **slice_params(score_params[index], rows, self.row_count))
            else:
                score = self._score_with_weights(scorer, rows, *arguments)
            losses.append(-float(score))
        return losses[0], losses[1] if len(losses) > 1 else None

    def _score_with_weights(self, scorer: Any, rows: np.ndarray, *arguments: Any) -> float:
        weights = self.routed_params.weights
        # scikit-learn's scorers forward any keyword, so only a call shows whether their metric takes weights.
        forwards_keywords = hasattr(scorer, "get_metadata_routing")
        if weights is not None and (forwards_keywords or "sample_weight" in signature(scorer).parameters):
            try:
                return scorer(*arguments, sample_weight=weights[rows])
            except TypeError as error:
                if "unexpected keyword argument 'sample_weight'" not in str(error):
                    raise
        return scorer(*arguments)


@dataclass(frozen=True)
class PredictionLoss:
    """A `Loss` from any scorer that needs only predictions, which it receives through a stub estimator."""

    scorer: EstimatorScorer
    X: Any

    def __call__(self, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return the losses of `predictions`, of shape (..., n_rows). A non-finite prediction gives NaN."""
        X = take_rows(self.X, rows)
        losses = [
            self.scorer(_FixedPredictor(X, prediction), X, rows)[0] if np.isfinite(prediction).all() else np.nan
            for prediction in predictions.reshape(-1, len(rows))
        ]
        return np.reshape(losses, predictions.shape[:-1])


class _FixedPredictor(RegressorMixin, BaseEstimator):
    def __init__(self, X: Any, predictions: np.ndarray) -> None:
        self.X = X
        self.predictions = predictions

    def predict(self, X: Any) -> np.ndarray:
        if X is not self.X:
            raise LookupError("The scorer requested predictions for inputs other than the validation rows.")
        return self.predictions


def resolve_scorer(estimator: Any, scoring: Any) -> Any:
    """Return the scorer for `scoring`: a scorer name, a callable, or None for `estimator.score`."""
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        raise make_unknown_name_error("scorer", scoring, get_scorer_names())
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise InputError(
            f"`scoring` must be one scorer name or a callable, not {scoring!r}. For two scorers, set `second_scoring`."
        )
    return check_scoring(estimator, scoring)


def build_prediction_loss(
    scoring: Any, scorer: EstimatorScorer, *, X: Any, y: np.ndarray, probe_rows: np.ndarray
) -> Loss | None:
    """Return `scorer` as a loss on predictions, or None if a call on `probe_rows` shows that it needs the model."""
    if scoring is None or scoring in VECTORIZED_SCORERS:
        return VectorizedLoss(scoring or "r2", y, scorer.routed_params.weights)
    loss = PredictionLoss(scorer, X)
    try:
        loss(probe_rows, y[probe_rows])
    except Exception:
        return None
    return loss
