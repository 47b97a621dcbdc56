"""Derived weather variables, their features and the fitted clear-sky model."""

import numpy as np
import pandas as pd
import pytest
from synthetic_data import make_noise, make_series_frame, make_task
from weather_data import simulate_wind_farm

from swarmcast.features.weather.sun import fit_sun


def derive_variables(**columns):
    weather = make_series_frame(np.zeros(400), **columns).drop(columns="y")
    return make_task(make_series_frame(make_noise(400)), weather=weather, horizon=2).spec.features.weather.variables


@pytest.mark.parametrize(
    ("east", "north"),
    [
        ("u", "v"), ("U100", "V100"), ("10u", "10v"), ("UGRD_80m", "VGRD_80m"), ("纬向风", "经向风"),
        ("wind_u_component_100m", "wind_v_component_100m"), ("eastward_wind", "northward_wind"),
        ("100m_u_component_of_wind", "100m_v_component_of_wind"), ("x_wind_10m", "y_wind_10m"),
    ],
)  # fmt: skip
def test_wind_components_give_speed_and_direction(east, north):
    variables = derive_variables(**{east: make_noise(400, 1), north: make_noise(400, 2)})
    assert sorted(variable.form for variable in variables) == ["cos", "sin", "speed"]


def test_two_heights_give_shear():
    variables = derive_variables(
        wind_speed_10m=3 + np.abs(make_noise(400, 1)), wind_speed_100m=5 + np.abs(make_noise(400, 2))
    )
    shear_columns = [variable.columns for variable in variables if variable.form == "shear"]
    assert shear_columns == [["wind_speed_100m", "wind_speed_10m"]]


def test_features_use_newest_run_available_at_origin():
    power, runs = simulate_wind_farm(600)
    task = make_task(power, weather=runs, issued="issued", horizon=24)
    table = task.training_data.build_table(task.spec.features)
    primary = task.spec.features.weather.variables[0]
    features = table.compute_features(np.array([250]), np.array([10])).exogenous
    speeds = np.hypot(runs.u100, runs.v100).set_axis(pd.MultiIndex.from_frame(runs[["issued", "time"]]))
    newest, previous = (speeds[power.time[issue]] for issue in (240, 228))
    expected = {
        "forecast": newest[power.time[260]],
        "+2 h": newest[power.time[262]],
        "mean of 13 h": newest[power.time[254] : power.time[266]].mean(),
        "run before": previous[power.time[260]],
    }
    actual = {name: primary.standardizer.inverse_transform(features[primary.name, name])[0] for name in expected}
    assert actual == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(("latitude", "longitude"), [(52, 10), (-35, 149), (10, -70)])
def test_solar_geometry_is_recovered_from_cloudy_radiation(latitude, longitude):
    times = pd.date_range("2023-05-01", periods=24 * 90, freq="h")
    # Cooper's declination, with no equation of time.
    declination = np.radians(23.45 * np.sin(2 * np.pi * (284 + times.day_of_year) / 365))
    latitude_radians = np.radians(latitude)
    hour_angle = np.radians(15 * (times.hour - 12) + longitude)
    cos_zenith = np.array(
        np.sin(latitude_radians) * np.sin(declination)
        + np.cos(latitude_radians) * np.cos(declination) * np.cos(hour_angle)
    ).clip(0)
    seconds = times.as_unit("s").asi8
    sun = fit_sun(1000 * cos_zenith**1.15 * np.random.default_rng(0).uniform(0.2, 1, len(times)), seconds)
    assert np.corrcoef(sun.compute_clear_sky(seconds), cos_zenith**1.15)[0, 1] > 0.995
    assert abs(sun.latitude - latitude) <= 8
