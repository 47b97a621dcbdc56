"""A simulated wind farm and solar plant with their weather forecasts."""

import numpy as np
import pandas as pd
from operation_data import make_ar1_series, make_hourly_frame

HOUR = pd.Timedelta("1h")


def simulate_wind_farm(row_count=1200, seed=0):
    """Return power and weather runs, issued every 12 hours for 48 hours, with errors that grow with lead."""
    rng = np.random.default_rng(seed)
    u, v = 5 + 4 * make_ar1_series(row_count + 60, rng, 0.9), 3 * make_ar1_series(row_count + 60, rng, 0.9)
    power = 100 * np.clip((np.hypot(u, v) - 3) / 8, 0, 1) ** 2
    times = pd.date_range("2024-01-01", periods=row_count + 60, freq="h")
    issue, lead = (grid.ravel() for grid in np.meshgrid(np.arange(0, row_count, 12), np.arange(1, 49), indexing="ij"))
    components = {"u100": u, "v100": v}
    forecasts = {name: actual[issue + lead] + rng.normal(0, 0.1 + lead / 60) for name, actual in components.items()}
    runs = pd.DataFrame({"issued": times[issue], "time": times[issue + lead], **forecasts})
    return make_hourly_frame(row_count, y=power[:row_count] + rng.uniform(0, 1, row_count)), runs


def simulate_solar_plant(row_count=1200, seed=0):
    """Return power and weather without runs. The radiation is accumulated since midnight."""
    rng = np.random.default_rng(seed)
    ghi = (
        800
        * np.sin((np.arange(row_count + 48) - 6) * np.pi / 12).clip(0).round(9)
        * rng.uniform(0.2, 1, row_count + 48)
    )
    weather = make_hourly_frame(row_count + 48, ssrd=(3600 * ghi).reshape(-1, 24).cumsum(axis=1).ravel())
    return make_hourly_frame(row_count, y=ghi[:row_count] / 10 * rng.normal(1, 0.03, row_count)), weather
