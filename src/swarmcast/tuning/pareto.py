"""Bi-objective search: the Pareto front, and the scalarizations that an optimizer minimizes to find it."""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter

import numpy as np

from swarmcast.objective import Outcome, Trial

PARETO_WEIGHTS = (1.0, 0.0, 0.5, 0.75, 0.25, 0.875, 0.125, 0.625, 0.375)
"""The weight of the first objective in each run: both ends of the front, then successive bisections."""
PARETO_RUN_TRIALS = 40  # Fewer gives more runs along the front, each less converged.

type Scalarizer = Callable[[Outcome], float]
"""Maps an outcome to the scalar loss that one optimizer run minimizes."""
get_first_value: Scalarizer = attrgetter("value")


def find_pareto_front(trials: Sequence[Trial]) -> list[Trial]:
    """Return the non-dominated trials, in ascending order of the first objective."""
    points = [
        (trial.outcome.value, trial.outcome.second, index)
        for index, trial in enumerate(trials)
        if trial.outcome.second is not None
    ]
    front = []
    min_second_value = math.inf
    for _, second_value, index in sorted(points):
        if second_value < min_second_value:
            front.append(trials[index])
            min_second_value = second_value
    return front


def make_chebyshev_scalarizer(front: Sequence[Trial], weight: float) -> Scalarizer:
    """Return the weighted Chebyshev distance from the ideal point of `front`, normalized by the front's extent.

    `weight` is that of the first objective. Unlike a weighted sum, this also reaches non-convex parts of a front.
    """
    if not front:
        return get_first_value
    points = np.array([(trial.outcome.value, trial.outcome.second) for trial in front])
    ideal_point = points.min(0)
    extent = np.ptp(points, axis=0)
    scale = np.where(extent > 0, extent, np.where(ideal_point == 0, 1, abs(ideal_point)))
    # A small weight on the other objective breaks ties.
    weights = np.maximum([weight, 1 - weight], 1e-6) / scale

    def scalarize_outcome(outcome: Outcome) -> float:
        if outcome.second is None:
            return math.inf
        distances = weights * ([outcome.value, outcome.second] - ideal_point)
        return float(distances.sum() if weight in (0, 1) else distances.max() + 0.01 * distances.sum())

    return scalarize_outcome
