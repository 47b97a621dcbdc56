"""Reading of the series and the weather that the settings specify."""

from dataclasses import dataclass, field, fields, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from swarmcast.data import Clock, Layout, ReadOptions, Series, Source, read_series
from swarmcast.data.clock import DAY_US, SECOND_US, parse_duration
from swarmcast.data.read.sources import open_tables
from swarmcast.data.series import match_name
from swarmcast.data.weather.comparison import MeasuredColumns
from swarmcast.data.weather.pivot import list_column_names
from swarmcast.data.weather.reader import INFERENCE_FRACTION, open_weather, read_weather
from swarmcast.data.weather_forecasts import WeatherFormat
from swarmcast.errors import InputError
from swarmcast.features.schedule import parse_issue_time
from swarmcast.forecasting.timing import assign_runs_to_origins
from swarmcast.settings.definitions import Settings, get_horizon
from swarmcast.training.columns import ALL_COLUMNS

TIME_ORDERED_SETTINGS = ("weather", "holidays", "test_start", "refit_every", "retune_every", "train_window")


def read_input_series(source: Source, settings: Settings, reference_format: WeatherFormat | None = None) -> Series:
    """Read the columns of `source` that `settings` name, with the weather.

    `reference_format` overrides the weather's format, so that all series of a pool get the same variables.
    """
    options = build_read_options(settings)
    weather_tables = [] if settings.weather is None else open_weather(settings.weather)
    tables = open_tables(source, options)
    other_columns = [*settings.past, *(name for name in (settings.exclude, settings.capacity) if isinstance(name, str))]
    weather_headers = [list_column_names(table) for table in weather_tables if settings.known]
    known = [name for name in settings.known if not any(match_name(name, header) for header in weather_headers)]
    if ALL_COLUMNS in known and not any(match_name(ALL_COLUMNS, table.column_names) for table in tables):
        full_series = read_series(tables, options, require_regular_step=settings.horizon != 0)
        assigned_columns = {full_series.resolve_name(name) for name in (settings.target, *other_columns)}
        numeric_columns = [
            name
            for name in full_series.layout.sentinels
            if name not in assigned_columns and not np.isnan(full_series.columns[name]).all()
        ]
        known = [*numeric_columns, *(name for name in known if name != ALL_COLUMNS)]
    is_ordered = settings.horizon != 0 or bool(weather_tables)
    series = read_series(
        tables,
        options,
        [settings.target, *known, *other_columns],
        future_covariates=known,
        require_regular_step=is_ordered,
    )
    if weather_tables:
        selected_columns = () if ALL_COLUMNS in settings.known else settings.known
        input_format = reference_format or build_weather_format(settings)
        measured = _select_measured_columns(series, settings)
        weather = read_weather(weather_tables, series.layout, input_format, selected_columns, measured)
        if series.clock.parse_step_count(get_horizon(settings), "`horizon`"):
            weather = assign_runs_to_origins(weather, series.layout, settings.day_ahead or settings.issue_time)
        series = replace(series, weather=weather)
    return _shuffle_rows(series, settings) if settings.split == "random" else series


def _select_measured_columns(series: Series, settings: Settings) -> MeasuredColumns:
    """Return the target and the `past` columns, which the weather must not be a copy of."""
    clock = series.clock
    columns = {name: series.columns[name] for name in map(series.resolve_name, (settings.target, *settings.past))}
    training_row_count = int(len(series) * min(INFERENCE_FRACTION, 1 - settings.test_size))
    if settings.test_start is not None and clock.has_timestamps:
        training_row_count = min(training_row_count, max(clock.find_row(settings.test_start), 0))
    lead_steps = clock.parse_step_count(get_horizon(settings), "`horizon`") + clock.parse_step_count(
        settings.gap, "`gap`"
    )
    if settings.day_ahead:
        max_lead_ticks = 2 * DAY_US - parse_issue_time(settings.day_ahead) * SECOND_US
    else:
        max_lead_ticks = lead_steps * clock.step
    return MeasuredColumns(clock, columns, training_row_count, max_lead_ticks)


def build_read_options(settings: Settings) -> ReadOptions:
    """Return the subset of `settings` that the file reader uses."""
    return ReadOptions(**{field.name: getattr(settings, field.name) for field in fields(ReadOptions)})


def build_weather_format(settings: Settings) -> WeatherFormat:
    """Return the format of the weather files as far as `settings` specify it."""
    if settings.weather_delay and not settings.issued:
        raise InputError("`weather_delay` is added to the issue time. Name its column with `issued`.")
    delay = parse_duration(settings.weather_delay, "`weather_delay`") if settings.weather_delay else None
    return WeatherFormat(Layout(), settings.issued, settings.lead, delay, direction_columns=list(settings.direction))


@dataclass(frozen=True)
class ShuffledClock(Clock):
    """A clock that counts shuffled rows as steps, and displays their original timestamps or row numbers.

    Its repr is part of a run's fingerprint.
    """

    original: Clock = field(default_factory=Clock)
    order: np.ndarray = field(default_factory=lambda: np.empty(0, int), repr=False, compare=False)

    def _get_original_rows(self, rows: ArrayLike) -> np.ndarray:
        return self.order.take(self.get_ticks(rows), mode="clip")

    def get_instants(self, rows: ArrayLike) -> np.ndarray:
        """Return the original instants of `rows`."""
        return self.original.get_instants(self._get_original_rows(rows))

    def get_time_index(self, rows: ArrayLike) -> pd.Index:
        """Return the original timestamps or row numbers of `rows`."""
        return self.original.get_time_index(self._get_original_rows(rows))

    def format_iso(self, rows: ArrayLike) -> list[str]:
        """Format the original timestamps or row numbers of `rows`."""
        return self.original.format_iso(self._get_original_rows(rows))


def _shuffle_rows(series: Series, settings: Settings) -> Series:
    if str(settings.horizon) != "0":
        raise InputError(
            "`split='random'` would train a forecast on rows after its origin. It is for a table at `horizon=0`."
        )
    for name in TIME_ORDERED_SETTINGS:
        if getattr(settings, name) is not None:
            raise InputError(f"`{name}` needs the rows in time order. Omit it or `split='random'`.")
    measured_rows = series.find_measured_rows(settings.target)
    stop = measured_rows[-1] + 1 if len(measured_rows) else 0
    # The order is independent of `seed`, so that runs are compared on the same rows. The rows to predict stay last.
    order = np.append(np.random.default_rng(0).permutation(measured_rows), np.arange(stop, len(series)))
    columns = {name: values[order] for name, values in series.columns.items()}
    return replace(series, columns=columns, clock=ShuffledClock(original=series.clock, order=order))
