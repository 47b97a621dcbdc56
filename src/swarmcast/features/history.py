"""A series and its covariates, standardized according to a `FeatureSpec`."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from swarmcast.data import Clock
from swarmcast.data.weather_forecasts import Weather
from swarmcast.features.calendar import get_hour
from swarmcast.features.day_profiles import DayProfiles, classify_day_types
from swarmcast.features.signal import Signal
from swarmcast.features.spec import FeatureSpec
from swarmcast.features.weather.table import WeatherFeatures, WeatherTable


class History:
    """The standardized inputs from which features are computed.

    `inputs` must be causal (each row cleaned without later rows) and extend to the last row to be forecast.
    """

    def __init__(
        self,
        spec: FeatureSpec,
        day_profiles: DayProfiles,
        inputs: Mapping[str, np.ndarray],
        clock: Clock,
        weather: Weather | None = None,
    ) -> None:
        self.spec = spec
        self.day_profiles = day_profiles
        self.clock = clock
        self.seconds = clock.get_local_seconds(np.arange(len(inputs[spec.target])))
        self.target = Signal(spec.standardizer.transform(inputs[spec.target]))
        self._covariate_values = [covariate.compute_values(inputs, self.seconds) for covariate in spec.covariates]
        self.covariates = [
            Signal(covariate.standardizer.transform(values))
            for covariate, values in zip(spec.covariates, self._covariate_values, strict=True)
        ]
        self.weather = WeatherTable(spec.weather, weather, clock) if spec.weather and weather else None

    def __len__(self) -> int:
        return len(self.seconds)

    @cached_property
    def day_types(self) -> np.ndarray:
        """The day type of each row: its weekday, or `SPECIAL_DAY`."""
        return classify_day_types(self.spec, self._covariate_values, self.seconds)

    @cached_property
    def hours(self) -> np.ndarray:
        """The local hour of each row."""
        return get_hour(self.seconds)

    @cached_property
    def day_shape(self) -> Signal:
        """The typical deviation from the previous week's mean for each row's day type and hour."""
        return Signal(self.day_profiles.day_shape[self.day_types, self.hours])

    @cached_property
    def absolute_changes(self) -> Signal:
        """The absolute first differences of the target."""
        return Signal(np.abs(np.diff(self.target.values)), first_row=1)

    def get_same_time_rows(self, rows: np.ndarray, lags: np.ndarray) -> np.ndarray:
        """Return the rows that precede `rows` by `lags` steps of local time, shape (n_rows, n_lags).

        No result is later than `rows - lags[0]`, so a daylight saving transition cannot expose a later row.
        """
        lagged_rows = rows[:, None] - lags
        offsets = self._daylight_saving_offsets
        if offsets is None:
            return lagged_rows
        corrections = offsets.take(rows, mode="clip")[:, None] - offsets.take(lagged_rows, mode="clip")
        return np.minimum(lagged_rows + corrections, lagged_rows[:, :1])

    @cached_property
    def _daylight_saving_offsets(self) -> np.ndarray | None:
        """The steps by which local time has shifted since row 0, or None if it never shifts."""
        if not self.clock.zone or self.clock.follows_local_time or not self.clock.step_seconds:
            return None
        local_steps = np.rint((self.seconds - self.seconds[0]) / self.clock.step_seconds).astype(int)
        offsets = local_steps - np.arange(len(self))
        return offsets if offsets.any() else None

    def get_last_known_rows(self, rows: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return the last row of the future covariates that a forecast of each of `rows` may read.

        It is the end of the horizon or, on a day-ahead schedule, the end of the row's day if that is earlier.
        """
        horizon_ends = origins + self.spec.max_lead
        if not self.spec.schedule:
            return horizon_ends
        return np.minimum(horizon_ends, self._day_end_rows.take(rows, mode="clip"))

    @cached_property
    def _day_end_rows(self) -> np.ndarray:
        assert self.spec.schedule
        days = np.maximum.accumulate(self.spec.schedule.get_delivery_day(self.seconds))
        return days.searchsorted(days, "right") - 1

    def compute_weather_features(self, rows: np.ndarray, origins: np.ndarray) -> tuple[WeatherFeatures, np.ndarray]:
        """Return the weather features of `rows` as available at `origins`, and the target estimated from them."""
        assert self.weather and self.day_profiles.conversion
        max_offsets = self.get_last_known_rows(rows, origins) - rows if self.spec.max_lead else None
        features = self.weather.compute_features(self.weather.find_entries(rows, origins), max_offsets)
        seconds = self.seconds.take(rows, mode="clip")
        return features, self.day_profiles.conversion.estimate_target(self.weather.spec, features, seconds)

    def to_original_units(self, values: np.ndarray) -> np.ndarray:
        """Convert standardized target `values` to original units."""
        return self.spec.standardizer.inverse_transform(values)

    @property
    def standardized_zero(self) -> float:
        """The standardized value of a target of zero."""
        return -self.spec.standardizer.mean / self.spec.standardizer.std
