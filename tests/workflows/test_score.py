"""The forecast log and `score`, compared with the back-test and with independently computed scores."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from operation_data import (
    RIDGE_OPTIONS,
    WEEK_ROWS,
    make_ar1_series,
    make_fleet_frame,
    make_hourly_frame,
    make_load_frame,
)
from typer.testing import CliRunner

import swarmcast as sc
from swarmcast.cli.app import app
from swarmcast.storage.forecast_log import log_forecast
from swarmcast.workflows.score import score

ROWS = 5 * WEEK_ROWS


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def issue_forecast(model, data, last_time, log_path):
    forecast = model.predict(data[data.time <= last_time])
    log_forecast(model, forecast, log_path)
    return forecast


def log_backtest(run, log_path):
    for origin, rows in run.backtest.groupby("origin"):
        forecast = rows.drop(columns=["origin", "step", "actual"])
        forecast.attrs["issued"] = origin
        log_forecast(run.forecaster, forecast, log_path)


@pytest.fixture(scope="module")
def load():
    frame = make_load_frame(ROWS)[["time", "load"]]
    frame.loc[ROWS - 49, "load"] = 90_000  # a spike at an origin, which the naive forecasts must not repeat
    frame.loc[ROWS - 40 : ROWS - 38, "load"] = np.nan
    return frame


@pytest.fixture(scope="module")
def run(load):
    return sc.fit(load, "load", horizon=24, issue_time="23:00", capacity=2000, **RIDGE_OPTIONS)


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "log.csv"


def make_solar_case():
    hours = np.arange(ROWS)
    clouds = 3 + make_ar1_series(ROWS, np.random.default_rng(0)).clip(-2, 2)
    frame = make_hourly_frame(
        ROWS, load=clouds * np.sin(2 * np.pi * (hours - 6) / 24).round(6).clip(0), out=hours % 50 == 0
    )
    frame["time"] = pd.date_range("2024-09-25", periods=ROWS, freq="h", tz="Europe/Berlin")
    return frame, {"capacity": 5, "exclude": "out", "quantiles": [0.05, 0.5, 0.95]}


def make_direction_case():
    return make_hourly_frame(ROWS, load=40 * make_ar1_series(ROWS, np.random.default_rng(0)) % 360), {
        "direction": ["load"]
    }


def make_case_without_timestamps():
    return make_load_frame(ROWS)[["load"]], {}


@pytest.mark.parametrize("case", [None, make_solar_case, make_direction_case, make_case_without_timestamps])
def test_logged_backtest_reproduces_backtest_scores(case, run, load, log_path):
    if case:
        load, options = case()
        run = sc.fit(load, "load", horizon=12, stride=13, **options, **RIDGE_OPTIONS)
    log_backtest(run, log_path)
    scores = score(log_path, load).metrics
    for name, expected in run.metrics["test"].items():
        assert scores[name] == (expected if isinstance(expected, str | None) else pytest.approx(expected, 1e-5)), name
    for name, expected in run.metrics["baselines"].items():
        assert scores["baselines"][name] == pytest.approx(expected)
    for name, expected in run.metrics.get("grid", {}).items():
        assert scores["grid"][name] == (expected and pytest.approx(expected, 1e-5)), name
    assert not scores["above_backtest"]


def test_scores_by_day_and_lead_match_pandas(run, load, log_path):
    log_backtest(run, log_path)
    scores = score(log_path, load)
    rows = run.backtest.dropna()
    error = rows.forecast - rows.actual
    np.testing.assert_allclose(scores.by_lead.mae, error.abs().groupby(rows.step).mean())
    np.testing.assert_allclose(scores.by_day.bias, error.groupby(rows.time.dt.date).mean())
    assert list(scores.by_lead.lead) == list(range(1, 25))
    assert scores.by_day.day.iloc[-1] == "2024-02-04"


def test_interval_ending_at_midnight_counts_for_previous_day(load, log_path):
    model = sc.fit(load[:600], "load", horizon=24, stamps="end", **RIDGE_OPTIONS).forecaster
    issue_forecast(model, load, load.time[600], log_path)
    assert score(log_path, load).by_day[["day", "points"]].to_numpy().tolist() == [["2024-01-26", 24]]


def test_unmeasured_and_blank_values_are_counted(run, load, log_path):
    forecast = run.predict(load[:600])
    forecast.loc[:1, ["forecast", "p10", "p90"]] = np.nan
    log_forecast(run.forecaster, forecast.assign(warning='frozen, "really"\nfrozen'), log_path)
    scores = score(log_path, load[:610]).metrics
    assert [scores[name] for name in ("points", "blank", "not_measured", "flagged")] == [8, 2, 14, 8]
    empty_scores = score(log_path, load[:600], out=log_path.parent)
    assert empty_scores.to_json()["mae"] is None
    assert "can be scored yet" in empty_scores.summary()[0]
    scores_without_history = score(log_path, load[600:]).metrics
    assert scores_without_history["points"] == 22
    assert scores_without_history["skill"] == {}


def test_latest_forecast_counts_and_quantile_levels_may_differ(run, load, log_path):
    first = issue_forecast(run.forecaster, load, load.time[599], log_path)
    log_forecast(run.forecaster, revised := first.assign(forecast=first.forecast + 50, p10=0.0, p90=1e6), log_path)
    other = (
        run.predict(load[:624]).rename(columns={"p10": "p2.5", "p90": "p97.5"}).assign(**{"p97.5": 1.0, "p2.5": 0.0})
    )
    log_forecast(run.forecaster, other, log_path)
    scores = score(log_path, load).metrics
    assert scores["mae"] == pytest.approx(np.abs(np.r_[revised.forecast, other.forecast] - load.load[600:648]).mean())
    assert (scores["forecasts"], scores["coverage"], scores["nominal_coverage"]) == (2, 0.5, 0.875)
    assert len(pd.read_csv(log_path)) == 72


def test_truncated_log_loses_only_incomplete_rows(run, load, log_path):
    issue_forecast(run.forecaster, load, load.time[599], log_path)
    start = log_path.stat().st_size
    third = run.predict(load[:648])
    issue_forecast(run.forecaster, load, load.time[623], log_path)
    content = log_path.read_bytes()
    lengths = [start - 1, content.index(b"\n", start), content.rindex(b',"{"') + 1, len(content) - 2, len(content) - 1]
    for length in [*lengths, *np.random.default_rng(0).integers(start, len(content) - 1, 6)]:
        log_path.write_bytes(content[:length])
        before = (
            content[: length + 1].count(b"\n") - 1 + content[:length].endswith(b"Z,")
        )  # Only the model cell is truncated.
        assert score(log_path, load).metrics["points"] == before
        log_forecast(run.forecaster, third, log_path)
        assert score(log_path, load).metrics["points"] == before + 24


def test_concurrent_appends_lose_no_rows(run, load, log_path):
    forecasts = [run.predict(load[:stop]) for stop in range(240, 432, 24)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda forecast: log_forecast(run.forecaster, forecast, log_path), forecasts))
    assert score(log_path, load).metrics["points"] == len(pd.read_csv(log_path)) == 8 * 24


def test_increased_error_is_reported(run, load, log_path):
    for stop in range(240, 480, 24):
        issue_forecast(run.forecaster, load, load.time[stop - 1], log_path)
    assert score(log_path, load).metrics["above_backtest"] is False
    degraded_scores = score(log_path, load.assign(load=load.load + 4 * run.metrics["test"]["mae"]))
    assert degraded_scores.metrics["above_backtest"]
    assert "clearly above" in degraded_scores.summary()[-1]


def test_finer_measurements_are_resampled(run, load, log_path):
    issue_forecast(run.forecaster, load, load.time[599], log_path)
    finer = load[:700].set_index("time").resample("15min").ffill().rename(columns={"load": "MW"})
    with pytest.raises(sc.InputError, match=r"--step|`step"):
        score(log_path, finer, "MW")
    assert score(log_path, finer, "MW", step="1h").metrics["mae"] == pytest.approx(score(log_path, load).metrics["mae"])


def test_horizon_0_scores_latest_predictions(log_path):
    data = make_load_frame(ROWS)
    model = sc.fit(data[:600], "load", horizon=0, known=["temperature"], **RIDGE_OPTIONS).forecaster
    log_forecast(model, model.predict(data[600:700].assign(temperature=15.0)), log_path)
    log_forecast(model, forecast := model.predict(data[600:].drop(columns="load")), log_path)
    scores = score(log_path, data).metrics
    assert scores["mae"] == pytest.approx(np.abs(forecast.forecast - data.load[600:].to_numpy()).mean())
    assert scores["best_baseline"] == "mean"


def test_fleet_and_total_are_scored(run, load, log_path):
    sites = {"=a": load[:700], "007": load[30:700].assign(load=load.load + 100)}
    fleet = replace(
        sc.fit(make_fleet_frame({"x": load[:200]}), "load", id="site", **RIDGE_OPTIONS).forecaster, forecasters={}
    )
    fleet.forecasters.update(dict.fromkeys(sites, run.forecaster))
    site_forecasts = fleet.predict(
        make_fleet_frame({name: frame[frame.time <= load.time[599]] for name, frame in sites.items()})
    )
    total = site_forecasts.groupby("time", as_index=False).sum(numeric_only=True).assign(id="total")
    forecast = pd.concat([site_forecasts, total])
    forecast.attrs["issued"] = dict.fromkeys([*sites, "total"], load.time[599])
    log_forecast(fleet, forecast, log_path)
    scores = score(log_path, make_fleet_frame(sites), out=log_path.with_suffix(".html"))
    actual = load.load[600:624].to_numpy()
    assert scores.metrics["mae"] == pytest.approx(np.abs(site_forecasts.forecast - np.r_[actual, actual + 100]).mean())
    assert scores.series["total"].metrics["mae"] == pytest.approx(np.abs(total.forecast - 2 * actual - 100).mean())
    assert list(scores.to_json()["series"]) == ["=a", "007", "total"]
    partial = score(log_path, make_fleet_frame({"=a": load}))
    assert list(partial.failures) == ["007", "total"]
    assert partial.metrics["not_measured"] == 24
    with pytest.raises(sc.InputError, match="log of a fleet"):
        issue_forecast(run.forecaster, load, load.time[599], log_path)


def test_commands_score_log_and_reject_invalid_paths(run, load, log_path, tmp_path):
    sc.save(run.forecaster, model := tmp_path / "m.swarmcast")
    load[:600].to_csv(recent := tmp_path / "recent.csv", index=False)
    load.to_csv(data := tmp_path / "load.csv", index=False)
    assert invoke_cli("predict", model, recent, "--log", log_path, "--out", tmp_path / "a.xlsx").exit_code == 0
    assert json.loads(invoke_cli("score", log_path, data, "--target", "load", "--json").stdout)["points"] == 24
    for _ in range(2):
        assert "accuracy rate" in invoke_cli("score", log_path, data, "--out", tmp_path / "s.html").stdout
    assert "error_by_lead" in (tmp_path / "s.html").read_text(encoding="utf-8")
    (tmp_path / "run.html").write_text(run.report_html(), encoding="utf-8")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    invalid_arguments = {
        "not a log": ("predict", model, recent, "--log", data),
        "not an earlier forecast": ("predict", model, recent, "--out", log_path),
        "one of the inputs": ("predict", model, recent, "--weather", tmp_path / "a.xlsx", "--out", tmp_path / "a.xlsx"),
        "no known format": ("predict", tmp_path / "absent", recent, "--out", tmp_path / "a.xls"),
        "different names": ("predict", model, recent, "--out", tmp_path / "b.csv", "--log", tmp_path / "b.csv"),
        "Give the log first": ("score", data, log_path),
        "not an earlier report": ("score", log_path, data, "--out", tmp_path / "run.html"),
    }
    for message, arguments in invalid_arguments.items():
        with pytest.raises(sc.InputError, match=message):
            invoke_cli(*arguments)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
