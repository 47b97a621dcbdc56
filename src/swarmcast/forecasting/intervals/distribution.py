"""Predictive distributions from a quantile network. Its levels are fixed, so 99 quantiles cost little more than 3."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from swarmcast.features.weather.conversion import QUANTILE_LEVELS
from swarmcast.forecasting.ensemble.members import QUANTILE_NETWORK_NAME, Member
from swarmcast.forecasting.intervals.pinball import compute_pinball_loss
from swarmcast.forecasting.predictor import PointForecast
from swarmcast.models import get_model_class

CANDIDATE_SCALES = np.geomspace(0.6, 2.5, 21)  # Evaluated for each level.
# Shrinks the selected scale toward 1: the validation models had less data, and their period may be atypical.
SCALE_EXPONENT = 0.7
MAE_LEVEL_INDICES = QUANTILE_LEVELS.searchsorted([0.2, 0.8])  # For normal errors, these offsets are about the MAE.
MIN_OFFSET_MAE_FRACTION = 0.04  # At the ends of the 80% interval. Higher prevents narrow intervals in calm weather.
MAX_CALIBRATION_ERRORS = 20_000  # More gives more stable scales, and is slower.
MULTI_LEAD_NETWORK_PARAMS = frozendict(width=96, epochs=6, weight_decay=1.0, networks=3)
# If no two training rows share a label, longer training still reduces the error.
SINGLE_LEAD_NETWORK_PARAMS = frozendict(width=128, epochs=20, weight_decay=0.6, networks=4)


def build_quantile_network(seed: int, has_multiple_leads: bool) -> Member:
    """Return an unfitted quantile network, with weight 0 until the ensemble weights are fitted.

    If `has_multiple_leads`, several training pairs share each label.
    """
    params = MULTI_LEAD_NETWORK_PARAMS if has_multiple_leads else SINGLE_LEAD_NETWORK_PARAMS
    network = get_model_class("mlp")(
        **params, noise=0.25, dropout=0.05, quantiles=QUANTILE_LEVELS.tolist(), random_state=seed
    )
    return Member(QUANTILE_NETWORK_NAME, [network], weight=0.0, max_pairs=60_000 if has_multiple_leads else None)


@dataclass(frozen=True)
class QuantileDistribution:
    """The quantile network's distribution, centered on the point forecast and calibrated."""

    quantiles: list[float]
    level_scales: np.ndarray
    """The factor on the offset of each of the network's levels."""
    validation_mae: float
    surrounds_forecast: ClassVar[bool] = True

    def compute_offsets(self, path: PointForecast) -> np.ndarray:
        """Return each quantile's offset from the forecast, shape (origins, steps, quantiles), in increasing order."""
        min_distances = MIN_OFFSET_MAE_FRACTION * self.validation_mae * np.abs(QUANTILE_LEVELS - 0.5) / 0.4
        distances = np.maximum(np.abs(path.interval_features * self.level_scales), min_distances)
        offsets = np.sort(np.sign(QUANTILE_LEVELS - 0.5) * distances)
        return offsets @ _build_interpolation_matrix(self.quantiles)

    def compute_expected_error(self, path: PointForecast) -> np.ndarray:
        """Return the absolute error to expect, shape (origins, steps). It is at least the validation MAE."""
        offsets = path.interval_features[..., MAE_LEVEL_INDICES] * self.level_scales[MAE_LEVEL_INDICES]
        return np.maximum(np.abs(offsets).mean(axis=-1), self.validation_mae)

    def scale_width(self, factor: float) -> Self:
        """Return a distribution that is `factor` times as wide."""
        return replace(self, level_scales=self.level_scales * factor)


def _build_interpolation_matrix(quantiles: list[float]) -> np.ndarray:
    """Return the linear map from the network's levels to `quantiles`.

    Beyond the outermost levels, offsets grow with the logarithm of the tail probability.
    """
    output_levels = np.array(quantiles)
    tail_probabilities = np.minimum(output_levels, 1 - output_levels)
    tail_factors = np.maximum(np.log(tail_probabilities) / np.log(QUANTILE_LEVELS[0]), 1)
    return (
        np.array([np.interp(output_levels, QUANTILE_LEVELS, row) for row in np.eye(len(QUANTILE_LEVELS))])
        * tail_factors
    )


def fit_quantile_distribution(
    path: PointForecast, errors: np.ndarray, bound_offsets: tuple[np.ndarray, np.ndarray], quantiles: list[float]
) -> QuantileDistribution:
    """Calibrate the scale of each level by its pinball loss on the out-of-fold `errors`, ignoring NaN.

    `bound_offsets` holds the offsets from each forecast to its lower and its upper bound.
    """
    indices = np.flatnonzero(~np.isnan(errors))
    indices = indices[:: len(indices) // MAX_CALIBRATION_ERRORS + 1]
    errors, min_offsets, max_offsets = (values.ravel()[indices, None] for values in (errors, *bound_offsets))
    offsets = path.interval_features.reshape(-1, len(QUANTILE_LEVELS))[indices]

    def compute_level_losses(scale: float) -> np.ndarray:
        residuals = errors - np.clip(scale * offsets, min_offsets, max_offsets)
        tie_breaker = 1 + 1e-6 * np.log(scale) ** 2  # Prefers the scale nearest to 1.
        return compute_pinball_loss(residuals, QUANTILE_LEVELS).sum(0) * tie_breaker

    best_scales: np.ndarray | float = 1.0
    if len(indices):
        losses = [compute_level_losses(scale) for scale in CANDIDATE_SCALES]
        best_scales = CANDIDATE_SCALES[np.argmin(losses, axis=0)]
    level_scales = np.ones(len(QUANTILE_LEVELS)) * best_scales**SCALE_EXPONENT
    validation_mae = float(np.abs(errors).sum() / max(len(indices), 1))
    return QuantileDistribution(quantiles, level_scales, validation_mae)
