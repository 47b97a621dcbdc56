"""The search of a cheap vectorized function, which stores only loss values instead of `Trial` objects."""

from collections.abc import Callable

import numpy as np

from swarmcast.objective import Objective
from swarmcast.space import Vector
from swarmcast.tuning.driver import SearchDriver
from swarmcast.tuning.encoding import Encoding
from swarmcast.tuning.journal import Journal
from swarmcast.tuning.loop import SearchLoop
from swarmcast.tuning.options import SearchOptions
from swarmcast.tuning.pareto import Scalarizer
from swarmcast.tuning.workers import Evaluator

type BatchFunction = Callable[[np.ndarray], np.ndarray]
"""Maps points of shape (n_points, n_coordinates) to finite values of shape (n_points,)."""


def search_batched(function: BatchFunction, space: Vector, options: SearchOptions) -> np.ndarray:
    """Return the value of each trial that `minimize` would run, without a journal, a time limit or workers."""
    loop = _BatchedLoop(function, space)
    SearchDriver(loop, options, stage=0).run_search()
    return np.array(loop.values)


class _BatchedLoop(SearchLoop):
    def __init__(self, function: BatchFunction, space: Vector) -> None:
        objective = Objective()
        super().__init__(
            objective=objective,
            encoding=Encoding({"x": space}),
            evaluator=Evaluator(objective, Objective, jobs=1, timeout=None),
            journal=Journal(None, {}),
        )
        self.values: list[float] = []
        self._function = function
        self._point_dtype = np.dtype((np.void, 8 * space.size))  # Views a point as one bytes object.
        self._first_index_by_hash: dict[int, int] = {}  # Storing the points themselves could exhaust the memory.
        self._is_repeated: list[bool] = []

    @property
    def trial_count(self) -> int:
        return len(self.values)

    def evaluate_points(self, points: np.ndarray, scalarize: Scalarizer) -> list[float]:
        point_bytes = np.ascontiguousarray(points, float).view(self._point_dtype).ravel().tolist()
        get_first_index = self._first_index_by_hash.setdefault
        self._is_repeated += [
            get_first_index(hash(point), index) != index for index, point in enumerate(point_bytes, self.trial_count)
        ]
        values = self._function(points).tolist()
        self.values += values
        return values

    def count_repeats(self, window: int) -> int:
        return sum(self._is_repeated[-window:])
