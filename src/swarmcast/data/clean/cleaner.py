"""Causal cleaning of measurements for model input: faults are masked and short gaps are filled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from swarmcast.data.clean.faults import (
    MAX_FAULT_FRACTION,
    Fault,
    FaultLimits,
    fill_forward,
    fit_fault_limits,
    flag_column_faults,
)
from swarmcast.data.directions import compute_mean_direction, is_direction
from swarmcast.data.series import Series, match_name
from swarmcast.errors import InputError

MAX_CAPACITY_RATIO = 1.5  # a higher ratio to `capacity` is a fault; a lower limit would flag real overproduction


@dataclass(frozen=True)
class CleanOptions:
    """Options for fault detection and smoothing."""

    enabled: bool = True  # look for spikes, false zeros and frozen sensors; short gaps are filled either way
    three_sigma: bool = False
    smoothing_steps: int = 0  # the steps of a trailing moving average over measured inputs
    direction_columns: tuple[str, ...] = ()  # besides those recognised by name
    capacity: float | None = None

    def __post_init__(self) -> None:
        if self.smoothing_steps < 0:
            raise InputError(f"`smooth` must be a number of steps, 0 or more, not {self.smoothing_steps}.")


@dataclass(frozen=True)
class Cleaner:
    """Fitted fault limits, gap filling and smoothing for each input column."""

    limits: dict[str, FaultLimits]
    direction_columns: tuple[str, ...]
    max_fill_steps: int
    smoothing_steps: int
    smoothed_columns: tuple[str, ...]
    unwrapped_column: str | None = None  # a direction whose angle is unwrapped, so that it is continuous at north

    @classmethod
    def fit(
        cls,
        series: Series,
        target: str,
        covariates: Sequence[str] = (),
        options: CleanOptions | None = None,
        known: Sequence[str] = (),
    ) -> Cleaner:
        """Fit on `series`, which must hold training rows only. `known` columns are never flagged or smoothed."""
        options = options or CleanOptions()
        target = series.resolve_name(target)
        known = [series.resolve_name(name) for name in known]
        names = list(dict.fromkeys([target, *map(series.resolve_name, covariates), *known]))
        numeric_columns = [name for name in names if name not in series.layout.categories]
        declared_directions = {series.resolve_name(name) for name in options.direction_columns}
        directions = tuple(
            name for name in numeric_columns if name in declared_directions or is_direction(name, series.columns[name])
        )
        measured_columns = tuple(name for name in numeric_columns if name not in known)
        steps_per_hour = 3600 / (series.clock.step_seconds or 3600)
        limits = dict.fromkeys(names, FaultLimits())
        for name in measured_columns:
            capacity = options.capacity if name == target else None
            limits[name] = _fit_column_limits(
                series.columns[name], steps_per_hour, is_angle=name in directions, options=options, capacity=capacity
            )
        fill_steps = int(np.clip(steps_per_hour, 3, 60))
        return cls(
            limits=limits,
            direction_columns=directions,
            max_fill_steps=fill_steps,
            smoothing_steps=options.smoothing_steps,
            smoothed_columns=measured_columns if options.smoothing_steps > 1 else (),
        )

    @property
    def lookback_rows(self) -> int:
        """Number of preceding rows that a row of `clean_inputs` can depend on."""
        return max(limits.lookback_rows for limits in self.limits.values()) + self.max_fill_steps + self.smoothing_steps

    def flag_faults(self, series: Series, name: str, non_causal: bool) -> np.ndarray:
        """Return a `Fault` for each row of the column `name`, using later rows too if `non_causal`."""
        limits = self.limits[match_name(name, self.limits) or name]
        return flag_column_faults(series.columns[series.resolve_name(name)], limits, non_causal)

    def clean_inputs(self, series: Series) -> dict[str, np.ndarray]:
        """Return each column cleaned causally. The arrays may be those of `series` and must not be modified."""
        return {name: self._clean_column(series, name) for name in self.limits}

    def count_faults(self, series: Series) -> dict[str, dict[str, int]]:
        """Return, for each column, the number of non-causally detected faults by kind and of filled inputs."""
        counts = {}
        for name in self.limits:
            values = series.columns[series.resolve_name(name)]
            fault_counts = np.bincount(self.flag_faults(series, name, non_causal=True), minlength=len(Fault))
            counts[name] = {fault.name.lower(): int(fault_counts[fault]) for fault in Fault if fault}
            is_unusable = np.isnan(values) | (self.flag_faults(series, name, non_causal=False) > 0)
            is_within_history = np.logical_or.accumulate(~np.isnan(values[::-1]))[::-1]
            counts[name]["filled"] = int(
                (is_unusable & is_within_history & ~np.isnan(self._clean_column(series, name))).sum()
            )
        return counts

    def _clean_column(self, series: Series, name: str) -> np.ndarray:
        values = series.columns[series.resolve_name(name)]
        faults = self.flag_faults(series, name, non_causal=False)
        if faults.any():
            filled = fill_forward(np.where(faults, np.nan, values), self.max_fill_steps)
            values = np.where(faults == Fault.FROZEN, np.nan, filled)  # filling would repeat the frozen value
        else:
            values = fill_forward(values, self.max_fill_steps)
        if name in self.smoothed_columns:
            values = _compute_trailing_mean(values, self.smoothing_steps, name in self.direction_columns)
        if name == self.unwrapped_column:
            values = values.copy()
            is_present = ~np.isnan(values)
            values[is_present] = np.unwrap(values[is_present], period=360)
        return values


def _fit_column_limits(
    values: np.ndarray, steps_per_hour: float, is_angle: bool, options: CleanOptions, capacity: float | None
) -> FaultLimits:
    limits = fit_fault_limits(values, steps_per_hour, is_angle) if options.enabled else FaultLimits()
    valid_values = values[~np.isnan(values) & (flag_column_faults(values, limits, non_causal=True) == Fault.NONE)]
    if is_angle or not len(valid_values):
        return limits
    if options.three_sigma and valid_values.std() > 0:
        mean = float(valid_values.mean())
        margin = 3 * float(valid_values.std())
        limits = replace(limits, lower_bound=mean - margin, upper_bound=mean + margin)
    # A capacity that is often exceeded is in other units, and is no evidence of faults.
    if options.enabled and capacity and np.mean(valid_values > MAX_CAPACITY_RATIO * capacity) < MAX_FAULT_FRACTION:
        limits = replace(limits, upper_bound=min(MAX_CAPACITY_RATIO * capacity, limits.upper_bound or np.inf))
    return limits


def _compute_trailing_mean(values: np.ndarray, window_steps: int, is_angle: bool) -> np.ndarray:
    def sum_window(terms: np.ndarray) -> np.ndarray:
        return np.convolve(np.nan_to_num(terms), np.ones(window_steps))[: len(terms)]

    if is_angle:
        mean = compute_mean_direction(sum_window(np.sin(np.radians(values))), sum_window(np.cos(np.radians(values))))
    else:
        mean = sum_window(values) / np.maximum(sum_window(~np.isnan(values)), 1)
    return np.where(np.isnan(values), np.nan, mean)
