"""Handling of data whose step changes, such as hourly rows followed by quarter-hourly rows."""

import re
from collections.abc import Collection
from math import lcm

import numpy as np

from swarmcast.data.clock import DAY_US, HOUR_US
from swarmcast.data.read.grid import Records, round_gaps
from swarmcast.data.read.spans import Spans

MIN_RUN_LENGTH = 8  # equal gaps that establish a step; fewer could be rows that are absent by chance
MIN_PERIOD_FRACTION = 0.1  # of the period; a longer step that lasted less does not become the step of the series
COMPARED_DAYS = 28  # on each side of a change of step
_AMOUNT_NAME = re.compile(r"(?<![a-z])[kmg]?wh(?![a-z])|energ|电量", re.IGNORECASE)
_RATE_NAME = re.compile(
    r"(?<![a-z])[kmg]?(w|va|var)(?![a-z])|/ ?[kmg]wh|power|leistung|puissance|功率"
    r"|price|temp|speed|volt|humid|pressure",
    re.IGNORECASE,
)


def find_row_steps(timestamps: np.ndarray, is_end_labeled: bool, min_last_run: int = 1) -> np.ndarray | None:
    """Return the step of each of the sorted, distinct `timestamps`, or None without runs of different steps.

    A shorter step at the end needs only `min_last_run` gaps. If `is_end_labeled`, a row's step is the gap before it.
    """
    gaps = np.diff(timestamps)
    if len(gaps) <= MIN_RUN_LENGTH or (gaps == gaps[0]).all():
        return None
    starts = np.flatnonzero(np.diff(gaps, prepend=0))
    run_steps = round_gaps(gaps[starts])
    is_first = np.diff(run_steps, prepend=0) != 0
    starts, run_steps = starts[is_first], run_steps[is_first]
    lengths = np.diff(starts, append=len(gaps))
    is_regular = lengths >= MIN_RUN_LENGTH
    if lengths[is_regular].sum() < len(gaps) / 2:
        return None
    previous_step, last_step = run_steps[is_regular][-1], run_steps[-1]
    if len(lengths) > 1 and is_regular[-2] and previous_step % last_step == 0 and previous_step <= 60 * last_step:
        is_regular[-1] |= lengths[-1] >= min_last_run
    if np.ptp(run_steps[is_regular]) == 0:
        return None
    # Between runs, a row has the step of the run before it, or the distance to its nearer neighbor if that is less.
    latest_run = np.maximum.accumulate(np.where(is_regular, np.arange(len(starts)), is_regular.argmax()))
    gaps = np.repeat(run_steps, lengths)
    gap_before, gap_after = np.append(gaps[0], gaps), np.append(gaps, gaps[-1])
    padding = (1, 0) if is_end_labeled else (0, 1)
    run_step = np.pad(np.repeat(run_steps[latest_run], lengths), padding, "edge")
    is_in_run = np.pad(np.repeat(is_regular, lengths), padding, "edge")
    return np.where(is_in_run, run_step, np.minimum(run_step, np.minimum(gap_before, gap_after)))


def list_steps(row_steps: np.ndarray) -> list[int]:
    """Return the steps, ascending, that have a run of rows or are the last."""
    starts = np.flatnonzero(np.diff(row_steps, prepend=0))
    is_run = np.diff(starts, append=len(row_steps)) >= MIN_RUN_LENGTH
    return np.union1d(row_steps[starts[is_run]], row_steps[-1:]).tolist()


def choose_common_step(row_steps: np.ndarray) -> int:
    """Return the shortest multiple of the last step and of each step that lasted a significant time."""
    total_duration = row_steps.sum()
    steps = [
        step
        for step in list_steps(row_steps)
        if row_steps[row_steps == step].sum() >= MIN_PERIOD_FRACTION * total_duration
    ]
    return lcm(*steps, int(row_steps[-1]))


def infer_aggregate(name: str, timestamps: np.ndarray, values: np.ndarray, row_steps: np.ndarray) -> str | None:
    """Return "sum" if the level of `values` is proportional to their step, "mean" if not, and None if unclear."""
    steps = sorted(list_steps(row_steps), key=lambda step: -np.count_nonzero(row_steps == step))[:2]
    name_aggregate = "mean" if _RATE_NAME.search(name) else "sum" if _AMOUNT_NAME.search(name) else None
    if len(steps) < 2:
        return name_aggregate
    change_time = max(timestamps[(row_steps == step).argmax()] for step in steps)
    days = (timestamps - change_time) // DAY_US
    levels = []
    variances = []
    for step in steps:
        step_days = days[row_steps == step]
        magnitudes = np.abs(values[row_steps == step])
        is_near = np.abs(step_days) <= np.abs(step_days).min() + COMPARED_DAYS
        if not (level := magnitudes[is_near].mean()):
            return name_aggregate
        _, day_indices, counts = np.unique(step_days[is_near], return_inverse=True, return_counts=True)
        daily_levels = (np.bincount(day_indices, magnitudes[is_near]) / counts)[2 * counts >= counts.max()] / level
        levels.append(level)
        # Successive days are correlated, so two count as one.
        variances.append(
            2 * daily_levels.var(ddof=1) / len(daily_levels)
            if len(daily_levels) > 2
            else np.var(values) / np.mean(values**2)
        )
    level_ratio = np.log(levels[0] / levels[1])
    margin = 3 * np.sqrt(sum(variances)) + 0.15
    step_ratio = np.log(steps[0] / steps[1])
    margin = max(margin, abs(step_ratio) / 3)
    is_rate = abs(level_ratio) < margin
    is_amount = abs(level_ratio - step_ratio) < margin
    if is_rate == is_amount or (is_amount and name_aggregate == "mean"):
        return name_aggregate
    return "sum" if is_amount else "mean"


def find_column_steps(records: Records, is_end_labeled: bool) -> dict[str, np.ndarray]:
    """Return the steps of the measured rows of each column whose step changes."""
    column_steps = {
        name: find_row_steps(records.timestamps[~np.isnan(values)], is_end_labeled)
        for name, values in records.columns.items()
    }
    return {name: steps for name, steps in column_steps.items() if steps is not None}


def build_spans(
    records: Records,
    column_steps: dict[str, np.ndarray],
    *,
    step: int,
    summed_columns: Collection[str],
    is_end_labeled: bool,
) -> tuple[dict[str, Spans], int]:
    """Return the spans of each column, and the most rows that a column loses for being longer than `step`.

    A longer row is not divided among its intervals, which would leak later data into each. A mean keeps it for one.
    """
    spans = {}
    dropped_count = 0
    for name, values in records.columns.items():
        timestamps, values = records.timestamps[~np.isnan(values)], values[~np.isnan(values)]
        gaps = np.diff(timestamps) if len(timestamps) > 1 else np.diff(records.timestamps)
        steps = column_steps.get(name, np.full(len(timestamps), np.quantile(gaps, 0.5, method="lower")))
        if name in summed_columns:
            dropped_count = max(dropped_count, int(np.count_nonzero(steps > step)))
            values = np.where(steps > step, np.nan, values)
        steps = np.minimum(steps, step)
        gaps = (
            np.diff(timestamps, prepend=timestamps[:1] - steps[:1])
            if is_end_labeled
            else np.diff(timestamps, append=timestamps[-1:] + steps[-1:])
        )
        is_clock_change = (np.minimum(steps, gaps) >= DAY_US - HOUR_US) & (np.abs(gaps - steps) == HOUR_US)
        durations = np.where(is_clock_change, gaps, np.minimum(steps, gaps))
        starts = timestamps - durations if is_end_labeled else timestamps
        spans[name] = Spans(starts, starts + durations, values, name in summed_columns)
    return spans, dropped_count


def split_by_step(records: Records) -> list[Records]:
    """Return the sorted `records` in one segment for each of their steps."""
    timestamps, indices = np.unique(records.timestamps, return_inverse=True)
    if (row_steps := find_row_steps(timestamps, is_end_labeled=False, min_last_run=MIN_RUN_LENGTH)) is None:
        return [records]
    steps = list_steps(row_steps)
    segment_indices = np.searchsorted(steps, row_steps).clip(max=len(steps) - 1)[indices]
    return [records.take(segment_indices == index) for index in range(len(steps))]
