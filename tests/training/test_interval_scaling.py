"""The factor that scales prediction intervals."""

import numpy as np
import pytest
from scipy.stats import norm
from synthetic_data import make_noise

from swarmcast.training.interval_scaling import fit_interval_scale


@pytest.mark.parametrize("error_std", [0.3, 1, 2.5])
def test_scale_of_standard_normal_quantiles_is_error_std(error_std):
    offsets = np.tile(norm.ppf([0.1, 0.9]), (20_000, 1))
    assert fit_interval_scale(error_std * make_noise(20_000), offsets, [0.1, 0.9]) == pytest.approx(error_std, rel=0.06)
