"""Particle swarm optimization (PSO) with an inertia weight.

References
----------
Kennedy and Eberhart (1995), "Particle swarm optimization".
Shi and Eberhart (1998), "A modified particle swarm optimizer", for the inertia weight.
"""

import numpy as np

from swarmcast.optimizers.base import Batches, Setup
from swarmcast.optimizers.swarm import initialize_swarm

# Fraction of the velocity that is reflected at a bound. Lower finds an optimum on a bound sooner, but traps particles.
REFLECTION_FACTOR = 0.5


def run_pso(setup: Setup, *, inertia: float = 0.6, c1: float = 1.8, c2: float = 1.8, speed: float = 0.2) -> Batches:
    """Run PSO with the velocity update `v = inertia v + c1 r1 (personal best - x) + c2 r2 (global best - x)`.

    r1 and r2 are uniform on [0, 1) per coordinate. Each component of v is limited to `speed` times the range.
    """
    personal_bests = yield from initialize_swarm(setup, modify_moves=False)
    positions = personal_bests.positions.copy()
    max_velocity = speed * setup.box.span
    velocity = max_velocity * (2 * setup.rng.random(positions.shape) - 1)
    for _ in setup.progress():
        r1, r2 = setup.rng.random((2, *positions.shape))
        cognitive_term = c1 * r1 * (personal_bests.positions - positions)
        social_term = c2 * r2 * (personal_bests.best_position - positions)
        velocity = np.clip(inertia * velocity + cognitive_term + social_term, -max_velocity, max_velocity)
        unclipped_positions = positions + velocity
        positions = setup.box.clip(unclipped_positions)
        velocity[positions != unclipped_positions] *= -REFLECTION_FACTOR
        yield from personal_bests.evaluate_moves(positions)
