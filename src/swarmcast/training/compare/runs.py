"""Execution of a comparison's runs in parallel, their results, and the journal from which they resume."""

import base64
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from swarmcast.errors import InputError
from swarmcast.evaluation.metrics import Scores
from swarmcast.optimizers.custom import OptimizerError, compute_checksum
from swarmcast.parallel.series_map import TaskFailure, call_catching_errors
from swarmcast.parallel.task_map import map_tasks
from swarmcast.settings.config import get_worker_count
from swarmcast.space import Float
from swarmcast.training.compare.spec import ComparisonSpec, RunSpec
from swarmcast.training.searches import RunContext
from swarmcast.tuning import minimize
from swarmcast.tuning.journal import Journal

JOURNAL_FILE = "runs.jsonl"
MAX_CHECKPOINTS = 1500  # Per run. More give a finer convergence curve and a larger convergence.csv.
WORKER_TERMINATED_MESSAGE = "The worker process terminated twice, possibly out of memory. Reduce `jobs`."


class BacktestResult(NamedTuple):
    """The performance of one run's model on the test period."""

    scores: Scores
    origin_losses: np.ndarray
    """Mean absolute error of each origin, or mean squared error if the search minimized a squared loss."""
    forecast: np.ndarray
    """Flattened from (n_origins, n_leads). Empty for a seed whose forecasts are not retained."""


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """The result of one run. A failed run has only `error`, and a naive forecast only `backtest`."""

    error: str = ""
    objective_value: float = np.nan
    """The lowest validation error or function value that the search found."""
    trial_count: int = 0
    convergence: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The best objective value so far at each evaluation number in `compute_checkpoints`."""
    cpu_seconds: float = np.nan
    params: str = ""
    """The best parameters, as space-separated name=value pairs."""
    backtest: BacktestResult | None = None


type RunResults = list[tuple[RunSpec, RunResult]]
type RunFunction[T] = Callable[[T, RunSpec], RunResult]


def compute_checkpoints(trial_count: int, budget: int) -> np.ndarray:
    """Return the 1-based evaluation numbers at which a run's convergence is recorded.

    These are all evaluations or, if `budget` exceeds `MAX_CHECKPOINTS`, the first, every n-th and the last.
    """
    stride = math.ceil(budget / MAX_CHECKPOINTS)
    return np.unique([1, *range(stride, trial_count, stride), trial_count])[:trial_count]


def select_checkpoints(convergence: np.ndarray, budget: int) -> np.ndarray:
    """Select the checkpoints from `convergence`, which has one value per evaluation."""
    return convergence[compute_checkpoints(len(convergence), budget) - 1]


def execute_runs[T](run_function: RunFunction[T], shared: T, spec: ComparisonSpec, context: RunContext) -> RunResults:
    """Return the result of each run in `spec`, calling `run_function(shared, run)` for those not in the journal.

    Raises `InputError` if every run fails, and `OptimizerError` if a custom optimizer does.
    """
    keys = [_make_key(run) for run in spec.runs]
    with _open_journal(context.journal_directory) as journal:
        results = _read_results(journal, keys)
        pending_indices = [index for index, key in enumerate(keys) if key not in results]

        def record_result(pending_index: int, result: RunResult) -> None:
            key = keys[pending_indices[pending_index]]
            results[key] = result
            if journal.path and not result.error:
                journal.append_entries({key: _serialize_result(result)})

        def report_progress(_: int) -> None:
            if context.progress:
                context.progress("Comparing", len(results), len(keys), None)

        report_progress(0)
        map_tasks(
            partial(_execute_run, run_function),
            shared,
            [spec.runs[index] for index in pending_indices],
            get_worker_count(spec.settings),
            spec.settings.cluster,
            report_progress,
            on_result=record_result,
            terminated_result=RunResult(error=WORKER_TERMINATED_MESSAGE),
        )
    if all(result.error for result in results.values()):
        raise InputError(results[keys[0]].error)
    return [(run, results[key]) for run, key in zip(spec.runs, keys, strict=True)]


def read_finished_runs(spec: ComparisonSpec, journal_directory: Path) -> RunResults:
    """Return the runs of `spec` that are recorded in the journal in `journal_directory`."""
    runs_by_key = {_make_key(run): run for run in spec.runs}
    with _open_journal(journal_directory) as journal:
        return [(runs_by_key[key], result) for key, result in _read_results(journal, list(runs_by_key)).items()]


def _execute_run[T](run_function: RunFunction[T], shared: T, run: RunSpec) -> RunResult:
    """Return an exception as a failed result, so that other runs continue.

    An error in a custom optimizer is raised instead and stops the comparison, because the user must fix that code.
    """
    if run.method in ("tpe", "cmaes"):
        _import_optimizer_library(run.method)
    result = call_catching_errors(partial(_call_catching_optimizer_error, run_function), shared, run)
    if isinstance(result, OptimizerError):
        raise OptimizerError(f"{run.model}, seed {run.seed}: {result}") from result
    return RunResult(error=result.message) if isinstance(result, TaskFailure) else result


def _call_catching_optimizer_error[T](
    run_function: RunFunction[T], shared: T, run: RunSpec
) -> RunResult | OptimizerError:
    try:
        return run_function(shared, run)
    except OptimizerError as error:
        return error


@cache
def _import_optimizer_library(name: str) -> None:
    """Trigger the lazy imports of the optimizer `name`, so that they do not count towards a run's CPU time."""
    minimize(lambda params: params["x"] ** 2, {"x": Float(0, 1), "y": Float(0, 1)}, optimizer=name, n_trials=12)


def _open_journal(journal_directory: Path | None) -> Journal:
    return Journal(journal_directory and journal_directory / JOURNAL_FILE, {})


def _make_key(run: RunSpec) -> str:
    """Return the journal key of `run`. The checksum invalidates the runs of a custom optimizer that was edited."""
    return f"{run.model}|{run.optimizer}|{compute_checksum(run.method)}|{run.seed}"


def _read_results(journal: Journal, keys: Sequence[str]) -> dict[str, RunResult]:
    try:
        return {key: _deserialize_result(journal.entries[key]) for key in keys if key in journal.entries}
    except (KeyError, TypeError, ValueError) as error:
        raise journal.make_resume_error("it is damaged") from error


def _serialize_result(result: RunResult) -> dict[str, Any]:
    """Return the journal record of `result`. Its keys are part of the file format and must not change."""
    backtest_fields = None
    if backtest := result.backtest:
        backtest_fields = [backtest.scores, _encode_array(backtest.origin_losses), _encode_array(backtest.forecast)]
    return {
        "result": {
            "error": result.error,
            "value": result.objective_value,
            "trials": result.trial_count,
            "curve": _encode_array(result.convergence),
            "seconds": result.cpu_seconds,
            "params": result.params,
            "tested": backtest_fields,
        }
    }


def _deserialize_result(record: dict[str, Any]) -> RunResult:
    fields = record["result"]
    backtest = None
    if fields["tested"]:
        scores, origin_losses, forecast = fields["tested"]
        backtest = BacktestResult(scores, _decode_array(origin_losses), _decode_array(forecast))
    return RunResult(
        error=fields["error"],
        objective_value=fields["value"],
        trial_count=fields["trials"],
        convergence=_decode_array(fields["curve"]),
        cpu_seconds=fields["seconds"],
        params=fields["params"],
        backtest=backtest,
    )


def _encode_array(values: np.ndarray) -> str:
    return base64.b64encode(values.astype("<f8").tobytes()).decode()


def _decode_array(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f8")
