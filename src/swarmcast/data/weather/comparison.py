"""Comparison of weather columns with measurements, to find copies that leak them and the matching interval label."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from swarmcast.data.clock import Clock
from swarmcast.data.interpolation import align_values, is_finer
from swarmcast.data.series import normalize_name
from swarmcast.data.weather.alignment import END, START, Alignment
from swarmcast.data.weather.conventions import is_weather_variable

MIN_ROWS = 30  # that a column and a measurement must share
MAX_ROWS = 4096  # that are compared: more is slower
MIN_MATCHING_FRACTION = 0.9  # of the rows; the others may have been cleaned or filled in one of the files
MAX_ROUNDING = 0.05  # of the standard deviation: a coarser column must match exactly
MIN_CHANGE_CORRELATION = 0.99  # under the measurement's own name. No forecast follows each step's change so closely
MAX_VARIANCE_RATIO = 0.8  # residual variance with start labels, over that with end labels: higher needs less evidence


class MeasuredColumns(NamedTuple):
    """Columns that are not known in advance, with the target first."""

    clock: Clock
    columns: Mapping[str, np.ndarray]
    training_row_count: int
    """How many of the first rows precede any test period."""
    max_lead: int = 0
    """How far ahead the target is forecast, in microseconds."""


def find_copies(
    columns: Mapping[str, np.ndarray], valid_times: np.ndarray, step: int, measurements: MeasuredColumns
) -> dict[str, str]:
    """Return the measured column of each weather column that is a copy. `valid_times` has the times, `step` apart."""
    clock = measurements.clock
    row_count = len(next(iter(measurements.columns.values())))
    instants = clock.get_instants(np.arange(row_count))
    stride = max(1, round(step / clock.step))
    times, latest_indices = np.unique(valid_times[::-1], return_index=True)
    rows = instants.searchsorted(times, "right") - 1
    is_inside = (rows >= 0) & (times < instants[-1] + clock.step)
    originals = list(measurements.columns.items())
    if stride > 1:  # a coarser copy may hold means
        originals += [
            (name, pd.Series(series_values).rolling(stride).mean().to_numpy()) for name, series_values in originals
        ]
    copies = {}
    for name, column in columns.items():
        latest_values = column[::-1][latest_indices]
        if is_finer(step, clock.step):
            alignments = [
                align_values(times, latest_values, step, instants, clock.step, has_end_labels=ends)
                for ends in (False, True)
            ]
        else:
            alignments = [np.full(row_count, np.nan)]
            alignments[0][rows[is_inside]] = latest_values[is_inside]
        for original, series_values in originals:
            # Output that was simulated from the weather is a linear function of it, so a copy must have the same unit.
            may_be_driver = is_weather_variable(name) and not is_weather_variable(original)
            has_same_name = _has_same_name(name, original)
            if any(
                _is_copy(aligned, series_values, stride, has_same_name=has_same_name, requires_same_unit=may_be_driver)
                for aligned in alignments
            ):
                copies[name] = original
                break
    return copies


def infer_target_label(
    interval_means: Sequence[np.ndarray], alignment: Alignment, measurements: MeasuredColumns
) -> str | None:
    """Return "start" if the target correlates clearly better with `interval_means` under start labels, else None."""
    target = next(iter(measurements.columns.values()))[: measurements.training_row_count]
    rows = alignment.steps - measurements.clock.first_step
    is_inside = (rows >= 0) & (rows < len(target))
    if not interval_means or is_inside.sum() < MIN_ROWS:
        return None

    def compute_unexplained_variance(interval_label: int) -> float:
        aligned = (
            alignment.align_column(values, "number", END, interval_label)[is_inside] for values in interval_means
        )
        return 1 - max(_compute_correlation(values, target[rows[is_inside]]) ** 2 for values in aligned)

    return (
        "start"
        if compute_unexplained_variance(START) < MAX_VARIANCE_RATIO * compute_unexplained_variance(END)
        else None
    )


def _is_copy(
    values: np.ndarray, measured_values: np.ndarray, stride: int, has_same_name: bool, requires_same_unit: bool
) -> bool:
    """Return whether `values` equal `measured_values` up to rounding, a time shift and a linear map.

    With `requires_same_unit`, the map's slope must be 1. Both arrays are on the measurements' time grid. `values` has a
    value every `stride` steps.
    """
    common_rows = np.flatnonzero(~np.isnan(values) & ~np.isnan(measured_values))
    if len(common_rows) < MIN_ROWS:
        return False
    rows = slice(common_rows[0], common_rows[:MAX_ROWS][-1] + 1)
    values, measured_values = values[rows], measured_values[rows]
    for lag in {0, _find_lag(values, measured_values, stride)}:
        shifted = np.roll(measured_values, lag)
        is_present = ~np.isnan(values) & ~np.isnan(shifted)
        is_present[slice(lag) if lag >= 0 else slice(lag, None)] = False
        first, second = shifted[is_present], values[is_present]
        if len(first) < MIN_ROWS:
            continue
        if _is_affine(first, second, requires_same_unit) or (
            has_same_name and abs(_compute_correlation(np.diff(first), np.diff(second))) > MIN_CHANGE_CORRELATION
        ):
            return True
    return False


def _has_same_name(first: str, second: str) -> bool:
    """Whether the names differ only in case, punctuation and a unit in brackets."""
    return len({re.sub(r"[(\[].*[)\]]|[\W_]", "", normalize_name(name)) for name in (first, second)}) == 1


def _compute_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return Pearson's correlation over the rows that both have, or 0 if it is undefined."""
    is_present = ~np.isnan(first) & ~np.isnan(second)
    if not is_present.any():
        return 0.0
    first, second = (values[is_present] - values[is_present].mean() for values in (first, second))
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def _find_lag(values: np.ndarray, measurements: np.ndarray, stride: int) -> int:
    """Return the shift of `measurements` at which the changes of both have the largest cross-correlation."""
    size = 1 << (2 * len(values)).bit_length()
    first, second = (
        np.fft.rfft(np.nan_to_num(series_values[stride:] - series_values[:-stride]), size)
        for series_values in (values, measurements)
    )
    lag = int(np.abs(np.fft.irfft(first * second.conj(), size)).argmax())
    return lag if lag < size // 2 else lag - size


def _is_affine(measured_values: np.ndarray, values: np.ndarray, requires_same_unit: bool) -> bool:
    # The most frequent value, such as zero at night, is shared by real forecasts too.
    levels, counts = np.unique(measured_values, return_counts=True)
    if len(levels) < 10:
        return False
    informative = np.flatnonzero(measured_values != levels[counts.argmax()])
    informative = informative[np.argsort(measured_values[informative], kind="stable")]
    measured_values, values = measured_values[informative], values[informative]
    half_count = len(informative) // 2
    measured_differences, value_differences = (
        series_values[-half_count:] - series_values[:half_count] for series_values in (measured_values, values)
    )
    if (
        2 * half_count < MIN_ROWS
        or not measured_differences.any()
        or not (
            slope := np.median(
                value_differences[measured_differences > 0] / measured_differences[measured_differences > 0]
            )
        )
    ):
        return False
    if requires_same_unit and abs(slope - 1) > 0.01:
        return False
    residuals = values - slope * measured_values
    scale = abs(slope) * np.median(measured_differences)
    rounding = 0.6 * (np.diff(np.unique(values)).min() + abs(slope) * np.diff(levels).min())
    tolerance = 1e-3 * scale + (rounding if rounding < MAX_ROUNDING * scale else 0)
    return bool(np.mean(np.abs(residuals - np.median(residuals)) <= tolerance) >= MIN_MATCHING_FRACTION)
