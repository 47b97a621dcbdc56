import os
import subprocess
import sys
import time

import cloudpickle
import numpy as np
import psutil
import pytest

import swarmcast as sc
from swarmcast.models import MODELS, get_model_class
from swarmcast.objective import Problem
from swarmcast.parallel.process import WorkerProcess, WorkerTerminatedError, serialize_value
from swarmcast.tuning.estimators import build_objective

UNGUARDED_SCRIPT = """
import time
from swarmcast.parallel.process import WorkerProcess, serialize_value

print("script", flush=True)
WorkerProcess(serialize_value(lambda: lambda: (print("running", flush=True), time.sleep(900)))).call_function()
"""


def test_process_persists_until_termination_or_timeout():
    worker = WorkerProcess(serialize_value(lambda: lambda function, *arguments: function(*arguments)))
    try:
        first_pid = worker.call_function(os.getpid)
        with pytest.raises(sc.InputError, match="low <= high"):
            worker.call_function(sc.Float, 2, 1)
        assert worker.call_function(os.getpid) == first_pid != os.getpid()
        with pytest.raises(WorkerTerminatedError):
            worker.call_function(os._exit, 1)
        sleep_command = [sys.executable, "-c", "import time; time.sleep(900)"]
        child = psutil.Process(worker.call_function(lambda: subprocess.Popen(sleep_command).pid))
        with pytest.raises(TimeoutError):
            worker.call_function(time.sleep, 900, timeout=0.05)
        deadline = time.monotonic() + 60
        with pytest.raises(psutil.NoSuchProcess):
            while time.monotonic() < deadline:
                if child.status() == psutil.STATUS_ZOMBIE:
                    raise psutil.NoSuchProcess(child.pid)
                time.sleep(0.01)
    finally:
        worker.close()


def test_script_needs_no_main_guard_and_worker_exits_with_parent(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE, text=True) as parent:
        try:
            assert [parent.stdout.readline() for _ in range(2)] == ["script\n", "running\n"]
        finally:
            parent.kill()
        assert parent.communicate(timeout=60)[0] == ""  # The pipe closes only after the worker has exited too.


@pytest.mark.parametrize("name", MODELS)
def test_model_objective_is_picklable_after_scoring(name):
    X = np.random.default_rng(0).random((60, 3))
    y = X.sum(axis=1)
    folds = [(np.arange(40), np.arange(40, 60))]
    problem = Problem(X, y, folds, lambda rows, predictions: np.abs(predictions - y[rows]).mean(axis=-1))
    model = get_model_class(name)()
    space = model.search_stages(3, model.search_space)[0] if name == "delm" else model.search_space
    objective = build_objective(model, problem, space)
    candidates = objective.starts() or [{}]
    outcomes = objective.score(candidates, [])
    assert cloudpickle.loads(serialize_value(objective)).score(candidates, []) == outcomes
