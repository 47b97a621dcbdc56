"""The minimization of an `Objective` or a function over a search space."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from swarmcast.errors import InputError, make_unknown_name_error
from swarmcast.objective import Objective, Outcome, Trial
from swarmcast.optimizers import DEFAULT_OPTIMIZER, OptimizerLike
from swarmcast.space import BaseDimension, Params, Space
from swarmcast.tuning.driver import SearchDriver
from swarmcast.tuning.encoding import Encoding, validate_space
from swarmcast.tuning.journal import CandidateMismatchError, Journal
from swarmcast.tuning.loop import SearchLoop
from swarmcast.tuning.options import DEFAULT_TRIALS, UNTUNED, Progress, SearchOptions, show_progress_bar
from swarmcast.tuning.result import SearchResult, drop_vectors
from swarmcast.tuning.serialization import serialize_options, serialize_space
from swarmcast.tuning.workers import Evaluator


def minimize(
    objective: Callable[[Params], Any],
    space: Mapping[str, BaseDimension],
    *,
    optimizer: OptimizerLike = DEFAULT_OPTIMIZER,
    n_trials: int | None = DEFAULT_TRIALS,
    seed: int = 0,
    n_jobs: int | None = 1,
    time_limit: float | None = None,
    patience: int | None = None,
    restarts: int = 1,
    population: int | None = None,
    constants: Mapping[str, float] | None = None,
    local_grid: bool = False,
    warm_start: Params | None = None,
    pareto: bool = False,
    trial_timeout: float | None = None,
    journal: Path | str | None = None,
    verbose: bool = False,
) -> SearchResult:
    """Minimize a function over a search space.

    Parameters
    ----------
    objective : callable
        Takes a dict of parameter values and returns a number, or two numbers with `pareto`. A call that raises, or
        returns NaN or infinity, is recorded as a failed trial.
    space : mapping of str to Float, Int, Choice or Vector
        The range of each parameter.
    optimizer : str or callable, default "hgwo"
        The name of a built-in optimizer, or a generator function of a `Setup`.
    n_trials : int or None, default 100
        The maximum number of trials, including repeated and failed ones. None requires `time_limit`.
    seed : int, default 0
        The random seed. It gives the same trials for any `n_jobs`.
    n_jobs : int or None, default 1
        The number of workers. None means 1, -1 all usable cores, and -2 all but one.
    time_limit : float, optional
        The time in seconds after which no new candidate starts.
    patience : int, optional
        The number of trials without improvement after which a run stops. It is checked after each batch.
    restarts : int, default 1
        The number of independent optimizer runs, which share `n_trials` and `time_limit`.
    population : int, optional
        The population size, at least 2. By default it depends on the optimizer and `n_trials`.
    constants : mapping of str to float, optional
        Overrides of the optimizer's constants, such as ``{"c": 0.05}``.
    local_grid : bool, default False
        Whether to finish with a grid around the best trial, in steps of 10% of its values. At most a third of
        `n_trials` is reserved for it.
    warm_start : dict, optional
        Parameter values to evaluate first. The search then covers 30% of each numeric range around them.
    pareto : bool, default False
        Whether `objective` returns two values, whose Pareto front is searched.
    trial_timeout : float, optional
        The time in seconds after which a candidate is killed and fails. If set, every candidate runs in a worker
        process, so `objective` must be picklable with cloudpickle.
    journal : str or pathlib.Path, optional
        The file that records each trial. If it exists, the search resumes from it. It identifies `objective` by name
        only, so delete it after changing the function.
    verbose : bool, default False
        Whether to show a progress bar on standard error.

    Returns
    -------
    SearchResult
        The best `params` and `value`, and all `trials`.

    Raises
    ------
    InputError
        If an argument is invalid, every candidate fails, or `journal` belongs to a different search.

    Examples
    --------
    >>> import swarmcast as sc
    >>> sc.minimize(lambda params: abs(params["k"] - 2), {"k": sc.Int(1, 5)}).params
    {'k': 2}
    """
    if not callable(objective):
        raise InputError(f"`objective` must be a function of a dict of parameters, not {objective!r}.")
    if optimizer == UNTUNED or not space:
        raise InputError("minimize needs an `optimizer` other than 'none', and a `space` with at least one parameter.")
    options = SearchOptions(
        optimizer=optimizer,
        trials=n_trials,
        seed=seed,
        jobs=1 if n_jobs is None else n_jobs,
        time_limit=time_limit,
        patience=patience,
        restarts=restarts,
        population=population,
        constants=constants,
        local_grid=local_grid,
        warm_start=warm_start,
        pareto=pareto,
        trial_timeout=trial_timeout,
        journal=Path(journal) if journal else None,
    )
    for parameter_name in warm_start or ():
        if parameter_name not in space:
            raise make_unknown_name_error("`warm_start` parameter", parameter_name, space)
    function_name = getattr(objective, "__qualname__", type(objective).__name__)
    with show_progress_bar(options, verbose) as options:
        return minimize_objective(_FunctionObjective(objective, pareto), cast(Space, space), options, function_name)


def minimize_objective(objective: Objective, space: Space, options: SearchOptions, name: str = "") -> SearchResult:
    """Minimize `objective` over `space` in a single stage.

    A journal must match `space`, `options` and, if it is given, the objective's `name`. The objective's class is not
    part of the journal's identity.
    """
    validate_space(space)
    with open_journal(space, options, {"objective": name} if name else {}) as journal:
        return run_stage(lambda: objective, space, options, journal)


def open_journal(space: Space, options: SearchOptions, identity: dict[str, str]) -> Journal:
    """Open `options.journal`, whose header must match `identity`, `space` and `options`."""
    if options.journal:
        identity = identity | {"space": serialize_space(space)} | serialize_options(options)
    return Journal(options.journal, identity)


def run_stage(
    objective_factory: Callable[[], Objective],
    space: Space,
    options: SearchOptions,
    journal: Journal,
    *,
    stage: int = 0,
) -> SearchResult:
    """Run one search stage. `objective_factory` is called once in this process and once in each worker process."""
    objective = objective_factory()
    if options.optimizer == UNTUNED:
        space = {}

    def report_progress(trial_count: int, best_value: float) -> None:
        if options.progress:
            options.progress(Progress(trial_count, options.trials if space else 1, best_value))

    with Evaluator(objective, objective_factory, jobs=options.jobs, timeout=options.trial_timeout) as evaluator:
        loop = SearchLoop(
            objective=objective,
            encoding=Encoding(space),
            evaluator=evaluator,
            journal=journal,
            on_progress=report_progress if options.progress else None,
            stage=stage,
            budget=options.trials or math.inf,
            pareto=options.pareto,
            snap=options.snap,
        )
        while True:
            try:
                stop_reason = SearchDriver(loop, options, stage).run_search()
                ranking = loop.finalize_ranking()
                break
            except CandidateMismatchError:
                if callable(options.optimizer):
                    raise  # The trials of an edited custom optimizer must not be mixed with those of its old version.
                loop.restore_unreplayed_trials()
    if not ranking:
        raise _make_all_failed_error(loop.history, space)
    return SearchResult(loop.history, ranking, space, stop_reason)


def _make_all_failed_error(history: Sequence[Trial], space: Space) -> InputError:
    first_failure = next((trial for trial in history if trial.outcome.error), history[0])
    reason = first_failure.outcome.error.rstrip(".") or "it was not evaluated in full"
    return InputError(
        f"Every candidate failed ({len(history)} tried). The first, {drop_vectors(first_failure.params, space)}, "
        f"because: {reason}. Fix that error, or change the search ranges."
    )


class _FunctionObjective(Objective):
    """The adapter from a user's function to `Objective`."""

    releases_gil = False

    def __init__(self, function: Callable[[Params], Any], is_bi_objective: bool) -> None:
        self.function = function
        self.is_bi_objective = is_bi_objective

    def score(self, candidates: Sequence[Params], history: Sequence[Trial]) -> list[Outcome]:
        (params,) = candidates
        # The function receives a copy, because it may modify its argument.
        params = {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in params.items()}
        result = self.function(params)
        if self.is_bi_objective:
            first_value, second_value = result
            return [Outcome(float(first_value), second=float(second_value))]
        return [Outcome(float(result.item() if isinstance(result, np.ndarray) else result))]
