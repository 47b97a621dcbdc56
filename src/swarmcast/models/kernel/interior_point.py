"""Epsilon-SVR by a primal-dual interior-point method with the predictor-corrector of Mehrotra (1992).

An iteration costs one weighted least-squares fit on all rows. About ten suffice, regardless of the conditioning.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from swarmcast.models.kernel.least_squares import compute_gram

MAX_ITERATIONS = 40  # Prevents one candidate from stalling a search.
FRACTION_TO_BOUNDARY = 0.99  # Of the longest feasible step. Closer to 1 is faster but less stable.
SIDE_SIGNS = np.array([[1.0], [-1.0]])  # The upper and the lower side of the epsilon tube.

type StepSolver = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Dual value of each row -> (Newton step of the solution, resulting change in each row's prediction)."""


class FeatureSystem:
    """The Newton system on a design matrix. `solution` is the intercept, then the feature coefficients."""

    def __init__(self, design: np.ndarray) -> None:
        self.design = design
        self.solution = np.zeros(design.shape[1])

    def compute_penalty(self) -> float:
        """Return the regularization term `|w| ** 2 / 2`."""
        return float(self.solution[1:] @ self.solution[1:]) / 2

    def make_step_solver(self, row_weights: np.ndarray) -> StepSolver:
        """Build the Hessian for `row_weights`, and return a function that solves with it."""
        design = self.design
        is_penalized = np.arange(len(self.solution)) > 0
        hessian = compute_gram(design, row_weights) + np.diag(is_penalized)

        def solve_step(duals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            right_side = duals.astype(design.dtype).dot(design) - np.where(is_penalized, self.solution, 0)
            step = np.linalg.solve(hessian, right_side)
            return step, design.dot(step.astype(design.dtype))

        return solve_step


class KernelSystem:
    """The Newton system on a kernel matrix. `solution` is the intercept, then one coefficient per row."""

    def __init__(self, kernel_matrix: np.ndarray) -> None:
        self.kernel_matrix = kernel_matrix
        self.solution = np.zeros(1 + len(kernel_matrix))

    def compute_penalty(self) -> float:
        """Return the regularization term `|w| ** 2 / 2`."""
        return self.solution[1:] @ self.kernel_matrix @ self.solution[1:] / 2

    def make_step_solver(self, row_weights: np.ndarray) -> StepSolver:
        """Factorize the LSSVR system for `row_weights`, and return a function that solves with it."""
        matrix = self.kernel_matrix.copy()
        jitter = np.finfo(float).eps * np.trace(matrix)  # Keeps rounding errors from making the matrix indefinite.
        matrix[np.diag_indices_from(matrix)] += 1 / row_weights + jitter
        cholesky = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)

        def solve_step(duals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            right_sides = np.column_stack([(duals - self.solution[1:]) / row_weights, np.ones(len(duals))])
            target_solution, ones_solution = cho_solve(cholesky, right_sides, check_finite=False).T
            intercept_step = target_solution.sum() / ones_solution.sum()
            coefficient_step = target_solution - intercept_step * ones_solution
            prediction_step = self.kernel_matrix.dot(coefficient_step) + intercept_step
            return np.append(intercept_step, coefficient_step), prediction_step

        return solve_step


def solve_interior_point(
    system: FeatureSystem | KernelSystem, y: np.ndarray, *, costs: np.ndarray, epsilon: float, gap_tolerance: float
) -> tuple[np.ndarray, bool]:
    """Return the solution, and whether the relative duality gap reached `gap_tolerance`. `costs` must be positive.

    The iterate has four positive variables for each side of the epsilon tube and each row:

    - `alpha`, the dual variable, and `eta = cost - alpha`.
    - `slack`, the distance inside that side of the tube, and `xi`, the distance outside it.

    At the optimum, the complementarity products `alpha * slack` and `eta * xi` are zero.
    """
    residuals = y.copy()
    violations = SIDE_SIGNS * residuals - epsilon
    half_costs = np.tile(costs / 2, (2, 1))
    initial_xi = np.maximum(violations, 0) + y.std()
    iterate = np.array([half_costs, half_costs, initial_xi - violations, initial_xi])
    alpha, eta, slack, xi = iterate  # Views, which follow the in-place updates.

    for _ in range(MAX_ITERATIONS):
        violations = SIDE_SIGNS * residuals - epsilon
        duality_gap = _compute_duality_gap(iterate)
        objective = costs @ np.maximum(violations, 0).sum(axis=0) + system.compute_penalty()
        if duality_gap <= gap_tolerance * objective:
            return system.solution, True

        slack_ratio = slack / alpha
        xi_ratio = xi / eta
        side_weights = 1 / (slack_ratio + xi_ratio)
        solve_step = system.make_step_solver(side_weights.sum(axis=0))
        slack_target = xi_target = np.zeros_like(alpha)
        for phase in ("predictor", "corrector"):
            alpha_offset = side_weights * (violations + slack_target - xi_target)
            upper_duals, lower_duals = alpha + alpha_offset
            solution_step, prediction_step = solve_step(upper_duals - lower_duals)
            alpha_step = alpha_offset - side_weights * SIDE_SIGNS * prediction_step
            slack_step = slack_target - slack - slack_ratio * alpha_step
            xi_step = xi_target - xi + xi_ratio * alpha_step
            direction = np.array([alpha_step, -alpha_step, slack_step, xi_step])
            step_length = FRACTION_TO_BOUNDARY / max(-(direction / iterate).min(), FRACTION_TO_BOUNDARY)
            if phase == "predictor":
                centring = (_compute_duality_gap(iterate + step_length * direction) / duality_gap) ** 3
                target_product = duality_gap / (4 * len(y)) * centring
                slack_target, xi_target = (target_product - direction[:2] * direction[2:]) / iterate[:2]

        iterate += step_length * direction
        system.solution += step_length * solution_step
        residuals -= step_length * prediction_step
    return system.solution, False


def _compute_duality_gap(iterate: np.ndarray) -> float:
    """Return the sum of the complementarity products of the iterate (alpha, eta, slack, xi)."""
    return float(np.vdot(iterate[:2], iterate[2:]))
