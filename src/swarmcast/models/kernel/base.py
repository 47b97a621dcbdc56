"""The base class of LSSVR and SVR: parameters, solver selection and prediction."""

from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from swarmcast.errors import InputError
from swarmcast.models.base import Regressor
from swarmcast.models.inference import build_kernel, predict_kernel_model
from swarmcast.models.kernel.factor import KernelFactor, LandmarkPool
from swarmcast.models.kernels import KERNEL_NAMES, Kernel

SOLVERS = ("auto", "exact", "lowrank")
DEFAULT_MAX_RANK = 512  # A higher rank is closer to the exact model, but the fit time is quadratic in it.
MAX_AUTO_EXACT_ROWS = 2_000  # Up to this size the exact solver, whose time is cubic, is fast enough.
MAX_EXACT_ROWS = 12_000  # The exact solver needs 2.3 GB at this size.
MAX_RESIDUAL_TRACE = 0.2  # Bound on C times the trace of a factor's error. Lower is more accurate but needs more rank.


class KernelSolution(NamedTuple):
    """The coefficient of each kernel centre, the intercept, and whether the solver converged."""

    coefficients: np.ndarray
    intercept: float
    converged: bool


class KernelRegressor(Regressor):
    """A regressor that predicts `sum(dual_coef_[j] * k(x, centres_[j])) + intercept_`.

    A subclass implements an exact and a low-rank solver for its loss, and documents the parameters and attributes.
    """

    def __init__(
        self,
        C: float = 1.0,
        gamma: float | str = "scale",
        kernel: str = "rbf",
        *,
        degree: int = 3,
        coef0: float | None = None,
        mix: float = 0.5,
        solver: str = "auto",
        max_rank: int = DEFAULT_MAX_RANK,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.mix = mix
        self.solver = solver
        self.max_rank = max_rank

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the kernel expansion.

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
            If a parameter or `sample_weight` is invalid,
            a polynomial kernel overflows, or the exact solver receives more than 12,000 rows.
        """
        self.check_params()
        X, y, weights = self._validate_fit_inputs(X, y, sample_weight, np.float64)
        X, y, weights = _deduplicate_rows(np.ascontiguousarray(X), y, weights)
        target_mean = float(np.average(y, weights=weights))
        centred_target = y - target_mean
        self.gamma_ = compute_scale_gamma(X, weights) if self.gamma == "scale" else float(self.gamma)
        kernel = build_kernel(self, self.gamma_)
        kernel.check_overflow(X)

        tolerance = self.compute_factor_tolerance(self.C * weights.sum(), _compute_total_std(centred_target, weights))
        factor = self._select_factor(kernel, X, tolerance)
        if factor is None:
            self.solver_ = "exact"
            centres = X
            solution = self._solve_exact(kernel, X, centred_target, weights)
        else:
            self.solver_ = "lowrank"
            centres = factor.landmarks
            solution = self._solve_lowrank(factor, X, centred_target, weights)

        is_nonzero = solution.coefficients != 0
        self.centres_ = centres[is_nonzero]
        self.dual_coef_ = solution.coefficients[is_nonzero]
        self.intercept_ = target_mean + solution.intercept
        self.rank_ = len(self.centres_)
        is_kernel_accurate = factor is None or self.is_factor_accurate(factor, tolerance)
        self.approximate_ = not (solution.converged and is_kernel_accurate)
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
        return predict_kernel_model(self, self._validate_predict_inputs(X, np.float64))

    def compute_factor_tolerance(self, total_cost: float, target_std: float) -> float:
        """Return the maximum mean error on the kernel diagonal. `total_cost` is C times the total sample weight."""
        return MAX_RESIDUAL_TRACE / total_cost

    def is_factor_accurate(self, factor: KernelFactor, tolerance: float) -> bool:
        """Return whether a fit on `factor` is equivalent to the exact model within `tolerance`."""
        return factor.is_within_tolerance(tolerance)

    def check_params(self) -> None:
        """Raise `InputError` if a constructor parameter is invalid."""
        self._check_choice("kernel", KERNEL_NAMES)
        self._check_choice("solver", SOLVERS)
        self._check_number("C", "a number above 0", lambda C: C > 0)
        if self.gamma != "scale":
            self._check_number("gamma", 'a number above 0, or "scale"', lambda gamma: gamma > 0)
        if self.coef0 is not None:
            self._check_number("coef0", "a finite number", lambda _: True)
        self._check_number("mix", "a number from 0 to 1", lambda mix: 0 <= mix <= 1)
        for name in ("degree", "max_rank"):
            self._check_number(name, "an integer of at least 1", lambda n: n >= 1 and isinstance(n, Integral))

    def _select_factor(self, kernel: Kernel, X: np.ndarray, tolerance: float) -> KernelFactor | None:
        """Return the factor to fit on, or None to use the exact solver."""
        row_count = len(X)
        if self.solver == "exact":
            if row_count > MAX_EXACT_ROWS:
                raise InputError(
                    f'solver="exact" accepts at most {MAX_EXACT_ROWS:,} rows, not {row_count:,}, because it stores the '
                    'full kernel matrix. Use solver="auto", and increase max_rank for a closer approximation.'
                )
            return None
        if self.solver == "lowrank" or row_count > MAX_AUTO_EXACT_ROWS:
            return LandmarkPool(X, self.max_rank).factorize_kernel(kernel, tolerance)
        if not kernel.is_positive_semidefinite:
            return None
        # At a rank above a quarter of the row count, a factor is no faster than the full matrix.
        max_rank = self.max_rank if kernel.name == "linear" else min(self.max_rank, row_count // 4 + 1)
        factor = LandmarkPool(X, max_rank).factorize_kernel(kernel, tolerance)
        return factor if factor.is_within_tolerance(tolerance) else None

    def _solve_exact(self, kernel: Kernel, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> KernelSolution:
        """Solve for one coefficient per row of `X`. `y` is centred."""
        raise NotImplementedError

    def _solve_lowrank(self, factor: KernelFactor, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> KernelSolution:
        """Solve for one coefficient per landmark of `factor`. `y` is centred."""
        raise NotImplementedError


def compute_scale_gamma(X: np.ndarray, weights: np.ndarray) -> float:
    """Return 1 / the sum of the column variances. It equals scikit-learn's "scale" if all columns have one mean."""
    return (_compute_total_std(X, weights) or 1.0) ** -2


def _compute_total_std(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted root mean square distance of the rows of `values` from their mean."""
    centred = (values - values[0]).reshape(len(values), -1)  # Subtracting a row makes a constant column exactly zero.
    centred -= weights @ centred / weights.sum()
    return float(np.sqrt(weights @ np.einsum("ij,ij->i", centred, centred) / weights.sum()))


def _deduplicate_rows(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Drop the rows with zero weight. In small inputs also merge duplicate rows, which would slow the exact solvers."""
    if not weights.all():
        has_weight = weights > 0
        X = X[has_weight]
        y = y[has_weight]
        weights = weights[has_weight]
    if len(X) > MAX_AUTO_EXACT_ROWS:
        return X, y, weights
    rows = np.column_stack([X, y])
    row_bytes = rows.view(f"V{rows[0].nbytes}").ravel()
    _, unique_indices, group_indices = np.unique(row_bytes, return_index=True, return_inverse=True)
    return X[unique_indices], y[unique_indices], np.bincount(group_indices, weights)
