"""Ensemble weights from the members' out-of-fold forecasts."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

type Metric = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps actual values, shape (pairs,), and forecasts, shape (..., pairs), to losses, shape (...)."""

TIME_BLOCK_COUNT = 8  # More gives more varied resamples, but less independent blocks.
RESAMPLE_COUNT = 12  # Each draws half of the blocks. More stabilizes the weights, and is slower.
GREEDY_STEP_COUNT = 12  # More gives finer weights, and is slower.
MAX_PAIRS = 12_000  # Scored in each resample. More is less noisy, and slower.
MIN_WEIGHT = 0.06  # Smaller weights are set to 0. Higher refits fewer models, and diversifies less.
TIE_TOLERANCE = 0.03  # Fraction of the best loss within which members are tied. Higher admits weaker members.
TIED_WEIGHT_FRACTION = 0.3  # Split evenly among tied members. Higher relies less on validation.
PRIOR_WEIGHT_FRACTION = 0.5  # Assigned to the prior weights. Lower is more sensitive to validation noise.
# The gain over persistence that an ensemble must reach, in standard errors. With only a few days of validation, gains
# of 2 standard errors often became large losses.
MIN_GAIN_SHORT_VALIDATION = 2.5
MIN_GAIN_LONG_VALIDATION = 1.0
LONG_VALIDATION_ROWS = 2_000


def fit_ensemble_weights(
    forecasts: np.ndarray,
    actual: np.ndarray,
    metric: Metric,
    persistence_index: int | None,
    prior_weights: np.ndarray | None = None,
    validation_row_count: int = 0,
) -> np.ndarray:
    """Return ensemble weights by greedy selection with replacement, averaged over resamples of time blocks.

    Averaging keeps one atypical month from determining the weights. Members that are tied with the best all retain
    some weight.

    Parameters
    ----------
    forecasts : numpy.ndarray
        Out-of-fold forecasts in time order, shape (members, pairs).
    actual : numpy.ndarray
        Measured values, shape (pairs,).
    metric : callable
        Loss to minimize.
    persistence_index : int or None
        Index of the persistence member, which gets all weight unless the ensemble is significantly better.
    prior_weights : numpy.ndarray, optional
        Weights to shrink toward, unless their loss is clearly higher.
    validation_row_count : int, default 0
        Number of rows in the validation period.

    References
    ----------
    Caruana, Niculescu-Mizil, Crew and Ksikes (2004), Ensemble selection from libraries of models, ICML.
    """
    rng = np.random.default_rng(0)
    edges = np.linspace(0, len(actual), min(TIME_BLOCK_COUNT, len(actual)) + 1).astype(int)
    blocks = [np.arange(start, stop) for start, stop in pairwise(edges)]
    selection_counts = np.zeros(len(forecasts))
    for _ in range(RESAMPLE_COUNT):
        block_indices = rng.choice(len(blocks), max(1, len(blocks) // 2), replace=False)
        rows = np.concatenate([blocks[index] for index in block_indices])
        rows = rng.permutation(rows)[:MAX_PAIRS]
        selection_counts += _select_members(forecasts[:, rows], actual[rows], metric)

    losses = metric(actual, forecasts)
    is_tied = losses <= losses.min() + TIE_TOLERANCE * abs(losses.min())
    weights = (1 - TIED_WEIGHT_FRACTION) * selection_counts / selection_counts.sum()
    weights += TIED_WEIGHT_FRACTION * is_tied / is_tied.sum()
    if prior_weights is not None and prior_weights.any():
        normalized_prior = prior_weights / prior_weights.sum()
        fitted_loss, prior_loss = metric(actual, np.array([weights, normalized_prior]) @ forecasts)
        # The prior gets its full fraction within one tolerance of the fitted loss, and none beyond two.
        excess_loss = (prior_loss - fitted_loss) / (TIE_TOLERANCE * abs(fitted_loss) or 1)
        prior_fraction = PRIOR_WEIGHT_FRACTION * np.clip(2 - excess_loss, 0, 1)
        weights = (1 - prior_fraction) * weights + prior_fraction * normalized_prior
    weights[weights < min(MIN_WEIGHT, weights.max())] = 0
    weights /= weights.sum()
    if persistence_index is None:
        return weights

    candidates = np.array([forecasts[persistence_index], weights @ forecasts])
    gains = np.array([np.subtract(*metric(actual[rows], candidates[:, rows])) for rows in blocks])
    min_gain = MIN_GAIN_LONG_VALIDATION if validation_row_count >= LONG_VALIDATION_ROWS else MIN_GAIN_SHORT_VALIDATION
    is_significant = gains.mean() > min_gain * gains.std() / np.sqrt(max(len(gains) - 1, 1))
    return weights if is_significant else np.eye(len(forecasts))[persistence_index]


def _select_members(forecasts: np.ndarray, actual: np.ndarray, metric: Metric) -> np.ndarray:
    """Return how often greedy forward selection adds each member to the ensemble."""
    selection_counts = np.zeros(len(forecasts))
    forecast_sum = np.zeros(len(actual))
    for ensemble_size in range(1, GREEDY_STEP_COUNT + 1):
        best_index = int(np.argmin(metric(actual, (forecast_sum + forecasts) / ensemble_size)))
        selection_counts[best_index] += 1
        forecast_sum += forecasts[best_index]
    return selection_counts
