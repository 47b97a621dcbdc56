"""The population that the swarm optimizers share: initialization, screening of moves, and selection."""

from collections.abc import Callable, Generator
from dataclasses import dataclass

import numpy as np

from swarmcast.optimizers.base import Batches, Setup
from swarmcast.optimizers.surrogate import Surrogate

LEVY_EXPONENT = 1.5
LEVY_STD = 0.6966  # Mantegna's sigma for LEVY_EXPONENT.

# The crossover rate is the probability that a move changes a coordinate. It is the largest of three lower bounds.
MIN_CROSSOVER_RATE = 0.3  # Higher follows non-separable valleys better, but converges prematurely.
MIN_CHANGED_COORDINATES = 6  # Expected number per move, so that moves in few dimensions change every coordinate.
MIN_UPDATES_PER_COORDINATE = 50  # Expected number per member and run. A short run benefits from contracting quickly.

SCREENED_MOVE_COUNT = 40  # Candidate moves per member that the surrogate ranks. More find better moves, more slowly.
MAX_SCREENED_BUDGET = 300  # Longer searches gain less, and their evaluations often cost less than screening.
MAX_SCREENED_DIMENSIONS = 24  # In more dimensions, the surrogate is slow and has too few points to be accurate.


@dataclass(kw_only=True)
class Swarm:
    """The positions and scores of a population of n members in d dimensions."""

    setup: Setup
    positions: np.ndarray
    """Shape (n, d). Updated in place, so an optimizer may keep a reference to it."""
    scores: np.ndarray
    """Shape (n,). Also updated in place."""
    crossover_rate: float = 1.0
    """Probability that a move changes each coordinate."""
    surrogate: Surrogate | None = None

    @property
    def best_position(self) -> np.ndarray:
        """Position of the best member. Under greedy selection, this is the best point evaluated so far."""
        return self.positions[self.scores.argmin()]

    @property
    def move_shape(self) -> tuple[int, ...]:
        """Leading dimensions of an array of moves: (n,), or (SCREENED_MOVE_COUNT, n) with a surrogate."""
        member_count = len(self.positions)
        return (SCREENED_MOVE_COUNT, member_count) if self.surrogate else (member_count,)

    def draw_uniform(self, per_coordinate: bool = True) -> np.ndarray:
        """Draw from [0, 1) with shape (*move_shape, d), or (*move_shape, 1) if not `per_coordinate`."""
        return self.setup.rng.random((*self.move_shape, self.positions.shape[1] if per_coordinate else 1))

    def evaluate_moves(self, points: np.ndarray, members: slice = slice(None), greedy: bool = True) -> Batches:
        """Evaluate one of `points` for each of `members`, and move the member there.

        If `greedy`, a member moves only if its score improves.
        """
        if self.crossover_rate < 1:
            points = np.where(self.draw_uniform() < self.crossover_rate, points, self.positions)
        points = self.setup.box.clip(points)
        if self.surrogate:
            points = self.surrogate.select_moves(points)
        scores = yield points
        if self.surrogate:
            self.surrogate.add_observations(points, scores)
        accepted = scores < self.scores[members] if greedy else slice(None)
        self.positions[members][accepted] = points[accepted]
        self.scores[members][accepted] = scores[accepted]

    def update_members(self, propose_moves: Callable[[slice], np.ndarray], sequential: bool) -> Batches:
        """Evaluate `propose_moves(members)` for all members, with greedy selection.

        If `sequential`, each member is a batch of its own, so that its move uses the preceding members' results.
        """
        batches = [slice(index, index + 1) for index in range(len(self.positions))] if sequential else [slice(None)]
        for members in batches:
            yield from self.evaluate_moves(propose_moves(members), members)


def initialize_swarm(setup: Setup, modify_moves: bool = True) -> Generator[np.ndarray, np.ndarray, Swarm]:
    """Evaluate the initial sample and return a swarm of its best `setup.population` points.

    Crossover and screening apply only if `modify_moves` is true, and never to a published form.
    """
    draw_points = setup.uniform if setup.is_paper_form else setup.latin_hypercube
    points = np.vstack([setup.first, draw_points(max(setup.initial_size - len(setup.first), 0))])
    scores = yield points
    selected_indices = np.sort(np.argsort(scores, kind="stable")[: setup.population])
    swarm = Swarm(setup=setup, positions=points[selected_indices], scores=np.asarray(scores, float)[selected_indices])
    if modify_moves and not setup.is_paper_form:
        dimension_count = setup.box.dimension_count
        swarm.crossover_rate = max(
            MIN_CROSSOVER_RATE,
            MIN_CHANGED_COORDINATES / dimension_count,
            MIN_UPDATES_PER_COORDINATE * setup.population / setup.budget,
        )
        if setup.budget <= MAX_SCREENED_BUDGET and dimension_count <= MAX_SCREENED_DIMENSIONS:
            swarm.surrogate = Surrogate(setup.box, setup.rng)
            swarm.surrogate.add_observations(points, scores)
    return swarm


def draw_levy_steps(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Draw heavy-tailed steps by Mantegna's algorithm: `LEVY_STD * Z / |Z'|^(1 / LEVY_EXPONENT)`, Z and Z' normal."""
    return LEVY_STD * rng.standard_normal(shape) / np.abs(rng.standard_normal(shape)) ** (1 / LEVY_EXPONENT)
