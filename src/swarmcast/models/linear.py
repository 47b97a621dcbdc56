"""L2-penalized linear regression with a squared or an absolute loss."""

import numpy as np

from swarmcast.models.row_blocks import iter_row_blocks

IRLS_ITERATIONS = 8  # More iterations approximate the absolute loss better, at two passes over the rows each.
RESIDUAL_FLOOR_FRACTION = 0.05  # Of the mean absolute residual. Lower is closer to the absolute loss, but less stable.
BLOCK_ROWS = 2048  # This many weighted rows fit in the CPU cache.


def solve_ridge(X: np.ndarray, y: np.ndarray, weights: np.ndarray, penalties: np.ndarray, loss: str) -> np.ndarray:
    """Return the coefficients of a weighted ridge regression without an intercept.

    The absolute loss is minimized by iteratively reweighted least squares (IRLS) at a constant total weight. Each
    iteration takes one conjugate-gradient step, preconditioned by the matrix of the least-squares normal equations.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_features)
    y, weights : ndarray of shape (n_rows,)
    penalties : ndarray of shape (n_features,)
        L2 penalty of each coefficient.
    loss : {"squared", "absolute"}
    """
    normal_matrix = np.diag(penalties).astype(float)
    sqrt_weights = np.sqrt(weights)
    for rows in iter_row_blocks(len(X), BLOCK_ROWS):
        weighted_block = X[rows] * sqrt_weights[rows, None]
        normal_matrix += weighted_block.T @ weighted_block
    coefficients = np.linalg.solve(normal_matrix, (y * weights) @ X)
    if loss != "absolute":
        return coefficients

    residuals = y - X @ coefficients
    preconditioner = np.linalg.inv(normal_matrix)
    step = np.zeros_like(coefficients)
    prediction_step = np.zeros_like(residuals)
    for _ in range(IRLS_ITERATIONS):
        mean_absolute_residual = np.average(np.abs(residuals), weights=weights)
        if mean_absolute_residual < 1e-12:
            break
        irls_weights = weights / np.maximum(np.abs(residuals), RESIDUAL_FLOOR_FRACTION * mean_absolute_residual)
        irls_weights *= weights.sum() / irls_weights.sum()
        negative_gradient = (irls_weights * residuals) @ X - penalties * coefficients

        # Minimize over the plane of the preconditioned gradient and the previous step.
        new_direction = preconditioner @ negative_gradient
        directions = np.array([new_direction, step])
        prediction_directions = np.array([X @ new_direction, prediction_step])
        loss_hessian = (prediction_directions * irls_weights) @ prediction_directions.T
        penalty_hessian = (directions * penalties) @ directions.T
        step_lengths = np.linalg.lstsq(loss_hessian + penalty_hessian, directions @ negative_gradient)[0]

        step = step_lengths @ directions
        prediction_step = step_lengths @ prediction_directions
        coefficients += step
        residuals -= prediction_step
    return coefficients
