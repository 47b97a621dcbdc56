"""Interruption of `swarmcast fit` by signals and by a full disk, and its resumption."""

import errno
import os
import subprocess
import sys

import pandas as pd
import pytest
from operation_data import make_load_frame
from typer.testing import CliRunner

from swarmcast import InputError
from swarmcast.cli.app import app
from swarmcast.storage.manifest import MANIFEST_FILE
from swarmcast.tuning.journal import Journal

OPTIONS = [
    "--target",
    "load",
    "--horizon",
    "2",
    "--model",
    "lssvr",
    "--trials",
    "16",
    "--population",
    "4",
    "--jobs",
    "1",
]
SIGNAL_SCRIPT = """
import os, signal, sys
from pathlib import Path
from swarmcast.cli import main
from swarmcast.tuning.journal import Journal

signal.signal(signal.SIGINT, signal.default_int_handler)
name, method, calls = sys.argv.pop(1).split()
owner = {"append_entries": Journal, "replace": Path}[method]
remaining_calls = [int(calls)]
original = getattr(owner, method)

def count_call(*arguments):
    original(*arguments)
    remaining_calls[0] -= 1
    if not remaining_calls[0]:
        os.kill(os.getpid(), getattr(signal, name))

setattr(owner, method, count_call)
main()
"""


def run_fit(*arguments):
    return CliRunner().invoke(app, ["fit", *map(str, arguments)], catch_exceptions=False)


def run_fit_with_signal(trigger, *arguments):
    """`trigger` is "SIGNAL METHOD N": the process sends itself SIGNAL after the Nth call of METHOD."""
    command = [sys.executable, "-c", SIGNAL_SCRIPT, trigger, "fit", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def read_results(directory):
    files = {name: (directory / name).read_bytes() for name in ("forecast.csv", "backtest.csv", "model.swarmcast")}
    trials = pd.read_csv(directory / "trials.csv").drop(columns="seconds").to_csv()
    return files, trials, sorted(path.name for path in directory.iterdir())


@pytest.fixture(scope="module")
def data_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("resume") / "load.csv"
    make_load_frame(300).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def reference_run(data_file):
    run_fit(data_file, *OPTIONS, "--out", data_file.parent / "unbroken")
    return data_file.parent / "unbroken"


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
def test_repeatedly_killed_run_matches_uninterrupted_run(data_file, reference_run, tmp_path):
    command = [data_file, *OPTIONS, "--out", tmp_path]
    process = run_fit_with_signal("SIGINT append_entries 1", *command)
    assert process.returncode == 130
    assert "--resume" in process.stderr
    assert "Traceback" not in process.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"config.toml", "journal", MANIFEST_FILE}
    journal = tmp_path / "journal" / "search-0.jsonl"
    for trigger in (
        "SIGKILL append_entries 2",
        "SIGKILL replace 4",
    ):  # during the search, and while the output files are renamed
        previous_content = journal.read_bytes()
        assert run_fit_with_signal(trigger, *command, "--resume").returncode == -9
        assert journal.read_bytes().startswith(previous_content)
        assert journal.read_bytes() != previous_content
    run_fit(*command, "--resume")
    assert read_results(tmp_path) == read_results(reference_run)


@pytest.fixture
def interrupted_run(data_file, tmp_path, monkeypatch):
    """A run that was interrupted by a full disk in the middle of a journal line."""
    append = Journal._append_bytes

    class FullDisk:
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    def append_until_disk_full(journal, data):
        if journal.path.stat().st_size < 900:
            return append(journal, data)
        append(journal, data[:20])
        with monkeypatch.context() as patch:
            patch.setattr(journal, "_file", FullDisk())
            return append(journal, data[20:])

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(Journal, "_append_bytes", append_until_disk_full)
        run_fit(data_file, *OPTIONS, "--out", tmp_path / "run")
    return tmp_path / "run"


def test_saved_config_resumes_run_after_full_disk(interrupted_run, reference_run):
    run_fit("--config", interrupted_run / "config.toml", "--out", interrupted_run, "--resume", "--jobs", 2)
    assert read_results(interrupted_run) == read_results(reference_run)


def test_full_disk_during_output_leaves_no_partial_results(data_file, reference_run, tmp_path, monkeypatch):
    def write(path, content):
        path.write_text("half")
        if "report" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr("swarmcast.storage.manifest.write_content", write)
        run_fit(data_file, *OPTIONS, "--out", tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"config.toml", "journal", MANIFEST_FILE}
    run_fit("--out", tmp_path, "--resume")
    assert read_results(tmp_path) == read_results(reference_run)


def test_resume_rejects_changed_inputs_and_keeps_journal(data_file, interrupted_run, tmp_path):
    make_load_frame(300, seed=1).to_csv(other_file := tmp_path / "other.csv", index=False)
    for arguments, message in [
        ([other_file, "--resume"], "the data changed"),
        ([data_file, "--resume", "--seed", 1], "seed`? changed"),
        ([data_file], "Continue it with .*resume"),
    ]:
        with pytest.raises(InputError, match=message):
            run_fit(*arguments, *OPTIONS, "--out", interrupted_run)
        assert (interrupted_run / "journal" / "search-0.jsonl").exists()


def test_saved_config_reproduces_run_without_replacing_it(reference_run, tmp_path):
    run_fit("--config", reference_run / "config.toml", "--out", tmp_path)
    assert read_results(tmp_path) == read_results(reference_run)
    with pytest.raises(InputError, match="already holds a run"):
        run_fit("--out", tmp_path, "--resume")
