"""Seasonal cycles, weekdays and the calendar days that a row covers. Times are local seconds since 1970."""

from dataclasses import dataclass
from itertools import count
from math import gcd
from typing import Literal

import numpy as np

from swarmcast.data import Clock
from swarmcast.features.lags import find_period

GOLDEN_RATIO_FRACTION = (5**0.5 - 1) / 2  # Its multiples modulo 1 are evenly distributed, and alias with no cycle.
DAY = 86_400  # seconds
YEAR = 365.2425 * DAY  # seconds
EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday.
WEDNESDAY = 2  # A working day in every region, and adjacent to no weekend.

type Period = tuple[int, Literal["D", "M"]]
"""The days ("D") or months ("M") that a row covers: from its timestamp on or, if negative, up to and including it."""
ONE_DAY: Period = (1, "D")


@dataclass(frozen=True)
class Cycle:
    """The main seasonal period, in steps. It is `daily` if it lasts one day, so that seven cycles make a week."""

    steps: int
    daily: bool

    @property
    def longest_period_steps(self) -> int:
        """The steps in a week if the cycle is daily, or else in the cycle."""
        return self.steps * (7 if self.daily else 1)

    @property
    def hour_steps(self) -> int:
        """The steps in a 24th of the cycle, at least 1."""
        return max(1, self.steps // 24)


def find_cycle(clock: Clock, target: np.ndarray) -> Cycle | None:
    """Return the daily or yearly cycle that suits the step. Without timestamps, detect a period in `target`."""
    if clock.step_seconds is None:
        period = find_period(target)
        return Cycle(period, daily=False) if period else None
    if clock.step_seconds <= DAY:
        return Cycle(round(DAY / clock.step_seconds), daily=True)
    steps_per_year = round(YEAR / clock.step_seconds)
    return Cycle(steps_per_year, daily=False) if steps_per_year > 1 else None


def get_weekday(seconds: np.ndarray) -> np.ndarray:
    """Return the weekday of each local time, with Monday as 0."""
    return (seconds // DAY + EPOCH_WEEKDAY) % 7


def get_hour(seconds: np.ndarray) -> np.ndarray:
    """Return the hour of the day of each local time."""
    return seconds % DAY // 3600


def get_period_bounds(seconds: np.ndarray, period: Period) -> tuple[np.ndarray, np.ndarray]:
    """Return the first day of each local time's `period` and the day after its last, as days since 1970."""
    length, unit = period
    start = seconds.astype("M8[s]").astype(f"M8[{unit}]") + np.timedelta64(min(0, length + 1), unit)
    stop = start + np.timedelta64(abs(length), unit)
    return start.astype("M8[D]").astype(np.int64), stop.astype("M8[D]").astype(np.int64)


def find_coprime_stride(min_stride: int, cycle_steps: int) -> int:
    """Return the smallest stride from `min_stride` on whose multiples fall on every step of the cycle."""
    return next(stride for stride in count(max(min_stride, 1)) if gcd(stride, cycle_steps) == 1)
