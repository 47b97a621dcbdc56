"""The interface between the search loop and the models that it tunes."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from swarmcast.space import Params, Space

type Fold = tuple[np.ndarray, np.ndarray]
"""The training and validation row indices of one cross-validation split."""

type Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps row indices and predictions of shape (..., n_rows) to losses of shape (...). Lower is better."""

type EstimatorLoss = Callable[[Any, Any, np.ndarray], tuple[float, float | None]]
"""Maps a fitted estimator, validation inputs and their row indices to the loss and the second loss or None."""

State = Literal["complete", "pruned", "repeated", "failed"]  # Not a `type` statement, because `get_args` takes it.


@dataclass(frozen=True)
class Problem:
    """A regression problem to tune on. A candidate's value is the mean of its validation losses over the folds.

    Attributes
    ----------
    X : numpy.ndarray of shape (n_rows, n_features)
        The inputs.
    y : numpy.ndarray of shape (n_rows,)
        The target.
    folds : sequence of (numpy.ndarray, numpy.ndarray)
        The training and validation row indices of each fold.
    loss : callable
        Maps row indices and predictions of shape (..., len(indices)) to losses of shape (...). Lower is better, and
        a loss may be negative.
    weights : numpy.ndarray of shape (n_rows,), optional
        The sample weights for fitting.
    second_loss : callable, optional
        A second loss of the same form, which makes the search bi-objective.
    seed : int, default 0
        The seed for subsampling and for estimators without a `random_state`.
    """

    X: np.ndarray
    y: np.ndarray
    folds: Sequence[Fold]
    loss: Loss
    weights: np.ndarray | None = None
    second_loss: Loss | None = None
    seed: int = 0


@dataclass(frozen=True)
class Outcome:
    """The evaluation of one candidate. Every field must be JSON-serializable, because the journal stores it.

    Attributes
    ----------
    value : float
        The loss. For a pruned candidate it is an estimate, which guides the optimizer but cannot be the best trial.
    state : {"complete", "pruned", "repeated", "failed"}, default "complete"
        Whether the candidate was evaluated in full, was approximated, duplicates an earlier one, or failed.
    second : float, optional
        The second loss of a bi-objective search.
    curve : tuple of float, default ()
        Intermediate losses, used to prune later candidates.
    learnt : dict, default {}
        Estimator parameters determined during evaluation, such as a tree count, to set for the refit.
    error : str, default ""
        The error message of a failed candidate.
    fold_losses : tuple of float, default ()
        The loss on each evaluated fold, for `cv_results_`.
    """

    value: float
    state: State = "complete"
    second: float | None = None
    curve: tuple[float, ...] = ()
    learnt: Params = field(default_factory=dict)
    error: str = ""
    fold_losses: tuple[float, ...] = ()


@dataclass(frozen=True)
class Trial:
    """One candidate and its evaluation.

    Attributes
    ----------
    params : dict
        The candidate's parameter values.
    outcome : Outcome
        Its loss and state.
    seconds : float
        The wall-clock time of its evaluation, including any rescoring.
    stage : int, default 0
        The index of the search stage.
    """

    params: Params
    outcome: Outcome
    seconds: float
    stage: int = 0


def is_scored(trial: Trial) -> bool:
    """Return whether `trial` was evaluated successfully, in full or approximately."""
    return trial.outcome.state in ("complete", "pruned")


def find_best_indices(trials: Sequence[Trial], count: int, *states: State) -> list[int]:
    """Return the indices of the `count` trials in `states` with the lowest values, best first."""
    indices = [index for index, trial in enumerate(trials) if trial.outcome.state in states]
    return sorted(indices, key=lambda index: trials[index].outcome.value)[:count]


class Objective:
    """The base class of candidate evaluators.

    A model's `prepare_search` returns a subclass that shares computation between candidates. A subclass must
    implement `score`, and also `rescore` if it selects contenders or finalists.

    A score may depend on the candidate, its batch, the seed and earlier batches. It must not depend on timing, the
    number of workers or cache contents, because a resumed search replays its journal and starts with empty caches.

    Attributes
    ----------
    releases_gil : bool, default True
        Whether threads can evaluate candidates in parallel. If not, the workers are processes.
    """

    releases_gil = True

    def starts(self) -> list[Params]:
        """Return the initial candidates.

        Returns
        -------
        list of dict
            Candidates to evaluate first, which also join the optimizer's initial population. Empty by default.
        """
        return []

    def snap(self, params: Params, space: Space) -> Params:
        """Round a candidate to the values that will be evaluated. Candidates that become equal are evaluated once.

        Parameters
        ----------
        params : dict
            The candidate that the optimizer proposed.
        space : mapping of str to dimension
            The search space, which must contain the result.

        Returns
        -------
        dict
            The rounded candidate. By default, `params`.
        """
        return params

    def group(self, params: Params) -> Hashable | None:
        """Return a candidate's group key. Candidates of one batch with equal keys share one call of `score`.

        Parameters
        ----------
        params : dict
            The candidate.

        Returns
        -------
        hashable or None
            The key. None, the default, evaluates the candidate in a separate call.
        """
        return None

    def score(self, candidates: Sequence[Params], history: Sequence[Trial]) -> list[Outcome]:
        """Evaluate one group of candidates. Several threads may call this method concurrently.

        Parameters
        ----------
        candidates : sequence of dict
            The group.
        history : sequence of Trial
            The trials of earlier batches. Empty in a bi-objective search.

        Returns
        -------
        list of Outcome
            One outcome for each candidate, in order.
        """
        raise NotImplementedError

    def contenders(self, batch: Sequence[Trial], history: Sequence[Trial]) -> list[int]:
        """Select the trials of a batch to `rescore` before the optimizer receives their values.

        Parameters
        ----------
        batch : sequence of Trial
            The newly evaluated trials.
        history : sequence of Trial
            The trials of earlier batches.

        Returns
        -------
        list of int
            Indices into `batch`. Empty by default.
        """
        return []

    def finalists(self, history: Sequence[Trial]) -> list[int]:
        """Select the trials to `rescore` when the search ends. The best trial is then chosen among them.

        Parameters
        ----------
        history : sequence of Trial
            All trials of the search stage.

        Returns
        -------
        list of int
            Indices into `history`. Empty by default.
        """
        return []

    def rescore(self, trial: Trial) -> Outcome:
        """Evaluate a contender or finalist as the final model, where `score` used a cheaper approximation.

        Parameters
        ----------
        trial : Trial
            The trial, with its current outcome.

        Returns
        -------
        Outcome
            The outcome that replaces it.
        """
        raise NotImplementedError
