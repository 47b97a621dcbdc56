"""A direction as the target at horizon 0 is as accurate at every angle."""

import numpy as np
import pandas as pd
import pytest
from synthetic_data import copy_through_model_file, fit_ridge, make_noise, make_series_frame

ANGLES = np.radians(270) + np.random.default_rng(0).vonmises(0, 1, 1000)
INPUTS = {
    "direction": {"nwp_direction": np.degrees(ANGLES) % 360},
    "components": {"u": np.sin(ANGLES) * (speed := 8 + make_noise(1000, 1)), "v": np.cos(ANGLES) * speed},
}


def make_direction_frame(inputs, rotation):
    return make_series_frame((np.degrees(ANGLES) + rotation + 3 * make_noise(1000)) % 360, **INPUTS[inputs])


@pytest.mark.parametrize(
    ("inputs", "rotation", "model"),
    [("direction", 0, "ridge"), ("direction", 180, "auto"), ("components", 70, "ridge")],
)
def test_error_is_small_at_every_angle(inputs, rotation, model):
    frame = make_direction_frame(inputs, rotation)
    run = fit_ridge(frame, horizon=0, known=list(INPUTS[inputs]), direction="y", model=model, trials=4)
    assert run.metrics["test"]["max_error"] < 20
    assert run.metrics["validation"]["mae"] < 4
    assert run.trials.value.min() < 6
    assert 0.65 < run.metrics["test"]["coverage"] < 0.92
    forecast = copy_through_model_file(run.forecaster).predict(frame.drop(columns="y"))
    assert np.abs((forecast.forecast - frame.y + 180) % 360 - 180).max() < 20


def test_error_is_small_at_every_angle_in_pool_with_weather():
    frame = make_direction_frame("direction", 20)
    fleet = pd.concat([frame[["time", "y"]].assign(site=site) for site in "ab"])
    run = fit_ridge(fleet, horizon=0, weather=frame.drop(columns="y"), direction="y", id="site", pool=True)
    assert run.metrics["series"]["a"]["test"]["max_error"] < 20
