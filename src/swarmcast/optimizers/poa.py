"""The pelican optimization algorithm (POA).

Symbols: x is a member's position, P the prey's position, I is 1 or 2 at random, and t/T the fraction of generations
done. u is uniform on [0, 1) per member, and U per coordinate.

================  ===========================  ===================================================
Step              Published form               Shift-free variant
================  ===========================  ===================================================
P is better       u (P - I x)                  U I (P - x)
P is not better   u (x - P)                    U (x - P)
Local search      radius (1 - t/T) (2U - 1) x  The population's range replaces the final factor x
================  ===========================  ===================================================

References
----------
Trojovsky and Dehghani (2022), "Pelican optimization algorithm: a novel nature-inspired algorithm for engineering
applications".
"""

import numpy as np

from swarmcast.optimizers.base import Batches, Setup
from swarmcast.optimizers.swarm import initialize_swarm


def run_poa(setup: Setup, *, radius: float = 0.5, switch: float = 0.3) -> Batches:
    """Run POA, whose generations have two phases with greedy selection.

    `radius` scales the local search. The prey is a random member while t/T < `switch`, and then the best member.
    """
    swarm = yield from initialize_swarm(setup)
    x = swarm.positions
    for progress in setup.progress():
        # Exploration: move towards a better prey, or away from a worse one.
        prey_index = setup.rng.integers(len(x)) if progress < switch else swarm.scores.argmin()
        prey = x[prey_index]
        is_prey_better = swarm.scores[prey_index] < swarm.scores[:, None]
        intensity = setup.rng.integers(1, 3, size=(*swarm.move_shape, 1))
        u = swarm.draw_uniform(per_coordinate=not setup.is_paper_form)
        attraction = prey - intensity * x if setup.is_paper_form else intensity * (prey - x)
        yield from swarm.evaluate_moves(x + u * np.where(is_prey_better, attraction, x - prey))

        # Exploitation: a local search, which the paper calls "winging on the water surface".
        step_scale = x if setup.is_paper_form else np.ptp(x, axis=0)
        yield from swarm.evaluate_moves(x + radius * (1 - progress) * (2 * swarm.draw_uniform() - 1) * step_scale)
