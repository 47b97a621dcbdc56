"""Least-squares support vector regression."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from swarmcast.models.kernel.base import KernelRegressor, KernelSolution
from swarmcast.models.kernel.factor import KernelFactor
from swarmcast.models.kernel.fold_data import FoldData
from swarmcast.models.kernel.least_squares import build_normal_equations, solve_dual_system, solve_normal_equations
from swarmcast.models.kernel.search import FoldSolver, KernelSearch
from swarmcast.models.kernels import Kernel
from swarmcast.models.row_blocks import iter_row_blocks
from swarmcast.objective import Objective, Problem
from swarmcast.space import Float, Space

FIT_BLOCK_ROWS = 16_384  # `fit` holds the features of this many rows at a time, which bounds its memory.


class LSSVR(KernelRegressor):
    """Least-squares support vector regression.

    Minimizes `|w| ** 2 + C * sum(sample_weight * residual ** 2)` in the kernel's feature space. The intercept is not
    penalized, and the inputs are not scaled. With kernel matrix K and `H = K + diag(1 / (C * sample_weight))`, the
    exact solver solves `H v = y` and `H e = 1`. Then `b = sum(v) / sum(e)`, `alpha = v - b e`, and the prediction is
    `sum(alpha[i] * k(x, X[i])) + b`. docs/solvers.md describes the solvers, their tolerances and their limits.

    Parameters
    ----------
    C : float, default=1.0
        Inverse regularization strength, above zero.
    gamma : float or "scale", default="scale"
        Kernel coefficient, above zero. "scale" is 1 / the sum of the column variances.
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
        reached `max_rank`.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names, if `X` had string column names.

    References
    ----------
    Suykens, Van Gestel, De Brabanter, De Moor and Vandewalle (2002), "Least Squares Support Vector Machines".

    Chen, Epperly, Tropp and Webber (2022), "Randomly pivoted Cholesky", arXiv:2207.06503.
    """

    stored_as = "lssvr"
    search_space: ClassVar[Space] = {"C": Float(1e-2, 1e3, log=True), "gamma": Float(1e-4, 10, log=True)}

    def prepare_search(self, problem: Problem, space: Space) -> Objective:
        """Build an objective that shares a kernel factor between all values of `C` and all folds.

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
        return KernelSearch(self, _LSSVRFoldSolver, problem, space)

    def _solve_exact(self, kernel: Kernel, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> KernelSolution:
        coefficients, intercept = solve_dual_system(kernel.compute_matrix(X), y, self.C * weights)
        return KernelSolution(coefficients, intercept, converged=True)

    def _solve_lowrank(self, factor: KernelFactor, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> KernelSolution:
        equations = sum(
            build_normal_equations(factor.build_design_matrix(X[rows]), y[rows], weights[rows])
            for rows in iter_row_blocks(len(X), FIT_BLOCK_ROWS)
        )
        solution = solve_normal_equations(np.asarray(equations), factor.signs, self.C)
        coefficients, intercept = factor.to_kernel_expansion(solution)
        return KernelSolution(coefficients, intercept, converged=True)


class _LSSVRFoldSolver(FoldSolver):
    """Holds the normal equations of each fold.

    Where it is cheaper, they are the previous fold's equations, updated for the rows that are added and removed.
    """

    max_screening_rows = 16_384  # More ranks the candidates more accurately but is slower.

    def __init__(self, data: FoldData, factor: KernelFactor) -> None:
        super().__init__(data, factor)
        self.fold_equations: list[np.ndarray] = []
        previous_weights = np.zeros(len(data.y))
        for fold in data.folds:
            weights = np.zeros(len(data.y))
            weights[fold.train_rows] = fold.weights
            weight_changes = weights - previous_weights
            if np.count_nonzero(weight_changes) < np.count_nonzero(weights):
                added = build_normal_equations(self.design, data.y, weight_changes)
                removed = build_normal_equations(self.design, data.y, -weight_changes)
                equations = self.fold_equations[-1] + added - removed
            else:
                equations = build_normal_equations(self.design, data.y, weights)
            self.fold_equations.append(equations)
            self.nbytes += equations.nbytes
            previous_weights = weights

    def solve_folds(self, model: LSSVR, rank: int, is_screening: bool) -> Iterator[np.ndarray]:
        """Yield the direct solution of each fold's normal equations."""
        for equations in self.fold_equations:
            yield solve_normal_equations(equations, self.factor.signs[:rank], model.C)
