"""NaN-aware statistics, lag selection and screening agree with reference implementations."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from statsmodels.tsa import stattools
from synthetic_data import make_noise, make_random_walk, make_seasonal_series

from swarmcast.features import lags
from swarmcast.features.screening import screen_columns
from swarmcast.features.signal import Signal, compute_row_median, compute_weighted_row_median


def test_trailing_means_match_pandas():
    values = np.where(make_noise(300, 1) > 0, np.nan, make_noise(300))
    for width in (1, 3, 50):
        expected = pd.Series(values).rolling(width, min_periods=1).mean()
        assert_allclose(
            Signal(values, first_row=7).compute_trailing_mean(np.arange(300) + 7, width), expected, atol=1e-6
        )


def test_medians_skip_missing_values():
    values = np.where(make_noise(400, 1) > 0.5, np.nan, make_noise(400)).reshape(40, 10)
    assert_allclose(compute_row_median(values), np.nanmedian(values, axis=1))
    assert compute_weighted_row_median(np.array([[5.0, np.nan, 1, 9]]), np.array([[1.0, 9, 1, 3]])) == 9


def test_correlations_match_statsmodels():
    target = make_seasonal_series(500)
    covariate = make_random_walk(500)
    assert_allclose(lags.compute_autocorrelation(target, 30), stattools.acf(target, nlags=30), atol=1e-10)
    assert_allclose(lags.compute_partial_autocorrelation(target, 30), stattools.pacf(target, 30, "ldb"), atol=1e-8)
    expected = stattools.ccf(target, covariate, False)[:10]
    assert_allclose(lags.compute_cross_correlation(target, covariate, 9), expected, atol=1e-10)


def test_window_extends_to_last_significant_lag():
    values = make_noise(5000)
    for row in range(9, 5000):
        values[row] += 0.3 * values[row - 1] + 0.5 * values[row - 9]
    assert lags.suggest_window(values) == 9


def test_covariate_delay_is_detected():
    covariate = make_random_walk(2000)
    assert lags.find_leading_lag(np.roll(covariate, 5)[5:], covariate[5:], 20)[0] == 5


def test_period_is_detected_only_in_seasonal_series():
    assert lags.find_period(make_seasonal_series()) == 24
    assert lags.find_period(make_noise(960)) is None


def test_screening_finds_nonlinear_relation_and_drops_collinear_column():
    x = make_noise(3000)
    columns = np.column_stack([make_noise(3000, 1), x, 3 * x + 1, make_noise(3000, 2)])
    assert screen_columns(columns, x**2, 1) in ([1], [2])
    assert len(screen_columns(columns, x**2, 4)) == 3
