"""Inference of a series' step, and assignment of its rows to the grid of that step.

Timestamps and steps are in microseconds. For data without timestamps they are row numbers.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from swarmcast.data.clock import (
    DAY_US,
    HOUR_US,
    MINUTE_US,
    MONTH_US,
    SECOND_US,
    Clock,
    get_month_starts,
    to_local_times,
    to_month_numbers,
)
from swarmcast.data.directions import compute_mean_direction, is_direction
from swarmcast.data.options import MAX_ROWS
from swarmcast.errors import InputError

MIN_ON_GRID_FRACTION = 0.98  # of timestamps; a lower value tolerates more off-grid rows, and drops them
MAX_JITTER_FRACTION = 0.1  # of a step, up to a minute; more accepts a drifting logger but moves its values further
_STANDARD_STEPS = np.array(
    [count * unit for unit in (SECOND_US, MINUTE_US) for count in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)]
    + [count * HOUR_US for count in (1, 2, 3, 4, 6, 8, 12, 24, 168)]
)


@dataclass(frozen=True, eq=False)
class Records:
    """Rows of values, each with its timestamp and the index of its source file."""

    timestamps: np.ndarray
    file_indices: np.ndarray
    columns: dict[str, np.ndarray]
    categorical_columns: frozenset[str] = frozenset()  # names of the columns that hold category codes

    def take(self, rows: np.ndarray) -> Records:
        """Return the `rows`, which are positions or a Boolean mask."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Records(self.timestamps[rows], self.file_indices[rows], columns, self.categorical_columns)

    def append_rows(self, other: Records) -> Records:
        """Return these rows followed by those of `other`."""
        columns = {name: np.append(values, other.columns[name]) for name, values in self.columns.items()}
        return Records(
            np.append(self.timestamps, other.timestamps),
            np.append(self.file_indices, other.file_indices),
            columns,
            self.categorical_columns,
        )

    def sort_by_time(self) -> Records:
        """Return the rows in ascending time order. Rows with equal timestamps keep their order."""
        is_sorted = (self.timestamps[1:] >= self.timestamps[:-1]).all()
        return self if is_sorted else self.take(self.timestamps.argsort(kind="stable"))


def infer_clock(timestamps: np.ndarray, has_timestamps: bool, zone: str | None) -> Clock | None:
    """Return the clock with the longest step that fits nearly all the sorted `timestamps`, or None."""
    timestamps = timestamps[np.append(True, timestamps[1:] != timestamps[:-1])]
    if len(timestamps) < 2:
        return None
    if has_timestamps and np.median(np.diff(timestamps[:1000])) > 0.9 * DAY_US:
        local_times = to_local_times(timestamps, zone)
        clock = _infer_monthly_clock(local_times) or _infer_fixed_clock(local_times, has_timestamps)
        if clock and clock.step >= DAY_US:
            return replace(clock, zone=zone, follows_local_time=True)
    clock = _infer_fixed_clock(timestamps, has_timestamps)
    return clock and replace(clock, zone=zone)


def _infer_monthly_clock(local_times: np.ndarray) -> Clock | None:
    local_times = (local_times + SECOND_US // 2) // SECOND_US * SECOND_US
    months = to_month_numbers(local_times)
    for month_end in (False, True):
        offsets = local_times - get_month_starts(months + month_end)
        _, first_indices, counts = np.unique(offsets, return_index=True, return_counts=True)
        origin_index = first_indices[counts.argmax()]
        if counts.max() >= MIN_ON_GRID_FRACTION * len(local_times):
            step = int(np.gcd.reduce(months - months[origin_index])) * MONTH_US
            return Clock(int(local_times[origin_index]), step, has_timestamps=True, is_month_end=month_end)
    return None


def _infer_fixed_clock(timestamps: np.ndarray, has_timestamps: bool) -> Clock | None:
    gaps = np.diff(timestamps)
    is_short = len(gaps) < 10
    if not is_short and gaps[0] > 0 and (gaps == gaps[0]).all():
        return Clock(int(timestamps[0]), int(gaps[0]), has_timestamps)
    if has_timestamps and (gaps % SECOND_US).any() and np.median(gaps) > 5 * SECOND_US:
        gaps = (gaps + SECOND_US // 2) // SECOND_US * SECOND_US
    counts = pd.Series(gaps[gaps > 0]).value_counts()
    frequent_gaps = counts.index[:10].to_numpy()
    modal_gap = frequent_gaps[0]
    # However many rows are absent, some pairs of adjacent rows remain.
    candidate_steps = [gap for gap in frequent_gaps if gap <= modal_gap and counts[gap] >= 0.002 * len(gaps)]
    if has_timestamps:
        standard_step = _STANDARD_STEPS[np.abs(_STANDARD_STEPS - modal_gap).argmin()]
        if 0 < abs(standard_step - modal_gap) <= _get_tolerance(standard_step):
            candidate_steps.insert(0, standard_step)
    if is_short:
        divisor = np.gcd.reduce(frequent_gaps)
        candidate_steps.append(divisor if divisor >= frequent_gaps.min() / 6 else modal_gap)
    for step in map(int, candidate_steps):
        clock = Clock(_estimate_origin(timestamps, step, has_timestamps), step, has_timestamps)
        if is_on_grid(clock, timestamps) and (is_short or np.mean(np.abs(gaps - step) <= _get_tolerance(step)) > 0.02):
            return clock
    return None


def _get_tolerance(step: int) -> int:
    return min(int(MAX_JITTER_FRACTION * step), MINUTE_US)


def round_gaps(gaps: np.ndarray) -> np.ndarray:
    """Return `gaps`, with each that differs from a standard step only by jitter replaced by that step."""
    nearest = _STANDARD_STEPS[np.searchsorted((_STANDARD_STEPS[1:] + _STANDARD_STEPS[:-1]) // 2, gaps)]
    return np.where(np.abs(gaps - nearest) <= np.minimum(MAX_JITTER_FRACTION * nearest, MINUTE_US), nearest, gaps)


def fit_clock(timestamps: np.ndarray, step: int, zone: str | None) -> Clock:
    """Return the clock with this `step` on which most of the `timestamps` lie."""
    return Clock(_estimate_origin(timestamps, step, True), step, True, zone)


def _estimate_origin(timestamps: np.ndarray, step: int, has_timestamps: bool) -> int:
    """Return a grid time at the modal phase of `timestamps` or, if they jitter, at their rounded median phase."""
    sample = timestamps[:: max(1, len(timestamps) // 2000)]
    phases, counts = np.unique(sample % step, return_counts=True)
    phase = phases[counts.argmax()]
    if has_timestamps and counts.max() < 0.5 * len(sample):
        phase += int(np.median((sample - phase + step // 2) % step - step // 2))
        rounded_phases = ((phase + unit // 2) // unit * unit for unit in (step, MINUTE_US, SECOND_US, 1))
        phase = next(rounded for rounded in rounded_phases if abs(rounded - phase) <= _get_tolerance(step))
    return int(timestamps[0] - (timestamps[0] - phase) % step)


def _find_nearest_rows(clock: Clock, timestamps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each timestamp's row of `clock`, and its distance from that row in units of the jitter tolerance."""
    ticks = clock.to_ticks(timestamps)
    tolerance = _get_tolerance(clock.step) if clock.has_timestamps else 0
    rows = clock.find_floor_rows(ticks + tolerance)
    distances = np.abs(ticks - clock.get_ticks(rows))
    if clock.follows_local_time and clock.zone:
        distances[timestamps == clock.get_instants(rows)] = 0  # a midnight that the clock change skips
    return rows, distances / (tolerance + 0.5)


def is_on_grid(clock: Clock, timestamps: np.ndarray) -> bool:
    """Return whether nearly all `timestamps` are within the jitter tolerance of a row of `clock`."""
    _, distances = _find_nearest_rows(clock, timestamps)
    max_off_grid_count = max((1 - MIN_ON_GRID_FRACTION) * len(timestamps), 1 if len(timestamps) > 20 else 0)
    return int(np.count_nonzero(distances > 1)) <= max_off_grid_count


def snap_to_grid(records: Records, clock: Clock, diagnostics: Counter[str]) -> Records:
    """Return `records` with row numbers of `clock` as timestamps. Off-grid rows are dropped and counted."""
    rows, distances = _find_nearest_rows(clock, records.timestamps)
    snapped = replace(records, timestamps=rows)
    if not distances.any():
        return snapped
    # A row beside one that is exactly on the grid is an extra row, not a delayed one.
    is_exact = distances == 0
    is_valid = is_exact | ((distances <= 1) & ~np.isin(rows, rows[is_exact]))
    diagnostics.update(off_step_rows=int((~is_valid).sum()), snapped_rows=int(np.count_nonzero(distances[is_valid])))
    return snapped.take(is_valid)


def merge_duplicates(records: Records, diagnostics: Counter[str]) -> Records:
    """Return one row for each timestamp of the sorted `records`, and count the others in `diagnostics`.

    Conflicting values give the mean of the distinct values in the last file, so the row order has no effect.
    """
    is_first = np.append(True, records.timestamps[1:] != records.timestamps[:-1])
    if is_first.all():
        return records
    starts = np.flatnonzero(is_first)
    groups = np.cumsum(is_first) - 1
    merged_columns = {}
    has_conflict = np.zeros(len(starts), bool)
    duplicate_counts = []  # for each column and timestamp; -1 where the column has no value
    for name, values in records.columns.items():
        merged = np.fmin.reduceat(values, starts)
        duplicate_counts.append(np.bincount(groups[~np.isnan(values)], minlength=len(starts)) - 1)
        is_different = np.fmax.reduceat(values, starts) > merged
        if is_different.any():
            rows = is_different[groups] & ~np.isnan(values)
            conflicts = pd.DataFrame({"group": groups[rows], "file": records.file_indices[rows], "value": values[rows]})
            conflicts = conflicts[conflicts.file == conflicts.groupby("group").file.transform("max")].drop_duplicates()
            merged[is_different] = _resolve_conflicts(
                conflicts, name in records.categorical_columns, is_direction(name, values)
            )
            has_conflict |= is_different
        merged_columns[name] = merged
    # Rows of different files that only complete each other are not duplicates, even if they share a column.
    same_file_counts = np.bincount(
        groups[1:][~is_first[1:] & (np.diff(records.file_indices) == 0)], minlength=len(starts)
    )
    max_counts = np.max(duplicate_counts, axis=0).clip(0)
    min_counts = np.where(np.less(duplicate_counts, 0), max_counts, duplicate_counts).min(axis=0)
    counts = np.maximum(same_file_counts, np.where(has_conflict, max_counts, min_counts))
    diagnostics.update(
        conflicting_rows=int(counts[has_conflict].sum()), identical_rows=int(counts[~has_conflict].sum())
    )
    return Records(
        records.timestamps[starts], records.file_indices[starts], merged_columns, records.categorical_columns
    )


def _resolve_conflicts(conflicts: pd.DataFrame, is_categorical: bool, is_angle: bool) -> np.ndarray:
    """Return for each group the lowest category code, the circular mean of angles, or else the mean."""
    if is_angle and not is_categorical:
        angles = np.radians(conflicts.value)
        sine_sums = np.sin(angles).groupby(conflicts.group).sum().to_numpy()
        cosine_sums = np.cos(angles).groupby(conflicts.group).sum().to_numpy()
        return compute_mean_direction(sine_sums, cosine_sums)
    return conflicts.groupby("group").value.agg("min" if is_categorical else "mean").to_numpy()


def check_grid_size(clock: Clock, rows: np.ndarray, record_count: int) -> None:
    """Raise `InputError` if the grid that spans the sorted `rows` of `clock` is too long for `record_count` rows."""
    length = int(rows[-1] - rows[0]) + 1
    if length > MAX_ROWS or length > max(1_000_000, 200 * record_count):
        first_time, last_time = clock.format_iso(rows[[0, -1]])
        raise InputError(
            f"From {first_time} to {last_time} are {length:,} steps of {clock.describe_step()}, too many for "
            f"{record_count:,} rows of data (the limit is {MAX_ROWS:,}). Look for a mistyped timestamp, or set a "
            "longer `step`."
        )
