"""Checks for weather forecasts that differ from those of training."""

from collections.abc import Iterator

import numpy as np

from swarmcast.data.clock import SECOND_US
from swarmcast.features.calendar import DAY
from swarmcast.features.history import History
from swarmcast.features.weather.conversion import Conversion
from swarmcast.features.weather.revisions import find_feed_changes
from swarmcast.features.weather.sun import DARKNESS_FRACTION
from swarmcast.features.weather.table import WeatherTable
from swarmcast.forecasting.input_validation.fallbacks import FallbackAction, InputIssue
from swarmcast.forecasting.input_validation.training_stats import (
    MAX_MEDIAN_RANGE_MULTIPLE,
    MAX_RANGE_MULTIPLE,
)

STORM_RANGE_MULTIPLE = 0.05  # Above the training range, in its widths. Lower flags more ordinary windy days.
MAX_LEAD_FACTOR = 1.1  # On the longest weather lead in training. Higher accepts older runs without a warning.
MAX_RUN_DELAY_SECONDS = 36 * 3600  # A run gets a warning when its successor is this late.
MIN_CLEAR_SKY_RATIO = 0.005  # Of a day's radiation. The darkest days have several times as much.
MAX_CLEAR_SKY_RATIO = 2.5  # Allows for a solar geometry that was fitted in another season.
MIN_MEAN_CLEAR_SKY = 0.05  # Of `Sun.peak`. Darker days, near the polar night, are not checked.
MAX_NOON_OFFSET_SECONDS = 4800  # Allows for the equation of time, and for clouds at dawn.
MIN_NIGHT_DAYLIGHT_SECONDS = 4500  # Allows for errors of the fitted solar geometry.


def find_weather_issues(
    history: History, rows: np.ndarray, origins: np.ndarray, *, is_self_checked: bool = True
) -> Iterator[InputIssue]:
    """Yield the issues in the weather for each of `rows`, as available at its entry of `origins`.

    Unless `is_self_checked`, the checks that model files before format 4 lacked only warn.
    """
    table = history.weather
    conversion = history.day_profiles.conversion
    if table is None or conversion is None or not len(rows):
        return
    entries = table.find_entries(rows, origins)
    for index, variable in enumerate(table.spec.variables):
        if variable.site == "":  # The site has fewer neighbours than others in its pool, as it had in training.
            continue
        is_missing = np.isnan(table.values[index, entries])
        if is_missing.any() and variable.form not in ("cos", "shear", "clear-sky ratio"):
            action = FallbackAction.WIDEN_STRONGLY if index else FallbackAction.USE_NAIVE
            yield InputIssue(f"{_format_name(table, index)} is missing", action, is_missing)
        if not variable.site and variable.form in ("value", "speed"):
            # The turn of a season takes a secondary variable out of its range, and the self-check follows that.
            max_excess = MAX_RANGE_MULTIPLE if index and is_self_checked else MAX_MEDIAN_RANGE_MULTIPLE
            yield from _find_range_issues(table, conversion, index, entries, origins, max_median_excess=max_excess)
    feed_issues = [
        *_find_neighbour_issues(table, conversion, entries, origins),
        *_find_run_issues(table, entries),
        *_find_radiation_issues(history, rows, origins),
    ]
    for issue in feed_issues:
        yield issue if is_self_checked else issue._replace(action=FallbackAction.WARN_ONLY)
    if table.weather.has_runs:
        leads = table.get_leads(entries)
        is_outdated = leads > MAX_LEAD_FACTOR * conversion.longest_lead
        lead_skill = conversion.lead_skill
        if lead_skill and history.spec.max_lead:
            delays = leads - (rows - origins) - lead_skill.run_interval
            is_outdated |= delays * (history.clock.step_seconds or 0) > MAX_RUN_DELAY_SECONDS
        if is_outdated.any():
            # With a lead skill, the model has already widened the interval to that of the lead.
            action = FallbackAction.WARN_ONLY if lead_skill and is_self_checked else FallbackAction.WIDEN_STRONGLY
            yield InputIssue(f"the newest run in {table.weather.label} is older than in training", action, is_outdated)


def _format_name(table: WeatherTable, index: int) -> str:
    variable = table.spec.variables[index]
    return f"the weather of {variable.site!r}" if variable.site else f"{variable.name} in {table.weather.label}"


def _format_range(table: WeatherTable, conversion: Conversion, index: int) -> str:
    low, high = table.spec.variables[index].standardizer.inverse_transform(conversion.ranges[index])
    return f"{_format_name(table, index)} was {low:.4g} to {high:.4g} in training"


def _compute_range_excess(values: np.ndarray, training_range: np.ndarray) -> np.ndarray:
    """Return how far `values` are outside `training_range`, in its widths, or NaN if it has no width."""
    low, high = training_range
    return np.maximum(low - values, values - high) / (high - low if high > low else np.nan)


def _is_median_above(range_excess: np.ndarray, origins: np.ndarray, threshold: float) -> np.ndarray:
    """Return whether most of the values of `range_excess` from the same origin exceed `threshold`."""
    groups = origins - origins.min()
    votes = np.nan_to_num(np.sign(range_excess - threshold))
    return np.bincount(groups, votes)[groups] > 0


def _find_range_issues(
    table: WeatherTable,
    conversion: Conversion,
    index: int,
    entries: np.ndarray,
    origins: np.ndarray,
    *,
    max_median_excess: float,
) -> Iterator[InputIssue]:
    """Yield the issues of the site's variable `index` being outside its training range."""
    values = table.values[index, entries]
    range_excess = _compute_range_excess(values, conversion.ranges[index])
    if not (range_excess > STORM_RANGE_MULTIPLE).any():
        return
    range_text = _format_range(table, conversion, index)
    is_out_of_range = _is_median_above(range_excess, origins, max_median_excess)
    is_out_of_range |= (range_excess > MAX_RANGE_MULTIPLE) & (index == 0)
    if is_out_of_range.any():
        action = FallbackAction.WIDEN_TO_NAIVE if index else FallbackAction.USE_NAIVE
        yield InputIssue(f"{range_text}: check its units", action, is_out_of_range)
    if index == 0 and table.spec.variables[0].form == "speed":
        is_storm = (range_excess > STORM_RANGE_MULTIPLE) & (values > conversion.ranges[0, 1])
        is_storm &= ~np.isin(origins, origins[is_out_of_range])
        if is_storm.any():
            message = f"a storm, in which turbines may cut out: {range_text}"
            yield InputIssue(message, FallbackAction.INCLUDE_CUT_OUT, is_storm)


def _find_neighbour_issues(
    table: WeatherTable, conversion: Conversion, entries: np.ndarray, origins: np.ndarray
) -> Iterator[InputIssue]:
    """Yield an issue for each neighbour whose primary variable is far outside its training range."""
    for index, variable in enumerate(table.spec.variables):
        if variable.site and variable.form not in ("sin", "cos"):
            range_excess = _compute_range_excess(table.values[index, entries], conversion.ranges[index])
            is_out_of_range = _is_median_above(range_excess, origins, MAX_MEDIAN_RANGE_MULTIPLE)
            is_out_of_range |= range_excess > MAX_RANGE_MULTIPLE
            if is_out_of_range.any():
                message = f"{_format_range(table, conversion, index)}: check its units"
                yield InputIssue(message, FallbackAction.USE_NAIVE, is_out_of_range)


def _find_run_issues(table: WeatherTable, entries: np.ndarray) -> Iterator[InputIssue]:
    """Yield an issue for each change in the feed that affects the runs of `entries`."""
    if not table.weather.has_runs or not (entries >= 0).any():
        return
    runs = np.where(entries >= 0, table.weather.run_indices[entries], -1)
    issues: dict[str, InputIssue] = {}
    for change in find_feed_changes(table, int(runs[runs >= 0].min()), int(runs.max())):
        is_affected = (runs >= change.first_run) & (runs < change.stop_run)
        if is_affected.any():
            index = change.variable_index
            changes_units = change.cause.changes_units
            is_major = index == 0 or table.spec.variables[index].site
            action = FallbackAction.USE_NAIVE if changes_units and is_major else FallbackAction.WIDEN_TO_NAIVE
            message = f"in a recent run, {_format_name(table, index)} {change.cause.description}"
            if message in issues:
                is_affected |= issues[message].row_mask
            issues[message] = InputIssue(message, action, is_affected)
    yield from issues.values()


def _find_radiation_issues(history: History, rows: np.ndarray, origins: np.ndarray) -> Iterator[InputIssue]:
    """Yield the issues of the radiation against the sun, in the 24 hours around each row that its origin may read."""
    table = history.weather
    step_seconds = history.clock.step_seconds
    if not (table and (sun := table.spec.sun) and step_seconds):
        return
    day_rows = round(DAY / step_seconds)
    last_rows = rows + day_rows // 2
    if table.weather.has_runs:  # Later rows may come from runs that have not arrived. `_find_run_issues` covers them.
        last_rows = origins
    elif history.spec.max_lead:
        last_rows = np.minimum(last_rows, history.get_last_known_rows(rows, origins))
    span = np.arange(last_rows.min() + 1 - day_rows, last_rows.max() + 1)
    radiation = table.spec.variables[0].standardizer.inverse_transform(table.values[0, table.find_entries(span, span)])
    seconds = history.clock.get_instants(span) // SECOND_US

    def sum_by_day(values: np.ndarray) -> np.ndarray:
        sums = np.append(0, np.cumsum(values))
        return sums[last_rows + 1 - span[0]] - sums[last_rows + 1 - span[0] - day_rows]

    is_complete = sum_by_day(np.isnan(radiation)) == 0
    radiation = np.nan_to_num(radiation.astype(float)) / sun.peak
    clear_sky = sun.compute_clear_sky(seconds)
    clear_sky_sums = sum_by_day(clear_sky)
    is_complete &= clear_sky_sums > MIN_MEAN_CLEAR_SKY * day_rows
    radiation_sums = sum_by_day(radiation)
    name = _format_name(table, 0)
    is_too_low = is_complete & (radiation_sums < MIN_CLEAR_SKY_RATIO * clear_sky_sums)
    is_too_high = is_complete & (radiation_sums > MAX_CLEAR_SKY_RATIO * clear_sky_sums)
    if (has_other_units := is_too_low | is_too_high).any():
        message = f"{name} is far from its clear-sky value: check its units"
        yield InputIssue(message, FallbackAction.USE_NAIVE, has_other_units)
    # A dark morning also moves the middle of the daylight hours, but only a time shift puts daylight into the night.
    is_daylight = radiation > DARKNESS_FRACTION
    phases = np.exp(2j * np.pi * (seconds - sun.noon) / DAY)
    noon_offsets = np.angle(sum_by_day(phases * is_daylight)) * DAY / (2 * np.pi)
    is_shifted = is_complete & ~has_other_units & (np.abs(noon_offsets) > MAX_NOON_OFFSET_SECONDS + step_seconds / 2)
    is_shifted &= sum_by_day(is_daylight & (clear_sky == 0)) * step_seconds >= MIN_NIGHT_DAYLIGHT_SECONDS
    if is_shifted.any():
        yield InputIssue(f"{name} does not follow the sun: check its time zone", FallbackAction.USE_NAIVE, is_shifted)
