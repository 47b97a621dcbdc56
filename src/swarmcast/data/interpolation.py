"""Interpolation and averaging of values from one set of timestamps to another."""

from typing import Literal

import numpy as np

from swarmcast.data.directions import compute_mean_direction

ValueKind = Literal["number", "direction", "held"]

# In source steps. Above 1 for late readings and 25-hour days; below 2, so that a missing value stays missing.
MAX_GAP_STEPS = 1.5


def align_values(
    instants: np.ndarray,
    values: np.ndarray,
    source_step: int,
    target_instants: np.ndarray,
    step: int | np.ndarray,
    kind: ValueKind = "number",
    *,
    has_end_labels: bool = False,
    tolerance: int = 0,
) -> np.ndarray:
    """Return `values`, given at sorted unique `instants`, at the sorted `target_instants`, or NaN where undefined.

    If `source_step` is shorter than `step`, values are averaged over the interval that each target instant starts or,
    with `has_end_labels`, ends. This requires half of the values, and data that span the interval. `step` may be an
    array of interval lengths. Otherwise neighbors are interpolated, and beside a gap or an end the nearest value within
    `tolerance` is used. Durations are in microseconds.

    The `kind` "direction" is interpolated as an angle in degrees. The `kind` "held" takes the last value of the
    interval or the value in effect, so with `has_end_labels` it uses no value after a target instant.
    """
    is_measured = ~np.isnan(values)
    instants = instants[is_measured]
    values = values[is_measured]
    if not len(values) or not len(target_instants):
        return np.full(len(target_instants), np.nan)
    if is_finer(source_step, step):
        interval_starts = target_instants - step + 1 if has_end_labels else target_instants
        return _average_intervals(
            instants, values, source_step, starts=interval_starts, stops=interval_starts + step, kind=kind
        )
    insertion_indices = instants.searchsorted(target_instants, "right")
    left = np.maximum(insertion_indices - 1, 0)
    right = np.minimum(insertion_indices, len(values) - 1)
    time_since = target_instants - instants[left]
    time_until = instants[right] - target_instants
    gap = instants[right] - instants[left]
    is_bracketed = (gap > 0) & (gap <= MAX_GAP_STEPS * source_step)
    if kind == "held":
        return np.where(is_bracketed | ((time_since >= 0) & (time_since < source_step)), values[left], np.nan)
    change = values[right] - values[left]
    if kind == "direction":
        interpolated = (values[left] + time_since / np.maximum(gap, 1) * ((change + 180) % 360 - 180)) % 360
    else:
        interpolated = values[left] + time_since / np.maximum(gap, 1) * change
    return np.select(
        [is_bracketed & (time_since > 0), np.abs(time_since) <= tolerance, np.abs(time_until) <= tolerance],
        [interpolated, values[left], values[right]],
        np.nan,
    )


def is_finer(source_step: int, step: int | np.ndarray) -> bool:
    """Return whether `source_step` is shorter than `step`, with a margin for 25-hour days and 31-day months."""
    return bool(source_step < 0.9 * np.max(step))


def _average_intervals(
    instants: np.ndarray, values: np.ndarray, source_step: int, starts: np.ndarray, stops: np.ndarray, kind: ValueKind
) -> np.ndarray:
    start_indices, stop_indices = instants.searchsorted(starts), instants.searchsorted(stops)
    counts = stop_indices - start_indices
    is_complete = (counts > 0) & (2 * counts >= (stops - starts) // source_step)
    is_complete &= (instants[0] - source_step < starts) & (instants[-1] + source_step >= stops)

    def sum_intervals(terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.append(terms, 0), np.column_stack([start_indices, stop_indices]).ravel())[::2]

    if kind == "held":
        combined = values[stop_indices - 1]
    elif kind == "direction":
        combined = compute_mean_direction(
            sum_intervals(np.sin(np.radians(values))), sum_intervals(np.cos(np.radians(values)))
        )
    else:
        combined = sum_intervals(values) / np.maximum(counts, 1)
    return np.where(is_complete, combined, np.nan)
