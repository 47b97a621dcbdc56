"""The XGBoost estimator and its search, compared with the xgboost library."""

from dataclasses import replace

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from swarmcast.errors import InputError
from swarmcast.models.xgboost import XGBoost
from swarmcast.objective import Problem, Trial
from swarmcast.space import Int
from swarmcast.tuning import SearchOptions, tune

SPACE = {**XGBoost.search_space, "max_depth": Int(1, 4)}
CANDIDATE = {"learning_rate": 0.3, "max_depth": 3, "subsample": 0.7, "colsample_bytree": 0.8}
HOLDOUT = [(450, 600)]


def make_data(row_count=600, column_count=5, noise_std=0.3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * (X[:, 2] > 0) + noise_std * rng.normal(size=row_count)


def make_model(**params):
    return XGBoost(n_jobs=1, max_bin=32, **params)


def make_problem(X, y, validation_ranges=((300, 450), (450, 600)), **overrides):
    """Return a problem with expanding folds and an RMSE loss."""

    def compute_rmse(rows, predicted):
        return np.sqrt(((y[rows] - predicted) ** 2).mean(axis=-1))

    folds = [(np.arange(start), np.arange(start, stop)) for start, stop in validation_ranges]
    return replace(Problem(X=X, y=y, folds=folds, loss=compute_rmse), **overrides)


def compute_refit_loss(estimator, problem):
    """Return the mean validation loss of a separate fit on each fold."""
    losses = []
    for train_rows, validation_rows in problem.folds:
        weights = None if problem.weights is None else problem.weights[train_rows]
        model = clone(estimator).fit(problem.X[train_rows], problem.y[train_rows], weights)
        losses.append(problem.loss(validation_rows, model.predict(problem.X[validation_rows])))
    return np.mean(losses)


@parametrize_with_checks(
    [make_model(n_estimators=20), make_model(n_estimators=20, loss="absolute", screen_columns=True)]
)
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


class TestEstimator:
    def test_matches_xgb_regressor_with_weights_and_missing_values(self):
        X, y = make_data()
        X[::7, 1] = np.nan
        weights = np.linspace(0.5, 2, len(y))
        params = {"n_estimators": 20, "learning_rate": 0.2, "max_depth": 3, "min_child_weight": 4, "reg_lambda": 2}
        reference = xgboost.XGBRegressor(**params, max_bin=32, n_jobs=1, base_score=np.average(y, weights=weights))
        expected = reference.fit(X, y, sample_weight=weights).predict(X)
        assert_allclose(make_model(**params).fit(X, y, weights).predict(X), expected, atol=1e-4)

    @pytest.mark.parametrize("learning_rate", [0.03, 0.3])
    def test_default_tree_count_adapts_to_learning_rate(self, learning_rate):
        X, y = make_data(noise_std=0)
        model = make_model(learning_rate=learning_rate, max_depth=3).fit(X[:500], y[:500])
        assert model.score(X[500:], y[500:]) > 0.9

    @pytest.mark.parametrize("loss", ["squared", "absolute"])
    def test_predictions_are_equivariant_to_target_scale_and_offset(self, loss):
        X, y = make_data()
        model = make_model(n_estimators=20, max_depth=3, loss=loss, reg_alpha=0.01)
        rescaled_predictions = clone(model).fit(X, 1e3 + 1e-6 * y).predict(X)
        assert_allclose((rescaled_predictions - 1e3) * 1e6, model.fit(X, y).predict(X), atol=1e-3)

    @pytest.mark.parametrize("loss", ["squared", "absolute"])
    def test_predictions_are_independent_of_thread_count(self, loss):
        X, y = make_data(7000, 40)
        serial_model = make_model(**CANDIDATE, n_estimators=5, loss=loss, screen_columns=True)
        threaded_model = clone(serial_model).set_params(n_jobs=3)
        assert_array_equal(threaded_model.fit(X, y).predict(X), serial_model.fit(X, y).predict(X))

    @pytest.mark.parametrize("loss", ["squared", "absolute"])
    def test_fits_constant_target(self, loss):
        X, _ = make_data(50, 20)
        assert_allclose(make_model(loss=loss, screen_columns=True).fit(X, np.full(50, 7.0)).predict(X), 7)

    def test_absolute_loss_approximates_median_with_few_trees(self):
        rng = np.random.default_rng(1)
        X = rng.integers(2, size=(4000, 1))
        y = 10 * X[:, 0] + rng.exponential(size=4000) ** 2
        model = make_model(loss="absolute", n_estimators=40).fit(X, y)
        # The noise has median 0.48 and mean 2. Predicting the mean would increase the MAE by 25%.
        optimal_mae = np.abs(y - 10 * X[:, 0] - 0.48).mean()
        assert np.abs(y - model.predict(X)).mean() < 1.02 * optimal_mae

    def test_predict_requires_only_stored_attributes(self):
        X, y = make_data(column_count=50)
        model = make_model(n_estimators=10, screen_columns=True).fit(X, y)
        restored = clone(model)
        vars(restored).update({name: value for name, value in vars(model).items() if name.endswith("_")})
        assert isinstance(restored.booster_, bytes)
        assert_array_equal(restored.predict(X), model.predict(X))

    def test_refit_discards_previous_trees(self):
        X, y = make_data()
        model = make_model(n_estimators=10).fit(X, y)
        expected = -model.predict(X)
        assert_allclose(model.fit(X, -y).predict(X), expected, atol=1e-5)

    def test_contributions_sum_to_prediction_and_identify_informative_columns(self):
        X, y = make_data(column_count=50)
        X = X[:, ::-1]
        model = make_model(n_estimators=30, max_depth=3, screen_columns=True).fit(X, 100 + 5 * y)
        shap_values = model.contributions(X)
        assert_allclose(shap_values.sum(axis=1), model.predict(X), atol=1e-3)
        assert set(np.abs(shap_values[:, :-1]).mean(axis=0).argsort()[-3:]) == {47, 48, 49}

    def test_column_screening_drops_noise_and_retains_weak_columns(self):
        unscreened_errors = []
        screened_errors = []
        for seed in range(6):  # The position of the bin edges changes a single error by about 10%.
            X, y = make_data(2000, 80, noise_std=0.1, seed=seed)
            X[::9, 1] = np.nan
            X[:, 5] = np.nan
            y += 5 * X[:, 79]  # This column dominates the gain.
            unscreened = make_model(max_depth=4, screen_columns=False).fit(X[:1500], y[:1500])
            screened = make_model(max_depth=4, screen_columns=True).fit(X[:1500], y[:1500])
            assert {0, 1, 2, 79} <= set(screened.columns_)
            assert len(screened.columns_) < 60
            unscreened_errors.append(1 - unscreened.score(X[1500:], y[1500:]))
            screened_errors.append(1 - screened.score(X[1500:], y[1500:]))
        assert np.mean(screened_errors) < 1.05 * np.mean(unscreened_errors)

    @pytest.mark.parametrize(
        "params", [{"max_depth": 1}, {"max_depth": 9, "subsample": 0.7}, {"min_child_weight": 1e9}]
    )
    def test_numpy_inference_is_bit_identical_to_xgboost(self, params):
        X, y = make_data()
        X[::7, 0] = np.nan
        X[::5, 1] = np.nan
        model = make_model(n_estimators=40, **params).fit(X, y)
        X[::3, 2] = np.nan  # This column had no missing values in training.
        standardized = xgboost.Booster(model_file=bytearray(model.booster_)).inplace_predict(X[:60])
        assert_array_equal(model.predict(X[:60]), model.centre_ + model.scale_ * standardized.astype(float))
        assert_array_equal(model.predict(X[:60]), model.predict(X)[:60])

    def test_sampled_bin_edges_are_as_accurate_as_xgboost_sketch(self):
        X, y = make_data(9000)
        X[:, 4] = np.arange(len(X)) % 500 == 0
        y += 9 * X[:, 4]
        reference = xgboost.XGBRegressor(n_estimators=60, learning_rate=0.2, max_bin=32, n_jobs=1)
        reference.fit(X[:6000], y[:6000])
        model = make_model(n_estimators=60, learning_rate=0.2).fit(X[:6000], y[:6000])
        assert 1 - model.score(X[6000:], y[6000:]) < 1.05 * (1 - reference.score(X[6000:], y[6000:]))

    @pytest.mark.parametrize(
        ("params", "message"),
        [
            ({"loss": "absolut"}, "Did you mean 'absolute'"),
            ({"learning_rate": 0}, "learning_rate must be a number from"),
            ({"max_depth": 2.5}, "max_depth must be an integer"),
            ({"n_estimators": 0}, "at least 1"),
            ({"screen_columns": "no"}, "true or false"),
        ],
    )
    def test_invalid_parameter_raises_input_error(self, params, message):
        with pytest.raises(InputError, match=message):
            make_model(**params).fit(*make_data(20))


class TestSearch:
    def test_early_stopping_selects_best_iteration(self):
        X, y = make_data()
        params = {"learning_rate": 0.3, "max_depth": 3}
        objective = make_model(screen_candidates=False).prepare_search(make_problem(X, y, HOLDOUT), SPACE)
        (outcome,) = objective.score([params], [])
        reference = xgboost.XGBRegressor(
            **params, n_estimators=2000, early_stopping_rounds=30, max_bin=32, n_jobs=1, base_score=y[:450].mean()
        ).fit(X[:450], y[:450], eval_set=[(X[450:], y[450:])], verbose=False)
        assert outcome.learnt == {"n_estimators": reference.best_iteration + 1}
        assert outcome.value == pytest.approx(reference.best_score, rel=1e-4)

    @pytest.mark.parametrize(("column_count", "loss"), [(5, "squared"), (40, "squared"), (40, "absolute")])
    def test_best_score_matches_refitted_model(self, column_count, loss):
        X, y = make_data(column_count=column_count)

        def compute_negative_loss(rows, predicted):
            return np.abs(y[rows] - predicted).mean(axis=-1) - 5

        problem = make_problem(X, y, weights=np.arange(600) % 3.0, loss=compute_negative_loss)
        result = tune(make_model(loss=loss), problem, SPACE, SearchOptions(optimizer="random", trials=6))
        assert result.estimator.n_estimators > 1
        assert bool(result.estimator.screen_columns) == (column_count == 40)
        assert result.value == pytest.approx(compute_refit_loss(result.estimator, problem), abs=1e-6)

    def test_candidate_screening_selects_from_best_quartile(self):
        problem = make_problem(*make_data(), HOLDOUT)
        options = SearchOptions(optimizer="random", trials=20)
        screened = tune(make_model(screen_candidates=True), problem, SPACE, options)
        unscreened = tune(make_model(screen_candidates=False), problem, SPACE, options)
        full_losses = [trial.outcome.value for trial in unscreened.history]
        assert [trial.outcome.state for trial in screened.history].count("pruned") == 18
        assert unscreened.value == min(full_losses)
        assert min(full_losses) <= screened.value <= np.quantile(full_losses, 0.25)

    def test_explicit_tree_count_is_preserved(self):
        problem = make_problem(*make_data())
        result = tune(make_model(n_estimators=150), problem, SPACE, SearchOptions(optimizer="random", trials=3))
        assert result.estimator.n_estimators == 150
        assert result.value == pytest.approx(compute_refit_loss(result.estimator, problem))

    def test_second_loss_is_evaluated_at_best_iteration(self):
        X, y = make_data()
        problem = make_problem(X, y, second_loss=lambda rows, predicted: np.abs(y[rows] - predicted).max(axis=-1))
        (outcome,) = make_model().prepare_search(problem, SPACE).score([CANDIDATE], [])
        final_model = make_model(**CANDIDATE, **outcome.learnt)
        expected = compute_refit_loss(final_model, replace(problem, loss=problem.second_loss))
        assert outcome.second == pytest.approx(expected)

    def test_pruning_stops_underfitting_candidate_but_not_lower_learning_rate(self):
        objective = make_model().prepare_search(make_problem(*make_data()), SPACE)
        previous_params = {"learning_rate": 0.07, "max_depth": 2}
        history = [Trial(previous_params, objective.score([previous_params], [])[0], 0)]
        candidates = [{"learning_rate": 0.07, "max_depth": 1}, {"learning_rate": 0.035, "max_depth": 4}]
        shallow_outcome, low_rate_outcome = objective.score(candidates, history)
        assert len(shallow_outcome.curve) == 1
        assert len(low_rate_outcome.curve) > 1

    def test_scores_are_independent_of_worker_count_and_cache_state(self):
        problem = make_problem(*make_data(column_count=40))
        serial = tune(make_model(), problem, SPACE, SearchOptions(optimizer="random", trials=10, jobs=1))
        parallel = tune(make_model(), problem, SPACE, SearchOptions(optimizer="random", trials=10, jobs=2))
        assert [trial.outcome for trial in serial.history] == [trial.outcome for trial in parallel.history]
        best_trial = min(serial.history, key=lambda trial: (trial.outcome.state != "complete", trial.outcome.value))
        assert make_model().prepare_search(problem, SPACE).rescore(best_trial) == best_trial.outcome

    def test_column_screening_ignores_validation_targets(self):
        X, y = make_data(column_count=60)
        recorded_predictions = []

        def record_predictions(rows, predicted):
            recorded_predictions.append(predicted)
            return 0.0

        for validation_shift in (0, 50 * X[450:, 59]):
            problem = make_problem(X, np.r_[y[:450], y[450:] + validation_shift], HOLDOUT, loss=record_predictions)
            make_model(n_estimators=5, screen_candidates=False).prepare_search(problem, SPACE).score([CANDIDATE], [])
        original_predictions, shifted_predictions = recorded_predictions
        assert_array_equal(original_predictions, shifted_predictions)
