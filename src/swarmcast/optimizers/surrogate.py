"""A Gaussian process surrogate that selects the most promising of several candidate moves for each member.

Its hyperparameter vector `theta` has d log length scales, d warp exponents and the log noise variance. Each is
standardized by its normal prior.

References
----------
Rasmussen and Williams (2006), "Gaussian Processes for Machine Learning", for regression and the Matern kernel.
"""

import numpy as np

from swarmcast.optimizers.base import Box, impute_failed_scores
from swarmcast.parallel.threads import limit_native_threads

# Priors, in unit-cube coordinates. Wider priors fit irregular objectives better, but need more observations.
LENGTH_SCALE_MEDIAN = 0.45
LOG_LENGTH_SCALE_STD = 0.7
WARP_EXPONENT_STD = 3.0  # The warp stretches one end of a range, where scores often change much faster.
NOISE_MEDIAN = 1e-4  # As a fraction of the signal variance. The scores of pruned trials are only estimates.
LOG_NOISE_STD = 2.0

# These two bounds keep the kernel matrix positive definite when observations cluster.
MIN_NOISE = 1e-6
MAX_ABS_THETA = 4

# Random search on the posterior density of theta. More rounds or proposals fit better, but take longer.
FIT_ROUND_COUNT = 3
FIT_PROPOSAL_COUNT = 16
FIT_STEP_SIZE = 0.7

MAX_OBSERVATIONS = 48  # The best are retained. More also model the poor regions, at cubic cost.
PRIOR_MEAN = 1.5  # In standard deviations above the mean observed score. Higher selects fewer points in the corners.
EXPLORATION_WEIGHT = 2.3  # Of the standard deviation in the lower confidence bound. Higher explores more, refines less.


class Surrogate:
    """A Gaussian process model of the scores observed in `box`. Fitting draws its random numbers from `rng`."""

    def __init__(self, box: Box, rng: np.random.Generator) -> None:
        self._box = box
        self._rng = rng
        self._points = np.empty((0, box.dimension_count))
        self._scores = np.empty(0)
        self._theta = np.zeros(2 * box.dimension_count + 1)

    def add_observations(self, points: np.ndarray, scores: np.ndarray) -> None:
        """Add `points`, of shape (k, d), with their `scores`, and retain the best `MAX_OBSERVATIONS`."""
        all_points = np.vstack([self._points, self._to_unit(points)])
        all_scores = np.r_[self._scores, scores]
        best_indices = np.argsort(all_scores, kind="stable")[:MAX_OBSERVATIONS]
        self._points, self._scores = all_points[best_indices], all_scores[best_indices]

    @limit_native_threads()  # Multithreaded BLAS is several times slower on matrices this small.
    def select_moves(self, moves: np.ndarray) -> np.ndarray:
        """Return each member's move with the smallest lower confidence bound.

        `moves` has shape (n_draws, n_members, d), and the result has shape (n_members, d).
        """
        scores = impute_failed_scores(self._scores)
        excess_scores = scores - scores.min()
        if not excess_scores.any():
            return moves[0]
        # The logarithm prevents a few very poor scores from masking the differences among the good ones.
        targets = np.log(excess_scores + (np.median(excess_scores) or excess_scores.max()))
        targets = (targets - targets.mean()) / (targets.std() or 1) - PRIOR_MEAN
        inverse_factor = np.linalg.inv(self._fit_hyperparameters(targets))
        whitened_targets = inverse_factor @ targets

        _, member_count, dimension_count = moves.shape
        candidates = _transform_points(self._to_unit(moves.reshape(-1, dimension_count)), self._theta)
        whitened_covariance = inverse_factor @ _compute_kernel(_transform_points(self._points, self._theta), candidates)
        mean = whitened_targets @ whitened_covariance
        variance = 1 - (whitened_covariance**2).sum(axis=0)
        std_weight = EXPLORATION_WEIGHT * np.sqrt(np.mean(whitened_targets**2))

        selected_moves = []
        for member in range(member_count):
            member_slice = slice(member, None, member_count)
            draw = int(np.argmin(mean[member_slice] - std_weight * np.sqrt(variance[member_slice].clip(0))))
            selected_moves.append(moves[draw, member])
            # Condition on the selected point as if it were observed. The lower variance near it diversifies the batch.
            index = draw * member_count + member
            prior_covariance = _compute_kernel(candidates[[index]], candidates)[0]
            new_row = prior_covariance - whitened_covariance[:, index] @ whitened_covariance
            new_row /= np.sqrt(max(variance[index], 0) + _compute_noise_variance(self._theta))
            whitened_covariance = np.vstack([whitened_covariance, new_row])
            variance = variance - new_row**2
        return np.array(selected_moves)

    def _fit_hyperparameters(self, targets: np.ndarray) -> np.ndarray:
        """Improve the posterior density of the current theta, and return the Cholesky factor of its kernel matrix."""
        proposal_shape = (FIT_PROPOSAL_COUNT, len(self._theta))
        for _ in range(FIT_ROUND_COUNT):
            steps = FIT_STEP_SIZE * self._rng.standard_normal(proposal_shape)
            is_perturbed = self._rng.random(proposal_shape) < 0.5
            thetas = np.vstack([self._theta, self._theta + steps * is_perturbed]).clip(-MAX_ABS_THETA, MAX_ABS_THETA)
            points = _transform_points(self._points, thetas[:, None])
            noise_matrices = _compute_noise_variance(thetas)[:, None, None] * np.eye(len(targets))
            kernel_matrices = _compute_kernel(points, points) + noise_matrices
            factors = np.linalg.cholesky(kernel_matrices)
            quadratic_forms = np.linalg.solve(kernel_matrices, targets[:, None])[..., 0] @ targets
            log_determinants = 2 * np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
            # Twice the negative log posterior, with the signal variance profiled out.
            losses = len(targets) * np.log(quadratic_forms) + log_determinants + (thetas**2).sum(axis=1)
            best_index = np.argmin(losses)
            self._theta = thetas[best_index]
        return factors[best_index]

    def _to_unit(self, points: np.ndarray) -> np.ndarray:
        """Round integer and categorical coordinates first, so that a move that changes no parameter is no new point."""
        box = self._box
        return box.to_unit(np.where(box.level_counts == box.span, box.clip(points.round()), points))


def _transform_points(points: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """Apply the exponential warp to unit-cube `points`, and divide by the length scales."""
    dimension_count = points.shape[-1]
    exponents = WARP_EXPONENT_STD * theta[..., dimension_count:-1] + 1e-9  # The offset avoids 0 / 0.
    length_scales = LENGTH_SCALE_MEDIAN * np.exp(LOG_LENGTH_SCALE_STD * theta[..., :dimension_count])
    return np.expm1(exponents * points) / np.expm1(exponents) / length_scales


def _compute_noise_variance(theta: np.ndarray) -> np.ndarray:
    return MIN_NOISE + NOISE_MEDIAN * np.exp(LOG_NOISE_STD * theta[..., -1])


def _compute_kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Matern 3/2 kernel between two sets of points. It suits validation errors, which are not smooth."""
    squared_norms = (first**2).sum(axis=-1)[..., None] + (second**2).sum(axis=-1)[..., None, :]
    squared_distances = squared_norms - 2 * first @ second.swapaxes(-1, -2)
    scaled_distances = np.sqrt(3 * np.abs(squared_distances))
    return (1 + scaled_distances) * np.exp(-scaled_distances)
