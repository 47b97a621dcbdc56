"""Detection of a forecast bias that is statistically significant and large enough to matter."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtr

from swarmcast.evaluation.significance import apply_holm_correction

MIN_DAY_COUNT = 10  # With fewer days, one weather system is mistaken for a bias.
MIN_MAE_FRACTION = 0.25  # Removing a smaller bias reduces the MAE of Gaussian errors by under 2%.
FALSE_ALARM_RATE = 0.01  # For the test of all hours together, and for the tests of single hours as a family.
MAX_CONFINED_HOURS = 16  # A bias in more hours is reported for the full day, if it is material there.


class MaterialBias(NamedTuple):
    """The bias (mean of forecast minus measured) and the MAE over `hours`, or over all hours if that is empty."""

    bias: float
    mae: float
    hours: tuple[int, ...] = ()


def find_material_biases(errors: np.ndarray, days: np.ndarray, hours: np.ndarray) -> list[MaterialBias]:
    """Return the bias of the full day or, where it is confined to some hours, at most one for each sign.

    The arrays have one element for each scored value: forecast minus measured, the local day as any sortable value,
    and the local hour from 0 to 23.
    """
    day_indices = np.unique(days, return_inverse=True)[1]
    shape = (day_indices.max() + 1, 24)
    cells = day_indices * 24 + hours
    sums, absolute_sums, counts = (
        np.bincount(cells, weights, shape[0] * 24).reshape(shape) for weights in (errors, np.abs(errors), None)
    )

    def measure_bias(hour_mask: np.ndarray) -> MaterialBias:
        count = max(counts[:, hour_mask].sum(), 1)
        return MaterialBias(float(sums[:, hour_mask].sum() / count), float(absolute_sums[:, hour_mask].sum() / count))

    overall = measure_bias(np.ones(24, bool))
    if overall.mae == 0:
        return []
    overall_p_value = _compute_p_value(sums.sum(axis=1), counts.sum(axis=1))
    is_material = overall_p_value < FALSE_ALARM_RATE and abs(overall.bias) >= MIN_MAE_FRACTION * overall.mae

    hour_counts = np.maximum(counts.sum(axis=0), 1)
    hour_biases = sums.sum(axis=0) / hour_counts
    # The overall MAE is a lower bound, so that small errors at dawn or at night are not reported.
    hour_thresholds = MIN_MAE_FRACTION * np.maximum(absolute_sums.sum(axis=0) / hour_counts, overall.mae)
    p_values = apply_holm_correction([_compute_p_value(sums[:, hour], counts[:, hour]) for hour in range(24)])
    significant_mask = (p_values < FALSE_ALARM_RATE) & (np.abs(hour_biases) >= hour_thresholds)
    hour_masks = [
        _extend_hours(seed_mask, sign * hour_biases)
        for sign in (1, -1)
        if (seed_mask := significant_mask & (sign * hour_biases > 0)).any()
    ]
    biases = [measure_bias(mask)._replace(hours=tuple(np.flatnonzero(mask).tolist())) for mask in hour_masks]
    if len(biases) == 2:
        return biases
    if biases and len(biases[0].hours) <= MAX_CONFINED_HOURS and counts[:, ~hour_masks[0]].any():
        remainder = measure_bias(~hour_masks[0])
        if not is_material or abs(remainder.bias) < MIN_MAE_FRACTION * overall.mae:
            return biases
    return [overall] if is_material else []


def _compute_p_value(daily_sums: np.ndarray, daily_counts: np.ndarray) -> float:
    """Run a two-sided t-test for zero mean error, with each day as one observation.

    The sample size is reduced for the lag-1 autocorrelation of the days, since weather persists.
    """
    daily_sums = daily_sums[daily_counts > 0]
    daily_counts = daily_counts[daily_counts > 0]
    day_count = len(daily_sums)
    if day_count < MIN_DAY_COUNT or not daily_sums.any():
        return 1.0
    residuals = daily_sums - daily_counts * daily_sums.sum() / daily_counts.sum()
    if not (sum_of_squares := residuals @ residuals):
        return 0.0
    autocorrelation = residuals[1:] @ residuals[:-1] / sum_of_squares
    # The sample autocorrelation of an AR(1) process is too low by about (1 + 3r) / n.
    autocorrelation = np.clip(autocorrelation + (1 + 3 * autocorrelation) / day_count, 0, 0.95)
    effective_size = max(day_count * (1 - autocorrelation) / (1 + autocorrelation), 2)
    standard_error = np.sqrt(sum_of_squares / (day_count - 1) / effective_size)
    return float(2 * stdtr(effective_size - 1, -abs(daily_sums.mean()) / standard_error))


def _extend_hours(seed_mask: np.ndarray, hour_biases: np.ndarray) -> np.ndarray:
    """Add the adjoining hours that have half the mean bias of `seed_mask`, since single hours have low test power."""
    eligible_mask = hour_biases >= hour_biases[seed_mask].mean() / 2
    mask = seed_mask
    for _ in range(24):
        mask = mask | (eligible_mask & (np.roll(mask, 1) | np.roll(mask, -1)))
    return mask
