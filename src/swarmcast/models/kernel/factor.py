"""Nystroem approximation of a kernel: features F(x), built from landmark points, with k(x, z) ~ F(x) . F(z)."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtri

from swarmcast.models.kernels import Kernel
from swarmcast.models.row_blocks import iter_cache_blocks

POOL_ROWS_PER_RANK = 4  # A larger pool gives better landmarks but a slower factorization.
MIN_POOL_ROWS = 1024
PIVOT_BLOCK_SIZE = 32  # Pivots sampled at once. More uses BLAS better but selects worse pivots.
PANEL_COLUMNS = 64  # Columns multiplied at once. Fewer skips more zeros of a triangular matrix but makes more calls.
RELATIVE_ROUNDING_ERROR = 1e-13  # Relative to the kernel diagonal. A smaller residual is treated as zero.
MIN_RANK = 32  # Costs little, and keeps even a heavily regularized fit close to the exact one.


@dataclass(frozen=True, kw_only=True)
class KernelFactor:
    """The feature map `F(x) = (k(x, landmarks) - kernel_means) @ whitener`.

    The first r features form the factor of rank r.

    Attributes
    ----------
    kernel : Kernel
    landmarks : ndarray of shape (n_landmarks, n_columns)
    kernel_means : ndarray of shape (n_landmarks,)
    whitener : ndarray of shape (n_landmarks, rank)
    signs : ndarray of shape (rank,)
        -1 for a feature with a negative eigenvalue, which only an indefinite kernel has, and otherwise 1.
    errors : ndarray of shape (rank + 1,)
        Mean approximation error on the kernel diagonal at each rank from 0.
    dtype : type
        The precision that kernel values need to keep the rounding error below the approximation error.
    is_triangular : bool
        Whether `whitener` is upper triangular.
    """

    kernel: Kernel
    landmarks: np.ndarray
    kernel_means: np.ndarray
    whitener: np.ndarray
    signs: np.ndarray
    errors: np.ndarray
    dtype: type = np.float64
    is_triangular: bool = False

    @property
    def rank(self) -> int:
        """The number of features."""
        return self.whitener.shape[1]

    def select_rank(self, tolerance: float) -> int:
        """Return the number of leading features that `tolerance` requires, at most `rank`."""
        return _select_rank(self.errors, tolerance)

    def is_within_tolerance(self, tolerance: float) -> bool:
        """Return whether the error with all features is at most `tolerance`."""
        return bool(self.errors[-1] <= tolerance)

    def build_design_matrix(self, X: np.ndarray) -> np.ndarray:
        """Return a float32 matrix of shape (len(X), 1 + rank): a column of ones for the intercept, then F(X)."""
        design = np.empty((len(X), 1 + self.rank), np.float32)
        design[:, 0] = 1
        if self.rank == 0:
            return design
        evaluate_kernel = self.kernel.make_evaluator(self.landmarks, self.dtype)
        kernel_means: np.ndarray = self.kernel_means.astype(self.dtype)
        whitener: np.ndarray = self.whitener.astype(self.dtype)
        for rows in iter_cache_blocks(len(X), self.rank):
            centred = evaluate_kernel(X[rows])
            centred -= kernel_means
            for start in range(0, self.rank, PANEL_COLUMNS):
                stop = start + PANEL_COLUMNS
                nonzero = slice(stop if self.is_triangular else None)
                np.matmul(centred[:, nonzero], whitener[nonzero, start:stop], out=design[rows, 1 + start : 1 + stop])
        return design

    def to_kernel_expansion(self, solution: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the landmark coefficients and the intercept equivalent to `build_design_matrix(X) @ solution`."""
        coefficients = self.whitener @ solution[1:]
        return coefficients, float(solution[0] - self.kernel_means @ coefficients)


class LandmarkPool:
    """The landmark candidates: `axis_point_count` points on the principal axes of `X`, then a sample of its rows.

    In high dimensions the rows are far apart, and a few hundred of them cannot represent even a linear trend. Landmarks
    at the mean and one standard deviation along each principal axis preserve that trend whenever `max_rank` exceeds
    the number of columns.
    """

    def __init__(self, X: np.ndarray, max_rank: int) -> None:
        row_count, column_count = X.shape
        sample_size = min(row_count, max(POOL_ROWS_PER_RANK * max_rank, MIN_POOL_ROWS))
        sample = X[np.random.default_rng(0).choice(row_count, sample_size, replace=False)]
        self.mean = sample.mean(axis=0)
        centred = sample - self.mean
        self.covariance = centred.T @ centred / sample_size
        axis_points = np.empty((0, column_count))
        if column_count < max_rank < sample_size:
            variances, directions = np.linalg.eigh(self.covariance)
            axis_offsets = (directions * np.sqrt(np.abs(variances))).T
            axis_points = self.mean + np.vstack([np.zeros(column_count), axis_offsets])
        self.points = np.vstack([axis_points, sample])
        self.axis_point_count = len(axis_points)
        self.max_rank = max_rank

    def factorize_kernel(self, kernel: Kernel, tolerance: float) -> KernelFactor:
        """Return a factor of the rank that `tolerance` requires, at most `max_rank`."""
        if kernel.name == "linear":
            return self._factorize_linear(kernel)
        kernel.check_overflow(self.points)
        if kernel.is_positive_semidefinite:
            return self._factorize_cholesky(kernel, tolerance)
        return self._factorize_indefinite(kernel, tolerance)

    def _factorize_linear(self, kernel: Kernel) -> KernelFactor:
        """Use the principal components of the unscaled columns as features. They are exact only at full rank."""
        column_count = len(self.mean)
        directions = np.linalg.eigh(self.covariance).eigenvectors[:, ::-1][:, : self.max_rank]
        rank = directions.shape[1]
        return KernelFactor(
            kernel=kernel,
            landmarks=np.eye(column_count),
            kernel_means=self.mean,
            whitener=directions,
            signs=np.ones(rank),
            errors=np.where(np.arange(rank + 1) < column_count, np.inf, 0),
        )

    def _factorize_cholesky(self, kernel: Kernel, tolerance: float) -> KernelFactor:
        cholesky = _PivotedCholesky(kernel, self)
        rng = np.random.default_rng(0)
        if self.axis_point_count:
            cholesky.add_pivots(np.arange(self.axis_point_count), min_pivot=0.01 * tolerance)
        while cholesky.needs_pivots(tolerance):
            # The largest keys are a sample without replacement, with probabilities proportional to the residuals.
            sampling_keys = cholesky.residuals / rng.exponential(size=len(self.points))
            candidates = np.argsort(-sampling_keys)[:PIVOT_BLOCK_SIZE]
            # A candidate that nearly duplicates another in its block would waste rank.
            min_pivot = min(0.01 * cholesky.errors[-1], 0.1 * cholesky.residuals[candidates].max())
            cholesky.add_pivots(candidates, min_pivot)
        errors = np.array(cholesky.errors)
        rank = _select_rank(errors, tolerance)
        errors[rank] = max(errors[rank], cholesky.rounding_errors.mean())
        whitener = cholesky.inverse_factor[:rank, :rank].T

        # The whitener amplifies rounding errors, but they are independent of the target, so a fit averages them out.
        magnitude = cholesky.mean_diagonal
        if kernel.name in ("rbf", "mix"):
            magnitude *= 1 + kernel.gamma * self.covariance.trace()
        float32_error = (float(np.finfo(np.float32).eps) * magnitude * np.linalg.norm(whitener)) ** 2
        is_float32_sufficient = float32_error < 100 * max(errors[rank], tolerance) and magnitude < 1e6
        return KernelFactor(
            kernel=kernel,
            landmarks=self.points[cholesky.pivot_indices[:rank]],
            kernel_means=np.array(cholesky.kernel_means[:rank]),
            whitener=whitener,
            signs=np.ones(rank),
            errors=errors[: rank + 1],
            dtype=np.float32 if is_float32_sufficient else np.float64,
            is_triangular=True,
        )

    def _factorize_indefinite(self, kernel: Kernel, tolerance: float) -> KernelFactor:
        """Use the eigenvectors of the landmarks' kernel matrix, in descending order of eigenvalue magnitude."""
        landmarks = self.points[: self.max_rank]
        kernel_matrix = kernel.compute_matrix(landmarks)
        eigenvalues, eigenvectors = np.linalg.eigh(kernel_matrix)
        order = np.argsort(-np.abs(eigenvalues))
        magnitudes = np.abs(eigenvalues[order])
        magnitudes[magnitudes <= RELATIVE_ROUNDING_ERROR * magnitudes[0]] = 0
        errors = np.append(np.cumsum(magnitudes[::-1])[::-1], 0) / len(landmarks)
        # The smaller half of the eigenvalues is mostly sampling noise.
        rank = min(_select_rank(errors, tolerance), (len(landmarks) + 1) // 2)
        return KernelFactor(
            kernel=kernel,
            landmarks=landmarks,
            kernel_means=kernel_matrix.mean(axis=0),
            whitener=eigenvectors[:, order[:rank]] / np.sqrt(magnitudes[:rank]),
            signs=np.sign(eigenvalues[order[:rank]]),
            errors=errors[: rank + 1],
        )


class _PivotedCholesky:
    """Blocked, randomly pivoted Cholesky factorization (Chen, Epperly, Tropp and Webber, 2022) of a pool's kernel.

    `features` has one row per pivot and one column per pool point. `residuals` is the diagonal of the approximation
    error, and `inverse_factor` is the inverse of the lower Cholesky factor of the pivots' kernel matrix.
    """

    def __init__(self, kernel: Kernel, pool: LandmarkPool) -> None:
        self.pool = pool
        self.evaluate_kernel = kernel.make_evaluator(pool.points)
        self.residuals = kernel.compute_diagonal(pool.points)
        self.mean_diagonal = float(self.residuals.mean())
        self.rounding_errors = RELATIVE_ROUNDING_ERROR * self.residuals
        self.max_rank = min(pool.max_rank, len(pool.points))
        self.features = np.empty((self.max_rank, len(pool.points)))
        self.inverse_factor = np.zeros((self.max_rank, self.max_rank))
        self.pivot_indices: list[int] = []
        self.kernel_means: list[float] = []
        self.errors = [float(self.residuals[pool.axis_point_count :].mean())]

    def needs_pivots(self, tolerance: float) -> bool:
        """Return whether the rank can grow and the error exceeds `tolerance`, or zero while below `MIN_RANK`."""
        rank = len(self.pivot_indices)
        return rank < self.max_rank and self.errors[-1] > (tolerance if rank >= MIN_RANK else 0)

    def add_pivots(self, candidates: np.ndarray, min_pivot: float) -> None:
        """Add those of the pool indices `candidates` whose residual, given all previous pivots, exceeds `min_pivot`."""
        rank = len(self.pivot_indices)
        candidate_features = self.features[:rank, candidates].T
        kernel_rows = self.evaluate_kernel(self.pool.points[candidates])
        residual_rows = kernel_rows - candidate_features @ self.features[:rank]
        min_pivot = max(min_pivot, self.rounding_errors[candidates].max())
        lower, pivot_order, pivot_count, _ = dpstrf(residual_rows[:, candidates], tol=min_pivot, lower=True)
        if pivot_count and lower[0, 0] ** 2 > min_pivot:  # LAPACK accepts the first pivot regardless of its size.
            pivot_count = min(pivot_count, self.max_rank - rank)
            accepted = pivot_order[:pivot_count] - 1  # LAPACK's indices start at 1.
            new_rows = slice(rank, rank + pivot_count)
            block_inverse = np.tril(dtrtri(lower[:pivot_count, :pivot_count], lower=True)[0])
            previous_inverse = self.inverse_factor[:rank, :rank]
            self.inverse_factor[new_rows, new_rows] = block_inverse
            self.inverse_factor[new_rows, :rank] = -block_inverse @ (candidate_features[accepted] @ previous_inverse)
            self.features[new_rows] = block_inverse @ residual_rows[accepted]
            self.pivot_indices.extend(candidates[accepted])
            self.kernel_means.extend(kernel_rows[accepted].mean(axis=1))

            squared_features = np.square(self.features[new_rows])
            error_reductions = squared_features[:, self.pool.axis_point_count :].mean(axis=1)
            self.errors.extend(self.errors[-1] - np.cumsum(error_reductions))
            self.residuals -= squared_features.sum(axis=0)
        else:
            self.residuals[candidates] = 0
        self.residuals[self.residuals <= self.rounding_errors] = 0
        if not self.residuals.any():
            self.errors[-1] = 0


def _select_rank(errors: np.ndarray, tolerance: float) -> int:
    """Return the lowest rank that meets `tolerance` and is exact or at least `MIN_RANK`, or else the highest rank."""
    required_rank = max(np.count_nonzero(errors > tolerance), np.count_nonzero(errors[:MIN_RANK] > 0))
    return min(int(required_rank), len(errors) - 1)
