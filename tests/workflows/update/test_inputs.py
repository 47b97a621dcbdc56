"""`update` trains on a real change of the plant, and never on a faulty input."""

from dataclasses import replace

import numpy as np
import pytest
from operation_data import RIDGE_OPTIONS, WEEK_ROWS, make_ar1_series, make_fleet_frame, make_hourly_frame

import swarmcast as sc
from swarmcast.workflows.update.input_faults import mask_faults
from swarmcast.workflows.update.monitoring_data import UpdateOptions, read_monitoring_data

TRAINING_ROW_COUNT = 6 * WEEK_ROWS
CHANGE_ROW = 7 * WEEK_ROWS
ROW_COUNT = 10 * WEEK_ROWS


def make_wind_farm(seed=0, row_count=ROW_COUNT):
    """Return hourly power, and a forecast of the wind speed."""
    rng = np.random.default_rng(seed)
    speed = np.hypot(5 + 3 * make_ar1_series(row_count, rng), 5 + 3 * make_ar1_series(row_count, rng))
    power = 20 * np.clip((speed - 3) / 10, 0, 1) ** 2 + 0.2 * rng.random(row_count)
    return make_hourly_frame(row_count, power=power, wind_speed=np.abs(speed + 0.4 * rng.normal(size=row_count)))


FARM = make_wind_farm()
FAULTS = {
    "times 100": (lambda speed: 100 * speed, "units"),
    "times 3.6": (lambda speed: 3.6 * speed, "units"),
    "divided by 3.6": (lambda speed: speed / 3.6, "units"),
    "dead": (lambda speed: speed % 0.01, "units"),
    "zone": (lambda speed: np.roll(speed, 3), "time zone"),
    "other site": (lambda speed: make_wind_farm(9, len(speed)).wind_speed, "source"),
}


def change_column(frame, column, change, start=CHANGE_ROW, stop=np.inf):
    is_changed = (frame.index >= start) & (frame.index < stop)
    return frame.assign(**{column: np.where(is_changed, change(frame[column]), frame[column])})


def split_inputs(frame, is_weather=True):
    """Return the keywords that pass the wind speed as weather, or else leave it in the data."""
    if not is_weather:
        return {"data": frame}
    return {"data": frame.drop(columns="wind_speed"), "weather": frame.drop(columns="power")}


def fit_farm(frame, is_weather=True, **options):
    inputs = split_inputs(frame[frame.time < FARM.time[TRAINING_ROW_COUNT]], is_weather)
    known = None if is_weather else "wind_speed"
    return sc.fit(target="power", known=known, **inputs, **RIDGE_OPTIONS | {"trials": 2}, **options).forecaster


@pytest.fixture(scope="module", params=[(6, True), (0, True), (6, False)], ids=["weather", "horizon 0", "covariate"])
def fitted_farm(request):
    horizon, is_weather = request.param
    return fit_farm(FARM, is_weather, horizon=horizon), is_weather


@pytest.mark.parametrize("fault", FAULTS)
def test_update_keeps_model_while_input_is_faulty(fitted_farm, fault):
    model, is_weather = fitted_farm
    change, expected_cause = FAULTS[fault]
    result = sc.update(model, **split_inputs(change_column(FARM, "wind_speed", change), is_weather), jobs=1)
    assert result.decision == "keep"
    assert "wind_speed" in result.reasons[0]
    assert expected_cause in result.reasons[0]


@pytest.mark.parametrize("factor", [0.5, 1.6])
def test_update_replaces_model_after_change_of_capacity(fitted_farm, factor):
    model, is_weather = fitted_farm
    frame = change_column(FARM, "power", lambda power: factor * power, start=TRAINING_ROW_COUNT)
    assert sc.update(model, **split_inputs(frame, is_weather), jobs=1).decision in ("refit", "retune")


@pytest.mark.parametrize("fault", ["times 3.6", "other site"])
def test_past_fault_is_excluded_from_every_later_training(fault):
    frame = make_wind_farm(row_count=18 * WEEK_ROWS)
    model = fit_farm(frame, horizon=0)
    frame = change_column(frame, "wind_speed", FAULTS[fault][0], stop=CHANGE_ROW + WEEK_ROWS)
    data = read_monitoring_data(model, frame[["time", "power"]], make_options(frame))
    later_range = replace(model.metadata.training_range, end=frame.time.iloc[-1].isoformat())
    for champion in (model, replace(model, metadata=replace(model.metadata, training_range=later_range))):
        series, ongoing_fault = mask_faults(replace(data, champion=champion))
        is_masked = np.isnan(series.columns["power"])
        assert ongoing_fault is None
        assert is_masked[CHANGE_ROW : CHANGE_ROW + WEEK_ROWS].all()
        assert is_masked.sum() < 4 * WEEK_ROWS  # A window on each side is removed too.
        assert series.weather.columns["wind_speed"].max() < 20


def make_options(frame):
    return UpdateOptions(period=None, setting_overrides={}, read_overrides={}, weather=frame[["time", "wind_speed"]])


@pytest.mark.parametrize("is_pooled", [True, False])
def test_fleet_is_retuned_without_series_whose_weather_is_faulty(is_pooled):
    sites = {site_id: make_wind_farm(seed) for seed, site_id in enumerate("abc")}
    fleet = fit_farm(make_fleet_frame(sites), horizon=3, id="site", pool=is_pooled)
    sites["a"] = change_column(sites["a"], "wind_speed", FAULTS["divided by 3.6"][0])
    for site_id in "bc":
        sites[site_id] = change_column(sites[site_id], "power", lambda power: 1.6 * power, start=TRAINING_ROW_COUNT)
    result = sc.update(fleet, **split_inputs(make_fleet_frame(sites)), jobs=1)
    assert [result.series[site_id].decision for site_id in "abc"] == ["keep", "retune", "retune"]
    assert result.model["a"].metadata.training_range == fleet["a"].metadata.training_range
    assert "units" in result.series["a"].reasons[0]
