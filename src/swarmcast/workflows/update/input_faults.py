"""Attribution of a rise in the error to a faulty input, on whose rows no model may be scored or trained.

The self-check shows when the forecasts failed, but a real change of the plant or load has the same effect. After such
a change, each input keeps its scale and still correlates with the target at the same lag. A faulty input does not.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from swarmcast.data import Clock, Series
from swarmcast.data.clean.faults import compute_run_positions
from swarmcast.data.weather_forecasts import Weather
from swarmcast.evaluation.reference import OriginErrors
from swarmcast.features.calendar import DAY
from swarmcast.features.history import History
from swarmcast.features.weather.table import get_steps_per_hour
from swarmcast.forecasting.input_validation.training_stats import (
    MAX_MEDIAN_RANGE_MULTIPLE,
    MAX_RANGE_MULTIPLE,
    ValueRange,
)
from swarmcast.forecasting.self_check.hindcast import COARSE_BLOCK_ROWS
from swarmcast.training.task import get_origin_seconds
from swarmcast.workflows.update.monitoring_data import MonitoringData
from swarmcast.workflows.update.target_faults import UNIT_CHANGE_FACTOR, find_target_faults

WINDOW_BLOCKS = 7  # The self-check's longest test, and so the longest delay from a fault to its alert.
ORIGINS_PER_BLOCK = 4  # More locate a fault more precisely, and are slower.
MAX_LEVEL_JUMP = 2 / 3  # Of an input's median, in widths of its training range. A heat wave stays below it.
MIN_RELEVANT_CORRELATION = 0.3  # Below it, an input such as rain may change its spread without being blamed.
MIN_STRONG_CORRELATION = 0.45  # Below it, the lag and the loss of a correlation cannot be told from noise.
MIN_CORRELATION_FRACTION = 0.5  # Of the reference correlation, which a working input keeps.
MAX_LAG_VARIANCE_RATIO = 0.6  # The unexplained variance at the best lag, over that at the usual lag.
MIN_LAG_CORRELATION = 0.6  # At the best lag, which is the maximum of many noisy estimates.
MIN_FAULT_BLOCKS = 4  # Diagnosed at a time. Fewer give a noisier correlation.
MIN_REFERENCE_WINDOWS = 2  # Of valid rows before a fault. In fewer, unrelated series can correlate by chance.
MAX_LAG_HOURS = 12
MIN_CORRELATION_PAIRS = 24


class FaultReport(NamedTuple):
    """The series without its faulty rows, and a description of the first fault that lasts to its end."""

    series: Series
    ongoing_fault: str | None


class _Input(NamedTuple):
    """A numeric covariate or weather variable in its own units, with a value for each row."""

    name: str
    values: np.ndarray
    training_range: ValueRange
    column: str | None = None
    """None for a weather variable."""
    is_secondary: bool = False


def mask_faults(data: MonitoringData) -> FaultReport:
    """Remove the rows at which the target's sensor or an input was faulty.

    The champion's training range is checked too, since it can span rows that an earlier update removed.
    """
    champion = data.champion
    target = data.measurements.target
    series = data.series
    is_faulty, ongoing_fault = find_target_faults(champion, series.get_numeric_column(target))
    series = _mask_column(series, target, is_faulty)
    if ongoing_fault or np.isnan(series.columns[target]).all():
        return FaultReport(series, ongoing_fault)
    data = data.replace_series(series)
    history = champion.build_history(series)
    inputs = list(_list_inputs(data, history))
    for faulty_input, is_faulty, description in _find_input_faults(data, history, inputs):
        if is_faulty[: data.row_count][-champion.feature_spec.trailing_steps - 1 :].sum() > 1:
            return FaultReport(series, description)
        if faulty_input.column:
            series = _mask_column(series, faulty_input.column, is_faulty)
        elif series.weather:
            series = replace(
                series, weather=_drop_steps(series.weather, np.flatnonzero(is_faulty) + series.clock.first_step)
            )
        series = _mask_column(series, target, is_faulty)
    return FaultReport(series, None)


def _list_inputs(data: MonitoringData, history: History) -> Iterator[_Input]:
    series = data.series
    conversion = history.day_profiles.conversion
    if (table := history.weather) and conversion:
        rows = np.arange(len(series))
        entries = table.find_entries(rows, rows)
        for index, variable in enumerate(table.spec.variables):
            low, high = variable.standardizer.inverse_transform(np.asarray(conversion.ranges[index]))
            if variable.form in ("value", "speed") and variable.site != "" and high > low:
                yield _Input(
                    f"the weather of {variable.site!r}" if variable.site else f"{variable.name} in the weather",
                    variable.standardizer.inverse_transform(table.values[index, entries]),
                    ValueRange(low=low, high=high, has_trend=False, min_weekly_peak=0),
                    is_secondary=index > 0 and not variable.site,
                )
    for name, training_range in data.champion.stats.ranges.items():
        if name != history.spec.target:
            yield _Input(name, series.get_numeric_column(name), training_range, series.resolve_name(name))


def _find_input_faults(
    data: MonitoringData, history: History, inputs: list[_Input]
) -> Iterator[tuple[_Input, np.ndarray, str]]:
    """Yield each faulty input with a mask of the affected rows and a description."""
    for model_input in inputs:
        is_faulty = _find_out_of_range_rows(model_input, history.spec.trailing_steps)
        if is_faulty.any():
            last_value = model_input.values[is_faulty][-1]
            yield model_input, is_faulty, model_input.training_range.format_units_warning(model_input.name, last_value)
    if not inputs or data.champion.metadata.backtest_reference is None or not data.series.clock.has_timestamps:
        return
    block_length = _get_block_length(history.clock)
    is_daily = get_origin_seconds(data.settings, data.series) is not None
    origins = data.find_origins(1, 1 if is_daily else block_length // ORIGINS_PER_BLOCK | 1)
    if not len(origins):
        return
    metadata = data.champion.metadata
    # The self-check starts after the training range.
    training_range = replace(metadata.training_range, end=data.series.clock.format_iso([0])[0])
    model = replace(data.champion, metadata=replace(metadata, training_range=training_range))
    forecast = data.forecast_uncorrected(model, origins)
    errors = data.score_forecast(origins, forecast)
    is_suspect = _find_suspect_rows(data, errors, np.array([alert is not None for alert in forecast.alerts]))
    rows = np.arange(len(is_suspect))
    is_valid = ~is_suspect
    for start, stop in np.flatnonzero(np.diff(is_suspect, prepend=False, append=False)).reshape(-1, 2):
        fault_rows = _locate_high_errors(data, errors, start, stop)
        reference_rows = np.flatnonzero(is_valid[:start])
        for model_input in inputs:
            if cause := _diagnose_input(model_input, history, fault_rows, reference_rows):
                fault_stop = _find_recovery_row(model_input, history, reference_rows, stop, data.row_count)
                is_faulty = (rows >= start) & (rows < fault_stop)
                is_valid &= ~is_faulty
                timestamp = data.series.clock.format_iso(fault_rows[:1])[0]
                yield model_input, is_faulty, f"from about {timestamp}, {model_input.name} {cause}"
                break


def _find_recovery_row(
    model_input: _Input, history: History, reference_rows: np.ndarray, start: int, row_count: int
) -> int:
    """Return the first row from `start` of a window in which the input works. The error can fall before it does."""
    window_steps = WINDOW_BLOCKS * _get_block_length(history.clock)
    for window_start in range(start, row_count, window_steps):
        window_stop = min(window_start + window_steps, row_count)
        window_rows = np.arange(max(window_stop - window_steps, 0), window_stop)
        if not _diagnose_input(model_input, history, window_rows, reference_rows):
            return window_start
    return len(history)


def _find_out_of_range_rows(model_input: _Input, cycle_steps: int) -> np.ndarray:
    """Mark values far outside the training range, and those less far outside it for a whole cycle.

    Secondary weather variables, such as rain, have heavy tails, so they must be far outside it for a whole cycle.
    """
    is_extreme = model_input.training_range.is_out_of_range(model_input.values, MAX_RANGE_MULTIPLE)
    if model_input.is_secondary:
        return is_extreme & (compute_run_positions(is_extreme)[1] >= cycle_steps)
    is_outside = model_input.training_range.is_out_of_range(model_input.values, MAX_MEDIAN_RANGE_MULTIPLE)
    return is_extreme | (is_outside & (compute_run_positions(is_outside)[1] >= cycle_steps))


def _find_suspect_rows(data: MonitoringData, errors: OriginErrors, has_alert: np.ndarray) -> np.ndarray:
    """Mark the windows that end in an alert of the self-check, or whose `errors` exceed the drift threshold."""
    max_lead = data.champion.feature_spec.max_lead
    origins = errors.origins
    window_steps = WINDOW_BLOCKS * _get_block_length(data.series.clock)
    window_starts = origins.searchsorted(origins - window_steps, "right")
    model_sums, naive_sums = (
        np.cumsum(values) - np.append(0, np.cumsum(values))[window_starts] for values in (errors.model, errors.naive)
    )
    has_drifted = model_sums > data.reference.compute_ratio_limit(window_steps) * naive_sums
    has_drifted &= origins - origins[0] >= window_steps // 2
    is_suspect = np.zeros(len(data.series), bool)
    for index in np.flatnonzero(has_drifted | has_alert):
        stop = origins[index + 1] + max_lead + 1 if index + 1 < len(origins) else len(is_suspect)
        is_suspect[max(origins[index] - window_steps, 0) : stop] = True
    return is_suspect


def _locate_high_errors(data: MonitoringData, errors: OriginErrors, start: int, stop: int) -> np.ndarray:
    """Return the contiguous rows in `start:stop` over which the error most exceeds a threshold (CUSUM)."""
    is_inside = (errors.origins >= start) & (errors.origins < stop)
    origins = errors.origins[is_inside]
    model_errors = errors.model[is_inside]
    threshold = min(np.sqrt(data.reference.mae * model_errors.mean()), model_errors.mean())
    cumulative_excess = np.append(0, np.cumsum(model_errors - threshold))
    last_index = int((cumulative_excess - np.minimum.accumulate(cumulative_excess))[1:].argmax())
    first_index = int(cumulative_excess[: last_index + 1].argmin())
    spec = data.champion.feature_spec
    first_row = origins[first_index] + spec.max_lead // 2
    stop_row = max(
        origins[last_index] + spec.max_lead // 2 + 1,
        first_row + MIN_FAULT_BLOCKS * _get_block_length(data.series.clock),
    )
    return np.arange(min(first_row, data.row_count - 1), min(stop_row, data.row_count))


def _diagnose_input(
    model_input: _Input, history: History, fault_rows: np.ndarray, reference_rows: np.ndarray
) -> str | None:
    """Return how the input differs at `fault_rows` from the earlier `reference_rows`, or None if it still works."""
    window_steps = WINDOW_BLOCKS * _get_block_length(history.clock)
    values = model_input.values
    # Adjacent windows are compared, since the season changes an input gradually and a change of units abruptly.
    before, after = (values[rows][~np.isnan(values[rows])] for rows in (reference_rows, fault_rows))
    before = before[-MIN_REFERENCE_WINDOWS * window_steps :]
    after = after[:window_steps]
    if len(before) < MIN_REFERENCE_WINDOWS * window_steps or not len(after):
        return None
    width = model_input.training_range.high - model_input.training_range.low
    is_continuous = len(np.unique(before)) > 2
    if is_continuous and abs(np.median(after) - np.median(before)) > MAX_LEVEL_JUMP * width:
        return "has another level: check its units"
    reference_correlations = _compute_lagged_correlations(values, history, reference_rows[-8 * window_steps :])
    reference_lag = np.abs(reference_correlations).argmax()
    reference_correlation = abs(reference_correlations[reference_lag])
    has_same_scale = before.std() / UNIT_CHANGE_FACTOR <= after.std() <= before.std() * UNIT_CHANGE_FACTOR
    if is_continuous and not has_same_scale and reference_correlation > MIN_RELEVANT_CORRELATION:
        return "has another scale: check its units and its sensor"
    correlations = _compute_lagged_correlations(values, history, fault_rows) * np.sign(
        reference_correlations[reference_lag]
    )
    # The effect of a covariate can change its sign, as a price's can. That of the primary weather variable cannot.
    if model_input.column or model_input.is_secondary:
        correlations = np.abs(correlations)
    if reference_correlation < MIN_STRONG_CORRELATION or not correlations.any():
        return None
    is_lagged = 1 - correlations.max() ** 2 < MAX_LAG_VARIANCE_RATIO * (1 - correlations[reference_lag] ** 2)
    if is_lagged and correlations.max() > MIN_LAG_CORRELATION:
        return f"is shifted in time against {history.spec.target}: check its time zone"
    if correlations[reference_lag] < MIN_CORRELATION_FRACTION * reference_correlation:
        return f"no longer correlates with {history.spec.target}: check its source"
    return None


def _compute_lagged_correlations(values: np.ndarray, history: History, rows: np.ndarray) -> np.ndarray:
    """Return the rank correlation of the target at `rows` with `values`, at each lag in whole hours.

    Both are differenced by one cycle, which removes the daily profile and any change of level. The result is 0 at a
    lag with too few pairs.
    """
    cycle_steps = _get_block_length(history.clock)
    is_hourly_or_finer = 0 < (history.clock.step_seconds or 0) <= 3600
    max_lag_hours = MAX_LAG_HOURS if is_hourly_or_finer else 0
    lags = get_steps_per_hour(history.clock) * np.arange(-max_lag_hours, max_lag_hours + 1)
    rows = rows[np.isin(rows - cycle_steps, rows)]
    target_changes = history.target.get_values(rows) - history.target.get_values(rows - cycle_steps)
    correlations = np.zeros(len(lags))
    for index, lag in enumerate(lags):
        changes = values.take(rows + lag, mode="clip") - values.take(rows + lag - cycle_steps, mode="clip")
        pairs = np.array([changes, target_changes])
        pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
        if pairs.shape[1] >= MIN_CORRELATION_PAIRS and np.ptp(pairs, axis=1).all():
            correlations[index] = np.corrcoef(rankdata(pairs, axis=1))[0, 1]
    return correlations


def _get_block_length(clock: Clock) -> int:
    """Return the rows in a day, or `COARSE_BLOCK_ROWS`. The model's own cycle is undefined at horizon 0."""
    step_seconds = clock.step_seconds or DAY
    return round(DAY / step_seconds) if step_seconds < DAY else COARSE_BLOCK_ROWS


def _mask_column(series: Series, column: str, is_faulty: np.ndarray) -> Series:
    return replace(series, columns=series.columns | {column: np.where(is_faulty, np.nan, series.columns[column])})


def _drop_steps(weather: Weather, steps: np.ndarray) -> Weather:
    """Return `weather` without its own and its neighbours' forecasts for `steps`."""
    is_valid_row = ~np.isin(weather.steps, steps)
    return replace(
        weather,
        steps=weather.steps[is_valid_row],
        run_indices=weather.run_indices[is_valid_row],
        columns={name: values[is_valid_row] for name, values in weather.columns.items()},
        sites={name: _drop_steps(site, steps) for name, site in weather.sites.items()},
    )
