"""The self-check through the public API, on series whose errors change in known ways."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import copy_through_model_file, fit_ridge, make_noise, make_seasonal_series, make_series_frame
from weather_data import simulate_wind_farm

VALUE_COLUMNS = ["forecast", "p10", "p90"]
CHANGE_ROW = 1000
ROW_COUNT = 2600
SETTLED_TIME = pd.Timestamp("2024-01-01") + pd.Timedelta(hours=CHANGE_ROW + 24 * 28)
TEST_START = str(pd.Timestamp("2024-01-01") + pd.Timedelta(hours=CHANGE_ROW))


def make_driven_frame(*, gain=1.0, noise_factor=1.0, zone=None):
    """Return y = 10 x + noise, where the gain on x and the noise change at `CHANGE_ROW`."""
    driver = np.random.default_rng(1).uniform(0, 10, ROW_COUNT)
    is_changed = np.arange(ROW_COUNT) >= CHANGE_ROW
    noise = 2 * make_noise(ROW_COUNT, 2) * np.where(is_changed, noise_factor, 1)
    return make_series_frame(100 + 10 * driver * np.where(is_changed, gain, 1) + noise, x=driver, zone=zone)


def fit_until_change(frame, **options):
    return fit_ridge(frame, **{"horizon": 24, "stride": 7, "known": "x", "test_start": TEST_START} | options)


def select_settled_rows(run):
    return run.backtest[run.backtest.time > SETTLED_TIME]


def compute_coverage(rows):
    return rows.actual.between(rows.p10, rows.p90).mean()


def compute_mae(rows):
    return (rows.actual - rows.forecast).abs().mean()


@pytest.fixture(scope="module")
def drifted_run():
    return fit_until_change(make_driven_frame(gain=0.8))


@pytest.mark.parametrize("noise_factor", [3, 1 / 3])
def test_interval_follows_change_in_error_size(noise_factor):
    rows = select_settled_rows(fit_until_change(make_driven_frame(noise_factor=noise_factor)))
    assert 0.74 < compute_coverage(rows) < 0.9


def test_each_quantile_is_recalibrated_and_none_cross():
    levels = [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]
    rows = select_settled_rows(fit_until_change(make_driven_frame(noise_factor=3), quantiles=levels))
    quantiles = rows[[f"p{100 * level:g}" for level in levels]].to_numpy()
    assert (np.diff(quantiles) >= 0).all()
    assert_allclose((rows.actual.to_numpy()[:, None] < quantiles).mean(axis=0), levels, atol=0.07)


def test_drift_is_corrected_unless_self_check_is_off(drifted_run):
    uncorrected_run = fit_until_change(make_driven_frame(gain=0.8), self_check=False)
    assert compute_mae(select_settled_rows(drifted_run)) < 0.6 * compute_mae(select_settled_rows(uncorrected_run))
    assert 0.72 < compute_coverage(select_settled_rows(drifted_run)) < 0.9


def test_series_without_drift_loses_under_two_percent():
    checked, unchecked = (fit_until_change(make_driven_frame(), self_check=flag) for flag in (True, False))
    assert checked.metrics["test"]["mae"] < 1.02 * unchecked.metrics["test"]["mae"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"horizon": 1},
        {"horizon": 6, "gap": 3, "strategy": "recursive"},
        {"horizon": 12, "strategy": "hybrid", "direct_steps": 4, "correct_bias": True},
        {"horizon": None, "stride": 1, "day_ahead": "09:00"},
    ],
    ids=["direct", "one-step", "recursive", "hybrid", "day-ahead"],
)
def test_live_forecast_equals_backtest(options):
    frame = make_driven_frame(gain=0.8, noise_factor=2, zone="Europe/Berlin")  # It spans a clock change.
    run = fit_until_change(frame, **options)
    model = copy_through_model_file(run.backtest_forecaster)
    origins = run.backtest.origin.unique()
    for origin in np.random.default_rng(0).choice(origins, 5, replace=False):
        expected = run.backtest[run.backtest.origin == origin]
        assert_allclose(model.predict(frame, at=origin)[VALUE_COLUMNS], expected[VALUE_COLUMNS], rtol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_backtest_does_not_depend_on_data_after_origin(seed):
    rng = np.random.default_rng(seed)
    power, runs = simulate_wind_farm(1700)
    power["y"] *= np.where(power.index < 900, 1, 0.7)
    origin = power.time[rng.integers(1100, 1500)]
    changed_power = power.assign(y=power.y.where(power.time <= origin, rng.uniform(0, 500, len(power))))
    changed_runs = runs.assign(u100=runs.u100.where(runs.issued <= origin, rng.uniform(0, 30, len(runs))))
    options = {"horizon": 6, "issued": "issued", "test_start": str(power.time[900])}
    expected, actual = (
        fit_ridge(frame, weather=weather, **options).backtest.query("origin <= @origin", local_dict={"origin": origin})
        for frame, weather in ((power, runs), (changed_power, changed_runs))
    )
    assert len(expected) > 1000
    assert_allclose(actual[VALUE_COLUMNS], expected[VALUE_COLUMNS], rtol=1e-5, atol=1e-4)


def test_training_rows_are_not_used_as_residuals(drifted_run):
    model = drifted_run.forecaster  # It was trained on all rows.
    frame = make_driven_frame(gain=0.8)
    unchecked_model = replace(model, short_history_weight=None)
    pd.testing.assert_frame_equal(
        model.predict(frame, at=SETTLED_TIME), unchecked_model.predict(frame, at=SETTLED_TIME)
    )


def test_covariate_with_small_change_of_scale_is_named():
    frame = make_driven_frame()
    model = fit_ridge(frame[:CHANGE_ROW], horizon=24, known="x").forecaster
    is_changed = frame.index >= 1200
    frame = frame.assign(x=frame.x.mask(is_changed, 9 + frame.x / 3.6))  # It stays near the training range.
    assert "warning" not in model.predict(frame, at=frame.time[1170])
    forecast = model.predict(frame, at=frame.time[1260])
    assert forecast.warning.str.contains("units and source of x").all()


def test_model_without_self_check_warns_and_keeps_its_forecast():
    power, runs = simulate_wind_farm(1400)
    model = fit_ridge(power[:900], horizon=24, weather=runs, issued="issued", self_check=False).forecaster
    scaled_runs = runs.assign(u100=runs.u100 / 3.6, v100=runs.v100 / 3.6)
    forecast = model.predict(power, weather=scaled_runs, at=power.time[1300])
    assert forecast.warning.str.contains("times that of validation").all()

    late_range = replace(model.metadata.training_range, end=power.time[1399].isoformat())
    model_without_hindcast = replace(model, metadata=replace(model.metadata, training_range=late_range))
    expected = model_without_hindcast.predict(power, weather=scaled_runs, at=power.time[1300])
    assert_allclose(forecast[VALUE_COLUMNS], expected[VALUE_COLUMNS], rtol=1e-4, atol=1e-3)


def test_excluded_rows_are_no_residuals():
    frame = make_series_frame(make_seasonal_series(1800), outage=0)
    model = fit_ridge(frame[:CHANGE_ROW], horizon=24, exclude="outage").forecaster
    is_outage = frame.index.to_series().between(1300, 1400)
    frame["y"] -= 25 * is_outage
    widths = [
        model.predict(frame.assign(outage=marks.astype(int))).eval("p90 - p10").mean()
        for marks in (is_outage, pd.Series(False, frame.index))
    ]
    assert widths[0] < widths[1]
