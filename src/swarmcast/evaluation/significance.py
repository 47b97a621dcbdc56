"""Statistical tests for differences in forecast accuracy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.fft import dct
lazy from scipy.special import stdtr
lazy from scipy.stats import friedmanchisquare, rankdata, wilcoxon

SIGNIFICANCE_LEVEL = 0.05
MIN_ORIGINS = 8  # With fewer, the variance cannot be estimated.


class Significance(NamedTuple):
    """The result of a paired test."""

    statistic: float  # Negative if the first forecast has the lower loss.
    p_value: float  # Two-sided.

    def select_better(self, first_name: str, second_name: str) -> str | None:
        """Return the name of the forecast with the lower loss, or None for a tie."""
        if self.statistic < 0:
            return first_name
        return second_name if self.statistic > 0 else None


def count_overlapping_origins(origins: np.ndarray, max_lead: int) -> int:
    """Return the number of consecutive origins whose horizons overlap."""
    stride = np.median(np.diff(origins)) if len(origins) > 1 else 1
    return max(1, int(np.ceil(max_lead / stride)))


def run_diebold_mariano_test(first_losses: np.ndarray, second_losses: np.ndarray, overlap: int) -> Significance | None:
    """Test for equal mean loss, given one loss for each origin. Return None if there are too few origins.

    `overlap` is the number of consecutive origins whose horizons overlap. The long-run variance is estimated from the
    lowest-frequency cosine coefficients of the loss differences, which are nearly independent for any overlap. The
    statistic has Student's t distribution with one degree of freedom for each coefficient. With the Newey-West
    variance, the false positive rate is two to four times the nominal level.
    """
    differences = _subtract_valid(first_losses, second_losses)
    origin_count = len(differences)
    if origin_count < max(MIN_ORIGINS, 3 * overlap):
        return None
    if not np.ptp(differences):
        return Significance(0.0, 1.0) if not differences[0] else None
    centered = differences - differences.mean()
    autocorrelation = centered[1:] @ centered[:-1] / (centered @ centered)
    # The cosines must be much longer than the correlation length, which persistent weather extends beyond `overlap`.
    correlation_length = max(2 * overlap, 1.5 * (1 + autocorrelation) / (1 - autocorrelation))
    coefficient_count = int(max(2, min(0.4 * origin_count ** (2 / 3), origin_count / correlation_length)))
    variance = np.mean(dct(centered, norm="ortho")[1 : coefficient_count + 1] ** 2)
    if not variance:
        return None
    statistic = float(differences.mean() * np.sqrt(origin_count / variance))
    return Significance(statistic, float(2 * stdtr(coefficient_count, -abs(statistic))))


def run_signed_rank_test(first_scores: np.ndarray, second_scores: np.ndarray) -> Significance | None:
    """Run Wilcoxon's test on scores paired by seed. Return None if all seeds give the same non-zero difference.

    Unlike the rank-sum test, it stays valid if one side is constant across seeds, as an untuned model is.
    """
    differences = _subtract_valid(first_scores, second_scores)
    if len(differences) < 2 or (differences.all() and not np.ptp(differences)):
        return None
    differences = differences[differences != 0]
    statistic = float(np.sign(differences) @ rankdata(np.abs(differences)))
    return Significance(statistic, float(wilcoxon(differences).pvalue) if len(differences) > 1 else 1.0)


def run_friedman_test(scores: np.ndarray) -> float | None:
    """Return the Friedman test's p-value for `scores` of shape (n_seeds, n_methods), or None if below (2, 3)."""
    if scores.shape[0] < 2 or scores.shape[1] < 3:
        return None
    return float(friedmanchisquare(*scores.T).pvalue) if np.ptp(scores, axis=1).any() else 1.0


def apply_holm_correction(p_values: Sequence[float | None]) -> np.ndarray:
    """Adjust `p_values` for multiple testing by Holm's step-down method. None is not counted, and becomes NaN."""
    adjusted = np.array(p_values, float)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
    multipliers = np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(adjusted[order] * multipliers), 1)
    return adjusted


def _subtract_valid(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    differences = first - second
    return differences[~np.isnan(differences)]
