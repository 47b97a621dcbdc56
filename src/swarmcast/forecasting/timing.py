"""The origin and the rows of a live forecast, given the last measurement and the issue time."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from swarmcast.data import Clock, Layout, Series
from swarmcast.data.clock import DAY_US, SECOND_US, find_zone, to_instants, to_local_times
from swarmcast.data.weather_forecasts import Weather
from swarmcast.errors import InputError
from swarmcast.features.calendar import DAY
from swarmcast.features.schedule import Schedule, parse_issue_time
from swarmcast.forecasting.preprocessor import ForecastSpec


@dataclass(frozen=True)
class ForecastTiming:
    """The row indices that define one forecast."""

    issue_row: int
    """The last row that is complete at the issue time. Weather runs that arrive later are not read."""
    origin: int
    rows: np.ndarray
    """The rows to forecast."""
    notes: list[str] = field(default_factory=list)


def find_issue_row(series: Series, at: object) -> int:
    """Return the last row that is complete at `at`: a timestamp, or "now" for the system clock."""
    clock = series.clock
    if not clock.has_timestamps:
        return clock.find_row(str(at))
    return int(series.layout.find_complete_rows(clock, parse_issue_tick(clock, at))[0])


def parse_issue_tick(clock: Clock, at: object) -> np.ndarray:
    """Return a one-element array with the tick of `at`: a timestamp, or "now" for the system clock."""
    if str(at).strip().lower() == "now":
        at = pd.Timestamp.now(find_zone(clock.zone) if clock.zone else None)
    return clock.parse_tick(str(at))


def assign_runs_to_origins(weather: Weather, layout: Layout, issue_time: str | None) -> Weather:
    """Return `weather` with each run visible from the first origin whose forecast is issued after its arrival.

    A forecast is issued when its origin's row is complete or, with a daily `issue_time`, at that time.
    """
    if not (weather.has_runs and layout.infers_intervals):
        return weather
    clock = replace(layout.clock, first_step=0)
    arrival_ticks = weather.arrival_ticks
    origins = layout.find_complete_rows(clock, arrival_ticks - 1) + 1
    if issue_time and clock.step <= DAY_US:
        issue_offset = parse_issue_time(issue_time) * SECOND_US
        local_times = arrival_ticks if clock.follows_local_time else to_local_times(arrival_ticks, clock.zone)
        next_issues = to_instants(local_times + (issue_offset - local_times) % DAY_US, clock.zone)
        # In the repeated hour at the end of daylight saving time, the first issue time may precede the arrival.
        next_issues = np.maximum(clock.to_ticks(next_issues), arrival_ticks)
        origins = np.minimum(origins, layout.find_complete_rows(clock, next_issues))
    sites = {name: assign_runs_to_origins(site, layout, issue_time) for name, site in weather.sites.items()}
    return replace(weather, available_steps=origins, arrival_origins=origins, sites=sites)


def find_issue_origin(series: Series, row: int, issue_time: str) -> int:
    """Return the origin nearest to `row` among those of the daily forecasts issued at `issue_time`."""
    clock = series.clock
    step_seconds = int(clock.step_seconds or 0)
    if step_seconds >= DAY:
        return row
    starts_interval = series.layout.starts_interval
    origin_seconds = parse_issue_time(issue_time) - (step_seconds if starts_interval else 0)
    schedule = Schedule(origin_seconds, starts_interval, False)
    origin, _ = schedule.find_issue_rows(clock, row, schedule.find_nearest_issue_day(clock, row))
    return origin


def align_to_issue_time(spec: ForecastSpec, series: Series, issue_row: int, issue_time: str) -> ForecastTiming:
    """Return the timing of the daily forecast nearest to `issue_row`.

    If the horizon of that forecast has already ended, the origin is `issue_row` itself.
    """
    origin = find_issue_origin(series, issue_row, issue_time)
    if origin + spec.features.max_lead <= issue_row:
        origin = issue_row
    notes = []
    if origin < issue_row:
        notes.append(f"This is the forecast for the issue time {issue_time}, which uses no later data.")
    return ForecastTiming(min(issue_row, origin), origin, origin + spec.leads, notes)


def plan_timing(spec: ForecastSpec, clock: Clock, last_measured_row: int, issue_row: int | None) -> ForecastTiming:
    """Return the timing of a forecast issued at `issue_row` or, if that is None, at `last_measured_row`.

    `last_measured_row` must not be after `issue_row`.
    """
    reference_row = last_measured_row if issue_row is None else issue_row
    schedule = spec.features.schedule
    if schedule is None:
        return ForecastTiming(reference_row, reference_row, reference_row + spec.leads)
    # A call shortly after midnight still returns the previous evening's forecast.
    issue_day = schedule.find_nearest_issue_day(clock, reference_row)
    if issue_row is not None:
        # A row labelled by its interval's start is complete one step later, which may be on the next day.
        issue_day = min(issue_day, int(clock.get_local_seconds(issue_row + schedule.labels_interval_start) // DAY))
    scheduled_origin, rows = schedule.find_issue_rows(clock, reference_row, issue_day)
    if not len(rows):
        raise InputError("The next day has no row at the model's step. Fit it again with `horizon`.")
    latest_origin = int(rows[0]) - 1
    origin = min(max(last_measured_row, int(rows[-1]) - spec.features.max_lead), latest_origin)
    if issue_row is not None:
        return ForecastTiming(min(issue_row, latest_origin), origin, rows)
    date = np.datetime64(issue_day + 1, "D")
    note = f"This is the schedule for {date}, inferred from the last measurement. For another day, set `at`."
    return ForecastTiming(max(scheduled_origin, last_measured_row), origin, rows, [note])
