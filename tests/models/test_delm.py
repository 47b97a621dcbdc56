"""The DELM estimator and its layer-by-layer search."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import orthogonal_procrustes
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from swarmcast import DELM, Choice, Float, InputError, SwarmSearchCV
from swarmcast.objective import Problem
from swarmcast.tuning import SearchOptions, tune

rng = np.random.default_rng(0)
X = rng.random((400, 5))
y = np.sin(6 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.02 * rng.normal(size=400)
TRAIN_ROWS = np.arange(300)
VALIDATION_ROWS = np.arange(300, 400)
FOLDS = [(TRAIN_ROWS, VALIDATION_ROWS)]


def compute_rmse(rows, predicted):
    return np.sqrt(np.mean((predicted - y[rows]) ** 2, axis=-1))


PROBLEM = Problem(X=X, y=y, folds=FOLDS, loss=compute_rmse)


def predict_reference(layer_weights, C, is_bare):
    """Evaluate the published equations directly, with SciPy and scikit-learn."""
    standardize = (lambda values: values) if is_bare else scale
    inputs = activations = standardize(X)
    for weights in layer_weights:
        encoder_and_bias = weights.reshape(activations.shape[1] + 1, -1)
        hidden = expit(standardize(activations @ encoder_and_bias[:-1]) + encoder_and_bias[-1])
        if hidden.shape == activations.shape:
            activations = standardize(activations @ orthogonal_procrustes(hidden, activations)[0].T)
        else:
            decoder = np.linalg.inv(hidden.T @ hidden + np.eye(hidden.shape[1]) / C) @ hidden.T @ activations
            activations = expit(standardize(activations @ decoder.T))
    features = activations if is_bare else np.hstack([activations, inputs])
    return Ridge(alpha=1 / C).fit(features, y).predict(features)


@parametrize_with_checks([DELM()])
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", ["standardised", "bare"])
def test_matches_reference_with_wider_equal_and_narrower_layers(form):
    weights = [np.random.default_rng(size).uniform(-1, 1, size) for size in (6 * 7, 8 * 7, 8 * 3)]
    model = DELM("7-7-3", C=50, form=form, weights=weights).fit(X, y)
    assert_allclose(model.predict(X), predict_reference(weights, C=50, is_bare=form == "bare"), atol=1e-6)


def test_default_form_is_invariant_to_column_scale_and_offset():
    padded = np.column_stack([X, np.full(400, 0.1)])
    rescaled = padded * [1e6, 1e-6, 1, 1, 1, 7] + [0, 0, 1e3, 0, 0, 0]
    assert_allclose(DELM().fit(rescaled, y).predict(rescaled), DELM().fit(padded, y).predict(padded), atol=1e-6)


@pytest.mark.parametrize("form", ["standardised", "bare"])
@pytest.mark.parametrize("weights", [None, rng.uniform(0, 2, 400)], ids=["unweighted", "weighted"])
def test_trial_scores_match_refitted_models(form, weights):
    problem = replace(PROBLEM, weights=weights)
    result = tune(DELM((9, 4), form=form), problem, DELM.search_space, SearchOptions(optimizer="boa", trials=12))

    def compute_refit_rmse(model):
        model.fit(X[TRAIN_ROWS], y[TRAIN_ROWS], None if weights is None else weights[TRAIN_ROWS])
        return compute_rmse(VALIDATION_ROWS, model.predict(X[VALIDATION_ROWS]))

    assert result.value == pytest.approx(compute_refit_rmse(result.estimator), rel=1e-9)
    for trial in result.history:
        model = result.build(trial).set_params(layers=(9, 4)[: trial.stage + 1])
        assert trial.outcome.value == pytest.approx(compute_refit_rmse(model), rel=1e-3)


def test_search_freezes_layers_in_order_and_beats_random_weights():
    progress_events = []
    options = SearchOptions(optimizer="boa", trials=100, population=10, progress=progress_events.append)
    result = tune(DELM(), PROBLEM, DELM.search_space, options)
    weights = result.params["weights"]
    assert [layer.size for layer in weights] == [6 * 32, 33 * 16, 17 * 8]
    assert np.abs(np.concatenate(weights)).max() <= 1
    for trial in result.history:
        assert all(map(np.array_equal, trial.params["weights"][: trial.stage], weights[: trial.stage], strict=True))
    assert result.trials.stage.tolist() == [0] * 100 + [1] * 100 + [2] * 100
    assert "weights" not in result.trials
    assert progress_events[-1][:2] == (300, 300)
    assert result.value < 0.8 * tune(DELM(), PROBLEM, DELM.search_space, SearchOptions(optimizer="none")).value


def test_staged_search_resumes_from_compact_journal_with_different_worker_count(tmp_path):
    journal_path = tmp_path / "journal"
    options = SearchOptions(optimizer="boa", trials=20, journal=journal_path)
    uninterrupted = tune(DELM(), PROBLEM, DELM.search_space, options)
    journal_bytes = journal_path.read_bytes()
    assert len(journal_bytes) < 400 * 70

    journal_path.write_bytes(journal_bytes[: len(journal_bytes) // 2])
    resumed = tune(DELM(), PROBLEM, DELM.search_space, replace(options, jobs=2))
    assert [trial.outcome for trial in resumed.history] == [trial.outcome for trial in uninterrupted.history]
    assert all(map(np.array_equal, resumed.params["weights"], uninterrupted.params["weights"], strict=True))


def test_warm_start_evaluates_previous_weights_first():
    previous = tune(DELM(), PROBLEM, DELM.search_space, SearchOptions(optimizer="boa", trials=10))
    options = SearchOptions(optimizer="boa", trials=1, warm_start=previous.params)
    assert tune(DELM(), PROBLEM, DELM.search_space, options).value == previous.value


def test_pipeline_search_tunes_other_parameters_first_within_one_budget():
    space = {"delm__C": Float(1, 100), "delm__layers": Choice([(6, 3), (7, 2)]), "delm__weights": Float(-2, 2)}
    search = SwarmSearchCV(make_pipeline(MinMaxScaler(), DELM()), space, n_trials=20, cv=FOLDS).fit(X, y)
    assert np.bincount(search.result_.trials.stage).tolist() == [5, 7, 8]
    assert search.best_params_.keys() == space.keys()
    model = make_pipeline(MinMaxScaler(), DELM()).set_params(**search.best_params_).fit(X[TRAIN_ROWS], y[TRAIN_ROWS])
    assert search.best_score_ == pytest.approx(model.score(X[VALIDATION_ROWS], y[VALIDATION_ROWS]))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"form": "bar"}, "'bare'"),
        ({"C": 0}, "C must be a finite number above zero"),
        ({"layers": "8-x"}, "layers must be one or more positive integer widths"),
        ({"weights": [[1]]}, r"weights has sizes \[1\].*Tune"),
    ],
)
def test_invalid_parameter_raises_input_error(params, message):
    with pytest.raises(InputError, match=message):
        DELM(**params).fit(X, y)
