"""Changes in the weather feed that no measurement shows yet, and the intervals of old runs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from synthetic_data import copy_through_model_file, fit_ridge
from weather_data import HOUR, simulate_solar_plant, simulate_wind_farm

POWER, RUNS = simulate_wind_farm(1500)
CHANGE_TIME = POWER.time[1200]
VALUE_COLUMNS = ["forecast", "p10", "p90"]


@pytest.fixture(scope="module")
def model():
    return fit_ridge(POWER[:1000], weather=RUNS, issued="issued", horizon=6).forecaster


def scale_runs(factor, is_changed=RUNS.issued >= CHANGE_TIME):
    return RUNS.assign(**{name: RUNS[name] * np.where(is_changed, factor, 1) for name in ("u100", "v100")})


def get_warning(model, runs, at):
    return " ".join(model.predict(POWER, weather=runs, at=at).get("warning", []))


def test_unchanged_runs_have_no_warning(model):
    assert not any("recent run" in get_warning(model, RUNS, at) for at in POWER.time[1008:1440:36])


@pytest.mark.parametrize("factor", [1 / 3.6, 1.944, 3.6, 1000])
def test_new_units_are_flagged_from_first_run_until_hindcast_has_residuals(model, factor):
    runs = scale_runs(factor)
    assert get_warning(model, runs, CHANGE_TIME - HOUR) == ""
    for hours in (0, 36, 84):
        warning = get_warning(model, runs, CHANGE_TIME + hours * HOUR)
        assert warning.startswith("Naive fallback")
        assert "speed of u100 and v100" in warning
        assert "times that of the earlier runs: check its units" in warning
    assert "recent run" not in get_warning(model, runs, CHANGE_TIME + 96 * HOUR)


def test_alert_ends_two_runs_after_feed_is_restored(model):
    runs = scale_runs(3.6, RUNS.issued == CHANGE_TIME)
    is_flagged = ["recent run" in get_warning(model, runs, CHANGE_TIME + hours * HOUR) for hours in (0, 12, 24, 36)]
    assert is_flagged == [True, True, True, False]


def test_time_shift_is_named(model):
    runs = RUNS.assign(time=RUNS.time.mask(RUNS.issued >= CHANGE_TIME, RUNS.time - 8 * HOUR))
    assert "shifted by -8 h from the earlier runs" in get_warning(model, runs[runs.time > runs.issued], CHANGE_TIME)


def test_other_site_is_named(model):
    change_time = POWER.time[1224]
    runs = scale_runs(-1, RUNS.issued >= change_time)  # The same speed, from the opposite direction.
    assert "check its site and source" in get_warning(model, runs, change_time)


def test_change_in_neighbours_feed_names_neighbour():
    rng = np.random.default_rng(0)
    power = pd.concat(POWER.assign(id=name) for name in "ab")
    runs = pd.concat(RUNS.assign(id=name, u100=RUNS.u100 + rng.normal(0, 0.3, len(RUNS))) for name in "ab")
    options = {"id": "id", "issued": "issued", "horizon": 6, "stride": 5, "pool": True}
    fleet = fit_ridge(power[power.time < POWER.time[700]], weather=runs, **options).forecaster
    runs.loc[(runs.id == "b") & (runs.issued >= CHANGE_TIME), ["u100", "v100"]] /= 3.6
    forecast = fleet.predict(power, weather=runs, at=CHANGE_TIME)
    assert forecast.warning[forecast.id == "a"].str.contains("the weather of 'b' is 0.2").all()


def test_kelvin_is_named_as_offset():
    runs = RUNS[["issued", "time"]].assign(temperature=RUNS.u100)
    load = POWER.assign(y=POWER.time.map(runs.groupby("time").temperature.last()) + 50 + POWER.y / 10)
    model = fit_ridge(load[:1000], weather=runs, issued="issued", horizon=6).forecaster
    runs["temperature"] += 273.15 * (runs.issued >= CHANGE_TIME)
    assert "differs by +273" in model.predict(load, weather=runs, at=CHANGE_TIME).warning[0]


def test_model_without_self_check_only_warns(model):
    model = replace(model, short_history_weight=None)
    forecast = model.predict(POWER, weather=scale_runs(1 / 3.6), at=CHANGE_TIME)
    assert forecast.warning.str.startswith("in a recent run").all()


def test_backtest_flags_same_rows_as_live_forecast():
    runs = scale_runs(1 / 3.6, RUNS.issued >= POWER.time[900])
    run = fit_ridge(POWER[:1000], weather=runs, issued="issued", horizon=6)
    for origin in POWER.time[[899, 900, 950]]:
        forecast = run.backtest_forecaster.predict(POWER, weather=runs, at=origin)
        expected = run.backtest.loc[run.backtest.origin == origin, VALUE_COLUMNS]
        np.testing.assert_allclose(forecast[VALUE_COLUMNS], expected, atol=1e-2)


@pytest.mark.parametrize(
    ("factor", "shift_hours", "expected_warning"), [(0.001, 0, "check its units"), (1, 3, "check its time zone")]
)
def test_radiation_without_runs_is_checked_against_sun(factor, shift_hours, expected_warning):
    power, weather = simulate_solar_plant()
    weather = weather.assign(ssrd=weather.ssrd.diff().clip(lower=0).fillna(0)).rename(columns={"ssrd": "ghi"})
    model = fit_ridge(power[:1000], weather=weather, horizon=24).forecaster
    assert "warning" not in model.predict(power[:1104], weather=weather)
    changed = weather.ghi.mask(weather.index >= 1104, factor * weather.ghi.shift(shift_hours))
    assert expected_warning in model.predict(power[:1104], weather=weather.assign(ghi=changed)).warning[12]


def test_interval_at_horizon_0_widens_with_lead():
    rng = np.random.default_rng(0)
    leads = (RUNS.time - RUNS.issued) / HOUR
    runs = RUNS.assign(u100=RUNS.u100 + rng.normal(0, leads / 15))
    model = copy_through_model_file(fit_ridge(POWER[:1000], weather=runs, issued="issued", horizon=0).forecaster)

    def compute_long_lead_coverage(model):
        forecasts = [model.predict(weather=runs[runs.issued == time])[24:] for time in POWER.time[1008:1440:24]]
        rows = pd.concat(forecasts).merge(POWER)
        return rows.y.between(rows.p10, rows.p90).mean()

    assert 0.65 < compute_long_lead_coverage(model) < 0.92
    assert compute_long_lead_coverage(replace(model, short_history_weight=None)) < 0.55
