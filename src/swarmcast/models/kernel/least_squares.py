"""The linear systems of LSSVR, on the full kernel matrix and on the features of a low-rank factor."""

import numpy as np
from scipy.linalg.lapack import dposv

from swarmcast.models.row_blocks import iter_row_blocks, to_slice_if_contiguous

FLOAT32_BLOCK_ROWS = 4096  # Rows summed in float32 at a time. More is faster but increases the rounding error.


def solve_dual_system(kernel_matrix: np.ndarray, y: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, float]:
    """Solve Suykens' dual system, and return the coefficient of each row and the intercept.

    `costs` is C times each row's sample weight. `kernel_matrix` is overwritten.
    """
    kernel_matrix[np.diag_indices_from(kernel_matrix)] += 1 / costs
    target_solution, ones_solution = _solve_symmetric(kernel_matrix, np.column_stack([y, np.ones(len(y))])).T
    intercept = target_solution.sum() / ones_solution.sum()
    return target_solution - intercept * ones_solution, float(intercept)


def compute_gram(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `design.T @ diag(weights) @ design` as float64."""
    max_weight = weights.max(initial=0)
    if (weights < max_weight).any():
        design = design * np.sqrt(weights[:, None] / max_weight).astype(design.dtype)
    return np.multiply(design.T @ design, max_weight, dtype=float)


def build_normal_equations(design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the Gram matrix of the rows with positive weight, with the right-hand side appended as the last row.

    The result is additive over disjoint sets of rows.
    """
    design_width = design.shape[1]
    equations = np.zeros((design_width + 1, design_width))
    weighted_rows = np.flatnonzero(weights > 0)
    # Accumulating the blocks in float64 keeps the rounding error from growing with the row count.
    for block in iter_row_blocks(len(weighted_rows), FLOAT32_BLOCK_ROWS):
        rows = to_slice_if_contiguous(weighted_rows[block])
        design_block = design[rows]
        equations[:-1] += compute_gram(design_block, weights[rows])
        equations[-1] += (weights[rows] * y[rows]).astype(design.dtype).dot(design_block)
    return equations


def solve_normal_equations(equations: np.ndarray, signs: np.ndarray, C: float) -> np.ndarray:
    """Return the unpenalized intercept, then the coefficients of the first `len(signs)` features.

    The ridge penalty of feature j is `signs[j] / C`.
    """
    size = 1 + len(signs)
    matrix = equations[:size, :size].copy()
    matrix.flat[size + 1 :: size + 1] += signs / C  # The diagonal, except for the intercept.
    return _solve_symmetric(matrix, equations[-1, :size])


def _solve_symmetric(matrix: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    """Solve by Cholesky factorization, by LU if `matrix` is indefinite, or by least squares if it is singular."""
    # The transpose of a symmetric matrix is the same matrix in LAPACK's column-major order.
    _, solution, error_code = dposv(matrix.T, right_side, lower=True)
    if error_code == 0:
        return solution
    try:
        return np.linalg.solve(matrix.T, right_side)
    except np.linalg.LinAlgError:  # There are duplicate rows, and 1 / C is below the rounding error.
        return np.linalg.lstsq(matrix, right_side)[0]
