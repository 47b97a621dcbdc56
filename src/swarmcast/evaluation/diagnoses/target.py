"""A check for a cumulative target, such as a meter reading."""

import numpy as np

from swarmcast.evaluation.diagnoses import Diagnosis

RUNNING_TOTAL = "running_total"
MIN_INCREASE_COUNT = 20  # A lower threshold would flag a level that was raised occasionally.
MAX_DECREASE_FRACTION = 0.2  # Of the changes. Allows a solar yield that resets daily; a periodic series has 0.5.
MAX_DIP_FRACTION = 0.01  # Of the changes. A higher threshold allows more misreadings, but flags steep noisy trends.


def detect_running_total(name: str, values: np.ndarray) -> Diagnosis | None:
    """Detect that the column `name` is cumulative.

    A meter decreases only at a reset or rollover, which removes most of its value unless it happens during a gap.
    """
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) <= MIN_INCREASE_COUNT:
        return None
    levels = values[rows] - np.quantile(values[rows], 0.01)
    row_gaps = np.diff(rows)
    changes = np.diff(values[rows])
    change_count = np.count_nonzero(changes)
    decrease_mask = changes < 0
    decrease_count = decrease_mask.sum()
    dip_mask = decrease_mask & (levels[1:] > levels[:-1] / 2) & (row_gaps <= np.median(row_gaps))
    if change_count - decrease_count < MIN_INCREASE_COUNT:
        return None
    if decrease_count > MAX_DECREASE_FRACTION * change_count or dip_mask.sum() > MAX_DIP_FRACTION * change_count:
        return None
    return Diagnosis(
        RUNNING_TOTAL,
        f"{name!r} looks like a running total, such as a meter reading: it only increases"
        f"{', apart from resets' if decrease_count else ''}. If so, the forecast is of the reading and not of the "
        "amount in each step, and the scores overstate its accuracy.",
        "Add a column of the differences between consecutive readings, blank at any reset, and use it as the `target`.",
    )
