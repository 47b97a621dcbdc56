"""A fleet: the forecasters of several series, with one `predict` for all of them."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from swarmcast.data import Series, Source, Tail, split_by_id
from swarmcast.data.read.reader import merge_stored_options
from swarmcast.errors import InputError
from swarmcast.features.weather.neighbours import find_neighbours
from swarmcast.forecasting.aggregation import TOTAL_ID, Total
from swarmcast.forecasting.cold_start import build_cold_start_forecaster, make_cold_start_layout
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.forecasting.model_inputs import parse_read_options, read_model_inputs
from swarmcast.forecasting.timing import find_issue_row
from swarmcast.forecasting.total_hindcast import SeriesHindcast, compute_series_hindcast
from swarmcast.keywords.documentation import document_keywords
from swarmcast.keywords.generated import ReadingKeywords
from swarmcast.parallel.series_map import TaskFailure, call_catching_errors, map_series
lazy from swarmcast.data.weather.reader import read_weather, split_weather_by_id


class SeriesInput(NamedTuple):
    """One series' forecaster, with its data and its weather."""

    model: Forecaster
    source: Any
    weather: Any
    is_new: bool = False
    """Whether the series was not in training, in which case `model` is the fleet's template."""


class _Request(NamedTuple):
    """The arguments of `Fleet.predict` that all series share."""

    reading: dict[str, Any]
    at: object
    max_age: str | None
    needs_hindcast: bool


@dataclass(frozen=True, repr=False)
class Fleet:
    """Trained models for several series that an id column distinguishes.

    Get one from `swarmcast.load` or from the `forecaster` attribute of a run that was fitted with `id`, and call
    `predict`. `fleet[series_id]` is the `Forecaster` of one series.

    Attributes
    ----------
    id_column : str
        The name of the column that identifies the series.
    forecasters : dict of str to Forecaster
        The forecaster of each series, by id.
    template : Forecaster or None
        The global model of a pooled fleet, which is adapted to series that were not in training.
    total : Total or None
        The aggregation of all series, if the fleet was fitted with `total`.
    """

    id_column: str
    forecasters: dict[str, Forecaster]
    template: Forecaster | None = None
    total: Total | None = None

    def __repr__(self) -> str:
        return f"Fleet(target={self.target!r}, id={self.id_column!r}, series={len(self.forecasters)})"

    def __getitem__(self, series_id: str) -> Forecaster:
        return self.forecasters[series_id]

    @property
    def target(self) -> str:
        """The name of the target column."""
        return self._first_forecaster.feature_spec.target

    @document_keywords(ReadingKeywords)
    def predict(
        self,
        data: Source | None = None,
        future: Source | None = None,
        jobs: int = 1,
        *,
        weather: Source | None = None,
        at: object = None,
        max_age: str | None = None,
        **reading: Unpack[ReadingKeywords],
    ) -> pd.DataFrame:
        """Forecast every series in `data`, and their total if the fleet has one.

        Parameters
        ----------
        data : path, DataFrame or list of them, optional
            Recent measurements, with the id column. Optional only for horizon 0 models that use weather alone.
        future : path, DataFrame or list of them, optional
            The future covariates for the forecast times. Without the id column, they apply to every series.
        jobs : int, default 1
            The number of worker processes.
        weather, at, max_age : optional
            As for `Forecaster.predict`.
        **reading
            The settings under Other Parameters, for data in another format than the training data.

        Returns
        -------
        pandas.DataFrame
            The columns of `Forecaster.predict`, preceded by `id`. The total has the id "total". `attrs["issued"]`
            maps each id to its issue time.

        Raises
        ------
        InputError
            If the data cannot be read, no id in them has a model, or every series fails.

        Warns
        -----
        UserWarning
            For each series that is omitted from the result, with the cause.
        """
        forecast, failures = self.predict_with_failures(
            data, future, jobs, weather=weather, at=at, max_age=max_age, **reading
        )
        for series_id, message in failures.items():
            warnings.warn(f"No forecast for {series_id!r}. {message}", stacklevel=2)
        return forecast

    def predict_with_failures(
        self,
        data: Source | None = None,
        future: Source | None = None,
        jobs: int = 1,
        *,
        weather: Source | None = None,
        at: object = None,
        max_age: str | None = None,
        **reading: Any,
    ) -> tuple[pd.DataFrame, dict[str, str]]:
        """Return the result of `predict` and, in place of its warnings, an error message for each omitted id."""
        sources = [source for source in (data, future) if source is not None]
        series_inputs, unmatched = self.match_series(sources, weather, reading)
        request = _Request(reading, at, max_age, needs_hindcast=self.total is not None)
        results, failures = map_series(_predict_series, request, series_inputs, jobs)
        forecasts = {series_id: forecast for series_id, (forecast, _) in results.items()}
        frame = self.combine_forecasts(forecasts, failures, [hindcast for _, hindcast in results.values() if hindcast])
        issue_times = {
            series_id: forecast.attrs["issued"]
            for series_id, forecast in forecasts.items()
            if "issued" in forecast.attrs
        }
        if self.total and issue_times:
            issue_times[TOTAL_ID] = max(issue_times.values())
        notes = (note for forecast in forecasts.values() for note in forecast.attrs.get("notes", []))
        frame.attrs = {"issued": issue_times, "notes": list(dict.fromkeys(notes))}
        return frame, failures | unmatched

    def match_series(
        self, data: Source, weather: Source | None, reading: Mapping[str, Any]
    ) -> tuple[dict[str, SeriesInput], dict[str, str]]:
        """Return each series' forecaster and inputs, and an error message for each id without a model or rows."""
        options = merge_stored_options(parse_read_options(reading), self._first_forecaster.layout)
        sources: Mapping[str, Source | None] = dict.fromkeys(self.forecasters)
        if not isinstance(data, list) or data:
            sources = split_by_id(data, options, self.id_column, self.forecasters)
        weather_sources = split_weather_by_id(weather, self.id_column, {**self.forecasters, **sources})
        weather_sources = self._attach_neighbour_weather(weather_sources)
        series_inputs = {}
        errors = {}
        for series_id, source in sources.items():
            model = self.forecasters.get(series_id, self.template)
            if model is None or (self.total and series_id.lower() == TOTAL_ID):
                errors[series_id] = "The model has no such series. Fit the fleet again."
            else:
                is_new = series_id not in self.forecasters
                series_inputs[series_id] = SeriesInput(model, source, weather_sources[series_id], is_new)
        if not series_inputs:
            example_id = next(iter(self.forecasters))
            raise InputError(f"No value of {self.id_column!r} is one of the model's ids, such as {example_id!r}.")
        for series_id in self.forecasters:
            if series_id not in series_inputs:
                errors[series_id] = "The file has no rows for it."
        return series_inputs, errors

    def combine_forecasts(
        self,
        forecasts: Mapping[str, pd.DataFrame],
        failed_ids: Iterable[str] = (),
        hindcasts: Sequence[SeriesHindcast] = (),
    ) -> pd.DataFrame:
        """Concatenate `forecasts` into one table, and append the total, whose interval `hindcasts` recalibrate.

        A series whose forecast ends before the median start of all forecasts is flagged as stale.
        """
        frame = concatenate_with_ids(forecasts)
        if self._first_forecaster.feature_spec.max_lead and pd.api.types.is_datetime64_any_dtype(frame["time"]):
            times_by_id = frame.groupby("id")["time"]
            is_stale = times_by_id.transform("max") < times_by_id.min().median()
            if is_stale.any():
                warning_column = frame.get("warning", pd.Series(index=frame.index, dtype=str))
                message = f"{self.target} is stale: it stops before the other series"
                frame["warning"] = warning_column.mask(is_stale & warning_column.isna(), message)
        frame = frame.fillna({"warning": ""})
        if self.total:
            total_frame = self.total.sum_forecasts(frame, self._first_forecaster.column_names, failed_ids, hindcasts)
            frame = pd.concat([frame, total_frame], ignore_index=True)
        return frame.fillna({"warning": ""})

    def _attach_neighbour_weather(self, weather_sources: dict[str, Any]) -> dict[str, Any]:
        """Read each site's weather once and attach its neighbours' weather, if the models use it.

        A source that cannot be read is returned unchanged, so that its error is reported for its own series.
        """
        first_forecaster = self._first_forecaster
        spec = first_forecaster.feature_spec.weather
        if not spec or all(variable.site is None for variable in spec.variables) or None in weather_sources.values():
            return weather_sources
        weather_by_site = {}
        for series_id, source in weather_sources.items():
            result = call_catching_errors(
                _read_model_weather, self.forecasters.get(series_id, first_forecaster), source
            )
            if not isinstance(result, TaskFailure):
                weather_by_site[series_id] = result

        def list_neighbours(series_id: str) -> list[str]:
            if series_id not in self.forecasters:
                steps = np.unique(weather_by_site[series_id].steps)
                return find_neighbours(spec, weather_by_site, first_forecaster.layout.clock, steps)[series_id]
            series_spec = self[series_id].feature_spec.weather
            variables = series_spec.variables if series_spec else []
            return [variable.site for variable in variables if variable.site in weather_by_site]

        return weather_sources | {
            series_id: replace(weather, sites={site: weather_by_site[site] for site in list_neighbours(series_id)})
            for series_id, weather in weather_by_site.items()
        }

    @property
    def _first_forecaster(self) -> Forecaster:
        return next(iter(self.forecasters.values()))


def concatenate_with_ids(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `frames`, with their keys in a leading `id` column."""
    return pd.concat(frames, names=["id"]).reset_index("id").reset_index(drop=True)


def _read_model_weather(model: Forecaster, source: Any) -> Any:
    assert model.feature_spec.weather
    return read_weather(source, model.layout, model.feature_spec.weather.format)


def _predict_series(request: _Request, series_input: SeriesInput) -> tuple[pd.DataFrame, SeriesHindcast | None]:
    model = series_input.model
    if series_input.is_new:
        model = build_cold_start_forecaster(model, _read_up_to_issue(model, series_input, request))
    forecast = model.predict(
        series_input.source, weather=series_input.weather, at=request.at, max_age=request.max_age, **request.reading
    )
    if not (request.needs_hindcast and model.feature_spec.max_lead):
        return forecast, None
    series = _read_up_to_issue(model, series_input._replace(is_new=False), request)
    origin = int(series.find_measured_rows(model.feature_spec.target)[-1])
    return forecast, compute_series_hindcast(model, series, origin, origin)


def _read_up_to_issue(model: Forecaster, series_input: SeriesInput, request: _Request) -> Series:
    """Read the rows up to the issue time: all of a new series, and otherwise at least those that a forecast needs."""
    is_latest = request.at is None and not series_input.is_new
    series = read_model_inputs(
        model,
        series_input.source,
        parse_read_options(request.reading),
        layout=make_cold_start_layout(model.layout) if series_input.is_new else None,
        tail=Tail(model.feature_spec.target, model.lookback_rows) if is_latest else None,
    )
    stop = len(series) if request.at is None else min(max(find_issue_row(series, request.at) + 1, 0), len(series))
    return model.attach_weather(series, series_input.weather).slice_rows(0, stop)
