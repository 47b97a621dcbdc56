"""The model families that `model="auto"` tunes, and the final models that it trains."""

import numpy as np
import pytest
from synthetic_data import make_noise, make_seasonal_series, make_series_frame, make_task

import swarmcast as sc
from swarmcast.settings.presets import build_presets
from swarmcast.training.searches import RunContext
from swarmcast.training.selection import apply_final_params, tune_members


def tune_auto_ensemble(row_count, **options):
    task = make_task(make_series_frame(make_seasonal_series(row_count)), model="auto", horizon=24, **options)
    return task, tune_members(task, RunContext())


@pytest.mark.parametrize(
    ("row_count", "options", "expected_families"),
    [
        (400, {}, {"ridge", "svr", "xgboost", "mlp"}),
        (800, {}, {"xgboost", "mlp"}),
        (800, {"param": {"alpha": 3}}, {"ridge", "xgboost", "mlp"}),
    ],
)
def test_simple_families_are_tuned_on_short_series_or_on_request(row_count, options, expected_families):
    assert {
        search.preset_name for search in tune_auto_ensemble(row_count, trials=4, **options)[1].searches
    } == expected_families


def test_final_models_are_larger_and_retain_user_params():
    task, result = tune_auto_ensemble(400, trials=4, param={"width": 7})
    tuned_mlp, final_mlp = (
        next(member.estimators[0] for member in members if member.name == "mlp")
        for members in (result.members, apply_final_params(task, result.members))
    )
    assert final_mlp.networks > tuned_mlp.networks
    assert final_mlp.width == 7
    assert final_mlp.weight_decay == tuned_mlp.weight_decay


def test_user_learning_rate_leaves_tree_count_automatic():
    xgboost_preset = build_presets("auto", {"xgboost.learning_rate": 0.01}, True, "absolute", 0)[2]
    assert xgboost_preset.estimator.n_estimators is None
    assert "n_estimators" not in xgboost_preset.final_params


def test_profile_matches_similar_atypical_days():
    hours = np.arange(24 * 70)
    is_atypical = np.isin(hours // 24, [9, 22, 33, 41, 52, 66])
    daily_shape = np.maximum(np.sin(2 * np.pi * (hours - 5) / 24), 0)
    task = make_task(
        make_series_frame(50 + np.where(is_atypical, 10, 40) * daily_shape + make_noise(len(hours))),
        horizon=3,
        test_size=0.02,
    )
    features = task.training_data.build_table(task.spec.features).compute_features(
        np.array([66 * 24 + 9]), np.array([2])
    )
    matched_profile, recent_profile = (
        features.levels[name][0] for name in ("adjusted: matched by hours", "recent profile")
    )
    assert task.spec.features.standardizer.inverse_transform(
        np.array([matched_profile, recent_profile])
    ) == pytest.approx([60, 90], abs=3)


def test_results_do_not_depend_on_worker_count():
    frame = make_series_frame(make_seasonal_series(700), x=make_noise(700))
    serial_run, parallel_run = (sc.fit(frame, "y", horizon=3, known="x", trials=4, jobs=jobs) for jobs in (1, 2))
    np.testing.assert_array_equal(serial_run.backtest.to_numpy(), parallel_run.backtest.to_numpy())
    assert serial_run.metrics["test_without_known"] == parallel_run.metrics["test_without_known"]
