"""Faulty inputs at forecast time get a warning and a fallback, and valid inputs get neither."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from operation_data import RIDGE_OPTIONS, make_ar1_series, make_hourly_frame, make_load_frame, mask_future_rows

import swarmcast as sc
from swarmcast.forecasting.input_validation.input_check import InputCheck

HORIZON = 6
UNFLAGGED_COLUMNS = ["time", "forecast", "p10", "p90"]
LOAD_FRAME = make_load_frame(1400)
ORIGIN_ROW = len(LOAD_FRAME) - HORIZON - 1
FIT_OPTIONS = {"target": "load", "horizon": HORIZON, "known": "temperature", "past": "humidity"}


@pytest.fixture(scope="module")
def model():
    return sc.fit(LOAD_FRAME[:1000], **FIT_OPTIONS, **RIDGE_OPTIONS).forecaster


def corrupt_last_rows(column, row_count, transform):
    frame = mask_future_rows(LOAD_FRAME, HORIZON)
    row_labels = frame.index[ORIGIN_ROW + 1 - row_count : ORIGIN_ROW + 1]
    frame.loc[row_labels, column] = transform(frame.loc[row_labels, column])
    return frame


def rescale_column(column, factor, shift=0):
    frame = mask_future_rows(LOAD_FRAME, HORIZON)
    return frame.assign(**{column: frame[column] * factor + shift})


def mask_all_but_last(values):
    return values.where(values.index == ORIGIN_ROW)


FAULTS = {
    "frozen": (corrupt_last_rows("load", 30, lambda values: values.iloc[0]), "fallback: load has been frozen"),
    "frozen at its highest": (
        corrupt_last_rows("load", 30, lambda _: LOAD_FRAME.load.max()),
        "fallback: load has been frozen",
    ),
    "dead": (corrupt_last_rows("load", 30, lambda _: 0.0), "fallback: load has been frozen at 0"),
    "gap": (corrupt_last_rows("load", 72, mask_all_but_last), "interval: load has valid values for only 1 of"),
    "short": (mask_future_rows(LOAD_FRAME, HORIZON)[-30 - HORIZON :], "fallback: load has valid values for only 30 of"),
    "four days": (
        mask_future_rows(LOAD_FRAME, HORIZON)[-96 - HORIZON :],
        "Wider prediction interval: load has values for only 96 of",
    ),
    "known without history": (
        corrupt_last_rows("temperature", 1300, lambda _: np.nan),
        "temperature has values for only 0 of",
    ),
    "noise near zero": (corrupt_last_rows("load", 30, lambda values: values % 0.1), "fallback: load has stayed near"),
    "noise at a level": (
        corrupt_last_rows("load", 30, lambda values: 1000 + values % 0.1),
        "fallback: load has stayed near",
    ),
    "spike": (
        corrupt_last_rows("load", 1, lambda values: 5 * values),
        "Wider prediction interval: the last value of load",
    ),
    "kelvin": (rescale_column("temperature", 1, 273), "fallback: temperature reads"),
    "fahrenheit": (rescale_column("temperature", 1.8, 32), "fallback: temperature reads"),
    "dead covariate": (
        corrupt_last_rows("humidity", 20, lambda _: np.nan),
        "Wider prediction interval: humidity is missing",
    ),
    "covariate as a fraction": (rescale_column("humidity", 0.01), "fallback: humidity reads"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_flagged_and_interval_covers_actual(model, fault):
    frame, expected_warning = FAULTS[fault]
    forecast = model.predict(frame)
    actual = LOAD_FRAME.load[-HORIZON:].to_numpy()
    assert list(forecast) == [*UNFLAGGED_COLUMNS, "warning"]
    assert forecast.warning.str.contains(expected_warning).all()
    assert ((forecast.p10 < actual) & (actual < forecast.p90)).mean() >= (0.6 if fault == "gap" else 1)
    assert np.abs(forecast.forecast - actual).mean() < LOAD_FRAME.load.std()


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_rescaled_target_gets_naive_forecast_in_new_units(model, factor):
    forecast = model.predict(rescale_column("load", factor))
    assert "check its units" in forecast.warning[0]
    np.testing.assert_allclose(forecast.forecast, factor * LOAD_FRAME.load[-HORIZON:], rtol=0.2)


def test_target_is_stale_if_other_sensors_continue(model):
    forecast = model.predict(corrupt_last_rows("load", 48, lambda _: np.nan))
    assert "load is stale" in forecast.warning[0]
    assert forecast.time[0] == LOAD_FRAME.time[ORIGIN_ROW - 47]


def test_blank_rows_beyond_horizon_are_stale_without_future_covariates():
    univariate = LOAD_FRAME[["time", "load"]]
    model = sc.fit(univariate[:600], "load", horizon=HORIZON, **RIDGE_OPTIONS).forecaster
    assert "stale" in model.predict(mask_future_rows(univariate, 48)).warning[0]
    assert list(model.predict(mask_future_rows(univariate, HORIZON))) == UNFLAGGED_COLUMNS


def test_valid_origins_are_never_flagged(model):
    for stop in range(1010, 1400, 13):
        assert list(model.predict(mask_future_rows(LOAD_FRAME[stop - 350 : stop], HORIZON))) == UNFLAGGED_COLUMNS


def test_storms_calms_and_rated_power_are_not_flagged():
    speed = np.abs(7 + 3 * make_ar1_series(1300, np.random.default_rng(1), 0.95))
    speed[-30:] += np.minimum(np.arange(30), 15) * 1.5
    frame = make_hourly_frame(1300, speed=speed, power=2000 * np.clip((speed - 4) / 7, 0, 1) ** 3)
    assert speed[-5:].min() > 1.3 * speed[:1000].max()
    for target in ("speed", "power"):
        model = sc.fit(frame[:1000], target, horizon=3, **RIDGE_OPTIONS).forecaster
        assert all(list(model.predict(frame[:stop])) == UNFLAGGED_COLUMNS for stop in range(1300, 1000, -9))


def test_growing_trend_is_not_flagged():
    frame = make_hourly_frame(2500, y=100 + 0.5 * np.arange(2500) + np.random.default_rng(0).normal(size=2500))
    assert list(sc.fit(frame[:500], "y", **RIDGE_OPTIONS).predict(frame)) == UNFLAGGED_COLUMNS


@pytest.mark.parametrize(
    "is_logged", [lambda t: t.hour.isin(range(8, 17)), lambda t: t.day_of_week < 5], ids=["day", "week"]
)
def test_only_never_logged_times_have_no_forecast(is_logged):
    frame = LOAD_FRAME.loc[is_logged(pd.DatetimeIndex(LOAD_FRAME.time)), ["time", "load"]]
    model = sc.fit(frame[frame.time < "2024-02-10"], "load", horizon=30, **RIDGE_OPTIONS).forecaster
    forecast = model.predict(frame[frame.time < "2024-02-23 12:00"])
    expected = is_logged(pd.DatetimeIndex(forecast.time))
    assert 0 < expected.sum() < 30
    assert forecast.forecast.notna().tolist() == (forecast.warning == "").tolist() == expected.tolist()


def test_randomly_missing_values_do_not_blank_forecast():
    frame = LOAD_FRAME[["time", "load"]].sample(frac=0.7, random_state=0).sort_index()
    model = sc.fit(frame[:500], "load", horizon=24, **RIDGE_OPTIONS).forecaster
    assert all(model.predict(frame[:stop]).forecast.notna().all() for stop in range(500, 900, 20))


@pytest.mark.parametrize("padding", [0.0, 17.25])
def test_only_padded_covariate_rows_are_flagged(padding):
    model = sc.fit(LOAD_FRAME[:1000], "load", horizon=24, known="temperature", **RIDGE_OPTIONS).forecaster
    frame = mask_future_rows(LOAD_FRAME, 24)
    unpadded_forecast = model.predict(frame)
    frame.loc[frame.index[-10:], "temperature"] = padding
    forecast = model.predict(frame)
    assert forecast.warning.str.contains("temperature looks padded").tolist() == [False] * 14 + [True] * 10
    np.testing.assert_allclose(forecast.forecast[:14], unpadded_forecast.forecast[:14], atol=5)
    assert LOAD_FRAME.load[-10:].between(forecast.p10[14:].to_numpy(), forecast.p90[14:].to_numpy()).mean() >= 0.7


def test_zero_irradiance_is_padding_only_in_daytime():
    rng = np.random.default_rng(0)
    ghi = (800 * np.sin(2 * np.pi * (np.arange(960) - 6) / 24).clip(0) * rng.uniform(0.3, 1, 960)).round()
    frame = mask_future_rows(make_hourly_frame(960, load=ghi / 10 * rng.normal(1, 0.02, 960), ghi=ghi), 24)
    model = sc.fit(frame, "load", horizon=24, known="ghi", **RIDGE_OPTIONS).forecaster
    assert list(model.predict(frame)) == UNFLAGGED_COLUMNS
    frame.loc[936:, "ghi"] = 0
    noon = model.predict(frame).iloc[12]
    assert "padded" in noon.warning
    assert noon.forecast > 20


@pytest.mark.parametrize(
    ("fill_value", "row_count", "days_ago", "is_stale"),
    [
        (-9999, 20, 900, True),
        (np.nan, 100, 900, True),
        (np.nan, 30, 900, False),
        (np.nan, 168, -7, False),
        (np.nan, 30, -0.2, True),
    ],
)
def test_dead_target_is_distinguished_from_long_weather_forecast(fill_value, row_count, days_ago, is_stale):
    end = (pd.Timestamp.now() - pd.Timedelta(days=days_ago)).floor("h")
    frame = LOAD_FRAME.drop(columns="humidity").assign(time=pd.date_range(end=end, periods=len(LOAD_FRAME), freq="h"))
    model = sc.fit(frame[:700], "load", horizon=HORIZON, known="temperature", **RIDGE_OPTIONS).forecaster
    frame.loc[frame.index[-row_count:], "load"] = fill_value
    assert ("stale" in model.predict(frame).get("warning", [""])[0]) == is_stale


@pytest.mark.parametrize("fault", ["frozen", "dead", "gap", "spike"])
def test_fit_flags_forecast_if_file_ends_in_fault(fault):
    frame, expected_warning = FAULTS[fault]
    assert expected_warning in sc.fit(frame[-700:], **FIT_OPTIONS, **RIDGE_OPTIONS).forecast.warning[0]


def test_horizon_0_blanks_only_out_of_range_rows():
    model = sc.fit(LOAD_FRAME[:500], "load", horizon=0, known="temperature", **RIDGE_OPTIONS).forecaster
    forecast = model.predict(pd.DataFrame({"time": LOAD_FRAME.time[:3], "temperature": [10, 288, 20]}))
    assert forecast.forecast.isna().tolist() == (forecast.warning != "").tolist() == [False, True, False]


def test_predict_applies_reading_options(model):
    frame = corrupt_last_rows("load", 1, lambda _: 12345.0)
    assert model.predict(frame, missing=12345).time[0] == LOAD_FRAME.time[ORIGIN_ROW]
    with pytest.raises(sc.InputError, match="Did you mean 'timezone'"):
        model.predict(frame, time_zone="UTC")


def test_target_header_may_change_case(model):
    frame = mask_future_rows(LOAD_FRAME, HORIZON)
    pd.testing.assert_frame_equal(model.predict(frame.rename(columns=str.upper)), model.predict(frame))


def test_measurements_above_capacity_are_flagged():
    frame = LOAD_FRAME[["time", "load"]]
    model = sc.fit(frame[:1000], "load", horizon=HORIZON, capacity=frame.load.max(), **RIDGE_OPTIONS).forecaster
    assert list(model.predict(frame)) == UNFLAGGED_COLUMNS
    growth = np.interp(frame.index, [1000, 1200], [1, 1.35])
    assert "higher `capacity`" in model.predict(frame.assign(load=frame.load * growth)).warning[0]


@pytest.mark.parametrize(("fault", "prefix"), [("gap", "Naive fallback"), ("spike", "Wider")])
def test_only_self_checked_model_keeps_narrow_interval(model, fault, prefix):
    frame, _ = FAULTS[fault]
    forecast = model.predict(frame)
    unchecked_forecast = replace(model, short_history_weight=None).predict(frame)
    assert unchecked_forecast.warning.str.startswith(prefix).all()
    assert (forecast.p90 - forecast.p10 < 0.5 * (unchecked_forecast.p90 - unchecked_forecast.p10)).all()


def test_repaired_covariate_does_not_degrade_later_forecasts(model):
    frame = mask_future_rows(LOAD_FRAME, HORIZON)
    expected = model.predict(frame)
    frame.loc[ORIGIN_ROW - 140 : ORIGIN_ROW - 60, "temperature"] += 273
    forecast = model.predict(frame)
    assert list(forecast) == UNFLAGGED_COLUMNS
    assert (forecast.p90 - forecast.p10).mean() < 2 * (expected.p90 - expected.p10).mean()
    np.testing.assert_allclose(forecast.forecast, expected.forecast, rtol=0.02)


def test_origins_with_dead_target_are_omitted_from_hindcast(model, monkeypatch):
    frame = mask_future_rows(LOAD_FRAME, HORIZON)
    frame.loc[ORIGIN_ROW - 170 : ORIGIN_ROW - 60, "load"] /= 1000
    forecast = model.predict(frame)
    monkeypatch.setattr(InputCheck, "detect_invalid_origins", lambda _, origins: np.zeros(len(origins), bool))
    unfiltered = model.predict(frame)
    assert (forecast.p90 - forecast.p10).mean() < 0.7 * (unfiltered.p90 - unfiltered.p10).mean()
