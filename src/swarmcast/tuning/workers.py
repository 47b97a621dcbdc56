"""Candidate evaluation in the calling thread, in threads or in processes. The choice never affects the values."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, Self

lazy from joblib import cpu_count

from swarmcast.errors import InputError
from swarmcast.objective import Objective, Outcome, Trial
from swarmcast.parallel.executor import Executor, Worker
from swarmcast.parallel.process import SerializationError, WorkerProcess, WorkerTerminatedError
from swarmcast.parallel.threads import limit_native_threads, limit_thread_pools
from swarmcast.space import Params

MIN_THREAD_SECONDS = 5e-4  # Shorter items lose more to the GIL than a second core gains.
MIN_CONTENDED_THREAD_SECONDS = 0.03  # Longer items use threads even after GIL contention.
MIN_PROCESS_SECONDS = 0.01  # Shorter items lose more to pickling than a second core gains.

type WorkItem = list[Params] | Trial
"""A group of candidates to score, or a trial to rescore."""


class ItemResult(NamedTuple):
    """The outcomes of the work item at `item_index`, one for each candidate, and their total duration."""

    item_index: int
    outcomes: list[Outcome]
    seconds: float


def get_candidates(item: WorkItem) -> list[Params]:
    """Return the candidates that `item` evaluates."""
    return [item.params] if isinstance(item, Trial) else item


def make_failed_outcome(message: str) -> Outcome:
    """Return the outcome of a candidate that failed with the error `message`."""
    return Outcome(math.inf, "failed", error=message)


class Evaluator:
    """A context manager that evaluates work items serially or on an `Executor`, depending on their measured duration.

    With a `timeout` (seconds per candidate), every worker is a process. Otherwise the first worker is always a thread,
    so the search continues while the processes start. `objective_factory` rebuilds `objective` in a worker process.
    A negative `jobs` counts back from the number of usable cores.
    """

    def __init__(
        self, objective: Objective, objective_factory: Callable[[], Objective], *, jobs: int, timeout: float | None
    ) -> None:
        self._objective = objective
        self._jobs = max(1, cpu_count() + 1 + jobs) if jobs < 0 else jobs
        self._timeout = timeout
        self._executor: Executor[ItemResult | None] = Executor(
            partial(_evaluate_item, objective),
            partial(_build_process_function, objective_factory),
            fallback="thread" if timeout is None else "raise",
            process_class=_EvaluationProcess,
        )
        self._exit_stack = ExitStack()
        self._use_processes = False
        self._recent_durations: deque[float] = deque(maxlen=20)
        self._remaining_serial_batches = 0
        self._backoff_count = 0

    def __enter__(self) -> Self:
        if self._jobs > 1 or self._objective.releases_gil:
            self._exit_stack.enter_context(limit_native_threads())
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.close(wait=False)  # Ctrl-C must not wait for a running candidate.
        self._exit_stack.close()

    def evaluate_items(
        self, items: Sequence[WorkItem], history: Sequence[Trial], *, remaining_seconds: float, remaining_trials: float
    ) -> Iterator[ItemResult]:
        """Yield results in order of completion. One item always runs; no other starts after `remaining_seconds`."""
        deadline = time.monotonic() + remaining_seconds
        if len(items) > 1:
            self._remaining_serial_batches -= 1
        for index, item in enumerate(items):
            if index and time.monotonic() > deadline:
                return
            if self._should_parallelize(item, len(items) - index, remaining_trials, remaining_seconds):
                try:
                    yield from self._evaluate_in_parallel(items, index, history, deadline)
                except SerializationError as error:
                    if self._timeout is None:
                        raise
                    raise InputError(
                        f"{error} `trial_timeout` needs a worker process. Make the objective picklable, or omit "
                        "`trial_timeout`."
                    ) from error
                return
            start_time = time.perf_counter()
            outcomes = _evaluate_item(self._objective, item, history)
            duration = time.perf_counter() - start_time
            self._recent_durations.append(duration)
            yield ItemResult(index, outcomes, duration)

    def _should_parallelize(
        self, item: WorkItem, item_count: int, remaining_trials: float, remaining_seconds: float
    ) -> bool:
        if self._timeout is not None:
            return True
        if self._jobs == 1 or item_count == 1:
            return False
        durations = self._recent_durations
        if self._objective.releases_gil:
            is_contended = self._remaining_serial_batches >= 0
            min_duration = MIN_CONTENDED_THREAD_SECONDS if is_contended else MIN_THREAD_SECONDS
            # Rescoring is expensive, however short the preceding approximate evaluations were.
            return isinstance(item, Trial) or not durations or sum(durations) / len(durations) > min_duration
        if durations and not self._use_processes:
            # The switch is irreversible, so use the median duration, and discount the imports of the first item.
            startup_seconds = _estimate_startup_seconds()
            if len(durations) > 1:
                median_duration = sorted(durations)[(len(durations) - 1) // 2]
            else:
                median_duration = durations[0] - startup_seconds
            expected_seconds = min(remaining_seconds, remaining_trials * median_duration)
            self._use_processes = median_duration > MIN_PROCESS_SECONDS and expected_seconds > startup_seconds
        return self._use_processes

    def _evaluate_in_parallel(
        self, items: Sequence[WorkItem], first_index: int, history: Sequence[Trial], deadline: float
    ) -> Iterator[ItemResult]:
        def run_item(index: int, worker: Worker) -> ItemResult | None:
            if index != indices[0] and time.monotonic() > deadline:
                return None
            start_time = time.perf_counter()
            outcomes = self._evaluate_on_worker(worker, items[index], history)
            return ItemResult(index, outcomes, time.perf_counter() - start_time)

        # The largest items start first, which balances the load at the end of the batch.
        indices = sorted(range(first_index, len(items)), key=lambda index: -len(get_candidates(items[index])))
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        for index in indices:
            self._executor.submit_task(partial(run_item, index))
        for worker_index in range(self._executor.worker_count, min(self._jobs, len(indices))):
            if self._timeout is not None or (self._use_processes and worker_index > 0):
                self._executor.add_process_worker()
            else:
                self._executor.add_thread_worker()
        item_seconds = 0.0
        for result in self._executor.iterate_results():
            if result:
                item_seconds += result.seconds
                self._recent_durations.append(result.seconds)
                yield result
        self._update_backoff(time.perf_counter() - wall_start, time.process_time() - cpu_start, item_seconds)

    def _evaluate_on_worker(self, worker: Worker, item: WorkItem, history: Sequence[Trial]) -> list[Outcome]:
        """Evaluate `item`. If a group hangs or crashes, evaluate its candidates separately to isolate the failure."""
        candidates = get_candidates(item)
        try:
            return worker(item, history, timeout=self._timeout and self._timeout * len(candidates))
        except TimeoutError:
            message = f"it exceeded the trial timeout of {self._timeout:g} s"
        except WorkerTerminatedError:
            message = "its worker process terminated twice"
        if len(candidates) == 1:
            return [make_failed_outcome(message)]
        return [self._evaluate_on_worker(worker, [params], history)[0] for params in candidates]

    def _update_backoff(self, wall_seconds: float, cpu_seconds: float, item_seconds: float) -> None:
        """Under GIL contention, run short items serially for an exponentially growing number of batches."""
        # Switching threads uses about as much CPU time as the threads spend waiting.
        waiting_seconds = item_seconds - cpu_seconds
        if waiting_seconds > 0.1 * item_seconds and cpu_seconds - waiting_seconds < 1.15 * wall_seconds:
            self._backoff_count += 1
            self._remaining_serial_batches = 2 ** (self._backoff_count + 1)
        else:
            self._backoff_count = 0


class _EvaluationProcess(WorkerProcess):
    """A worker process that keeps a copy of the history, so that each call sends only the new trials."""

    _sent_trial_count = 0

    def call_function(self, *arguments: Any, timeout: float | None = None) -> Any:
        item, history = arguments
        if self.ensure_started():
            self._sent_trial_count = 0
        new_trials = history[self._sent_trial_count :]
        self._sent_trial_count = len(history)
        return super().call_function(item, new_trials, timeout=timeout)


def _build_process_function(objective_factory: Callable[[], Objective]) -> Callable[..., list[Outcome]]:
    """Build the function that `_EvaluationProcess` calls. This runs in the worker process."""
    limit_thread_pools()
    objective = objective_factory()
    limit_thread_pools()  # Building the objective may have loaded more libraries.
    history: list[Trial] = []

    def evaluate_with_history(item: WorkItem, new_trials: Sequence[Trial]) -> list[Outcome]:
        history.extend(new_trials)
        return _evaluate_item(objective, item, history)

    return evaluate_with_history


def _estimate_startup_seconds() -> float:
    """Estimate the start-up time of a worker process, which is mostly imports."""
    return 1.5 if "sklearn" in sys.modules else 0.4


def _evaluate_item(objective: Objective, item: WorkItem, history: Sequence[Trial]) -> list[Outcome]:
    """Evaluate `item`. If a group raises, evaluate its candidates separately to isolate the failure."""
    try:
        outcomes = [objective.rescore(item)] if isinstance(item, Trial) else objective.score(item, history)
        return [_normalize_outcome(outcome) for outcome in outcomes]
    except Exception as error:
        if isinstance(item, Trial) or len(item) == 1:
            return [make_failed_outcome(f"{type(error).__name__}: {error}")]
        return [_evaluate_item(objective, [params], history)[0] for params in item]


def _normalize_outcome(outcome: Outcome) -> Outcome:
    """Convert a failed or non-finite outcome to the canonical failed outcome."""
    if outcome.state == "failed":
        return make_failed_outcome(outcome.error)
    for value in (outcome.value, outcome.second):
        if value is not None and not math.isfinite(value):
            return make_failed_outcome(f"the score was {value}")
    return outcome
