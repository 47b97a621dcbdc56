"""Array lookups and statistics that skip missing values."""

from functools import cached_property

import numpy as np


class Signal:
    """A float32 array indexed by series row, which reads as NaN outside its range.

    `values[0]` belongs to row `first_row`. `values` may have further axes.
    """

    def __init__(self, values: np.ndarray, first_row: int = 0) -> None:
        self._padded = np.full((len(values) + 2, *values.shape[1:]), np.nan, np.float32)
        self._padded[1:-1] = values
        self._index_offset = 1 - first_row

    @property
    def values(self) -> np.ndarray:
        """The values from `first_row` on."""
        return self._padded[1:-1]

    def get_values(self, rows: np.ndarray) -> np.ndarray:
        """Return the values at `rows`, an integer array of any shape."""
        return self._padded.take(rows + self._index_offset, axis=0, mode="clip")

    def compute_trailing_mean(self, rows: np.ndarray, width: int) -> np.ndarray:
        """Return the mean of the valid values among the `width` rows that end at each of `rows`."""
        sums = self._cumulative_sums
        end_indices = rows + self._index_offset
        window_sums = sums.take(end_indices, mode="clip") - sums.take(end_indices - width, mode="clip")
        return divide_or_nan(window_sums.real, window_sums.imag).astype(np.float32)

    @cached_property
    def _cumulative_sums(self) -> np.ndarray:
        """Sums in the real part and valid counts in the imaginary part, so that one lookup fetches both."""
        valid_mask = ~np.isnan(self._padded)
        sums = np.empty(len(valid_mask), complex)
        sums.real = np.where(valid_mask, self._padded, 0)
        sums.imag = valid_mask
        return np.cumsum(sums, out=sums)


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide elementwise, giving NaN where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def fill_nan(values: np.ndarray, fill_value: np.ndarray | float) -> np.ndarray:
    """Return `values` with each NaN replaced by `fill_value`."""
    return np.where(np.isnan(values), fill_value, values)


def compute_row_mean(values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Return the weighted mean of each row of a 2-D array, skipping NaN."""
    valid_mask = ~np.isnan(values)
    weights = valid_mask.astype(values.dtype) * weights
    return divide_or_nan(np.einsum("ij,ij->i", np.where(valid_mask, values, 0), weights), weights.sum(1))


def compute_row_median(values: np.ndarray) -> np.ndarray:
    """Return the median of each row of a 2-D array, skipping NaN."""
    sorted_values = np.sort(values)
    valid_counts = (~np.isnan(values)).sum(1)
    rows = np.arange(len(values))
    return (sorted_values[rows, np.maximum(valid_counts - 1, 0) // 2] + sorted_values[rows, valid_counts // 2]) / 2


def compute_weighted_row_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the lower weighted median of each row of a 2-D array, skipping NaN."""
    order = np.argsort(fill_nan(values, np.inf))
    rows = np.arange(len(values))
    cumulative_weights = np.cumsum((weights * ~np.isnan(values))[rows[:, None], order], axis=1)
    median_ranks = (cumulative_weights < cumulative_weights[:, -1:] / 2).sum(1)
    return values[rows, order[rows, median_ranks]]


def compute_mean_and_std(values: np.ndarray) -> tuple[float, float]:
    """Return the mean and standard deviation of the valid values. The latter is 1 for constant or empty input."""
    valid_values = values[~np.isnan(values)]
    if not len(valid_values):
        return 0.0, 1.0
    if valid_values.min() == valid_values.max():
        return float(valid_values[0]), 1.0
    return float(valid_values.mean(dtype=float)), float(valid_values.std(dtype=float))
