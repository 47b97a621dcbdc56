"""Checks on the age of the last measurement, relative to the file, the system clock or the model's issue time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from swarmcast.data import Clock, Series
from swarmcast.data.clock import SECOND_US, parse_duration
from swarmcast.errors import InputError
from swarmcast.features.calendar import DAY
from swarmcast.features.spec import FeatureSpec
from swarmcast.forecasting.input_validation.fallbacks import FallbackAction, InputIssue
from swarmcast.forecasting.timing import find_issue_origin

# In a historical file, blank target rows that extend further than this beyond the horizon indicate a dead sensor.
MAX_OVERRUN_SECONDS = 2 * DAY


def find_stale_target_issues(spec: FeatureSpec, series: Series, origin: int) -> list[InputIssue]:
    """Return an issue if logging evidently continued after `origin`. Otherwise, later rows count as the future."""
    beyond_horizon = series.slice_rows(origin + spec.max_lead + 1, len(series))
    past_columns = [covariate.column for covariate in spec.covariates if not covariate.known]
    has_later_measurements = any(
        not np.isnan(beyond_horizon.columns[beyond_horizon.resolve_name(name)]).all() for name in past_columns
    )
    is_univariate = not spec.covariates and not series.unused_columns
    has_unexplained_rows = is_univariate and len(beyond_horizon) > 0
    if not (has_later_measurements or has_unexplained_rows or _is_target_dead(spec, series, origin)):
        return []
    last_measured_time, end_time = series.clock.format_iso([origin, len(series) - 1])
    message = f"{spec.target} is stale: it stops at {last_measured_time} but the file runs to {end_time}"
    return [InputIssue(message, FallbackAction.WARN_ONLY)]


def _is_target_dead(spec: FeatureSpec, series: Series, origin: int) -> bool:
    """Return whether sentinel values or the system clock show that rows beyond the horizon are not future weather."""
    clock = series.clock
    name = series.resolve_name(spec.target)
    horizon_end = int(clock.get_instants([origin + spec.max_lead])[0])
    if series.last_sentinel_instants.get(name, horizon_end) > horizon_end:
        return True
    last_logged = series.last_row_instants.get(name, horizon_end)
    if not clock.has_timestamps or last_logged <= horizon_end:
        return False
    overrun_seconds = (last_logged - horizon_end) / SECOND_US
    age_seconds = _compute_age(clock, origin + spec.max_lead).total_seconds()
    return age_seconds > 0 and overrun_seconds > min(age_seconds, MAX_OVERRUN_SECONDS)


def _compute_age(clock: Clock, row: int) -> pd.Timedelta:
    """Return the time from `row` until now. A timestamp without a time zone is in the system's local time."""
    timestamp = clock.get_time_index([row])[0]
    return pd.Timestamp.now(timestamp.tz) - timestamp


def check_age(clock: Clock, row: int, max_age: str) -> None:
    """Raise `InputError` if `row` is older than the duration `max_age`."""
    if not clock.has_timestamps:
        raise InputError("`max_age` needs a time column, and these data have none.")
    if _compute_age(clock, row) > pd.Timedelta(parse_duration(str(max_age), "`max_age`"), "us"):
        timestamp = clock.format_iso([row])[0]
        raise InputError(
            f"The last measurement is from {timestamp}, more than {max_age} ago. Pass newer data, or raise `max_age`."
        )


def find_issue_time_issues(settings: Mapping[str, Any], series: Series, origin: int, has_at: bool) -> list[InputIssue]:
    """Return an issue if `origin` does not match the model's `issue_time`.

    That matters only with a `gap` or with `at`, where any other origin covers unintended times of day.
    """
    issue_time = settings.get("issue_time")
    if not issue_time or (str(settings.get("gap")) == "0" and not has_at):
        return []
    if find_issue_origin(series, origin, issue_time) == origin:
        return []
    origin_time = series.clock.format_iso([origin])[0]
    message = (
        f"the model's issue time is {issue_time}, but this forecast's origin is {origin_time}, "
        "so its times are shifted: set `at` to the issue time, or fit with `day_ahead`"
    )
    return [InputIssue(message, FallbackAction.WARN_ONLY)]
