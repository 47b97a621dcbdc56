"""A series with its cleaning rules, which determine the rows that may be trained on and scored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from swarmcast.data import Cleaner, Series, StopRule
from swarmcast.evaluation.splits import select_backtest_origins
from swarmcast.forecasting.angles import unwrap_angles
from swarmcast.forecasting.dataset import Dataset, find_complete_rows, find_excluded_rows
from swarmcast.forecasting.preprocessor import ForecastSpec


@dataclass(frozen=True, eq=False, kw_only=True)
class Measurements:
    """A series and the cleaning rules that were fitted on its training rows.

    Attributes
    ----------
    series : Series
        All rows, as they were read.
    target : str
        Name of the target column.
    exclude : str or None
        Name of the column whose nonzero rows are neither trained on nor scored.
    cleaner : Cleaner
        Fault detection and gap filling.
    stop_rule : StopRule
        Detection of plant stops, which are not trained on.
    mean_direction : float or None
        Circular mean in degrees of a direction target at horizon 0, for which it is the naive forecast.
    """

    series: Series
    target: str
    exclude: str | None
    cleaner: Cleaner
    stop_rule: StopRule
    mean_direction: float | None = None

    @cached_property
    def measured(self) -> np.ndarray:
        """The raw target, up to its last non-missing value."""
        values = self.series.columns[self.target]
        last_row = np.flatnonzero(~np.isnan(values))[-1]
        return values[: last_row + 1]

    @cached_property
    def actual(self) -> np.ndarray:
        """The values that forecasts are scored against: NaN at excluded rows, and unaffected by automatic cleaning."""
        if self.exclude is None:
            return self.measured
        is_excluded = find_excluded_rows(self.series, self.exclude)[: len(self.measured)]
        return np.where(is_excluded, np.nan, self.measured)

    @cached_property
    def valid_target(self) -> np.ndarray:
        """The input of the naive forecasts: `actual`, with NaN at the rows that causal cleaning flagged."""
        faults = self.cleaner.flag_faults(self.series, self.target, non_causal=False)[: len(self.measured)]
        return np.where(faults, np.nan, self.actual)

    def build_dataset(self, stop: int) -> Dataset:
        """Return the rows before `stop`, cleaned without access to any later row."""
        series = self.series.slice_rows(0, stop)
        is_invalid = (self.cleaner.flag_faults(series, self.target, non_causal=True) > 0) | self.stop_rule.flag_stops(
            series
        )
        if series.weather:  # Rows without weather get no label, so that the folds divide only trainable rows.
            steps = np.arange(stop) + series.clock.first_step
            is_invalid |= ~series.weather.has_forecast(steps, steps)
        inputs = self.cleaner.clean_inputs(series)
        labels = np.where(is_invalid, np.nan, self.actual[:stop])
        if self.target in self.cleaner.direction_columns:
            labels = unwrap_angles(labels, inputs[self.target])
        return Dataset(inputs, labels, series.clock, series.weather)

    def build_full_dataset(self) -> Dataset:
        """Return the dataset of all rows up to the last measurement."""
        return self.build_dataset(len(self.measured))

    def find_origins(self, spec: ForecastSpec, start: int, stride: int, origin_seconds: int | None) -> np.ndarray:
        """Return the origins, from the row before `start` on, whose complete forecast can be issued and scored.

        Every `stride`-th origin is returned. With `origin_seconds`, a local time of day, there is one origin per day.
        """
        features = spec.features
        clock = self.series.clock
        weather = self.series.weather
        required_lead = 1 if features.schedule else features.max_lead
        origins = select_backtest_origins(self.measured, clock, start, required_lead, stride, origin_seconds)
        if features.kind == "same-time":
            origins = origins[find_complete_rows(features, self.cleaner.clean_inputs(self.series))[origins]]
        if not (features.schedule or weather) or not len(origins):
            return origins
        target_rows = origins[:, None] + spec.leads
        is_available = target_rows < len(self.measured)
        if weather:
            is_available &= weather.has_forecast(target_rows + clock.first_step, origins[:, None] + clock.first_step)
        is_issued = features.schedule.mask_delivery_leads(clock, origins, spec.leads) if features.schedule else True
        return origins[(is_available | np.logical_not(is_issued)).all(axis=1)]

    def take_at_leads(self, spec: ForecastSpec, values: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return `values` at each origin's leads, shape (n_origins, n_leads), with NaN at unscheduled leads."""
        lead_values = values.take(origins[:, None] + spec.leads, mode="clip")
        schedule = spec.features.schedule
        if not schedule:
            return lead_values
        return np.where(schedule.mask_delivery_leads(self.series.clock, origins, spec.leads), lead_values, np.nan)
