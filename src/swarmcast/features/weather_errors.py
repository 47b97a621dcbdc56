"""Features of the recent errors of the weather-based estimate of the target."""

import numpy as np

from swarmcast.features.columns import Query
from swarmcast.features.history import History
from swarmcast.features.signal import Signal, compute_row_mean, fill_nan
from swarmcast.features.weather.table import get_steps_per_hour

BIAS_CYCLES = 7  # Cycles in the long-term mean error. More are less noisy, and track an outage or soiling later.
CHUNK_ROWS = 20_000  # Larger chunks take fewer calls and more memory.


class WeatherErrors:
    """The target minus its weather estimate, for origins from `first_origin` on.

    Each row's estimate uses the newest weather run that had arrived by that row.
    """

    def __init__(self, history: History, first_origin: int) -> None:
        self._history = history
        first_row = max(0, first_origin - BIAS_CYCLES * history.spec.trailing_steps)
        chunks = np.array_split(np.arange(first_row, len(history)), 1 + (len(history) - first_row) // CHUNK_ROWS)
        estimates = np.concatenate([history.compute_weather_features(rows, rows)[1] for rows in chunks])
        self._estimates = Signal(estimates, first_row)
        self._errors = Signal(history.target.values[first_row:] - estimates, first_row)

    def compute_features(self, query: Query, last_value: np.ndarray, estimate: np.ndarray) -> dict[str, np.ndarray]:
        """Return the features "off weather ...", with 0 for NaN.

        `last_value` is the target at `query.window_ends`, and `estimate` the weather estimate at `query.target_rows`.
        """
        history = self._history
        spec = history.spec
        origins, window_ends = query.origins, query.window_ends
        if window_ends is origins:
            last_estimate = self._estimates.get_values(origins)
        else:
            _, last_estimate = history.compute_weather_features(window_ends, origins)
        missing_mask = np.isnan(last_estimate)
        if missing_mask.any():  # A file with only the newest run starts after the origin.
            last_estimate[missing_mask] = history.compute_weather_features(
                window_ends[missing_mask] + 1, origins[missing_mask]
            )[1]
        columns = {"at lag 0": last_value - last_estimate}

        widths = {"cycle": spec.trailing_steps, "cycles": BIAS_CYCLES * spec.trailing_steps}
        if not spec.recursive:
            widths["3 hours"] = 3 * get_steps_per_hour(history.clock)
        columns |= {f"in {name}": self._errors.compute_trailing_mean(origins, width) for name, width in widths.items()}
        # The long-term relative error, applied to the estimate at the target row.
        magnitude = (
            np.abs(self._estimates.compute_trailing_mean(origins, widths["cycles"]) - history.standardized_zero) + 0.1
        )
        columns["in proportion"] = columns["in cycles"] / magnitude * np.abs(estimate - history.standardized_zero)
        if spec.seasonal and spec.cycle:
            min_cycle_lags = np.maximum(-((origins - query.target_rows) // spec.cycle.steps), 1)
            cycle_lags = min_cycle_lags[:, None] + np.arange(BIAS_CYCLES)
            lagged_rows = query.target_rows[:, None] - cycle_lags * spec.cycle.steps
            # The mean error at the same time of day, and the estimate's anomaly against that time's mean estimate.
            columns["at this time"] = compute_row_mean(self._errors.get_values(lagged_rows))
            columns["as usual"] = estimate - compute_row_mean(self._estimates.get_values(lagged_rows))
        return {f"off weather {name}": fill_nan(values, 0) for name, values in columns.items()}
