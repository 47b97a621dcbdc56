from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import swarmcast as sc


def generate_measurements(row_count=900, step="h"):
    """Return load that depends on the hour and the temperature, and power that depends on the wind speed."""
    generator = np.random.default_rng(0)
    hours = np.arange(row_count)
    temperature, wind = lfilter([1], [1, -0.8], generator.normal(size=(2, row_count)))
    wind = np.abs(8 + 2 * wind)
    return pd.DataFrame(
        {
            "time": pd.date_range("1950-01-01" if step == "MS" else "2024-01-01", periods=row_count, freq=step),
            "load": 100 + 20 * np.sin(2 * np.pi * hours / 24) + 3 * temperature + generator.normal(size=row_count),
            "temperature": temperature,
            "noise": generator.normal(size=row_count),
            "wind": wind,
            "power": np.clip(wind**3, 0, 1700) * generator.normal(1, 0.03, row_count),
        }
    )


@pytest.fixture(scope="session")
def make_data():
    return cache(generate_measurements)


@pytest.fixture(scope="session")
def fit_ridge():
    default_options = {"target": "load", "model": "ridge", "trials": 3, "jobs": 1, "max_pairs": 1500}
    return lambda frame, **options: sc.fit(frame, **(default_options | options))


@pytest.fixture(scope="session")
def typical_run(make_data, fit_ridge):
    frame = make_data().copy()
    frame.loc[frame.index[-6:], "load"] = np.nan
    return fit_ridge(frame, horizon=6, known=["temperature", "noise"], trials=12)
