"""Epsilon-SVR by the augmented Lagrangian method with semismooth Newton steps, for many rows per feature.

The two kinks of the loss are replaced by quadratic segments of a given `width`. Only the rows on those segments, the
active rows, contribute to the Hessian. Whenever the smoothed problem is nearly solved, the segments are narrowed and
shifted by each row's dual value, which removes the smoothing bias.
"""

import numpy as np

from swarmcast.models.kernel.least_squares import compute_gram

MAX_ITERATIONS = 100  # Prevents one candidate from stalling a search.
MAX_LINE_SEARCH_ITERATIONS = 8  # More finds a better step length, at one pass over the rows each.
WIDTH_DECAY = 0.6  # Lower needs fewer outer iterations, but each is harder to solve.
HESSIAN_ROWS_PER_FEATURE = 6  # More gives better but more expensive steps.


def solve_newton(
    design: np.ndarray,
    y: np.ndarray,
    *,
    costs: np.ndarray,
    epsilon: float,
    gap_tolerance: float,
    initial_solution: np.ndarray | None,
) -> tuple[np.ndarray, bool]:
    """Return the intercept and coefficients, and whether the estimated relative duality gap reached `gap_tolerance`."""
    solution = np.zeros(design.shape[1]) if initial_solution is None else initial_solution.copy()
    residuals = y - design.dot(solution.astype(design.dtype))
    shifts = np.zeros_like(y)
    width = _compute_rms(residuals, costs) or _compute_rms(y, costs)
    if initial_solution is None:
        width *= 4  # Nearly all rows are then active, so the first step is a least-squares fit.
    # The intercept is not penalized, but needs some curvature in case no row is active.
    damping = np.append(0.01 * costs.max() / width, np.ones(len(solution) - 1))

    for iteration in range(MAX_ITERATIONS):
        coefficients = solution[1:]
        slopes = _compute_loss_slopes(residuals + shifts, epsilon, width)
        absolute_slopes = np.abs(slopes)
        duals = costs * slopes
        negative_gradient = duals.astype(design.dtype).dot(design).astype(float)
        negative_gradient[1:] -= coefficients
        hessian = _estimate_hessian(design, costs=costs, absolute_slopes=absolute_slopes, width=width, damping=damping)
        step = np.linalg.solve(hessian, negative_gradient)

        # The duality gap is the Newton decrement of the smoothed problem plus the error of the smoothing.
        decrement = negative_gradient @ step
        loss = costs @ np.maximum(np.abs(residuals) - epsilon, 0)
        smoothing_gap = loss - duals @ residuals + epsilon * (costs @ absolute_slopes)
        if decrement + smoothing_gap <= gap_tolerance * (loss + coefficients @ coefficients / 2):
            return solution, True

        prediction_step = design.dot(step.astype(design.dtype)).astype(float)
        step_length, slopes = _find_step_length(
            residuals=residuals + shifts,
            prediction_step=prediction_step,
            costs=costs,
            epsilon=epsilon,
            width=width,
            coefficients=coefficients,
            coefficient_step=step[1:],
            decrement=decrement,
        )
        solution += step_length * step
        residuals -= step_length * prediction_step
        if decrement < 2 * smoothing_gap or iteration == 0:
            width = WIDTH_DECAY * min(width, _compute_rms(residuals, costs) or width)
            if iteration > 0:
                shifts = width * slopes
    return solution, False


def _compute_rms(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sqrt(weights @ values**2 / weights.sum()))


def _compute_loss_slopes(residuals: np.ndarray, epsilon: float, width: float) -> np.ndarray:
    """Return the derivative of the smoothed loss: 0 inside the tube, and +1 or -1 beyond `width` outside it."""
    slopes = residuals - residuals.clip(-epsilon, epsilon)
    slopes /= width
    return slopes.clip(-1, 1, out=slopes)


def _estimate_hessian(
    design: np.ndarray, *, costs: np.ndarray, absolute_slopes: np.ndarray, width: float, damping: np.ndarray
) -> np.ndarray:
    """Return the Hessian from a sample of the active rows. Sampling changes the steps but not the optimum."""
    active_rows = np.flatnonzero((absolute_slopes > 0) & (absolute_slopes < 1) & (costs > 0))
    sample_size = HESSIAN_ROWS_PER_FEATURE * max(design.shape[1], 128)
    stride = max(len(active_rows) // sample_size, 1)
    sampled_rows = active_rows[::stride]
    hessian = compute_gram(design[sampled_rows], costs[sampled_rows] * (stride / width))
    hessian.flat[:: len(hessian) + 1] += damping
    return hessian.T


def _find_step_length(
    *,
    residuals: np.ndarray,
    prediction_step: np.ndarray,
    costs: np.ndarray,
    epsilon: float,
    width: float,
    coefficients: np.ndarray,
    coefficient_step: np.ndarray,
    decrement: float,
) -> tuple[float, np.ndarray]:
    """Return an approximate root of the objective's directional derivative, and the loss slopes at that step length.

    The step length doubles until it brackets the root. The Illinois variant of regula falsi then refines it.
    """
    weighted_step = costs * prediction_step
    penalty_slope = coefficients @ coefficient_step
    penalty_curvature = coefficient_step @ coefficient_step
    low, low_derivative = 0.0, -decrement
    high, high_derivative = np.inf, 0.0
    next_length = 1.0
    for _ in range(MAX_LINE_SEARCH_ITERATIONS):
        length = next_length
        slopes = _compute_loss_slopes(residuals - length * prediction_step, epsilon, width)
        derivative = penalty_slope + length * penalty_curvature - weighted_step @ slopes
        if abs(derivative) <= 0.2 * abs(decrement):
            break
        if derivative < 0:
            low, low_derivative = length, derivative
            high_derivative /= 2
        else:
            if high < np.inf:
                low_derivative /= 2
            high, high_derivative = length, derivative
        if high == np.inf:
            next_length = 2 * length
        else:
            next_length = low + (high - low) * low_derivative / (low_derivative - high_derivative)
    return length, slopes
