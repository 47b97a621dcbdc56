"""The covariance matrix adaptation evolution strategy (CMA-ES) of the `cmaes` package, with restarts.

References
----------
Hansen and Ostermeier (2001), "Completely derandomized self-adaptation in evolution strategies".
"""

import numpy as np
lazy from cmaes import CMA, SepCMA

from swarmcast.optimizers.base import Batches, Setup
from swarmcast.optimizers.swarm import initialize_swarm

MAX_FULL_COVARIANCE_DIMENSIONS = 100  # Above this, the covariance is diagonal. A full one costs O(d^3) per generation.


def run_cmaes(setup: Setup, *, sigma: float = 0.2) -> Batches:
    """Run CMA-ES in the unit cube from the best point of an initial sample, with initial step size `sigma`.

    Whenever it converges, it restarts from a random point.
    """
    dimension_count = setup.box.dimension_count
    strategy_class = CMA if dimension_count <= MAX_FULL_COVARIANCE_DIMENSIONS else SepCMA
    strategy: CMA | SepCMA | None = None
    swarm = yield from initialize_swarm(setup, modify_moves=False)
    initial_mean = setup.box.to_unit(swarm.best_position)
    for _ in setup.progress():
        if strategy is None or strategy.should_stop():
            # The package requires at least two dimensions, four members and a positive step size.
            strategy = strategy_class(
                np.resize(initial_mean, max(dimension_count, 2)),
                max(sigma, 1e-9),
                seed=int(setup.rng.integers(2**31)),
                population_size=max(setup.population, 4),
            )
            initial_mean = setup.rng.random(dimension_count)
        samples = np.array([strategy.ask() for _ in range(strategy.population_size)])
        # Reflect at the bounds, because clipping would concentrate samples on them.
        scores = yield setup.box.from_unit(1 - np.abs(samples[:, :dimension_count] % 2 - 1))
        # The update uses only the order. Ranks make the package's stopping rule independent of the score's units.
        ranks = np.searchsorted(np.sort(scores), scores)
        strategy.tell(list(zip(samples, ranks.astype(float), strict=True)))
