"""The base class of the estimators, with parameter and input validation."""

import copy
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from swarmcast.errors import InputError, make_unknown_name_error
from swarmcast.space import Params, Space

LOSSES = ("squared", "absolute")


class Regressor(RegressorMixin, BaseEstimator):
    """A scikit-learn regressor that has a default search space and can be saved without pickle.

    A model file stores the constructor parameters and the attributes that end in `_`. `predict` may read nothing else,
    and the values must be arrays, bytes, JSON values, or lists and dicts of those.

    An estimator that can share work between candidates also defines `prepare_search(problem, space) -> Objective`.

    Attributes
    ----------
    stored_as : str
        Tag of the class in model files. It must never change.
    search_space : dict
        Default search dimension of each tuned parameter.
    releases_gil : bool
        Whether `fit` releases the GIL, so that a search can fit candidates in threads.
    """

    stored_as: ClassVar[str]
    search_space: ClassVar[Space]
    releases_gil: ClassVar[bool] = False

    def check_params(self) -> None:
        """Raise `InputError` if a constructor parameter is invalid."""
        raise NotImplementedError

    def copy_with_params(self, params: Params) -> Self:
        """Return a validated shallow copy with `params` applied.

        Searches use this method because `clone` and `set_params` can take longer than the fit.
        """
        model = copy.copy(self)
        model.__dict__.update(params)
        model.check_params()
        return model

    def _check_number(self, name: str, requirement: str, is_valid: Callable[[Any], Any]) -> None:
        """Require that parameter `name` is finite and satisfies `is_valid`, which `requirement` describes."""
        value = getattr(self, name)
        if not (isinstance(value, Real) and np.isfinite(float(value)) and is_valid(value)):
            raise InputError(f"{type(self).__name__} parameter {name} must be {requirement}, not {value!r}.")

    def _check_choice(self, name: str, choices: Sequence[str]) -> None:
        value = getattr(self, name)
        if value not in choices:
            raise make_unknown_name_error(name, str(value), choices)

    def _validate_fit_inputs(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, dtype: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `X` as an array of `dtype`, and `y` and the sample weights as float64 arrays."""
        inputs, target = validate_data(self, X, y, y_numeric=True, dtype=dtype)
        return inputs, target.astype(float), validate_sample_weight(sample_weight, len(inputs))

    def _validate_predict_inputs(self, X: ArrayLike, dtype: Any, **check_options: Any) -> np.ndarray:
        """Return `X` as an array of `dtype`, after checking it against the fitted columns."""
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=dtype, **check_options)


def validate_sample_weight(sample_weight: Any, row_count: int) -> np.ndarray:
    """Convert None, a scalar or a sequence to non-negative float64 weights of shape (row_count,)."""
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(row_count, 1.0 if sample_weight is None else sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight")
    if weights.shape != (row_count,):
        raise InputError(f"sample_weight must have shape ({row_count},), one value per row, not {weights.shape}.")
    if weights.min() < 0:
        raise InputError(f"sample_weight must not be negative, but its minimum is {weights.min():g}.")
    if not weights.any():
        raise InputError("Every value of sample_weight is zero. At least one weight must be above zero.")
    return weights
