"""A parallel map over independent items, with identical results on local cores and on a Dask cluster."""

import pickle
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from swarmcast.errors import InputError
from swarmcast.parallel.executor import Executor, Worker
from swarmcast.parallel.process import SerializationError, WorkerTerminatedError, serialize_value
from swarmcast.parallel.threads import limit_native_threads

START_DELAY_SECONDS = 1.0  # A map that finishes sooner would not recover the start-up time of a process.
CLUSTER_TIMEOUT_SECONDS = 5  # A longer timeout suits a slow network, but reports a wrong address later.

type ItemFunction = Callable[[Any], Any]
type ResultCallback = Callable[[int, Any], None]
"""Called with the index of an item and its result."""


def map_tasks(
    function: Callable[[Any, Any], Any],
    shared_data: Any,
    items: Sequence[Any],
    jobs: int,
    cluster: str | None = None,
    on_progress: Callable[[int], None] | None = None,
    *,
    on_result: ResultCallback | None = None,
    terminated_result: Any = None,
) -> list[Any]:
    """Return `function(shared_data, item)` for each of `items`, in order.

    Each call uses one BLAS thread, and `shared_data` is sent to each worker once. The calls run in `jobs` local
    processes, including this one, or on the Dask scheduler at the address `cluster`. An exception aborts the map.

    As each call completes, `on_result` receives the item's index and result, and `on_progress` the number of
    completed items. An item whose worker terminates twice gets `terminated_result`; if that is None, `InputError`
    is raised.
    """
    results: dict[int, Any] = {}
    callback_lock = threading.Lock()

    def record_result(index: int, result: Any) -> None:
        if isinstance(result, WorkerTerminatedError):
            if terminated_result is None:
                raise InputError(
                    f"A worker process terminated twice on item {index}, possibly out of memory. "
                    f"Reduce `jobs` (currently {jobs})."
                )
            result = terminated_result
        with callback_lock:
            if on_result:
                on_result(index, result)
            results[index] = result
            if on_progress:
                on_progress(len(results))

    item_function = partial(_call_single_threaded, function, shared_data)
    if cluster:
        _map_on_cluster(item_function, items, cluster, record_result)
    else:
        _map_locally(item_function, items, jobs, record_result)
    return [results[index] for index in range(len(items))]


def _call_single_threaded(function: Callable[[Any, Any], Any], shared_data: Any, item: Any) -> Any:
    with limit_native_threads():
        return function(shared_data, item)


def _map_locally(function: ItemFunction, items: Sequence[Any], jobs: int, on_result: ResultCallback) -> None:
    """Process `items` in the calling thread, and in up to `jobs - 1` worker processes once those are ready."""

    def process_item(index: int, worker: Worker) -> None:
        try:
            result = worker(items[index])
        except WorkerTerminatedError as error:
            result = error
        # Called in the worker's thread, so that a result is saved even while the calling thread is busy.
        on_result(index, result)

    executor: Executor[None] = Executor(function, lambda: function, fallback="skip")
    try:
        for index in range(len(items)):
            executor.submit_task(partial(process_item, index))
        # Added first, which pickles the shared data before a call in this thread can modify it.
        for _ in range(min(jobs, len(items)) - 1):
            executor.add_process_worker(START_DELAY_SECONDS)
        executor.run_queued_tasks()
        list(executor.iterate_results())
    finally:
        executor.close(wait=True)


def _map_on_cluster(function: ItemFunction, items: Sequence[Any], address: str, on_result: ResultCallback) -> None:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError("`cluster` needs Dask. Install it with: pip install 'swarmcast[dask]'") from None
    try:
        serialized_function = serialize_value(function)
    except SerializationError as error:
        raise InputError(f"{error} Make the model and the metric picklable, or omit `cluster`.") from error
    try:
        client = Client(address, timeout=CLUSTER_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler responds at {address}. Start one with: dask scheduler") from error
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            client.wait_for_workers(1, timeout=2 * CLUSTER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise InputError(f"The Dask cluster has no workers. Start one with: dask worker {address}") from error
        # Unlike scattered data, a task stays on the scheduler, which can resend it to a replacement worker.
        function_future = client.submit(pickle.loads, serialized_function, pure=False)
        indices_by_future = {
            client.submit(_call_with_serialized_item, function_future, serialize_value(item), pure=False): index
            for index, item in enumerate(items)
        }
        for future in as_completed(indices_by_future, loop=client.loop):
            if future.cancelled():
                # With a ConnectionError as the cause, the run counts as interrupted and keeps its journal.
                message = f"The connection to the Dask scheduler at {address} was lost. Restart the scheduler."
                raise InputError(message) from ConnectionError()
            try:
                result = future.result()
            except KilledWorker:
                result = WorkerTerminatedError()
            on_result(indices_by_future.pop(future), result)
            future.release()  # Otherwise Dask recomputes the result if its worker terminates.


def _call_with_serialized_item(function: ItemFunction, serialized_item: bytes) -> Any:
    return function(pickle.loads(serialized_item))
