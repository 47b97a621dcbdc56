"""Back-tests with periodic refits and retunes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from operation_data import RIDGE_OPTIONS, make_load_frame

import swarmcast as sc
from swarmcast.training import rolling
from swarmcast.training.train import train_forecasters

FRAME = make_load_frame(1100, change_row=650)
OPTIONS = {"target": "load", "horizon": 3, "known": "temperature", "test_start": FRAME.time[600], **RIDGE_OPTIONS}
ROLLING_OPTIONS = {"refit_every": "4d", "retune_every": 240, "train_window": "10d"}


@pytest.fixture(scope="module")
def run():
    return sc.fit(FRAME, **OPTIONS, **ROLLING_OPTIONS)


def test_rolling_backtest_also_scores_static_model(run):
    static_run = sc.fit(FRAME, **OPTIONS, train_window="10d")
    assert run.metrics["test_without_updating"]["mae"] == static_run.metrics["test"]["mae"]
    assert run.metrics["test"]["mae"] < 0.8 * static_run.metrics["test"]["mae"]
    is_unchanged = (run.backtest.forecast == static_run.backtest.forecast).groupby(run.backtest.origin).all()
    assert is_unchanged.index[is_unchanged].tolist() == FRAME.time[599 : 599 + 96].tolist()


@pytest.mark.parametrize("update_row", [696, 840], ids=["refit", "retune"])
def test_forecast_does_not_depend_on_later_rows(run, update_row):
    perturbed_frame = FRAME.copy()
    perturbed_frame.loc[update_row:, "load"] *= 1.5
    perturbed_frame.loc[update_row + 3 :, "temperature"] += 9
    perturbed_run = sc.fit(perturbed_frame, **OPTIONS, **ROLLING_OPTIONS)
    original, perturbed = (
        backtest[backtest.origin < FRAME.time[update_row]].drop(columns="actual")
        for backtest in (run.backtest, perturbed_run.backtest)
    )
    pd.testing.assert_frame_equal(original, perturbed, rtol=1e-6)


def test_row_is_predicted_before_it_is_trained_on_at_horizon_0():
    options = OPTIONS | {"horizon": 0, "refit_every": 20, "clean": False}
    perturbed_frame = FRAME[:660].copy()
    perturbed_frame.loc[620:, "load"] += 5000
    original, perturbed = (sc.fit(frame, **options).backtest.forecast for frame in (FRAME[:660], perturbed_frame))
    assert np.flatnonzero(original != perturbed)[0] == 40


def test_models_are_trained_on_train_window(run):
    assert run.forecaster.metadata.training_range.start == FRAME.time[1100 - 240].isoformat()
    assert run.backtest_forecaster.metadata.training_range.row_count == 240


@pytest.mark.parametrize(("name", "value"), [("refit_every", 0), ("retune_every", "often"), ("train_window", 10)])
def test_invalid_schedule_is_rejected(name, value):
    with pytest.raises(sc.InputError, match=f"`{name}`"):
        sc.fit(FRAME, **OPTIONS, **{name: value})


def test_refitted_model_forecasts_as_it_would_live(monkeypatch):
    frame = make_load_frame(1100).assign(outage=0)
    frame.loc[930:990, ["load", "outage"]] += [-150, 1]
    forecasters = []

    def record_forecasters(*arguments):
        forecasters.extend(train_forecasters(*arguments))
        return forecasters

    monkeypatch.setattr(rolling, "train_forecasters", record_forecasters)
    backtest = sc.fit(frame, **OPTIONS, refit_every=300, exclude="outage").backtest
    live_model = replace(forecasters[0], metadata=replace(forecasters[0].metadata, settings={"exclude": "outage"}))
    for origin in frame.time[[905, 1020, 1090]]:
        columns = ["forecast", "p10", "p90"]
        expected = backtest.loc[backtest.origin == origin, columns]
        np.testing.assert_allclose(live_model.predict(frame, at=origin)[columns], expected, rtol=1e-5)
