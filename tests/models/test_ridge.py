"""The Ridge estimator."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks

from swarmcast import Ridge

X = np.random.default_rng(0).normal(size=(2000, 3))


@parametrize_with_checks([Ridge()])
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_weighted_fit_matches_scikit_learn():
    rng = np.random.default_rng(1)
    y = X @ [1, -2, 0.5] + rng.normal(size=len(X))
    weights = rng.random(len(X))
    expected = linear_model.Ridge(alpha=30).fit(X + 5, y, weights).predict(X)
    assert_allclose(Ridge(alpha=30).fit(X + 5, y, weights).predict(X), expected)


def test_absolute_loss_is_robust_to_outliers():
    y = X[:, 0] + np.where(np.arange(len(X)) % 7 == 0, 10, 0)
    assert np.abs(Ridge(loss="absolute").fit(X, y).predict(X) - X[:, 0]).mean() < 0.15
    assert np.abs(Ridge(loss="squared").fit(X, y).predict(X) - X[:, 0]).mean() > 1
