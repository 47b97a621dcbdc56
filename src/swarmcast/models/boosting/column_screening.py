"""Allocation of histogram bins to columns by their importance.

On data with many columns and few rows, the training time is proportional to bins x columns x nodes, and most columns
are uninformative lags.
"""

from dataclasses import replace

import numpy as np

from swarmcast.models.boosting.training_data import BinnedData, TrainingData

MAX_UNSCREENED_COLUMNS = 16  # Data with at most this many columns is not screened.

# The tiers, from most to least important. More columns or bins in a tier lose less accuracy but train more slowly.
# An importance threshold is a multiple of the gain of a noise column.
FULL_RESOLUTION_COLUMNS = 4
STRONG_COLUMNS = 12
STRONG_IMPORTANCE = 20
STRONG_BINS = 64
WEAK_COLUMNS = 32  # Either the rank or the importance retains a column, because the pilot model may underestimate it.
WEAK_IMPORTANCE = 2
WEAK_BINS = 16

# More noise columns, bins or trees rank the columns more reliably but slow the pilot model down.
NOISE_COLUMNS = 12
PILOT_BINS = 32
PILOT_TREES = 25
PILOT_PARAMS = frozendict(learning_rate=0.3, max_depth=5, colsample_bytree=0.7, min_child_weight=5)


def compute_column_importance(data: TrainingData, thread_count: int) -> np.ndarray:
    """Return each column's total gain in a small pilot model, divided by the mean gain of added noise columns."""
    row_count, column_count = data.X.shape
    if column_count <= MAX_UNSCREENED_COLUMNS:
        return np.ones(column_count)
    noise = np.random.default_rng(0).random((row_count, NOISE_COLUMNS), np.float32)
    padded_data = replace(data, X=np.hstack([data.X, noise]))
    padded_column_count = column_count + NOISE_COLUMNS
    binned_data = BinnedData(padded_data, np.full(padded_column_count, PILOT_BINS), thread_count)
    pilot = binned_data.create_booster(PILOT_PARAMS)
    binned_data.add_trees(pilot, range(PILOT_TREES))
    gain_by_name = pilot.get_score(importance_type="total_gain")
    gains = np.array([gain_by_name.get(f"f{index}", 0.0) for index in range(padded_column_count)])
    return gains[:column_count] / max(gains[column_count:].mean(), 1e-12)


def rank_columns(importance: np.ndarray) -> np.ndarray:
    """Return the rank of each column, where 0 is the most important."""
    return np.argsort(np.argsort(-importance, kind="stable"))


def allocate_bins(importance: np.ndarray, max_bin: int) -> np.ndarray:
    """Return the bin count of each column: at most `max_bin`, and 0 for a column that is dropped."""
    ranks = rank_columns(importance)
    has_full_resolution = (ranks < FULL_RESOLUTION_COLUMNS) | (len(ranks) <= MAX_UNSCREENED_COLUMNS)
    is_strong = (ranks < STRONG_COLUMNS) | (importance > STRONG_IMPORTANCE)
    is_retained = (ranks < WEAK_COLUMNS) | (importance > WEAK_IMPORTANCE)
    bin_counts = np.select([has_full_resolution, is_strong, is_retained], [max_bin, STRONG_BINS, WEAK_BINS], 0)
    return np.minimum(bin_counts, max_bin)
