"""LSSVR and SVR, compared with independent solvers."""

import itertools
import json
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.estimator_checks import parametrize_with_checks

from swarmcast import LSSVR, SVR, InputError
from swarmcast.models.kernel import newton
from swarmcast.models.kernel.base import MAX_AUTO_EXACT_ROWS, MAX_EXACT_ROWS
from swarmcast.models.kernels import KERNEL_NAMES

ESTIMATOR_CLASSES = [LSSVR, SVR]


def make_data(row_count, column_count):
    """Return correlated columns from 0 to 1, like the lags of a series, and a smooth target with noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 3)) @ rng.normal(size=(3, column_count))
    X += 0.1 * rng.normal(size=X.shape)
    X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    return X, 0.3 * np.sin(5 * X[:, 0]) + X[:, 1] * X[:, -1] + 0.05 * rng.normal(size=row_count)


def compute_rms(values):
    return np.sqrt(np.mean(np.square(values)))


def compute_kernel_matrix(X, centres, kernel, gamma):
    if kernel == "mix":
        return sum(0.5 * compute_kernel_matrix(X, centres, term, gamma) for term in ("rbf", "poly"))
    coef0 = 0.0 if kernel == "sigmoid" else 1.0
    return pairwise_kernels(X, centres, kernel, filter_params=True, gamma=gamma, degree=3, coef0=coef0)


def predict_reference(model, X_train, y_train, X_test, weights):
    """Predict with libsvm for SVR, or with Suykens' bordered linear system for LSSVR."""
    train_kernel = compute_kernel_matrix(X_train, X_train, model.kernel, model.gamma)
    test_kernel = compute_kernel_matrix(X_test, X_train, model.kernel, model.gamma)
    if isinstance(model, SVR):
        libsvm = svm.SVR(kernel="precomputed", C=model.C, epsilon=model.epsilon, tol=1e-4)
        return libsvm.fit(train_kernel, y_train, weights).predict(test_kernel)
    ones = np.ones((len(y_train), 1))
    penalty = np.diag(1 / (model.C * (ones[:, 0] if weights is None else weights)))
    intercept, *alpha = np.linalg.solve(np.block([[0, ones.T], [ones, train_kernel + penalty]]), np.append(0, y_train))
    return test_kernel @ alpha + intercept


def assert_matches_reference(model, X, y, train_size, weights=None):
    """Fit on the first `train_size` rows, and check the documented tolerances on the other rows."""
    X_train, X_test = np.split(X, [train_size])
    y_train, y_test = np.split(y, [train_size])
    expected = predict_reference(model, X_train, y_train, X_test, weights)
    predicted = model.fit(X_train, y_train, weights).predict(X_test)
    reference_rmse = compute_rms(expected - y_test)
    assert compute_rms(predicted - y_test) == pytest.approx(reference_rmse, rel=0.01)
    assert compute_rms(predicted - expected) < 0.06 * reference_rmse


@parametrize_with_checks([LSSVR(), SVR()])
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("column_count", [4, 144])
@pytest.mark.parametrize("make_model", [LSSVR, partial(SVR, epsilon=0.02)], ids=["LSSVR", "SVR"])
def test_low_rank_solver_matches_reference_across_search_space(make_model, column_count):
    X, y = make_data(700, column_count)
    for C, gamma in itertools.product([0.01, 1, 100], [1e-4, 1e-2, 0.3, 10]):
        model = make_model(C, gamma, solver="lowrank")
        assert_matches_reference(model, X, y, train_size=300)
        assert not model.approximate_


@pytest.mark.parametrize("C", [0.1, 100], ids=["libsvm", "interior point"])
def test_exact_svr_matches_libsvm(C):
    assert_matches_reference(SVR(C, gamma=1.0, epsilon=0.01, solver="exact"), *make_data(600, 20), train_size=300)


@pytest.mark.parametrize("solver", ["exact", "lowrank"])
def test_svr_converges_near_interpolation(solver):
    X, y = make_data(300, 20)
    model = SVR(C=1e3, gamma=10.0, epsilon=0.01, kernel="poly", solver=solver).fit(X, y)
    assert not model.approximate_
    assert np.abs(model.predict(X) - y).max() < 0.0105


@pytest.mark.parametrize("epsilon", [0, 1e-4, 0.1, 1])
def test_low_rank_svr_matches_libsvm_for_any_epsilon(epsilon):
    assert_matches_reference(SVR(C=1, gamma=1.0, epsilon=epsilon, solver="lowrank"), *make_data(900, 5), train_size=600)


@pytest.mark.parametrize("solver", ["exact", "lowrank"])
@pytest.mark.parametrize("kernel", KERNEL_NAMES)
@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_weighted_fit_matches_reference_for_every_kernel(estimator_class, kernel, solver):
    X, y = make_data(800, 5)
    weights = np.random.default_rng(1).uniform(0.1, 3, 500)
    model = estimator_class(C=3, gamma=0.02 if kernel == "sigmoid" else 0.5, kernel=kernel, solver=solver)
    assert_matches_reference(model, X, y, train_size=500, weights=weights)


def test_lssvr_matches_reference_with_indefinite_kernel():
    X, y = make_data(800, 5)
    assert np.linalg.eigvalsh(compute_kernel_matrix(X, X, "sigmoid", 1.0))[0] < -1
    for solver in ("exact", "lowrank"):
        assert_matches_reference(LSSVR(C=0.3, gamma=1.0, kernel="sigmoid", solver=solver), X, y, train_size=500)


def test_low_rank_svr_is_marked_approximate_with_indefinite_kernel():
    assert SVR(C=1, gamma=1.0, kernel="sigmoid", solver="lowrank").fit(*make_data(500, 5)).approximate_


def test_exact_lssvr_satisfies_optimality_conditions():
    X, y = make_data(200, 3)
    model = LSSVR(C=7, gamma=2.0, solver="exact").fit(X, y)
    centre_rows = [np.flatnonzero((centre == X).all(axis=1))[0] for centre in model.centres_]
    assert model.dual_coef_.sum() == pytest.approx(0, abs=1e-9)
    assert_allclose((y - model.predict(X))[centre_rows], model.dual_coef_ / 7, atol=1e-10)


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_auto_solver_is_low_rank_and_accurate_on_many_rows(estimator_class):
    X, y = make_data(MAX_AUTO_EXACT_ROWS + 500, 6)
    model = estimator_class(C=3, gamma=1.0)
    assert_matches_reference(model, X, y, train_size=MAX_AUTO_EXACT_ROWS + 100)
    assert model.solver_ == "lowrank"
    assert not model.approximate_


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_fit_at_rank_limit_is_marked_approximate(estimator_class):
    model = estimator_class(C=10, gamma=5.0, solver="lowrank", max_rank=40).fit(*make_data(400, 20))
    assert model.approximate_
    assert model.rank_ == 40


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_auto_solver_is_exact_on_few_rows_if_rank_limit_is_insufficient(estimator_class):
    model = estimator_class(C=10, gamma=5.0, max_rank=40).fit(*make_data(400, 20))
    assert not model.approximate_
    assert model.solver_ == "exact"


def test_fit_at_iteration_limit_is_marked_approximate(monkeypatch):
    monkeypatch.setattr(newton, "MAX_ITERATIONS", 1)
    assert SVR(solver="lowrank").fit(*make_data(1500, 3)).approximate_


def test_rank_limit_preserves_linear_trend_in_high_dimensions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 60))
    y = X @ rng.normal(size=60) / np.sqrt(60) + 0.3 * rng.normal(size=4000)
    model = LSSVR(C=10, gamma=0.003, max_rank=64).fit(X[:3000], y[:3000])
    assert model.approximate_
    assert compute_rms(model.predict(X[3000:]) - y[3000:]) < 0.32


@pytest.mark.parametrize("row_count", [15, 3000])
def test_linear_kernel_equals_ridge_regression_on_unscaled_columns(row_count):
    X, y = make_data(row_count, 5)
    X = X * [1, 10, 1e7, 0.1, 50] + [0, 280, 1e9, 0, 0]
    expected = Ridge(alpha=0.1, solver="svd").fit(X, y).predict(X)
    assert_allclose(LSSVR(C=10, kernel="linear").fit(X, y).predict(X), expected, atol=1e-3)


@pytest.mark.parametrize("solver", ["exact", "lowrank"])
def test_predictions_are_equivariant_to_scale_and_offset(solver):
    X, y = make_data(400, 4)
    rescaled_X = 50 * X + 1e6
    for model, rescaled_model in [(LSSVR(C=5), LSSVR(C=5)), (SVR(C=5, epsilon=0.01), SVR(C=5e4, epsilon=100))]:
        expected = model.set_params(solver=solver).fit(X, y).predict(X)
        predicted = rescaled_model.set_params(solver=solver).fit(rescaled_X, 1e4 * y + 1e9).predict(rescaled_X)
        assert compute_rms((predicted - 1e9) / 1e4 - expected) < 0.05 * compute_rms(expected - y)


@pytest.mark.parametrize("solver", ["auto", "exact", "lowrank"])
@pytest.mark.parametrize("kernel", KERNEL_NAMES)
@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_fits_constant_single_and_duplicate_rows(estimator_class, kernel, solver):
    X, y = make_data(20, 3)
    model = estimator_class(kernel=kernel, solver=solver)
    assert_allclose(model.fit(X, np.full(20, 4.2)).predict(X + 1), 4.2)
    assert_allclose(model.fit(X[:1], y[:1]).predict(X), y[0])
    for constant_inputs in (np.zeros_like(X), np.ones_like(X)):
        predicted = model.fit(constant_inputs, y).predict(constant_inputs)
        assert np.ptp(predicted) < 1e-9
        assert y.min() < predicted[0] < y.max()
    expected = model.fit(X, y, sample_weight=np.full(20, 2.0)).predict(X)
    assert_allclose(model.fit(np.vstack([X, X]), np.tile(y, 2)).predict(X), expected, atol=1e-9)


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_constant_columns_do_not_affect_predictions(estimator_class):
    X, y = make_data(2500, 3)
    padded = np.column_stack([X, np.full(len(y), 7.0), np.zeros(len(y))])
    expected = estimator_class().fit(X, y).predict(X)
    predicted = estimator_class().fit(padded, y).predict(padded)
    assert compute_rms(predicted - expected) < 0.05 * compute_rms(expected - y)


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_predict_requires_only_stored_attributes(estimator_class):
    X, y = make_data(2500, 4)
    model = estimator_class(kernel="mix").fit(X, y)
    restored = estimator_class(**json.loads(json.dumps(model.get_params())))
    for name, value in vars(model).items():
        if name.endswith("_"):
            setattr(restored, name, value if isinstance(value, np.ndarray) else json.loads(json.dumps(value)))
    assert_array_equal(restored.predict(X), model.predict(X))
    assert_allclose(model.predict(X[-3:]), model.predict(X)[-3:], atol=1e-9)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"C": 0}, "C must be a number above 0"),
        ({"C": float("nan")}, "C must be"),
        ({"gamma": "auto"}, 'or "scale"'),
        ({"epsilon": -1}, "epsilon must be"),
        ({"kernel": "rfb"}, "Did you mean 'rbf'"),
        ({"solver": "fast"}, "solver 'fast'"),
        ({"mix": 2}, "from 0 to 1"),
        ({"degree": 2.5}, "degree must be an integer"),
        ({"kernel": "poly", "gamma": 1e30, "degree": 12}, "overflows"),
    ],
)
def test_invalid_parameter_raises_input_error(params, message):
    with pytest.raises(InputError, match=message):
        SVR(**params).fit(*make_data(20, 3))


def test_exact_solver_rejects_row_count_above_limit():
    with pytest.raises(InputError, match=f"at most {MAX_EXACT_ROWS:,} rows"):
        LSSVR(solver="exact").fit(*make_data(MAX_EXACT_ROWS + 1, 2))
