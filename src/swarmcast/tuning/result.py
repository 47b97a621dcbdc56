"""The result of a search."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, Literal, get_args

import numpy as np
lazy import pandas as pd

from swarmcast.objective import State, Trial
from swarmcast.space import Params, Space, Vector
from swarmcast.tuning.pareto import find_pareto_front
lazy from swarmcast.tuning.folds import clone_with_params

type StopReason = Literal["trials", "time", "patience", "exhausted"]


def drop_vectors(params: Params, space: Space) -> Params:
    """Return `params` without those that are a `Vector` in `space`."""
    return {name: value for name, value in params.items() if not isinstance(space.get(name), Vector)}


def _compute_running_minimum(trials: Sequence[Trial]) -> np.ndarray:
    """Return the best value after each trial. Before the first complete trial, use estimates floored at its value."""
    values = np.array([trial.outcome.value for trial in trials])
    is_complete = np.array([trial.outcome.state == "complete" for trial in trials])
    first_index = is_complete.argmax()
    values[:first_index] = np.maximum(values[:first_index], values[first_index])
    values[first_index:][~is_complete[first_index:]] = math.inf
    return np.minimum.accumulate(values)


@dataclass(frozen=True, repr=False)
class SearchResult:
    """The trials of a search. All values are losses: lower is better.

    Attributes
    ----------
    params : dict
        The searched parameter values of the best trial, after any rounding by the model.
    scalar_params : dict
        `params` without `Vector` parameters.
    value : float
        The loss of the best trial.
    estimator : estimator
        The best trial as an unfitted estimator. A result of `minimize` has none.
    trials : pandas.DataFrame
        One row for each trial.
    counts : dict of str to int
        The number of trials in each state.
    convergence : numpy.ndarray of shape (n_trials,)
        The best value after each trial.
    pareto : list of Trial
        The non-dominated trials of a bi-objective search.
    history : list of Trial
        All trials, in the order in which they were proposed.
    ranking : list of Trial
        The complete trials of the last stage, best first.
    space : mapping of str to dimension
        The searched dimensions of all stages.
    stopped : {"trials", "time", "patience", "exhausted"}
        Why the search stopped: the trial budget, the time limit, no improvement, or no new candidates.
    base_estimator : estimator or None
        The estimator that was tuned, with the best parameters of earlier stages set.
    fixed_params : dict
        The best parameters of earlier stages.
    """

    history: list[Trial]
    ranking: list[Trial]
    space: Space
    stopped: StopReason
    _: KW_ONLY
    base_estimator: Any = None
    fixed_params: Params = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"SearchResult(value={self.value:.6g}, params={self.scalar_params}, trials={len(self.history)})"

    @property
    def params(self) -> Params:
        """The searched parameter values of the best trial, after any rounding by the model."""
        return self.fixed_params | self.ranking[0].params

    @property
    def scalar_params(self) -> Params:
        """`params` without `Vector` parameters, for display."""
        return drop_vectors(self.params, self.space)

    @property
    def value(self) -> float:
        """The loss of the best trial."""
        return float(self.ranking[0].outcome.value)

    @property
    def estimator(self) -> Any:
        """The best trial as an unfitted estimator, as `build` returns it."""
        return self.build(self.ranking[0])

    def ranked(self, count: int) -> list[Any]:
        """Return the best distinct candidates as unfitted estimators.

        Parameters
        ----------
        count : int
            The maximum number of estimators.

        Returns
        -------
        list of estimator
            The estimators of the first `count` trials of `ranking`, best first.

        Raises
        ------
        AttributeError
            If the search tuned no estimator.
        """
        return [self.build(trial) for trial in self.ranking[:count]]

    def build(self, trial: Trial) -> Any:
        """Return a trial as an unfitted estimator.

        Parameters
        ----------
        trial : Trial
            An element of `history`, `ranking` or `pareto`.

        Returns
        -------
        estimator
            A clone with the trial's parameters and those determined during evaluation, such as a tree count.

        Raises
        ------
        AttributeError
            If the search tuned no estimator.
        """
        if self.base_estimator is None:
            raise AttributeError("This search tuned no estimator. Read its params attribute instead.")
        return clone_with_params(self.base_estimator, trial.params | trial.outcome.learnt)

    @property
    def pareto(self) -> list[Trial]:
        """The non-dominated trials in ascending order of the first objective. Empty with a single objective."""
        return find_pareto_front(self.ranking)

    @property
    def counts(self) -> dict[State, int]:
        """The number of trials in each state: complete, pruned, repeated and failed."""
        states = [trial.outcome.state for trial in self.history]
        return {state: states.count(state) for state in get_args(State)}

    @property
    def convergence(self) -> np.ndarray:
        """The best value after each trial, reset at each stage. Estimates are used until a trial is complete."""
        stages = groupby(self.history, key=lambda trial: trial.stage)
        return np.concatenate([_compute_running_minimum(list(trials)) for _, trials in stages])

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row for each trial, with its scalar parameters, `value`, `state` and `seconds`.

        The columns `second`, `error` and `stage` are present where they apply. A parameter with the name of one of
        these columns gets the prefix `param_`.
        """
        outcomes = [trial.outcome for trial in self.history]
        columns: dict[str, list[Any]] = {
            "value": [outcome.value if math.isfinite(outcome.value) else math.nan for outcome in outcomes],
            "state": [outcome.state for outcome in outcomes],
            "seconds": [trial.seconds for trial in self.history],
        }
        if any(outcome.second is not None for outcome in outcomes):
            columns["second"] = [outcome.second for outcome in outcomes]
        if any(outcome.error for outcome in outcomes):
            columns["error"] = [outcome.error for outcome in outcomes]
        if self.history[-1].stage:
            columns["stage"] = [trial.stage for trial in self.history]
        param_columns = {}
        for name, best_value in self.scalar_params.items():
            column_name = f"param_{name}" if name in columns else name
            param_columns[column_name] = [trial.params.get(name, best_value) for trial in self.history]
        return pd.DataFrame(param_columns | columns)
