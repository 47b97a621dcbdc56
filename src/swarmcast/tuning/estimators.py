"""Hyperparameter search for scikit-learn estimators, using an estimator's fast search if it has one."""

import zlib
from dataclasses import replace
from functools import partial
from typing import Any

# The lazy imports let `minimize` run without loading scikit-learn or joblib.
import numpy as np
lazy import joblib
lazy from sklearn.base import clone

from swarmcast.errors import InputError, make_unknown_name_error
from swarmcast.objective import EstimatorLoss, Objective, Problem, Trial
from swarmcast.parallel.threads import limit_native_threads
from swarmcast.space import Params, Space
from swarmcast.tuning.encoding import validate_space
from swarmcast.tuning.journal import Journal, format_stable_repr
from swarmcast.tuning.options import UNTUNED, Progress, SearchOptions
from swarmcast.tuning.result import SearchResult
from swarmcast.tuning.search import open_journal, run_stage
lazy from swarmcast.tuning.folds import FoldObjective

MIN_SUBSAMPLE_ROWS = 20  # Training rows in each fold. Fewer is faster, but gives meaningless fits.


def tune(
    estimator: Any,
    problem: Problem,
    space: Space,
    options: SearchOptions,
    *,
    scorer: EstimatorLoss | None = None,
    fit_params: Params | None = None,
    same_data: bool = False,
) -> SearchResult:
    """Search for the parameters of an estimator that minimize its cross-validated loss.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn estimator, which is not modified. If it has `prepare_search(problem, space)`, the returned
        `Objective` evaluates the candidates. If it has `search_stages(n_features, space)`, the returned spaces are
        searched in turn, and the best parameters of each stage are set before the method is called again.
    problem : Problem
        The data, folds and loss.
    space : mapping of str to dimension
        The range of each parameter.
    options : SearchOptions
        The optimizer, budget and workers.
    scorer : callable, optional
        Replaces the losses of `problem`, and disables `prepare_search`. It maps a fitted estimator, validation inputs
        and their row indices to the loss and the second loss or None.
    fit_params : dict, optional
        Keyword arguments for the estimator's `fit`, for use with `scorer`.
    same_data : bool, default False
        Whether the caller has verified that the journal belongs to the same measurements. Its trials are then reused
        even if an upgrade has changed the features in `problem`.

    Returns
    -------
    SearchResult
        The trials of all stages, and the best estimator, unfitted.

    Raises
    ------
    InputError
        If `space` is invalid, every candidate fails, or the journal belongs to a different search.
    """
    validate_parameters(estimator, space)
    if options.subsample:
        problem = subsample_problem(problem, options.subsample)
    options = replace(options, pareto=options.pareto or problem.second_loss is not None)
    if options.optimizer == UNTUNED:
        space = {}
    identity = _compute_identity(estimator, None if same_data else problem, scorer) if options.journal else {}
    history: list[Trial] = []
    fixed_params: Params = {}
    searched_space: dict[str, Any] = {}
    estimator = clone(estimator)
    with open_journal(space, options, identity) as journal, limit_native_threads():
        stage = 0
        while stage < len(stage_spaces := _get_stage_spaces(estimator, problem, space)):
            stage_space = stage_spaces[stage]
            objective_factory = partial(build_objective, estimator, problem, stage_space, scorer, fit_params)
            stage_options = _allocate_stage_budget(options, journal, len(history), len(stage_spaces) - stage)
            result = run_stage(objective_factory, stage_space, stage_options, journal, stage=stage)
            history += result.history
            searched_space |= stage_space
            result = replace(
                result, history=history, space=searched_space, base_estimator=estimator, fixed_params=fixed_params
            )
            estimator = result.estimator
            fixed_params = result.params
            stage += 1
    return result


def subsample_problem(problem: Problem, subsample: float) -> Problem:
    """Subsample the training rows of all folds with one random draw, so that expanding folds stay nested.

    `subsample` is a fraction of the largest fold or, if above 1, its row count.
    """
    training_sets = [train_rows for train_rows, _ in problem.folds]
    priorities = np.random.default_rng(problem.seed).random(max(rows.max() for rows in training_sets) + 1)
    sorted_priorities = np.sort(priorities[max(training_sets, key=len)])
    sample_size = round(subsample * len(sorted_priorities)) if subsample <= 1 else int(subsample)
    if sample_size >= len(sorted_priorities):
        return problem

    def subsample_rows(train_rows: np.ndarray) -> np.ndarray:
        row_priorities = priorities[train_rows]
        is_sampled = row_priorities < sorted_priorities[sample_size]
        is_required = row_priorities <= np.sort(row_priorities)[:MIN_SUBSAMPLE_ROWS][-1]
        return train_rows[is_sampled | is_required]

    folds = [(subsample_rows(train_rows), validation_rows) for train_rows, validation_rows in problem.folds]
    return replace(problem, folds=folds)


def validate_parameters(estimator: Any, space: Space) -> None:
    """Raise `InputError` unless `space` is valid and names only parameters of `estimator`."""
    validate_space(space)
    estimator_params = estimator.get_params()
    for name in space:
        # A pipeline step that is itself searched may have parameters that the current step lacks.
        is_nested = any(name.startswith(f"{parent_name}__") for parent_name in space)
        if name not in estimator_params and not is_nested:
            raise make_unknown_name_error(f"{type(estimator).__name__} parameter", name, estimator_params)


def has_fast_search(estimator: Any) -> bool:
    """Return whether `estimator` has a `prepare_search` that is valid for its class.

    An inherited one is invalid in a subclass that overrides `fit`, `predict` or `score`, which it would ignore.
    """
    for base_class in type(estimator).__mro__:
        if "prepare_search" in vars(base_class):
            return True
        if any(name in vars(base_class) for name in ("fit", "predict", "score")):
            break
    return False


def build_objective(
    estimator: Any, problem: Problem, space: Space, scorer: EstimatorLoss | None = None, fit_params: Any = None
) -> Objective:
    """Return the estimator's fast objective if it applies, and otherwise a `FoldObjective`."""
    use_fast_search = scorer is None and has_fast_search(estimator)
    if use_fast_search and (objective := estimator.prepare_search(problem, space)):
        return objective
    return FoldObjective(estimator, problem, scorer, fit_params)


def _get_stage_spaces(estimator: Any, problem: Problem, space: Space) -> list[Space]:
    if space and hasattr(estimator, "search_stages"):
        return estimator.search_stages(np.shape(problem.X)[1], space)
    return [space]


def _allocate_stage_budget(
    options: SearchOptions, journal: Journal, previous_trials: int, remaining_stages: int
) -> SearchOptions:
    """Return the options of the next stage. Its time limit and progress count from the start of the whole search."""
    stage_trials = total_trials = options.trials
    if options.trials and options.trials_per_stage:
        total_trials = previous_trials + options.trials * remaining_stages
    elif options.trials:
        stage_trials = (options.trials - previous_trials) // remaining_stages
        if not stage_trials:
            raise InputError(
                f"The budget of {options.trials} trials is too small: each of the {remaining_stages} remaining search "
                "stages needs at least one. Increase the number of trials."
            )
    time_limit = options.time_limit
    if time_limit:
        remaining_seconds = max(0, time_limit - journal.elapsed_seconds)
        time_limit = time_limit - remaining_seconds * (1 - 1 / remaining_stages)

    def report_total_progress(progress: Progress) -> None:
        if options.progress:
            options.progress(Progress(previous_trials + progress.trial_count, total_trials, progress.best_value))

    is_staged = previous_trials > 0 or remaining_stages > 1
    return replace(
        options,
        trials=stage_trials,
        time_limit=time_limit,
        restarts=min(options.restarts, stage_trials or options.restarts),
        progress=report_total_progress if options.progress and is_staged else options.progress,
    )


def _compute_identity(estimator: Any, problem: Problem | None, scorer: EstimatorLoss | None) -> dict[str, str]:
    """Return the header fields that a journal must match. A loss is identified by its value for a fixed prediction."""
    estimator_repr = format_stable_repr((type(estimator).__name__, estimator.get_params()))
    identity = {"estimator": str(zlib.crc32(estimator_repr.encode()))}
    if problem is None:
        return identity
    validation_rows = problem.folds[0][1]
    predictions = np.linspace(1, 2, len(validation_rows))
    losses = [loss for loss in (problem.loss, problem.second_loss) if loss]
    metric = scorer or [f"{float(loss(validation_rows, predictions)):.9g}" for loss in losses]
    return identity | {
        "data": joblib.hash((problem.X, problem.y, problem.weights, problem.seed)),
        "folds": joblib.hash([tuple(fold) for fold in problem.folds]),
        "metric": format_stable_repr(metric),
    }
