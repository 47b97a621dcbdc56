"""End-to-end forecasts of series whose optimal forecast is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.neighbors import KNeighborsRegressor
from synthetic_data import fit_ridge, make_noise, make_random_walk, make_seasonal_series, make_series_frame

import swarmcast as sc

VALUE_COLUMNS = ["forecast", "p10", "p90"]


def make_covariate_frame(future_values):
    x = np.r_[np.random.default_rng(2).uniform(0, 10, 700), future_values]
    return make_series_frame(np.r_[10 * x[:700], [np.nan] * len(future_values)], x=x)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"strategy": "recursive"},
        {"strategy": "hybrid", "direct_steps": 2},
        {"tune_per_step": True},
        {"features": "window", "lags": "search", "trials": 6},
        {"features": "window", "select": 3},
        {"model": "arima-lssvr", "trials": 12},
    ],
    ids=str,
)
def test_each_step_uses_its_future_covariate_value(options):
    run = fit_ridge(make_covariate_frame([1, 9, 2, 8]), horizon=4, known="x", **options)
    assert_allclose(run.forecast.forecast, [10, 90, 20, 80], atol=6)
    assert run.metrics["test_without_known"]["mae"] > 20


@pytest.mark.parametrize("strategy", ["direct", "recursive", "hybrid"])
def test_forecast_skips_gap_and_follows_cycle(strategy):
    frame = make_series_frame(make_seasonal_series(1000))
    run = fit_ridge(frame[:960], horizon=12, gap="20h", strategy=strategy)
    assert run.forecast.time.tolist() == frame.time[980:992].tolist()
    assert np.abs(run.forecast.forecast - frame.y[980:992].to_numpy()).mean() < 1.6


@pytest.mark.parametrize("model", ["xgboost", "lssvr", "delm"])
def test_forecast_extrapolates_trend(model):
    run = fit_ridge(
        make_series_frame(100 + 2.0 * np.arange(400)),
        horizon=5,
        model=model,
        param={"n_estimators": 50} if model == "xgboost" else {},
    )
    assert_allclose(run.forecast.forecast, 900 + 2 * np.arange(5), atol=1)


def test_constant_series_has_constant_forecast():
    run = fit_ridge(make_series_frame(np.full(300, 42.5)), horizon=3, model="auto", trials=4)
    assert (run.forecast[VALUE_COLUMNS] == 42.5).all().all()
    assert run.metrics["test"]["r2"] is None


def test_auto_matches_persistence_on_random_walk():
    run = fit_ridge(make_series_frame(make_random_walk(1500)), horizon=2, model="auto", trials=4)
    assert run.metrics["test"]["skill"]["persistence"] > -0.005


def test_intervals_widen_with_lead_and_cover_each_step():
    backtest = fit_ridge(
        make_series_frame(make_random_walk(6000)), horizon=9, quantiles=[0.05, 0.1, 0.5, 0.9], max_pairs=20_000
    ).backtest
    assert backtest.actual.between(backtest.p10, backtest.p90).groupby(backtest.step).mean().between(0.73, 0.87).all()
    width = (backtest.p90 - backtest.p10).groupby(backtest.step).mean()
    assert width[9] / width[1] == pytest.approx(3, abs=0.5)
    assert (np.diff(backtest[["p5", "p10", "p50", "p90"]]) >= 0).all()


def test_intervals_widen_with_conditional_variance():
    stormy = np.repeat(make_noise(100, 1) > 0, 30)
    run = fit_ridge(make_series_frame(50 + make_noise(3000) * np.where(stormy, 5, 1), stormy=stormy), known="stormy")
    width = (run.backtest.p90 - run.backtest.p10).groupby(stormy[run.backtest_result.target_rows.ravel()]).mean()
    assert width[True] > 2.5 * width[False]


def test_solar_forecast_is_bounded_and_zero_at_night():
    sun = np.clip(np.sin(np.pi * (np.arange(960) % 24 - 6) / 12), 0, None).round(6)
    run = fit_ridge(
        make_series_frame(np.minimum(9 * sun * np.repeat(np.random.default_rng(0).uniform(0.3, 1, 40), 24), 7)),
        horizon=24,
        capacity=7,
    )
    backtest = run.backtest
    assert backtest[VALUE_COLUMNS].min().min() == 0
    assert backtest[VALUE_COLUMNS].max().max() <= 7
    assert (backtest.loc[backtest.time.dt.hour < 6, VALUE_COLUMNS] == 0).all().all()
    assert run.metrics["grid"]["night_points_left_out"] == (backtest.actual == 0).sum()


def test_negative_values_disable_floor():
    run = fit_ridge(make_series_frame(np.linspace(30, -5, 800) + make_noise(800) / 10))
    assert run.backtest.forecast.iloc[-1] < -4


def test_bias_correction_reduces_error_under_drift():
    x = make_noise(1500)
    frame = make_series_frame(x + np.linspace(0, 30, 1500) + make_noise(1500, 1) / 10, x=x)
    options = {"known": "x", "features": "window", "lags": 1, "baseline": "level", "param": {"alpha": 1000}}
    uncorrected, corrected = (fit_ridge(frame, correct_bias=enabled, **options) for enabled in (False, True))
    assert corrected.metrics["test"]["mae"] < 0.3 * uncorrected.metrics["test"]["mae"]


def test_metric_selects_mean_or_median():
    frame = make_series_frame(np.random.default_rng(0).exponential(size=3000) + 1)
    levels = [fit_ridge(frame, metric=metric, clean=False).backtest.forecast.mean() for metric in ("mae", "rmse")]
    assert_allclose(levels, [1 + np.log(2), 2], atol=0.1)


def test_power_curve_needs_no_timestamps_and_ignores_stops():
    speed = np.random.default_rng(0).uniform(2, 15, 2000)
    power = np.clip((speed - 3) / 9, 0, 1) ** 2 * 2000
    frame = pd.DataFrame({"speed": speed, "y": np.where(np.arange(2000) % 8 == 0, 0, power)})
    run = fit_ridge(frame, horizon=0, known="speed", model="lssvr", trials=20, metric="rmse")
    forecast = run.predict(pd.DataFrame({"speed": [7.5, np.nan, 14]})).forecast
    assert_allclose(forecast, [500, np.nan, 2000], rtol=0.03)
    assert run.metrics["test_without_stops"]["mae"] < 0.3 * run.metrics["test"]["mae"]


def test_direction_and_categorical_covariates_are_used():
    rng = np.random.default_rng(0)
    direction = rng.uniform(0, 360, 800)
    state = rng.choice(["dry", "wet", "icy"], 800)
    frame = pd.DataFrame({"wind_direction": direction, "state": state})
    frame["y"] = 20 + 5 * np.cos(np.radians(direction)) - 7 * (state == "icy")
    assert fit_ridge(frame, horizon=0, known=["wind_direction", "state"], trials=10).metrics["test"]["mae"] < 0.05


def test_forecast_is_scale_equivariant():
    small_unit_forecast, large_unit_forecast = (
        fit_ridge(make_series_frame(make_seasonal_series() * unit), horizon=4, model="svr").forecast.forecast / unit
        for unit in (2**-10, 2**20)
    )
    assert_allclose(small_unit_forecast, large_unit_forecast, rtol=1e-6)


def test_ensemble_combines_several_models_of_one_family():
    run = fit_ridge(make_series_frame(make_seasonal_series(600)), model="mlp", ensemble=True, trials=6)
    assert len(run.forecaster.predictor.members) > 1
    assert run.metrics["blend"] == {"mlp": pytest.approx(1)}


def test_custom_estimator_is_tuned_but_cannot_be_saved(tmp_path):
    run = fit_ridge(
        make_series_frame(make_seasonal_series(600)),
        model=KNeighborsRegressor(),
        param={"n_neighbors": sc.Int(10, 30)},
        pca=5,
    )
    assert 10 <= run.metrics["params"]["n_neighbors"] <= 30
    assert run.metrics["test"]["mae"] < 1.2
    with pytest.raises(sc.InputError, match="cannot be saved"):
        run.save(tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_power_curve_saturates_and_calm_period_does_not_widen_interval():
    speed = np.random.default_rng(0).uniform(2, 15, 2000)
    speed[:950] /= 6
    frame = pd.DataFrame({"speed": speed, "y": np.clip((speed - 3) / 9, 0, 1) ** 2 * 2000 + make_noise(2000)})
    run = fit_ridge(frame, horizon=0, known="speed", model="lssvr", trials=20, folds=5, validation_size=0.8)
    assert_allclose(run.predict(pd.DataFrame({"speed": [19.0]})).forecast, 2000, rtol=0.05)
    assert run.backtest.p90.median() < 2100
