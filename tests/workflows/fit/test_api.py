"""`fit` for one series: causality, scores, reproducibility and input errors."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import fit_ridge, make_noise, make_seasonal_series, make_series_frame, make_task

import swarmcast as sc
from swarmcast.settings.config import validate_settings
from swarmcast.settings.recipes import RECIPES
from swarmcast.training.problems import build_problem
from swarmcast.training.tuning_set import TuningSet

FORECAST_COLUMNS = ["forecast", "p10", "p90"]


@pytest.mark.parametrize(
    "options",
    [
        {"model": "auto", "trials": 4},
        {"model": "lssvr", "strategy": "recursive", "correct_bias": True},
        {"model": "arima-lssvr"},
        {"features": "window", "select": 5, "three_sigma": True, "smooth": 3},
    ],
    ids=str,
)
def test_later_values_change_no_trial_or_earlier_forecast(options):
    frame = make_series_frame(make_seasonal_series(700), x=np.roll(make_seasonal_series(700), -1), k=make_noise(700, 1))
    frame.loc[[500, 597, 598], "y"] = np.nan
    frame.loc[608:609, "x"] = np.nan
    perturbed_frame = frame.copy()
    perturbed_frame.loc[610:, ["y", "x"]] *= -100
    perturbed_frame.loc[613:, "k"] += 50
    options = options | {"horizon": 3, "past": "x", "known": "k", "test_start": frame.time[600]}
    run = fit_ridge(frame, **options)
    perturbed_run = fit_ridge(perturbed_frame, **options)
    assert_allclose(run.backtest[FORECAST_COLUMNS][:33], perturbed_run.backtest[FORECAST_COLUMNS][:33], rtol=1e-9)
    assert_allclose(run.trials.value, perturbed_run.trials.value, rtol=0)


def test_backtest_equals_live_forecast():
    frame = make_series_frame(make_seasonal_series(), x=make_noise(960))
    run = fit_ridge(frame, horizon=5, known="x", model="lssvr", correct_bias=True)
    live_input = frame[:856].assign(y=frame.y[:851])
    expected = run.backtest[run.backtest.origin == frame.time[850]]
    assert_allclose(
        run.backtest_forecaster.predict(live_input)[FORECAST_COLUMNS], expected[FORECAST_COLUMNS], rtol=1e-5
    )


def test_training_labels_precede_their_validation_fold():
    task = make_task(make_series_frame(np.arange(900.0)), horizon=12, validation="sliding")
    problem = build_problem(TuningSet([task], [task.training_data.build_table(task.spec.features)]), task.spec)
    label_rows = problem.loss.actual  # Each value is its own row number.
    for (training_indices, validation_indices), fold in zip(problem.folds, task.folds, strict=True):
        assert fold.training_start <= label_rows[training_indices].min()
        assert label_rows[training_indices].max() < fold.start <= label_rows[validation_indices].min()
        assert label_rows[validation_indices].max() < fold.stop <= task.split_row


def test_filled_and_excluded_values_are_neither_trained_on_nor_scored():
    frame = make_series_frame(make_seasonal_series(), off=np.arange(960) % 50 == 7)
    frame.loc[frame.off, "y"] = 60
    frame.loc[[300, 900], "y"] = np.nan
    run = fit_ridge(frame, exclude="off")
    assert np.isnan(run.task.training_data.labels[[7, 300]]).all()
    assert not np.isnan(run.task.training_data.inputs["y"][300])
    assert run.backtest.set_index("time").actual[frame.time[[807, 900]]].isna().all()


def test_value_flagged_by_cleaning_is_scored():
    frame = make_series_frame(make_seasonal_series())
    frame.loc[900, "y"] = 0
    assert fit_ridge(frame).backtest.set_index("time").actual[frame.time[900]] == 0


def test_run_directory_is_consistent_and_its_config_reproduces_run(tmp_path):
    input_path = tmp_path / "in.csv"
    output_directory = tmp_path / "run"
    make_series_frame(make_seasonal_series()).to_csv(input_path, index=False)
    run = fit_ridge(input_path, horizon="3h", model="lssvr", param={"C": sc.Float(1, 9)}, out=output_directory)
    backtest = pd.read_csv(output_directory / "backtest.csv")
    metrics = json.loads((output_directory / "metrics.json").read_text())
    assert metrics["test"]["mae"] == pytest.approx((backtest.forecast - backtest.actual).abs().mean())
    assert 1 <= metrics["params"]["C"] <= 9

    repeated_run = sc.fit(config=output_directory / "config.toml", jobs=2)
    pd.testing.assert_frame_equal(repeated_run.backtest, run.backtest, check_exact=True)
    pd.testing.assert_frame_equal(sc.load(output_directory).predict(input_path), run.forecast)
    with pytest.raises(sc.InputError, match="`overwrite=True`"):
        fit_ridge(input_path, out=output_directory)


def test_missing_future_rows_are_named_by_fit_and_rejected_by_predict():
    frame = make_series_frame(make_seasonal_series(), x=make_noise(960))
    run = fit_ridge(frame, horizon=2, known="x")
    assert run.forecast is None
    assert "'x' at 2024-02-10T00:00" in run.forecast_needs
    with pytest.raises(sc.InputError, match="'x' at 2024-02-10T01:00"):
        run.predict(frame, future=pd.DataFrame({"time": ["2024-02-10 00:00", "2024-02-10 02:00"], "x": [1, 2]}))


@pytest.mark.parametrize("recipe", RECIPES)
def test_recipe_beats_persistence(recipe):
    run = sc.fit(make_series_frame(make_seasonal_series(600)), "y", recipe=recipe, trials=18, lags=24, jobs=1)
    assert run.metrics["test"]["skill"]["persistence"] > 0.3
    assert f"{run.settings.optimizer}-{run.settings.model}" == recipe


def test_options_override_recipe():
    settings = validate_settings({"target": "y", "recipe": "poa-svr", "param": ["C=3"], "trials": "50"})
    assert settings.param == {"C": "3", "gamma": "1e-3:10:log", "epsilon": 0.01}
    assert settings.trials == 50
    assert validate_settings({"target": "y", "recipe": "poa-svr", "model": "ridge"}).param == {}


def test_warm_start_begins_at_previous_best_params(tmp_path):
    previous_run = fit_ridge(make_series_frame(make_seasonal_series()), trials=8, out=tmp_path / "run")
    run = fit_ridge(make_series_frame(make_seasonal_series(seed=1)), warm_start=tmp_path / "run")
    assert run.trials.alpha[0] == pytest.approx(previous_run.metrics["params"]["alpha"])


def test_oversized_backtest_error_suggests_stride():
    with pytest.raises(sc.InputError, match="`stride=2`"):
        fit_ridge(make_series_frame(make_seasonal_series(40_000)), horizon=2000)


def test_second_metric_gives_pareto_front():
    front = fit_ridge(
        make_series_frame(make_seasonal_series()), metric="rmse", second_metric="max-error", trials=12
    ).metrics["pareto"]
    assert len(front) > 0
    assert (np.diff([point["value"] for point in front]) >= 0).all()
    assert (np.diff([point["second"] for point in front]) < 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known": "temprature"}, "Did you mean 'temperature'"),
        ({"horizon": 100}, "too few"),
        ({"horizon": "90min"}, "not a whole number"),
        ({"horizon": -1}, "`horizon`"),
        ({"horizon": 0}, "`known`"),
        ({"past": "y"}, "is the target"),
        ({"known": "temperature", "past": "Temperature"}, "both `known` and `past`"),
        ({"test_start": "2030-01-01"}, "outside the measurements"),
        ({"test_size": 2}, "`test_size`"),
        ({"trials": "many"}, "`trials`"),
        ({"model": "lsvr"}, "Did you mean 'lssvr'"),
        ({"metric": "mad"}, "no metric 'mad'"),
        ({"param": "alfa=1"}, "Did you mean 'alpha'"),
        ({"param": "alpha=1:x"}, "not a range"),
        ({"param": "alpha=-1"}, "alpha must be above zero"),
        ({"quantiles": "10,90"}, "between 0 and 1"),
        ({"issue_time": "25:00"}, "time of day"),
        ({"capacity": 0.12}, "own units"),
        ({"folds": 200}, r"`folds=\d+` or fewer"),
        ({"horizn": 2}, "Did you mean 'horizon'"),
    ],
    ids=str,
)
def test_invalid_option_is_named_and_writes_no_file(tmp_path, options, message):
    with pytest.raises(sc.InputError, match=message):
        fit_ridge(
            make_series_frame(make_seasonal_series(300), temperature=make_noise(300)), out=tmp_path / "run", **options
        )
    assert not list(tmp_path.iterdir())
