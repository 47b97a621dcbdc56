"""`fit` for a fleet with a separate model for each series."""

import csv

import pandas as pd
import pytest
from operation_data import RIDGE_OPTIONS, WEEK_ROWS, make_fleet_frame, make_load_frame, mask_future_rows

import swarmcast as sc

ROW_COUNT = 4 * WEEK_ROWS
IDS = ["007", "7", "../../escape", "=SUM(A1)<b>"]
FULL_FRAMES = {
    series_id: make_load_frame(ROW_COUNT + 2 * WEEK_ROWS, seed, ROW_COUNT if seed == 1 else None)
    for seed, series_id in enumerate(IDS)
}
TRAINING_FRAMES = {series_id: mask_future_rows(frame[:ROW_COUNT], 3) for series_id, frame in FULL_FRAMES.items()}
OPTIONS = {"target": "load", "horizon": 3, "known": "temperature", **RIDGE_OPTIONS}


@pytest.fixture(scope="module")
def input_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("fleet") / "fleet.csv"
    make_fleet_frame(TRAINING_FRAMES | {"new": TRAINING_FRAMES["7"][-12:]}).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def output_directory(input_path):
    return input_path.parent / "a" / "b"


@pytest.fixture(scope="module")
def run(input_path, output_directory):
    return sc.fit(input_path, id="site", out=output_directory, **OPTIONS)


def test_each_series_gets_same_model_as_single_fit(run):
    single_run = sc.fit(TRAINING_FRAMES["7"], **OPTIONS)
    assert run.metrics["series"]["7"]["test"]["mae"] == pytest.approx(single_run.metrics["test"]["mae"])
    forecast = run.forecast[run.forecast.id == "7"].drop(columns="id").reset_index(drop=True)
    pd.testing.assert_frame_equal(forecast, single_run.forecast)


def test_failed_series_is_listed_and_does_not_abort_others(run):
    assert list(run.runs) == IDS
    assert "too few" in run.failures["new"]
    assert run.scores.failure.notna().tolist() == [False] * 4 + [True]
    assert "Failed: 'new'" in run.summary()[-1]


@pytest.mark.parametrize("table_name", ["summary", "forecast", "backtest", "trials"])
def test_ids_remain_text_in_csv_files(run, output_directory, table_name):
    rows = csv.DictReader((output_directory / f"{table_name}.csv").read_text().splitlines())
    assert {row["id"] for row in rows} - {"new"} == {"007", "7", "../../escape", "'=SUM(A1)<b>"}


def test_ids_become_neither_paths_nor_markup(run, input_path, output_directory):
    output_paths = {path for path in input_path.parent.rglob("*") if path.is_file()} - {input_path}
    assert {path.parent for path in output_paths} == {output_directory}
    assert len(output_paths) == 9
    html = (output_directory / "report.html").read_text()
    assert "(A1)&lt;b&gt;" in html
    assert "(A1)<b>" not in html


def test_model_file_forecasts_all_series_and_reports_failures(run, input_path, output_directory):
    with pytest.warns(UserWarning, match="No forecast for 'new'"):
        pd.testing.assert_frame_equal(sc.load(output_directory).predict(input_path), run.forecast)
    incomplete_frames = {
        "007": TRAINING_FRAMES["007"][:-3],
        "7": mask_future_rows(FULL_FRAMES["7"][:500], 3),
        IDS[2]: TRAINING_FRAMES[IDS[2]],
    }
    forecast, failures = run.forecaster.predict_with_failures(make_fleet_frame(incomplete_frames))
    assert "needs 'temperature'" in failures["007"]
    assert "no rows" in failures[IDS[3]]
    assert forecast.groupby("id").warning.first().str.contains("stale").to_dict() == {"7": True, IDS[2]: False}


def test_update_replaces_only_drifted_series(run):
    frames = FULL_FRAMES | {"007": FULL_FRAMES["007"].assign(load="broken")}
    result = sc.update(run.forecaster, make_fleet_frame(frames), jobs=1, refit_every="8w")
    decisions = {series_id: series_result.decision for series_id, series_result in result.series.items()}
    assert decisions == {"7": "retune", IDS[2]: "keep", IDS[3]: "keep"}
    assert result.decision == "retune"
    assert list(result.failures) == ["007"]
    assert [result.model[series_id] is run.forecaster[series_id] for series_id in IDS] == [True, False, True, True]


def test_resume_skips_completed_series(run, input_path, output_directory, tmp_path):
    def raise_interrupt(stage, completed_count, *_):
        if completed_count == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sc.fit(input_path, id="site", out=tmp_path, progress=raise_interrupt, **OPTIONS)
    with pytest.raises(sc.InputError, match="the data changed"):
        sc.fit(make_fleet_frame(TRAINING_FRAMES), id="site", out=tmp_path, resume=True, **OPTIONS)
    events = []
    sc.fit(out=tmp_path, resume=True, progress=lambda stage, count, *_: events.append((stage, count)))
    assert [count for stage, count in events if stage == "Fitting the series"] == [3, 4, 5]
    for name in ("summary.csv", "forecast.csv", "backtest.csv", "model.swarmcast"):
        assert (tmp_path / name).read_bytes() == (output_directory / name).read_bytes()


def test_error_in_all_series_raises_once_and_writes_nothing(input_path, tmp_path):
    with pytest.raises(sc.InputError, match="Did you mean 'load'"):
        sc.fit(input_path, id="site", out=tmp_path / "run", **OPTIONS | {"target": "laod"})
    assert not (tmp_path / "run").exists()
