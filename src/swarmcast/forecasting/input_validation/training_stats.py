"""Statistics of the training data, which define valid inputs at forecast time.

Each limit is fitted on the training rows, so a pattern that is normal for a series, such as missing nights, is not
reported as a fault. A "span" is `FeatureSpec.trailing_steps`: the rows in one cycle.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from swarmcast.data import Cleaner
from swarmcast.data.clean.faults import compute_run_positions
from swarmcast.features.spec import FeatureSpec
from swarmcast.forecasting.dataset import Dataset
from swarmcast.forecasting.input_validation.unmeasured import find_unmeasured_hours
from swarmcast.forecasting.input_validation.windows import count_in_windows

# Each threshold trades undetected faults against false warnings on valid data.
MAX_RANGE_MULTIPLE = 3  # The permitted distance beyond the training range, in widths of that range.
MAX_MEDIAN_RANGE_MULTIPLE = 1  # The same, for the median of a covariate.
MAX_TREND_MULTIPLE = 4  # The same, for a column with a trend, in multiples of its maximum magnitude.
LOW_MAGNITUDE_RATIO = 30  # A value this many times smaller than the minimum weekly peak is near zero.
LOW_VARIATION_RATIO = 10  # A cycle whose range is this many times smaller than any in training is flat.
MIN_TREND_CORRELATION = 0.7  # With time.
EXTREME_RANGE_FRACTION = 0.04  # At each end of the range, where calms, nights and rated power hold a constant value.
MIN_COVERAGE_FRACTION = 0.5  # Of the rows before an origin.
SPANS_PER_WEEK = 7


@dataclass(frozen=True, kw_only=True)
class ValueRange:
    """The range and variation of one column in training."""

    low: float
    high: float
    has_trend: bool
    min_weekly_peak: float
    """The smallest nonzero weekly maximum of the absolute value."""
    min_cycle_range: float = 0.0
    """The smallest difference between the maximum and the minimum of a cycle."""
    max_zero_run_length: int = 0
    """The longest run of rows near zero, as in a calm or a shutdown."""

    @property
    def excludes_zero(self) -> bool:
        """Whether the minimum exceeds a tenth of the maximum."""
        return self.low > 0.1 * self.high

    @property
    def near_zero_threshold(self) -> float:
        """The magnitude below which a value counts as near zero."""
        return self.min_weekly_peak / LOW_MAGNITUDE_RATIO

    def is_out_of_range(self, values: np.ndarray, range_multiple: float) -> np.ndarray:
        """Return a mask of the `values` that lie more than `range_multiple` widths outside the range."""
        margin = range_multiple * (self.high - self.low)
        if self.has_trend:
            margin = max(margin, MAX_TREND_MULTIPLE * max(abs(self.low), abs(self.high)))
        return (values < self.low - margin) | (values > self.high + margin)

    def is_too_small(self, values: np.ndarray, span: int) -> bool:
        """Return whether all `values` are near zero. See `detect_small_windows`."""
        return bool(self.detect_small_windows(values, np.array(len(values) - 1), len(values), span))

    def detect_small_windows(self, values: np.ndarray, last_rows: np.ndarray, width: int, span: int) -> np.ndarray:
        """Return a mask of the windows of `width` rows up to `last_rows` in which all `values` are near zero.

        Megawatts are so for a model trained on kilowatts. A column that reaches zero in training needs at least three
        spans of such values.
        """
        magnitudes = np.abs(values)
        is_small = count_in_windows(magnitudes >= self.near_zero_threshold, last_rows, width) == 0
        if not is_small.any():
            return is_small
        has_enough = count_in_windows(~np.isnan(values), last_rows, width) >= (1 if self.excludes_zero else 3 * span)
        return is_small & has_enough & (count_in_windows(magnitudes > 0, last_rows, width) > 0)

    def is_extreme(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the `values` that are zero or at either end of the range."""
        margin = EXTREME_RANGE_FRACTION * (self.high - self.low)
        return (values <= self.low + margin) | (values >= self.high - margin) | (values == 0)

    def find_dead_rows(self, values: np.ndarray, span: int) -> np.ndarray:
        """Return a mask of the rows at which a sensor outputs only noise: near zero, or flat for a cycle."""
        is_dead = np.zeros(len(values), bool)
        valid_rows = np.flatnonzero(~np.isnan(values))
        if not len(valid_rows):
            return is_dead
        values = values[valid_rows]
        is_near_zero = np.abs(values) < self.near_zero_threshold
        _, run_lengths = compute_run_positions(is_near_zero)
        ends_flat_cycle = _compute_cycle_ranges(values, span) < self.min_cycle_range / LOW_VARIATION_RATIO
        is_in_flat_cycle = np.convolve(ends_flat_cycle, np.ones(span))[span - 1 :] > 0
        is_flat = is_in_flat_cycle & ~self.is_extreme(values)
        is_dead[valid_rows] = is_flat | (is_near_zero & (run_lengths >= self._get_min_dead_run_length(span)))
        return is_dead

    def count_dead_rows(self, values: np.ndarray, origins: np.ndarray, span: int) -> np.ndarray:
        """Return the rows since the last working value at each origin, by the rules of `find_dead_rows`, causally.

        It is 0 if the origin is not dead, or if no earlier value is working.
        """
        valid_rows = np.flatnonzero(~np.isnan(values))
        indices = valid_rows.searchsorted(origins, "right") - 1
        has_value = ~np.isnan(values[origins])
        if not has_value.any():
            return np.zeros(len(origins), int)
        values = values[valid_rows]
        is_near_zero = np.abs(values) < self.near_zero_threshold
        zero_lengths = (compute_run_positions(is_near_zero)[0] * is_near_zero)[indices]
        dead_lengths = np.where(zero_lengths >= self._get_min_dead_run_length(span), zero_lengths, 0)
        flat_threshold = self.min_cycle_range / LOW_VARIATION_RATIO
        may_be_flat = np.abs(values[indices] - values[(indices - span // 2).clip(0)]) < flat_threshold
        if may_be_flat.any():
            ends_flat_cycle = _compute_cycle_ranges(values, span) < flat_threshold
            flat_lengths = compute_run_positions(ends_flat_cycle)[0][indices] + span - 1
            is_flat = ends_flat_cycle[indices] & ~self.is_extreme(values[indices])
            dead_lengths = np.maximum(dead_lengths, flat_lengths * is_flat)
        working_indices = indices - dead_lengths
        return np.where(has_value & (working_indices >= 0), origins - valid_rows[working_indices.clip(0)], 0)

    def _get_min_dead_run_length(self, span: int) -> int:
        return max(3, span // 8) if self.excludes_zero else max(3 * span, 2 * self.max_zero_run_length)

    def format_units_warning(self, name: str, value: float) -> str:
        """Return the warning for a `value` of the column `name` that does not fit this range."""
        return f"{name} reads {value:.4g} but was {self.low:.4g} to {self.high:.4g} in training: check its units"


@dataclass(frozen=True, kw_only=True)
class TrainingStats:
    """The limits of valid inputs."""

    ranges: dict[str, ValueRange]
    min_coverage: list[float]
    """The minimum fraction of measured rows before an origin, for each of `list_lookback_widths`."""
    max_run_lengths: list[int]
    """The maximum rows for which the target may be constant: inside its range, and at an extreme of it."""
    reliable_columns: list[str]
    """The past covariates that are rarely missing."""
    min_history_fractions: dict[str, float] = field(default_factory=dict)
    """By column, the minimum fraction of the last `count_history_rows` rows that must have a value."""
    unmeasured_hours: list[int] = field(default_factory=list)
    """The hours of the week that had no label."""

    def detect_sparse_history(self, spec: FeatureSpec, target: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return a mask, shape (lookback widths, origins), of the windows with too few measured rows."""
        return _compute_lookback_coverage(spec, target, origins) < np.array(self.min_coverage)[:, None]

    def has_enough_history(self, spec: FeatureSpec, target: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return a mask of the `origins` at which `target` has a value, and about as much history as in training."""
        coverage = _compute_coverage(target, origins, np.array(count_history_rows(spec)))
        is_sparse = self.detect_sparse_history(spec, target, origins).any(axis=0)
        return ~np.isnan(target[origins]) & ~is_sparse & (coverage >= self.min_history_fractions[spec.target])

    def get_max_run_lengths(self, name: str, values: np.ndarray) -> np.ndarray:
        """Return the maximum number of rows for which the target `name` may stay at each of `values`."""
        interior_limit, extreme_limit = self.max_run_lengths
        return np.where(self.ranges[name].is_extreme(values), extreme_limit, interior_limit)

    def format_range_warnings(self, spec: FeatureSpec, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return, for each row at horizon 0, a warning for a covariate outside its training range, or else ""."""
        warnings = np.full(len(inputs[spec.target]), "", object)
        for name, value_range in self.ranges.items():
            if name == spec.target:
                continue
            values = inputs[name]
            is_invalid = value_range.is_out_of_range(values, MAX_RANGE_MULTIPLE)
            if value_range.is_too_small(values, spec.trailing_steps):
                is_invalid |= ~np.isnan(values)
            warnings[is_invalid] = [value_range.format_units_warning(name, value) for value in values[is_invalid]]
        return warnings


def fit_training_stats(spec: FeatureSpec, cleaner: Cleaner, data: Dataset) -> TrainingStats:
    """Fit the limits of valid inputs on the training `data`."""
    inputs = wrap_circular_target(spec, data.inputs)
    target = inputs[spec.target]
    measured_rows = np.flatnonzero(~np.isnan(target))
    # The last rows are omitted, so that a fault at the end of the file does not widen the limits.
    stop = measured_rows[-1 - min(2 * spec.trailing_steps, len(measured_rows) // 10)] + 1
    numeric_columns = [covariate.column for covariate in spec.covariates if covariate.form == "value"]
    columns = {name: inputs[name][:stop] for name in (spec.target, *numeric_columns)}
    ranges = {
        name: _fit_range(values, spec.trailing_steps)
        for name, values in columns.items()
        if name == spec.target or np.fmax.reduce(values) > np.fmin.reduce(values)
    }
    origins = measured_rows[measured_rows < stop]
    warm_up_count = min(SPANS_PER_WEEK * spec.trailing_steps, len(origins) // 8)
    coverage = _compute_lookback_coverage(spec, target, origins[warm_up_count:])
    min_coverage = np.minimum(MIN_COVERAGE_FRACTION, np.quantile(coverage, 0.02, axis=1, method="lower"))
    past_columns = dict.fromkeys(covariate.column for covariate in spec.covariates if not covariate.known)
    history_width = count_history_rows(spec)
    return TrainingStats(
        ranges=ranges,
        min_coverage=min_coverage.tolist(),
        max_run_lengths=_fit_max_run_lengths(columns[spec.target], ranges[spec.target], cleaner, spec.trailing_steps),
        reliable_columns=[name for name in past_columns if np.isnan(inputs[name][origins]).mean() < 0.2],
        min_history_fractions={
            name: _fit_history_fraction(inputs[name], origins, history_width) for name in cleaner.limits
        },
        unmeasured_hours=find_unmeasured_hours(data.labels, data.clock),
    )


def wrap_circular_target(spec: FeatureSpec, inputs: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    """Return `inputs` with an unwrapped direction target mapped back to 0..360, so that its range is bounded."""
    return {**inputs, spec.target: inputs[spec.target] % 360} if spec.circular else inputs


def count_history_rows(spec: FeatureSpec) -> int:
    """Return the number of rows before an origin that carry most of the weight in its features."""
    return (
        spec.profile_cycle_count // 2 * spec.trailing_steps if spec.seasonal else max(spec.window, spec.trailing_steps)
    )


def list_lookback_widths(spec: FeatureSpec) -> list[int]:
    """Return the row counts of the lag window, the last cycle and the profile's week, which the features depend on."""
    window = max(spec.window, 1)
    profile_width = SPANS_PER_WEEK * spec.trailing_steps if spec.seasonal else spec.trailing_steps
    return [window, max(window, spec.trailing_steps), max(window, profile_width)]


def _fit_history_fraction(values: np.ndarray, origins: np.ndarray, width: int) -> float:
    """Return half the coverage of the latest training origins. On real load and solar data that adds <10% error."""
    latest_origins = origins[-1 - len(origins) // 5 :]
    return MIN_COVERAGE_FRACTION * float(np.median(_compute_coverage(values, latest_origins, np.array(width))))


def _compute_lookback_coverage(spec: FeatureSpec, target: np.ndarray, origins: np.ndarray) -> np.ndarray:
    return _compute_coverage(target, origins, np.array(list_lookback_widths(spec))[:, None])


def _compute_coverage(values: np.ndarray, origins: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Return the fraction of non-missing `values` in the `widths` rows up to each origin."""
    return count_in_windows(~np.isnan(values), origins, widths) / widths


def _fit_range(values: np.ndarray, span: int) -> ValueRange:
    values = values[~np.isnan(values)]
    low, high = float(values.min()), float(values.max())
    has_trend = low < high and abs(np.corrcoef(np.arange(len(values)), values)[0, 1]) > MIN_TREND_CORRELATION
    week_count = max(1, len(values) // (SPANS_PER_WEEK * span))
    weekly_peaks = np.array([np.abs(week).max() for week in np.array_split(values, week_count)])
    min_weekly_peak = float(weekly_peaks[weekly_peaks > 0].min(initial=weekly_peaks.max()))
    cycle_ranges = _compute_cycle_ranges(values, span)[span - 1 :]
    is_near_zero = np.abs(values) < min_weekly_peak / LOW_MAGNITUDE_RATIO
    _, run_lengths = compute_run_positions(is_near_zero)
    return ValueRange(
        low=low,
        high=high,
        has_trend=bool(has_trend),
        min_weekly_peak=min_weekly_peak,
        min_cycle_range=float(cycle_ranges.min()) if len(cycle_ranges) else 0.0,
        max_zero_run_length=int(run_lengths[is_near_zero].max(initial=0)),
    )


def _compute_cycle_ranges(values: np.ndarray, span: int) -> np.ndarray:
    """Return the maximum minus the minimum of the `span` values up to each row. NaN for the first `span - 1` rows."""
    windows = pd.Series(values).rolling(span)
    return (windows.max() - windows.min()).to_numpy()


def _fit_max_run_lengths(target: np.ndarray, value_range: ValueRange, cleaner: Cleaner, span: int) -> list[int]:
    run_starts = np.flatnonzero(np.append(True, target[1:] != target[:-1]))
    if len(run_starts) == 1:
        return [np.iinfo(np.int32).max] * 2  # A constant series is never frozen.
    run_lengths = np.diff(run_starts, append=len(target))
    run_lengths[-1] = 1  # The last run may be the start of a fault.
    is_extreme = value_range.is_extreme(target[run_starts])
    longest_interior_run = int(run_lengths[~is_extreme].max(initial=1)) + cleaner.smoothing_steps
    longest_extreme_run = int(run_lengths[is_extreme].max(initial=1)) + cleaner.smoothing_steps
    interior_limit = 2 * max(longest_interior_run, cleaner.max_fill_steps)
    if longest_extreme_run > cleaner.max_fill_steps + 1:
        return [interior_limit, max(3 * longest_extreme_run, 2 * span)]
    return [interior_limit, max(interior_limit, span // 2)]
