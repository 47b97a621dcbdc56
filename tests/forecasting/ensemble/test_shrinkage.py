import numpy as np
import pytest
from numpy.testing import assert_allclose
from weather_data import simulate_wind_farm

import swarmcast as sc
from swarmcast.forecasting.ensemble.shrinkage import compute_short_history_weight, shrink_weights

NAMES = ["mlp", "baseline", "weather estimate"]
WEIGHTS = np.array([1.0, 0, 0])
LOSSES = np.array([1.0, 2, 1])


def test_short_validation_moves_weight_to_best_simple_member():
    assert_allclose(shrink_weights(WEIGHTS, NAMES, LOSSES, 1), [0.4, 0.6 / 17, 0.6 * 16 / 17])


def test_long_validation_keeps_weights():
    assert shrink_weights(WEIGHTS, NAMES, LOSSES, compute_short_history_weight(150)).tolist() == [1, 0, 0]


@pytest.mark.parametrize("seed", range(2))
def test_three_weeks_of_weather_are_not_discarded_for_persistence(seed):
    power, runs = simulate_wind_farm(21 * 24, seed)
    run = sc.fit(power, "y", weather=runs, issued="issued", day_ahead="09:00", trials=4, max_pairs=2000, jobs=1)
    assert run.metrics["blend"].get("persistence", 0) < 0.1
    assert run.metrics["test"]["skill"]["persistence"] > 0.3
