"""The query and result types of a feature table. Feature names are stored in model files and must not change."""

from dataclasses import dataclass, field

import numpy as np

type Column = tuple[str, str]
"""The name of an exogenous feature: its input column, and the statistic taken of it."""


@dataclass(kw_only=True)
class Features:
    """Feature arrays with one value for each (origin, lead) pair. Those of the target are standardized."""

    last_value: np.ndarray
    """The last value of the target, imputed if missing."""
    scale: np.ndarray
    """The expected error size, relative to the series' typical error."""
    levels: dict[str, np.ndarray] = field(default_factory=dict)
    """Estimates of the target."""
    differences: dict[str, np.ndarray] = field(default_factory=dict)
    """Differences between two levels. "off X" in a name means the target minus X."""
    linear_terms: dict[str, np.ndarray] = field(default_factory=dict)
    """Differences estimated from so few samples that only a linear term may use them."""
    exogenous: dict[Column, np.ndarray] = field(default_factory=dict)
    """Features that are not in the target's units: covariates, weather, calendar and series attributes."""
    series_scale: np.ndarray | float = 1.0
    """In a global model, the typical error of each pair's series."""
    series_index: np.ndarray | int = -1
    """In a global model, the one-hot index of each pair's series, or -1 if it has none."""


@dataclass(frozen=True)
class Query:
    """The rows for which features are computed, with one element for each (origin, lead) pair."""

    origins: np.ndarray
    window_ends: np.ndarray
    """The newest row of the lag window: the origin, unless forecasts have been fed back."""
    target_rows: np.ndarray
    window_statistics: dict[str, np.ndarray]


def encode_cyclic(name: str, phase: np.ndarray) -> dict[str, np.ndarray]:
    """Return the sine and cosine features of `phase`, which is measured in periods."""
    angle = (2 * np.pi * phase).astype(np.float32)
    return {f"{name} sin": np.sin(angle), f"{name} cos": np.cos(angle)}
