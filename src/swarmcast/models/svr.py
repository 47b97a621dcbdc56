"""Epsilon-insensitive support vector regression."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from swarmcast.models.kernel.base import DEFAULT_MAX_RANK, KernelRegressor, KernelSolution
from swarmcast.models.kernel.epsilon import GAP_TOLERANCE, SCREENING_GAP_TOLERANCE, solve_exact, solve_lowrank
from swarmcast.models.kernel.factor import KernelFactor
from swarmcast.models.kernel.search import FoldSolver, KernelSearch
from swarmcast.models.kernels import Kernel
from swarmcast.objective import Objective, Problem
from swarmcast.space import Float, Space


class SVR(KernelRegressor):
    """Epsilon-insensitive support vector regression.

    Minimizes `|w| ** 2 / 2 + C * sum(sample_weight * max(|residual| - epsilon, 0))` in the kernel's feature space, as
    `sklearn.svm.SVR` does. The intercept is not penalized, and the inputs are not scaled. The prediction is
    `sum(dual_coef_[j] * k(x, centres_[j])) + intercept_`. docs/solvers.md describes the solvers, their tolerances and
    their limits.

    Parameters
    ----------
    C : float, default=1.0
        Inverse regularization strength, above zero.
    gamma : float or "scale", default="scale"
        Kernel coefficient, above zero. "scale" is 1 / the sum of the column variances.
    epsilon : float, default=0.1
        Half-width of the tube in which a residual has no loss, in the target's units. At least 0.
    kernel : {"rbf", "linear", "poly", "sigmoid", "mix"}, default="rbf"
        Kernel function, with scikit-learn's formulas. "mix" is `mix * rbf + (1 - mix) * poly`.
    degree : int, default=3
        Degree of the polynomial in "poly" and "mix".
    coef0 : float, optional
        Constant term. The default is 1 for "poly" and "mix", and 0 for "sigmoid".
    mix : float, default=0.5
        Weight of the RBF term in "mix", from 0 to 1.
    solver : {"auto", "exact", "lowrank"}, default="auto"
        "exact" uses the full kernel matrix, of at most 12,000 rows. "lowrank" uses a Nystroem approximation. "auto"
        is "lowrank", except on at most 2,000 rows if a small approximation does not meet the tolerance.
    max_rank : int, default=512
        Maximum rank of the approximation. The fit time is proportional to `n_samples * rank ** 2`.

    Attributes
    ----------
    centres_ : ndarray of shape (rank_, n_features_in_)
        Kernel centres with a non-zero coefficient: training rows, or the landmarks of the approximation.
    dual_coef_ : ndarray of shape (rank_,)
        Coefficient of each centre.
    intercept_ : float
        Constant term of the prediction.
    gamma_ : float
        Numeric value of `gamma`.
    solver_ : {"exact", "lowrank"}
        The solver that ran.
    rank_ : int
        Number of centres.
    approximate_ : bool
        Whether the fit may differ from the exact model by more than the tolerance in docs/solvers.md, because it
        reached `max_rank` or an iteration limit, or the low-rank solver received an indefinite kernel.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names, if `X` had string column names.

    References
    ----------
    Smola and Schoelkopf (2004), "A tutorial on support vector regression", Statistics and Computing 14.

    Chang and Lin (2011), "LIBSVM: A library for support vector machines", ACM TIST 2(3).

    Chen, Epperly, Tropp and Webber (2022), "Randomly pivoted Cholesky", arXiv:2207.06503.
    """

    stored_as = "svr"
    search_space: ClassVar[Space] = {
        "C": Float(1e-2, 1e2, log=True),
        "gamma": Float(1e-4, 10, log=True),
        "epsilon": Float(1e-4, 1, log=True),
    }

    def __init__(
        self,
        C: float = 1.0,
        gamma: float | str = "scale",
        epsilon: float = 0.1,
        kernel: str = "rbf",
        *,
        degree: int = 3,
        coef0: float | None = None,
        mix: float = 0.5,
        solver: str = "auto",
        max_rank: int = DEFAULT_MAX_RANK,
    ) -> None:
        super().__init__(C, gamma, kernel, degree=degree, coef0=coef0, mix=mix, solver=solver, max_rank=max_rank)
        self.epsilon = epsilon

    def check_params(self) -> None:
        """Raise `InputError` if a constructor parameter is invalid."""
        super().check_params()
        self._check_number("epsilon", "a number of at least 0", lambda epsilon: epsilon >= 0)

    def compute_factor_tolerance(self, total_cost: float, target_std: float) -> float:
        """Return the tolerance of a squared loss with cost `total_cost / target_std`.

        At a residual of size s, the epsilon-insensitive loss has the gradient of a squared loss with cost C / s.
        """
        return super().compute_factor_tolerance(total_cost, target_std) * (target_std or 1.0)

    def is_factor_accurate(self, factor: KernelFactor, tolerance: float) -> bool:
        """Return whether `factor` meets `tolerance` with no feature of negative sign.

        The low-rank solvers require a convex problem, so they treat the negative eigenvalues of a kernel as positive.
        """
        if not super().is_factor_accurate(factor, tolerance):
            return False
        return bool((factor.signs[: factor.select_rank(tolerance)] > 0).all())

    def prepare_search(self, problem: Problem, space: Space) -> Objective:
        """Build an objective that shares a kernel factor between all values of `C` and `epsilon` and all folds.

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
        return KernelSearch(self, _SVRFoldSolver, problem, space)

    def _solve_exact(self, kernel: Kernel, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> KernelSolution:
        solution, converged = solve_exact(
            kernel.compute_matrix(X),
            y,
            costs=self.C * weights,
            epsilon=self.epsilon,
            is_positive_semidefinite=kernel.is_positive_semidefinite,
        )
        return KernelSolution(solution[1:], float(solution[0]), converged)

    def _solve_lowrank(self, factor: KernelFactor, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> KernelSolution:
        design = factor.build_design_matrix(X)
        solution, converged = solve_lowrank(design, y, costs=self.C * weights, epsilon=self.epsilon)
        coefficients, intercept = factor.to_kernel_expansion(solution)
        return KernelSolution(coefficients, intercept, converged)


class _SVRFoldSolver(FoldSolver):
    """Solves the folds iteratively, in order."""

    max_screening_rows = 2_048  # Fewer than for LSSVR, because each candidate iterates over the rows.

    def solve_folds(self, model: SVR, rank: int, is_screening: bool) -> Iterator[np.ndarray]:
        """Yield each fold's solution, warm-started from that of the previous fold."""
        solution = None
        for fold in self.data.folds:
            solution, _ = solve_lowrank(
                self.design[fold.train_rows, : 1 + rank],
                self.data.y[fold.train_rows],
                costs=model.C * fold.weights,
                epsilon=model.epsilon,
                gap_tolerance=SCREENING_GAP_TOLERANCE if is_screening else GAP_TOLERANCE,
                initial_solution=solution,
            )
            yield solution
