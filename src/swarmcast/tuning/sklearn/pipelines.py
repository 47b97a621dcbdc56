"""The fast search of a pipeline's final step, for a space that contains only that step's parameters."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, get_tags

from swarmcast.objective import Loss, Problem
from swarmcast.space import Space
from swarmcast.tuning.estimators import subsample_problem, tune
from swarmcast.tuning.folds import clone_with_params, take_rows
from swarmcast.tuning.options import SearchOptions
from swarmcast.tuning.result import SearchResult


def get_final_step(estimator: Any, parameter_names: Iterable[str] = ()) -> tuple[str, Any]:
    """Return the parameter prefix and the estimator of a pipeline's final step.

    If `estimator` is not a pipeline, or one of `parameter_names` belongs to another step, return ("", estimator).
    """
    if isinstance(estimator, Pipeline):
        step_name, model = estimator.steps[-1]
        if all(name.startswith(f"{step_name}__") for name in parameter_names):
            return f"{step_name}__", model
    return "", estimator


def add_prefix(prefix: str, mapping: Mapping[str, Any]) -> dict[str, Any]:
    """Return `mapping` with `prefix` added to each key."""
    return {prefix + name: value for name, value in mapping.items()}


def _remove_prefix(prefix: str, mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in mapping.items()}


def to_float_array(data: Any, model: Any = None) -> np.ndarray | None:
    """Convert a target, or the inputs of `model`, to a dense float array. Return None if that is impossible."""
    finiteness = "allow-nan" if model is not None and get_tags(model).input_tags.allow_nan else True
    try:
        return check_array(data, dtype=np.float64, order="C", ensure_2d=model is not None, ensure_all_finite=finiteness)
    except TypeError, ValueError:
        return None


def tune_final_step(estimator: Any, problem: Problem, space: Space, options: SearchOptions) -> SearchResult | None:
    """Tune a model or a pipeline's final step on dense float inputs. Return None if they cannot be converted."""
    prefix, model = get_final_step(estimator, space)
    if prefix and len(estimator.steps) > 1:
        if options.subsample:
            # Subsample first, so that the transformers are fitted on the same rows as the final step.
            problem = subsample_problem(problem, options.subsample)
            options = replace(options, subsample=None)
        model_problem = _transform_problem(estimator, problem)
    else:
        X = to_float_array(problem.X, model)
        model_problem = None if X is None else replace(problem, X=X)
    if model_problem is None:
        return None
    warm_start = options.warm_start and _remove_prefix(prefix, options.warm_start)
    result = tune(model, model_problem, _remove_prefix(prefix, space), replace(options, warm_start=warm_start))
    return _to_pipeline_result(result, estimator, prefix) if prefix else result


def _to_pipeline_result(result: SearchResult, pipeline: Pipeline, prefix: str) -> SearchResult:
    prefixed_trials = {
        id(trial): replace(
            trial,
            params=add_prefix(prefix, trial.params),
            outcome=replace(trial.outcome, learnt=add_prefix(prefix, trial.outcome.learnt)),
        )
        for trial in result.history
    }
    return replace(
        result,
        history=list(prefixed_trials.values()),
        ranking=[prefixed_trials[id(trial)] for trial in result.ranking],
        space=add_prefix(prefix, result.space),
        fixed_params=add_prefix(prefix, result.fixed_params),
        base_estimator=clone_with_params(pipeline, {prefix.removesuffix("__"): result.base_estimator}),
    )


def _transform_problem(pipeline: Pipeline, problem: Problem) -> Problem | None:
    """Return the final step's problem, or None if the transformed inputs are not numeric arrays of equal width.

    The transformers are fitted on each fold's training rows only, so each fold gets a separate copy of its rows.
    """
    blocks = []
    folds = []
    train_start = 0
    for train_rows, validation_rows in problem.folds:
        transformers = clone(pipeline[:-1])
        blocks.append(transformers.fit_transform(take_rows(problem.X, train_rows), problem.y[train_rows]))
        blocks.append(transformers.transform(take_rows(problem.X, validation_rows)))
        validation_start = train_start + len(train_rows)
        validation_stop = validation_start + len(validation_rows)
        folds.append((np.arange(train_start, validation_start), np.arange(validation_start, validation_stop)))
        train_start = validation_stop
    arrays = [array for block in blocks if (array := to_float_array(block, pipeline[-1])) is not None]
    if len(arrays) < len(blocks) or len({array.shape[1] for array in arrays}) > 1:
        return None
    source_rows = np.concatenate([rows for fold in problem.folds for rows in fold])
    return replace(
        problem,
        X=np.vstack(arrays),
        y=problem.y[source_rows],
        folds=folds,
        weights=None if problem.weights is None else problem.weights[source_rows],
        loss=partial(_compute_source_loss, problem.loss, source_rows),
        second_loss=partial(_compute_source_loss, problem.second_loss, source_rows) if problem.second_loss else None,
    )


def _compute_source_loss(loss: Loss, source_rows: np.ndarray, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return loss(source_rows[rows], predictions)
