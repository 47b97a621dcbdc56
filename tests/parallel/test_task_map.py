import os
import socket
import subprocess
import sys
import threading
import time
import warnings

import pandas as pd
import pytest
from operation_data import RIDGE_OPTIONS, make_fleet_frame, make_load_frame

import swarmcast as sc
from swarmcast.parallel import task_map
from swarmcast.parallel.task_map import map_tasks


def test_local_map_preserves_order_and_retries_terminated_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(task_map, "START_DELAY_SECONDS", 0)

    def compute_square(parent_pid, item):
        crash_marker = tmp_path / "crashed"
        retry_marker = tmp_path / "retried"
        if os.getpid() == parent_pid:
            deadline = time.monotonic() + 120
            while not retry_marker.exists() and time.monotonic() < deadline:
                time.sleep(0.05)
        elif crash_marker.exists():
            retry_marker.touch()
        else:
            crash_marker.touch()
            os._exit(1)
        return item**2

    counts = []
    assert map_tasks(compute_square, os.getpid(), range(5), jobs=2, on_progress=counts.append) == [0, 1, 4, 9, 16]
    assert counts == [1, 2, 3, 4, 5]
    assert (tmp_path / "retried").exists()


class FailsOnUnpickling:
    def __reduce__(self):
        return int, ("no number",)


@pytest.mark.parametrize(("shared_data", "message"), [(threading.Lock(), "lock"), (FailsOnUnpickling(), "no number")])
def test_unserializable_data_runs_in_calling_process_with_one_warning(monkeypatch, recwarn, shared_data, message):
    monkeypatch.setattr(task_map, "START_DELAY_SECONDS", 0)
    warnings.simplefilter("always")
    recorded_warnings = recwarn.list

    def compute_square(_, item):
        deadline = time.monotonic() + 120
        while not recorded_warnings and time.monotonic() < deadline:
            time.sleep(0.02)
        return item**2

    assert map_tasks(compute_square, shared_data, range(4), jobs=3) == [0, 1, 4, 9]
    assert len(recorded_warnings) == 1
    assert message in str(recorded_warnings[0].message)


@pytest.mark.parametrize("options", [{"model": "arima-lssvr"}, {"model": "lssvr", "lags": "search"}])
def test_trial_timeout_does_not_change_lag_or_order_search(options):
    options = {"target": "load", "horizon": 1, "trials": 3, "jobs": 1, **options}
    expected = sc.fit(make_load_frame(300), **options)
    actual = sc.fit(make_load_frame(300), trial_timeout=300, **options)
    pd.testing.assert_frame_equal(actual.backtest, expected.backtest, check_exact=True)


def test_exception_aborts_map():
    with pytest.raises(ZeroDivisionError):
        map_tasks(divmod, 1, [1, 0, 2], jobs=2)


def test_missing_dask_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(sc.InputError, match=r"swarmcast\[dask\]"):
        map_tasks(divmod, 1, [1], 1, "tcp://127.0.0.1:1")


def test_unresponsive_scheduler_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(task_map, "CLUSTER_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(sc.InputError, match="No Dask scheduler responds"):
            map_tasks(divmod, 1, [1], 1, f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}")


@pytest.fixture
def cluster(tmp_path):
    """Yield a cluster on the loopback interface, and its two worker processes."""
    distributed = pytest.importorskip("distributed")
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=0, processes=False, **options) as local_cluster:
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            local_cluster.scheduler_address,
            "--host",
            "127.0.0.1",
        ]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen([*command, "--local-directory", tmp_path]) for _ in range(2)]
        try:
            local_cluster.wait_for_workers(2, timeout=120)
            yield local_cluster, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_cluster_matches_local_results_after_losing_worker(cluster):
    local_cluster, workers = cluster
    fleet = make_fleet_frame({f"s{seed}": make_load_frame(300, seed) for seed in range(6)})
    options = {"target": "load", "id": "site", "horizon": 2, **RIDGE_OPTIONS}

    def kill_worker(stage, completed_count, *_):
        if completed_count == 1:
            workers[0].kill()

    cluster_run = sc.fit(fleet, cluster=local_cluster.scheduler_address, progress=kill_worker, **options)
    local_run = sc.fit(fleet, **options)
    assert workers[0].poll() is not None
    assert len(local_cluster.scheduler.workers) == 1
    assert not cluster_run.failures
    pd.testing.assert_frame_equal(cluster_run.backtest, local_run.backtest, check_exact=True)
    pd.testing.assert_frame_equal(cluster_run.forecast, local_run.forecast, check_exact=True)

    options = {"target": "load", "model": "lssvr", "optimizer": ["boa", "random"], "seeds": 2, "trials": 6, "jobs": 1}
    cluster_runs = sc.compare(make_load_frame(300), cluster=local_cluster.scheduler_address, **options).runs
    local_runs = sc.compare(make_load_frame(300), **options).runs
    pd.testing.assert_frame_equal(
        cluster_runs.drop(columns="seconds"), local_runs.drop(columns="seconds"), check_exact=True
    )
