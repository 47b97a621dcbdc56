"""Small synthetic series with known properties, and shortcuts for fitting them."""

import numpy as np
import pandas as pd

import swarmcast as sc
from swarmcast.settings.config import validate_settings
from swarmcast.storage.model_file import pack_archive, unpack_archive
from swarmcast.training.reading import read_input_series
from swarmcast.training.task import ForecastTask, build_task


def make_series_frame(values, step="h", start="2024-01-01", zone=None, **columns):
    """Return a frame with regular timestamps in `time`, `values` in `y`, and `columns`."""
    return pd.DataFrame({"time": pd.date_range(start, periods=len(values), freq=step, tz=zone), "y": values, **columns})


def make_noise(row_count, seed=0):
    """Return standard normal noise."""
    return np.random.default_rng(seed).normal(size=row_count)


def make_seasonal_series(row_count=960, seed=0):
    """Return a sinusoid with mean 100, amplitude 20 and period 24, plus standard normal noise."""
    return 100 + 20 * np.sin(2 * np.pi * np.arange(row_count) / 24) + make_noise(row_count, seed)


def make_random_walk(row_count, seed=0):
    """Return a Gaussian random walk from 500."""
    return 500 + make_noise(row_count, seed).cumsum()


def fit_ridge(frame, **options):
    """Fit `y` with a small ridge search."""
    return sc.fit(frame, "y", **{"model": "ridge", "trials": 3, "jobs": 1, "max_pairs": 6000} | options)


def make_task(frame, **options) -> ForecastTask:
    """Return the forecasting task for the target `y`."""
    settings = validate_settings({"target": "y", **options})
    return build_task(read_input_series(frame, settings), settings)


def copy_through_model_file(component):
    """Serialize `component` in the model file format, and deserialize it."""
    return unpack_archive(pack_archive(component), "the file")
