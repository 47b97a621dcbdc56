"""Solver selection for epsilon-SVR, on the full kernel matrix or on the features of a low-rank factor.

`costs` is C times each row's sample weight. A solution is one array: the intercept, then the coefficients.
"""

import numpy as np
lazy from sklearn.svm import SVR

from swarmcast.models.kernel.interior_point import FeatureSystem, KernelSystem, solve_interior_point
from swarmcast.models.kernel.newton import solve_newton

GAP_TOLERANCE = 3e-4  # Duality gap relative to the objective. Lower is more accurate but slower.
SCREENING_GAP_TOLERANCE = 3e-2  # Screening only ranks candidates.
MIN_NEWTON_ROWS_PER_FEATURE = 5  # With fewer rows, the interior-point method is faster.
# libsvm's time grows with mean(cost * k(x, x)) / std(y). Above this value, the interior-point method is faster.
MAX_LIBSVM_COST = 15
MAX_LIBSVM_ITERATIONS = 1_000_000  # Prevents one candidate from stalling a search.


def solve_exact(
    kernel_matrix: np.ndarray, y: np.ndarray, *, costs: np.ndarray, epsilon: float, is_positive_semidefinite: bool
) -> tuple[np.ndarray, bool]:
    """Return the solution, which has one coefficient per row, and whether the solver converged."""
    if np.ptp(y) <= 2 * epsilon:
        return _build_constant_solution(y, coefficient_count=len(y)), True
    target_std = y.std()
    if is_positive_semidefinite and costs @ kernel_matrix.diagonal() / len(y) > MAX_LIBSVM_COST * target_std:
        system = KernelSystem(kernel_matrix)
        return solve_interior_point(system, y, costs=costs, epsilon=epsilon, gap_tolerance=GAP_TOLERANCE)

    # libsvm's stopping tolerance is absolute, so scale the target to unit variance.
    model = SVR(kernel="precomputed", C=1 / target_std, epsilon=epsilon / target_std, max_iter=MAX_LIBSVM_ITERATIONS)
    model.fit(kernel_matrix, y / target_std, sample_weight=costs)
    solution = np.append(model.intercept_, np.zeros(len(y)))
    solution[1 + model.support_] = model.dual_coef_[0]
    return target_std * solution, model.fit_status_ == 0


def solve_lowrank(
    design: np.ndarray,
    y: np.ndarray,
    *,
    costs: np.ndarray,
    epsilon: float,
    gap_tolerance: float = GAP_TOLERANCE,
    initial_solution: np.ndarray | None = None,
) -> tuple[np.ndarray, bool]:
    """Minimize `|w| ** 2 / 2 + sum(costs * max(|y - design @ (b, w)| - epsilon, 0))`.

    Return (b, w), and whether the relative duality gap reached `gap_tolerance`. `design` is float32, so `y` must be
    approximately centred. Only Newton's method uses `initial_solution`.
    """
    has_cost = costs > 0
    design_width = design.shape[1]
    if np.ptp(y[has_cost]) <= 2 * epsilon:
        return _build_constant_solution(y[has_cost], coefficient_count=design_width - 1), True
    if has_cost.sum() < MIN_NEWTON_ROWS_PER_FEATURE * design_width:
        return solve_interior_point(
            FeatureSystem(design[has_cost]),
            y[has_cost],
            costs=costs[has_cost],
            epsilon=epsilon,
            gap_tolerance=gap_tolerance,
        )
    return solve_newton(
        np.ascontiguousarray(design),
        y,
        costs=costs,
        epsilon=epsilon,
        gap_tolerance=gap_tolerance,
        initial_solution=initial_solution,
    )


def _build_constant_solution(y: np.ndarray, coefficient_count: int) -> np.ndarray:
    """Return the solution for a target that fits inside the epsilon tube: its mid-range, as in libsvm."""
    return np.append((y.min() + y.max()) / 2, np.zeros(coefficient_count))
