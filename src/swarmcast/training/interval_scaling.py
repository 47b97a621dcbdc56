"""The factor that adapts prediction intervals to one series of a pool, or to a total."""

from collections.abc import Sequence

import numpy as np

from swarmcast.forecasting.intervals.pinball import compute_pinball_loss

SCALE_FACTORS = 2 ** np.linspace(-4, 2, 49)
MIN_ERROR_COUNT = 30  # With fewer errors, the intervals are not scaled.


def fit_interval_scale(errors: np.ndarray, offsets: np.ndarray, quantiles: Sequence[float]) -> float:
    """Return the factor on `offsets` that minimizes the pinball loss of `errors`, ignoring NaN errors.

    `offsets` has the shape of `errors` and one more axis, for the `quantiles`.
    """
    is_valid = ~np.isnan(errors)
    if np.count_nonzero(is_valid) < MIN_ERROR_COUNT or not offsets[is_valid].any():
        return 1.0
    errors = errors[is_valid, None]
    offsets = offsets[is_valid]
    levels = np.array(quantiles)

    def compute_loss(factor: float) -> float:
        residuals = errors - factor * offsets
        return float(compute_pinball_loss(residuals, levels).sum())

    # The loss is convex in the factor, so bisection on its slope finds the minimum.
    low, high = 0, len(SCALE_FACTORS) - 1
    while low < high:
        middle = (low + high) // 2
        if compute_loss(SCALE_FACTORS[middle + 1]) < compute_loss(SCALE_FACTORS[middle]):
            low = middle + 1
        else:
            high = middle
    return float(SCALE_FACTORS[low])
