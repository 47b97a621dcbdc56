"""The validation and test periods of each series of a fleet.

Neighbouring series are correlated, so one series' later rows would leak another's test period. Series that overlap in
time, directly or through other series, therefore share their split points. A series from other years has its own.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from swarmcast.data import Series
from swarmcast.evaluation.splits import TimeFold
from swarmcast.settings.definitions import Settings

MIN_OVERLAP_FRACTION = 0.5  # Of a series' span within a longer one's. Higher values give more candidate test starts.
MIN_TRAINING_FRACTION = 1 / 3  # Of the rows of staggered series. Higher values train on more, and score fewer series.
MAX_SAMPLED_TICKS = 2_000_000  # Per group, to locate its split points. More are more exact, and slower.


class SplitPoints(NamedTuple):
    """The first rows of the folds, the test period and the training window. They may lie outside the series."""

    fold_starts: list[int]
    test_start: int
    window_start: int = 0

    def build_folds(self, split: int, is_sliding: bool) -> list[TimeFold]:
        """Return the folds, clipped to the rows before `split`."""
        edges = np.clip([*self.fold_starts, self.test_start], 0, split).tolist()
        training_length = edges[0] - max(self.window_start, 0)
        return [TimeFold(start - training_length if is_sliding else 0, start, stop) for start, stop in pairwise(edges)]


def find_split_points(
    fleet: Mapping[str, Series], settings: Settings, fold_count: int, holdout_row_count: int | None = None
) -> dict[str, SplitPoints]:
    """Return the split points by series id. `holdout_row_count` overrides the test period of `settings`."""
    ticks_by_id = {
        series_id: series.clock.get_ticks(series.find_measured_rows(settings.target))
        for series_id, series in fleet.items()
    }
    split_points = {}
    for series_ids in _find_overlapping_groups(ticks_by_id):
        group_ticks = {series_id: ticks_by_id[series_id] for series_id in series_ids}
        clock = fleet[max(series_ids, key=lambda series_id: len(ticks_by_id[series_id]))].clock
        merged_ticks = _merge_ticks(list(group_ticks.values()))
        if holdout_row_count is not None:
            last_tick = max(ticks[-1] for ticks in group_ticks.values())
            test_tick = clock.get_ticks(clock.find_floor_rows(np.array([last_tick])) + 1 - holdout_row_count)[0]
        elif settings.test_start is not None:
            test_tick = clock.get_ticks([clock.find_row(settings.test_start)])[0]
        else:
            test_tick = _choose_test_start(group_ticks, merged_ticks, settings.test_size)
        window_tick = merged_ticks[0]
        if settings.train_window is not None:
            window_row_count = clock.parse_step_count(settings.train_window, "`train_window`")
            last_training_tick = min(test_tick - 1, merged_ticks[-1])
            window_tick = clock.get_ticks(clock.find_floor_rows(np.array([last_training_tick])) + 1 - window_row_count)[
                0
            ]
        start, stop = merged_ticks.searchsorted([window_tick, test_tick])
        tick_count = stop - start
        fold_indices = start + np.linspace(tick_count * (1 - settings.validation_size), tick_count, fold_count + 1)[:-1]
        split_ticks = np.array([window_tick, *merged_ticks.take(fold_indices.astype(int), mode="clip"), test_tick])
        for series_id in series_ids:
            window_start, *fold_starts, test_start = (
                fleet[series_id].clock.find_floor_rows(split_ticks - 1) + 1
            ).tolist()
            split_points[series_id] = SplitPoints(fold_starts, test_start, window_start)
    return split_points


def _merge_ticks(ticks: Sequence[np.ndarray]) -> np.ndarray:
    """Return a sorted sample of at most `MAX_SAMPLED_TICKS` of the ticks."""
    merged_ticks = np.concatenate(ticks)
    return np.sort(merged_ticks[:: len(merged_ticks) // MAX_SAMPLED_TICKS + 1])


def _find_overlapping_groups(ticks_by_id: Mapping[str, np.ndarray]) -> list[list[str]]:
    """Partition the series into the connected components of their overlaps in time."""
    groups: list[list[str]] = []
    group_end = 0
    for series_id, ticks in sorted(ticks_by_id.items(), key=lambda item: item[1][0]):
        if not groups or ticks[0] > group_end:
            groups.append([])
            group_end = ticks[-1]
        groups[-1].append(series_id)
        group_end = max(group_end, ticks[-1])
    return groups


def _choose_test_start(ticks_by_id: Mapping[str, np.ndarray], merged_ticks: np.ndarray, test_size: float) -> int:
    """Return the tick at which the test period of overlapping series starts.

    Each set of series with a similar span has a candidate: the start of its last `test_size`. A series that ends before
    the test period has no scores, so the result is the earliest candidate that leaves `MIN_TRAINING_FRACTION` of
    `merged_ticks` for training.
    """
    candidates = []
    for series_ids in _group_by_span({series_id: (ticks[0], ticks[-1]) for series_id, ticks in ticks_by_id.items()}):
        ticks = _merge_ticks([ticks_by_id[series_id] for series_id in series_ids])
        candidates.append(int(ticks[min(round(len(ticks) * (1 - test_size)), len(ticks) - 1)]))
    min_tick = merged_ticks[int(MIN_TRAINING_FRACTION * len(merged_ticks))]
    return min((tick for tick in candidates if tick >= min_tick), default=max(candidates))


def _group_by_span(spans: Mapping[str, tuple[int, int]]) -> list[list[str]]:
    """Assign each series, the longest first, to the group whose longest series it overlaps most, or to a new group."""
    groups: dict[str, list[str]] = {}
    for series_id in sorted(spans, key=lambda series_id: spans[series_id][0] - spans[series_id][1]):
        start, end = spans[series_id]
        overlaps = {group_id: min(end, spans[group_id][1]) - max(start, spans[group_id][0]) for group_id in groups}
        nearest_id = max(overlaps, key=overlaps.__getitem__, default=series_id)
        is_similar = overlaps.get(nearest_id, -1) >= MIN_OVERLAP_FRACTION * (end - start)
        groups.setdefault(nearest_id if is_similar else series_id, []).append(series_id)
    return list(groups.values())
