"""The pinball loss, which a quantile forecast minimizes."""

from collections.abc import Sequence

import numpy as np


def compute_pinball_loss(residuals: np.ndarray, levels: np.ndarray | Sequence[float]) -> np.ndarray:
    """Return the loss of each residual (actual minus quantile), whose last axis follows the quantile `levels`."""
    return residuals * (np.asarray(levels) - (residuals < 0))
