"""Feature selection by correlation and mutual information, without collinear columns."""

import numpy as np

MAX_SAMPLE_ROWS = 20_000  # A larger sample ranks similar columns better, but is slower.
COLLINEARITY_THRESHOLD = 0.995  # Correlation. A lower value drops more near-duplicates, and their information.


def compute_relevance(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return each column's relevance to `target`, from 0 to 1.

    It is the larger of the absolute correlation and the correlation of a bivariate normal distribution that has the
    same mutual information.
    """
    rows = np.flatnonzero(~np.isnan(target))
    rows = rows[:: len(rows) // MAX_SAMPLE_ROWS + 1]
    normalized = normalize_columns(np.column_stack([target[rows], columns[rows]]))
    information = np.array([_estimate_mutual_information(column, normalized[:, 0]) for column in normalized[:, 1:].T])
    return np.maximum(np.abs(normalized[:, 0] @ normalized[:, 1:]), np.sqrt(1 - np.exp(-2 * information)))


def screen_columns(columns: np.ndarray, target: np.ndarray, max_count: int) -> list[int]:
    """Return the sorted indices of up to `max_count` columns, selected by relevance and not mutually collinear."""
    normalized = normalize_columns(columns[:: len(columns) // MAX_SAMPLE_ROWS + 1])
    selected: list[int] = []
    for index in np.argsort(-compute_relevance(columns, target), kind="stable").tolist():
        if len(selected) >= max_count:
            break
        correlations = normalized[:, index] @ normalized[:, selected]
        if not (np.abs(correlations) > COLLINEARITY_THRESHOLD).any():
            selected.append(index)
    return sorted(selected)


def normalize_columns(columns: np.ndarray) -> np.ndarray:
    """Center each column, replace NaN with 0 and scale to unit norm, so that dot products are correlations."""
    valid_counts = np.maximum((~np.isnan(columns)).sum(0), 1)
    centered = np.nan_to_num(columns - np.nansum(columns, 0, float) / valid_counts)
    return centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-12)


def _estimate_mutual_information(x: np.ndarray, y: np.ndarray) -> float:
    """Estimate the mutual information in nats from quantile bins, with the Miller-Madow bias correction."""
    bin_count = int(np.clip(np.sqrt(len(x) / 20), 2, 16))
    levels = np.linspace(0, 1, bin_count + 1)[1:-1]
    x_bins, y_bins = (np.searchsorted(np.quantile(values, levels), values) for values in (x, y))
    joint = np.bincount(x_bins * bin_count + y_bins, minlength=bin_count**2).reshape(bin_count, bin_count) / len(x)
    independent = np.outer(joint.sum(1), joint.sum(0))
    nonzero_mask = joint > 0
    information = (joint[nonzero_mask] * np.log(joint[nonzero_mask] / independent[nonzero_mask])).sum()
    return max(0.0, float(information) - (bin_count - 1) ** 2 / (2 * len(x)))
