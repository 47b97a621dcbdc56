import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from swarmcast.forecasting.self_check.drift import fit_drift_correction
from swarmcast.forecasting.self_check.hindcast import WINDOW_BLOCKS, ForecastPaths, Residuals
from swarmcast.forecasting.self_check.recalibration import compute_night_offsets, recalibrate_offsets

PAIRS_PER_BLOCK = 200
PAIR_COUNT = WINDOW_BLOCKS * PAIRS_PER_BLOCK


def make_window(errors, quantiles=(0.1, 0.9)):
    """Return residuals of forecasts whose offsets are those of a standard normal distribution."""
    point = np.random.default_rng(0).normal(size=PAIR_COUNT)
    ones = np.ones(PAIR_COUNT)
    blocks = np.arange(PAIR_COUNT) // PAIRS_PER_BLOCK
    return Residuals(
        paths=ForecastPaths(point, np.outer(ones, norm.ppf(quantiles)), 0.8 * ones, -np.inf * ones, np.inf * ones),
        actual=point + errors,
        rows=np.arange(PAIR_COUNT),
        lead_indices=np.zeros(PAIR_COUNT, int),
        blocks=blocks,
        issue_blocks=blocks - 1,
        regressors=np.column_stack([ones, point]),
        naive_forecasts=np.zeros((PAIR_COUNT, 1)),
    )


def recalibrate(window, quantiles):
    return recalibrate_offsets(
        paths=window.paths,
        lead_indices=window.lead_indices,
        window=window,
        errors=window.errors,
        quantiles=quantiles,
        prior_weight=0.9,
    )


@pytest.mark.parametrize("std", [0.4, 3])
@pytest.mark.parametrize("quantiles", [(0.1, 0.9), (0.025, 0.5, 0.975), (0.8,)])
def test_offsets_approach_quantiles_of_true_distribution(std, quantiles):
    window = make_window(np.random.default_rng(1).normal(0, std, PAIR_COUNT), quantiles)
    assert_allclose(recalibrate(window, quantiles).mean(axis=0), std * norm.ppf(quantiles), rtol=0.15)


def test_median_alone_is_unchanged():
    window = make_window(np.random.default_rng(1).normal(0, 3, PAIR_COUNT), (0.5,))
    assert not recalibrate(window, (0.5,)).any()


def test_drift_coefficients_approach_least_squares():
    noise = np.random.default_rng(1).normal(0, 0.3, PAIR_COUNT)
    errors = 2 + 0.5 * make_window(noise).paths.point + noise
    correction = fit_drift_correction(make_window(errors), prior_weight=0)
    assert_allclose(correction.coefficients, [2, 0.5], rtol=0.3)
    assert (correction.coefficients < [2, 0.5]).all()


@pytest.mark.parametrize("seed", range(1, 6))
def test_noise_is_not_corrected_after_long_validation(seed):
    window = make_window(np.random.default_rng(seed).normal(size=PAIR_COUNT))
    assert_allclose(fit_drift_correction(window, prior_weight=0).coefficients, 0, atol=0.01)


def test_night_interval_opens_only_at_hours_with_output():
    night_hours = np.repeat([2, 5], 10)
    night_errors = np.r_[np.zeros(10), np.arange(10.0)]
    offsets = compute_night_offsets(np.array([2, 5]), night_hours, night_errors, [0.1, 0.9])
    assert offsets.tolist() == [[0, 0], [0, 9]]
