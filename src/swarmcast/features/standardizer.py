"""Standardization to zero mean and unit variance, the units in which features are computed."""

from dataclasses import dataclass

import numpy as np

from swarmcast.features.signal import compute_mean_and_std


@dataclass(frozen=True)
class Standardizer:
    """The mean and standard deviation of a column.

    They are fixed for a whole run, so that error statistics from validation hold for the models trained after it.
    """

    mean: float = 0.0
    std: float = 1.0
    seasonal_change: float = 1.0
    """The mean absolute change from one week, or other cycle, to the next, in standard deviations."""

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Convert `values` from original to standardized units."""
        return (values - self.mean) / self.std

    def inverse_transform(self, standardized_values: np.ndarray) -> np.ndarray:
        """Convert `standardized_values` to original units."""
        return self.mean + self.std * standardized_values.astype(float)


def fit_standardizer(values: np.ndarray, seasonal_lag: int) -> Standardizer:
    """Fit a standardizer whose seasonal change is measured between values `seasonal_lag` rows apart."""
    mean, std = compute_mean_and_std(values)
    changes = np.abs(values[seasonal_lag:] - values[:-seasonal_lag]) / std
    seasonal_change = max(float(np.nanmean(changes)), 0.01) if (changes >= 0).any() else 1.0
    return Standardizer(mean, std, seasonal_change)
