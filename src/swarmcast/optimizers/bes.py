"""Bald eagle search (BES).

Symbols: x is a member's position, g the best position so far, m the population mean, u and u' are uniform on [0, 1)
per member, and U is uniform per coordinate.

References
----------
Alsattar, Zaidan and Zaidan (2020), "Novel meta-heuristic bald eagle search optimisation algorithm".
"""

import numpy as np

from swarmcast.optimizers.base import Batches, Setup
from swarmcast.optimizers.swarm import Swarm, initialize_swarm


def run_bes(
    setup: Setup, *, alpha: float = 2.0, a: float = 10.0, R: float = 1.5, c1: float = 2.0, c2: float = 2.0
) -> Batches:
    """Run BES, whose generations have three stages with greedy selection.

    `alpha` scales the step of the select stage. `a` sets the spiral's largest angle, `a * pi`, and `R` the random
    part of its radius. `c1` and `c2` are the coefficients of m and g in the swoop stage.
    """
    swarm = yield from initialize_swarm(setup)
    for _ in setup.progress():
        yield from _run_select_stage(swarm, alpha)
        yield from _run_search_stage(swarm, a, R)
        yield from _run_swoop_stage(swarm, a, c1, c2)


def _run_select_stage(swarm: Swarm, alpha: float) -> Batches:
    """Move to `g + alpha U (m - x)`."""
    x = swarm.positions
    mean = x.mean(axis=0)
    u = swarm.draw_uniform()

    def propose_moves(members: slice) -> np.ndarray:
        return swarm.best_position + alpha * u[members] * (mean - x[members])

    return swarm.update_members(propose_moves, sequential=swarm.setup.is_paper_form)


def _run_search_stage(swarm: Swarm, a: float, R: float) -> Batches:
    """Move by `k (x - x_next) + s (x - m)`.

    s and k are `r sin(theta)` and `r cos(theta)`, normalized, with `theta = a pi u` and `r = theta + R u'`.
    """
    x = swarm.positions
    mean = x.mean(axis=0)
    theta = a * np.pi * swarm.draw_uniform(per_coordinate=False)
    radius = theta + R * swarm.draw_uniform(per_coordinate=False)
    s = _normalize_by_max(radius * np.sin(theta))
    k = _normalize_by_max(radius * np.cos(theta))
    x_next = np.roll(x, -1, axis=0)
    return swarm.evaluate_moves(x + k * (x - x_next) + s * (x - mean))


def _run_swoop_stage(swarm: Swarm, a: float, c1: float, c2: float) -> Batches:
    """Move to `U g + s (x - c1 m) + k (x - c2 g)`, where s and k are `theta sinh(theta)` and `theta cosh(theta)`.

    After normalization, s and k are almost zero for all but one member, which would collapse a shift-free swarm onto
    g. The shift-free variant therefore moves to `g + (U - 0.5) (c1 (x - m) + c2 (x - g))`.
    """
    x = swarm.positions
    mean = x.mean(axis=0)
    u = swarm.draw_uniform()
    if not swarm.setup.is_paper_form:
        best = swarm.best_position
        return swarm.evaluate_moves(best + (u - 0.5) * (c1 * (x - mean) + c2 * (x - best)))

    theta = a * np.pi * swarm.draw_uniform(per_coordinate=False)
    # sinh and cosh are both divided by exp(max(theta)) / 2, so that a large `a` cannot overflow.
    positive_exponential = np.exp(theta - theta.max())
    negative_exponential = np.exp(-theta - theta.max())
    s = _normalize_by_max(theta * (positive_exponential - negative_exponential))
    k = _normalize_by_max(theta * (positive_exponential + negative_exponential))

    def propose_moves(members: slice) -> np.ndarray:
        best = swarm.best_position
        return u[members] * best + s[members] * (x[members] - c1 * mean) + k[members] * (x[members] - c2 * best)

    return swarm.update_members(propose_moves, sequential=True)


def _normalize_by_max(values: np.ndarray) -> np.ndarray:
    """Divide `values`, of shape (..., n_members, 1), by their largest absolute value in the population."""
    max_magnitude = np.abs(values).max(axis=-2, keepdims=True)
    return values / np.where(max_magnitude > 0, max_magnitude, 1)
