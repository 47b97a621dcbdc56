"""The runs of a comparison on benchmark functions."""

import time
from dataclasses import replace

import numpy as np

from swarmcast.settings.config import build_search_options
from swarmcast.space import Vector
from swarmcast.training.compare.runs import RunResult, RunResults, execute_runs, select_checkpoints
from swarmcast.training.compare.spec import ComparisonSpec, RunSpec
from swarmcast.training.searches import RunContext
from swarmcast.tuning.batched import search_batched


def compare_on_functions(spec: ComparisonSpec, context: RunContext) -> RunResults:
    """Return the results of the runs in `spec`, each of which minimizes one benchmark function."""
    worker_spec = replace(spec, runs=[])  # Workers receive their runs one at a time.
    return execute_runs(_minimize_function, worker_spec, spec, context)


def _minimize_function(spec: ComparisonSpec, run: RunSpec) -> RunResult:
    function = spec.functions[run.model]
    options = build_search_options(run.apply_to_settings(spec.settings))
    space = Vector(-function.definition.bound, function.definition.bound, function.dim)
    start_time = time.thread_time()
    convergence = np.minimum.accumulate(search_batched(function, space, options))
    cpu_seconds = time.thread_time() - start_time
    return RunResult(
        objective_value=float(convergence[-1]),
        trial_count=len(convergence),
        convergence=select_checkpoints(convergence, spec.budget),
        cpu_seconds=cpu_seconds,
    )
