"""Resuming from a journal, including after real kills and a full disk."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from swarmcast import Float, InputError, Int, minimize

SPACE = {"x": Float(-5, 5), "k": Int(1, 9)}

SCRIPT = """
import json, os, resource, signal, sys
import swarmcast as sc

journal, kill_at_call, max_file_bytes = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
if max_file_bytes:
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
call_count = 0

def compute_loss(params):
    global call_count
    call_count += 1
    if call_count == kill_at_call:
        os.kill(os.getpid(), signal.SIGKILL)
    return float("nan") if params["x"] < -3 else (params["x"] - 1) ** 2 + params["k"]

space = {"x": sc.Float(-5, 5), "k": sc.Int(1, 9)}
result = sc.minimize(compute_loss, space, optimizer="bes", n_trials=120, local_grid=True, journal=journal)
trials = [repr((trial.params, trial.outcome)) for trial in result.history]
print(json.dumps({"call_count": call_count, "trials": trials}))
"""


def run_script(journal, kill_at_call=0, max_file_bytes=0):
    command = [sys.executable, "-B", "-c", SCRIPT, str(journal), str(kill_at_call), str(max_file_bytes)]
    return subprocess.run(command, capture_output=True, text=True)


def compute_loss(params):
    return (params["x"] - 1) ** 2 + params["k"]


def list_trials(result):
    return [(trial.params, trial.outcome) for trial in result.history]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and resource limits")
def test_completed_trials_survive_kills_and_full_disk(tmp_path):
    expected = json.loads(run_script(tmp_path / "uninterrupted").stdout)
    journal = tmp_path / "interrupted"
    for kill_at_call in (1, 4, 30):
        assert run_script(journal, kill_at_call).returncode == -signal.SIGKILL
    assert "free disk space and resume" in run_script(journal, max_file_bytes=journal.stat().st_size + 50).stderr
    assert not journal.read_bytes().endswith(b"\n")
    resumed = json.loads(run_script(journal).stdout)
    assert resumed["trials"] == expected["trials"]
    assert resumed["call_count"] == expected["call_count"] - (0 + 3 + 29)


def test_timed_out_search_replays_to_same_trials(tmp_path):
    def compute_loss_slowly(params):
        time.sleep(0.003)
        return compute_loss(params)

    options = {"n_trials": None, "restarts": 2, "time_limit": 0.1, "journal": tmp_path / "journal"}
    expected = minimize(compute_loss_slowly, SPACE, **options)
    replayed = minimize(compute_loss_slowly, SPACE, **options)
    assert list_trials(replayed) == list_trials(expected)
    assert replayed.stopped == "time"


@pytest.mark.parametrize(
    ("overrides", "header_field"),
    [
        ({"seed": 1}, "seed"),
        ({"n_trials": 11}, "trials"),
        ({"optimizer": "pso"}, "optimizer"),
        ({"space": SPACE | {"k": Int(1, 8)}}, "space"),
        ({"objective": lambda params: 0}, "objective"),
    ],
)
def test_journal_of_different_search_is_rejected_unmodified(tmp_path, overrides, header_field):
    journal = tmp_path / "journal"
    arguments = {"objective": compute_loss, "space": SPACE, "n_trials": 10, "journal": journal}
    minimize(**arguments)
    content = journal.read_bytes()
    with pytest.raises(InputError, match=f"another search, which differs in {header_field}"):
        minimize(**arguments | overrides)
    assert journal.read_bytes() == content


@pytest.mark.parametrize("content", [b"time,power\n1,2", b"notes", b"[1]\n", b'{"journal": 2}\n', b"\xff\xfe\n"])
def test_unrelated_file_is_rejected_unmodified(tmp_path, content):
    path = tmp_path / "file"
    path.write_bytes(content)
    with pytest.raises(InputError, match="Cannot resume"):
        minimize(compute_loss, SPACE, journal=path)
    assert path.read_bytes() == content
