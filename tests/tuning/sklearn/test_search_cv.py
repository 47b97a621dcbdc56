import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer, make_scorer, mean_pinball_loss
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import ExtraTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from swarmcast import LSSVR, Choice, Float, InputError, Int, SwarmSearchCV
from swarmcast.objective import Objective, Outcome

ALPHA_SPACE = {"alpha": Float(1e-2, 1e3, log=True)}
rng = np.random.default_rng(0)
X = rng.normal(size=(121, 4)) * [1, 10, 1, 1] + np.linspace(0, 3, 121)[:, None]
y = X @ [1, 0.1, 0, 0] + rng.normal(size=121)
WEIGHTS = rng.uniform(0.1, 3, 121)


class FastRidge(Ridge):
    """A model with a fast search, whose use is detectable because it sets `max_iter=77`."""

    search_space = ALPHA_SPACE

    def prepare_search(self, problem, space):
        class RidgeObjective(Objective):
            def score(self, candidates, history):
                losses = []
                for train, validation in problem.folds:
                    weights = None if problem.weights is None else problem.weights[train]
                    model = Ridge(**candidates[0]).fit(problem.X[train], problem.y[train], weights)
                    losses.append(problem.loss(validation, np.tile(model.predict(problem.X[validation]), (2, 1)))[1])
                return [Outcome(np.mean(losses), learnt={"max_iter": 77})]

        return RidgeObjective()


def compute_reference_score(estimator, scoring, weights=None):
    scorer = get_scorer(scoring)
    scores = []
    for train, validation in TimeSeriesSplit(5).split(X):
        fit_params = {} if weights is None else {"sample_weight": weights[train]}
        score_params = {} if weights is None else {"sample_weight": weights[validation]}
        model = clone(estimator).fit(X[train], y[train], **fit_params)
        scores.append(scorer(model, X[validation], y[validation], **score_params))
    return np.mean(scores)


@parametrize_with_checks(
    [SwarmSearchCV(Ridge(), ALPHA_SPACE, n_trials=2, cv=KFold(2))],
    expected_failed_checks=lambda _: {"check_dtype_object": "a failing candidate's TypeError becomes an InputError"},
)
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("model", [Ridge, FastRidge])
@pytest.mark.parametrize(
    "scoring",
    [
        "neg_root_mean_squared_error",
        "neg_mean_squared_error",
        "neg_mean_absolute_error",
        "r2",
        make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False),
    ],
)
def test_scores_match_sklearn_on_time_ordered_folds(model, scoring, weights):
    search = SwarmSearchCV(model(), ALPHA_SPACE, n_trials=2, scoring=scoring).fit(X, y, sample_weight=weights)
    assert search.best_score_ == pytest.approx(compute_reference_score(Ridge(**search.best_params_), scoring, weights))
    assert_allclose(search.predict(X), Ridge(**search.best_params_).fit(X, y, weights).predict(X))
    assert (search.best_estimator_.max_iter == 77) == (model is FastRidge)


@pytest.mark.parametrize(
    ("scoring", "is_fast"),
    [
        (lambda model, X, y: -np.abs(model.predict(X) - y).max(), True),
        (lambda model, X, y: -np.abs(model.coef_).sum(), False),
        (lambda model, X, y: -np.abs(model.predict(X + 1) - y).mean(), False),
    ],
)
def test_callable_scorer_uses_fast_search_only_if_predictions_suffice(scoring, is_fast):
    search = SwarmSearchCV(FastRidge(), n_trials=2, scoring=scoring).fit(X, y)
    assert search.best_score_ == pytest.approx(compute_reference_score(Ridge(**search.best_params_), scoring))
    assert (search.best_estimator_.max_iter == 77) == is_fast


def test_subclass_overriding_predict_skips_fast_search():
    class ClippedRidge(FastRidge):
        def predict(self, X):
            return super().predict(X).clip(0, 1)

    search = SwarmSearchCV(ClippedRidge(), n_trials=2).fit(X, y)
    assert search.best_score_ == pytest.approx(compute_reference_score(ClippedRidge(**search.best_params_), "r2"))


@pytest.mark.parametrize("scaler_space", [{}, {"scale__with_std": Choice([True, False])}])
def test_pipeline_is_scaled_within_each_fold(scaler_space):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", FastRidge())])
    search = SwarmSearchCV(pipeline, {"model__alpha": Float(10, 99), **scaler_space}, n_trials=3).fit(X, y)
    assert search.best_score_ == pytest.approx(
        compute_reference_score(clone(pipeline).set_params(**search.best_params_), "r2")
    )
    assert (search.best_estimator_[-1].max_iter == 77) == (not scaler_space)
    assert search.best_estimator_[-1].alpha == search.best_params_["model__alpha"]
    assert not hasattr(pipeline[0], "mean_")
    assert pipeline[-1].alpha == 1


def test_dataframe_keeps_columns_and_ignores_index():
    frame = pd.DataFrame({"a": X[:, 0], "site": ["u", "v"] * 60 + ["u"]}, index=rng.permutation(121))
    pipeline = make_pipeline(make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough"), FastRidge())
    search = SwarmSearchCV(pipeline, n_trials=2).fit(frame, pd.Series(y, frame.index))
    expected = cross_val_score(search.best_estimator_, frame, y, cv=TimeSeriesSplit(5)).mean()
    assert search.best_score_ == pytest.approx(expected)
    assert search.feature_names_in_.tolist() == ["a", "site"]


def test_classifier_supports_groups_and_probability_scorer():
    labels = np.where(y > 1.5, "high", "low")
    groups = np.arange(121) % 7
    options = {"cv": GroupKFold(3), "scoring": "neg_log_loss"}
    search = SwarmSearchCV(LogisticRegression(), {"alpha": Float(1, 10)}, n_trials=2, **options)
    search.fit(X, labels, groups=groups)
    expected = cross_val_score(search.best_estimator_, X, labels, groups=groups, **options)
    best_row = pd.DataFrame(search.cv_results_).loc[search.best_index_]
    assert_allclose([best_row[f"split{i}_test_score"] for i in range(3)], expected)
    assert (best_row.mean_test_score, best_row.std_test_score) == pytest.approx((expected.mean(), expected.std()))
    assert (best_row.rank_test_score, best_row.params) == (1, search.best_params_)
    assert search.predict_proba(X).shape == (121, 2)
    assert search.classes_.tolist() == ["high", "low"]


def test_pruning_skips_fits_and_keeps_best_candidate():
    search = SwarmSearchCV(Ridge(), ALPHA_SPACE, optimizer="grid", n_trials=24, population=8).fit(X, y)
    reference_scores = [compute_reference_score(Ridge(**params), "r2") for params in search.cv_results_["params"]]
    assert search.result_.counts["pruned"] >= 4
    assert search.best_score_ == pytest.approx(max(reference_scores)) == search.cv_results_["mean_test_score"].max()
    complete = sorted(np.array(reference_scores)[search.cv_results_["state"] == "complete"], reverse=True)
    assert_allclose([compute_reference_score(model, "r2") for model in search.result_.ranked(3)], complete[:3])


def test_two_scorers_give_pareto_front_without_pruning():
    search = SwarmSearchCV(
        Ridge(), ALPHA_SPACE, n_trials=24, cv=2, second_scoring=lambda model, X, y: -np.abs(model.coef_).sum()
    )
    result = search.fit(X, y).result_
    assert result.counts["pruned"] == 0
    alphas = [result.build(trial).alpha for trial in result.pareto]
    assert len(alphas) > 3
    assert alphas == sorted(alphas)


def test_unseeded_estimator_is_reproducible_and_refits_with_scored_seed():
    first, second = (
        SwarmSearchCV(ExtraTreeRegressor(), {"max_depth": Int(2, 6)}, n_trials=3).fit(X, y) for _ in range(2)
    )
    assert (
        first.best_score_ == second.best_score_ == pytest.approx(compute_reference_score(first.best_estimator_, "r2"))
    )


@pytest.mark.parametrize(("subsample", "largest_fold_size"), [(0.5, 500), (300, 300), (5000, 1000)])
def test_subsample_reduces_only_training_rows(subsample, largest_fold_size):
    fitted_rows = []
    prediction_counts = []

    class RecordingRegressor(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            fitted_rows.append(set(X[:, 0]))
            return self

        def predict(self, X):
            prediction_counts.append(len(X))
            return X[:, 0]

    rows = np.arange(1500.0)
    SwarmSearchCV(RecordingRegressor(), optimizer="none", cv=2, subsample=subsample).fit(rows[:, None], rows)
    assert fitted_rows[0] < fitted_rows[1]
    assert max(fitted_rows[0]) < 500
    assert max(fitted_rows[1]) < 1000
    assert [len(fitted_rows[1]), len(fitted_rows[2]), *prediction_counts] == [largest_fold_size, 1500, 500, 500]


def test_optimizer_none_scores_unchanged_estimator_on_holdout():
    search = SwarmSearchCV(Ridge(7), ALPHA_SPACE, optimizer="none", cv=0.25, refit=False).fit(X, y)
    assert search.best_score_ == pytest.approx(Ridge(7).fit(X[:91], y[:91]).score(X[91:], y[91:]))
    assert search.cv_results_["params"] == [{}]
    assert not hasattr(search, "predict")


@pytest.mark.parametrize("model", [Ridge, FastRidge])
@pytest.mark.parametrize(
    ("overrides", "target", "header_field"),
    [
        ({}, y + 1, "data"),
        ({"cv": 3}, y, "folds"),
        ({"scoring": "neg_max_error"}, y, "metric"),
        ({"estimator__tol": 1}, y, "estimator"),
    ],
)
def test_journal_rejects_changed_data_or_settings(tmp_path, model, overrides, target, header_field):
    search = SwarmSearchCV(model(), ALPHA_SPACE, n_trials=2, cv=2, journal=tmp_path / "journal").fit(X, y)
    assert clone(search).fit(X.copy(), y.copy()).result_.history == search.result_.history
    with pytest.raises(InputError, match=f"differs in {header_field}"):
        search.set_params(**overrides).fit(X, target)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"space": {"alpah": Float(0, 1)}}, "Did you mean 'alpha'"),
        ({"space": None}, "no default search space"),
        ({"space": {"alpha": Float(-2, -1)}}, "Every candidate failed.*'alpha' parameter"),
        ({"scoring": "neg_mean_absolute"}, "Did you mean 'neg_mean_absolute_error'"),
        ({"scoring": ["r2", "neg_max_error"]}, "second_scoring"),
        ({"cv": 200}, "Too few rows"),
        ({"cv": [([0, 1], [500])]}, "121 rows"),
        ({"cv": []}, "no folds"),
    ],
)
def test_invalid_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        SwarmSearchCV(**{"estimator": Ridge(), "space": ALPHA_SPACE, "n_trials": 2, **arguments}).fit(X, y)


@pytest.mark.parametrize("model", [Ridge, lambda: LSSVR(solver="exact")])
def test_metric_without_weight_support_is_scored_unweighted(model):
    search = SwarmSearchCV(model(), optimizer="none", cv=0.25, scoring="neg_max_error").fit(X, y, sample_weight=WEIGHTS)
    fitted_model = model().fit(X[:-30], y[:-30], WEIGHTS[:-30])
    assert search.best_score_ == pytest.approx(-np.abs(fitted_model.predict(X[-30:]) - y[-30:]).max())
