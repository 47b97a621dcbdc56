"""Synthetic series for the tests of daily operation."""

import numpy as np
import pandas as pd

WEEK_ROWS = 168
RIDGE_OPTIONS = {"model": "ridge", "trials": 3, "jobs": 1}


def make_hourly_frame(row_count, **columns):
    """Return a frame of `columns` with hourly timestamps from 2024-01-01."""
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=row_count, freq="h"), **columns})


def make_ar1_series(row_count, rng, autocorrelation=0.9):
    """Return a stationary AR(1) series of unit variance."""
    values = rng.normal(size=row_count) * np.sqrt(1 - autocorrelation**2)
    for row in range(1, row_count):
        values[row] += autocorrelation * values[row - 1]
    return values


def make_load_frame(row_count, seed=0, change_row=None):
    """Return a load with a daily cycle, whose temperature coefficient changes sign at `change_row`."""
    rng = np.random.default_rng(seed)
    steps = np.arange(row_count)
    temperature = 15 + 5 * make_ar1_series(row_count, rng)
    slope = np.where(steps < (change_row or row_count), 12, -12)
    load = 1000 + 150 * np.sin(2 * np.pi * steps / 24) + slope * (temperature - 15) + 8 * rng.normal(size=row_count)
    return make_hourly_frame(
        row_count, load=load, temperature=temperature, humidity=60 + 10 * make_ar1_series(row_count, rng)
    )


def mask_future_rows(frame, steps):
    """Return a copy of `frame` whose last `steps` rows hold only the future covariate."""
    frame = frame.copy()
    frame.loc[frame.index[-steps:], frame.columns.intersection(["load", "humidity"])] = np.nan
    return frame


def make_fleet_frame(series):
    """Return a long-format frame, in time order, of a mapping from site id to frame."""
    long_frame = pd.concat([frame.assign(site=name) for name, frame in series.items()])
    return long_frame.sort_values("time", kind="stable", ignore_index=True)
