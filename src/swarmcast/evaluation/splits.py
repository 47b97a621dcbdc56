"""Validation folds and back-test origins."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from swarmcast.data import Clock
from swarmcast.features.calendar import DAY


class TimeFold(NamedTuple):
    """A fold that trains on rows `training_start:start` and validates on rows `start:stop`."""

    training_start: int
    start: int
    stop: int


def build_time_folds(labels: np.ndarray, fold_count: int, validation_fraction: float, sliding: bool) -> list[TimeFold]:
    """Split the last `validation_fraction` of `labels` into `fold_count` equal validation blocks.

    Sizes count valid labels, not rows, so that no block lies inside a gap. If `sliding`, all folds train on the same
    number of labels; otherwise training starts at row 0.
    """
    valid_rows = np.flatnonzero(~np.isnan(labels))
    edges = np.linspace(len(valid_rows) * (1 - validation_fraction), len(valid_rows), fold_count + 1).astype(int)
    rows = np.append(valid_rows, len(labels))
    return [
        TimeFold(int(rows[start - edges[0]]) if sliding else 0, int(rows[start]), int(rows[stop]))
        for start, stop in pairwise(edges)
    ]


def select_backtest_origins(
    measured: np.ndarray, clock: Clock, start: int, max_lead: int, stride: int = 1, issue_seconds: int | None = None
) -> np.ndarray:
    """Return the measured rows, from one before `start`, whose full horizon lies within `measured`.

    With `issue_seconds`, a local time of day, there is one candidate a day. Every `stride`-th candidate is used.
    """
    first_row = start - 1 if max_lead > 0 else start
    rows = np.arange(first_row, len(measured) - max_lead)
    if issue_seconds is not None:
        # Use the last row at or before the issue time, which exists even if daylight saving skips that time.
        days = (clock.get_local_seconds(np.append(rows, rows[-1:] + 1)) - issue_seconds - 1) // DAY
        rows = rows[np.diff(np.maximum.accumulate(days)) > 0]
    rows = rows[::stride]
    return rows[~np.isnan(measured[rows])]
