"""A pool's isolation from the test period, its training window, its covariates, and the decision to pool."""

import numpy as np
import pandas as pd
import pytest
from synthetic_data import copy_through_model_file, fit_ridge, make_noise, make_seasonal_series, make_series_frame

from swarmcast.workflows.fit import fleet as fleet_workflow

POOL_OPTIONS = {"id": "site", "pool": True, "horizon": 6}


def make_staggered_fleet(spans):
    frame = make_series_frame(make_seasonal_series(max(stop for _, stop in spans)))
    series_frames = [
        frame.assign(site=f"s{index}", y=frame.y + make_noise(len(frame), index + 1))[start:stop]
        for index, (start, stop) in enumerate(spans)
    ]
    return pd.concat(series_frames, ignore_index=True)


@pytest.mark.parametrize("spans", [[(0, 1000), (700, 1600)], [(0, 900), (100, 1000), (600, 1400), (1200, 1900)]])
def test_test_period_of_other_series_changes_no_trial_or_forecast(spans):
    fleet = make_staggered_fleet(spans)
    run = fit_ridge(fleet, **POOL_OPTIONS)
    expected = run.backtest[run.backtest.id == "s0"]
    is_later = (fleet.site != "s0") & (fleet.time >= expected.time.min())
    perturbed_run = fit_ridge(fleet.assign(y=fleet.y + 5 * is_later * make_noise(len(fleet), 9)), **POOL_OPTIONS)
    assert len(expected) > 0
    assert set(run.backtest.id) == set(fleet.site)
    pd.testing.assert_series_equal(perturbed_run.trials.value, run.trials.value)
    pd.testing.assert_frame_equal(perturbed_run.backtest[perturbed_run.backtest.id == "s0"], expected)


@pytest.mark.parametrize("validation", ["expanding", "sliding"])
def test_pool_is_tuned_on_training_window_only(validation):
    fleet = make_staggered_fleet([(0, 1000), (0, 1000)])
    is_before_window = fleet.time < fleet.time[450]
    fleet["y"] += 10 * is_before_window * make_noise(len(fleet), 5)
    windowed_run = fit_ridge(fleet, **POOL_OPTIONS, validation=validation, train_window=200)
    full_run = fit_ridge(fleet, **POOL_OPTIONS, validation=validation)
    windowed_mae, full_mae = (run.metrics["series"]["s0"]["validation"]["mae"] for run in (windowed_run, full_run))
    assert windowed_mae < 0.7 * full_mae
    assert windowed_run.trials.value.min() < 0.7 * full_run.trials.value.min()


def test_pool_is_also_scored_without_future_covariates():
    fleet = make_staggered_fleet([(0, 700), (0, 700)]).assign(x=make_noise(1400, 7))
    fleet["y"] += 10 * fleet.x
    for metrics in fit_ridge(fleet, **POOL_OPTIONS, known="x").metrics["series"].values():
        assert metrics["test"]["mae"] < 3
        # The mean absolute value of an unpredictable normal term with a standard deviation of 10 is 8.
        assert 6.5 < metrics["test_without_known"]["mae"] < 11
    assert "test_without_known" not in fit_ridge(fleet, **POOL_OPTIONS).metrics["series"]["s0"]


def test_neighbour_weather_is_aligned_when_series_start_at_different_times():
    """The target of s0 is the weather at s1, and the weather at s0 is a noisy copy of it."""
    frame = make_series_frame(make_noise(800))
    noisy_copy = frame.y + make_noise(800, 1)
    timestamps = frame[["time"]]
    weather = pd.concat([timestamps.assign(site="s0", x=noisy_copy), timestamps.assign(site="s1", x=frame.y)])
    fleet = pd.concat([frame[:780].assign(site="s0"), frame.assign(site="s1", y=noisy_copy)[100:780]])
    run = fit_ridge(fleet, **POOL_OPTIONS, weather=weather)
    assert run.metrics["series"]["s0"]["test"]["mae"] < 0.15
    forecast = copy_through_model_file(run.forecaster).predict(fleet, weather=weather)
    np.testing.assert_allclose(forecast.forecast[forecast.id == "s0"], frame.y[780:786], atol=0.4)


@pytest.mark.parametrize(("second_slope", "is_pooled"), [(10, True), (-10, False)], ids=["equal", "opposite"])
def test_pool_is_rejected_only_if_separate_models_validate_better(second_slope, is_pooled, monkeypatch):
    # One linear model cannot fit opposite slopes. By default only `model="auto"`, which can, tries a pool.
    monkeypatch.setattr(fleet_workflow, "_should_try_pool", lambda *_: True)
    fleet = make_staggered_fleet([(0, 300), (0, 300)]).assign(x=make_noise(600, 7))
    fleet["y"] = np.where(fleet.site == "s0", 10, second_slope) * fleet.x + make_noise(600, 8)
    run = fit_ridge(fleet, id="site", horizon=0, known="x", param={"alpha": 0.01})
    assert run.metrics["pooled"] == is_pooled
    assert (run.scores.mae < 1.5).all()
