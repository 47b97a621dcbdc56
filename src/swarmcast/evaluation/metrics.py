"""Forecast error metrics.

A point metric takes `actual` of shape (n,) and `forecast` of shape (..., n), and reduces the last axis.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from swarmcast.errors import make_unknown_name_error
from swarmcast.forecasting.ensemble.weights import Metric
from swarmcast.forecasting.preprocessor import Emphasis, compute_peak_weights

MAX_QUALIFYING_ERROR = 0.25  # As a fraction of capacity.

type Scores = dict[str, float | int | None]


def compute_mae(actual: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    """Return the mean absolute error."""
    return np.abs(forecast - actual).mean(-1)


def compute_mse(actual: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    """Return the mean squared error."""
    return np.square(forecast - actual).mean(-1)


def compute_rmse(actual: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    """Return the root mean squared error."""
    return np.sqrt(compute_mse(actual, forecast))


def compute_mape(actual: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    """Return the mean absolute percentage error over the non-zero values of `actual`."""
    weights = np.divide(100, np.abs(actual), out=np.zeros(len(actual)), where=actual != 0)
    return np.abs(forecast - actual) @ weights / max(np.count_nonzero(actual), 1)


def compute_wape(actual: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    """Return the MAE as a percentage of the mean absolute value of `actual`."""
    return 100 * compute_mae(actual, forecast) / (np.abs(actual).mean() or 1)


def compute_mase(actual: np.ndarray, forecast: np.ndarray, mase_scale: float = 1.0) -> np.ndarray:
    """Return the MAE divided by `mase_scale`."""
    return compute_mae(actual, forecast) / mase_scale


def compute_unexplained_variance(actual: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    """Return 1 - R²."""
    return compute_mse(actual, forecast) / (actual.var() or 1)


def compute_peak_mae(actual: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    """Return the MAE weighted towards the highest values of `actual`."""
    return np.average(np.abs(forecast - actual), axis=-1, weights=compute_peak_weights(actual))


def compute_max_error(actual: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    """Return the maximum absolute error."""
    return np.abs(forecast - actual).max(-1)


def compute_absolute_bias(actual: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    """Return the absolute value of the mean error."""
    return np.abs((forecast - actual).mean(-1))


@dataclass(frozen=True)
class MetricSpec:
    """A metric to minimize, with the matching training loss and sample weighting."""

    metric: Metric
    loss: str = "absolute"
    emphasis: Emphasis = "none"


METRIC_SPECS = frozendict(
    {
        "mae": MetricSpec(compute_mae),
        "rmse": MetricSpec(compute_rmse, "squared"),
        "mse": MetricSpec(compute_mse, "squared"),
        "mape": MetricSpec(compute_mape, emphasis="relative"),
        "wape": MetricSpec(compute_wape),
        "mase": MetricSpec(compute_mase),
        "r2": MetricSpec(compute_unexplained_variance, "squared"),
        "peak-mae": MetricSpec(compute_peak_mae, emphasis="peaks"),
        "max-error": MetricSpec(compute_max_error, "squared"),
        "bias": MetricSpec(compute_absolute_bias, "squared"),
    }
)


def get_metric_spec(metric: str | Callable, mase_scale: float = 1.0) -> MetricSpec:
    """Return the MetricSpec for a metric's name, or for a function of (actual, forecast) that is to be minimized."""
    if callable(metric):
        return MetricSpec(partial(_apply_to_rows, metric))
    if metric not in METRIC_SPECS:
        raise make_unknown_name_error("metric", metric, METRIC_SPECS)
    if metric == "mase":
        return MetricSpec(partial(compute_mase, mase_scale=mase_scale or 1))
    return METRIC_SPECS[metric]


def _apply_to_rows(metric: Callable, actual: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    return np.apply_along_axis(lambda row: metric(actual, row), -1, forecast)


def compute_mase_scale(labels: np.ndarray, period: int) -> float:
    """Return MASE's denominator: the mean absolute change of the training `labels` over `period` rows."""
    changes = np.abs(labels[period:] - labels[:-period])
    return float(np.nanmean(changes)) if (changes >= 0).any() else 0.0


def compute_point_scores(actual: np.ndarray, forecast: np.ndarray, mase_scale: float) -> Scores:
    """Return all point metrics of a one-dimensional `forecast`. A metric that is undefined for `actual` is None."""
    return {
        "mae": float(compute_mae(actual, forecast)),
        "rmse": float(compute_rmse(actual, forecast)),
        "mape": float(compute_mape(actual, forecast)) if actual.any() else None,
        "mape_zeros_left_out": int((actual == 0).sum()),
        "wape": float(compute_wape(actual, forecast)) if actual.any() else None,
        "mase": float(compute_mase(actual, forecast, mase_scale)) if mase_scale else None,
        "r2": 1 - float(compute_unexplained_variance(actual, forecast)) if np.ptp(actual) else None,
        "bias": float((forecast - actual).mean()),
        "max_error": float(compute_max_error(actual, forecast)),
        "points": len(actual),
    }


def compute_pinball_losses(actual: np.ndarray, quantile_forecast: np.ndarray, level: float) -> np.ndarray:
    """Return the elementwise pinball loss of the quantile forecast at `level`."""
    return np.maximum(level * (actual - quantile_forecast), (1 - level) * (quantile_forecast - actual))


def compute_quantile_scores(actual: np.ndarray, quantile_forecasts: Mapping[float, np.ndarray]) -> Scores:
    """Return the mean pinball loss over all levels, and the coverage of the widest prediction interval."""
    lower_level, upper_level = min(quantile_forecasts), max(quantile_forecasts)
    counted, covered = compute_coverage_masks(actual, quantile_forecasts[lower_level], quantile_forecasts[upper_level])
    losses = [compute_pinball_losses(actual, values, level).mean() for level, values in quantile_forecasts.items()]
    return {
        "pinball": float(np.mean(losses)),
        "coverage": float(covered[counted].mean()) if len(quantile_forecasts) > 1 and counted.any() else None,
        "nominal_coverage": round(upper_level - lower_level, 6),
    }


def compute_coverage_masks(actual: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the values that count towards coverage, and of those among them inside the interval.

    A value does not count if the measurement and both bounds are zero, as for solar power at night.
    """
    counted = ~np.isnan(actual) & ((actual != 0) | (lower != 0) | (upper != 0))
    return counted, counted & (lower <= actual) & (actual <= upper)


def compute_grid_scores(actual: np.ndarray, forecast: np.ndarray, days: np.ndarray, capacity: float) -> Scores:
    """Return capacity-normalized scores in the style of GB/T 40607: computed for each of `days`, then averaged."""
    errors = np.abs(actual - forecast) / capacity
    day_indices = np.unique(days, return_inverse=True)[1]

    def compute_daily_means(values: np.ndarray) -> np.ndarray:
        return np.bincount(day_indices, values) / np.bincount(day_indices)

    nrmse = float(np.sqrt(compute_daily_means(errors**2)).mean())
    return {
        "accuracy_rate": 1 - nrmse,
        "qualification_rate": float(compute_daily_means(errors < MAX_QUALIFYING_ERROR).mean()),
        "nrmse": nrmse,
        "nmae": float(compute_daily_means(errors).mean()),
    }
