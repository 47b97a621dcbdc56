"""Persistence and seasonal naive forecasts."""

import numpy as np

from swarmcast.features.calendar import Cycle
from swarmcast.forecasting.naive import compute_naive_forecasts


def test_naive_forecasts_respect_gap_and_skip_missing_values():
    measured = np.arange(40.0)
    measured[[18, 21]] = np.nan
    forecasts = compute_naive_forecasts(measured, np.array([21]), np.array([3, 4, 5]), Cycle(4, daily=False))
    assert forecasts["persistence"].tolist() == [[20, 20, 20]]
    assert forecasts["seasonal_naive"].tolist() == [[20, 17, 14]]
