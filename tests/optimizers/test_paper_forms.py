"""Each published form against an independent implementation of its equations, one member at a time.

The symbols are those of docs/methods.md: N members, D dimensions, T generations, and the best position g.
"""

import math
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from swarmcast.optimizers import OPTIMIZERS, Box
from swarmcast.optimizers.base import Setup

N = 7
D = 2
T = 3
LOW, HIGH = np.array([-2.0, -4.0]), np.array([3.0, 1.0])
INITIAL_POINTS = np.random.default_rng(0).uniform(LOW, HIGH, (N, D))


def evaluate_point(point):
    return 0.5 + (point[0] - 1) ** 2 + 3 * abs(point[1] + 2)


class ReferenceSwarm:
    """A population that draws random numbers in the optimizer's order, and records each evaluated point."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.x = INITIAL_POINTS.copy()
        self.evaluated_points = list(INITIAL_POINTS)

    @property
    def g(self):
        return min(self.evaluated_points, key=evaluate_point)

    def move_member(self, i, point, greedy=True):
        point = np.array([min(max(point[j], LOW[j]), HIGH[j]) for j in range(D)])
        self.evaluated_points.append(point)
        if not greedy or evaluate_point(point) < evaluate_point(self.x[i]):
            self.x[i] = point

    def draw_levy_steps(self, *shape):
        return self.rng.normal(0, 0.6966, shape) / abs(self.rng.normal(0, 1, shape)) ** (1 / 1.5)


def simulate_boa(swarm, is_iboa):
    rng = swarm.rng
    x = swarm.x
    c = 0.01
    for t in range(T):
        a = 0.3 - 0.25 * t / T if is_iboa else 0.1
        switch = rng.random(N)
        u = rng.random(N)
        j = rng.integers(N, size=N)
        offset = rng.integers(1, N, size=N)
        for i in range(N):
            x_j, x_k = x[j[i]], x[(j[i] + offset[i]) % N]
            local_step = swarm.draw_levy_steps(D) * (x_j - x_k) if is_iboa else u[i] ** 2 * x_j - x_k
            step = u[i] ** 2 * swarm.g - x[i] if switch[i] < 0.8 else local_step
            swarm.move_member(i, x[i] + c * evaluate_point(x[i]) ** a * step)
        c += 0.025 / (c * T)


def simulate_poa(swarm):
    rng = swarm.rng
    x = swarm.x
    for t in range(T):
        prey = x[rng.integers(N)].copy()
        intensity = rng.integers(1, 3, size=N)
        u = rng.random(N)
        v = rng.random((N, D))
        for i in range(N):
            is_prey_better = evaluate_point(prey) < evaluate_point(x[i])
            swarm.move_member(i, x[i] + u[i] * (prey - intensity[i] * x[i] if is_prey_better else x[i] - prey))
        for i in range(N):
            swarm.move_member(i, x[i] + 0.2 * (1 - t / T) * (2 * v[i] - 1) * x[i])


def normalize_by_max(values):
    return [value / max(map(abs, values)) for value in values]


def simulate_bes(swarm):
    rng = swarm.rng
    x = swarm.x
    for _ in range(T):
        m = sum(x) / N
        u = rng.random((N, D))
        for i in range(N):
            swarm.move_member(i, swarm.g + 2 * u[i] * (m - x[i]))

        m = sum(x) / N
        previous_x = x.copy()
        theta = 10 * math.pi * rng.random(N)
        r = theta + 1.5 * rng.random(N)
        s, k = normalize_by_max(r * np.sin(theta)), normalize_by_max(r * np.cos(theta))
        for i in range(N):
            swarm.move_member(i, x[i] + k[i] * (x[i] - previous_x[(i + 1) % N]) + s[i] * (x[i] - m))

        m = sum(x) / N
        u = rng.random((N, D))
        theta = 10 * math.pi * rng.random(N)
        s, k = normalize_by_max(theta * np.sinh(theta)), normalize_by_max(theta * np.cosh(theta))
        for i in range(N):
            swarm.move_member(i, u[i] * swarm.g + s[i] * (x[i] - 2 * m) + k[i] * (x[i] - 2 * swarm.g))


def simulate_gwo(swarm, is_hgwo):
    rng = swarm.rng
    x = swarm.x
    for t in range(T):
        a = 2 * (1 - (t / T) ** 2) if is_hgwo else 2 * (1 - t / T)
        leaders = sorted(swarm.evaluated_points, key=evaluate_point)[:3]
        weights = [1 / evaluate_point(L) if is_hgwo else 1 for L in leaders]
        u, v = rng.random((3, N, D)), rng.random((3, N, D))
        worst_members = sorted(range(N), key=lambda i: -evaluate_point(x[i]))[: 2 if is_hgwo else 0]
        levy_members = [i for i in worst_members if rng.random() < 0.3]
        levy_steps = dict(zip(levy_members, swarm.draw_levy_steps(len(levy_members), D), strict=True))
        for i in range(N):
            if i in levy_steps:
                point = leaders[0] + 0.01 * (HIGH - LOW) * levy_steps[i]
            else:
                proposals = [L - a * (2 * u[n, i] - 1) * abs(2 * v[n, i] * L - x[i]) for n, L in enumerate(leaders)]
                point = np.dot(weights, proposals) / sum(weights)
            swarm.move_member(i, point, greedy=False)


REFERENCE_IMPLEMENTATIONS = {
    "boa:paper": partial(simulate_boa, is_iboa=False),
    "iboa:paper": partial(simulate_boa, is_iboa=True),
    "poa:paper": simulate_poa,
    "bes:paper": simulate_bes,
    "gwo:paper": partial(simulate_gwo, is_hgwo=False),
    "hgwo:paper": partial(simulate_gwo, is_hgwo=True),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", [name for name in OPTIMIZERS if name.endswith(":paper")])
def test_three_generations_match_published_equations(name, seed):
    reference = ReferenceSwarm(seed)
    REFERENCE_IMPLEMENTATIONS[name](reference)

    setup = Setup(
        box=Box(LOW, HIGH, np.zeros(D, int), np.zeros(D, bool)),
        budget=len(reference.evaluated_points),
        population=N,
        initial_size=N,
        generations=T,
        rng=np.random.default_rng(seed),
        first=INITIAL_POINTS,
        is_paper_form=True,
    )
    generator = OPTIMIZERS[name].generate_batches(setup)
    evaluated_points = []
    scores = None
    with pytest.raises(StopIteration):
        while True:
            batch = generator.send(scores)
            evaluated_points.extend(batch)
            scores = np.array([evaluate_point(point) for point in batch])
    assert_allclose(evaluated_points, reference.evaluated_points, atol=1e-9)
