"""The options and progress reports of a search."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

lazy from rich.console import Console
lazy from rich.progress import Progress as ProgressBar

from swarmcast.errors import InputError
from swarmcast.optimizers import DEFAULT_OPTIMIZER, OptimizerLike, check_optimizer
from swarmcast.space import Params

UNTUNED = "none"
"""The optimizer name that evaluates an estimator once, with its current parameters."""
DEFAULT_TRIALS = 100


class Progress(NamedTuple):
    """The state of a running search.

    Attributes
    ----------
    trial_count : int
        The number of trials so far.
    total_trials : int or None
        The trial budget, or None if only time limits the search.
    best_value : float
        The lowest loss. It is an estimate until a trial is complete, and infinite while all trials have failed.
    """

    trial_count: int
    total_trials: int | None
    best_value: float


@dataclass(frozen=True)
class SearchOptions:
    """The options of `tune`.

    Parameters
    ----------
    optimizer : str or callable, default "hgwo"
        The name of a built-in optimizer, a generator function of a `Setup`, or "none" to evaluate the estimator once.
    trials : int or None, default 100
        The budget. Repeated, pruned, failed and local-grid candidates all count. None requires `time_limit`.
    time_limit : float, optional
        The time in seconds after which no new candidate starts.
    patience : int, optional
        The number of trials without improvement after which a run stops.
    restarts : int, default 1
        The number of independent optimizer runs, which share the budget.
    population : int, optional
        The population size, at least 2. By default it depends on the optimizer and the budget.
    constants : mapping of str to float, optional
        Overrides of the optimizer's constants.
    seed : int, default 0
        The optimizer's random seed.
    jobs : int, default 1
        The number of workers. -1 uses all usable cores, and -2 all but one.
    local_grid : bool, default False
        Whether to finish with a grid search around the best trial.
    subsample : float or int, optional
        The fraction of each fold's training rows to use or, if above 1, the row count of the largest fold.
    warm_start : dict, optional
        Parameter values to evaluate first and to narrow the search space around.
    trial_timeout : float, optional
        The time in seconds after which a candidate's worker process is killed and the candidate fails.
    journal : pathlib.Path, optional
        The file that records each trial. If it exists, the search resumes from it.
    progress : callable, optional
        Receives a `Progress` as trials complete.
    pareto : bool, default False
        Whether to search along the Pareto front of two objectives. `tune` sets it if the problem has a second loss.
    trials_per_stage : bool, default True
        Whether each stage of a staged search gets `trials`. If False, the stages share them.

    Attributes
    ----------
    snap : bool
        Whether a model may round candidates to share computation between them. A class attribute.

    Raises
    ------
    InputError
        If an option is invalid.
    """

    optimizer: OptimizerLike = DEFAULT_OPTIMIZER
    trials: int | None = DEFAULT_TRIALS
    time_limit: float | None = None
    patience: int | None = None
    restarts: int = 1
    population: int | None = None
    constants: Mapping[str, float] | None = None
    seed: int = 0
    jobs: int = 1
    local_grid: bool = False
    subsample: float | int | None = None
    warm_start: Params | None = None
    trial_timeout: float | None = None
    journal: Path | None = None
    progress: Callable[[Progress], None] | None = None
    pareto: bool = False
    trials_per_stage: bool = True
    snap: ClassVar[bool] = True

    def __post_init__(self) -> None:
        # The messages use the keywords of `minimize` and `SwarmSearchCV`. `fit` validates its settings earlier.
        if self.optimizer != UNTUNED:
            check_optimizer(self.optimizer, self.constants)
        _validate_integer("n_trials", self.trials, minimum=1, optional=True)
        _validate_integer("patience", self.patience, minimum=1, optional=True)
        _validate_integer("restarts", self.restarts, minimum=1)
        _validate_integer("population", self.population, minimum=2, optional=True)
        _validate_integer("seed", self.seed, minimum=0)
        _validate_positive("time_limit", self.time_limit)
        _validate_positive("trial_timeout", self.trial_timeout)
        _validate_positive("subsample", self.subsample)
        if self.subsample and self.subsample > 1 and self.subsample % 1:
            raise InputError(f"`subsample` must be a fraction up to 1 or an integer row count, not {self.subsample}.")
        if self.warm_start and not isinstance(self.warm_start, Mapping):
            raise InputError(f"`warm_start` must be a dict of parameter values, not {self.warm_start!r}.")
        if not isinstance(self.jobs, Integral) or self.jobs == 0:
            raise InputError(f"`n_jobs` must be a number of workers, or -1 for all cores, not {self.jobs!r}.")
        if self.trials is None and self.time_limit is None:
            raise InputError("A search needs a budget. Set `n_trials` or `time_limit`.")
        if self.trials is not None and self.restarts > self.trials:
            raise InputError(
                f"`restarts={self.restarts}` exceeds the budget of {self.trials} trials. "
                "Reduce `restarts` or increase the number of trials."
            )


class UnroundedOptions(SearchOptions):
    """Options that disable `Objective.snap`, for comparisons, where rounded candidates would make optimizers tie."""

    snap = False


def _validate_integer(name: str, value: Any, *, minimum: int, optional: bool = False) -> None:
    if value is None and optional:
        return
    if not (isinstance(value, Integral) and int(value) >= minimum):
        raise InputError(f"`{name}` must be an integer of at least {minimum}, not {value!r}.")


def _validate_positive(name: str, value: Any) -> None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"`{name}` must be a finite number above 0, not {value!r}.")


@contextmanager
def show_progress_bar(options: SearchOptions, enabled: bool, sign: int = 1) -> Iterator[SearchOptions]:
    """Yield `options`, updating a bar on standard error if `enabled`. The bar shows `sign` times the best loss."""
    if not enabled:
        yield options
        return
    with ProgressBar(console=Console(stderr=True)) as bar:
        task_id = bar.add_task("Searching")

        def update_bar(progress: Progress) -> None:
            description = f"{progress.trial_count}: best {sign * progress.best_value:.5g}"
            bar.update(task_id, completed=progress.trial_count, total=progress.total_trials, description=description)

        yield replace(options, progress=update_bar)
