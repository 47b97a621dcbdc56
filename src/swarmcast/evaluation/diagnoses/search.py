"""Checks for a hyperparameter search that has not converged. `label` names the search in a finding."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from swarmcast.evaluation.diagnoses import Diagnosis
from swarmcast.objective import Trial
from swarmcast.space import Float, Int, Vector
from swarmcast.tuning import SearchResult

MIN_RELATIVE_GAIN = 0.01  # Of the best score. A lower threshold gives recommendations that gain nothing.
MIN_SEED_RANGE = 0.05  # Of the best score. A lower threshold flags normal variation.
# With fewer trials, random variation is mistaken for a trend or for stagnation.
MIN_TREND_TRIALS = 8
MIN_STAGNATION_TRIALS = 40
# Distances as fractions of a parameter's range.
MAX_BOUND_DISTANCE = 0.02
MIN_INTERIOR_DISTANCE = 0.08
MAX_NEIGHBOR_DISTANCE = 0.08


def detect_late_improvement(result: SearchResult, label: str) -> Diagnosis | None:
    """Detect a search that exhausted its budget while the last quarter of its trials still improved the score."""
    values = _get_trial_values(result)
    if len(values) < MIN_TREND_TRIALS or result.stopped not in ("trials", "time"):
        return None
    final_count = len(values) // 4
    previous_best = values[:-final_count].min()
    if not np.isfinite(previous_best):
        return None
    gain = _compute_relative_excess(previous_best, max(result.value, values.min()))
    if gain < 2 * MIN_RELATIVE_GAIN:
        return None
    return Diagnosis(
        "still_improving",
        f"The search for {label} was still improving: before its last {final_count} trials, its best score was "
        f"{gain:.1%} worse.",
        "Raise `time_limit`." if result.stopped == "time" else f"Raise the budget, such as `trials={3 * len(values)}`.",
    )


def detect_stagnation(result: SearchResult, label: str) -> Diagnosis | None:
    """Detect an early best trial that no other trial approached. An early best alone is normal on an easy objective."""
    trials = _get_last_stage(result)
    best_trial = result.ranking[0]
    is_continuous = any(isinstance(dimension, Float | Vector) for dimension in result.space.values())
    best_number = next(number for number, trial in enumerate(trials, start=1) if trial is best_trial)
    if not is_continuous or len(trials) < MIN_STAGNATION_TRIALS or best_number > len(trials) / 4:
        return None
    other_values = [trial.outcome.value for trial in _get_evaluated_trials(result) if trial is not best_trial]
    if not other_values or (gap := _compute_relative_excess(min(other_values), result.value)) < 2 * MIN_RELATIVE_GAIN:
        return None
    return Diagnosis(
        "stalled",
        f"The search for {label} stalled: trial {best_number} of {len(trials):,} was the best, and the second best "
        f"was {gap:.1%} worse, so the region around the best was not explored.",
        "Try `local_grid`, `restarts=3` or another `optimizer`.",
    )


def detect_optimum_on_bound(result: SearchResult, label: str, name: str) -> Diagnosis | None:
    """Detect that the score improves towards a bound of the parameter `name`, and that the bound can be extended.

    Swarms also drift to the bounds of irrelevant parameters, so an interior trial must be close to the best trial in
    all other parameters.
    """
    trials = [result.ranking[0], *_get_evaluated_trials(result)]
    dimensions = {
        key: dimension
        for key, dimension in result.space.items()
        if isinstance(dimension, Float | Int) and dimension.low < dimension.high
    }
    if name not in dimensions:
        return None
    coordinates = {
        key: _normalize_values(dimensions[key], [trial.params[key] for trial in trials]) for key in dimensions
    }
    dimension = dimensions[name]
    positions = coordinates.pop(name)
    is_upper = bool(positions[0] > 0.5)
    bound_distances = 1 - positions if is_upper else positions
    low, high = _widen_range(dimension, is_upper)
    if bound_distances[0] > MAX_BOUND_DISTANCE or (low, high) == (dimension.low, dimension.high):
        return None
    interior_mask = bound_distances >= MIN_INTERIOR_DISTANCE
    neighbor_mask = np.all(
        [np.abs(other - other[0]) <= MAX_NEIGHBOR_DISTANCE for other in coordinates.values()], axis=0
    )
    if not (neighbor_mask & interior_mask).any():
        return None
    best_interior_value = min(trial.outcome.value for trial in compress(trials, interior_mask))
    if _compute_relative_excess(best_interior_value, result.value) < MIN_RELATIVE_GAIN:
        return None
    return Diagnosis(
        "on_bound",
        f"The best {name} for {label}, {result.params[name]:.3g}, is at the {'upper' if is_upper else 'lower'} bound "
        "of its range, and the score was still improving there.",
        f"Widen the range: `param='{name}={low:g}:{high:g}{':log' if dimension.log else ''}'`",
    )


def detect_seed_disagreement(scores: Sequence[float], label: str) -> Diagnosis | None:
    """Detect a wide range in `scores`, the best validation scores of searches that differ only in their seed."""
    finite_scores = [score for score in scores if np.isfinite(score)]
    if len(finite_scores) < 2:
        return None
    relative_range = _compute_relative_excess(max(finite_scores), min(finite_scores))
    if relative_range < MIN_SEED_RANGE:
        return None
    return Diagnosis(
        "seeds_disagree",
        f"Seeds disagree: of {len(finite_scores)} searches for {label}, the worst score is {relative_range:.0%} above "
        "the best, so the result depends on the seed.",
        "Raise `trials`, or try another `optimizer`.",
    )


def compute_restart_minima(result: SearchResult, restart_count: int) -> list[float]:
    """Return the best score of each restart. Restarts run consecutively, on equal fractions of the budget."""
    return [float(values.min()) for values in np.array_split(_get_trial_values(result), restart_count) if len(values)]


def _get_last_stage(result: SearchResult) -> list[Trial]:
    return [trial for trial in result.history if trial.stage == result.history[-1].stage]


def _get_evaluated_trials(result: SearchResult) -> list[Trial]:
    return [trial for trial in _get_last_stage(result) if trial.outcome.state in ("complete", "pruned")]


def _get_trial_values(result: SearchResult) -> np.ndarray:
    """Return the last stage's scores. Estimates are included, since only the finalists may be fully evaluated."""
    outcomes = [trial.outcome for trial in _get_last_stage(result)]
    return np.array([np.inf if outcome.state == "failed" else outcome.value for outcome in outcomes])


def _normalize_values(dimension: Float | Int, values: list[float]) -> np.ndarray:
    """Map `values` to 0 at the lower bound and 1 at the upper bound, on the scale of `dimension`."""
    scaled = np.array([dimension.low, dimension.high, *values])
    if dimension.log:
        scaled = np.log(scaled)
    low, high = scaled[:2]
    return (scaled[2:] - low) / (high - low)


def _compute_relative_excess(value: float, best_value: float) -> float:
    return (value - best_value) / abs(best_value) if best_value else 0.0


def _widen_range(dimension: Float | Int, is_upper: bool) -> tuple[float, float]:
    """Extend one bound of `dimension`, but not past zero, a count of one or a fraction of one."""
    low, high = dimension.low, dimension.high
    if dimension.log and isinstance(dimension, Float):
        return (low, high * 100) if is_upper else (low / 100, high)
    if is_upper:
        extended_high = 2 * high - low
        return low, min(extended_high, 1) if high <= 1 else extended_high
    if low < 0:
        return 2 * low - high, high
    return -(-low // 4) if isinstance(dimension, Int) else low / 4, high
