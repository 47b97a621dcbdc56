"""Imputation, scaling and PCA of features."""

import numpy as np
from numpy.testing import assert_allclose
from synthetic_data import make_noise

from swarmcast.forecasting.scaling import fit_scaling


def test_min_max_scaling_imputes_and_clips_to_training_range():
    scaling = fit_scaling(np.array([[0, 5, 10], [7, 7, 7]], np.float32), standardize=False)
    new_rows = np.array([[5, 7], [np.nan, 900], [900, 7]], np.float32)
    assert_allclose(scaling.transform(new_rows), [[0.5, 0], [0.5, 0], [1, 0]])


def test_pca_retains_requested_variance_fraction():
    a, b = make_noise(500), make_noise(500, 1)
    column_values = np.array([a, 2 * a, b, a + b], np.float32)
    scaling = fit_scaling(column_values, standardize=False, components=0.999)
    assert scaling.transform(column_values.T).shape == (500, 2)
