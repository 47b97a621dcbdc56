"""A worker process that can hang or crash without affecting its parent."""

import os
import pickle
import signal
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any
lazy from multiprocessing import Pipe
lazy from multiprocessing.connection import wait

lazy import cloudpickle
lazy import psutil
lazy from joblib.externals.loky.backend import get_context

from swarmcast.errors import InputError


class SerializationError(InputError):
    """A value cannot be pickled, or cannot be unpickled in a worker process."""

    @classmethod
    def from_cause(cls, cause: Exception) -> SerializationError:
        """Return an error whose message includes that of `cause`."""
        return cls(f"The task cannot be sent to a worker process ({cause}).")


class WorkerTerminatedError(Exception):
    """A worker process terminated before it returned a result."""


def serialize_value(value: Any) -> bytes:
    """Pickle `value`, which may contain lambdas and classes defined in a notebook."""
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise SerializationError.from_cause(error) from error


class WorkerProcess:
    """A process that builds a function once and then calls it on request.

    Only one thread may call it. Any thread may close it.

    Parameters
    ----------
    serialized_factory : bytes
        A pickled callable without arguments that returns the function.
    """

    def __init__(self, serialized_factory: bytes) -> None:
        self._serialized_factory = serialized_factory
        self._process: Any = None
        self._lock = threading.Lock()
        self._is_closed = False

    def ensure_started(self) -> bool:
        """Start the process unless it is running, wait until the function is built, and return whether it is new."""
        if self._process:
            return False
        try:
            with self._lock:
                if self._is_closed:
                    raise CancelledError
                self._connection, child_connection = Pipe()
                liveness_reader, self._liveness_writer = Pipe(duplex=False)
                with child_connection, liveness_reader:
                    # Unlike multiprocessing's "spawn", loky's start method does not run the user's script again.
                    context = get_context("loky")
                    process = context.Process(target=_serve_requests, args=(child_connection, liveness_reader))
                    process.start()
                self._process = process
            self._send_request(self._serialized_factory)
        except CancelledError:
            raise
        except Exception as error:
            self._kill_process_tree()
            raise SerializationError.from_cause(error) from error
        return True

    def call_function(self, *arguments: Any, timeout: float | None = None) -> Any:
        """Return the function's result for `arguments`, or raise its exception.

        After `timeout` seconds, kill the process and raise `TimeoutError`. After that error or
        `WorkerTerminatedError`, the next call starts a new process.
        """
        self.ensure_started()
        return self._send_request(serialize_value(arguments), timeout)

    def close(self) -> None:
        """Kill the process. A call in progress, and every later call, raises `CancelledError`."""
        self._is_closed = True
        self._kill_process_tree()

    def _send_request(self, request: bytes, timeout: float | None = None) -> Any:
        try:
            self._connection.send_bytes(request)
            response = self._connection.recv_bytes() if wait([self._connection], timeout) else None
        except EOFError, OSError:
            self._kill_process_tree()
            if self._is_closed:
                raise CancelledError from None
            raise WorkerTerminatedError("the worker process terminated") from None
        if response is None:
            self._kill_process_tree()
            raise TimeoutError
        result, error = pickle.loads(response)
        if error is not None:
            raise error
        return result

    def _kill_process_tree(self) -> None:
        with self._lock:
            process = self._process
            self._process = None
            if process and process.is_alive():
                with suppress(psutil.NoSuchProcess):
                    root_process = psutil.Process(process.pid)
                    for tree_process in [root_process, *root_process.children(recursive=True)]:
                        with suppress(psutil.Error):
                            tree_process.kill()
                process.join()


def _serve_requests(connection: Any, liveness_reader: Any) -> None:
    """Run the worker's main loop. The first request is the factory, and each later one holds call arguments."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C also reaches the parent, which kills its workers.
    threading.Thread(target=_terminate_on_parent_exit, args=(liveness_reader,), daemon=True).start()
    function: Callable[..., Any] | None = None
    with suppress(EOFError, OSError):
        while request := connection.recv_bytes():
            try:
                if function is None:
                    function = pickle.loads(request)()
                    result = None
                else:
                    result = function(*pickle.loads(request))
                response = serialize_value((result, None))
            except BaseException as error:
                error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                response = serialize_value((None, error))
            connection.send_bytes(response)


def _terminate_on_parent_exit(liveness_reader: Any) -> None:
    """Exit when the pipe closes. Every operating system closes it when the parent exits, even if it is killed."""
    with suppress(EOFError, OSError):
        liveness_reader.recv_bytes()
    os._exit(1)
