"""Statistics of the lag window, which holds the target's last values."""

from functools import cache

import numpy as np

from swarmcast.features.signal import divide_or_nan, fill_nan

MAX_INDIVIDUAL_LAGS = 7  # For rich features. More lags keep detail, and widen the table.
MEAN_CHANGE_NAME = "jumps in window"  # The mean absolute first difference within the window.


@cache
def get_statistic_names(window_size: int, is_rich: bool) -> list[str]:
    """Return the feature names of the rows of `compute_window_statistics`."""
    if not is_rich:
        return [f"lag {lag}" for lag in range(window_size)]
    lag_names = [f"lag {lag}" for lag in range(min(MAX_INDIVIDUAL_LAGS, window_size))]
    mean_names = [f"mean of {width} steps" for width in _get_mean_widths(window_size)]
    return [*lag_names, *mean_names, MEAN_CHANGE_NAME]


def compute_window_statistics(window: np.ndarray, last_value: np.ndarray, is_rich: bool) -> np.ndarray:
    """Return the statistics of `window`, shape (n_lags, n_pairs), as an array of shape (n_statistics, n_pairs).

    Unless `is_rich`, they are the lags themselves, with `last_value` in place of NaN.
    """
    if not is_rich:
        return fill_nan(window, last_value)
    end_lags = _get_mean_widths(len(window)) - 1
    changes = np.abs(window[1:] - window[:-1])
    if len(changes) and not np.isnan(total_change := changes.sum(axis=0)).any():
        means = window.cumsum(axis=0)[end_lags] / (end_lags + 1)[:, None]
        mean_change = total_change / len(changes)
    else:
        means = divide_or_nan(np.nancumsum(window, axis=0)[end_lags], (~np.isnan(window)).cumsum(axis=0)[end_lags])
        mean_change = divide_or_nan(np.nansum(changes, axis=0), (~np.isnan(changes)).sum(axis=0))
    return np.concatenate([window[:MAX_INDIVIDUAL_LAGS], means, mean_change[None]], dtype=np.float32)


@cache
def _get_mean_widths(window_size: int) -> np.ndarray:
    return np.unique(np.minimum([3, 6, 12, window_size], window_size))
