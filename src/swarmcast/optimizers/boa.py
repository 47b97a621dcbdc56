"""The butterfly optimization algorithm (BOA), and IBOA, its modification with Levy flights.

Symbols: x is a member's position, F its score and f its fragrance. g is the best position so far, x_j and x_k are two
distinct random members, and T is the number of generations. u is uniform on [0, 1) per member, U and U' per coordinate.

===========  =====================  =======================================
Term         Published form         Shift-free variant
===========  =====================  =======================================
Fragrance    c |F|^a                c (0.5 + F scaled to [0, 1])^a
Global step  f (u^2 g - x)          f (U (g - x) + 0.6 U' (x_j - x_k))
Local step   f (u^2 x_j - x_k)      f U (x_j - x_k)
===========  =====================  =======================================

The published form also increases c by 0.025 / (c T) after each generation. IBOA has no publication.

References
----------
Arora and Singh (2019), "Butterfly optimization algorithm: a novel approach for global optimization".
"""

from collections.abc import Iterable

import numpy as np

from swarmcast.optimizers.base import Batches, Setup, impute_failed_scores
from swarmcast.optimizers.swarm import Swarm, draw_levy_steps, initialize_swarm

PERTURBATION_WEIGHT = 0.6  # Of x_j - x_k in a shift-free global step. Lower converges faster but stagnates more often.


def run_boa(setup: Setup, *, c: float = 1.5, a: float = 0.1, p: float = 0.8) -> Batches:
    """Run BOA with sensory modality `c`, fragrance exponent `a`, and probability `p` of a global step."""
    return _run_generations(setup, c=c, exponents=(a for _ in setup.progress()), p=p, use_levy_steps=False)


def run_iboa(setup: Setup, *, c: float = 1.5, a_start: float = 0.3, a_end: float = 0.05, p: float = 0.8) -> Batches:
    """Run BOA with the local step `f Levy (x_j - x_k)`, and an exponent that is linear from `a_start` to `a_end`."""
    exponents = (a_start + (a_end - a_start) * progress for progress in setup.progress())
    return _run_generations(setup, c=c, exponents=exponents, p=p, use_levy_steps=True)


def _run_generations(setup: Setup, *, c: float, exponents: Iterable[float], p: float, use_levy_steps: bool) -> Batches:
    swarm = yield from initialize_swarm(setup)
    for a in exponents:
        fragrance = c * _compute_stimulus(swarm.scores, setup.is_paper_form)[:, None] ** a
        yield from _move_population(swarm, fragrance, p, use_levy_steps)
        if setup.is_paper_form and c > 0:
            c += 0.025 / (c * setup.generations)


def _compute_stimulus(scores: np.ndarray, is_paper_form: bool) -> np.ndarray:
    scores = impute_failed_scores(scores)
    return np.abs(scores) if is_paper_form else 0.5 + (scores - scores.min()) / (np.ptp(scores) or 1)


def _move_population(swarm: Swarm, fragrance: np.ndarray, p: float, use_levy_steps: bool) -> Batches:
    rng = swarm.setup.rng
    is_paper_form = swarm.setup.is_paper_form
    x = swarm.positions
    member_count = len(x)
    is_global_step = swarm.draw_uniform(per_coordinate=False) < p
    u = swarm.draw_uniform(per_coordinate=not is_paper_form)
    j = rng.integers(member_count, size=swarm.move_shape)
    k = (j + rng.integers(1, member_count, size=swarm.move_shape)) % member_count

    def propose_moves(members: slice) -> np.ndarray:
        def compute_step(target: np.ndarray, source: np.ndarray) -> np.ndarray:
            return u[members] ** 2 * target - source if is_paper_form else u[members] * (target - source)

        x_j, x_k = x[j[members]], x[k[members]]
        local_step = draw_levy_steps(rng, x_j.shape) * (x_j - x_k) if use_levy_steps else compute_step(x_j, x_k)
        global_step = compute_step(swarm.best_position, x[members])
        if not is_paper_form:
            global_step += PERTURBATION_WEIGHT * swarm.draw_uniform() * (x_j - x_k)
        return x[members] + fragrance[members] * np.where(is_global_step[members], global_step, local_step)

    return swarm.update_members(propose_moves, sequential=is_paper_form)
