"""The charts of coverage and bias and the summary's bias statement, for a run and for its logged forecasts."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import swarmcast as sc


def extract_traces(result):
    figures = json.loads(re.search(r'id="figures">(.*?)</script>', result.report_html(), re.DOTALL)[1])
    return {name: {trace["name"]: trace for trace in figure["data"]} for name, figure in figures.items()}


@pytest.fixture(scope="module")
def solar_data():
    """Return solar power that is shaded from 14:00 to 17:00 in the test period, with one stray reading at night."""
    rows = np.arange(24 * 80)
    clear_sky = 100 * np.sin(2 * np.pi * (rows - 6) / 24).round(6).clip(0)
    power = clear_sky * np.random.default_rng(0).uniform(0.8, 1, len(rows))
    power[(rows >= 24 * 60) & np.isin(rows % 24, [14, 15, 16])] *= 0.3
    power[-23] = 0.5
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=len(rows), freq="h"), "load": power})


@pytest.fixture(scope="module")
def run(solar_data, fit_ridge):
    return fit_ridge(solar_data, horizon=24, stride=5, test_size=0.25, features="window", baseline="level", lags=24)


@pytest.fixture(scope="module")
def live_scores(run, solar_data, tmp_path_factory):
    log_path = tmp_path_factory.mktemp("log") / "log.csv"
    for origin, rows in run.backtest.groupby("origin"):
        forecast = rows.drop(columns=["origin", "step", "actual"])
        forecast.attrs["issued"] = origin
        sc.log_forecast(run.forecaster, forecast, log_path)
    return sc.score(log_path, solar_data)


@pytest.mark.parametrize(
    ("result_name", "key"),
    [("run", "step"), ("run", "hour"), ("run", "time"), *(("live_scores", key) for key in ("lead", "hour", "day"))],
)
def test_charts_match_pandas(run, request, result_name, key):
    traces = extract_traces(request.getfixturevalue(result_name))
    rows = run.backtest
    groups = rows.step if key in ("step", "lead") else rows.time.dt.hour if key == "hour" else rows.time.dt.date
    covered = rows.actual.between(rows.p10, rows.p90).astype(float).mask((rows.p10 == 0) & (rows.p90 == 0))
    expected_coverage = 100 * covered.groupby(groups).mean().to_numpy()
    coverage = np.array(traces[f"coverage_by_{key}"]["coverage"]["y"], float)
    assert coverage == pytest.approx(expected_coverage, nan_ok=True)
    assert traces[f"coverage_by_{key}"]["nominal 80%"]["y"] == [80, 80]
    expected_bias = (rows.forecast - rows.actual).groupby(groups).mean().to_numpy()
    assert traces[f"error_by_{key}"]["bias"]["y"] == pytest.approx(expected_bias, abs=1e-3)
    if key == "hour":
        assert np.isnan(coverage[:6]).all()


def test_summaries_name_the_biased_hours(run, live_scores):
    for result in (run, live_scores):
        assert any(re.match(r"Bias: in the hours 14:00-17:00, the forecast is too high", s) for s in result.summary())


def test_unbiased_run_has_no_bias_statement(typical_run):
    assert not any(sentence.startswith("Bias") for sentence in typical_run.summary())


def test_run_without_interval_has_no_coverage_chart(make_data, fit_ridge):
    names = fit_ridge(make_data(500), horizon=2, quantiles=[0.7]).figures.keys()
    assert {name for name in names if "_by_" in name} == {
        f"error_by_{key}" for key in ("time", "step", "hour", "regime")
    }
