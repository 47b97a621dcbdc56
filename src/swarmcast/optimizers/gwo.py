"""The grey wolf optimizer (GWO), and HGWO, its hybrid with weighted leaders and Levy steps.

Each of the three best positions so far, L, proposes `L - A (2U - 1) D` for the member at x, which moves to the mean of
the proposals. U and U' are uniform on [0, 1) per coordinate, F is a score, and t/T the fraction of generations done.

=================  =====================================  ==================
Term               Published form                         Shift-free variant
=================  =====================================  ==================
D                  |2U' L - x|                            2U' |L - x|
A                  a (1 - t/T); in HGWO a (1 - (t/T)^2)   a
Weights in HGWO    1/F                                    3 : 2 : 1 by rank
Selection          Always moves                           Greedy
=================  =====================================  ==================

HGWO has no publication. Its "published form" is the one above.

References
----------
Mirjalili, Mirjalili and Lewis (2014), "Grey wolf optimizer".
"""

import numpy as np

from swarmcast.optimizers.base import Batches, Setup
from swarmcast.optimizers.swarm import draw_levy_steps, initialize_swarm

LEADER_COUNT = 3


def run_gwo(setup: Setup, *, a: float = 2.0) -> Batches:
    """Run GWO. `a` is the initial value of A, the largest offset from a leader in units of D."""
    return _run_generations(setup, a=a, decay_exponent=1, weight_leaders=False)


def run_hgwo(setup: Setup, *, a: float = 2.0, worst: float = 0.3, p: float = 0.3, step: float = 0.01) -> Batches:
    """Run HGWO. `a` is the initial value of A.

    With probability `p`, each member in the worst fraction `worst` of the population moves instead to the best
    position plus a Levy step, scaled by `step` times the range.
    """
    return _run_generations(
        setup, a=a, decay_exponent=2, weight_leaders=True, worst_fraction=worst, levy_probability=p, levy_scale=step
    )


def _run_generations(
    setup: Setup,
    *,
    a: float,
    decay_exponent: int,
    weight_leaders: bool,
    worst_fraction: float = 0,
    levy_probability: float = 0,
    levy_scale: float = 0,
) -> Batches:
    swarm = yield from initialize_swarm(setup)
    rng = setup.rng
    is_paper_form = setup.is_paper_form
    x, scores = swarm.positions, swarm.scores
    member_count, dimension_count = x.shape
    leaders, leader_scores = x[:0], scores[:0]
    for progress in setup.progress():
        if is_paper_form:
            candidates, candidate_scores = np.vstack([leaders, x]), np.r_[leader_scores, scores]
            A = a * (1 - progress**decay_exponent)
        else:
            # Under greedy selection, the population contains the best positions so far. It contracts even with a
            # constant A, and a decreasing A would make it stagnate.
            candidates, candidate_scores = x, scores
            A = a
        leader_indices = np.argsort(candidate_scores, kind="stable")[:LEADER_COUNT]
        leaders, leader_scores = candidates[leader_indices], candidate_scores[leader_indices]

        L = np.expand_dims(leaders, tuple(range(1, 1 + len(swarm.move_shape))))
        u, u_prime = rng.random((2, len(leaders), *swarm.move_shape, dimension_count))
        D = np.abs(2 * u_prime * L - x) if is_paper_form else 2 * u_prime * np.abs(L - x)
        weights = _compute_leader_weights(leader_scores, is_paper_form) if weight_leaders else None
        moves = np.average(L - A * (2 * u - 1) * D, axis=0, weights=weights)

        worst_members = np.argsort(-scores, kind="stable")[: round(worst_fraction * member_count)]
        is_levy_move = rng.random((*swarm.move_shape[:-1], len(worst_members))) < levy_probability
        *draw_indices, worst_indices = np.nonzero(is_levy_move)
        levy_steps = draw_levy_steps(rng, (len(worst_indices), dimension_count))
        moves[*draw_indices, worst_members[worst_indices]] = leaders[0] + levy_scale * setup.box.span * levy_steps
        yield from swarm.evaluate_moves(moves, greedy=not is_paper_form)


def _compute_leader_weights(leader_scores: np.ndarray, is_paper_form: bool) -> np.ndarray:
    """Return weights proportional to 1/F in the published form if the best F is positive and finite, else by rank."""
    if is_paper_form and 0 < leader_scores[0] < np.inf:
        return leader_scores[0] / leader_scores
    return LEADER_COUNT - np.arange(len(leader_scores))
