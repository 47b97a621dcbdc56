"""Seasonal profiles: averages, analogues and a local regression over the same time in earlier cycles.

They are recomputed for every row from the preceding weeks, so a forecaster adapts to a new season, a shifted clock or
a changed plant without retraining.
"""

from typing import NamedTuple

import numpy as np

from swarmcast.features.calendar import WEDNESDAY, get_weekday
from swarmcast.features.covariates import Covariate
from swarmcast.features.day_profiles import is_make_up_day
from swarmcast.features.history import History
from swarmcast.features.signal import (
    Signal,
    compute_row_mean,
    compute_row_median,
    compute_weighted_row_median,
    fill_nan,
)

CHUNK_ROWS = 1024  # Larger chunks take fewer calls and more memory.
# Time constants of exponential weights, in cycles. A shorter one adapts sooner, and is noisier.
SHORT_DECAY_CYCLES = 3  # For the recent profile.
LONG_DECAY_CYCLES = 16  # For analogues and the local regression.
RATIO_DECAY_CYCLES = 8  # For the ratio of the target to a covariate.
SIMILARITY_OFFSET = 0.03  # Added to day-type similarity, so that a close match can identify an unlisted holiday.
MATCHED_CYCLES = 32  # Candidates for matching with an origin. More give closer matches, and take more memory.
FLAG_MISMATCH_WEIGHT = 0.05  # For a cycle in which a binary covariate differed. Lower matches better, on fewer cycles.
RIDGE_PENALTY = 0.06  # A higher value stabilizes the local slopes, and shrinks real effects.
TREND_SCALE_CYCLES = 20  # A higher value shrinks the local trend more.

type Profile = dict[str, Signal]
"""Statistics by name. Besides the averages, which are also feature names, they are:

- "scatter": the mean absolute deviation of earlier cycles from the analogue mean.
- "level", "slopes", "local fit", "misfit": the local regression's intercept, coefficients, prediction and MAE.
- "recent N", "analogue N": the means of covariate N under the weights of "recent profile" and "analogue mean".
- "earlier values", "earlier weights": the target in the last `MATCHED_CYCLES` cycles, and their matching weights.
- "recent regressors": the regressors' means under the weights of "recent profile".
- "top N", "by top N", "by ratio N": see `_compute_proportional_statistics`.
"""


class Regressor(NamedTuple):
    """A term of the local regression: `signal` over `scale`, shifted by `offset` or averaged over `width` rows."""

    signal: Signal
    scale: float
    offset: int = 0
    width: int = 1

    def compute_values(self, rows: np.ndarray, last_rows: np.ndarray | int) -> np.ndarray:
        """Return the term at `rows`, with 0 for NaN. An offset reads no row after `last_rows`."""
        if self.width > 1:
            return np.nan_to_num(self.signal.compute_trailing_mean(rows, self.width) / self.scale)
        return np.nan_to_num(self.signal.get_values(np.minimum(rows + self.offset, last_rows)) / self.scale)


def build_regressors(history: History) -> list[Regressor]:
    """Return the terms of the local regression: the day shape, then the future covariates that have lag features."""
    spec = history.spec
    assert spec.cycle
    day_shape_scale = float(history.day_profiles.day_shape.std()) + spec.standardizer.seasonal_change / 2
    regressors = [Regressor(history.day_shape, day_shape_scale)]
    for covariate, signal in zip(spec.covariates, history.covariates, strict=True):
        if covariate.known and covariate.has_lag_features:
            scale = 2.0 if covariate.is_binary else _estimate_change_std(covariate)
            regressors.append(Regressor(signal, scale))
            if not covariate.is_binary:
                offsets = (-spec.cycle.hour_steps, min(spec.cycle.hour_steps, spec.max_lead))
                regressors += [Regressor(signal, scale, offset) for offset in offsets]
                regressors.append(Regressor(signal, scale, width=max(2, spec.trailing_steps // 2)))
    return regressors


def _estimate_change_std(covariate: Covariate) -> float:
    """Estimate the standard deviation of the week-to-week change from its mean magnitude, assuming normality."""
    return max(1.25 * covariate.standardizer.seasonal_change, 0.05)


def compute_profile(history: History, first_row: int, cycle_lag: int) -> Profile:
    """Compute the profile of the rows from `first_row` on, using only cycles at least `cycle_lag` cycles earlier."""
    design_start = max(0, first_row - history.spec.lookback_rows - history.spec.max_lead)
    design_rows = np.arange(design_start, len(history))
    columns = [regressor.compute_values(design_rows, len(history) - 1) for regressor in build_regressors(history)]
    design = np.zeros((len(design_rows), len(columns) + 2), np.float32)  # The last two are the trend and the target.
    design[:, :-2] = np.transpose(columns)
    rows = np.arange(first_row, len(history))
    chunks = [
        _compute_statistics(history, chunk_rows, cycle_lag=cycle_lag, design=design, design_start=design_start)
        for chunk_rows in np.split(rows, range(CHUNK_ROWS, len(rows), CHUNK_ROWS))
    ]
    return {name: Signal(np.concatenate([chunk.pop(name) for chunk in chunks]), first_row) for name in list(chunks[0])}


def _compute_statistics(
    history: History, rows: np.ndarray, *, cycle_lag: int, design: np.ndarray, design_start: int
) -> dict[str, np.ndarray]:
    """Compute a `Profile`'s statistics for `rows`. `design` holds the regressors from row `design_start` on."""
    spec = history.spec
    assert spec.cycle
    ages = np.arange(spec.profile_cycle_count)
    lagged_rows = history.get_same_time_rows(rows, (cycle_lag + ages) * spec.cycle.steps)
    values = history.target.get_values(lagged_rows)
    valid_mask = ~np.isnan(values)
    similarity, distance, lagged_covariates = _compare_cycles(history, rows, lagged_rows)
    recent_weights = similarity * np.exp(-ages / SHORT_DECAY_CYCLES, dtype=np.float32)
    long_decay = np.exp(-ages / LONG_DECAY_CYCLES, dtype=np.float32)
    long_weights = similarity * long_decay
    analogue_weights = long_weights / (1 + distance) ** 2

    statistics = {
        "last cycle": values[:, 0].copy(),
        "cycle before last": values[:, 1].copy(),
        "mean of 7 cycles": compute_row_mean(values[:, :7]),
        "median of 7 cycles": compute_row_median(values[:, :7]),
        "mean of 28 cycles": compute_row_mean(values[:, :28]),
        "highest of 14 cycles": np.fmax.reduce(values[:, :14], axis=1),
        "recent profile": compute_row_mean(values, recent_weights),
        "analogue mean": compute_row_mean(values, analogue_weights),
        "analogue median": compute_weighted_row_median(values, analogue_weights),
    }
    analogue_mean = statistics["analogue mean"]
    statistics["scatter"] = compute_row_mean(np.abs(values - analogue_mean[:, None]), long_weights)
    if spec.cycle.daily:
        weekly_values = _select_same_weekday(history, rows, lagged_rows=lagged_rows, values=values, cycle_lag=cycle_lag)
        statistics["last week"] = weekly_values[:, 0].copy()
        statistics["median of 5 weeks"] = compute_row_median(weekly_values[:, :5])
    for index, lagged_values in lagged_covariates.items():
        statistics[f"recent {index}"] = compute_row_mean(lagged_values, recent_weights)
        statistics[f"analogue {index}"] = compute_row_mean(lagged_values, analogue_weights)

    samples = design.take(lagged_rows - design_start, axis=0, mode="clip")
    samples[..., -2] = (cycle_lag + ages) / np.float32(TREND_SCALE_CYCLES)
    samples[..., -1] = fill_nan(values, 0)
    offset = samples[:, :1].copy()
    samples -= offset  # Float32 sums of squares are accurate only for roughly centered values.
    intercepts, slopes, mae = _fit_local_regressions(samples, offset, long_weights / (1 + distance / 4) * valid_mask)
    slopes = slopes[:, :-1]  # The trend term is zero at the predicted row.
    statistics["misfit"] = mae
    statistics["slopes"] = slopes
    statistics["level"] = np.where(np.isnan(analogue_mean), np.nan, intercepts)
    statistics["local fit"] = statistics["level"] + (design[rows - design_start, :-2] * slopes).sum(1)

    if spec.has_adjusted_profiles:
        # A missing value is replaced with the analogue mean, and has zero weight.
        statistics["earlier values"] = fill_nan(values[:, :MATCHED_CYCLES], analogue_mean[:, None])
        match_weights = long_weights + SIMILARITY_OFFSET * long_decay
        statistics["earlier weights"] = match_weights[:, :MATCHED_CYCLES] * valid_mask[:, :MATCHED_CYCLES]
        statistics |= _compute_proportional_statistics(
            history, rows, values=values, covariates=lagged_covariates, target_max=statistics["highest of 14 cycles"]
        )
        normalized_weights = recent_weights * valid_mask
        normalized_weights /= normalized_weights.sum(1, keepdims=True) + 1e-30
        statistics["recent regressors"] = (normalized_weights[:, None] @ samples + offset)[:, 0, :-2]
    return statistics


def _compute_proportional_statistics(
    history: History, rows: np.ndarray, *, values: np.ndarray, covariates: dict[int, np.ndarray], target_max: np.ndarray
) -> dict[str, np.ndarray]:
    """Estimate the target as a multiple of each proportional covariate N.

    `values` and `covariates` hold the earlier cycles. "top N" is the covariate's maximum in 14 cycles, "by top N"
    scales `target_max` by the covariate's fraction of that maximum, and "by ratio N" multiplies the covariate by the
    recent ratio of the target to it.
    """
    statistics = {}
    weights = np.exp(-np.arange(values.shape[1]) / RATIO_DECAY_CYCLES, dtype=np.float32)
    target_zero = history.standardized_zero
    for index, lagged_values in covariates.items():
        covariate = history.spec.covariates[index]
        if not covariate.proportional:
            continue
        covariate_zero = -covariate.standardizer.mean / covariate.standardizer.std
        current = history.covariates[index].get_values(rows) - covariate_zero
        magnitudes = np.abs(lagged_values - covariate_zero)
        covariate_max = np.fmax.reduce(magnitudes[:, :14], axis=1) + 0.02
        # Adding 0 * values copies the target's NaN, so that both means cover the same cycles.
        recent_ratio = (compute_row_mean(values, weights) - target_zero) / (
            compute_row_mean(magnitudes + 0 * values, weights) + 0.02
        )
        fraction_of_max = np.minimum(current / covariate_max, 1.1)
        statistics[f"top {index}"] = covariate_max
        statistics[f"by top {index}"] = target_zero + fraction_of_max * (target_max - target_zero)
        statistics[f"by ratio {index}"] = target_zero + current * recent_ratio
    return statistics


def _select_same_weekday(
    history: History, rows: np.ndarray, *, lagged_rows: np.ndarray, values: np.ndarray, cycle_lag: int
) -> np.ndarray:
    """Return the columns of `values` on each row's weekday, newest first.

    A make-up day uses earlier Wednesdays, and earlier make-up days are sorted last.
    """
    first_row = max(0, int(lagged_rows.min()))
    make_up_mask = is_make_up_day(history.spec, history.seconds[first_row : rows[-1] + 1])
    if not make_up_mask.any():
        return values[:, -cycle_lag % 7 :: 7]
    day_offsets = np.where(make_up_mask[rows - first_row], get_weekday(history.seconds[rows]) - WEDNESDAY, 0)
    columns = (day_offsets[:, None] - cycle_lag) % 7 + np.arange(0, values.shape[1], 7)
    skip_mask = make_up_mask.take(np.take_along_axis(lagged_rows, columns, 1) - first_row, mode="clip")
    columns = np.take_along_axis(columns, np.argsort(skip_mask, axis=1, kind="stable"), 1)
    return np.take_along_axis(values, columns, 1)


def _compare_cycles(
    history: History, rows: np.ndarray, lagged_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[int, np.ndarray]]:
    """Compare `rows` with `lagged_rows`, shape (n_rows, n_cycles).

    Return the day-type similarity, the squared distance in the future covariates, and the lagged covariates by index.
    """
    day_types = history.day_types
    similarity = history.day_profiles.day_type_similarity[
        day_types[rows, None], day_types.take(lagged_rows, mode="clip"), history.hours[rows, None]
    ]
    distance = np.zeros(lagged_rows.shape, np.float32)
    lagged_covariates = {}
    for index, (covariate, signal) in enumerate(zip(history.spec.covariates, history.covariates, strict=True)):
        if not covariate.has_lag_features:
            continue
        lagged_covariates[index] = signal.get_values(lagged_rows)
        if covariate.known and covariate.weekday_defaults is None:
            difference = np.nan_to_num(lagged_covariates[index] - signal.get_values(rows)[:, None], copy=False)
            if covariate.is_binary:
                similarity[difference != 0] *= FLAG_MISMATCH_WEIGHT
            else:
                distance += (difference / _estimate_change_std(covariate)) ** 2
    return similarity, distance, lagged_covariates


def _fit_local_regressions(
    samples: np.ndarray, offset: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit a weighted ridge regression per row, reweighted once against outliers. Return intercepts, slopes and MAEs.

    `samples`, shape (n_rows, n_cycles, n_regressors + 1), holds the regressors and then the target, minus `offset`.
    """
    regressor_count = samples.shape[2] - 1
    for _ in range(2):
        weights /= weights.sum(1, keepdims=True) + 1e-30
        mean = weights[:, None] @ samples
        covariance = (samples * weights[..., None]).transpose(0, 2, 1) @ samples - mean.transpose(0, 2, 1) * mean
        gram = covariance[:, :regressor_count, :regressor_count]
        penalty = RIDGE_PENALTY * (np.abs(np.einsum("nii->n", gram)) / regressor_count + 0.02)
        regularized_gram = gram + penalty[:, None, None] * np.eye(regressor_count, dtype=np.float32)
        slopes = np.linalg.solve(regularized_gram, covariance[:, :regressor_count, regressor_count:])
        contrast = np.concatenate([-slopes, np.ones((len(slopes), 1, 1), np.float32)], axis=1)
        absolute_errors = np.abs(samples @ contrast - mean @ contrast)[..., 0]
        mae = (weights * absolute_errors).sum(1)
        weights = weights / (np.maximum(absolute_errors, mae[:, None] / 2) + 1e-6)
    return ((mean + offset) @ contrast)[:, 0, 0], slopes[..., 0], mae
