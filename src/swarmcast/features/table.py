"""The only source of features, shared by tuning, back-tests and live forecasts."""

import copy
from functools import cached_property

import numpy as np

from swarmcast.features.adjusted_profiles import add_adjusted_features
from swarmcast.features.calendar import DAY, YEAR
from swarmcast.features.columns import Features, Query, encode_cyclic
from swarmcast.features.day_profiles import get_effective_weekday
from swarmcast.features.history import History
from swarmcast.features.profile_table import ProfileTable, compute_cycle_lags, get_profile_lookback
from swarmcast.features.seasonal import add_profile_features
from swarmcast.features.signal import Signal, compute_row_mean, fill_nan
from swarmcast.features.weather_errors import WeatherErrors
from swarmcast.features.window import MEAN_CHANGE_NAME, compute_window_statistics, get_statistic_names

HIGHER_HARMONICS = (3, 4, 6)  # They let a network distinguish adjacent hours.
FLAGGED_WEEKDAYS = frozendict({"Monday": 0, "Friday": 4, "Saturday": 5, "Sunday": 6})


class FeatureTable:
    """Computes the features of a history for origins from `first_origin` on."""

    def __init__(self, history: History, first_origin: int = 0) -> None:
        self.history = history
        self.spec = history.spec
        self._first_row = max(0, first_origin - get_profile_lookback(self.spec))
        self._holiday_effect = _compute_holiday_effect(history)
        self._adjusted_history = history
        if self._holiday_effect is not None:
            # Holidays fall in different weeks each year, so features are computed with their effects removed.
            self._adjusted_history = copy.copy(history)
            self._adjusted_history.target = Signal(history.target.values - self._holiday_effect.values)
        self._profiles = ProfileTable(self._adjusted_history, self._first_row) if self.spec.seasonal else None

    def compute_features(self, origins: np.ndarray, leads: np.ndarray) -> Features:
        """Compute the features of the pairs (`origins[i]`, `leads[i]`). Origins are rows, and leads are steps."""
        return self._build_features(self.get_window(origins), origins, origins, origins + leads)

    def compute_recursive_features(self, window: np.ndarray, origins: np.ndarray, target_rows: np.ndarray) -> Features:
        """Compute the features one step after `window`, which holds forecasts for the rows after `origins`."""
        return self._build_features(window, origins, target_rows - 1, target_rows)

    def get_window(self, origins: np.ndarray) -> np.ndarray:
        """Return the target's lags without holiday effects, shape (n_lags, n_origins), newest first."""
        return self._adjusted_history.target.get_values(origins - np.arange(self.spec.window)[:, None])

    def get_holiday_effect(self, rows: np.ndarray) -> np.ndarray:
        """Return the total standardized effect of the named holidays at `rows`."""
        return (
            np.zeros(rows.shape, np.float32) if self._holiday_effect is None else self._holiday_effect.get_values(rows)
        )

    def _build_features(
        self, window: np.ndarray, origins: np.ndarray, window_ends: np.ndarray, target_rows: np.ndarray
    ) -> Features:
        spec = self.spec
        is_rich = spec.kind == "rich"
        last_value = self._impute_last_value(window, origins)
        statistics = compute_window_statistics(window, last_value, is_rich)
        statistics_by_name = dict(zip(get_statistic_names(len(window), is_rich), statistics, strict=True))
        query = Query(origins, window_ends, target_rows, statistics_by_name)
        features = Features(last_value=last_value, scale=np.ones(len(origins), np.float32))
        if is_rich:
            self._add_rich_features(features, query)
        else:
            self._add_window_features(features, query)
        if self.history.weather:
            self._add_weather_features(features, query)
        if spec.error_scale:
            self._add_series_features(features, spec.error_scale)
        return features

    def _impute_last_value(self, window: np.ndarray, origins: np.ndarray) -> np.ndarray:
        if self.spec.kind == "same-time":
            return np.zeros(len(origins), np.float32)
        recent_mean = fill_nan(
            self._adjusted_history.target.compute_trailing_mean(origins, self.spec.trailing_steps), 0
        )
        return fill_nan(window[0], recent_mean)

    def _add_rich_features(self, features: Features, query: Query) -> None:
        self._add_lag_features(features, query)
        self._add_calendar_features(features, query)
        self._add_covariate_features(features, query)
        if self._profiles:
            add_profile_features(features, self._profiles, query)
            if self.spec.has_adjusted_profiles:
                add_adjusted_features(features, self._profiles, query)
        elif self.spec.cycle and self.spec.cycle.steps > 1:
            target_mean = self._compute_seasonal_mean(query.target_rows, query.origins)
            window_end_mean = self._compute_seasonal_mean(query.window_ends, query.origins)
            features.differences["usual change"] = target_mean - window_end_mean
        if self._holiday_effect is not None:
            self._restore_holiday_effect(features, self._holiday_effect.get_values(query.target_rows))

    def _add_series_features(self, features: Features, error_scale: float) -> None:
        """Add a global model's static features: the log error scale, the log seasonal change and the one-hot id."""
        pair_count = len(features.last_value)
        one_hot = self.spec.series_one_hot
        features.series_scale = np.full(pair_count, error_scale, np.float32)
        features.series_index = np.full(pair_count, one_hot.index(1) if 1 in one_hot else -1, np.int8)
        constants = {
            "usual error": np.log(error_scale),
            "weekly change": np.log(self.spec.standardizer.seasonal_change),
        }
        constants |= {str(index): flag for index, flag in enumerate(one_hot)}
        for name, value in constants.items():
            features.exogenous["series", name] = np.full(pair_count, value, np.float32)

    def _add_weather_features(self, features: Features, query: Query) -> None:
        weather_features, estimate = self.history.compute_weather_features(query.target_rows, query.origins)
        estimate = fill_nan(estimate, features.last_value)
        features.exogenous |= weather_features
        features.levels["weather estimate"] = estimate
        if self.spec.kind == "same-time":
            seconds = self.history.seconds[query.target_rows]
            columns = encode_cyclic("cycle", seconds % DAY / DAY)
            columns |= encode_cyclic("half cycle", 2 * (seconds % DAY) / DAY)
            if self.spec.yearly:
                columns |= encode_cyclic("year", seconds % YEAR / YEAR)
            features.exogenous |= {("calendar", name): values for name, values in columns.items()}
        else:
            features.differences |= self._weather_errors.compute_features(query, features.last_value, estimate)

    @cached_property
    def _weather_errors(self) -> WeatherErrors:
        return WeatherErrors(self.history, self._first_row)

    def _restore_holiday_effect(self, features: Features, effect: np.ndarray) -> None:
        """Add the holiday `effect` at the target rows to every level, and as a feature."""
        features.last_value = features.last_value + effect
        features.levels = {name: values + effect for name, values in features.levels.items()}
        holiday = next(covariate for covariate in self.spec.covariates if covariate.is_named_holiday)
        features.exogenous[holiday.name, "effect of all holidays"] = effect

    def _add_window_features(self, features: Features, query: Query) -> None:
        """Add the lags of every column, counted from the target row for future covariates and else from the origin."""
        spec = self.spec
        features.levels |= query.window_statistics
        for covariate, signal in zip(spec.covariates, self.history.covariates, strict=True):
            rows = query.target_rows if covariate.known else query.origins
            for lag in range(spec.covariate_lags):
                features.exogenous[covariate.name, f"lag {lag}"] = signal.get_values(rows - lag)
        if spec.max_lead > 1 and not spec.recursive:
            # One model serves all leads, so it needs the lead, the calendar and the seasonal lag of the target row.
            self._add_calendar_features(features, query)
            if spec.cycle:
                seasonal_lags = -((query.origins - query.target_rows) // spec.cycle.steps) * spec.cycle.steps
                lagged_values = self.history.target.get_values(query.target_rows - seasonal_lags)
                features.levels["last cycle"] = fill_nan(lagged_values, features.last_value)

    def _add_lag_features(self, features: Features, query: Query) -> None:
        history = self._adjusted_history
        span = self.spec.trailing_steps
        statistics = query.window_statistics
        features.levels |= {name: values for name, values in statistics.items() if name != MEAN_CHANGE_NAME}
        for name, width in (("quarter cycle", max(2, span // 4)), ("cycle", span), ("7 cycles", 7 * span)):
            if width >= span or not self.spec.recursive:
                features.levels[f"{name} mean"] = history.target.compute_trailing_mean(query.origins, width)
        features.differences[MEAN_CHANGE_NAME] = statistics[MEAN_CHANGE_NAME]
        features.differences["jumps in cycle"] = history.absolute_changes.compute_trailing_mean(query.origins, span)

    def _compute_seasonal_mean(self, rows: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return a smoothed mean of the same time in 14 earlier cycles, for seasonality too weak for a profile."""
        cycle = self.spec.cycle
        assert cycle
        end_rows = rows + cycle.hour_steps
        lagged_rows = end_rows - compute_cycle_lags(self.history, end_rows, origins) * cycle.steps
        unique_rows, inverse = np.unique(lagged_rows, return_inverse=True)
        means = self._adjusted_history.target.compute_trailing_mean(
            unique_rows[:, None] - cycle.steps * np.arange(14), 2 * cycle.hour_steps
        )
        return compute_row_mean(means)[inverse]

    def _add_calendar_features(self, features: Features, query: Query) -> None:
        spec = self.spec
        columns: dict[str, np.ndarray] = {}
        if spec.max_lead > 1:
            leads = query.target_rows - query.window_ends
            columns |= {"lead": leads, "log lead": np.log(leads)}
        target_seconds = self.history.seconds[query.target_rows]
        if spec.cycle and spec.cycle.steps > 1:
            period = DAY if spec.cycle.daily else YEAR if self.history.clock.has_timestamps else spec.cycle.steps
            phase = (target_seconds % period / period).astype(np.float32)
            columns["time in cycle"] = phase
            columns |= encode_cyclic("cycle", phase)
            columns |= encode_cyclic("half cycle", 2 * phase)
            columns |= encode_cyclic("origin", self.history.seconds[query.window_ends] % period / period)
            if spec.has_adjusted_profiles:
                for harmonic in HIGHER_HARMONICS:
                    columns |= encode_cyclic(f"1/{harmonic} cycle", harmonic * phase)
        if spec.cycle and spec.cycle.daily and spec.seasonal:
            weekdays = get_effective_weekday(spec, target_seconds)
            columns["weekday"] = weekdays
            columns |= {name: weekdays == weekday for name, weekday in FLAGGED_WEEKDAYS.items()}
        if spec.yearly:
            columns |= encode_cyclic("year", target_seconds % YEAR / YEAR)
        features.exogenous |= {("calendar", name): values for name, values in columns.items()}

    def _add_covariate_features(self, features: Features, query: Query) -> None:
        spec = self.spec
        span = spec.trailing_steps
        hour_steps = spec.cycle.hour_steps if spec.cycle else 1
        last_rows = self.history.get_last_known_rows(query.target_rows, query.origins)
        for covariate, signal in zip(spec.covariates, self.history.covariates, strict=True):
            if covariate.is_named_holiday:
                continue
            rows = query.target_rows if covariate.known else query.origins
            value = signal.get_values(rows)
            columns = {"value": value}
            if covariate.known:
                columns["change since origin"] = value - signal.get_values(query.window_ends)
            if covariate.has_lag_features and covariate.is_binary and covariate.known:
                columns["a cycle ago"] = signal.get_values(rows - span)
                columns["7 cycles ago"] = signal.get_values(rows - 7 * span)
                columns["at the end"] = signal.get_values(
                    np.minimum(rows + span // 2, last_rows)
                )  # Half a cycle later.
            elif covariate.has_lag_features and covariate.known:
                columns["cycle mean"] = signal.compute_trailing_mean(rows, span)
                for offset in sorted({-2 * hour_steps, -hour_steps, -1, 1, hour_steps, -covariate.delay or 1}):
                    columns[f"{offset:+} steps"] = signal.get_values(np.minimum(rows + offset, last_rows)) - value
            elif covariate.has_lag_features:
                columns["change"] = value - signal.get_values(rows - 1)
                columns["rise"] = value - signal.compute_trailing_mean(rows, 6)
                columns["quarter cycle mean"] = signal.compute_trailing_mean(rows, max(2, span // 4))
                if covariate.delay:
                    delayed_target_rows = np.minimum(query.target_rows - covariate.delay, rows)
                    delayed_window_ends = np.minimum(query.window_ends - covariate.delay, rows)
                    columns["delayed change"] = signal.get_values(delayed_target_rows) - signal.get_values(
                        delayed_window_ends
                    )
            features.exogenous |= {(covariate.name, name): values for name, values in columns.items()}


def _compute_holiday_effect(history: History) -> Signal | None:
    effects = history.day_profiles.holiday_effects
    if effects is None:
        return None
    return Signal(effects @ np.nan_to_num([signal.values for signal in history.covariates]))
