"""The hindcast: forecasts from a fixed grid of earlier origins, paired with the values measured since.

Time is divided into blocks, normally days. An origin uses the last `WINDOW_BLOCKS` blocks that are complete. Blocks
and grid depend on timestamps alone, so a back-test and a live forecast select the same residuals without stored state.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from swarmcast.features.calendar import DAY, GOLDEN_RATIO_FRACTION
from swarmcast.features.history import History
from swarmcast.features.spec import FeatureSpec

WINDOW_BLOCKS = 28
HALF_LIFE_BLOCKS = 14  # Of the weight of a residual. A shorter one follows changes sooner, with more noise.
COARSE_BLOCK_ROWS = 7  # The block length of a series with a step of one day or more.
MAX_PAIRS_PER_BLOCK = 64  # Unless one origin has more leads. More pairs are less noisy and slower.
BLOCK_WEIGHTS = 0.5 ** (np.arange(WINDOW_BLOCKS)[::-1] / HALF_LIFE_BLOCKS)


class ForecastPaths(NamedTuple):
    """Forecasts in the target's units. Each array has shape (n_origins, n_leads), or (n_pairs,) once flattened."""

    point: np.ndarray
    offsets: np.ndarray
    """What to add to `point` for each quantile level, on a last axis."""
    expected_error: np.ndarray
    """The absolute error to expect, according to validation."""
    lower_bound: np.ndarray
    upper_bound: np.ndarray

    def take(self, indices: np.ndarray) -> ForecastPaths:
        """Return the paths at `indices` of the first axis."""
        return ForecastPaths(*(values[indices] for values in self))


@dataclass(frozen=True, kw_only=True)
class Residuals:
    """Hindcast pairs of an origin and a lead that have a measurement, sorted by the row that they forecast."""

    paths: ForecastPaths
    actual: np.ndarray
    rows: np.ndarray
    lead_indices: np.ndarray
    blocks: np.ndarray
    """The block of each of `rows`."""
    issue_blocks: np.ndarray
    """The last block that was complete at each pair's origin."""
    regressors: np.ndarray
    """Of the drift correction, shape (n_pairs, n_regressors)."""
    naive_forecasts: np.ndarray
    """Forecasts from the target alone, shape (n_pairs, n_naive)."""

    def __len__(self) -> int:
        return len(self.actual)

    @property
    def errors(self) -> np.ndarray:
        """The measurements minus the uncorrected point forecasts."""
        return self.actual - self.paths.point

    def take(self, indices: np.ndarray) -> Self:
        """Return the pairs at `indices`."""
        return type(self)(
            **{field.name: getattr(self, field.name).take(indices, 0) for field in fields(self)[1:]},
            paths=self.paths.take(indices),
        )

    def select_window(self, last_block: int) -> Self:
        """Return the pairs in the `WINDOW_BLOCKS` blocks up to `last_block`, with those blocks numbered from 0."""
        first_block = last_block - WINDOW_BLOCKS + 1
        window = self.take(np.arange(*self.blocks.searchsorted([first_block, last_block + 1])))
        window.blocks[:] -= first_block
        window.issue_blocks[:] -= first_block
        return window


def get_block_length(spec: FeatureSpec) -> int:
    """Return the number of rows in a block."""
    is_subdaily = spec.cycle is not None and spec.cycle.daily and spec.cycle.steps > 1
    return spec.cycle.steps if spec.cycle and is_subdaily else COARSE_BLOCK_ROWS


def count_hindcast_rows(spec: FeatureSpec) -> int:
    """Return the greatest distance in rows from an origin to the origins of its hindcast."""
    return (WINDOW_BLOCKS + 2) * get_block_length(spec) + spec.max_lead


def assign_blocks(history: History) -> np.ndarray:
    """Return the block number of each row. On a day-ahead schedule, a block ends at the origin of an issue."""
    spec = history.spec
    block_length = get_block_length(spec)
    if spec.schedule and spec.cycle and block_length == spec.cycle.steps:
        return np.maximum.accumulate(-((spec.schedule.cutoff_seconds - history.seconds) // DAY))
    return (np.arange(len(history)) + history.clock.first_step) // block_length


def find_grid_origins(history: History, lead_count: int) -> np.ndarray:
    """Return the rows of `history` that are on the hindcast grid, for forecasts of `lead_count` leads."""
    spec = history.spec
    blocks = assign_blocks(history)
    block_length = get_block_length(spec)
    if spec.schedule and spec.cycle and block_length == spec.cycle.steps:
        return np.flatnonzero(np.diff(blocks))
    covering_count = -(-block_length // lead_count)
    origins_per_block = max(1, min(covering_count, MAX_PAIRS_PER_BLOCK // lead_count))
    block_numbers = np.unique(blocks)[:, None]
    phases = (block_numbers * GOLDEN_RATIO_FRACTION % 1 + np.arange(origins_per_block)) / origins_per_block
    steps = block_numbers * block_length + (phases * block_length).astype(int)
    rows = np.unique(steps) - history.clock.first_step
    return rows[(rows >= 0) & (rows < len(history))]
