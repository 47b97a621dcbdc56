"""The back-test applies the same checks and fallbacks as `predict`, from the data up to each origin."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from operation_data import RIDGE_OPTIONS, make_ar1_series, make_hourly_frame, make_load_frame

import swarmcast as sc
from swarmcast.forecasting.input_validation.padding import detect_padding, detect_padding_at_origins
from swarmcast.training import pipeline
from swarmcast.training.backtest import run_backtest

ROW_COUNT = 1500
TEST_START_ROW = 1000
VALUE_COLUMNS = ["forecast", "p10", "p90"]
TARGET_WARNINGS = ["not been measured", "valid values for only", "looks faulty", "has been frozen", "stayed near"]


def add_target_faults(values):
    values = values.to_numpy().copy()
    values[1020:1023] = values[1050:1080] = np.nan
    values[1119:1150:7] = 3.5 * np.nanmax(values)
    values[1170:1200] = np.nanmedian(values)
    values[1240:1280] = np.nanmedian(values) + np.random.default_rng(0).uniform(0, 1e-3, 40)
    return values


def make_load_case():
    frame = make_load_frame(ROW_COUNT)
    frame["load"] = add_target_faults(frame.load)
    frame.loc[1310:1330, "humidity"] = np.nan
    frame.loc[1360:1375, "temperature"] = 0.0
    frame.loc[1420:1450, "temperature"] += 273
    options = {"known": "temperature", "past": "humidity", "horizon": 12}
    return frame, options, [*TARGET_WARNINGS, "humidity is missing", "looks padded", "temperature reads"]


def make_weather_case():
    rng = np.random.default_rng(0)
    speed = np.abs(8 + 2 * make_ar1_series(ROW_COUNT, rng, 0.9))
    frame = make_hourly_frame(ROW_COUNT, load=10 * speed + rng.normal(0, 2, ROW_COUNT))
    frame["load"] = add_target_faults(frame.load)
    weather = make_hourly_frame(ROW_COUNT, wind_speed=speed + rng.normal(0, 0.3, ROW_COUNT))
    weather.loc[1360:1375, "wind_speed"] = 0.0
    weather.loc[1420:1450, "wind_speed"] *= 10
    return frame, {"weather": weather, "horizon": 12}, [*TARGET_WARNINGS, "weather alone", "padded", "its units"]


def make_day_ahead_case():
    frame, _, _ = make_load_case()
    frame.loc[1050:1080, "load"] = make_load_frame(ROW_COUNT).load
    options = {"known": "temperature", "day_ahead": "09:00"}
    return frame, options, ["has been frozen", "temperature reads"]


def run_fit(frame, options):
    """Return the back-test's model and its table. Without a schedule, that includes origins inside gaps."""
    calls = []

    def record_call(forecaster, setup, **keywords):
        if "input_series" not in keywords:
            calls.append((forecaster, setup))
        return run_backtest(forecaster, setup, **keywords)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(pipeline, "run_backtest", record_call)
        options = RIDGE_OPTIONS | {"test_start": str(frame.time[TEST_START_ROW])} | options
        backtest = sc.fit(frame, "load", **options).backtest
    ((model, setup),) = calls
    if options.get("horizon"):
        origins = np.arange(TEST_START_ROW, setup.origins[-1], 7)
        backtest = run_backtest(model, replace(setup, origins=origins), jobs=1).to_frame()
    return model, backtest


@pytest.mark.parametrize(
    ("make_case", "self_check"),
    [(make_load_case, True), (make_load_case, False), (make_weather_case, True), (make_day_ahead_case, True)],
)
def test_backtest_equals_predict_at_every_origin(make_case, self_check):
    frame, options, expected_warnings = make_case()
    model, backtest = run_fit(frame, options | {"self_check": self_check})
    warnings = set()
    for origin, expected in backtest.groupby("origin"):
        forecast = model.predict(frame, weather=options.get("weather"), at=origin)
        np.testing.assert_allclose(forecast[VALUE_COLUMNS], expected[VALUE_COLUMNS], rtol=1e-4, err_msg=str(origin))
        warnings.update(forecast.get("warning", []))
    assert [text for text in expected_warnings if not any(text in warning for warning in warnings)] == []


@pytest.mark.parametrize(("make_case", "last_row"), [(make_load_case, 1266), (make_weather_case, 1175)])
def test_later_measurements_do_not_change_backtest(make_case, last_row):
    frame, options, _ = make_case()
    changed_frame = frame.copy()
    changed_frame.loc[last_row + 1 :, frame.columns.intersection(["load", "humidity"])] *= 1.7
    expected, actual = (
        run_fit(data, options)[1].loc[lambda table: table.origin <= frame.time[last_row], VALUE_COLUMNS]
        for data in (frame, changed_frame)
    )
    assert len(expected) > 200
    pd.testing.assert_frame_equal(actual, expected)


def test_rows_that_predict_leaves_blank_are_scored():
    frame = make_load_frame(ROW_COUNT)
    frame.loc[1400:1405, "temperature"] = 1000
    model, backtest = run_fit(frame, {"known": "temperature", "horizon": 0, "stride": 1})
    forecast = model.predict(frame[TEST_START_ROW:]).set_index("time")[VALUE_COLUMNS]
    backtest = backtest.set_index("time")[VALUE_COLUMNS]
    assert forecast.forecast.isna().sum() == 6
    assert backtest.notna().all(axis=None)
    np.testing.assert_allclose(forecast.dropna(), backtest.loc[forecast.dropna().index], rtol=1e-4)


@pytest.mark.parametrize("is_daily", [False, True])
def test_padding_prefilter_drops_no_padded_origin(is_daily):
    rng = np.random.default_rng(0)
    values = (np.sin(2 * np.pi * np.arange(3000) / 24).clip(0) * rng.uniform(1, 9, 3000)).round()
    for start in rng.integers(0, 2900, 12):
        values[start : start + rng.integers(5, 60)] = rng.choice([0, 4, np.nan])
    cycle = run_fit(make_load_frame(ROW_COUNT), {"horizon": 1})[0].feature_spec.cycle if is_daily else None
    origins = np.arange(200, 2960)
    windows = np.lib.stride_tricks.sliding_window_view(values, 230)[origins - 199]
    expected = np.array([detect_padding(window, 199, cycle, 0)[200:] for window in windows])
    actual = detect_padding_at_origins(
        values, windows[:, 200:], origins, cycle=cycle, max_zero_run_length=0, lookback_rows=200
    )
    assert expected.any(axis=1).sum() > 20
    np.testing.assert_array_equal(actual, expected)
