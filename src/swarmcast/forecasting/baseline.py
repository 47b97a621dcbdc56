"""The baseline whose residuals the models predict. It extrapolates level and trend, which trees and kernels cannot."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from swarmcast.features.adjusted_profiles import ADJUSTED_PREFIX
from swarmcast.features.columns import Column
from swarmcast.features.matrix import LAST_VALUE_NAME, FeatureMatrix, FeatureNames
from swarmcast.features.signal import fill_nan
from swarmcast.forecasting.arima import WINDOW_LENGTH, Arima
from swarmcast.models.linear import solve_ridge

type BaselineKind = Literal["level", "origin", "learnt", "arima", "direction", "weather"]

LEVEL_TERMS = (
    "lag 1", "mean of 6 steps", "cycle mean", "7 cycles mean", "last cycle", "last week", "median of 7 cycles",
    "median of 5 weeks", "analogue mean", "analogue median", "local fit", "mean of 28 cycles", "weather estimate",
)  # fmt: skip
RESIDUAL_TERMS = (
    "off recent profile at lag 0", "off local fit at lag 0", "off last cycle at lag 0",
    "off median of 5 weeks at lag 0", "off recent profile in cycle", "off local fit in cycle",
    "off median of 5 weeks in cycle", "off local fit in proportion, cycle", "off local fit in proportion, hours",
    "usual change", "off weather at lag 0", "off weather in 3 hours", "off weather in cycle", "off weather in cycles",
    "off weather in proportion", "off weather at this time", "off weather as usual",
)  # fmt: skip
PRIOR_ROW_COUNT = 2  # The ridge penalty, in rows. Higher stabilizes short series, and shrinks real effects.


@dataclass(frozen=True)
class Baseline:
    """A fitted baseline forecast, in the target's standardized units."""

    kind: BaselineKind
    weights: np.ndarray | None = None
    """For "learnt", shape (lead groups, terms). For "direction", see `fit_direction_baseline`."""
    arima: Arima | None = None

    @property
    def is_circular_regression(self) -> bool:
        """Whether `fit_direction_baseline` fitted this baseline."""
        return self.kind == "direction" and self.weights is not None

    def predict(self, features: FeatureMatrix, leads: np.ndarray) -> np.ndarray:
        """Return the baseline for each pair in `features`, at its entry of `leads`."""
        if self.arima:
            return self.arima.forecast(get_lag_window(features), leads).astype(np.float32)
        if self.weights is not None:
            if self.is_circular_regression:
                sine, cosine = self.weights @ _stack_covariates(features)
                return np.arctan2(sine, cosine)
            reference_level, terms = _extract_terms(features)
            return reference_level + np.einsum("ij,ji->i", self.weights[_get_lead_groups(leads)], terms)
        if self.kind == "level":
            return np.zeros(len(leads), np.float32)
        return features.get_row("weather estimate" if self.kind == "weather" else LAST_VALUE_NAME).copy()


def get_lag_window(features: FeatureMatrix) -> np.ndarray:
    """Return the target's lags for ARIMA, shape (pairs, `WINDOW_LENGTH`), newest first."""
    return features.values[features.names.row_indices["lag 0"] :][:WINDOW_LENGTH].T


def fit_linear_baseline(
    features: FeatureMatrix,
    labels: np.ndarray,
    *,
    leads: np.ndarray,
    relative_scale: np.ndarray,
    max_lead: int,
    loss: str,
) -> Baseline:
    """Fit a ridge regression for each group of leads.

    Its terms are differences between levels, so the baseline shifts with the series. Each pair is weighted by
    `relative_scale`, its expected error relative to the typical error of its series.
    """
    reference_level, terms = _extract_terms(features)
    terms /= features.scale
    y = (labels - reference_level) / features.scale
    lead_groups = _get_lead_groups(leads)
    group_count = int(_get_lead_groups(np.array(max_lead))) + 1
    weights = np.zeros((group_count, len(terms)), np.float32)
    for group in np.unique(lead_groups):
        rows = np.flatnonzero(lead_groups == group)
        X = terms.take(rows, axis=1).T.astype(float)
        sample_weight = (relative_scale[rows] / relative_scale[rows].mean()).astype(float)
        penalties = np.full(len(terms), np.mean(y[rows] ** 2) * (PRIOR_ROW_COUNT + 1e-3 * len(rows)) + 1e-9)
        weights[group] = solve_ridge(X, y[rows], sample_weight, penalties, loss)
    return Baseline("learnt", weights)


def fit_direction_baseline(features: FeatureMatrix, labels: np.ndarray) -> Baseline:
    """Regress the sine and the cosine of `labels`, in radians, on the covariates: one row of weights for each.

    At horizon 0 there is no last value to measure a rotation from. The angle of the two regressions is continuous at
    every direction, so the models only have to predict a small rotation from it.
    """
    terms = _stack_covariates(features).astype(float)
    gram = terms @ terms.T
    penalties = np.diag(gram) / len(labels) * (PRIOR_ROW_COUNT + 1e-3 * len(labels)) + 1e-9
    weights = np.linalg.solve(gram + np.diag(penalties), terms @ np.column_stack([np.sin(labels), np.cos(labels)]))
    return Baseline("direction", np.ascontiguousarray(weights.T, np.float32))


def _stack_covariates(features: FeatureMatrix) -> np.ndarray:
    """Return a row of ones for the intercept, then the covariate and calendar features with NaN as 0."""
    covariates = features.values[len(features.values) - len(features.names.exogenous) :]
    return np.vstack([np.ones(covariates.shape[1], np.float32), np.nan_to_num(covariates)])


def list_term_names(names: FeatureNames) -> list[str | Column]:
    """Return the features that a linear baseline uses, in the order of its weights."""
    terms: list[str | Column] = [LAST_VALUE_NAME, *(name for name in LEVEL_TERMS if name in names.levels)]
    if "weather estimate" in terms and "recent profile" in names.levels:
        terms.append("recent profile")
    if adjusted_terms := [name for name in (*names.levels, *names.differences) if name.startswith(ADJUSTED_PREFIX)]:
        terms += [*adjusted_terms, "profile before", "profile after"]
    terms += [name for name in RESIDUAL_TERMS if name in names.differences]
    terms += names.linear_terms
    if "local fit" not in names.levels:
        terms += [column for column in names.exogenous if column[1] == "change since origin"]
    return terms


def _extract_terms(features: FeatureMatrix) -> tuple[np.ndarray, np.ndarray]:
    """Return the reference level, and the terms with that level subtracted from the level features."""
    reference_row, term_rows, is_level = _locate_terms(features.names)
    reference_level = fill_nan(features.values[reference_row], features.values[0])
    terms = features.values[term_rows]
    np.subtract(terms, reference_level, out=terms, where=is_level)
    terms[np.isnan(terms)] = 0
    return reference_level, terms


@lru_cache(maxsize=64)
def _locate_terms(names: FeatureNames) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the feature row of the reference level, the rows of the terms, and a mask of the level terms."""
    term_rows = np.array([names.row_indices[name] for name in list_term_names(names)])
    reference_row = names.row_indices.get("weather estimate", names.row_indices.get("recent profile", 0))
    return reference_row, term_rows, term_rows[:, None] <= len(names.levels)


def _get_lead_groups(leads: np.ndarray) -> np.ndarray:
    return np.ceil(1.5 * np.log2(leads)).astype(int)
