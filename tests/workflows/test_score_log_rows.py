"""Which rows of a forecast log count, and that no row depends on the order of the rows or on unrelated ones."""

import csv

import numpy as np
import pandas as pd
import pytest
from operation_data import RIDGE_OPTIONS, make_fleet_frame, make_load_frame
from typer.testing import CliRunner

import swarmcast as sc
from swarmcast.cli.app import app
from swarmcast.storage import forecast_log

LOAD = make_load_frame(1100)
TRAINING = LOAD[:600]
ISSUE_TIMES = ["2024-02-11 09:00", "2024-02-12 09:00", "2024-02-13 09:00"]


@pytest.fixture(scope="module")
def schedule():
    return sc.fit(TRAINING, "load", day_ahead="09:00", capacity=2000, **RIDGE_OPTIONS).forecaster


@pytest.fixture(scope="module")
def intraday():
    return sc.fit(TRAINING, "load", horizon=20, **RIDGE_OPTIONS).forecaster


@pytest.fixture(scope="module")
def horizon_zero():
    return sc.fit(TRAINING, "load", horizon=0, known="temperature", **RIDGE_OPTIONS).forecaster


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "log.csv"


def log_at(model, issue_time, log_path, data=LOAD):
    sc.log_forecast(model, forecast := model.predict(data, at=issue_time), log_path)
    return forecast


def read_cells(log_path):
    return pd.read_csv(log_path, dtype=str)


def compute_mae(rows):
    actual = LOAD.set_index("time").load[pd.to_datetime(rows.time)].to_numpy()
    return np.abs(rows.forecast.astype(float) - actual).mean()


@pytest.fixture
def mixed_log(schedule, intraday, log_path):
    """The first forecast is replaced within a second. The two models share issue times, and some forecast times."""
    log_at(schedule, ISSUE_TIMES[0], log_path, LOAD.assign(load=LOAD.load + 90))
    for issue_time in ISSUE_TIMES:
        log_at(schedule, issue_time, log_path)
        log_at(intraday, issue_time, log_path)
    return read_cells(log_path)


def test_shuffling_the_rows_changes_no_score(mixed_log, log_path):
    expected = sc.score(log_path, LOAD).to_json()
    assert (expected["points"], expected["mae"]) == (3 * 44, pytest.approx(compute_mae(mixed_log[24:])))
    for seed in range(3):
        mixed_log.sample(frac=1, random_state=seed).to_csv(log_path, index=False)
        assert sc.score(log_path, LOAD).to_json() == expected


@pytest.mark.parametrize("row_count", [1, 5, 60, 131])
def test_deleting_rows_changes_no_other_row(mixed_log, log_path, row_count):
    rows = mixed_log[24:].sample(row_count, random_state=row_count)
    rows.to_csv(log_path, index=False)
    scores = sc.score(log_path, LOAD).metrics
    assert (scores["points"], scores["mae"]) == (row_count, pytest.approx(compute_mae(rows)))


def test_large_log_repeats_fewer_descriptions(schedule, intraday, log_path, monkeypatch):
    monkeypatch.setattr(forecast_log, "SMALL_LOG_BYTES", 0)
    for issue_time in ISSUE_TIMES:
        log_at(schedule, issue_time, log_path)
    log_at(intraday, ISSUE_TIMES[0], log_path)
    rows = read_cells(log_path)
    assert rows.model.count() == 8
    rows.drop(index=[23, 35, 47]).to_csv(log_path, index=False)  # the second forecast loses both descriptions
    scores = sc.score(log_path, LOAD).metrics
    assert (scores["points"], scores["no_model"]) == (23 + 24 + 20, 22)


def test_other_models_change_no_score_of_the_schedule(schedule, intraday, horizon_zero, log_path):
    log_at(schedule, ISSUE_TIMES[0], log_path)
    expected = sc.score(log_path, LOAD).metrics
    log_at(intraday, ISSUE_TIMES[0], log_path)
    sc.log_forecast(horizon_zero, horizon_zero.predict(LOAD[1000:1010]), log_path)
    finer = LOAD.set_index("time").resample("30min").interpolate().reset_index()
    log_at(sc.fit(finer[:600], "load", horizon=4, **RIDGE_OPTIONS).forecaster, ISSUE_TIMES[0], log_path, finer)
    scores = sc.score(log_path, LOAD, out=log_path.parent)
    assert (scores.metrics["points"], scores.metrics["other_step"]) == (24 + 20 + 10, 4)
    assert expected.items() <= scores.metrics["by_model"][-1].items()
    assert scores.metrics["grid"] == expected["grid"]


@pytest.mark.parametrize(
    ("time_format", "options"),
    [
        ("%Y-%m-%d %H:%M", {"encoding": "utf-8-sig", "lineterminator": "\r\n"}),
        ("%d.%m.%Y %H:%M", {"sep": ";", "decimal": ","}),
        ("%m/%d/%Y %I:%M %p", {"quoting": csv.QUOTE_NONNUMERIC}),
    ],
)
def test_log_saved_by_a_spreadsheet_is_scored_and_appendable(mixed_log, schedule, log_path, time_format, options):
    rows = pd.read_csv(log_path, parse_dates=["issued", "time"]).sort_values("forecast")
    rows.reindex([*rows.index, -1]).to_csv(log_path, index=False, date_format=time_format, **options)
    assert sc.score(log_path, LOAD).metrics["mae"] == pytest.approx(compute_mae(mixed_log[24:]))
    added = log_at(schedule, "2024-02-10 09:00", log_path)
    assert sc.score(log_path, LOAD).metrics["mae"] == pytest.approx(compute_mae(pd.concat([mixed_log[24:], added])))


def test_rounded_logged_times_are_refused_only_if_ambiguous(mixed_log, log_path):
    rows = mixed_log.assign(logged="2025-01-01 12:00:00")
    pd.concat([rows[24:], rows[24:30]]).to_csv(log_path, index=False)
    assert sc.score(log_path, LOAD).metrics["mae"] == pytest.approx(compute_mae(rows[24:]))
    rows.to_csv(log_path, index=False)
    with pytest.raises(sc.InputError, match="two different forecasts for 2024-02-12T00:00:00"):
        sc.score(log_path, LOAD)


@pytest.mark.parametrize("name", ["schedule", "horizon_zero"])
def test_replay_never_displaces_a_value_logged_in_advance(name, request, log_path):
    model = request.getfixturevalue(name)
    forecast = model.predict(LOAD, at=ISSUE_TIMES[0]) if name == "schedule" else model.predict(LOAD[1000:1024])
    sc.log_forecast(model, forecast, log_path)
    read_cells(log_path).assign(logged="2024-02-10T09:00:00.000000Z").to_csv(log_path, index=False)
    sc.log_forecast(model, forecast.assign(forecast=0.0), log_path)
    assert sc.score(log_path, LOAD).metrics["mae"] == pytest.approx(compute_mae(forecast))


@pytest.mark.parametrize("use_at", [True, False])
@pytest.mark.parametrize("is_fleet", [True, False])
def test_at_horizon_0_the_latest_value_issued_in_advance_counts(is_fleet, use_at, log_path):
    generator = np.random.default_rng(0)
    runs = pd.concat(
        LOAD[["time"]][row + 1 : row + 49].assign(issued=LOAD.time[row], x=LOAD.load + generator.normal(0, 20, 1100))
        for row in range(0, 1000, 12)
    )
    data = LOAD[["time", "load"]]
    options = {"id": "site"} if is_fleet else {}
    data = make_fleet_frame({"a": data, "b": data}) if is_fleet else data
    training = data[data.time < LOAD.time[600]]
    model = sc.fit(training, "load", horizon=0, weather=runs, issued="issued", **options, **RIDGE_OPTIONS).forecaster
    forecasts = {}
    for row in (732, 720, 768):
        arrived = runs[runs.issued.between(LOAD.time[row - 168], LOAD.time[row])]
        forecasts[row] = model.predict(weather=arrived, at=LOAD.time[row] if use_at else None)
        sc.log_forecast(model, forecasts[row], log_path)
    times = LOAD.time[740:764]
    expected = compute_mae(forecasts[732][forecasts[732].time.isin(times)])
    assert sc.score(log_path, data[data.time.isin(times)]).metrics["mae"] == pytest.approx(expected)


def test_forecasts_of_training_rows_are_flagged(intraday, horizon_zero, log_path):
    log_at(intraday, LOAD.time[592], log_path)
    sc.log_forecast(horizon_zero, horizon_zero.predict(LOAD[597:610]), log_path)
    scores = sc.score(log_path, LOAD)
    assert [scores.metrics[name] for name in ("points", "flagged", "in_sample")] == [33, 7 + 3, 7 + 3]
    assert any("trained on" in line for line in scores.summary())


def test_rows_that_an_update_trained_on_are_flagged(log_path):
    data = make_load_frame(1500, change_row=800)
    model = sc.fit(data[:700], "load", horizon=6, known="temperature", **RIDGE_OPTIONS).forecaster
    log_at(model, data.time[1000], log_path, data)
    log_at(sc.update(model, data).model, data.time[1100], log_path, data)
    scores = sc.score(log_path, data).metrics
    assert (scores["points"], scores["in_sample"]) == (12, 6)


def test_grid_scores_of_end_labeled_rows_use_the_day_of_the_interval(log_path):
    run = sc.fit(TRAINING, "load", day_ahead="09:00", stamps="end", capacity=2000, **RIDGE_OPTIONS)
    rows = run.backtest.dropna()
    errors = rows.forecast - rows.actual
    expected = np.sqrt((errors**2).groupby(rows.origin).mean()).mean() / 2000
    assert run.metrics["grid"]["nrmse"] == pytest.approx(expected)
    by_hour = errors.abs().groupby((rows.time - pd.Timedelta("1h")).dt.hour).mean()
    assert list(run.figures["error_by_hour"].data[0].y) == pytest.approx(by_hour.tolist(), rel=1e-4)
    forecast = log_at(run.forecaster, ISSUE_TIMES[0], log_path)
    errors = forecast.forecast - LOAD.set_index("time").load[forecast.time].to_numpy()
    assert sc.score(log_path, LOAD).metrics["grid"]["nrmse"] == pytest.approx(np.sqrt(np.mean(errors**2)) / 2000)


class TestOutputAndLog:
    @pytest.fixture
    def invoke_predict(self, schedule, tmp_path, log_path):
        sc.save(schedule, tmp_path / "model.swarmcast")
        LOAD.to_csv(tmp_path / "load.csv", index=False)
        arguments = ["predict", tmp_path / "model.swarmcast", tmp_path / "load.csv", "--log", log_path]
        arguments += ["--out", tmp_path / "out.csv", "--at"]
        return lambda at: CliRunner().invoke(app, [*map(str, arguments), at], catch_exceptions=False)

    def assert_failure_changes_no_file(self, invoke_predict, directory, message):
        before = {path: path.read_bytes() for path in directory.iterdir()}
        with pytest.raises(sc.InputError, match=message):
            invoke_predict(ISSUE_TIMES[1])
        assert {path: path.read_bytes() for path in directory.iterdir()} == before

    def test_refused_log_leaves_the_output_unchanged(self, invoke_predict, log_path):
        invoke_predict(ISSUE_TIMES[0])
        log_path.write_text("issued,id,time,forecast,warning,logged,model\n")
        self.assert_failure_changes_no_file(invoke_predict, log_path.parent, "log of a fleet")

    @pytest.mark.parametrize("log_state", ["absent", "appendable", "other_quantiles"])
    def test_failed_output_leaves_the_log_unchanged(self, invoke_predict, log_path, log_state, monkeypatch):
        def raise_write_error(path, content):
            raise sc.InputError("No space left")

        if log_state != "absent":
            invoke_predict(ISSUE_TIMES[0])
        if log_state == "other_quantiles":
            read_cells(log_path).drop(columns="p10").to_csv(log_path, index=False)
        monkeypatch.setattr("swarmcast.storage.forecast_file.write_file", raise_write_error)
        self.assert_failure_changes_no_file(invoke_predict, log_path.parent, "No space left")

    def test_both_can_be_in_the_run_directory(self, tmp_path):
        sc.fit(TRAINING, "load", horizon=3, out=(directory := tmp_path / "run"), **RIDGE_OPTIONS)
        LOAD.to_csv(tmp_path / "load.csv", index=False)
        arguments = [
            directory,
            tmp_path / "load.csv",
            "--out",
            directory / "forecast.csv",
            "--log",
            directory / "log.csv",
        ]
        CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False)
        assert read_cells(directory / "log.csv").time.equals(read_cells(directory / "forecast.csv").time)
