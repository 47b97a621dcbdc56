"""ARIMA in autoregressive form, against statsmodels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.arima_process import arma_generate_sample

from swarmcast.forecasting.arima import RESIDUAL_COUNT, WINDOW_LENGTH, fit_arima


# statsmodels calls `numpy.require` in a deprecated form.
@pytest.mark.filterwarnings("ignore:Passing several requirements:DeprecationWarning")
@pytest.mark.parametrize("d", [0, 1])
def test_forecasts_and_residuals_match_statsmodels(d):
    values = arma_generate_sample([1, -0.6], [1, 0.4], 3000, distrvs=np.random.default_rng(0).standard_normal)
    values = values.cumsum() if d else values + 9
    reference = ARIMA(values, order=(1, d, 1), trend="t" if d else "c").fit()
    model = fit_arima(values, 1, d, 1)
    window = values[::-1][None, :WINDOW_LENGTH]
    assert_allclose(model.forecast(window.repeat(5, axis=0), np.arange(1, 6)), reference.forecast(5), atol=0.1)
    assert_allclose(model.compute_residuals(window)[0], reference.resid[::-1][:RESIDUAL_COUNT], atol=0.1)
