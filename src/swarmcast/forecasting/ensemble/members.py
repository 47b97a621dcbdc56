"""The members of an ensemble."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
lazy from sklearn.base import clone
lazy from sklearn.utils.validation import has_fit_parameter

from swarmcast.forecasting.preprocessor import Design

QUANTILE_NETWORK_NAME = "quantile network"
MIN_SERIES_ROWS = 300  # With fewer rows, a per-series estimator is fitted on a sample from all series.


@dataclass(frozen=True)
class Member:
    """One model of an ensemble, with its weight."""

    name: str
    estimators: list[Any] = field(default_factory=list)
    """One for all leads, or one for each training lead. Empty for a naive forecast."""
    _: KW_ONLY
    weight: float = 1.0
    max_pairs: int | None = None
    by_series: bool = False
    """Whether there is an estimator for each identified series of a pool, and a last one for any other series."""

    def fit_clone(self, design: Design, y: np.ndarray, sample_weight: np.ndarray | None, steps: np.ndarray) -> Self:
        """Return a copy with fitted clones of the estimators. `steps` are indices into the training leads."""
        estimators = []
        for template, rows in zip(self.estimators, self._partition_rows(design, steps), strict=True):
            if self.by_series and len(rows) < MIN_SERIES_ROWS:
                rows = sample_rows(np.arange(len(steps)), max(len(steps) // len(self.estimators), MIN_SERIES_ROWS))
            rows = sample_rows(rows, self.max_pairs)
            estimator = clone(template)
            fit_params = {}
            if sample_weight is not None and has_fit_parameter(estimator, "sample_weight"):
                fit_params["sample_weight"] = sample_weight[rows]
            estimators.append(estimator.fit(design.X[rows], y[rows], **fit_params))
        return replace(self, estimators=estimators)

    def forecast(self, design: Design, steps: np.ndarray) -> np.ndarray:
        """Return the forecast for each row of `design`, in standardized units."""
        if not self.estimators:
            return design.naive[self.name]
        if self.name == QUANTILE_NETWORK_NAME:
            return np.median(self.predict_quantiles(design), axis=1)
        if len(self.estimators) == 1:
            return design.decode_output(self.estimators[0].predict(design.X))
        output = np.empty(len(steps))
        for estimator, rows in zip(self.estimators, self._partition_rows(design, steps), strict=True):
            if len(rows):
                output[rows] = estimator.predict(design.X[rows])
        return design.decode_output(output)

    def predict_quantiles(self, design: Design) -> np.ndarray:
        """Return the quantile network's forecasts, shape (rows, levels). The middle level is the median."""
        return design.decode_output(self.estimators[0].predict(design.X).T).T

    def _partition_rows(self, design: Design, steps: np.ndarray) -> list[np.ndarray]:
        """Return the row indices that belong to each estimator."""
        if len(self.estimators) == 1:
            return [np.arange(len(steps))]
        groups = design.series_index % len(self.estimators) if self.by_series else steps
        return [np.flatnonzero(groups == group) for group in range(len(self.estimators))]


def sample_rows(rows: np.ndarray, max_count: int | None) -> np.ndarray:
    """Return at most `max_count` of `rows`, in order. The sample is random, since a stride could alias with a cycle."""
    if max_count is None or len(rows) <= max_count:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), max_count, replace=False))]
