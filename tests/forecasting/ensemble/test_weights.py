"""Ensemble weights for members with known errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from synthetic_data import make_noise

from swarmcast.evaluation.metrics import compute_mae
from swarmcast.forecasting.ensemble.weights import fit_ensemble_weights


def test_weights_average_independent_errors_and_drop_biased_member():
    actual = make_noise(4000)
    forecasts = actual + np.array([make_noise(4000, 1), make_noise(4000, 2), 5 + make_noise(4000, 3)])
    assert_allclose(fit_ensemble_weights(forecasts, actual, compute_mae, None), [0.5, 0.5, 0], atol=0.06)


def test_persistence_gets_all_weight_without_significant_gain():
    actual = make_noise(4000)
    forecasts = np.array([0.3 * make_noise(4000, 1), np.zeros(4000)])
    assert fit_ensemble_weights(forecasts, actual, compute_mae, persistence_index=1).tolist() == [0, 1]


def test_small_gain_over_persistence_requires_long_validation():
    # The member's error is 1 - gain in each block, and that of persistence is 1: the mean gain is 1.6 standard errors.
    gains = np.repeat(0.1 * (0.6 + np.array([1, -1] * 4)), 500)
    forecasts = np.array([1 - gains, np.ones(4000)])
    actual = np.zeros(4000)
    assert fit_ensemble_weights(forecasts, actual, compute_mae, 1, validation_row_count=500).tolist() == [0, 1]
    assert fit_ensemble_weights(forecasts, actual, compute_mae, 1, validation_row_count=4000)[0] > 0.7


@pytest.mark.parametrize(
    ("second_error", "prior_weights", "expected"),
    [
        (1.01, None, [0.85, 0.15]),
        (1.01, np.array([0.0, 1.0]), [0.425, 0.575]),
        (1.5, None, [1, 0]),
        (1.5, np.array([0.0, 1.0]), [1, 0]),
    ],
)
def test_tied_members_and_prior_get_weight_unless_clearly_worse(second_error, prior_weights, expected):
    forecasts = np.array([[1.0], [second_error]]) * np.ones(800)
    assert_allclose(fit_ensemble_weights(forecasts, np.zeros(800), compute_mae, None, prior_weights), expected)
