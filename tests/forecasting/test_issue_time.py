"""What a forecast may read at its issue time, and which times it covers."""

import numpy as np
import pandas as pd
import pytest
from synthetic_data import fit_ridge, make_noise, make_seasonal_series, make_series_frame

LOAD = make_series_frame(make_seasonal_series(1100))


@pytest.fixture(scope="module", params=[None, "start"])
def evening_model(request):
    return fit_ridge(LOAD[:900], issue_time="23:00", horizon=24, stamps=request.param).forecaster


@pytest.mark.parametrize("at", ["02-12 23:00", "02-12 23:20", "02-13 00:05", "02-13 09:00"])
def test_late_call_returns_forecast_of_issue_time(evening_model, at):
    forecast = evening_model.predict(LOAD, at=f"2024-{at}")
    assert forecast.time.tolist() == pd.date_range("2024-02-13", periods=24, freq="h").tolist()
    assert forecast.attrs["issued"] == pd.Timestamp("2024-02-12 23:00")
    assert "warning" not in forecast
    pd.testing.assert_frame_equal(forecast, evening_model.predict(LOAD, at="2024-02-12 23:00"))


def test_early_call_keeps_forecast_times_and_reads_no_later_data(evening_model):
    changed = LOAD.assign(y=LOAD.y + 5 * (LOAD.time > "2024-02-12 21:00"))
    forecast, changed_forecast = (evening_model.predict(frame, at="2024-02-12 21:00") for frame in (LOAD, changed))
    assert forecast.time[0] == pd.Timestamp("2024-02-13")
    assert (forecast.warning != "").all()
    pd.testing.assert_frame_equal(forecast, changed_forecast)


@pytest.mark.parametrize("interval_label", [None, "start"])
def test_day_ahead_call_after_midnight_keeps_delivery_day(interval_label):
    model = fit_ridge(LOAD[:900], day_ahead="23:00", stamps=interval_label, trials=1).forecaster
    for at in ("02-12 12:00", "02-12 23:00", "02-13 00:05", "02-13 03:00"):
        forecast = model.predict(LOAD, at=f"2024-{at}")
        assert set(forecast.time.dt.day) == {13}
        assert "warning" not in forecast
        assert forecast.attrs["issued"] <= forecast.time[0]


def test_call_after_end_of_horizon_is_flagged():
    forecast = fit_ridge(LOAD[:900], issue_time="09:00", horizon=3).predict(LOAD, at="2024-02-12 15:00")
    assert forecast.time[0] == pd.Timestamp("2024-02-12 16:00")
    assert "shifted" in forecast.warning[0]


@pytest.fixture(scope="module")
def outage_run():
    is_outage = np.isin(np.arange(1100) // 24, (36, 40, 41, 42, 43))
    frame = LOAD.assign(y=np.where(is_outage, 60 + make_noise(1100), LOAD.y), out=is_outage.astype(int))
    return frame, fit_ridge(frame[:960], horizon=24, exclude="out")


def test_naive_fallback_repeats_no_excluded_value(outage_run):
    frame, run = outage_run
    recent = frame[:1056].assign(y=frame.y.mask(frame.index >= 1036, 60))
    forecast = run.predict(recent)
    assert forecast.warning.str.startswith("Naive fallback").all()
    np.testing.assert_allclose(forecast.forecast, LOAD.y[1056:1080], atol=5)
    assert len(run.predict(recent.drop(columns="out"))) == 24


def test_naive_baselines_repeat_no_excluded_value(outage_run):
    assert all(naive.min() > 70 for naive in outage_run[1].backtest_result.baselines.values())
