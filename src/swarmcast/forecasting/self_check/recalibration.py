"""Recalibration of prediction intervals on the recent residuals."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from swarmcast.forecasting.self_check.hindcast import BLOCK_WEIGHTS, WINDOW_BLOCKS, ForecastPaths, Residuals

PRIOR_BLOCKS = 2  # The weight of the validated interval at first, which fades as the window fills.
MAX_EVIDENCE_THRESHOLD = 8  # The squared z score of miscoverage below which a long validation is not overruled.
MISS_RATE_FACTOR = 0.85  # Factors that fit the window are slightly too small for later errors.
CURVE_WEIGHT = 0.3  # Of the recent error as a function of the forecast, against the model's own offsets.
CURVE_BINS = 6
MIN_FACTOR = 0.2
REFERENCE_LEVEL = 0.1  # Each side is calibrated on the quantile level with the tail probability nearest to it.


def recalibrate_offsets(
    *,
    paths: ForecastPaths,
    lead_indices: np.ndarray,
    window: Residuals,
    errors: np.ndarray,
    quantiles: Sequence[float],
    prior_weight: float,
) -> np.ndarray:
    """Return the offsets of the flattened `paths`, rescaled so that the interval would have held in `window`.

    The offsets are first mixed with the recent absolute error at the same forecast value and lead. The lower and
    upper sides then get one factor each. Both steps apply only as far as the recent miscoverage is significant.

    `errors` are those of `window` after drift correction. `prior_weight` is 0 for a long validation period and
    approaches 1 for a short one, whose intervals are overruled by less evidence.
    """
    levels = np.asarray(quantiles)
    tail_probabilities = np.minimum(levels, 1 - levels)
    signs = np.sign(levels - 0.5)
    distances = np.abs(tail_probabilities - REFERENCE_LEVEL)
    references = [int(np.where(signs == sign, distances, np.inf).argmin()) for sign in (-1, 1) if sign in signs]
    if not references:
        return paths.offsets
    miss_rates = MISS_RATE_FACTOR * tail_probabilities[references]
    outward_errors = errors[:, None] * signs[references]
    widths = window.paths.offsets[:, references] * signs[references]
    # A miss of a very narrow interval, as on a stopped turbine, says little about the others.
    excess_misses = ((outward_errors > widths) - miss_rates) * np.sqrt(np.abs(widths))
    evidence = _weigh_evidence(window.blocks, excess_misses, prior_weight)
    if not evidence:
        return paths.offsets

    normal_scores = np.array([NormalDist().inv_cdf(level) for level in quantiles])
    reference_scores = np.abs(normal_scores[references])
    window_std, current_std = _estimate_std(
        window=window,
        errors=errors,
        model_std=(widths / reference_scores).mean(axis=1),
        point=paths.point,
        lead_indices=lead_indices,
    )
    curve_weight = CURVE_WEIGHT * evidence
    widths = (1 - curve_weight) * widths + curve_weight * window_std[:, None] * reference_scores
    offsets = (1 - curve_weight) * paths.offsets + curve_weight * current_std[:, None] * normal_scores
    widths = np.maximum(widths, 1e-12)
    recency_weights = (
        BLOCK_WEIGHTS[window.blocks] ** 2
    )  # Half the half-life: the size of errors changes faster than their mean.
    for side, reference in enumerate(references):
        factor = _fit_factor(outward_errors[:, side], widths[:, side], recency_weights, miss_rates[side])
        offsets[:, signs == signs[reference]] *= max(factor, MIN_FACTOR) ** evidence
    return np.sort(offsets)


def compute_night_offsets(
    hours: np.ndarray, night_hours: np.ndarray, night_errors: np.ndarray, quantiles: Sequence[float]
) -> np.ndarray:
    """Return offsets for forecasts at `hours` that the bounds fix at zero, shape (n_pairs, n_quantiles).

    They are the upper quantiles of the recent errors of such forecasts at the same hour, so they are zero unless the
    plant has produced at those times, as it can in twilight.
    """
    levels = np.asarray(quantiles)
    offsets = np.zeros((len(hours), len(levels)))
    for hour in np.intersect1d(hours, night_hours[night_errors > 0]):
        errors = np.sort(night_errors[night_hours == hour])
        upper_quantiles = np.maximum(errors[(levels * len(errors)).astype(int)], 0)
        offsets[hours == hour] = np.where(levels > 0.5, upper_quantiles, 0)
    return offsets


def _weigh_evidence(blocks: np.ndarray, excess_misses: np.ndarray, prior_weight: float) -> float:
    """Return a weight in 0..1 for the evidence that the mean of a column of `excess_misses` is not zero."""
    pair_counts = np.bincount(blocks, minlength=WINDOW_BLOCKS)
    block_count = np.count_nonzero(pair_counts)
    max_squared_score = 0.0
    for column in excess_misses.T:
        block_sums = BLOCK_WEIGHTS * np.bincount(blocks, column, WINDOW_BLOCKS)
        mean = block_sums.sum() / (BLOCK_WEIGHTS @ pair_counts)
        deviations = block_sums - mean * BLOCK_WEIGHTS * pair_counts
        # The variance under the null hypothesis stands in for one block, as few blocks can agree by chance.
        variance = deviations @ deviations + block_sums @ block_sums / block_count
        max_squared_score = max(max_squared_score, block_sums.sum() ** 2 / (variance or 1))
    threshold = MAX_EVIDENCE_THRESHOLD * (1 - prior_weight) ** 3
    if max_squared_score <= threshold:
        return 0.0
    prior_blocks = PRIOR_BLOCKS * (1 - block_count / WINDOW_BLOCKS)
    return block_count / (block_count + prior_blocks) * (1 - (threshold / max_squared_score) ** 2)


def _estimate_std(
    *, window: Residuals, errors: np.ndarray, model_std: np.ndarray, point: np.ndarray, lead_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the error's standard deviation by forecast value and lead, for `window` and for `point`.

    The dependence on the lead, and the mean, are those of `model_std`. The dependence on the value is measured.
    """
    lead_counts = np.bincount(window.lead_indices)
    measured_leads = np.flatnonzero(lead_counts)
    lead_std = np.bincount(window.lead_indices, model_std)[measured_leads] / lead_counts[measured_leads]
    lead_std = np.maximum(lead_std, 1e-12)
    window_std = np.interp(window.lead_indices, measured_leads, lead_std)

    window_point = window.actual - errors
    edges = np.sort(window_point)[np.arange(1, CURVE_BINS) * len(window) // CURVE_BINS]
    bins = edges.searchsorted(window_point)
    weights = BLOCK_WEIGHTS[window.blocks]
    bin_weights = np.bincount(bins, weights)
    is_filled = bin_weights > 0
    bin_centers = np.bincount(bins, weights * window_point)[is_filled] / bin_weights[is_filled]
    bin_errors = np.bincount(bins, weights * np.abs(errors))[is_filled]
    bin_ratios = bin_errors / np.bincount(bins, weights * window_std)[is_filled] + 1e-12
    window_ratios = np.interp(window_point, bin_centers, bin_ratios)
    current_ratios = np.interp(point, bin_centers, bin_ratios)
    current_std = np.interp(lead_indices, measured_leads, lead_std)
    mean_ratio = window_ratios.mean()
    return window_std * window_ratios / mean_ratio, current_std * current_ratios / mean_ratio


def _fit_factor(outward_errors: np.ndarray, widths: np.ndarray, weights: np.ndarray, miss_rate: float) -> float:
    """Return the factor on `widths` that gives `miss_rate`, or that minimizes the pinball loss if that is larger.

    Both are quantiles of the errors over the widths. The second one weights each pair by its width.
    """
    scores = outward_errors / widths
    order = np.argsort(scores)
    cumulative_weights = np.cumsum([weights[order], (weights * widths)[order]], axis=1)
    rank = max(row.searchsorted((1 - miss_rate) * row[-1]) for row in cumulative_weights)
    return float(scores[order[rank]])
