"""Interrupted comparisons from earlier versions resume to the results that those versions computed."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import swarmcast as sc
from swarmcast.training.compare import runs

STORED_RUNS = Path(__file__).parent / "stored_runs"
INPUT_PATH = Path(__file__).parent / "stored_models" / "input.csv"


def copy_interrupted_run(name, tmp_path, record_count=None):
    run_directory = shutil.copytree(STORED_RUNS / f"{name}-interrupted", tmp_path / "run")
    journal_path = run_directory / "journal" / "runs.jsonl"
    header, *records = journal_path.read_text().splitlines(keepends=True)
    journal_path.write_text("".join([header, *records[:record_count]]))
    return run_directory


def resume_comparison(run_directory, data, **options):
    return sc.compare(data, config=run_directory / "config.toml", out=run_directory, resume=True, **options)


def read_without_timings(path):
    table = pd.read_csv(path)
    if "params" in table:  # Compared as numbers, so that the tolerance applies.
        table["params"] = table["params"].str.removeprefix("alpha=").astype(float)
    return table.loc[:, ~table.columns.str.startswith("seconds")]


@pytest.mark.parametrize(
    ("name", "record_count"),
    [
        ("model-comparison", 4),
        ("model-comparison", 1),  # Before the first untuned run.
        ("model-comparison", 0),
        ("function-comparison", 4),
        ("format-2-comparison", 4),
    ],
)
def test_resume_gives_stored_results_and_executes_only_pending_runs(name, record_count, tmp_path, monkeypatch):
    run_directory = copy_interrupted_run(name, tmp_path, record_count)
    _, *records = map(json.loads, (run_directory / "journal" / "runs.jsonl").read_text().splitlines())
    executed_runs = []
    execute_run = runs._execute_run

    def record_run(run_function, shared, run):
        executed_runs.append(run)
        return execute_run(run_function, shared, run)

    monkeypatch.setattr(runs, "_execute_run", record_run)
    comparison = resume_comparison(run_directory, None if name == "function-comparison" else INPUT_PATH)

    assert executed_runs == comparison.spec.runs[record_count:]
    assert len(records) == record_count
    assert {record["result"]["seconds"] for record in records} <= set(comparison.runs.seconds)
    expected_paths = list((STORED_RUNS / f"{name}-finished").glob("*.csv"))
    assert len(expected_paths) >= 4
    for expected_path in expected_paths:
        actual = read_without_timings(run_directory / expected_path.name)
        assert_frame_equal(actual, read_without_timings(expected_path), rtol=1e-5)
    assert not (run_directory / "journal").exists()


@pytest.mark.parametrize(
    ("name", "record_count"), [("model-comparison", 4), ("model-comparison", 1), ("format-2-comparison", 4)]
)
@pytest.mark.parametrize(("column", "row"), [("load", 40), ("load", 120), ("temperature", 40)])
def test_resume_rejects_changed_value_and_preserves_journal(name, record_count, column, row, tmp_path):
    run_directory = copy_interrupted_run(name, tmp_path, record_count)
    expected_files = {path: path.read_bytes() for path in (run_directory / "journal").iterdir()}
    frame = pd.read_csv(INPUT_PATH)
    frame.loc[row, column] += 0.5
    with pytest.raises(sc.InputError, match="the data changed"):
        resume_comparison(run_directory, frame)
    assert {path: path.read_bytes() for path in (run_directory / "journal").iterdir()} == expected_files


def test_resume_migrates_fingerprint_to_format_2(tmp_path):
    def raise_interrupt(stage, done, total, best):
        raise KeyboardInterrupt

    run_directory = copy_interrupted_run("model-comparison", tmp_path)
    with pytest.raises(KeyboardInterrupt):
        resume_comparison(run_directory, INPUT_PATH, progress=raise_interrupt)
    actual, expected = (
        json.loads((directory / "journal" / "run.json").read_text())["data"]
        for directory in (run_directory, STORED_RUNS / "format-2-comparison-interrupted")
    )
    assert actual == expected


def test_journal_records_round_trip_unchanged():
    for name in ("model-comparison", "function-comparison"):
        _, *lines = (STORED_RUNS / f"{name}-interrupted" / "journal" / "runs.jsonl").read_text().splitlines()
        for record in map(json.loads, lines):
            assert runs._serialize_result(runs._deserialize_result(record)) == {"result": record["result"]}
