"""Forecasts from weather runs: causality, fallbacks and use by the other commands."""

import numpy as np
import pandas as pd
import pytest
from synthetic_data import copy_through_model_file, fit_ridge
from weather_data import HOUR, simulate_solar_plant, simulate_wind_farm

import swarmcast as sc

POWER, RUNS = simulate_wind_farm()
VALUE_COLUMNS = ["forecast", "p10", "p90"]
OPTIONS = {"weather": RUNS, "issued": "issued", "horizon": 24}


@pytest.fixture(scope="module")
def run():
    return fit_ridge(POWER[:1000], **OPTIONS)


@pytest.mark.parametrize(
    "options",
    [
        *({"model": model} for model in ("auto", "lssvr", "svr", "xgboost", "delm", "mlp", "ridge", "arima-lssvr")),
        *({"strategy": strategy} for strategy in ("recursive", "hybrid")),
        {"recipe": "boa-lssvr", "model": "lssvr", "population": 3, "folds": 2, "validation_size": 0.4},
        {"tune_per_step": True},
        {"correct_bias": True},
        {"horizon": 0},
    ],
    ids=str,
)
def test_run_that_has_not_arrived_does_not_affect_forecast(options):
    options = OPTIONS | {"horizon": 4, "weather_delay": "2h", "max_pairs": 600, "trials": 4} | options
    model = fit_ridge(POWER[:400], **options).forecaster
    rng = np.random.default_rng(0)
    for origin in rng.integers(700, 1100, 3):
        at = POWER.time[origin]
        is_unavailable = RUNS.issued + 2 * HOUR > at
        changed = RUNS.assign(u100=RUNS.u100 + is_unavailable * rng.normal(0, 5, len(RUNS)))
        expected, forecast = (model.predict(POWER, weather=runs, at=at) for runs in (RUNS, changed))
        pd.testing.assert_frame_equal(expected, forecast, check_exact=True)
        assert not expected.equals(model.predict(POWER, weather=RUNS.assign(u100=RUNS.u100 + 1), at=at))


def test_later_runs_do_not_affect_tuning_or_backtest(run):
    cutoff = POWER.time[900]
    changed = fit_ridge(POWER[:1000], **OPTIONS | {"weather": RUNS.assign(v100=RUNS.v100 + 4 * (RUNS.issued > cutoff))})
    is_before_cutoff = run.backtest.origin <= cutoff
    pd.testing.assert_frame_equal(run.backtest[is_before_cutoff], changed.backtest[is_before_cutoff])
    assert not np.allclose(run.backtest.forecast, changed.backtest.forecast)


def test_stored_model_reproduces_backtest(run):
    model = copy_through_model_file(run.backtest_forecaster)
    for origin in POWER.time[[828, 905, 971]]:
        live_forecast = model.predict(POWER[POWER.time <= origin], weather=RUNS[RUNS.issued <= origin])
        np.testing.assert_allclose(
            live_forecast[VALUE_COLUMNS], run.backtest.loc[run.backtest.origin == origin, VALUE_COLUMNS], atol=1e-2
        )


def test_metrics_report_gain_from_weather(run):
    assert run.metrics["test"]["mae"] < 0.4 * run.metrics["test_without_known"]["mae"]
    assert "100 runs, issued every 12 h" in " ".join(run.summary())
    assert {"power_curve", "weather_gain", "error_by_step"} <= run.figures.keys()


def test_weather_only_fallback_covers_target_outage(run):
    forecasts = pd.concat(run.predict(POWER[:1000], weather=RUNS, at=at) for at in POWER.time[1032:1176:12])
    actual = POWER.set_index("time").y[forecasts.time].to_numpy()
    assert forecasts.warning.str.startswith("From the weather alone: y has not been measured since").all()
    assert np.abs(forecasts.forecast - actual).mean() < 1.5 * run.metrics["test"]["mae"]
    assert 0.7 < np.mean((forecasts.p10 <= actual) & (actual <= forecasts.p90)) < 0.95


def test_storm_beyond_training_range_is_flagged_on_its_rows(run):
    is_stormy = RUNS.time.between(POWER.time[1010], POWER.time[1014])
    forecast = run.predict(POWER[:1000], weather=RUNS.assign(u100=RUNS.u100.mask(is_stormy, 30)))
    flagged = forecast[forecast.warning != ""]
    assert flagged.time.tolist() == POWER.time[1010:1015].tolist()
    assert flagged.warning.str.contains("cut out").all()
    assert (flagged.p10 < 1).all()


@pytest.mark.parametrize(
    ("transform", "expected_warning"),
    [
        (lambda runs: runs[runs.issued == POWER.time[996]], "lacks the past week"),
        (lambda runs: runs.assign(u100=runs.u100 * 100), "check its units"),
        (
            lambda runs: runs.assign(**{c: runs[c].mask(runs.time > POWER.time[1012], 0) for c in ("u100", "v100")}),
            "padded",
        ),
    ],
)
def test_weather_that_differs_from_training_is_flagged(run, transform, expected_warning):
    assert expected_warning in run.predict(POWER[:1000], weather=transform(RUNS)).warning.iloc[-1]


def test_missing_or_short_weather_is_rejected(run, tmp_path):
    RUNS[RUNS.issued <= POWER.time[960]].to_csv(tmp_path / "nwp.csv", index=False)
    with pytest.raises(sc.InputError, match=rf"nwp.csv has no forecast for {POWER.time[1009].isoformat()}"):
        run.predict(POWER[:1000], weather=tmp_path / "nwp.csv")
    with pytest.raises(sc.InputError, match="fitted with `weather`"):
        run.predict(POWER[:1000])
    with pytest.raises(sc.InputError, match="no column 'v100'"):
        run.predict(POWER[:1000], weather=RUNS.drop(columns="v100"))


def test_99_quantiles_are_ordered_bounded_and_calibrated():
    levels = np.arange(1, 100) / 100
    backtest = fit_ridge(POWER, **OPTIONS, quantiles=levels, capacity=101).backtest
    quantiles = backtest.filter(regex="^p").to_numpy()
    assert (np.diff(quantiles) >= 0).all()
    assert quantiles.min() >= 0
    assert quantiles.max() <= 101
    assert np.abs((backtest.actual.to_numpy()[:, None] <= quantiles).mean(axis=0) - levels).max() < 0.12


def test_solar_power_at_horizon_0_needs_only_weather():
    power, weather = simulate_solar_plant()
    forecast = fit_ridge(power[:1000], weather=weather, horizon=0).predict(weather=weather)[1000:1199]
    actual = power.set_index("time").y[forecast.time].to_numpy()
    assert np.abs(forecast.forecast - actual).mean() < 0.6
    assert "warning" not in forecast
    assert (forecast.p90[actual == 0] == 0).all()


def test_weather_without_runs_may_end_with_horizon():
    power, weather = simulate_solar_plant()
    model = fit_ridge(power[:1000], weather=weather, horizon=6).forecaster
    full_forecast, truncated_forecast = (model.predict(power[:1111], weather=weather[:stop]) for stop in (None, 1117))
    pd.testing.assert_frame_equal(full_forecast, truncated_forecast)


def test_fleet_uses_weather_of_each_series_in_fit_predict_and_update():
    sites = {name: simulate_wind_farm(900, seed) for seed, name in enumerate("ab")}
    power, runs = (pd.concat(site[index].assign(id=name) for name, site in sites.items()) for index in (0, 1))
    fleet = fit_ridge(power[power.time < POWER.time[700]], **OPTIONS | {"weather": runs}, id="id")
    single_run = fit_ridge(sites["b"][0][:700], **OPTIONS | {"weather": sites["b"][1]})
    forecast = fleet.predict(power, weather=runs)
    np.testing.assert_allclose(
        forecast[forecast.id == "b"][VALUE_COLUMNS],
        single_run.predict(sites["b"][0], weather=sites["b"][1])[VALUE_COLUMNS],
        rtol=1e-5,  # The features have single precision.
    )
    outcome = sc.update(fleet.forecaster, power, weather=runs, refit_every="1d", jobs=1)
    assert all("due for a refit" in series_outcome.reasons[1] for series_outcome in outcome.series.values())
    assert len(outcome.series) == 2


def test_inspect_describes_runs_and_suggests_valid_options():
    inspection = sc.inspect(POWER, weather=RUNS[RUNS.issued != POWER.time[120]], issued="issued")
    assert [inspection["weather"][key] for key in ("runs", "missing_runs", "lead_hours")] == [99, 1, [1, 48]]
    assert "--weather FILE --issued issued" in inspection["command"]
    assert len(sc.fit(POWER, **inspection["options"], model="ridge", trials=2, max_pairs=1000, jobs=1).forecast) == 24


def test_compare_uses_weather():
    runs = sc.compare(POWER[:600], "y", **OPTIONS, model="ridge", seeds=1, trials=2, max_pairs=1000, jobs=1).runs
    assert runs.mae[runs.model == "ridge"].max() < 0.4 * runs.mae[runs.model == "persistence"].min()
