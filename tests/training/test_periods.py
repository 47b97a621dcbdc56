"""The split points that the series of a fleet share."""

from itertools import combinations

import numpy as np
import pytest

from swarmcast.data import Clock, Series
from swarmcast.settings.config import validate_settings
from swarmcast.training.periods import find_split_points

SETTINGS = validate_settings({"target": "y"})


def make_constant_series(start, row_count):
    return Series(Clock(start), {"y": np.ones(row_count)})


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("holdout_row_count", [None, 30])
def test_overlapping_series_share_all_split_points(seed, holdout_row_count):
    generator = np.random.default_rng(seed)
    spans = [(start, start + generator.integers(100, 1500)) for start in generator.integers(0, 4000, 6)]
    fleet = {str(span): make_constant_series(span[0], span[1] - span[0]) for span in spans}
    split_points = find_split_points(fleet, SETTINGS, 3, holdout_row_count)

    def get_absolute_steps(span):
        points = split_points[str(span)]
        return [span[0] + row for row in (*points.fold_starts, points.test_start)]

    for first, second in combinations(spans, 2):
        if max(first[0], second[0]) < min(first[1], second[1]):
            assert get_absolute_steps(first) == get_absolute_steps(second)


def test_disjoint_series_have_separate_test_periods():
    fleet = {str(start): make_constant_series(start, 500) for start in (0, 500, 9000)}
    assert [points.test_start for points in find_split_points(fleet, SETTINGS, 1).values()] == [400] * 3


def test_short_early_series_does_not_move_test_start_of_long_series():
    fleet = {"short": make_constant_series(-300, 400), "long": make_constant_series(0, 5000)}
    assert find_split_points(fleet, SETTINGS, 1)["long"].test_start == 4000
