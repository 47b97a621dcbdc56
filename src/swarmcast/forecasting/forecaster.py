"""The public forecaster, which maps recent data to a table of forecasts, prediction intervals and warnings."""

from dataclasses import replace
from typing import Any, NoReturn, Unpack

import numpy as np
import pandas as pd

from swarmcast.data import Clock, Series, Source, Tail
from swarmcast.data.read.reader import merge_stored_options
from swarmcast.data.read.sources import open_tables
from swarmcast.data.series import match_name
from swarmcast.data.weather_forecasts import Weather
from swarmcast.errors import InputError
from swarmcast.features.weather.revisions import COMPARED_HOURS
from swarmcast.features.weather.table import CONTEXT_HOURS, get_steps_per_hour
from swarmcast.forecasting.dataset import find_complete_rows
from swarmcast.forecasting.input_validation.fallbacks import (
    FallbackAction,
    InputIssue,
    compute_actions,
    format_warnings,
)
from swarmcast.forecasting.input_validation.input_check import InputCheck
from swarmcast.forecasting.input_validation.staleness import check_age, find_issue_time_issues, find_stale_target_issues
from swarmcast.forecasting.input_validation.training_stats import SPANS_PER_WEEK
from swarmcast.forecasting.input_validation.unmeasured import detect_unmeasured_rows
from swarmcast.forecasting.model import ForecastModel
from swarmcast.forecasting.model_inputs import parse_read_options, read_model_inputs
from swarmcast.forecasting.timing import (
    ForecastTiming,
    align_to_issue_time,
    assign_runs_to_origins,
    find_issue_row,
    parse_issue_tick,
    plan_timing,
)
from swarmcast.forecasting.validated_forecast import build_input_check, forecast_with_fallbacks
from swarmcast.keywords.documentation import document_keywords
from swarmcast.keywords.generated import ReadingKeywords
lazy from swarmcast.data.weather.reader import read_weather


class MissingFutureInputError(InputError):
    """A future covariate or the weather has no value at a time that the forecast needs."""


class PredictKeywords(ReadingKeywords, total=False):
    """The keyword arguments of `Forecaster.predict`."""

    weather: Source | None
    at: object
    max_age: str | None


class Forecaster(ForecastModel):
    """A trained model for one series.

    Get one from `swarmcast.load` or from the `forecaster` attribute of a run, and call `predict`. The attributes
    are for inspection: their types are internal, and may change between releases.

    Attributes
    ----------
    layout : Layout
        The format of the training data, which new data are read with.
    cleaner : Cleaner
        The rules that detect faulty values and fill gaps.
    predictor : Predictor
        The fitted ensemble and its preprocessing.
    intervals : ConformalIntervals or QuantileDistribution
        The calibrated prediction intervals.
    bounds : Bounds
        The physical bounds that forecasts are clipped to.
    stats : TrainingStats
        The limits of valid inputs.
    metadata : ModelMetadata
        The settings, hyperparameters, training range and back-test scores.
    bias_fraction : float
        The fraction of the recent forecast bias that is corrected, from 0 to 1.
    short_history_weight : float or None
        Near 1 after a few days of validation, and 0 after four months. The higher it is, the less evidence the
        self-check needs to recalibrate the intervals. If None, the self-check only warns: the model was fitted with
        `self_check=False`, or stored in a format before 4.

    Examples
    --------
    >>> forecaster = swarmcast.load("runs/daily")
    >>> forecast = forecaster.predict("today.csv", max_age="3h")
    """

    def __getitem__(self, series_id: str) -> NoReturn:
        """Reject the lookup that a `Fleet` supports, because `swarmcast.load` returns either class."""
        raise InputError(f"The model has no series {series_id!r}, because it was fitted without `id`.")

    @document_keywords(ReadingKeywords)
    def predict(
        self,
        data: Source | None = None,
        future: Source | None = None,
        *,
        weather: Source | Weather | None = None,
        at: object = None,
        max_age: str | None = None,
        **reading: Unpack[ReadingKeywords],
    ) -> pd.DataFrame:
        """Forecast from the last measurement of the target or, at horizon 0, predict every row.

        Parameters
        ----------
        data : path, DataFrame or list of them, optional
            Recent measurements, in the format of the training data. Rows after the last measurement may hold the
            future covariates (the `known` columns). Optional only for a horizon 0 model that uses weather alone.
        future : path, DataFrame or list of them, optional
            The future covariates for the forecast times, if `data` does not hold them.
        weather : path, DataFrame or list of them, optional
            Weather forecasts. Required if, and only if, the model was fitted with `weather`.
        at : str or timestamp, optional
            The issue time, or "now" for the system clock. Later measurements and weather runs are not read. By
            default, the time of the last measurement.
        max_age : str, optional
            The maximum age of the last measurement by the system clock, such as "3h". By default, no limit.
        **reading
            The settings under Other Parameters, for data in another format than the training data.

        Returns
        -------
        pandas.DataFrame
            One row for each forecast time, with the columns `time`, `forecast` and one for each quantile, such as
            `p10` and `p90`, in the target's units. A `warning` column is added only if an input has an issue, and is
            empty on unaffected rows. `attrs["issued"]` is the issue time, which may be unknown at horizon 0.

        Raises
        ------
        InputError
            If the data cannot be read, the target has no measurement, the last one is older than `max_age`, or a
            future covariate or the weather does not cover the forecast times.
        """
        spec = self.feature_spec
        sources = [source for source in (data, future) if source is not None]
        series = self.attach_weather(self._read_sources(sources, reading, is_latest=at in (None, "now")), weather)
        issue_row = None if at is None else find_issue_row(series, at)
        attrs = {} if spec.max_lead else _get_issue_attrs(series, issue_row)
        if issue_row is not None:
            series = self._hide_later_weather(series, at, issue_row)
        if spec.kind == "same-time" and series.weather and len(series.weather.steps):
            first_row, last_row = (series.weather.steps[[0, -1]] - series.clock.first_step).tolist()
            series = series.slice_rows(first_row, last_row + 1)
            issue_row = None
        elif issue_row is not None:
            series = self._hide_later_measurements(series, issue_row)
        if max_age is not None:
            check_age(series.clock, self._find_last_measured_row(series) if spec.max_lead else len(series) - 1, max_age)
        forecast = self.predict_series(series, issue_row)
        forecast.attrs |= attrs
        return forecast

    def attach_weather(self, series: Series, weather: Source | Weather | None) -> Series:
        """Return `series` with `weather`, read in the format of training. It must be None if the model uses none."""
        weather_spec = self.feature_spec.weather
        if weather_spec is None:
            if weather is not None:
                raise InputError("The model was fitted without `weather`. Omit it, or fit the model again with it.")
            return series
        if weather is None:
            raise InputError("The model was fitted with `weather`. Pass the weather forecasts again.")
        if not isinstance(weather, Weather):
            weather = read_weather(weather, series.layout, weather_spec.format)
        if self.feature_spec.max_lead:
            settings = self.metadata.settings
            issue_time = settings.get("day_ahead") or settings.get("issue_time")
            weather = assign_runs_to_origins(weather, series.layout, issue_time)
        return replace(series, weather=weather)

    def predict_series(self, series: Series, issue_row: int | None = None) -> pd.DataFrame:
        """Forecast from a series that is already read.

        `issue_row` is the last row that is complete at the issue time. By default, it is the last measured row.
        """
        spec = self.feature_spec
        if spec.kind == "same-time":
            return self._predict_all_rows(series)
        settings = self.metadata.settings
        timing = None
        if issue_row is not None and (issue_time := settings.get("issue_time")):
            timing = align_to_issue_time(self.predictor.spec, series, issue_row, issue_time)
            series = self._hide_later_measurements(series, timing.issue_row)
        last_measured_row = self._find_last_measured_row(series)
        timing = timing or plan_timing(self.predictor.spec, series.clock, last_measured_row, issue_row)
        issues = find_stale_target_issues(spec, series, last_measured_row) if issue_row is None else []
        issues += find_issue_time_issues(settings, series, timing.origin, has_at=issue_row is not None)
        frame = self._predict_from_origin(series, timing, last_measured_row, issues)
        frame.attrs = self._build_attrs(series, timing, issue_row)
        return frame

    def check_inputs(self, series: Series) -> InputCheck:
        """Return the input check at the last measured row of `series`."""
        stop = self._find_last_measured_row(series) + 1
        window = series.slice_rows(stop - self.lookback_rows, stop + self.feature_spec.max_lead)
        return build_input_check(self, window, np.array([self.lookback_rows - 1]))

    def _read_sources(self, sources: list[Any], reading: ReadingKeywords, is_latest: bool) -> Series:
        """Read the columns that a forecast needs. If `is_latest`, only the rows that it can depend on are read."""
        spec = self.feature_spec
        if spec.kind == "same-time" and spec.weather and not self.known_columns:
            return Series(self.layout.clock, {spec.target: np.empty(0)}, layout=self.layout)
        if not sources:
            raise InputError("No data were passed. Pass a file or DataFrame of recent measurements.")
        options = parse_read_options(reading)
        if not spec.max_lead:
            return read_model_inputs(self, sources, options, columns=self.known_columns)
        columns = list(self.cleaner.limits)
        if exclude_column := self.metadata.settings.get("exclude"):  # Live data may lack this column.
            sources = open_tables(sources, merge_stored_options(options, self.layout), columns, self.layout)
            if any(match_name(exclude_column, table.column_names) for table in sources):
                columns.append(exclude_column)
        tail = Tail(spec.target, self.lookback_rows) if is_latest else None
        return read_model_inputs(self, sources, options, columns=columns, tail=tail)

    def _hide_later_weather(self, series: Series, at: object, issue_row: int) -> Series:
        """Return `series` without the weather runs that arrive after the issue time `at`."""
        if not series.weather:
            return series
        if series.layout.infers_intervals:
            return replace(series, weather=series.weather.hide_runs_after_tick(parse_issue_tick(series.clock, at)[0]))
        if self.feature_spec.kind == "same-time":
            return replace(series, weather=series.weather.hide_runs_after_step(issue_row + series.clock.first_step))
        return series

    def _hide_later_measurements(self, series: Series, issue_row: int) -> Series:
        """Return `series` with only the future covariates after `issue_row`."""
        if not self.feature_spec.max_lead:
            return series.slice_rows(0, min(max(issue_row + 1, 0), len(series)))
        future_columns = set(map(series.resolve_name, self.known_columns))
        is_later = np.arange(len(series)) > issue_row
        columns = {
            name: values if name in future_columns else np.where(is_later, np.nan, values)
            for name, values in series.columns.items()
        }
        return replace(series, columns=columns)

    def _find_last_measured_row(self, series: Series) -> int:
        measured_rows = series.find_measured_rows(self.feature_spec.target)
        if not len(measured_rows):
            raise InputError(f"{self.feature_spec.target!r} has no measured value to forecast from.")
        return int(measured_rows[-1])

    def _build_attrs(self, series: Series, timing: ForecastTiming, issue_row: int | None) -> dict[Any, Any]:
        clock = series.clock
        notes = list(timing.notes)
        training_end = self.metadata.training_range.end
        if issue_row is not None and clock.has_timestamps and issue_row < clock.find_row(training_end):
            notes.append(f"The model was trained up to {training_end}, so its training data include times after `at`.")
        issued = clock.get_time_index([timing.issue_row + series.layout.starts_interval])[0]
        if delay := series.layout.completion_delay:
            issued += pd.DateOffset(microseconds=delay)
        return {"issued": issued, "notes": notes}

    def _predict_from_origin(
        self, series: Series, timing: ForecastTiming, last_measured_row: int, timing_issues: list[InputIssue]
    ) -> pd.DataFrame:
        spec = self.feature_spec
        # The forecast from the last measured row may be used too.
        start = np.clip(last_measured_row, timing.origin - spec.max_lead, timing.origin) + 1 - self.lookback_rows
        window = series.slice_rows(int(start), timing.origin + 1 + spec.max_lead)
        origin = timing.origin - int(start)
        if window.weather:
            first_step = window.clock.first_step
            margin = max(CONTEXT_HOURS, COMPARED_HOURS) * get_steps_per_hour(window.clock)
            weather = window.weather.slice_steps(first_step - margin, first_step + len(window) + margin)
            weather = weather.select_runs_at_issue(timing.issue_row + series.clock.first_step, origin + first_step)
            window = replace(window, weather=weather)
        rows = origin + self.predictor.spec.leads
        lead_mask = np.isin(rows, timing.rows - start)
        self._check_future_inputs(window, origin, rows[lead_mask])
        values, issues = forecast_with_fallbacks(self, window, np.array([origin]), lead_mask[None])
        is_unmeasured = detect_unmeasured_rows(
            window.get_numeric_column(spec.target)[: origin + 1],
            window.clock,
            rows,
            recent_count=2 * SPANS_PER_WEEK * spec.trailing_steps,
            untrained_hours=self.stats.unmeasured_hours,
        )
        if is_unmeasured.any():
            message = f"{spec.target} is not measured at this time of the day or week"
            issues = [issue._replace(row_mask=issue.row_mask & ~is_unmeasured) for issue in issues]
            issues.append(InputIssue(message, FallbackAction.SET_MISSING, is_unmeasured))
        return self._build_frame(window.clock, rows[None], values, issues + timing_issues, lead_mask[None])

    def _predict_all_rows(self, series: Series) -> pd.DataFrame:
        """Predict at horizon 0, where each row is its own origin."""
        spec = self.feature_spec
        weather = series.weather
        series.columns.setdefault(spec.target, np.full(len(series), np.nan))
        inputs = self.cleaner.clean_inputs(series)
        rows = np.arange(len(series))
        if weather:
            steps = rows + series.clock.first_step
            rows = rows[weather.has_forecast(steps, steps)]
            if not len(rows):
                raise MissingFutureInputError(f"{weather.label} has no forecast for any of the model's times.")
        elif series.clock.has_timestamps:
            rows = rows[
                ~np.isnan([series.columns[series.resolve_name(name)] for name in self.known_columns]).all(axis=0)
            ]
        values = np.empty((0, 1, len(self.column_names)))
        issues: list[InputIssue] = []
        if len(rows):
            values, issues = forecast_with_fallbacks(self, series, rows)
        frame = self._build_frame(series.clock, rows[:, None], values, issues, np.ones((len(rows), 1), bool))
        range_warnings = self.stats.format_range_warnings(spec, inputs)[rows]
        is_out_of_range = range_warnings != ""
        frame.loc[~find_complete_rows(spec, inputs)[rows] | is_out_of_range, self.column_names] = np.nan
        if is_out_of_range.any():
            frame = frame.assign(warning=np.where(is_out_of_range, range_warnings, frame.get("warning", "")))
        return frame

    def _check_future_inputs(self, series: Series, origin: int, rows: np.ndarray) -> None:
        """Raise `MissingFutureInputError` unless the future covariates and the weather cover `rows`."""
        clock = series.clock
        is_missing = np.isnan([series.columns[series.resolve_name(name)][rows] for name in self.known_columns])
        if is_missing.any():
            step = int(is_missing.any(axis=0).argmax())
            column = self.known_columns[is_missing[:, step].argmax()]
            missing_time, first_time, last_time = clock.format_iso(rows[[step, 0, -1]])
            raise MissingFutureInputError(
                f"The forecast needs {column!r} at {missing_time}. Add rows from {first_time} to {last_time} with "
                f"{self.feature_spec.target!r} blank and {', '.join(map(repr, self.known_columns))} filled, or pass "
                "them separately with `future`."
            )
        if not (weather := series.weather):
            return
        is_covered = weather.has_forecast(rows + clock.first_step, np.array(origin + clock.first_step))
        if not is_covered.all():
            missing_time, last_time = clock.format_iso([rows[is_covered.argmin()], rows[-1]])
            arrival_clause = " in a run that had arrived by the issue time (set by `at`)" if weather.has_runs else ""
            column_names = ", ".join(map(repr, list(weather.columns)[:5]))
            raise MissingFutureInputError(
                f"{weather.label} has no forecast for {missing_time}{arrival_clause}. It must reach {last_time} "
                f"without a gap, and blanks or fill values in {column_names} count as gaps."
            )

    def _build_frame(
        self, clock: Clock, rows: np.ndarray, values: np.ndarray, issues: list[InputIssue], lead_mask: np.ndarray
    ) -> pd.DataFrame:
        """Return a table of the `rows` that `lead_mask` selects. Both have shape (n_origins, n_leads)."""
        actions = compute_actions(issues, rows.shape)
        values = np.where(actions[..., None] == FallbackAction.SET_MISSING, np.nan, values)[lead_mask]
        if self.feature_spec.circular:
            values = values % 360
        columns = dict(zip(self.column_names, values.T, strict=True))
        frame = pd.DataFrame({"time": clock.get_time_index(rows[lead_mask]), **columns})
        warnings = format_warnings(issues, actions)[lead_mask].tolist() if issues else []
        return frame.assign(warning=warnings) if any(warnings) else frame


def _get_issue_attrs(series: Series, issue_row: int | None) -> dict[str, Any]:
    """Return the issue time at horizon 0, if it is known: that of `issue_row`, or else of the newest weather run."""
    clock = series.clock
    weather = series.weather
    if clock.has_timestamps and issue_row is not None:
        return {"issued": clock.get_time_index([issue_row + series.layout.starts_interval])[0]}
    if weather and weather.has_runs and len(weather.available_steps):
        return {"issued": clock.get_time_index([weather.available_steps[-1] - clock.first_step])[0]}
    return {}
