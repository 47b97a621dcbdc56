"""The MLP estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

from swarmcast import MLP

X = np.random.default_rng(0).normal(size=(2000, 3))
EXPECTED_FAILURES = {"check_sample_weight_equivalence_on_dense_data": "training samples its batches at random"}


@parametrize_with_checks([MLP(16), MLP(16, gated=True)], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("params", [{}, {"gated": True, "noise": 0.2}], ids=["ungated", "gated"])
def test_absolute_loss_is_robust_to_outliers(params):
    y = X[:, 0] + np.where(np.arange(len(X)) % 7 == 0, 10, 0)
    assert np.abs(MLP(epochs=60, loss="absolute", **params).fit(X, y).predict(X) - X[:, 0]).mean() < 0.15
    assert np.abs(MLP(epochs=60, loss="squared", **params).fit(X, y).predict(X) - X[:, 0]).mean() > 1


def test_learns_multiplicative_interaction():
    y = X[:, 0] * X[:, 1]
    assert MLP(epochs=100).fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.95


def test_quantiles_follow_heteroscedastic_noise():
    y = np.where(X[:, 0] > 0, 3, 1) * np.random.default_rng(1).normal(size=len(X))
    model = MLP(16, epochs=80, quantiles=[0.1, 0.9]).fit(X, y)
    assert_allclose(model.predict([[-1, 0, 0], [1, 0, 0]]), [[-1.28, 1.28], [-3.84, 3.84]], rtol=0.25)
