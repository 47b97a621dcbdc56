"""Checks that compare the weather of a forecast with the weather before its origin."""

from collections.abc import Iterator

import numpy as np

from swarmcast.features.history import History
from swarmcast.features.weather.table import get_steps_per_hour
from swarmcast.forecasting.input_validation.fallbacks import FallbackAction, InputIssue
from swarmcast.forecasting.input_validation.input_check import InputCheck
from swarmcast.forecasting.input_validation.padding import detect_padding_at_origins
from swarmcast.forecasting.input_validation.training_stats import MIN_COVERAGE_FRACTION, SPANS_PER_WEEK
from swarmcast.forecasting.input_validation.windows import count_in_windows

PADDING_MARGIN_HOURS = 3  # The features of a row read the weather this far to each side.


def find_weather_history_issues(history: History, check: InputCheck) -> Iterator[InputIssue]:
    """Yield the issues at the origins of `check`: weather that lacks the past week, or is padded."""
    table = history.weather
    if table is None:
        return
    label = table.weather.label
    origins = check.origins
    all_rows = np.arange(len(history))
    past_entries = table.find_entries(all_rows, all_rows)
    week_rows = SPANS_PER_WEEK * history.spec.trailing_steps
    is_measured = ~np.isnan(history.target.values)
    covered_counts = count_in_windows(is_measured & (past_entries >= 0), origins, week_rows)
    lacks_week = (covered_counts < MIN_COVERAGE_FRACTION * count_in_windows(is_measured, origins, week_rows))[:, None]
    if lacks_week.any():
        message = f"{label} lacks the past week, so its recent errors are unknown"
        yield InputIssue(message, FallbackAction.WIDEN_SLIGHTLY, lacks_week)
    primary_variable = table.spec.variables[0]
    column = primary_variable.columns[0]
    if column in table.spec.format.flag_columns:
        return
    values = table.weather.columns[column]
    future_rows = origins[:, None] + np.arange(1, check.leads[-1] + 1)
    future_entries = table.find_entries(future_rows, origins[:, None])
    is_checked = (future_entries >= 0) & (future_rows <= check.last_rows[:, None]) & ~lacks_week
    is_padded = detect_padding_at_origins(
        np.where(past_entries >= 0, values[past_entries], np.nan),
        np.where(is_checked, values[future_entries], np.nan),
        origins,
        cycle=history.spec.cycle,
        max_zero_run_length=0,
        lookback_rows=check.lookback_rows,
    )
    if is_padded.any():
        margin = PADDING_MARGIN_HOURS * get_steps_per_hour(history.clock)
        padded_counts = np.pad(is_padded, ((0, 0), (margin + 1, margin))).cumsum(axis=1)
        is_affected = padded_counts[:, check.leads + 2 * margin] > padded_counts[:, check.leads - 1]
        yield InputIssue(f"{primary_variable.name} in {label} looks padded", FallbackAction.USE_NAIVE, is_affected)
