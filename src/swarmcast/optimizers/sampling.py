"""Random search and grid search, whose points do not depend on the scores."""

import itertools
import math

import numpy as np

from swarmcast.optimizers.base import Batches, Box, Setup

INVERSE_GOLDEN_RATIO = 0.618


def run_random_search(setup: Setup) -> Batches:
    """Evaluate `setup.first`, then uniform random points."""
    if len(setup.first):
        yield setup.first
    for _ in range(0, setup.budget, setup.population):
        yield setup.uniform(setup.population)


def run_grid_search(setup: Setup) -> Batches:
    """Evaluate `setup.first`, then the cell centers of the finest regular grid that fits the remaining budget."""
    if len(setup.first):
        yield setup.first
    grid_shape = _compute_grid_shape(setup.box, setup.budget - len(setup.first))
    cell_count = int(grid_shape.prod())
    axis_strides = grid_shape.cumprod() // grid_shape
    # A golden-ratio increment covers the whole box early, in case the search is stopped. It is coprime to the number
    # of cells, so each is visited once.
    increments = itertools.count(round(INVERSE_GOLDEN_RATIO * cell_count))
    increment = next(candidate for candidate in increments if math.gcd(candidate, cell_count) == 1)
    for batch_start in range(0, cell_count, setup.population):
        batch_stop = min(batch_start + setup.population, cell_count)
        flat_indices = np.array([index * increment % cell_count for index in range(batch_start, batch_stop)])
        axis_indices = flat_indices[:, None] // axis_strides % grid_shape
        yield setup.box.from_unit((axis_indices + 0.5) / grid_shape)


def _compute_grid_shape(box: Box, budget: int) -> np.ndarray:
    """Return the number of values per axis. Categorical axes are allocated first, and the others share the rest."""
    max_counts = np.where(box.level_counts > 0, box.level_counts, np.where(box.span > 0, budget, 1))
    grid_shape = np.ones(len(max_counts), dtype=np.int64)
    for axes in (np.flatnonzero(box.is_categorical), np.flatnonzero(~box.is_categorical)):
        # Axes with few values come first, so that the budget that they cannot use goes to the others.
        for allocated_count, axis in enumerate(axes[np.argsort(max_counts[axes], kind="stable")]):
            equal_count = max(budget, 1) ** (1 / (len(axes) - allocated_count))
            grid_shape[axis] = max(1, min(max_counts[axis], int(equal_count + 1e-9)))
            budget //= int(grid_shape[axis])
    return grid_shape
