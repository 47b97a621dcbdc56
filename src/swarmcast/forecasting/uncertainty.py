"""The features that predict a forecast's uncertainty. The validation period is too short to learn from all features."""

from collections.abc import Sequence

import numpy as np

from swarmcast.features.columns import Column
from swarmcast.features.signal import compute_row_mean

UNTRANSFORMED_FEATURES = (
    "value", "anomaly", "lag 0", "cycle mean", "last value", "highest of 14 cycles", "analogue median", "local fit",
    "residual 0", "residual 1",
)  # fmt: skip
LOG_FEATURES = ("misfit", "recent misses", "jumps in window", "jumps in cycle")
ABSOLUTE_FEATURES = (
    "off local fit at lag 0", "off local fit in 3 hours", "off local fit last time", "off local fit in cycles",
    "off analogues", "day shape", "lag 1", "lag 2",
)  # fmt: skip
LEVEL_FEATURES = (
    "last cycle", "last week", "median of 5 weeks", "recent profile", "analogue mean", "analogue median", "local fit",
)  # fmt: skip


def build_uncertainty_features(columns: Sequence[Column], unscaled: np.ndarray) -> dict[Column, np.ndarray]:
    """Select and transform the uncertainty features among `unscaled`, shape (rows, `columns`).

    Level features are relative to the baseline, so their magnitude measures their disagreement with it.
    """
    values_by_column = dict(zip(columns, unscaled.T, strict=True))
    features = {}
    for (source, name), values in values_by_column.items():
        is_cycle_position = source == "calendar" and not name.startswith(("year", "origin"))
        if is_cycle_position or source == "profile" or name in UNTRANSFORMED_FEATURES:
            features[source, name] = values
        elif name in LOG_FEATURES:
            features[source, name] = np.log(values + 0.03)
        elif name in ABSOLUTE_FEATURES:
            features[source, name] = np.abs(values)
    if levels := [values_by_column["", name] for name in LEVEL_FEATURES if ("", name) in values_by_column]:
        features["", "disagreement"] = np.log(compute_row_mean(np.abs(levels).T) + 0.05)
    return features
