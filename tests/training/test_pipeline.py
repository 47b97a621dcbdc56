"""Scores, prediction intervals and bounds on data with spikes, floors, short histories and directions."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from synthetic_data import fit_ridge, make_noise, make_random_walk, make_seasonal_series, make_series_frame

import swarmcast as sc


def make_ar1_values(row_count, autocorrelation, seed=0):
    return lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], make_noise(row_count, seed))


def make_turbine_power(row_count):
    return 2000 * np.clip((3.5 + 3 * make_ar1_values(row_count, 0.96)) / 9, 0, 1) ** 2


def compute_angular_distance(first, second):
    return np.abs((first - second + 180) % 360 - 180)


def compute_mae(backtest):
    return (backtest.forecast - backtest.actual).abs().mean()


def test_spikes_give_no_skill_on_random_walk():
    values = make_random_walk(2000)
    values[100::61] += 200
    assert fit_ridge(make_series_frame(values), horizon=4).metrics["test"]["skill"]["persistence"] < 0.03


def test_resampled_origin_is_complete_at_issue_time():
    frame = make_series_frame(np.repeat(make_seasonal_series(1000), 4) + make_noise(4000), "15min")
    is_after_issue = frame.time.between("2024-02-08 09:00", "2024-02-08 09:59")
    options = {"step": "1h", "issue_time": "09:00", "gap": "14h", "horizon": 24}
    original = fit_ridge(frame, **options).backtest
    perturbed = fit_ridge(frame.assign(y=frame.y + 5 * is_after_issue), **options).backtest
    is_issue_day = original.origin == "2024-02-08 08:00"
    assert original.time[is_issue_day].tolist() == pd.date_range("2024-02-09", periods=24, freq="h").tolist()
    np.testing.assert_allclose(original.forecast[is_issue_day], perturbed.forecast[is_issue_day])


@pytest.mark.parametrize("standby_period", [97, 1])
def test_standby_consumption_keeps_lower_bound(standby_period):
    power = make_turbine_power(2000)
    power[(power == 0) & (np.arange(len(power)) % standby_period == 0)] = -3
    assert fit_ridge(make_series_frame(power), horizon=6).backtest.p10.min() >= -3


def test_negative_temperature_is_not_clipped():
    assert fit_ridge(make_series_frame(make_seasonal_series(900) / 4 - 23), horizon=6).backtest.forecast.min() < -2.5


def test_interval_has_positive_width_at_lower_bound():
    backtest = fit_ridge(make_series_frame(make_turbine_power(1500)), horizon=6).backtest
    assert (backtest.forecast == 0).any()
    assert (backtest.p90 - backtest.forecast).min() > 0.01 * compute_mae(backtest)


@pytest.mark.parametrize("row_count", [450, 600])
def test_interval_width_matches_errors_of_short_series(row_count):
    backtest = fit_ridge(
        make_series_frame(make_seasonal_series(row_count) + 4 * make_ar1_values(row_count, 0.9, 1)), horizon=6
    ).backtest
    # For normal errors, the width of the 80% interval is 3.2 times the MAE.
    assert 1.8 < (backtest.p90 - backtest.p10).mean() / compute_mae(backtest) < 5.5


def test_forecast_tuned_for_mae_is_median_of_ordered_quantiles():
    backtest = fit_ridge(
        make_series_frame(make_turbine_power(1200)), horizon=3, quantiles=[0.1, 0.45, 0.5, 0.55, 0.9]
    ).backtest
    assert (backtest.forecast == backtest.p50).all()
    assert (np.diff(backtest.filter(regex="^p")) >= 0).all()


@pytest.mark.parametrize("options", [{}, {"strategy": "recursive"}, {"features": "window"}])
def test_direction_is_forecast_as_angle(options):
    frame = make_series_frame(40 * make_ar1_values(1500, 0.95) % 360).rename(columns={"y": "wind_direction"})
    run = sc.fit(frame, "wind_direction", horizon=3, model="ridge", trials=3, jobs=1, **options)
    backtest = run.backtest
    angular_mae = compute_angular_distance(backtest.forecast, backtest.actual).mean()
    assert angular_mae < 16
    assert run.metrics["test"]["mae"] == pytest.approx(angular_mae)
    assert backtest[["forecast", "p10", "p90"]].stack().between(0, 360).all()

    coverage = ((backtest.actual - backtest.p10) % 360 <= (backtest.p90 - backtest.p10) % 360).mean()
    assert run.metrics["test"]["coverage"] == pytest.approx(coverage)
    assert 0.7 < coverage < 0.9

    live_forecast = run.backtest_forecaster.predict(frame[900:1400])
    expected = backtest.forecast[backtest.origin == frame.time[1399]].to_numpy()
    assert "warning" not in live_forecast
    assert compute_angular_distance(live_forecast.forecast, expected).max() < 0.1


@pytest.mark.parametrize("horizon", [0, 6])
def test_direction_follows_future_covariate_through_north(horizon):
    angles = 50 * make_ar1_values(1500, 0.7)
    frame = make_series_frame((angles + 10 + 3 * make_noise(1500, 1)) % 360, wd=angles % 360)
    run = fit_ridge(frame, horizon=horizon, known="wd", direction="y")
    naive_mae = min(scores["mae"] for scores in run.metrics["baselines"].values())
    assert compute_angular_distance(run.backtest.forecast, run.backtest.actual).mean() < 0.5 * naive_mae
