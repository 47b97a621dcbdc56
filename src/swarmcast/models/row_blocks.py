"""Row selection by slices, which avoids copying a matrix."""

from collections.abc import Iterator

import numpy as np

CACHE_BLOCK_VALUES = 2**17  # Larger blocks need fewer calls but overflow the CPU cache.
MIN_CACHE_BLOCK_ROWS = 256

type RowIndexer = np.ndarray | slice


def iter_row_blocks(row_count: int, block_size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `block_size` rows that cover `row_count` rows."""
    for start in range(0, row_count, block_size):
        yield slice(start, start + block_size)


def iter_cache_blocks(row_count: int, column_count: int) -> Iterator[slice]:
    """Yield row slices that are small enough for `column_count` values per row to fit in the CPU cache."""
    block_size = max(CACHE_BLOCK_VALUES // max(column_count, 1), MIN_CACHE_BLOCK_ROWS)
    return iter_row_blocks(row_count, block_size)


def to_slice_if_contiguous(indices: np.ndarray) -> RowIndexer:
    """Return a slice equivalent to `indices` if they are consecutive, and otherwise `indices` unchanged."""
    if len(indices) and (np.diff(indices) == 1).all():
        return slice(indices[0], indices[-1] + 1)
    return indices
