"""Timeouts, crashes and interrupts, with real worker processes."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from swarmcast import Float, InputError, Int, minimize
from swarmcast.objective import Objective, Outcome
from swarmcast.tuning import SearchOptions, minimize_objective, workers

SPACE = {"x": Float(-5, 5), "k": Int(1, 9)}


def compute_loss(params):
    return (params["x"] - 1) ** 2 + params["k"]


def test_timeout_or_crash_fails_one_candidate_and_crash_is_retried(tmp_path):
    def simulate_faults(params):
        call_log = tmp_path / str(params["k"])
        with call_log.open("a") as file:
            file.write("x")
        if params["k"] == 1:
            time.sleep(600)
        if params["k"] == 2 or (params["k"] == 3 and call_log.read_text() == "x"):
            os._exit(1)
        return params["k"]

    result = minimize(simulate_faults, {"k": Int(1, 4)}, optimizer="grid", n_trials=4, trial_timeout=2, n_jobs=2)
    errors = result.trials.sort_values("k").error.tolist()
    assert "timeout" in errors[0]
    assert "terminated twice" in errors[1]
    assert errors[2:] == ["", ""]
    assert result.params == {"k": 3}
    assert [(tmp_path / name).read_text() for name in "1234"] == ["x", "xx", "xx", "x"]


def test_worker_process_receives_full_history_after_restart(tmp_path):
    crash_marker = tmp_path / "crashed"

    class HistoryLengthObjective(Objective):
        def score(self, candidates, history):
            if len(history) == 8 and not crash_marker.exists():
                crash_marker.touch()
                os._exit(1)
            return [Outcome(len(history))]

    result = minimize_objective(
        HistoryLengthObjective(), SPACE, SearchOptions("random", 16, population=4, trial_timeout=300)
    )
    assert crash_marker.exists()
    assert result.trials.value.tolist() == [0] * 4 + [4] * 4 + [8] * 4 + [12] * 4


def test_crash_fails_one_candidate_of_group():
    class CrashingObjective(Objective):
        def group(self, params):
            return 0

        def score(self, candidates, history):
            return [os._exit(1) if params["k"] == 2 else Outcome(params["k"]) for params in candidates]

    result = minimize_objective(CrashingObjective(), {"k": Int(1, 3)}, SearchOptions("grid", 3, trial_timeout=300))
    assert result.trials.sort_values("k").state.tolist() == ["complete", "failed", "complete"]


@pytest.mark.parametrize("is_picklable", [True, False])
def test_slow_function_runs_on_workers_with_same_trials(monkeypatch, tmp_path, recwarn, is_picklable):
    monkeypatch.setattr(workers, "_estimate_startup_seconds", lambda: 0)
    parent_pid = os.getpid()
    lock = None if is_picklable else threading.Lock()
    started_marker = tmp_path / "process-started"

    def compute_loss_slowly(params):
        time.sleep(0.015)
        is_worker_process = lock is None and os.getpid() != parent_pid
        if is_worker_process:
            started_marker.touch()
        elif is_picklable and threading.current_thread() is not threading.main_thread():
            deadline = time.monotonic() + 60
            while not started_marker.exists() and time.monotonic() < deadline:
                time.sleep(0.01)  # Leaves candidates for the process that is starting.
        return (params["x"] - 1) ** 2 + params["k"], is_worker_process

    actual = minimize(compute_loss_slowly, SPACE, optimizer="grid", n_trials=20, pareto=True, n_jobs=2).trials
    expected = minimize(compute_loss, SPACE, optimizer="grid", n_trials=20).trials
    assert actual[["x", "k", "value"]].equals(expected[["x", "k", "value"]])
    assert actual.second.any() == is_picklable
    assert ["lock" in str(warning.message) for warning in recwarn] == ([] if is_picklable else [True])


def test_trial_timeout_requires_picklable_objective():
    lock = threading.Lock()
    with pytest.raises(InputError, match="picklable"):
        minimize(lambda params: lock.locked(), SPACE, trial_timeout=5)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("options", ["jobs=2", "trial_timeout=900"])
def test_sigint_does_not_wait_for_running_candidates(options):
    script = f"""
import signal, time
from swarmcast import Float
from swarmcast.objective import Objective
from swarmcast.tuning import SearchOptions
from swarmcast.tuning.journal import Journal
from swarmcast.tuning.search import run_stage

class BlockingObjective(Objective):
    def score(self, candidates, history):
        print("running", flush=True)
        time.sleep(900)

signal.signal(signal.SIGINT, signal.default_int_handler)
objective = BlockingObjective()
run_stage(lambda: objective, {{"x": Float(0, 1)}}, SearchOptions({options}), Journal(None, {{}}))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline().startswith(b"running")
            child.send_signal(signal.SIGINT)
            # The pipes close only after every worker process has exited too.
            assert b"KeyboardInterrupt" in child.communicate(timeout=120)[1]
        finally:
            child.kill()
