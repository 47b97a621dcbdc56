"""Counts over windows of rows, for many origins at once."""

import numpy as np


def count_in_windows(mask: np.ndarray, last_rows: np.ndarray, widths: np.ndarray | int) -> np.ndarray:
    """Return the number of true values of `mask` in the `widths` rows up to each of `last_rows`."""
    true_rows = np.flatnonzero(mask)
    return true_rows.searchsorted(last_rows, "right") - true_rows.searchsorted(last_rows - widths, "right")


def find_last_true_rows(mask: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the last row up to each of `rows` at which `mask` is true, or -1."""
    true_rows = np.flatnonzero(mask)
    return np.append(-1, true_rows)[true_rows.searchsorted(rows, "right")]
