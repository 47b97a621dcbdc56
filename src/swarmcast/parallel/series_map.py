"""A parallel map over named series, in which one failure does not abort the other series."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from swarmcast.errors import InputError
lazy from swarmcast.parallel.task_map import map_tasks


@dataclass(frozen=True)
class TaskFailure:
    """The error message of a failed call, returned instead of its result."""

    message: str


def map_series(
    function: Callable[[Any, Any], Any],
    shared_data: Any,
    items: Mapping[str, Any],
    jobs: int,
    cluster: str | None = None,
    progress: Callable[[str, int, int | None, float | None], None] | None = None,
    stage: str = "",
    on_result: Callable[[str, Any], None] | None = None,
    cached_results: Mapping[str, Any] | None = None,
) -> tuple[dict[str, Any], dict[str, str]]:
    """Call `function(shared_data, item)` for each series, and return the results and error messages by series id.

    `jobs` and `cluster` are as in `map_tasks`. `progress` receives `stage` and the numbers of completed and of all
    series. `on_result` receives each new successful result with its id. Series in `cached_results` are not
    recomputed. If every series fails, raise `InputError`.
    """
    outcomes = dict(cached_results or {})
    pending_ids = [series_id for series_id in items if series_id not in outcomes]

    def report_progress() -> None:
        if progress:
            progress(stage, len(outcomes), len(items), None)

    def record_outcome(index: int, outcome: Any) -> None:
        outcomes[pending_ids[index]] = outcome
        if on_result and not isinstance(outcome, TaskFailure):
            on_result(pending_ids[index], outcome)
        report_progress()

    report_progress()
    map_tasks(
        partial(call_catching_errors, function),
        shared_data,
        [items[series_id] for series_id in pending_ids],
        jobs=jobs,
        cluster=cluster,
        on_result=record_outcome,
        terminated_result=TaskFailure("The worker process terminated twice, possibly out of memory. Reduce `jobs`."),
    )
    results: dict[str, Any] = {}
    error_messages: dict[str, str] = {}
    for series_id in items:
        outcome = outcomes[series_id]
        if isinstance(outcome, TaskFailure):
            error_messages[series_id] = outcome.message
        else:
            results[series_id] = outcome
    if not results:
        series_id, message = next(iter(error_messages.items()))
        raise InputError(f"Every series failed. The first, {series_id!r}: {message}")
    return results, error_messages


def call_catching_errors(function: Callable[[Any, Any], Any], shared_data: Any, item: Any) -> Any:
    """Return `function(shared_data, item)`, or a `TaskFailure` if it raises."""
    try:
        return function(shared_data, item)
    except InputError as error:
        return TaskFailure(str(error))
    except Exception as error:
        return TaskFailure(f"{type(error).__name__}: {error}")
