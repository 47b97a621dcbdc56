"""A check for target leakage through a future covariate."""

import numpy as np

from swarmcast.evaluation.diagnoses import Diagnosis
from swarmcast.features.lags import compute_cross_correlation

MAX_ROW_COUNT = 4000  # More rows are slower, and add no certainty.
MIN_ROW_COUNT = 20  # Fewer rows may correlate by chance.
# No weather column or independent forecast reaches both correlations.
MIN_LEVEL_CORRELATION = 0.999
MIN_DIFFERENCE_CORRELATION = 0.97


def detect_target_copy(name: str, covariate: np.ndarray, target: np.ndarray, max_lead: int) -> Diagnosis | None:
    """Detect that the covariate `name` is `target` in any units, shifted by up to `max_lead` rows.

    A copy that lags the target by `max_lead` rows or more is available at the origin, and is not a leak.
    """
    covariate = covariate[-MAX_ROW_COUNT:]
    target = target[-MAX_ROW_COUNT:]
    max_shift = min(max_lead, len(target) // 4)
    covariate_differences = np.diff(covariate)
    target_differences = np.diff(target)
    lagging = compute_cross_correlation(covariate_differences, target_differences, max_shift)[: max(max_lead, 1)]
    leading = compute_cross_correlation(target_differences, covariate_differences, max_shift)[:0:-1]
    shift = int(np.abs([*leading, *lagging]).argmax()) - max_shift
    aligned = np.array([np.roll(covariate, -shift), target])[:, max_shift : len(target) - max_shift]
    if _compute_absolute_correlation(aligned) < MIN_LEVEL_CORRELATION:
        return None
    if _compute_absolute_correlation(np.diff(aligned)) < MIN_DIFFERENCE_CORRELATION:
        return None
    shift_text = f", shifted by {abs(shift)} {'steps' if abs(shift) > 1 else 'step'}" if shift else ""
    return Diagnosis(
        "copy_of_target",
        f"{name!r} looks like a copy of the target{shift_text}. If it is, the scores understate the live error.",
        "Move it from `known` to `past`, or remove it." if max_lead else "Remove it from `known`.",
    )


def _compute_absolute_correlation(pairs: np.ndarray) -> float:
    """Correlate the two rows of `pairs`. Return 0 if either is constant, or too few columns are complete."""
    pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
    if pairs.shape[1] < MIN_ROW_COUNT or not np.ptp(pairs, axis=1).all():
        return 0.0
    return float(abs(np.corrcoef(pairs)[0, 1]))
