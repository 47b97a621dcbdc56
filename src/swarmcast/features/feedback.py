"""The features of a recursive forecast, in which the forecasts of earlier steps replace measurements."""

import re
from functools import lru_cache

import numpy as np

from swarmcast.features.matrix import LAST_VALUE_NAME, FeatureMatrix, FeatureNames
from swarmcast.features.table import FeatureTable
from swarmcast.features.window import compute_window_statistics, get_statistic_names


class Feedback:
    """Builds the features of each recursive lead in turn.

    A feature is either constant, or a constant plus one statistic of the lag window. The constants of all steps are
    computed at once, from a window of zeros. `direct_forecasts`, of shape (n_direct_leads, n_origins), holds the
    forecasts of the leads before the first recursive one.
    """

    def __init__(self, table: FeatureTable, origins: np.ndarray, direct_forecasts: np.ndarray) -> None:
        spec = table.spec
        direct_count = len(direct_forecasts)
        self._table = table
        self._origins = origins
        self._first_lead = self._lead = direct_count + 1
        leads = np.arange(self._first_lead, spec.max_lead + 1)
        pair_origins = np.tile(origins, len(leads))
        target_rows = (leads[:, None] + origins).ravel()
        zero_window = np.zeros((spec.window, len(target_rows)), np.float32)
        self.features = FeatureMatrix.from_features(
            table.compute_recursive_features(zero_window, pair_origins, target_rows)
        )
        """Ordered by lead, then by origin. It is complete after the last step."""
        self._feature_rows, self._statistic_rows = _find_window_dependencies(
            self.features.names, spec.window, spec.kind == "rich"
        )
        # The newest value comes first, so each step's window begins one row earlier in the buffer.
        self._buffer = np.vstack([np.empty((spec.max_lead, len(origins)), np.float32), table.get_window(origins)])
        self._holiday_effects = table.get_holiday_effect(origins + np.arange(1, spec.max_lead + 1)[:, None])
        adjusted_forecasts = direct_forecasts - self._holiday_effects[:direct_count]
        self._buffer[spec.max_lead - direct_count : spec.max_lead] = adjusted_forecasts[::-1]
        # Missing weather is imputed from the last value, which makes the features non-additive in the window.
        self._steps_without_weather: set[int] = set()
        if table.history.weather:
            _, estimates = table.history.compute_weather_features(target_rows, pair_origins)
            self._steps_without_weather = set(np.flatnonzero(np.isnan(estimates)) // len(origins))

    def compute_next_features(self) -> FeatureMatrix:
        """Compute the features of the current lead, in place in `features`. Call it once for each lead."""
        spec = self._table.spec
        step = self._lead - self._first_lead
        origin_count = len(self._origins)
        window = self._buffer[spec.max_lead - self._lead + 1 :][: spec.window]
        features = self.features.slice_pairs(slice(step * origin_count, (step + 1) * origin_count))
        if step in self._steps_without_weather:
            recomputed = self._table.compute_recursive_features(window, self._origins, self._origins + self._lead)
            features.values[:] = FeatureMatrix.from_features(recomputed).values
        else:
            statistics = compute_window_statistics(window, window[0], spec.kind == "rich")
            features.values[self._feature_rows] += statistics[self._statistic_rows]
        return features

    def append_forecasts(self, forecasts: np.ndarray) -> None:
        """Append the current lead's `forecasts` to the lag window, and advance to the next lead."""
        self._buffer[self._table.spec.max_lead - self._lead] = forecasts - self._holiday_effects[self._lead - 1]
        self._lead += 1


@lru_cache(maxsize=64)
def _find_window_dependencies(names: FeatureNames, window_size: int, is_rich: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix rows that depend on the lag window, and the index of the statistic that each one adds."""
    statistic_indices = {name: index for index, name in enumerate(get_statistic_names(window_size, is_rich))}
    statistic_indices[LAST_VALUE_NAME] = 0
    feature_rows = []
    statistic_rows = []
    for name in (LAST_VALUE_NAME, *names.levels, *names.differences):
        # "off X at lag N" is lag N minus a constant.
        statistic_name = re.sub("^off .* at (?=lag)", "", name)
        if statistic_name in statistic_indices:
            feature_rows.append(names.row_indices[name])
            statistic_rows.append(statistic_indices[statistic_name])
    return np.array(feature_rows), np.array(statistic_rows)
