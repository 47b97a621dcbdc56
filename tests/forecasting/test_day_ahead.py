"""Day-ahead forecasts, which cover the next local day from a daily issue time."""

import numpy as np
import pandas as pd
import pytest
from synthetic_data import copy_through_model_file, fit_ridge, make_noise, make_seasonal_series, make_series_frame
from weather_data import simulate_wind_farm

import swarmcast as sc

ZONE = "Europe/Berlin"
VALUE_COLUMNS = ["forecast", "p10", "p90"]


def make_office_load(step="h"):
    times = pd.date_range("2024-09-01", "2024-10-31", freq=step, tz=ZONE)
    return pd.DataFrame({"time": times, "y": 100 + 60 * times.hour.isin(range(8, 17)) + make_noise(len(times))})


LOAD = make_office_load()


@pytest.fixture(scope="module")
def run():
    return fit_ridge(LOAD, day_ahead="09:00")


def count_rows_by_day(rows):
    return rows.time.dt.strftime("%m-%d").value_counts().to_dict()


@pytest.mark.parametrize(
    ("step", "resample", "rows_per_day"), [("h", None, 24), ("15min", None, 96), ("15min", "1h", 24)]
)
def test_backtest_covers_full_local_days_and_matches_predict(step, resample, rows_per_day):
    load = make_office_load(step)
    run = fit_ridge(load, day_ahead="09:00", step=resample, max_pairs=2000)
    row_counts = count_rows_by_day(run.backtest)
    assert row_counts.pop("10-27") == rows_per_day * 25 // 24
    assert set(row_counts.values()) == {rows_per_day}
    live_forecast = copy_through_model_file(run.backtest_forecaster).predict(load, at="2024-10-26 09:00")
    np.testing.assert_allclose(
        live_forecast[VALUE_COLUMNS], run.backtest[run.backtest.time.dt.day == 27][VALUE_COLUMNS], rtol=1e-4
    )


@pytest.mark.parametrize("last_time", ["10-19 22:00", "10-20 07:00", "10-20 09:00", "10-20 20:00"])
def test_last_measurement_time_changes_lead_but_not_day(run, last_time):
    schedule = run.predict(LOAD[LOAD.time <= f"2024-{last_time}"])
    assert count_rows_by_day(schedule) == {"10-21": 24}
    assert "warning" not in schedule
    assert "10-21" in schedule.attrs["notes"][0]
    np.testing.assert_allclose(schedule.forecast, 100 + 60 * schedule.time.dt.hour.between(8, 16), atol=4)


def test_data_older_than_max_lead_are_flagged(run):
    schedule = run.predict(LOAD[LOAD.time <= "2024-10-18 09:00"], at="2024-10-20 09:00")
    assert count_rows_by_day(schedule) == {"10-21": 24}
    assert schedule.warning.str.contains("since 2024-10-18T09").all()


def test_late_data_use_newest_weather_run():
    power, runs = simulate_wind_farm()
    model = fit_ridge(power[:900], day_ahead="09:00", weather=runs, issued="issued").forecaster
    schedule = model.predict(power[power.time <= "2024-02-14 23:00"], weather=runs, at="2024-02-15 09:00")
    assert count_rows_by_day(schedule) == {"02-16": 24}
    assert "warning" not in schedule


def test_future_covariates_may_end_with_delivery_day():
    frame = make_series_frame(make_seasonal_series(1200) + 3 * (price := make_noise(1200, 1)), price=price)
    model = fit_ridge(frame[:1000], day_ahead="09:00", known="price").forecaster
    full_forecast, truncated_forecast = (model.predict(frame[:stop], at=frame.time[1089]) for stop in (None, 1128))
    pd.testing.assert_frame_equal(full_forecast, truncated_forecast)


def test_report_plots_backtest_that_ends_with_file():
    run = fit_ridge(LOAD[LOAD.time <= "2024-10-25 23:00"], day_ahead="09:00", capacity=200)
    forecast_trace = next(trace for trace in run.figures["backtest"].data if trace.name == "forecast")
    np.testing.assert_allclose(np.array(forecast_trace.y, float), run.backtest.forecast, rtol=1e-3)


def test_update_scores_same_days_as_backtest(run):
    model = fit_ridge(LOAD[:1100], day_ahead="09:00").forecaster
    assert sc.update(model, LOAD).recent["mae"] == pytest.approx(run.metrics["test"]["mae"], rel=0.2)


def test_origin_that_misses_issue_time_is_flagged():
    model = fit_ridge(LOAD, issue_time="09:00", gap="14h", horizon=24).forecaster
    assert "warning" not in model.predict(LOAD[LOAD.time <= "2024-10-30 09:00"])
    assert "shifted" in model.predict(LOAD[LOAD.time <= "2024-10-30 07:00"]).warning[0]


def test_short_outage_reuses_forecast_from_last_measurement():
    frame = make_series_frame(make_seasonal_series())
    model = fit_ridge(frame[:800], horizon=24).forecaster
    late_forecast, previous_forecast = model.predict(frame[:900], at=frame.time[909]), model.predict(frame[:900])
    assert late_forecast.time[0] == frame.time[910]
    assert (late_forecast.warning != "").all()
    np.testing.assert_allclose(late_forecast[VALUE_COLUMNS][:14], previous_forecast[VALUE_COLUMNS][10:])


def test_at_now_uses_system_clock():
    frame = make_series_frame(make_seasonal_series()).assign(
        time=pd.date_range(end=pd.Timestamp.now().floor("h"), periods=960, freq="h")
    )
    forecast = fit_ridge(frame, horizon=2).predict(frame, at="now")
    assert forecast.time[0] - pd.Timedelta("1h") <= pd.Timestamp.now()
    assert forecast.time[0] > frame.time.iloc[-1]


@pytest.mark.parametrize("options", [{"horizon": 24}, {"gap": 2}, {"issue_time": "08:00"}])
def test_day_ahead_rejects_conflicting_options(options):
    with pytest.raises(sc.InputError, match="`day_ahead` replaces"):
        fit_ridge(LOAD, day_ahead="09:00", **options)
