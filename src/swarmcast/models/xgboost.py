"""The gradient-boosted trees estimator."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import xgboost
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from swarmcast.errors import InputError
from swarmcast.models.base import LOSSES, Regressor, validate_sample_weight
from swarmcast.models.boosting.column_screening import allocate_bins, compute_column_importance
from swarmcast.models.boosting.search import MAX_TREES, BoostingSearch
from swarmcast.models.boosting.training_data import BinnedData, TrainingData
from swarmcast.models.inference import choose_thread_count, load_booster, predict_xgboost
from swarmcast.objective import Objective, Problem
from swarmcast.space import Float, Int, Space

TREE_PARAMETERS = (
    "learning_rate", "max_depth", "subsample", "colsample_bytree", "min_child_weight", "reg_lambda", "reg_alpha",
)  # fmt: skip
# Parameter -> (numeric type, inclusive lower bound, inclusive upper bound).
PARAMETER_BOUNDS: frozendict[str, tuple[Any, float, float]] = frozendict(
    n_estimators=(Integral, 1, math.inf),
    learning_rate=(Real, 1e-6, 1),
    max_depth=(Integral, 1, math.inf),
    subsample=(Real, 1e-6, 1),
    colsample_bytree=(Real, 1e-6, 1),
    min_child_weight=(Real, 0, math.inf),
    reg_lambda=(Real, 0, math.inf),
    reg_alpha=(Real, 0, math.inf),
    max_bin=(Integral, 2, math.inf),
    random_state=(Integral, 0, math.inf),
)
NULLABLE_PARAMETERS = ("n_estimators", "random_state")
DEFAULT_RATE_TIMES_TREES = 12  # Sets the default tree count. A higher value fits more closely but may overfit.


class XGBoost(Regressor):
    """Gradient-boosted regression trees, built by XGBoost's histogram method on a standardized target.

    The prediction is `centre_ + scale_ * sum(tree(x))`. A leaf's value is `-learning_rate * G / (H + reg_lambda)`,
    where G and H are the sums of the loss gradients and Hessians of its rows, and G is soft-thresholded by
    `reg_alpha`. No parameter depends on the target's units. The inputs may contain NaN.

    Parameters
    ----------
    n_estimators : int, optional
        Number of trees. By default a search selects it by early stopping, and `fit` alone uses `12 / learning_rate`.
        Both defaults are at most 2,000.
    learning_rate : float, default=0.1
        Shrinkage of each tree, from 1e-6 to 1.
    max_depth : int, default=6
        Maximum depth of a tree, at least 1.
    subsample : float, default=1.0
        Fraction of the rows that each tree samples.
    colsample_bytree : float, default=1.0
        Fraction of the columns that each tree samples.
    min_child_weight : float, default=1.0
        Minimum Hessian sum of a leaf. For the squared loss, this is the total sample weight of its rows.
    reg_lambda : float, default=1.0
        L2 penalty on the leaf values.
    reg_alpha : float, default=0.0
        L1 penalty on the leaf values.
    loss : {"squared", "absolute"}, default="squared"
        "absolute" is `sqrt(r ** 2 + d ** 2)` for a residual r, where d is 0.3 times the current mean absolute residual.
        It approximates the conditional median.
    max_bin : int, default=256
        Maximum number of histogram bins per column, at least 2.
    screen_columns : bool, optional
        Whether a small pilot model ranks the columns, so that weak ones get fewer bins or are dropped. It has no effect
        on at most 16 columns. By default a search enables it on wider data, and `fit` alone does not.
    screen_candidates : bool, default=True
        Whether a search scores candidates with small proxy models and trains only the best in full.
    n_jobs : int, optional
        Number of threads. The default is OpenMP's. `fit` and `predict` use one thread below 200,000 input values.
    random_state : int or None, default=0
        Seed for the row and column sampling. None is equivalent to 0.

    Attributes
    ----------
    booster_ : bytes
        The trees, in XGBoost's UBJSON format.
    columns_ : ndarray of int
        Indices of the input columns that the booster receives.
    centre_ : float
        Weighted mean of the target, or its weighted median for the absolute loss.
    scale_ : float
        Weighted mean absolute deviation of the target from `centre_`, or 1 for a constant target.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names, if `X` had string column names.

    References
    ----------
    Chen and Guestrin (2016), "XGBoost: A scalable tree boosting system", KDD.
    """

    stored_as = "xgboost"
    search_space: ClassVar[Space] = {
        "learning_rate": Float(0.01, 0.3, log=True),
        "max_depth": Int(3, 10),
        "subsample": Float(0.5, 1.0),
        "colsample_bytree": Float(0.5, 1.0),
        "min_child_weight": Float(1.0, 10.0),
        "reg_lambda": Float(0.01, 10.0, log=True),
    }

    def __init__(
        self,
        *,
        n_estimators: int | None = None,
        learning_rate: float = 0.1,
        max_depth: int = 6,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        min_child_weight: float = 1.0,
        reg_lambda: float = 1.0,
        reg_alpha: float = 0.0,
        loss: str = "squared",
        max_bin: int = 256,
        screen_columns: bool | None = None,
        screen_candidates: bool = True,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.subsample = subsample
        self.colsample_bytree = colsample_bytree
        self.min_child_weight = min_child_weight
        self.reg_lambda = reg_lambda
        self.reg_alpha = reg_alpha
        self.loss = loss
        self.max_bin = max_bin
        self.screen_columns = screen_columns
        self.screen_candidates = screen_candidates
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the trees.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training inputs. NaN marks a missing value.
        y : array-like of shape (n_samples,)
            Target values.
        sample_weight : float or array-like of shape (n_samples,), optional
            Non-negative weight of each row. The default is 1.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        InputError
            If a parameter or `sample_weight` is invalid.
        """
        self.check_params()
        inputs, target = validate_data(self, X, y, dtype=np.float32, ensure_all_finite="allow-nan", y_numeric=True)
        weights = None if sample_weight is None else validate_sample_weight(sample_weight, len(inputs))
        data = TrainingData.from_arrays(inputs, target, weights, self.loss)
        thread_count = choose_thread_count(self, inputs)
        bin_counts: int | np.ndarray = self.max_bin
        if self.screen_columns:
            bin_counts = allocate_bins(compute_column_importance(data, thread_count), self.max_bin)
        binned_data = BinnedData(data, bin_counts, thread_count)
        booster = binned_data.create_booster(self.get_tree_params())
        tree_count = self.n_estimators or min(round(DEFAULT_RATE_TIMES_TREES / self.learning_rate), MAX_TREES)
        binned_data.add_trees(booster, range(tree_count))
        self.centre_ = data.target_centre
        self.scale_ = data.target_scale
        self.columns_ = binned_data.column_indices
        self.booster_ = bytes(booster.save_raw("ubj"))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Inputs with the columns that `fit` received.

        Returns
        -------
        ndarray of shape (n_samples,)
            Predictions in the target's units.
        """
        return predict_xgboost(self, self._validate_predict_inputs(X, np.float32, ensure_all_finite="allow-nan"))

    def contributions(self, X: ArrayLike) -> np.ndarray:
        """Compute SHAP values.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Inputs with the columns that `fit` received.

        Returns
        -------
        ndarray of shape (n_samples, n_features + 1)
            The contribution of each input column, then the expected value, in the target's units. Each row sums to its
            prediction.

        References
        ----------
        Lundberg et al. (2020), "From local explanations to global understanding with explainable AI for trees", Nature
        Machine Intelligence 2.
        """
        inputs = self._validate_predict_inputs(X, np.float32, ensure_all_finite="allow-nan")
        matrix = xgboost.DMatrix(inputs.take(self.columns_, axis=1), nthread=1)
        booster = load_booster(self.booster_, self.n_jobs or 0)
        shap_values = np.zeros((len(inputs), self.n_features_in_ + 1))
        shap_values[:, [*self.columns_, -1]] = booster.predict(matrix, pred_contribs=True)
        shap_values *= self.scale_
        shap_values[:, -1] += self.centre_
        return shap_values

    def prepare_search(self, problem: Problem, space: Space) -> Objective:
        """Build an objective that bins each fold once for all candidates.

        Parameters
        ----------
        problem : Problem
            Data, folds and loss.
        space : dict
            Search dimension of each parameter.

        Returns
        -------
        Objective
        """
        self.check_params()
        return BoostingSearch(self, problem, space)

    def check_params(self) -> None:
        """Raise `InputError` if a constructor parameter is invalid."""
        self._check_choice("loss", LOSSES)
        for name in ("screen_columns", "screen_candidates"):
            value = getattr(self, name)
            if value not in (True, False, None):
                raise InputError(f"XGBoost parameter {name} must be true or false, not {value!r}.")
        for name, (number_type, low, high) in PARAMETER_BOUNDS.items():
            value = getattr(self, name)
            if value is None and name in NULLABLE_PARAMETERS:
                continue
            if not (isinstance(value, number_type) and low <= value <= high):
                type_text = "an integer" if number_type is Integral else "a number"
                bounds_text = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
                raise InputError(f"XGBoost parameter {name} must be {type_text} {bounds_text}, not {value!r}.")

    def get_tree_params(self) -> dict[str, Any]:
        """Return the parameters that are passed to `xgboost.Booster`."""
        return {name: getattr(self, name) for name in TREE_PARAMETERS} | {"seed": self.random_state or 0}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
