"""The naive forecasts that every model is compared with."""

import numpy as np

from swarmcast.features.calendar import Cycle

MAX_LOOKBACK_CYCLES = 8  # Searched for a value to repeat. More bridges longer gaps, with older values.


def compute_naive_forecasts(
    measured: np.ndarray, origins: np.ndarray, leads: np.ndarray, cycle: Cycle | None
) -> dict[str, np.ndarray]:
    """Return the naive forecasts by name, each of shape (origins, leads).

    If the value to repeat is missing, the previous value (or that of the previous cycle) is repeated instead. At
    horizon 0 the only naive forecast is the mean of the rows before the first origin.
    """
    if not leads.any():
        return {"mean": np.full((len(origins), 1), np.nanmean(measured[: origins[0]]))}
    last_measured_rows = np.maximum.accumulate(np.where(np.isnan(measured), 0, np.arange(len(measured))))
    persistence = np.repeat(measured[last_measured_rows[origins], None], len(leads), axis=1)
    forecasts = {"persistence": persistence}
    for name, period in get_naive_periods(cycle).items():
        min_cycles = -(-leads // period)
        forecast = np.full(persistence.shape, np.nan)
        for extra_cycles in range(MAX_LOOKBACK_CYCLES):
            rows = origins[:, None] + leads - (min_cycles + extra_cycles) * period
            forecast = np.where(np.isnan(forecast) & (rows >= 0), measured.take(rows, mode="clip"), forecast)
        forecasts[name] = np.where(np.isnan(forecast), persistence, forecast)
    return forecasts


def get_naive_periods(cycle: Cycle | None) -> dict[str, int]:
    """Return the period of each seasonal naive forecast, in steps, by name."""
    if cycle is None:
        return {}
    if cycle.steps == 1:
        return {"seasonal_naive": 7}
    if cycle.daily:
        return {"seasonal_naive": cycle.steps, "weekly_naive": 7 * cycle.steps}
    return {"seasonal_naive": cycle.steps}
