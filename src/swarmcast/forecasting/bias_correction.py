"""Estimation of the bias in a predictor's recent forecasts."""

import numpy as np

from swarmcast.features.signal import compute_row_mean
from swarmcast.features.spec import FeatureSpec
from swarmcast.features.table import FeatureTable
from swarmcast.forecasting.predictor import Predictor

PAST_FORECAST_COUNT = 7  # More gives a more stable bias, which adapts later to a change.


def compute_bias_lags(spec: FeatureSpec) -> np.ndarray:
    """Return the lags of the past origins: multiples of the cycle, long enough for their outcomes to be measured."""
    cycle_steps = spec.cycle.steps if spec.seasonal and spec.cycle else 1
    spacing = -(-spec.max_lead // cycle_steps) * cycle_steps
    return spacing * np.arange(1, PAST_FORECAST_COUNT + 1)


def compute_recent_bias(predictor: Predictor, table: FeatureTable, origins: np.ndarray) -> np.ndarray:
    """Return the mean error of the forecasts preceding each origin, shape (origins, leads), in standardized units."""
    target = table.history.target
    past_origins = origins[:, None] - compute_bias_lags(table.spec)
    unique_origins, inverse_indices = np.unique(np.maximum(past_origins, 0), return_inverse=True)
    forecasts = np.vstack(
        [predictor.predict_path(table, chunk).point for chunk in predictor.split_origins(unique_origins)]
    )
    errors = target.get_values(unique_origins[:, None] + predictor.spec.leads) - forecasts
    errors[(unique_origins == 0) | np.isnan(target.get_values(unique_origins))] = np.nan
    errors_by_lead = errors[inverse_indices.reshape(past_origins.shape)].transpose(0, 2, 1)
    mean_errors = compute_row_mean(errors_by_lead.reshape(-1, PAST_FORECAST_COUNT))
    return np.nan_to_num(mean_errors).reshape(len(origins), -1)
