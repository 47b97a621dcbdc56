"""A real-coded genetic algorithm (GA).

References
----------
Eshelman and Schaffer (1993), "Real-coded genetic algorithms and interval-schemata", for blend crossover.
"""

import numpy as np

from swarmcast.optimizers.base import Batches, Setup
from swarmcast.optimizers.swarm import initialize_swarm


def run_ga(
    setup: Setup, *, blend: float = 0.5, mutation: float = 0.2, sigma: float = 0.1, elite: float = 0.5
) -> Batches:
    """Run a GA with binary tournament selection, blend crossover (BLX-alpha), Gaussian mutation and elitism.

    Parameters
    ----------
    setup : Setup
        The search space, budget and random state.
    blend : float
        How far a child's gene can lie outside its parents' interval, as a fraction of that interval.
    mutation : float
        Probability that a gene mutates.
    sigma : float
        Initial standard deviation of a mutation, as a fraction of the range. It decreases linearly to zero.
    elite : float
        Fraction of the parents, best first, that compete with the children for the next generation.
    """
    swarm = yield from initialize_swarm(setup, modify_moves=False)
    rng = setup.rng
    box = setup.box
    positions, scores = swarm.positions, swarm.scores
    member_count = len(positions)
    elite_count = int(np.ceil(elite * member_count))
    for progress in setup.progress():
        ranking = np.argsort(scores, kind="stable")[:member_count]
        positions, scores = positions[ranking], scores[ranking]
        # The population is sorted by score, so the lower of two random indices wins a tournament.
        first_parents, second_parents = positions[rng.integers(member_count, size=(2, 2, member_count)).min(axis=0)]

        weights = (1 + 2 * blend) * rng.random(positions.shape) - blend
        # A categorical gene cannot be interpolated. It is copied from one parent, and mutates to a random category.
        children = first_parents + np.where(box.is_categorical, weights > 0.5, weights) * (
            second_parents - first_parents
        )
        perturbed_children = children + sigma * (1 - progress) * box.span * rng.standard_normal(positions.shape)
        mutants = np.where(box.is_categorical, setup.uniform(member_count), perturbed_children)
        children = box.clip(np.where(rng.random(positions.shape) < mutation, mutants, children))

        child_scores = yield children
        positions = np.vstack([positions[:elite_count], children])
        scores = np.r_[scores[:elite_count], child_scores]
