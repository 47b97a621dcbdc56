"""Prediction intervals by conformalized quantile regression.

Quantile networks predict each forecast's error distribution, which is then calibrated for each forecast step.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np

from swarmcast.forecasting.intervals.pinball import compute_pinball_loss
from swarmcast.forecasting.predictor import PointForecast
from swarmcast.forecasting.scaling import Scaling, fit_scaling
from swarmcast.models import get_model_class
from swarmcast.parallel.threads import map_in_threads

REFERENCE_LEVELS = (0.1, 0.9)  # The 80% interval, whose width is the unit of the calibration.
MARGIN_FRACTION = 0.05  # Of the step's MAE. Higher covers more near-zero errors, with wider intervals.
# The minimum distance from the forecast to each end of the reference interval.
MIN_OFFSET_WIDTH_FRACTION = 0.15  # Of the interval's width. Higher permits less skew.
MIN_OFFSET_MAE_FRACTION = 0.08  # Of the step's MAE. Higher prevents narrow intervals for a stopped turbine.
TIME_BLOCK_COUNT = 12  # Alternated between two folds. More mixes the seasons better, but leaks more between the folds.
MIN_NETWORK_ORIGINS = 300  # Lower adapts the intervals on shorter series, and overfits more.
# A step with fewer errors is pooled with adjacent steps. More are pooled if networks already account for the step.
MIN_STEP_ERRORS = 1_000
MIN_STEP_ERRORS_WITH_NETWORKS = 12_000
# Weak regularization suits solar errors, which a few features determine; strong suits load's few atypical days.
NETWORK_PARAMS = (
    frozendict(learning_rate=0.01, weight_decay=0.4, noise=0.15, dropout=0.05),
    frozendict(learning_rate=0.005, weight_decay=1.5, noise=0.3, dropout=0.15),
)


@dataclass(frozen=True, kw_only=True)
class ConformalIntervals:
    """Calibrated quantile offsets around a point forecast."""

    quantiles: list[float]
    step_mae: np.ndarray
    """The MAE at each step, relative to `PointForecast.scale`."""
    scaling: Scaling | None
    """Of the networks' inputs. None if there were too few errors to fit networks."""
    networks: list[Any]
    corrections: np.ndarray
    """Conformal corrections, shape (steps, quantiles), in widths of the networks' reference interval."""
    surrounds_forecast: bool = False
    """Whether offsets apply to the clipped forecast and keep a minimum distance from it. False in model format 1."""
    is_median: bool = False
    """Whether the point forecast is the median."""
    skew_fraction: float = 1.0
    """The fraction of the networks' skew that is retained."""

    def compute_offsets(self, path: PointForecast) -> np.ndarray:
        """Return each quantile's offset from the forecast, shape (origins, steps, quantiles), in increasing order."""
        predictions = np.zeros((*path.point.shape, len(self.quantiles) + 2))
        if self.scaling:
            X = self.scaling.transform(path.interval_features.reshape(path.point.size, -1))
            predictions = np.mean([network.predict(X) for network in self.networks], axis=0)
            predictions = predictions.reshape(*path.point.shape, -1)
        levels = _add_reference_levels(self.quantiles)
        width = _compute_reference_width(predictions, levels, has_networks=bool(self.scaling))
        midpoint = _select_levels(predictions, levels, REFERENCE_LEVELS).mean(axis=-1, keepdims=True)
        raw_offsets = _select_levels(predictions, levels, self.quantiles)
        raw_offsets -= (1 - self.skew_fraction) * midpoint
        centered_levels = np.array(self.quantiles) - 0.5
        # The margin covers errors near zero, as on a stopped turbine, at almost no cost in width.
        offsets = np.sort(raw_offsets + self.corrections * width + MARGIN_FRACTION * centered_levels)
        offsets = self._apply_min_offsets(offsets, width, centered_levels)
        return offsets * (path.scale * self.step_mae)[..., None]

    def compute_expected_error(self, path: PointForecast) -> np.ndarray:
        """Return the absolute error to expect according to validation, shape (origins, steps)."""
        return path.scale * self.step_mae

    def scale_width(self, factor: float) -> Self:
        """Return intervals that are `factor` times as wide."""
        return replace(self, step_mae=self.step_mae * factor)

    def _apply_min_offsets(self, offsets: np.ndarray, width: np.ndarray, centered_levels: np.ndarray) -> np.ndarray:
        """Keep the forecast inside the interval, which a network may not do for inputs unlike those of validation."""
        min_distance: np.ndarray | float = 0.0
        if self.surrounds_forecast:
            min_distance = np.maximum(MIN_OFFSET_WIDTH_FRACTION * width, MIN_OFFSET_MAE_FRACTION)
        min_offsets = min_distance * centered_levels / (REFERENCE_LEVELS[1] - 0.5)
        limited = np.where(centered_levels < 0, np.minimum(offsets, min_offsets), np.maximum(offsets, min_offsets))
        limited = np.where(centered_levels == 0, 0, limited)
        if not self.is_median:
            limited = np.where(np.abs(centered_levels) > 0.2, limited, offsets)
        return np.sort(limited) if self.surrounds_forecast else limited


def fit_conformal_intervals(
    path: PointForecast,
    errors: np.ndarray,
    quantiles: Sequence[float],
    is_median: bool,
    seed: int,
    jobs: int,
    in_sample: tuple[PointForecast, np.ndarray] | None = None,
) -> ConformalIntervals:
    """Fit and calibrate prediction intervals on validation errors.

    Parameters
    ----------
    path : PointForecast
        Out-of-fold forecasts, in time order.
    errors : numpy.ndarray
        Their errors, shape (origins, steps). NaN entries are ignored.
    quantiles : sequence of float
        Quantile levels, between 0 and 1.
    is_median : bool
        Whether the point forecast is the median.
    seed : int
        Random seed of the networks.
    jobs : int
        Number of threads.
    in_sample : tuple of (PointForecast, numpy.ndarray), optional
        In-sample forecasts and their errors. They train the networks, but are not used for calibration.
    """
    quantiles = sorted(quantiles)
    valid_mask = ~np.isnan(errors)
    scaled_errors = (errors / path.scale)[valid_mask]
    steps = np.broadcast_to(np.arange(errors.shape[1]), errors.shape)[valid_mask]
    step_counts = np.bincount(steps, minlength=errors.shape[1])
    step_mae = np.bincount(steps, np.abs(scaled_errors), len(step_counts)) / np.maximum(step_counts, 1)
    step_mae = np.where(step_counts > 0, step_mae, step_mae.max())
    normalized_errors = scaled_errors / np.maximum(step_mae[steps], 1e-12)
    error_count = len(normalized_errors)

    levels = _add_reference_levels(quantiles)
    networks: list[Any] = []
    scaling = None
    predictions = np.zeros((error_count, len(levels)))
    if valid_mask.any(axis=1).sum() >= MIN_NETWORK_ORIGINS:
        features = path.interval_features[valid_mask]
        labels = normalized_errors
        # Two folds of alternating time blocks, so that each network is calibrated on errors it was not trained on.
        fold_ids = np.arange(error_count) * TIME_BLOCK_COUNT // error_count % 2
        if in_sample:
            in_sample_path, in_sample_errors = in_sample
            extra_labels = in_sample_errors / in_sample_path.scale / np.maximum(step_mae, 1e-12)
            extra_mask = ~np.isnan(extra_labels)
            features = np.vstack([features, in_sample_path.interval_features[extra_mask]])
            labels = np.append(labels, extra_labels[extra_mask])
            fold_ids = np.append(fold_ids, np.full(len(labels) - error_count, -1))
        scaling = fit_scaling(features.T, standardize=True)
        networks, predictions = _cross_fit_networks(
            scaling.transform(features),
            labels,
            fold_ids=fold_ids,
            sample_weight=(path.scale * step_mae)[valid_mask],
            levels=levels,
            seed=seed,
            jobs=jobs,
        )
    width = _compute_reference_width(predictions, levels, has_networks=bool(networks))
    scores = (normalized_errors[:, None] - predictions) / width
    corrections = _calibrate_steps(scores, steps, step_counts, levels, has_networks=bool(networks))
    return ConformalIntervals(
        quantiles=quantiles,
        step_mae=step_mae,
        scaling=scaling,
        networks=networks,
        corrections=_select_levels(corrections, levels, quantiles),
        surrounds_forecast=True,
        is_median=is_median,
    )


def _cross_fit_networks(
    X: np.ndarray,
    y: np.ndarray,
    *,
    fold_ids: np.ndarray,
    sample_weight: np.ndarray,
    levels: list[float],
    seed: int,
    jobs: int,
) -> tuple[list[Any], np.ndarray]:
    """Return networks that each hold out one of two folds, and their out-of-fold quantiles.

    Only the first `len(sample_weight)` rows belong to a fold. The pinball loss selects the networks of one entry of
    `NETWORK_PARAMS`, or those of both.
    """
    scored_count = len(sample_weight)

    def fit_network(task: tuple[frozendict[str, float], int]) -> tuple[Any, np.ndarray]:
        params, fold_id = task
        network = get_model_class("mlp")(40, epochs=2.5, quantiles=levels, random_state=seed, **params)
        is_held_out = fold_ids == fold_id
        network.fit(X[~is_held_out], y[~is_held_out])
        return network, network.predict(X[is_held_out])

    networks, fold_predictions = zip(*map_in_threads(fit_network, product(NETWORK_PARAMS, (0, 1)), jobs), strict=True)
    predictions = np.empty((len(NETWORK_PARAMS), scored_count, len(levels)))
    for network_index, held_out_predictions in enumerate(fold_predictions):
        params_index, fold_id = divmod(network_index, 2)
        predictions[params_index, fold_ids[:scored_count] == fold_id] = held_out_predictions

    def compute_loss(params_slice: slice) -> float:
        residuals = y[:scored_count, None] - predictions[params_slice].mean(axis=0)
        return float(sample_weight @ compute_pinball_loss(residuals, levels).sum(axis=1))

    best_slice = min((slice(0, 1), slice(0, 2), slice(1, 2)), key=compute_loss)
    return list(networks[2 * best_slice.start : 2 * best_slice.stop]), predictions[best_slice].mean(axis=0)


def _add_reference_levels(quantiles: Sequence[float]) -> list[float]:
    return sorted({*quantiles, *REFERENCE_LEVELS})


def _select_levels(values: np.ndarray, levels: list[float], selected_levels: Sequence[float]) -> np.ndarray:
    """Return a copy of the `selected_levels` of `values`, whose last axis follows `levels`."""
    return values[..., [levels.index(level) for level in selected_levels]]


def _compute_reference_width(predictions: np.ndarray, levels: list[float], has_networks: bool) -> np.ndarray:
    lower, upper = (_select_levels(predictions, levels, [level]) for level in REFERENCE_LEVELS)
    return upper - lower + (0.1 if has_networks else 1)


def _calibrate_steps(
    scores: np.ndarray, steps: np.ndarray, step_counts: np.ndarray, levels: list[float], *, has_networks: bool
) -> np.ndarray:
    """Return the conformal corrections, shape (steps, levels).

    With networks, both ends of the reference interval move by the same amount (Romano, Patterson and Candes, 2019).
    Moving each separately would retain the validation period's bias, which generalizes poorly.
    """
    corrections = np.zeros((len(step_counts), len(levels)))
    if not len(steps):
        return corrections
    lower_index, upper_index = (levels.index(level) for level in REFERENCE_LEVELS)
    min_errors = MIN_STEP_ERRORS_WITH_NETWORKS if has_networks else MIN_STEP_ERRORS
    pooling_radius = int(min_errors / max(step_counts.mean(), 1) / 2)
    for step in range(len(step_counts)):
        distances = np.abs(steps - step)
        pooled_scores = scores[distances <= max(pooling_radius, distances.min())]
        corrections[step] = np.quantile(pooled_scores, levels, axis=0, method="weibull").diagonal()
        if has_networks:
            exceedances = np.maximum(-pooled_scores[:, lower_index], pooled_scores[:, upper_index])
            widening = np.quantile(exceedances, REFERENCE_LEVELS[1] - REFERENCE_LEVELS[0], method="weibull")
            end_shifts = [-widening, widening] - corrections[step, [lower_index, upper_index]]
            corrections[step] += np.interp(levels, REFERENCE_LEVELS, end_shifts)
    return corrections
