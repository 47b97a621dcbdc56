"""Ridge regression, the linear baseline."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from swarmcast.models.base import LOSSES, Regressor
from swarmcast.models.inference import predict_ridge
from swarmcast.models.linear import solve_ridge
from swarmcast.space import Float, Space


class Ridge(Regressor):
    """Linear regression with an L2 penalty.

    Minimizes `sum(sample_weight * (y - X @ w - b) ** 2) + alpha * |w| ** 2`. The intercept `b` is not penalized, and
    the inputs are not scaled.

    Parameters
    ----------
    alpha : float, default=1.0
        Strength of the penalty, above zero.
    loss : {"squared", "absolute"}, default="squared"
        "absolute" approximates the conditional median, by 8 iterations of reweighted least squares that keep the
        total weight constant.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features_in_,)
        The coefficients `w`.
    intercept_ : float
        The intercept `b`.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names, if `X` had string column names.

    References
    ----------
    Hoerl and Kennard (1970), "Ridge regression: biased estimation for nonorthogonal problems", Technometrics 12(1).
    """

    stored_as = "ridge"
    releases_gil = True
    search_space: ClassVar[Space] = {"alpha": Float(1e-4, 1e3, log=True)}

    def __init__(self, alpha: float = 1.0, *, loss: str = "squared") -> None:
        self.alpha = alpha
        self.loss = loss

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the coefficients and the intercept.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training inputs.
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
        X, y, weights = self._validate_fit_inputs(X, y, sample_weight, [np.float64, np.float32])
        row_count, column_count = X.shape
        column_means = weights @ X / weights.sum()
        design = np.ones((row_count, column_count + 1))  # The last column is for the intercept.
        np.subtract(X, column_means, out=design[:, :-1])
        penalties = np.append(np.full(column_count, self.alpha), 0)
        solution = solve_ridge(design, y, weights=weights, penalties=penalties, loss=self.loss)
        self.coef_ = solution[:-1]
        self.intercept_ = float(solution[-1] - column_means @ self.coef_)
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
        return predict_ridge(self, self._validate_predict_inputs(X, [np.float64, np.float32]))

    def check_params(self) -> None:
        """Raise `InputError` if a constructor parameter is invalid."""
        self._check_choice("loss", LOSSES)
        self._check_number("alpha", "above zero", lambda alpha: alpha > 0)
