"""Run directories of release 0.1.0, which have no manifest, can be resumed and replaced."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from synthetic_data import fit_ridge, make_seasonal_series, make_series_frame

import swarmcast as sc
from swarmcast.storage.file_types import SINGLE_SERIES_FILES, detect_legacy_run_files
from swarmcast.storage.manifest import MANIFEST_FILE
from swarmcast.storage.model_file import unpack_archive
from swarmcast.workflows.fit.series import SeriesRecord

STORED_RUNS = Path(__file__).parent / "stored_runs"
STORED_MODELS = Path(__file__).parent / "stored_models"


@pytest.fixture(scope="module")
def run():
    return fit_ridge(make_series_frame(make_seasonal_series(200)))


def list_file_names(run_directory):
    return {path.name for path in run_directory.iterdir()}


@pytest.mark.parametrize("case_name", ["single", "lags", "fleet"])
def test_resume_preserves_completed_trials(case_name, tmp_path):
    interrupted_directory = STORED_RUNS / f"{case_name}-interrupted"
    finished_directory = STORED_RUNS / f"{case_name}-finished"
    run_directory = shutil.copytree(interrupted_directory, tmp_path / "run")
    data = STORED_MODELS / ("input-fleet.csv" if case_name == "fleet" else "input.csv")
    sc.fit(data, config=run_directory / "config.toml", out=run_directory, resume=True)
    trials, expected = (pd.read_csv(path / "trials.csv") for path in (run_directory, finished_directory))
    # The optimizer's update rule has changed since, so only the trials before the interruption are the same.
    assert trials.shape == expected.shape
    pd.testing.assert_frame_equal(*(table.drop(columns="seconds")[:5] for table in (trials, expected)), rtol=1e-5)
    assert list_file_names(run_directory) == list_file_names(finished_directory) | {"report.html", MANIFEST_FILE}

    # A repeated trial would have another duration. Re-evaluating a finalist adds to that trial's duration.
    if case_name == "fleet":
        path = interrupted_directory / "journal" / "series-0.zip"
        seconds = SeriesRecord(**unpack_archive(path.read_bytes(), path)).read_table("trials").seconds.tolist()
    else:
        lines = (interrupted_directory / "journal" / "search-0.jsonl").read_text().splitlines()[1:]
        seconds = [json.loads(line)["seconds"] for line in lines]
    assert len(seconds) >= 6
    assert (~pd.Series(seconds).round(12).isin(trials.seconds.round(12))).sum() <= 1


def test_search_restarts_if_upgrade_changed_search_space(tmp_path):
    run_directory = shutil.copytree(STORED_RUNS / "single-interrupted", tmp_path / "run")
    journal = run_directory / "journal" / "search-0.jsonl"
    journal.write_text(journal.read_text().replace('"space":"', '"space":"other', 1))
    run = sc.fit(STORED_MODELS / "input.csv", config=run_directory / "config.toml", out=run_directory, resume=True)
    uninterrupted_run = sc.fit(STORED_MODELS / "input.csv", config=STORED_RUNS / "single-interrupted" / "config.toml")
    assert run.trials.value.tolist() == uninterrupted_run.trials.value.tolist()


def test_original_command_resumes_after_default_changed(tmp_path):
    run_directory = shutil.copytree(STORED_RUNS / "single-interrupted", tmp_path / "run")
    options = {"horizon": 2, "known": "temperature", "population": 4, "model": "lssvr"}
    with pytest.raises(sc.InputError, match="`max_pairs` changed"):
        sc.fit(STORED_MODELS / "input.csv", "load", out=run_directory, resume=True, max_pairs=5000, **options)
    run = sc.fit(STORED_MODELS / "input.csv", "load", out=run_directory, resume=True, **options)
    assert (run.settings.max_pairs, len(run.trials)) == (120_000, 12)


@pytest.mark.parametrize("fixture_name", sorted(path.name for path in STORED_RUNS.glob("*-*")))
def test_stored_run_is_replaced_only_with_overwrite_and_user_files_remain(fixture_name, run, tmp_path):
    run_directory = shutil.copytree(STORED_RUNS / fixture_name, tmp_path / "run")
    user_file_names = {"summary.csv", "runs.csv", "table.tex"} - list_file_names(run_directory)
    for name in user_file_names:
        (run_directory / name).write_text("user content")
    with pytest.raises(sc.InputError, match="`overwrite=True`"):
        run.save(run_directory)
    run.save(run_directory, overwrite=True)
    assert list_file_names(run_directory) == {*SINGLE_SERIES_FILES, MANIFEST_FILE, *user_file_names}


@pytest.mark.parametrize("name", ["config.toml", "forecast.csv", "report.html", "model.swarmcast"])
def test_user_file_in_stored_run_is_not_replaced(name, run, tmp_path):
    run_directory = shutil.copytree(STORED_RUNS / "single-finished", tmp_path / "run")
    (run_directory / name).write_text("# user comment\n" + (run_directory / "config.toml").read_text())
    with pytest.raises(sc.InputError, match=name):
        run.save(run_directory, overwrite=True)


def test_all_run_files_are_detected_without_manifest(run, tmp_path):
    assert set(detect_legacy_run_files(run.save(tmp_path))) == set(SINGLE_SERIES_FILES)
