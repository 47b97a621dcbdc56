"""Checks on the target and the covariates at an array of origins, and the naive forecast that replaces an invalid one.

The result at an origin depends only on the `lookback_rows` rows up to it, and on the future covariates of its forecast.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from swarmcast.data import Cleaner, Fault, Series
from swarmcast.data.clean.faults import compute_run_positions
from swarmcast.features.holiday_effects import has_holiday_calendar
from swarmcast.features.signal import Signal, compute_row_median, fill_nan
from swarmcast.features.spec import FeatureSpec
from swarmcast.forecasting.input_validation.fallbacks import FallbackAction, InputIssue, compute_actions
from swarmcast.forecasting.input_validation.training_stats import (
    MAX_MEDIAN_RANGE_MULTIPLE,
    MAX_RANGE_MULTIPLE,
    SPANS_PER_WEEK,
    TrainingStats,
    count_history_rows,
    list_lookback_widths,
    wrap_circular_target,
)
from swarmcast.forecasting.input_validation.unmeasured import get_hour_of_week
from swarmcast.forecasting.input_validation.windows import count_in_windows, find_last_true_rows

CAPACITY_TOLERANCE = 1.1  # On `capacity`. A plant may exceed its rated power by a few percent.
MIN_PROFILE_CYCLES = 2  # With less history, a seasonal model is replaced by the naive forecast.
MIN_OVER_CAPACITY_COUNT = 3  # Measurements in two weeks. Fewer may be sensor faults.


@dataclass(frozen=True, kw_only=True)
class InputCheck:
    """The rows around some origins, with the limits to check them against.

    An issue's mask broadcasts to (n_origins, n_leads). Its message describes the first origin that it affects.
    """

    spec: FeatureSpec
    cleaner: Cleaner
    stats: TrainingStats
    capacity: float | None
    is_self_checked: bool
    """Whether the self-check recalibrates the model. If so, more issues keep the model's forecast."""
    lookback_rows: int
    series: Series
    """The rows as measured."""
    inputs: Mapping[str, np.ndarray]
    """The same rows after cleaning."""
    excluded_mask: np.ndarray
    """The rows of `series` that the `exclude` column marks."""
    origins: np.ndarray
    leads: np.ndarray
    lead_mask: np.ndarray
    """The leads that are issued at each origin, shape (n_origins, n_leads)."""

    @cached_property
    def cleaned_target(self) -> np.ndarray:
        """The target after cleaning."""
        return wrap_circular_target(self.spec, self.inputs)[self.spec.target]

    @cached_property
    def model_inputs(self) -> Mapping[str, np.ndarray]:
        """`inputs`, without the covariate values far outside their range, which would distort weeks of forecasts."""
        if not self.is_self_checked:
            return self.inputs
        return dict(self.inputs) | {
            name: np.where(
                value_range.is_out_of_range(self.inputs[name], MAX_RANGE_MULTIPLE), np.nan, self.inputs[name]
            )
            for name, value_range in self.stats.ranges.items()
            if name != self.spec.target
        }

    @property
    def measured_target(self) -> np.ndarray:
        """The target as measured."""
        return self.series.columns[self.series.resolve_name(self.spec.target)]

    @cached_property
    def last_rows(self) -> np.ndarray:
        """The last row of each origin's forecast."""
        return self.origins + self.leads[-1 - self.lead_mask[:, ::-1].argmax(axis=1)]

    def find_issues(self, padding_masks: Mapping[str, np.ndarray] = frozendict()) -> list[InputIssue]:
        """Return the target's first issue at each origin, and all issues of the covariates and the forecast times.

        `padding_masks` has, by future covariate, the padded rows after each origin, shape (n_origins, max_lead).
        """
        issues = []
        is_unflagged = np.ones((len(self.origins), 1), bool)
        for message, action, mask in self._find_target_issues():
            if (is_first := is_unflagged & mask).any():
                uses_weather = self.spec.weather and action == FallbackAction.USE_NAIVE
                issues.append(
                    InputIssue(message, FallbackAction.USE_WEATHER_ONLY if uses_weather else action, is_first)
                )
                is_unflagged &= ~is_first
        return [*issues, *self._find_covariate_issues(padding_masks), *self._find_time_issues()]

    def replace_origins(self, origins: np.ndarray) -> InputCheck:
        """Return the check of the same rows at other `origins`, with every lead issued."""
        return replace(self, origins=origins, lead_mask=np.ones((len(origins), len(self.leads)), bool))

    def detect_invalid_origins(self, origins: np.ndarray) -> np.ndarray:
        """Return a mask of the `origins` at which a faulty target or covariate replaces the model's forecast."""
        actions = compute_actions(self.replace_origins(origins).find_issues(), (len(origins), len(self.leads)))
        return actions.max(axis=1) >= FallbackAction.USE_WEATHER_ONLY

    def predict_naive(self, index: int, quantiles: list[float]) -> tuple[np.ndarray, np.ndarray]:
        """Return a naive forecast from `origins[index]`, and normal offsets for the forecast and each quantile."""
        spec = self.spec
        target = self._get_valid_history(index)
        recent_values = target[~np.isnan(target)][-SPANS_PER_WEEK * spec.trailing_steps :]
        median = np.median(recent_values) if len(recent_values) else spec.standardizer.mean
        point = np.full(len(self.leads), median if np.isnan(target[-1]) else target[-1])
        if spec.seasonal and spec.cycle:
            leads = self.leads[:, None]
            cycle_lags = -(-leads // spec.cycle.steps) + np.arange(spec.profile_cycle_count)
            same_phase_values = Signal(target).get_values(len(target) - 1 + leads - spec.cycle.steps * cycle_lags)
            same_phase_values[np.cumsum(~np.isnan(same_phase_values), axis=1) > SPANS_PER_WEEK] = np.nan
            point = fill_nan(compute_row_median(same_phase_values), point)
        std = max(spec.standardizer.std, recent_values.std() if len(recent_values) else 0)
        return point, std * np.array([0, *map(NormalDist().inv_cdf, quantiles)])

    def count_frozen_rows(self) -> np.ndarray:
        """Return the number of rows up to each origin for which the target has been frozen, or 0."""
        return self._frozen_counts

    @cached_property
    def _target_faults(self) -> np.ndarray:
        return self.cleaner.flag_faults(self.series, self.spec.target, non_causal=False)

    @cached_property
    def _frozen_counts(self) -> np.ndarray:
        run_lengths = compute_run_positions(self.measured_target)[0][self.origins].clip(max=self.lookback_rows)
        is_frozen = run_lengths > self.stats.get_max_run_lengths(self.spec.target, self.measured_target[self.origins])
        return np.where(is_frozen | (self._target_faults[self.origins] == Fault.FROZEN), run_lengths, 0)

    @cached_property
    def _dead_counts(self) -> np.ndarray:
        """The number of rows up to each origin that are only noise. If all are, the units differ, and it is 0."""
        value_range = self.stats.ranges[self.spec.target]
        counts = value_range.count_dead_rows(self.cleaned_target, self.origins, self.spec.trailing_steps)
        return np.where(counts < self.lookback_rows, counts, 0)

    @cached_property
    def _unusable_mask(self) -> np.ndarray:
        """The rows that are excluded, or that cleaning has filled with an excluded value."""
        source_rows = find_last_true_rows(~np.isnan(self.measured_target), np.arange(len(self.series)))
        return self.excluded_mask | self.excluded_mask[source_rows.clip(0)]

    def _get_valid_history(self, index: int) -> np.ndarray:
        """Return the cleaned target up to `origins[index]`, with NaN at frozen, dead and excluded rows."""
        stop = self.origins[index] + 1
        rows = slice(max(stop - self.lookback_rows, 0), stop)
        target = np.where(self._unusable_mask[rows], np.nan, self.cleaned_target[rows])
        target[len(target) - max(self._frozen_counts[index], self._dead_counts[index]) :] = np.nan
        return target

    @property
    def _imputation_action(self) -> FallbackAction:
        """The action if one input is unusable at the origin."""
        return FallbackAction.WIDEN_SLIGHTLY if self.is_self_checked else FallbackAction.WIDEN_TO_NAIVE

    def _select_gap_actions(self) -> np.ndarray:
        """Return the action at each origin for a target that is missing there, or sparse before it.

        On real gaps, the model has a lower MAE than the naive forecast if it has a last value or a daily profile.
        """
        spec = self.spec
        origins = self.origins
        if not self.is_self_checked:
            return np.full(len(origins), FallbackAction.USE_NAIVE)
        valid_counts, is_short = self._count_history_values(spec.target)
        has_last_value = ~np.isnan(self.cleaned_target[origins])
        if not spec.seasonal:
            return np.where(has_last_value, FallbackAction.WIDEN_SLIGHTLY, FallbackAction.USE_NAIVE)
        lacks_profile = valid_counts < MIN_PROFILE_CYCLES * spec.trailing_steps
        # The interval of a horizon under one cycle is calibrated on forecasts that rely on the last value.
        is_short_horizon = spec.max_lead < spec.trailing_steps
        outage_action = FallbackAction.WIDEN_TO_NAIVE if is_short_horizon else FallbackAction.WIDEN_STRONGLY
        return np.select(
            [lacks_profile, ~has_last_value, is_short],
            [
                FallbackAction.USE_NAIVE,
                FallbackAction.USE_NAIVE if spec.weather else outage_action,
                FallbackAction.WIDEN_STRONGLY,
            ],
            FallbackAction.WIDEN_SLIGHTLY,
        )

    def _find_target_issues(self) -> Iterator[InputIssue]:
        """Yield the target's issues in order of priority."""
        spec = self.spec
        name = spec.target
        origins = self.origins
        target = self.cleaned_target
        last_values = self.measured_target[origins]
        value_range = self.stats.ranges[name]
        is_imputable = ~np.isnan(target[origins])
        is_missing = np.isnan(last_values)
        for index, mask in _find_first(is_missing & is_imputable):
            yield InputIssue(self.format_outage_message(index), FallbackAction.WIDEN_SLIGHTLY, mask)
        gap_actions = self._select_gap_actions()
        for action, index, mask in _group_by_action(is_missing & ~is_imputable, gap_actions):
            yield InputIssue(self.format_outage_message(index), action, mask)
        for index, mask in _find_first(self._frozen_counts > 0):
            message = f"{name} has been frozen at {last_values[index]:.6g} for {self._frozen_counts[index]} steps"
            yield InputIssue(message, FallbackAction.USE_NAIVE, mask)
        outlier_rows = find_last_true_rows(value_range.is_out_of_range(target, MAX_RANGE_MULTIPLE), origins)
        for index, mask in _find_first(outlier_rows > np.maximum(origins - spec.trailing_steps, -1)):
            message = value_range.format_units_warning(name, target[outlier_rows[index]])
            yield InputIssue(message, FallbackAction.USE_NAIVE, mask)
        for index, mask in _find_first(self._detect_small_weeks(name, target, origins)):
            yield InputIssue(value_range.format_units_warning(name, last_values[index]), FallbackAction.USE_NAIVE, mask)
        for index, mask in _find_first(self._dead_counts > 0):
            message = f"{name} has stayed near {last_values[index]:.4g} for {self._dead_counts[index]} steps"
            yield InputIssue(f"{message}: check its sensor and units", FallbackAction.USE_NAIVE, mask)
        faults = self._target_faults[origins]
        sparse_masks = self.stats.detect_sparse_history(spec, target, origins)
        for width, is_sparse in zip(list_lookback_widths(spec), sparse_masks, strict=True):
            for action, index, mask in _group_by_action(is_sparse, gap_actions):
                valid_count = count_in_windows(~np.isnan(target), origins[index], width)
                message = f"{name} has valid values for only {valid_count} of the last {width} steps"
                yield InputIssue(message, action, mask)
        fault_actions = np.where(is_imputable, self._imputation_action, FallbackAction.USE_NAIVE)
        for action, index, mask in _group_by_action(faults > 0, fault_actions):
            fault_name = Fault(faults[index]).name.lower().replace("_", " ")
            message = f"the last value of {name} ({last_values[index]:.6g}) looks faulty ({fault_name})"
            yield InputIssue(f"{message} and was not used", action, mask)
        yield from self._find_short_history_issues(name, FallbackAction.WIDEN_STRONGLY)
        yield from self._find_capacity_issues()

    def format_outage_message(self, index: int) -> str:
        """Return the warning for `origins[index]`, at which the target has no measurement."""
        origin = self.origins[index]
        last_row = find_last_true_rows(~np.isnan(self.measured_target), origin)
        duration = f"since {self.series.clock.format_iso([last_row])[0]}" if last_row >= 0 else "for a long time"
        return f"{self.spec.target} has not been measured {duration}"

    def _detect_small_weeks(self, name: str, values: np.ndarray, last_rows: np.ndarray) -> np.ndarray:
        span = self.spec.trailing_steps
        return self.stats.ranges[name].detect_small_windows(values, last_rows, SPANS_PER_WEEK * span, span)

    def _find_capacity_issues(self) -> Iterator[InputIssue]:
        if not self.capacity:
            return
        is_above = (self.measured_target > CAPACITY_TOLERANCE * self.capacity) & (self._target_faults != Fault.SPIKE)
        counts = count_in_windows(is_above, self.origins, 2 * SPANS_PER_WEEK * self.spec.trailing_steps)
        for index, mask in _find_first(counts >= MIN_OVER_CAPACITY_COUNT):
            value = self.measured_target[find_last_true_rows(is_above, self.origins[index])]
            message = (
                f"{self.spec.target} has recently read {value:.4g}, but forecasts are capped at {self.capacity:g}: "
                "fit again with a higher `capacity`"
            )
            yield InputIssue(message, FallbackAction.WARN_ONLY, mask)

    def _count_history_values(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the number of recent values of the column `name` at each origin, and a mask of too few."""
        width = count_history_rows(self.spec)
        valid_counts = count_in_windows(~np.isnan(self.inputs[name]), self.origins, width)
        return valid_counts, valid_counts < self.stats.min_history_fractions[name] * width

    def _find_short_history_issues(
        self, name: str, action: FallbackAction, is_applicable: np.ndarray | bool = True
    ) -> Iterator[InputIssue]:
        valid_counts, is_short = self._count_history_values(name)
        for index, mask in _find_first(is_short & is_applicable):
            width = count_history_rows(self.spec)
            message = f"{name} has values for only {valid_counts[index]} of the last {width} steps, too little history"
            yield InputIssue(message, action, mask)

    def _find_covariate_issues(self, padding_masks: Mapping[str, np.ndarray]) -> Iterator[InputIssue]:
        origins = self.origins
        is_future_by_column = {
            covariate.column: covariate.known for covariate in self.spec.covariates if covariate.form != "holiday"
        }
        gap_lengths = self.leads[self.lead_mask.argmax(axis=1)] - 1
        has_target_history = ~self._count_history_values(self.spec.target)[1]
        for name, is_future in is_future_by_column.items():
            is_missing = np.isnan(self.inputs[name])
            if is_future:
                for _, mask in _find_first(count_in_windows(is_missing, origins + gap_lengths, gap_lengths) > 0):
                    message = f"{name} is missing between the origin and the forecast"
                    yield InputIssue(message, FallbackAction.WIDEN_STRONGLY, mask)
            is_unavailable = is_missing[origins] & (name in self.stats.reliable_columns)
            for _, mask in _find_first(is_unavailable):
                yield InputIssue(f"{name} is missing or frozen at the origin", self._imputation_action, mask)
            # Without its history, a future covariate's effect is not fitted, which can multiply the error arbitrarily.
            yield from self._find_short_history_issues(
                name, FallbackAction.WIDEN_TO_NAIVE, has_target_history & ~is_unavailable
            )
            if name in self.stats.ranges:
                yield from self._find_covariate_range_issues(name, is_future, padding_masks.get(name))

    def _find_covariate_range_issues(
        self, name: str, is_future: bool, is_padded: np.ndarray | None
    ) -> Iterator[InputIssue]:
        """Check the values of the forecast period if `is_future`, or else those of the last cycle."""
        span = self.spec.trailing_steps
        value_range = self.stats.ranges[name]
        values = self.inputs[name]
        last_rows = self.last_rows if is_future else self.origins
        widths = last_rows - self.origins if is_future else np.full(len(last_rows), span)
        if is_padded is not None:  # Padding is replaced by earlier values, so those are checked.
            last_rows = np.where(is_padded.any(axis=1), self.origins + is_padded.argmax(axis=1), last_rows)
        outlier_rows = find_last_true_rows(value_range.is_out_of_range(values, MAX_RANGE_MULTIPLE), last_rows)
        has_outlier = outlier_rows > np.maximum(last_rows - widths, -1)
        for index, mask in _find_first(has_outlier):
            message = value_range.format_units_warning(name, values[outlier_rows[index]])
            yield InputIssue(message, FallbackAction.USE_NAIVE, mask)
        valid_counts = count_in_windows(~np.isnan(values), last_rows, widths)
        shifted_counts = count_in_windows(
            value_range.is_out_of_range(values, MAX_MEDIAN_RANGE_MULTIPLE), last_rows, widths
        )
        is_shifted = (2 * shifted_counts > valid_counts) | self._detect_small_weeks(name, values, last_rows)
        for index, mask in _find_first(is_shifted & (valid_counts > 0) & ~has_outlier):
            median = np.nanmedian(values[: last_rows[index] + 1][-widths[index] :])
            yield InputIssue(value_range.format_units_warning(name, median), FallbackAction.USE_NAIVE, mask)

    def _find_time_issues(self) -> Iterator[InputIssue]:
        """Yield the issues of the forecast times: hours without training data, and years without holidays."""
        rows = np.arange(self.origins[0] + 1, self.origins[-1] + self.leads[-1] + 1)
        local_seconds = self.series.clock.get_local_seconds(rows)
        row_masks = {
            f"{self.spec.target} was never measured at this time in training": np.isin(
                get_hour_of_week(local_seconds), self.stats.unmeasured_hours
            ),
            "the holidays of this year are not known: upgrade the holidays package": ~has_holiday_calendar(
                self.spec.covariates, local_seconds
            ),
        }
        for message, row_mask in row_masks.items():
            if row_mask.any():
                mask = row_mask[self.origins[:, None] + self.leads - rows[0]]
                yield InputIssue(message, FallbackAction.WIDEN_STRONGLY, mask)


def _find_first(origin_mask: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the first index in `origin_mask`, and the mask with shape (n_origins, 1), unless it selects no origin."""
    if origin_mask.any():
        yield int(origin_mask.argmax()), origin_mask[:, None]


def _group_by_action(origin_mask: np.ndarray, actions: np.ndarray) -> Iterator[tuple[FallbackAction, int, np.ndarray]]:
    """Yield each action of the origins in `origin_mask`, with the result of `_find_first` for those that have it."""
    for action in sorted(set(actions[origin_mask].tolist())):
        for index, mask in _find_first(origin_mask & (actions == action)):
            yield FallbackAction(action), index, mask
