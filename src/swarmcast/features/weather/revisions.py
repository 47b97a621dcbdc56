"""Detection of a change in the weather feed, from the revision between a run and the earlier runs on shared times."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from swarmcast.features.weather.table import WeatherTable, get_steps_per_hour

COMPARED_HOURS = 48  # The leads of each run that are compared. Fewer give more false alarms.
MIN_SHARED_HOURS = 12
TYPICAL_RUN_COUNT = 14  # The preceding runs whose median revision is the usual one.
PRIOR_REVISIONS = (0.4, 0.4, 0.4)  # In standard deviations. They decide the median at the start of a file.
MIN_TYPICAL_REVISION = 0.15  # In standard deviations, for a settled period or a feed that repeats its values.
MAX_SHIFT_HOURS = 14
ALERT_DAYS = 4  # The runs after a change that are flagged, until the hindcast has enough residuals.
REVERSAL_DAYS = 10  # A second change within this period is taken to undo the first.
LAGGED_RUN_COUNT = 2  # The runs after a reversal that still have changed runs among their features.
# The thresholds lie just above the largest values in 18 months of real runs for two wind farms.
MIN_REVISION_RATIO = 1.5  # To the usual revision, if a factor or a time shift explains it.
MIN_UNEXPLAINED_RATIO = 5.5  # The same, if nothing does.
MIN_SECONDARY_REVISION = 3.0  # In standard deviations. Cloud cover and humidity can truly change by their range.
MIN_SPEED_FACTOR = 1.6  # Knots are 1.94 times m/s.
MIN_FACTOR = 3.0  # For other variables. Clouds can halve the radiation.
MIN_EXPLAINED_RATIO = 2.8  # Of the revision before and after a factor or an offset is undone.
MIN_SHIFT_EXPLAINED_RATIO = 2.3  # The same, for a time shift.


class Cause(NamedTuple):
    """The likely cause of an unusual revision."""

    kind: Literal["factor", "offset", "shift", "source"]
    description: str

    @property
    def changes_units(self) -> bool:
        """Whether the values are in other units."""
        return self.kind in ("factor", "offset")


class FeedChange(NamedTuple):
    """A change in one variable, and the runs from `first_run` to before `stop_run` that it affects."""

    variable_index: int
    cause: Cause
    first_run: int
    stop_run: int


def find_feed_changes(table: WeatherTable, first_run: int, last_run: int) -> Iterator[FeedChange]:
    """Yield the changes that may affect the runs `first_run` to `last_run`. No run's result depends on later runs."""
    weather = table.weather
    steps_per_day = 86400 / (table.clock.step_seconds or 3600)
    issue_steps = weather.available_steps[: last_run + 1]
    start = issue_steps.searchsorted(issue_steps[first_run] - (ALERT_DAYS + REVERSAL_DAYS) * steps_per_day)
    runs = np.arange(max(start - TYPICAL_RUN_COUNT, 0), last_run + 1)
    steps = issue_steps[runs, None] + np.arange(COMPARED_HOURS) * get_steps_per_hour(table.clock)
    entries = weather.find_entries(steps, runs[:, None])
    entries[weather.run_indices[entries] != runs[:, None]] = -1
    earlier_entries = weather.find_entries(steps, runs[:, None] - 1)
    # After an outage the earlier run is older, and revisions grow like a random walk.
    gap_days = (issue_steps[runs] - issue_steps[np.maximum(runs - 1, 0)]) / steps_per_day
    gap_factors = np.sqrt(np.maximum(2 * gap_days, 1))

    for index, variable in enumerate(table.spec.variables):
        if variable.form not in ("value", "speed") and not (variable.site and variable.form == "clear-sky ratio"):
            continue
        signals = _build_signals(table, index, entries)
        earlier_signals = _build_signals(table, index, earlier_entries)
        revisions = _compute_distance(signals, earlier_signals) / gap_factors
        ratios = revisions / _compute_typical_revisions(revisions)
        is_secondary = index > 0 and not variable.site and variable.form != "speed"
        is_candidate = (ratios > MIN_REVISION_RATIO) & (revisions > is_secondary * MIN_SECONDARY_REVISION)
        causes = {}
        for position in np.flatnonzero(is_candidate & (runs >= start)).tolist():
            pair = signals[:, position], earlier_signals[:, position]
            if cause := _explain_revision(table, index, *pair, ratios[position]):
                causes[int(runs[position])] = cause
        while causes:
            run = min(causes)
            cause = causes.pop(run)
            days = (issue_steps - issue_steps[run]) / steps_per_day
            stop_run = int(days.searchsorted(ALERT_DAYS))
            for later_run in [later_run for later_run in causes if days[later_run] <= REVERSAL_DAYS]:
                # In larger units every revision looks unusual, so only a change of the same kind undoes them.
                if causes.pop(later_run).kind == cause.kind or not cause.changes_units:
                    yield FeedChange(index, cause, later_run, later_run + LAGGED_RUN_COUNT)
                    stop_run = min(stop_run, later_run)
                    break
            yield FeedChange(index, cause, run, stop_run)


def _build_signals(table: WeatherTable, index: int, entries: np.ndarray) -> np.ndarray:
    """Return variable `index` at `entries` in standard deviations from zero, shape (n_signals, *entries.shape).

    A wind speed with a direction is followed by its two components, which reveal a time shift or another site better.
    """
    variables = table.spec.variables
    variable = variables[index]
    values = table.values[index, entries] + variable.standardizer.mean / variable.standardizer.std
    signals = [values]
    for form in ("sin", "cos") if variable.form == "speed" else ():
        matches = [i for i, other in enumerate(variables) if other.form == form and other.site == variable.site]
        if matches:
            direction = variables[matches[0]].standardizer.inverse_transform(table.values[matches[0], entries])
            signals.append(values * direction)
    return np.array(signals, float)


def _compute_distance(signals: np.ndarray, other_signals: np.ndarray) -> np.ndarray:
    """Return the root mean squared difference over the first and last axes, or NaN if too few hours are shared."""
    squares = (signals - other_signals) ** 2
    is_shared = ~np.isnan(squares)
    mean_squares = np.where(is_shared, squares, 0).sum(axis=(0, -1)) / np.maximum(is_shared.sum(axis=(0, -1)), 1)
    return np.where(is_shared[0].sum(axis=-1) >= MIN_SHARED_HOURS, np.sqrt(mean_squares), np.nan)


def _compute_typical_revisions(revisions: np.ndarray) -> np.ndarray:
    """Return, for each run, the median of `PRIOR_REVISIONS` and the `revisions` of the preceding runs."""
    windows = sliding_window_view(np.append(np.full(TYPICAL_RUN_COUNT, np.nan), revisions[:-1]), TYPICAL_RUN_COUNT)
    windows = np.sort(np.hstack([windows, np.tile(PRIOR_REVISIONS, (len(windows), 1))]))
    medians = windows[np.arange(len(windows)), (~np.isnan(windows)).sum(axis=1) // 2]
    return np.maximum(medians, MIN_TYPICAL_REVISION)


def _explain_revision(
    table: WeatherTable, index: int, signals: np.ndarray, earlier_signals: np.ndarray, revision_ratio: float
) -> Cause | None:
    """Return the likely cause of one run's revision, or None if the revision is plausible."""
    variable = table.spec.variables[index]
    is_shared = ~np.isnan(signals[0] - earlier_signals[0])
    values, earlier_values = signals[0, is_shared], earlier_signals[0, is_shared]
    differences = values - earlier_values
    revision = np.sqrt(np.mean(differences**2))
    is_implausible = revision_ratio > MIN_UNEXPLAINED_RATIO
    factor = (np.abs(values).mean() + 1e-9) / (np.abs(earlier_values).mean() + 1e-9)
    factor_residual = np.sqrt(np.mean((values - factor * earlier_values) ** 2))
    min_factor = MIN_SPEED_FACTOR if variable.form == "speed" else MIN_FACTOR
    is_offset = is_implausible and revision > MIN_EXPLAINED_RATIO * differences.std()
    if is_offset and differences.std() < factor_residual / 2:
        offset = differences.mean() * variable.standardizer.std
        return Cause("offset", f"differs by {offset:+.3g} from the earlier runs: check its units")
    # The square root makes the test the same for a factor and for its inverse.
    is_scaled = revision * np.sqrt(factor) > MIN_EXPLAINED_RATIO * factor_residual
    if max(factor, 1 / factor) > min_factor and (is_scaled or max(factor, 1 / factor) > min_factor**2):
        return Cause("factor", f"is {factor:.4g} times that of the earlier runs: check its units")

    padded = np.pad(signals, ((0, 0), (MAX_SHIFT_HOURS, MAX_SHIFT_HOURS)), constant_values=np.nan)
    distances = _compute_distance(sliding_window_view(padded, COMPARED_HOURS, axis=1), earlier_signals[:, None])
    best = int(np.nanargmin(distances))
    if distances[MAX_SHIFT_HOURS] > MIN_SHIFT_EXPLAINED_RATIO * distances[best]:
        hours = (best - MAX_SHIFT_HOURS) * get_steps_per_hour(table.clock) * (table.clock.step_seconds or 3600) / 3600
        return Cause("shift", f"is shifted by {hours:+g} h from the earlier runs: check its time zone")
    return Cause("source", "disagrees with the earlier runs: check its site and source") if is_implausible else None
