"""The scheduler that runs searches, fleets and comparisons in threads and worker processes."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from queue import Empty, SimpleQueue
from typing import Any, Literal

from swarmcast.parallel.process import SerializationError, WorkerProcess, WorkerTerminatedError, serialize_value
from swarmcast.parallel.threads import limit_thread_pools

type Worker = Callable[..., Any]
"""`worker(*arguments, timeout=None)` calls the executor's function, in the current thread or in a worker process.

A process is killed after `timeout` seconds, which raises `TimeoutError`; a thread ignores `timeout`. If a process
terminates, the call is retried once in a new process before `WorkerTerminatedError` is raised.
"""

type Task[R] = Callable[[Worker], R]
"""A callable that runs in the parent process and receives the worker that it was assigned to."""


class Executor[R]:
    """A task queue served by threads, each of which calls a function directly or in a dedicated process.

    An exception in a task stops all workers from starting further tasks. Only the thread that created the executor
    may call its methods, and it must call `close`.

    Parameters
    ----------
    function : callable
        The function that workers call in this process.
    function_factory : callable
        Returns an equivalent function in a worker process. It is pickled when the first process worker is added.
    fallback : {"thread", "skip", "raise"}
        What a process worker does if `function_factory` cannot be sent to it: call `function` in its thread, take no
        tasks, or raise `SerializationError`. The first two warn once.
    process_class : type, default WorkerProcess
        The class of the worker processes.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        function_factory: Callable[[], Callable[..., Any]],
        *,
        fallback: Literal["thread", "skip", "raise"],
        process_class: type[WorkerProcess] = WorkerProcess,
    ) -> None:
        self._function = function
        self._function_factory = function_factory
        self._fallback = fallback
        self._process_class = process_class
        self._tasks: SimpleQueue[Task[R] | None] = SimpleQueue()  # None tells one thread to exit.
        self._results: SimpleQueue[R | BaseException] = SimpleQueue()
        self._pending_count = 0
        self._threads: list[threading.Thread] = []
        self._processes: list[WorkerProcess] = []
        self._stop_event = threading.Event()
        self._warning_lock = threading.Lock()  # Acquired, and never released, by the one thread that warns.

    @property
    def worker_count(self) -> int:
        """The number of workers started so far."""
        return len(self._threads)

    def submit_task(self, task: Task[R]) -> None:
        """Queue `task`. Tasks start in the order of submission."""
        self._pending_count += 1
        self._tasks.put(task)

    def add_thread_worker(self) -> None:
        """Start a worker that calls the function in a thread of this process."""
        self._start_thread(self._serve_in_thread)

    def add_process_worker(self, start_delay: float = 0.0) -> None:
        """Start a worker that calls the function in a new process, and takes tasks once that process is ready.

        With a `start_delay` in seconds, the process starts only if tasks are still queued after that time.
        """
        serialized_factory = self._serialized_factory
        if isinstance(serialized_factory, SerializationError):
            if self._apply_fallback(serialized_factory):
                self.add_thread_worker()
            return
        process = self._process_class(serialized_factory)
        self._processes.append(process)
        self._start_thread(partial(self._serve_in_process, process, start_delay))

    def run_queued_tasks(self) -> None:
        """Run tasks in the calling thread, alongside the workers, until the queue is empty."""
        while not self._stop_event.is_set():
            try:
                task = self._tasks.get_nowait()
            except Empty:
                return
            if task:
                self._results.put(task(self._call_in_thread))

    def iterate_results(self) -> Iterator[R]:
        """Yield the results of all submitted tasks in order of completion, or raise a worker's exception."""
        while self._pending_count:
            result = self._results.get()
            if isinstance(result, BaseException):
                raise result
            self._pending_count -= 1
            yield result

    def close(self, *, wait: bool) -> None:
        """Discard the queued tasks and kill the processes. If `wait`, also join the threads."""
        self._stop_event.set()
        for _ in self._threads:
            self._tasks.put(None)
        for process in self._processes:
            process.close()
        if wait:
            for thread in self._threads:
                thread.join()

    @cached_property
    def _serialized_factory(self) -> bytes | SerializationError:
        try:
            return serialize_value(self._function_factory)
        except SerializationError as error:
            return error  # Cached too, so that large data is not pickled again for each worker.

    def _start_thread(self, serve: Callable[[], None]) -> None:
        def serve_until_error() -> None:
            try:
                serve()
            except BaseException as error:
                self._stop_event.set()
                self._results.put(error)

        # A daemon, so that Ctrl-C does not wait for a long task.
        thread = threading.Thread(target=serve_until_error, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _serve_in_thread(self) -> None:
        limit_thread_pools("openmp")
        self._serve_tasks(self._call_in_thread)

    def _serve_in_process(self, process: WorkerProcess, start_delay: float) -> None:
        if start_delay and (self._stop_event.wait(start_delay) or self._tasks.empty()):
            return
        try:
            process.ensure_started()
        except SerializationError as error:
            if self._apply_fallback(error):
                self._serve_in_thread()
            return
        self._serve_tasks(partial(_call_with_retry, process))

    def _serve_tasks(self, worker: Worker) -> None:
        while (task := self._tasks.get()) and not self._stop_event.is_set():
            self._results.put(task(worker))

    def _call_in_thread(self, *arguments: Any, timeout: float | None = None) -> Any:
        return self._function(*arguments)

    def _apply_fallback(self, error: SerializationError) -> bool:
        """Raise `error` or warn once, and return whether the worker should use a thread instead of a process."""
        if self._fallback == "raise":
            raise error
        use_thread = self._fallback == "thread"
        if self._warning_lock.acquire(blocking=False):
            if use_thread:
                consequence = "It runs in threads instead, which may be slower."
            else:
                consequence = "It runs in fewer processes than `jobs` requests, which is slower."
            warnings.warn(f"{error} {consequence}", stacklevel=1)
        return use_thread


def _call_with_retry(process: WorkerProcess, *arguments: Any, timeout: float | None = None) -> Any:
    with suppress(WorkerTerminatedError):
        return process.call_function(*arguments, timeout=timeout)
    try:
        return process.call_function(*arguments, timeout=timeout)
    except SerializationError as error:
        raise WorkerTerminatedError("the replacement worker process terminated during start-up") from error
