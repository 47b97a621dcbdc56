"""The report of a run: its charts, summary and diagnoses."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from markupsafe import escape
from sklearn.neighbors import KNeighborsRegressor

from swarmcast.data import Clock
from swarmcast.errors import render_flags
from swarmcast.forecasting.ensemble.members import Member
from swarmcast.report import charts
from swarmcast.report.page import Section, Table, render_page
from swarmcast.report.run import inputs
from swarmcast.report.run.summary import format_lead_range


def extract_figures(html):
    return json.loads(re.search(r'id="figures">(.*?)</script>', html, re.DOTALL)[1])


def extract_bar_values(figure):
    labels = [annotation["text"].rpartition("  (")[0] for annotation in figure["layout"]["annotations"]]
    return dict(zip(labels, figure["data"][0]["x"], strict=True))


def test_charts_match_forecast_and_backtest(typical_run):
    figures = extract_figures(typical_run.report_html())
    line = next(trace for trace in figures["forecast"]["data"] if trace["name"] == "forecast")
    assert line["y"] == pytest.approx(typical_run.forecast["forecast"].tolist())
    assert line["x"] == [time.isoformat() for time in typical_run.forecast["time"]]
    errors = (
        (typical_run.backtest.forecast - typical_run.backtest.actual).abs().groupby(typical_run.backtest.step).mean()
    )
    assert figures["error_by_step"]["data"][0]["y"] == pytest.approx(errors.tolist())
    backtest_trace = next(trace for trace in figures["backtest"]["data"] if trace["name"] == "forecast")
    assert backtest_trace["y"][:6] == pytest.approx(typical_run.backtest.forecast[:6].tolist())
    assert backtest_trace["x"][0] == typical_run.backtest.time[0].isoformat()


def test_importance_separates_covariate_from_noise(typical_run):
    importances = extract_bar_values(extract_figures(typical_run.report_html())["importance"])
    assert importances["temperature"] > typical_run.metrics["test"]["mae"] > 10 * abs(importances["noise"])


def test_shap_values_are_in_target_units(make_data, fit_ridge):
    frame = make_data().assign(load=lambda frame: 500 * frame.temperature + 50 * frame.noise).drop(columns="time")
    run = fit_ridge(
        frame,
        horizon=0,
        known=["noise", "temperature"],
        model="xgboost",
        optimizer="none",
        param={"n_estimators": 40},
        folds=1,
    )
    shap_values = list(extract_bar_values(extract_figures(run.report_html())["shap"]).items())
    assert shap_values[0][0].startswith("temperature")
    assert shap_values[0][1] == pytest.approx(500 * frame.temperature[-180:].abs().mean(), rel=0.2)


def test_typical_run_has_no_diagnoses(typical_run):
    assert typical_run.diagnoses == typical_run.metrics["diagnoses"] == []
    assert "What to check" not in typical_run.report_html()


@pytest.mark.parametrize(
    ("name", "transform", "options"),
    [
        ("copy_of_target", lambda frame: frame.assign(noise=frame.load / 1000), {"known": ["noise"]}),
        ("trails_last_value", lambda frame: frame.assign(load=frame.noise.cumsum()), {"features": "window", "lags": 2}),
        (
            "worse_than_validation",
            lambda frame: frame.assign(load=frame.load + 20 * frame.noise * (frame.index > 720)),
            {},
        ),
        ("on_bound", lambda frame: frame, {"param": {"alpha": "1:1000:log"}, "trials": 20, "features": "window"}),
        (
            "constant",
            lambda frame: frame,
            {"model": "lssvr", "param": {"gamma": 1e6}, "features": "window", "baseline": "level", "self_check": False},
        ),
    ],
)
def test_diagnosis_appears_in_summary_report_and_metrics(make_data, fit_ridge, tmp_path, name, transform, options):
    run = fit_ridge(transform(make_data()), out=tmp_path, **options)
    (diagnosis,) = [
        item for item in json.loads((tmp_path / "metrics.json").read_text())["diagnoses"] if item["name"] == name
    ]
    assert f"Check: {diagnosis['finding']} {diagnosis['remedy']}" in map(render_flags, run.summary())
    assert escape(render_flags(diagnosis["remedy"])) in (tmp_path / "report.html").read_text(encoding="utf-8")


CONFIGURATIONS = {
    "power curve": ({"target": "power", "horizon": 0, "known": ["noise", "wind"]}, "curve"),
    "one quantile": ({"quantiles": [0.7], "horizon": 2, "gap": 3, "stride": 7}, "forecast"),
    "many quantiles": ({"quantiles": [0.05, 0.25, 0.5, 0.95], "timezone": "Asia/Tokyo"}, "forecast"),
    "a model for each step": ({"horizon": 2, "tune_per_step": True}, "trials_alpha"),
    "recursive": ({"horizon": 3, "strategy": "recursive", "pca": 3, "issue_time": "09:00"}, "importance"),
    "stages": ({"model": "delm", "features": "window", "lags": 4, "trials": 6}, "convergence"),
    "custom estimator": ({"model": KNeighborsRegressor(), "param": {"weights": "uniform,distance"}}, "trials_weights"),
    "front": ({"second_metric": "max-error", "trials": 9}, "pareto"),
    "searched window": ({"features": "window", "lags": "search"}, "trials_lags"),
    "no forecast": ({"known": ["temperature"], "optimizer": "none"}, "backtest"),
}


def assert_chart_matches_run(run, name):
    """Compare the plotted values of the chart `name` with the run's tables."""
    figure = extract_figures(run.report_html())[name]
    traces = figure["data"]
    plotted = {trace["name"]: np.array(trace["y"], float) for trace in traces}
    backtest = run.backtest
    if name == "forecast":
        assert plotted["forecast"] == pytest.approx(run.forecast.forecast.to_numpy())
    elif name == "backtest":
        assert plotted["forecast"] == pytest.approx(backtest.forecast[backtest.origin.isin(select_origins(run))].values)
    elif name == "curve":
        assert plotted["predicted"] == pytest.approx(backtest.forecast.to_numpy())
        assert plotted["measured"] == pytest.approx(backtest.actual.to_numpy())
    elif name == "error_by_step":
        errors = (backtest.forecast - backtest.actual).abs()
        assert plotted["this model"] == pytest.approx(errors.groupby(backtest.step).mean().to_numpy())
    elif name == "importance":
        assert extract_bar_values(figure).keys() == {"lagged load", "calendar"}
        assert extract_bar_values(figure)["lagged load"] > 0
    elif name == "pareto":
        assert plotted["Pareto front"] == pytest.approx([trial["second"] for trial in run.metrics["pareto"]])
    elif name == "convergence":
        assert traces[0]["x"] == list(range(1, len(run.trials) + 1))
        assert traces[0]["y"][-1] == pytest.approx(run.selection.best_searches[0].result.value)
    else:
        result = run.selection.best_searches[0].result
        assert traces[-1]["x"] == pytest.approx([result.params[name.removeprefix("trials_")]])
        assert plotted["best"] == pytest.approx([result.value])


def select_origins(run):
    """Return the origins of non-overlapping forecasts, for a back-test without gaps."""
    return run.backtest.origin.unique()[:: run.backtest.step.max()]


@pytest.mark.parametrize("kind", CONFIGURATIONS)
def test_charts_match_run_for_each_configuration(make_data, fit_ridge, kind):
    options, chart_name = CONFIGURATIONS[kind]
    assert_chart_matches_run(fit_ridge(make_data(500), **options), chart_name)


def test_charts_match_run_for_each_kind_of_series(make_data, fit_ridge):
    curve_options = {"target": "power", "horizon": 0, "known": ["noise", "wind"]}
    with_future_rows = make_data(300).assign(power=lambda frame: frame.power.where(frame.index < 290))
    for frame, options, chart_name in [
        (make_data(120, "MS"), {"horizon": 3}, "error_by_step"),
        (make_data(40, "D"), {}, "backtest"),
        (make_data(300).assign(load=7.0), {"horizon": 3}, "backtest"),
        (make_data(300).drop(columns="time"), {"horizon": 2}, "forecast"),
        (with_future_rows, curve_options, "forecast"),
        (with_future_rows.drop(columns="time"), curve_options, "forecast"),
    ]:
        assert_chart_matches_run(fit_ridge(frame, **options), chart_name)


@pytest.mark.parametrize(
    ("step_seconds", "leads", "expected"),
    [
        (900, (60, 155), "15 to 38.75 h"),
        (600, (1, 6), "10 to 60 min"),
        (600, (1, 1), "10 min"),
        (86_400, (1, 14), "1 to 14 days"),
        (None, (1, 3), "1 to 3 steps"),
        (None, (1, 1), "1 step"),
    ],
)
def test_lead_range_has_one_unit(step_seconds, leads, expected):
    clock = Clock(step=step_seconds * 10**6, has_timestamps=True) if step_seconds else Clock()
    assert format_lead_range(clock, *leads) == expected


def test_baseline_member_has_a_display_name(typical_run):
    members = [Member("baseline", weight=0.93), Member("persistence", weight=0.07)]
    run = replace(typical_run, selection=replace(typical_run.selection, members=members))
    assert "ensemble of 93% linear regression on the target's history, 7% persistence" in str(run)


def test_turbine_errors_are_binned_by_wind_speed(make_data, fit_ridge):
    run = fit_ridge(make_data(), target="power", past=["noise", "wind"])
    assert extract_figures(run.report_html())["error_by_regime"]["layout"]["xaxis"]["title"]["text"] == "wind"


def test_persistence_model_depends_only_on_target(typical_run):
    members = [Member("persistence")]
    tested = replace(
        typical_run.backtest_forecaster, predictor=replace(typical_run.backtest_forecaster.predictor, members=members)
    )
    run = replace(typical_run, backtest_forecaster=tested, selection=replace(typical_run.selection, members=members))
    assert [
        name
        for name, importance in extract_bar_values(inputs.build_importance_section(run).blocks[0].figure).items()
        if importance
    ] == ["lagged load"]
    assert "Model: persistence" in run.report_html()


def test_figures_match_report_and_notebook_view_is_small(typical_run):
    assert typical_run.figures.keys() == extract_figures(typical_run.report_html()).keys()
    assert typical_run.figures["convergence"].data[0].y[-1] == pytest.approx(
        typical_run.selection.best_searches[0].result.value
    )
    html = typical_run._repr_html_()
    assert "<table>" in html
    assert "<script" not in html
    assert len(html) < 10_000


def test_page_without_charts_has_no_script():
    assert "<script" not in render_page("Fleet", ["All well."], [Section("Sites", [Table(["site"], [["<script>"]])])])


def test_downsampling_preserves_extrema_and_gaps():
    x = np.arange(500_000)
    y = np.random.default_rng(0).normal(size=500_000)
    y[[1234, 400_001]] = 50, -60
    y[200_000:210_000] = np.nan
    figure = charts.create_figure(
        [
            charts.create_line_trace("a", x, y),
            charts.create_area_trace("b", x, y - 1, y + 1),
            charts.create_scatter_trace("c", x, y),
        ],
        "",
        "",
    )
    line, interval, _ = figure["data"]
    assert len(json.dumps(figure)) < 200_000
    assert {1234, 400_001} < set(line["x"])
    assert None in line["y"]
    assert {51, -61} < set(interval["y"])
    assert interval["y"].count(None) == 2


def test_report_names_weather_file_without_its_directory(make_data, fit_ridge, tmp_path):
    frame = make_data(500)
    frame[["time", "temperature"]].to_csv(tmp_path / "nwp.csv", index=False)
    run = fit_ridge(frame[["time", "load"]][:-3], weather=tmp_path / "nwp.csv", horizon=3)
    assert "uses 'temperature' from nwp.csv," in str(run)
    assert str(tmp_path) not in run.report_html()
    assert '<td class="text">--weather</td><td class="text">nwp.csv</td>' in run.report_html()
