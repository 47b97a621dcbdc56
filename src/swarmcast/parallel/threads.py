"""Thread-based parallelism, and limits on the thread pools of native libraries.

With one BLAS and OpenMP thread for each worker, the cores are not oversubscribed and sums are reproducible.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

lazy from threadpoolctl import ThreadpoolController

_blas_lock = threading.Lock()
_blas_limiters: list[Any] = []
_active_context_count = 0


@lru_cache(maxsize=1)
def _get_controller(module_count: int) -> Any:
    """Scan for native libraries. The scan is slow and only an import changes it, so `module_count` is the cache key."""
    return ThreadpoolController()


def limit_thread_pools(user_api: str | None = None) -> Any:
    """Limit the loaded "blas" or "openmp" libraries (by default both) to one thread, and return the limiter."""
    return _get_controller(len(sys.modules)).select(user_api=user_api or ["blas", "openmp"]).limit(limits=1)


@contextmanager
def limit_native_threads() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread within the context.

    The OpenMP limit applies to the calling thread. The BLAS limit is process-wide, so the last context to exit
    restores it.
    """
    global _active_context_count
    with _blas_lock:
        _active_context_count += 1
        _blas_limiters.append(limit_thread_pools("blas"))
    try:
        with limit_thread_pools("openmp"):
            yield
    finally:
        with _blas_lock:
            _active_context_count -= 1
            while _blas_limiters and not _active_context_count:
                _blas_limiters.pop().restore_original_limits()


def start_background_task[R](function: Callable[[], R], jobs: int) -> Callable[[], R]:
    """Run `function` in a background thread and return a getter of its result. If `jobs` is 1, defer the call."""
    if jobs == 1:
        return cache(function)
    future: Future[R] = Future()

    def run_function() -> None:
        limit_thread_pools("openmp")
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()  # A daemon, so that Ctrl-C does not wait for it.
    return future.result


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T], jobs: int) -> list[R]:
    """Apply `function` to `items` in `jobs` threads. This suits NumPy and XGBoost calls, which release the GIL."""
    items = list(items)
    if jobs == 1 or len(items) < 2:
        return [function(item) for item in items]
    thread_pool = ThreadPoolExecutor(jobs, initializer=limit_thread_pools, initargs=("openmp",))
    try:
        return list(thread_pool.map(function, items))
    finally:
        thread_pool.shutdown(cancel_futures=True)
