"""A command deletes or replaces only what swarmcast wrote for that run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from synthetic_data import fit_ridge, make_noise, make_seasonal_series, make_series_frame
from typer.testing import CliRunner

import swarmcast as sc
from swarmcast.cli.app import app
from swarmcast.storage.file_types import FLEET_FILES, SINGLE_SERIES_FILES, list_comparison_files
from swarmcast.storage.manifest import MANIFEST_FILE
from swarmcast.storage.model_file import swap_model_file

FRAME = make_series_frame(make_seasonal_series(200), t=make_noise(200), site="a")
FAST_OPTIONS = ["--model", "ridge", "--trials", 2, "--jobs", 1]
FIT_ARGUMENTS = ["fit", "site.csv", "--target", "y", *FAST_OPTIONS]
COMPARISON_FILES = tuple(list_comparison_files([], compares_models=True))
COMMANDS = {
    SINGLE_SERIES_FILES: FIT_ARGUMENTS,
    FLEET_FILES: [*FIT_ARGUMENTS, "--id", "site"],
    COMPARISON_FILES: ["compare", *FIT_ARGUMENTS[1:], "--seeds", 1, "--optimizer", "random"],
}


def run_cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr


def read_directory(directory):
    return {
        str(path.relative_to(directory)): path.is_file() and path.read_bytes() for path in Path(directory).rglob("*")
    }


@pytest.fixture(scope="module")
def run():
    return fit_ridge(FRAME)


@pytest.fixture(autouse=True)
def data_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("site.csv", index=False)


@pytest.mark.parametrize("names", COMMANDS, ids=["single", "fleet", "comparison"])
def test_overwrite_rejects_user_created_or_edited_file(names):
    run_cli(*COMMANDS[names], "--out", "run")
    assert read_directory("run").keys() == {*names, MANIFEST_FILE}
    for name in names:
        edited_directory, user_directory = Path(shutil.copytree("run", f"edited {name}")), Path(f"user {name}")
        user_directory.mkdir()
        for directory in (edited_directory, user_directory):
            with (directory / name).open("a") as file:
                file.write("# mine")
            expected_contents = read_directory(directory)
            with pytest.raises(sc.InputError, match=f"{name} (has been changed|is not from)"):
                run_cli(*COMMANDS[names], "--out", directory, "--overwrite")
            assert read_directory(directory) == expected_contents


def test_overwrite_removes_obsolete_files_unless_edited(run):
    run_cli(*COMMANDS[COMPARISON_FILES], "--out", "run")
    Path("run/table.tex").write_text("mine")
    for _ in range(2):
        run.save("run", overwrite=True)
        assert read_directory("run").keys() == {*SINGLE_SERIES_FILES, MANIFEST_FILE, "table.tex"}
    assert Path("run/table.tex").read_text() == "mine"


@pytest.mark.parametrize("name", ["", ".git", "run.json", "config.toml"])
def test_user_journal_directory_is_preserved(name):
    Path("run/journal").mkdir(parents=True)
    if name:
        Path("run/journal", name).write_text("{}")
    expected_contents = read_directory("run")
    with pytest.raises(sc.InputError, match="not a run's journal"):
        run_cli(*FIT_ARGUMENTS, "--out", "run", "--overwrite")
    assert read_directory("run") == expected_contents


def test_files_created_during_fit_and_journal_are_preserved():
    def write_user_files(*_):
        for name in ("report.html", "journal/notes.txt"):
            Path("run", name).write_text("mine")

    with pytest.raises(sc.InputError, match=r"report\.html"):
        fit_ridge(FRAME, out="run", progress=write_user_files)
    Path("run/report.html").rename("mine.html")
    assert Path("run/journal/search-0.jsonl").exists()
    fit_ridge(FRAME, out="run", resume=True)
    assert read_directory("run/journal") == {"notes.txt": b"mine"}


def test_files_rewritten_by_predict_update_and_save_allow_overwrite(run):
    model = run.save("run") / "model.swarmcast"
    FRAME[:150].to_csv("earlier.csv", index=False)
    expected_contents = read_directory("run")
    run_cli("predict", "run", "earlier.csv", "--out", "run/forecast.csv")
    sc.save(fit_ridge(FRAME[:150]).forecaster, "run")
    previous = swap_model_file(model, model.read_bytes(), b"newer")
    assert all(read_directory("run")[name] != expected_contents[name] for name in ("forecast.csv", model.name))
    run.save("run", overwrite=True)
    assert read_directory("run") == expected_contents | {previous.name: previous.read_bytes()}


def test_forecast_and_model_replace_only_files_of_same_kind(run):
    run.save("a"), run.save("b"), sc.save(run.forecaster, "kept.bin")
    Path("notes.csv").write_text("time,forecast,actual\n")
    os.link("site.csv", "alias.csv")
    expected_contents = read_directory(".")
    for out in ("b/model.swarmcast", "b/forecast.csv", "a/backtest.csv", "kept.bin", "notes.csv", "alias.csv"):
        with pytest.raises(sc.InputError, match=out):
            run_cli("predict", "a", "site.csv", "--out", out)
    for out in ("site.csv", "a/config.toml"):
        with pytest.raises(sc.InputError, match="not a model file"):
            sc.save(run.forecaster, out)
    assert read_directory(".") == expected_contents
    for _ in range(2):
        run_cli("predict", "a", "site.csv", "--out", "tomorrow.csv")
        sc.save(run.forecaster, "kept.bin")
    assert read_directory(".") == expected_contents | {"tomorrow.csv": Path("a/forecast.csv").read_bytes()}


def test_default_directory_is_reused_only_for_same_file_and_target():
    Path("other").mkdir()
    shutil.copy("site.csv", "other")
    run_cli(*FIT_ARGUMENTS)
    run_cli("fit", "site.csv", "--target", "t", *FAST_OPTIONS, "--overwrite")
    run_cli("fit", "other/site.csv", *FIT_ARGUMENTS[2:], "--resume")
    other_runs = read_directory("runs/site-2"), read_directory("runs/site-3")
    run_cli(*FIT_ARGUMENTS, "--horizon", 2, "--overwrite")
    assert "horizon = 2" in Path("runs/site/config.toml").read_text()
    assert (read_directory("runs/site-2"), read_directory("runs/site-3")) == other_runs
    assert len([*Path("runs").iterdir()]) == 3


def test_concurrent_run_in_same_directory_is_rejected(run):
    errors = []

    def start_concurrent_runs(stage, *_):
        if stage == "Validating":
            for start_second_run in (
                lambda: run_cli(*FIT_ARGUMENTS, "--out", "run", "--resume"),
                lambda: run.save("run", True),
            ):
                with pytest.raises(sc.InputError, match="Another run") as error:
                    start_second_run()
                errors.append(error)

    fit_ridge(FRAME, horizon=2, out="run", progress=start_concurrent_runs)
    assert len(errors) == 2
    assert len(sc.load("run").predict(FRAME)) == 2


def test_terminated_process_releases_locks(run):
    script = (
        "import os, sys, filelock; locks = [filelock.FileLock(f'run/.swarmcast-{kind}.lock') for kind in sys.argv[1:]];"
        "[lock.acquire() for lock in locks]; os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, "running", "writing"]).returncode == 9
    assert len(read_directory("run")) == 2
    assert read_directory(run.save("run")).keys() == {*SINGLE_SERIES_FILES, MANIFEST_FILE}
