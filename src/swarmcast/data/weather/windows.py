"""Means and totals over a window that grows with the lead, as GFS and ICON publish radiation and precipitation."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from swarmcast.data.clock import DAY_US, HOUR_US
from swarmcast.data.weather.conventions import ICON_AVERAGE, ICON_SHORTWAVE, NOAA_AVERAGE, NOAA_SHORTWAVE
from swarmcast.data.weather_forecasts import AccumulationWindow

NOAA_PERIOD = 6 * HOUR_US
RUN_INTERVALS = (1, 3 * HOUR_US, 6 * HOUR_US, 12 * HOUR_US)  # 1 microsecond leaves the issue time as it is
MAX_ROWS = 5000  # from which a window is inferred: more is slower
MIN_EVENTS = 8  # plateaus or resets: fewer recognises a shorter file, and more columns by chance
MAX_VIOLATION_RATIO = 0.03  # decreases of the total inside a window, per event
PACKING_ERROR = 2e-4  # of a column's maximum, for GRIB fields whose precision varies between leads


class RunRows(NamedTuple):
    """Valid times and issue times of the rows, sorted by run and then by valid time."""

    valid_times: np.ndarray
    issue_times: np.ndarray

    def take(self, index: np.ndarray | slice) -> RunRows:
        """Return the rows at `index`."""
        return RunRows(self.valid_times[index], self.issue_times[index])


class _WindowHours(NamedTuple):
    """Hours since the window began, for each row and its predecessor. `previous` is 0 at the start of a window."""

    elapsed: np.ndarray
    previous: np.ndarray


def infer_windows(columns: Mapping[str, np.ndarray], rows: RunRows, has_runs: bool) -> dict[str, AccumulationWindow]:
    """Return the window of each column that is a running mean, or a total that resets every 6 hours.

    The values decide, because one name has several conventions: DSWRF is a running mean in GFS, and not in HRRR.
    """
    rows = rows.take(slice(MAX_ROWS))
    candidates = {window: _measure_window_hours(window, rows) for window in _list_candidates(rows, has_runs)}
    windows = {}
    for name, column in columns.items():
        values = column[:MAX_ROWS]
        if window := _infer_total(values, rows, candidates) or _infer_mean(name, values, candidates):
            windows[name] = window
    # Longwave and heat fluxes have no night that would reveal their window, so they take that of the shortwave flux.
    for shortwave_pattern, related_pattern in ((NOAA_SHORTWAVE, NOAA_AVERAGE), (ICON_SHORTWAVE, ICON_AVERAGE)):
        references = [windows.get(name) for name in columns if shortwave_pattern.search(name)]
        if not references and related_pattern is ICON_AVERAGE and has_runs:
            references = [AccumulationWindow(is_mean=True)]
        if (reference := next(filter(None, references), None)) and reference.is_mean:
            inherited = replace(reference, resolution=None)
            windows = {name: inherited for name in columns if related_pattern.search(name)} | windows
    return windows


def compute_interval_means(values: np.ndarray, rows: RunRows, window: AccumulationWindow, step: int) -> np.ndarray:
    """Return the mean, or the amount per hour, of the interval that each row ends. NaN if it is over 1.5 `step`."""
    elapsed, previous = _measure_window_hours(window, rows)
    totals = values * elapsed if window.is_mean else values
    amounts = totals - np.where(previous > 0, np.roll(totals, 1), 0)
    hours = elapsed - previous
    if window.resolution is not None:
        # Rounding errors grow with the window, and would otherwise appear as radiation at night.
        amounts = np.where(amounts <= window.resolution * (elapsed + previous) / 2 * (previous > 0), 0, amounts)
    is_known = (hours > 0) & (hours <= 1.5 * step / HOUR_US)
    return np.divide(amounts, hours, out=np.full(len(values), np.nan), where=is_known)


def _measure_window_hours(window: AccumulationWindow, rows: RunRows) -> _WindowHours:
    starts = rows.issue_times - rows.issue_times % window.run_interval if window.phase is None else window.phase
    elapsed = rows.valid_times - starts
    if window.period:
        # A run's row at lead 0 covers no interval.
        elapsed = np.where((elapsed > 0) | (window.phase is not None), (elapsed - 1) % window.period + 1, 0)
    is_same_window = (np.diff(rows.issue_times) == 0) & (np.diff(rows.valid_times - elapsed) == 0)
    hours = np.maximum(elapsed, 0) / HOUR_US
    return _WindowHours(hours, np.append(0, np.where(is_same_window, hours[:-1], 0)))


def _list_candidates(rows: RunRows, has_runs: bool) -> Iterator[AccumulationWindow]:
    """Yield possible windows. An issue time may follow its run's start, and a file without runs may join many."""
    if has_runs:
        yield AccumulationWindow(period=NOAA_PERIOD)
        yield from (AccumulationWindow(run_interval=interval) for interval in RUN_INTERVALS)
    for period in (NOAA_PERIOD,) if has_runs else (NOAA_PERIOD, 3 * HOUR_US, 12 * HOUR_US, DAY_US):
        phases = np.unique(rows.valid_times % period)
        yield from (
            AccumulationWindow(period=period, phase=int(phase))
            for phase in phases[phases % HOUR_US == phases[0] % HOUR_US]
        )


def _infer_total(
    values: np.ndarray, rows: RunRows, candidates: Mapping[AccumulationWindow, _WindowHours]
) -> AccumulationWindow | None:
    """Return the window of a total that decreases only at resets, in at least 3 of a day's 4, unlike a daily cycle."""
    maximum = np.fmax.reduce(values)
    if not 0 <= np.fmin.reduce(values) < maximum / 2:
        return None
    changes = np.append(0, np.where(np.diff(rows.issue_times) == 0, np.diff(values), 0))
    decreases, increases = changes < -PACKING_ERROR * maximum, changes > PACKING_ERROR * maximum
    for window, window_hours in candidates.items():
        is_inside = window_hours.previous > 0
        resets = decreases & ~is_inside
        if (
            window.period == NOAA_PERIOD
            and min(resets.sum(), (increases & is_inside).sum()) >= MIN_EVENTS
            and (decreases & is_inside).sum() <= MAX_VIOLATION_RATIO * resets.sum()
            and len(
                np.unique((rows.valid_times[resets] - window_hours.elapsed[resets] * HOUR_US) % DAY_US // NOAA_PERIOD)
            )
            >= 3
        ):
            return replace(window, resolution=0.0)
    return None


def _infer_mean(
    name: str, values: np.ndarray, candidates: Mapping[AccumulationWindow, _WindowHours]
) -> AccumulationWindow | None:
    """Return the window in which `values` times elapsed time never decreases, and plateaus after sunset or rain."""
    levels = np.unique(values[~np.isnan(values)])
    if len(levels) < 10 or levels[0] < -0.01 * levels[-1]:
        return None
    resolution = float(np.diff(levels).min())
    # GFS rounds some fields of DSWRF to 10 W/m2, and others more finely.
    tolerance = max(resolution, PACKING_ERROR * levels[-1], 10.0 * (np.mean(values[values > 0] % 10 == 0) > 0.25))
    is_named = bool(NOAA_SHORTWAVE.search(name) or ICON_SHORTWAVE.search(name))
    previous_values = np.roll(values, 1)
    matches: dict[AccumulationWindow, float] = {}
    for window, (elapsed, previous) in candidates.items():
        amounts = values * elapsed - previous_values * previous
        error_bound = 0.501 * tolerance * (elapsed + previous)
        is_inside = previous > 0
        violation_count = np.count_nonzero(is_inside & (amounts < -error_bound))
        plateau_count = np.count_nonzero(
            is_inside & (np.abs(amounts) <= error_bound) & (previous_values - values > 2 * tolerance)
        )
        if plateau_count >= MIN_EVENTS and violation_count <= MAX_VIOLATION_RATIO * plateau_count:
            matches[window] = float(plateau_count - violation_count)
        elif is_named and not violation_count and window.period in (0, NOAA_PERIOD) and is_inside.any():
            matches[window] = plateau_count - (bool(window.period) != bool(NOAA_SHORTWAVE.search(name))) / 2
    if not matches:
        return None
    return replace(max(matches, key=matches.__getitem__), is_mean=True, resolution=resolution)
