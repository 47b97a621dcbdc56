"""Shrinkage of the ensemble toward simple models, for a validation period too short to trust its weights."""

from collections.abc import Sequence

import numpy as np

from swarmcast.forecasting.ensemble.members import QUANTILE_NETWORK_NAME

LONG_VALIDATION_CYCLES = 120  # From this length on, validation alone determines the weights.
MAX_SHRINKAGE = 0.8
SIMPLE_FRACTION = 0.75  # Of the shrinkage target. The rest is split evenly among the flexible members.
LOSS_EXPONENT = 4  # A simple member with twice the loss of another gets 1/16 of its weight.
MIN_WEIGHT = 0.02
# Persistence can win a few days of validation by chance, and then lose heavily at long leads.
SIMPLE_MEMBER_PRIORS = frozendict({"baseline": 1, "weather estimate": 1, "recent profile": 1, "persistence": 0.3})
FLEXIBLE_MEMBERS = ("xgboost", "mlp", QUANTILE_NETWORK_NAME)


def compute_short_history_weight(validation_cycles: float) -> float:
    """Return a weight that falls from 1 to 0 as the validation period grows to `LONG_VALIDATION_CYCLES`."""
    return max(0.0, 1 - validation_cycles / LONG_VALIDATION_CYCLES) ** 2


def shrink_weights(
    weights: np.ndarray, names: Sequence[str], losses: np.ndarray, short_history_weight: float
) -> np.ndarray:
    """Move the ensemble `weights` toward the simple members, most toward those with the lowest validation `losses`."""
    priors = np.array([SIMPLE_MEMBER_PRIORS.get(name, 0) for name in names])
    if not short_history_weight or not priors.any() or not losses.min() > 0:
        return weights
    target = priors * (losses.min() / losses) ** LOSS_EXPONENT
    is_flexible = np.isin(names, FLEXIBLE_MEMBERS)
    target = SIMPLE_FRACTION * target / target.sum() + (1 - SIMPLE_FRACTION) * is_flexible / max(is_flexible.sum(), 1)
    shrinkage = MAX_SHRINKAGE * short_history_weight
    weights = (1 - shrinkage) * weights + shrinkage * target
    weights[weights < MIN_WEIGHT] = 0
    return weights / weights.sum()
