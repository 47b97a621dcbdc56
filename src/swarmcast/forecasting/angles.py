"""Arithmetic for a circular target, where 359 and 1 degrees are adjacent."""

import numpy as np


def unwrap_angles(angles: np.ndarray, reference: np.ndarray | float, period: float = 360) -> np.ndarray:
    """Shift `angles` by multiples of `period` to within half a period of `reference`.

    An angle whose `reference` is NaN is returned unchanged.
    """
    return angles + period * np.nan_to_num(np.round((reference - angles) / period))
