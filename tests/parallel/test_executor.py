import os
import threading
from contextlib import contextmanager
from functools import partial

import pytest

from swarmcast.parallel.executor import Executor
from swarmcast.parallel.process import SerializationError, WorkerTerminatedError


def call_function(function, *arguments):
    return function(*arguments)


@contextmanager
def open_executor(function_factory=lambda: lambda function, *arguments: function(*arguments), fallback="raise"):
    executor = Executor(call_function, function_factory, fallback=fallback)
    try:
        yield executor
    finally:
        executor.close(wait=True)


def run_task(executor, task):
    executor.submit_task(task)
    (result,) = executor.iterate_results()
    return result


def test_process_is_reused_until_timeout_and_termination_is_retried_once(tmp_path):
    def terminate_process():
        with (tmp_path / "calls").open("a") as file:
            file.write("x")
        os._exit(1)

    def count_crashes(worker):
        with pytest.raises(WorkerTerminatedError):
            worker(terminate_process)
        return len((tmp_path / "calls").read_text())

    def get_pid_after_timeout(worker):
        with pytest.raises(TimeoutError):
            worker(lambda: threading.Event().wait(), timeout=0.05)
        return worker(os.getpid)

    with open_executor() as executor:
        executor.add_process_worker()
        first_pid = run_task(executor, lambda worker: worker(os.getpid))
        assert run_task(executor, lambda worker: worker(os.getpid)) == first_pid != os.getpid()
        assert run_task(executor, get_pid_after_timeout) != first_pid
        assert run_task(executor, count_crashes) == 2


def test_exception_is_raised_and_stops_queued_tasks():
    started_divisors = []

    def compute_quotient(divisor, worker):
        started_divisors.append(divisor)
        return worker(divmod, 1, divisor)

    with open_executor() as executor:
        for divisor in (1, 0, 2):
            executor.submit_task(partial(compute_quotient, divisor))
        executor.add_thread_worker()
        with pytest.raises(ZeroDivisionError):
            list(executor.iterate_results())
        executor.run_queued_tasks()
    assert started_divisors == [1, 0]


@pytest.mark.parametrize(("fallback", "expected_worker_count"), [("thread", 2), ("skip", 0)])
def test_unpicklable_factory_warns_once(fallback, expected_worker_count):
    lock = threading.Lock()
    with open_executor(lambda: lock, fallback) as executor:
        with pytest.warns(UserWarning, match="lock") as warnings:
            executor.add_process_worker()
            executor.add_process_worker()
        assert len(warnings) == 1
        assert executor.worker_count == expected_worker_count


def test_unpicklable_factory_raises_without_fallback():
    lock = threading.Lock()
    with open_executor(lambda: lock) as executor, pytest.raises(SerializationError, match="lock"):
        executor.add_process_worker()
