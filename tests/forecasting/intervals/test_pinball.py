"""The pinball loss, against scikit-learn."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.metrics import mean_pinball_loss

from swarmcast.forecasting.intervals.pinball import compute_pinball_loss


def test_pinball_loss_matches_scikit_learn():
    rng = np.random.default_rng(0)
    levels = [0.1, 0.5, 0.95]
    actual = rng.normal(size=200)
    quantiles = rng.normal(size=(200, len(levels)))
    expected = [mean_pinball_loss(actual, quantiles[:, index], alpha=level) for index, level in enumerate(levels)]
    assert_allclose(compute_pinball_loss(actual[:, None] - quantiles, levels).mean(axis=0), expected)
