"""Selection of the screened candidates that are promoted to a full evaluation.

The `curve` of a screened trial is (loss at the coarse rank, loss at the screening rank). Promotion preserves it.
"""

import math
from collections.abc import Sequence

from swarmcast.objective import Trial, find_best_indices, is_scored
from swarmcast.space import Params

# A full evaluation costs about ten screenings, so promotions are limited. They are made in pairs, for two workers: the
# best trial by estimated loss, and the best by estimated loss minus uncertainty.
UNCERTAINTY_WEIGHTS = (0.0, 1.0)
# The budget is 1 + log(1 + trial count / scale, base) pairs, rounded down. Lower values take more time.
BUDGET_TRIAL_SCALE = 20
BUDGET_LOG_BASE = 4
MIN_RELATIVE_GAIN = 1e-3  # Required for promotion. Lower misses fewer optima but exhausts the budget earlier.
EXTRAPOLATION_FACTOR = 0.5  # Fraction of the gain between the two ranks to expect again. Higher favours complex models.
CATEGORICAL_SQUARED_DISTANCE = 100  # For a parameter whose two values have no log ratio, such as kernel names.


def estimate_full_loss(
    params: Params, curve: Sequence[float], promoted_trials: Sequence[Trial], uncertainty_weight: float = 0.0
) -> float:
    """Extrapolate `curve` to the full model, and correct it by the extrapolation error of the nearest promoted trial.

    `uncertainty_weight` times an uncertainty is subtracted. That grows with the nearest trial's distance from `params`
    and with its screening error.
    """
    nearest = min(promoted_trials, key=lambda trial: _compute_distance(params, trial.params), default=None)
    if nearest is None:
        return _extrapolate_curve(curve)
    reference = nearest.outcome
    uncertainty = abs(reference.value - reference.curve[-1]) * min(_compute_distance(params, nearest.params), 1.0)
    corrected_loss = _extrapolate_curve(curve) + reference.value - _extrapolate_curve(reference.curve)
    return corrected_loss - uncertainty_weight * uncertainty


def get_promoted_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials that have both a screening score and a full score."""
    return [trial for trial in trials if trial.outcome.state == "complete" and trial.outcome.curve]


def select_contenders(batch: Sequence[Trial], history: Sequence[Trial]) -> list[int]:
    """Return the indices in `batch` of the trials to promote, if the budget allows another pair."""
    trials = [*history, *batch]
    scored_count = sum(map(is_scored, trials))
    max_pairs = 1 + int(math.log(1 + scored_count / BUDGET_TRIAL_SCALE, BUDGET_LOG_BASE))
    if len(get_promoted_trials(trials)) >= max_pairs * len(UNCERTAINTY_WEIGHTS):
        return []
    return _select_promotions(batch, trials)


def select_finalists(history: Sequence[Trial]) -> list[int]:
    """Return the indices of the last trials to promote and of the best complete trial, or [] if none is promoted."""
    promotions = _select_promotions(history, history)
    if not promotions:
        return []
    return [*promotions, *find_best_indices(history, 1, "complete")]


def _select_promotions(trials: Sequence[Trial], history: Sequence[Trial]) -> list[int]:
    """Return the indices of up to two pruned `trials`, if either may improve on `history` by `MIN_RELATIVE_GAIN`."""
    pruned_trials = {index: trial for index, trial in enumerate(trials) if trial.outcome.state == "pruned"}
    promoted_trials = get_promoted_trials(history)
    selected_losses: dict[int, float] = {}
    for uncertainty_weight in UNCERTAINTY_WEIGHTS[: len(pruned_trials)]:
        estimated_loss, best_index = min(
            (estimate_full_loss(trial.params, trial.outcome.curve, promoted_trials, uncertainty_weight), index)
            for index, trial in pruned_trials.items()
            if index not in selected_losses
        )
        selected_losses[best_index] = estimated_loss

    best_loss = min((trial.outcome.value for trial in history if trial.outcome.state == "complete"), default=None)
    if best_loss is None:
        return list(selected_losses)
    threshold = best_loss - MIN_RELATIVE_GAIN * abs(best_loss)
    return list(selected_losses) if any(loss < threshold for loss in selected_losses.values()) else []


def _extrapolate_curve(curve: Sequence[float]) -> float:
    coarse_loss, screening_loss = curve
    return screening_loss - EXTRAPOLATION_FACTOR * max(coarse_loss - screening_loss, 0.0)


def _compute_distance(params: Params, other_params: Params) -> float:
    """Return the Euclidean distance between two candidates in log10 space."""
    squared_distance = 0.0
    for name, value in params.items():
        other_value = other_params[name]
        if value == other_value:
            continue
        if isinstance(value, float) and isinstance(other_value, float) and min(value, other_value) > 0:
            squared_distance += math.log10(value / other_value) ** 2
        else:
            squared_distance += CATEGORICAL_SQUARED_DISTANCE
    return math.sqrt(squared_distance)
