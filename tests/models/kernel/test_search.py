"""The shared-factor search, compared with a separate fit of each candidate on each fold."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

from swarmcast import LSSVR, SVR, Choice, Float, Int, SwarmSearchCV
from swarmcast.models.kernels import KERNEL_NAMES
from swarmcast.objective import Problem, Trial
from swarmcast.tuning import SearchOptions, minimize_objective

ESTIMATORS = [LSSVR(), SVR(epsilon=0.02)]
SPACE = {"C": Float(1e-2, 1e2, log=True), "gamma": Float(1e-3, 10, log=True)}
SPLITTERS = {
    "expanding": lambda rows: TimeSeriesSplit(3).split(rows),
    "sliding with gap": lambda rows: TimeSeriesSplit(4, max_train_size=len(rows) // 2, gap=30).split(rows),
    "k-fold": lambda rows: KFold(4).split(rows),
    "shuffled": lambda rows: ShuffleSplit(2, test_size=0.3, random_state=0).split(rows),
    "repeated rows": lambda rows: [(np.append(rows[:-300], rows[:500]), rows[-300:])],
}


def make_problem(row_count, column_count=3, splitter="expanding", frequency=4):
    rng = np.random.default_rng(0)
    X = rng.random((row_count, column_count))
    y = 50 + np.sin(frequency * X[:, 0]) * np.cos(frequency * X[:, 1]) + X[:, -1] + 0.1 * rng.normal(size=row_count)
    folds = list(SPLITTERS[splitter](np.arange(row_count)))
    return Problem(X=X, y=y, folds=folds, loss=lambda rows, predicted: np.abs(predicted - y[rows]).mean(axis=-1))


def compute_refit_losses(estimator, params, problem):
    """Return the validation loss of a separate fit on each fold."""
    weights = np.ones(len(problem.y)) if problem.weights is None else problem.weights
    model = clone(estimator).set_params(**params)
    losses = []
    for train_rows, validation_rows in problem.folds:
        model.fit(problem.X[train_rows], problem.y[train_rows], weights[train_rows])
        losses.append(problem.loss(validation_rows, model.predict(problem.X[validation_rows])))
    return losses


def screen_and_promote(estimator, params, problem):
    objective = estimator.prepare_search(problem, SPACE)
    (outcome,) = objective.score([params], [])
    return objective.rescore(Trial(params, outcome, 0.0))


@pytest.mark.parametrize("splitter", SPLITTERS)
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_weighted_fold_losses_match_separate_fits(estimator, splitter):
    weights = np.random.default_rng(1).choice([0, 0.2, 3], 2400)
    problem = replace(make_problem(2400, splitter=splitter), weights=weights)
    for params in ({"C": 0.02, "gamma": 0.3}, {"C": 5.0, "gamma": 6.0}):
        outcome = screen_and_promote(estimator, params, problem)
        assert outcome.state == "complete"
        assert_allclose(outcome.fold_losses, compute_refit_losses(estimator, params, problem), rtol=0.01)


@pytest.mark.parametrize("kernel", KERNEL_NAMES)
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_score_matches_separate_fits_for_every_kernel(estimator, kernel):
    problem = make_problem(400)
    params = {"C": 2.0, "gamma": 0.2, "kernel": kernel}
    expected = np.mean(compute_refit_losses(estimator, params, problem))
    assert screen_and_promote(estimator, params, problem).value == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_rank_limited_score_is_pruned_and_rescored_as_final_model(estimator):
    problem = make_problem(600, column_count=8)
    params = {"C": 10.0, "gamma": 3.0}
    assert estimator.prepare_search(problem, SPACE).score([params], [])[0].state == "pruned"
    expected = compute_refit_losses(estimator, params, problem)
    assert_allclose(screen_and_promote(estimator, params, problem).fold_losses, expected, rtol=1e-3)


def test_score_on_sampled_rows_is_pruned_and_preserves_regularization_strength():
    problem = make_problem(20_000)
    params = {"C": 0.01, "gamma": 0.1}
    (outcome,) = SVR().prepare_search(problem, SPACE).score([params], [])
    assert outcome.state == "pruned"
    assert outcome.value == pytest.approx(np.mean(compute_refit_losses(SVR(), params, problem)), rel=0.03)


def test_second_loss_matches_separate_fits():
    problem = make_problem(500)
    params = {"C": 1.0, "gamma": 1.0}

    def compute_max_error(rows, predicted):
        return np.abs(predicted - problem.y[rows]).max(axis=-1)

    outcome = screen_and_promote(LSSVR(), params, replace(problem, second_loss=compute_max_error))
    expected = np.mean(compute_refit_losses(LSSVR(), params, replace(problem, loss=compute_max_error)))
    assert outcome.second == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_score_is_independent_of_cache_state(estimator):
    problem = make_problem(900)
    params = {"C": 0.3, "gamma": 4.0}
    warm_objective = estimator.prepare_search(problem, SPACE)
    warm_objective.score([{"C": 80.0, "gamma": 4.0}, {"C": 0.01, "gamma": 4.0}], [])
    assert warm_objective.score([params], []) == estimator.prepare_search(problem, SPACE).score([params], [])


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_trials_are_independent_of_worker_count(estimator):
    problem = make_problem(2100, column_count=5)

    def run_trials(jobs):
        options = SearchOptions(optimizer="boa", trials=30, jobs=jobs)
        result = minimize_objective(estimator.prepare_search(problem, SPACE), SPACE, options)
        return [(trial.params, trial.outcome) for trial in result.history]

    serial_trials = run_trials(jobs=1)
    assert run_trials(jobs=2) == serial_trials
    assert {"complete", "pruned"} <= {outcome.state for _, outcome in serial_trials}


def test_search_finds_optimum_that_exceeds_screening_rank():
    problem = make_problem(3000, column_count=2, frequency=30)
    space = {"C": Choice([1.0, 30.0]), "gamma": Choice([3.0, 10.0, 30.0, 100.0, 300.0, 1000.0])}
    result = minimize_objective(
        LSSVR().prepare_search(problem, space), space, SearchOptions(optimizer="grid", trials=12)
    )
    best_loss = min(np.mean(compute_refit_losses(LSSVR(), trial.params, problem)) for trial in result.history)
    assert np.mean(compute_refit_losses(LSSVR(), result.params, problem)) <= 1.01 * best_loss


@pytest.mark.parametrize("dimension", [Float(1e-4, 10, log=True), Float(0.123, 0.124, log=True), Float(0.01, 100)])
def test_snap_is_idempotent_bounded_and_close_to_input(dimension):
    objective = LSSVR().prepare_search(make_problem(50), SPACE)
    space = {"gamma": dimension}
    values = np.geomspace(dimension.low, dimension.high, 500)
    snapped_params = [objective.snap({"gamma": value}, space) for value in values]
    assert [objective.snap(params, space) for params in snapped_params] == snapped_params
    snapped_values = np.array([params["gamma"] for params in snapped_params])
    assert (snapped_values[0], snapped_values[-1]) == (dimension.low, dimension.high)
    assert 20 < len(set(snapped_values)) < 200
    assert_allclose(snapped_values, values, rtol=0.26)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_kernel_and_solver_parameters_are_searchable(estimator):
    problem = make_problem(300)
    space = {
        **SPACE,
        "kernel": Choice(KERNEL_NAMES),
        "degree": Int(2, 3),
        "mix": Float(0, 1),
        "max_rank": Choice([20, 200]),
    }
    search_cv = SwarmSearchCV(estimator, space, n_trials=40, cv=2, random_state=0).fit(problem.X, problem.y)
    assert "failed" not in set(search_cv.cv_results_["state"])
    assert search_cv.best_params_["kernel"] in ("rbf", "poly", "mix")
    assert search_cv.best_score_ > 0.85


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_search_handles_few_rows_and_constant_target(estimator):
    X = np.column_stack([np.arange(20) // 2 / 10, np.ones(20)])
    search_cv = SwarmSearchCV(estimator, SPACE, n_trials=30, cv=3, scoring="neg_mean_absolute_error", random_state=0)
    assert_allclose(search_cv.fit(X, np.full(20, 3.0)).predict(X), 3.0)
    assert_allclose(search_cv.fit(X, X[:, 0]).predict(X), X[:, 0], atol=0.05)
    assert "failed" not in set(search_cv.cv_results_["state"])
