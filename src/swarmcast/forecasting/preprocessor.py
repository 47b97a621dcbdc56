"""Conversion of features to a regression problem: the design matrix, the regression target and the sample weights."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import numpy as np

from swarmcast.errors import InputError
from swarmcast.features.columns import Column
from swarmcast.features.matrix import LAST_VALUE_NAME, FeatureMatrix, FeatureNames
from swarmcast.features.screening import screen_columns
from swarmcast.features.signal import fill_nan
from swarmcast.features.spec import FeatureSpec
from swarmcast.forecasting.angles import unwrap_angles
from swarmcast.forecasting.arima import RESIDUAL_COUNT, fit_arima
from swarmcast.forecasting.baseline import (
    Baseline,
    BaselineKind,
    fit_direction_baseline,
    fit_linear_baseline,
    get_lag_window,
    list_term_names,
)
from swarmcast.forecasting.sample import Sample, TrainingSet, draw_sample
from swarmcast.forecasting.scaling import Scaling, fit_scaling
from swarmcast.forecasting.uncertainty import build_uncertainty_features

type Emphasis = Literal["none", "relative", "peaks"]

PEAK_FRACTION = 0.1  # The fraction of the values that are peaks. Lower targets the extremes, with fewer rows.
PEAK_WEIGHT = 3.0  # Higher fits the peaks better, and the other rows worse.
FEATURE_BY_NAIVE_MEMBER = frozendict(
    {"seasonal naive": "last cycle", "recent profile": "recent profile", "weather estimate": "weather estimate"}
)


@dataclass(frozen=True, kw_only=True)
class ForecastSpec:
    """The configuration of a forecast, apart from the estimators' hyperparameters."""

    features: FeatureSpec
    gap: int
    horizon: int
    direct_steps: int
    """Leads up to this are forecast directly, and later ones recursively."""
    baseline: BaselineKind
    loss: str = "absolute"
    emphasis: Emphasis = "none"
    arima_order: tuple[int, int, int] = (0, 0, 0)
    """The (p, d, q) of an ARIMA baseline."""
    columns: list[int] | None = None
    """The indices of the selected feature columns, or None for all."""
    pca_components: float | None = None
    """The number of principal components, or the fraction of the variance to retain."""
    is_linear: bool = False
    """Whether the model is linear, and so may extrapolate slightly beyond its training range."""
    max_pairs: int = 60_000

    @property
    def leads(self) -> np.ndarray:
        """The leads of a forecast, in steps. At horizon 0 the only lead is 0."""
        return self.gap + np.arange(1, self.horizon + 1) if self.horizon else np.zeros(1, int)

    @property
    def training_leads(self) -> np.ndarray:
        """The leads that the estimators are fitted on."""
        return np.arange(1, self.direct_steps + 1) if self.features.recursive else self.leads

    def has_same_sampling(self, other: ForecastSpec) -> bool:
        """Return whether a sample drawn for `other` is also valid for this spec."""
        return self.features is other.features and self.max_pairs == other.max_pairs

    def draw_sample(
        self, source: TrainingSet, select_pairs: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> Sample:
        """Sample training pairs from `source`. `select_pairs` maps their leads to the indices to retain."""
        return draw_sample(source, self.training_leads, self.max_pairs, select_pairs)


@dataclass(frozen=True, kw_only=True)
class Design:
    """A design matrix, with the mapping between estimator outputs and forecasts in standardized units."""

    X: np.ndarray
    unscaled: np.ndarray
    columns: list[Column]
    """The (source, name) of each column of `unscaled`. The source is "" for features of the target."""
    baseline: np.ndarray
    scale: np.ndarray
    naive: dict[str, np.ndarray]
    target_offset: float
    target_scale: float
    series_index: np.ndarray
    """Each row's index among the identified series of a pool, or -1."""
    is_circular: bool = False
    """Whether labels are angles that may differ from `baseline` by multiples of 2 pi."""

    def encode_labels(self, labels: np.ndarray) -> np.ndarray:
        """Convert standardized `labels` to the regression target: their scaled residuals from the baseline."""
        if self.is_circular:
            labels = unwrap_angles(labels, self.baseline, 2 * np.pi)
        return ((labels - self.baseline) / self.scale - self.target_offset) / (self.target_scale or 1)

    def align_actual(self, sample: Sample) -> np.ndarray:
        """Return `sample.actual`, with angles unwrapped to within pi of the baseline."""
        if self.is_circular:
            return sample.to_scoring_units(unwrap_angles(sample.labels, self.baseline, 2 * np.pi))
        return sample.actual

    def decode_output(self, output: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Convert an estimator's `output` for `rows` to forecasts in standardized units."""
        return self.baseline[rows] + self.scale[rows] * (self.target_offset + self.target_scale * output)


@dataclass(frozen=True, kw_only=True)
class Preprocessor:
    """The baseline and the scaling of features and target, fitted on the training rows."""

    baseline: Baseline
    scaling: Scaling
    target_offset: float
    target_scale: float
    """Zero if the baseline had no error, as for a constant series."""
    feature_names: list[str] = field(default_factory=list)
    """The features that the estimators, the baseline and the intervals were trained on. Empty in model format 1."""

    def build_design(self, features: FeatureMatrix, leads: np.ndarray) -> Design:
        """Build the design matrix of `features`, whose pairs have the given `leads`."""
        columns, current_names = _list_columns(features.names, self.baseline.kind)
        if self.feature_names and current_names != self.feature_names:
            differences = sorted(set(current_names) ^ set(self.feature_names)) or ["their order"]
            raise InputError(f"The model was trained on other features (difference: {differences[0]}). Fit it again.")
        baseline_values, scale, column_values = _subtract_baseline(self.baseline, features, leads)
        naive = {"baseline": baseline_values, "persistence": features.get_row(LAST_VALUE_NAME).copy()}
        for member_name, feature_name in FEATURE_BY_NAIVE_MEMBER.items():
            if feature_name in features.names.row_indices:
                naive[member_name] = fill_nan(features.get_row(feature_name), baseline_values)
        return Design(
            X=self.scaling.transform(column_values.T),
            unscaled=column_values.T,
            columns=columns,
            baseline=baseline_values,
            scale=scale,
            naive=naive,
            target_offset=self.target_offset,
            target_scale=self.target_scale,
            series_index=features.series_index,
            is_circular=self.baseline.is_circular_regression,
        )


def fit_preprocessor(spec: ForecastSpec, sample: Sample, baseline: Baseline | None = None) -> Preprocessor:
    """Fit the scaling on `sample`, and the baseline too unless a fitted `baseline` is passed."""
    baseline = baseline or _fit_baseline(spec, sample)
    baseline_values, scale, column_values = _subtract_baseline(baseline, sample.features, sample.pairs.leads)
    labels = sample.labels
    if baseline.is_circular_regression:
        labels = unwrap_angles(labels, baseline_values, 2 * np.pi)
    residuals = (labels - baseline_values) / scale
    scaling = fit_scaling(
        column_values,
        standardize=spec.features.is_rich,
        columns=spec.columns,
        components=spec.pca_components,
        margin=1.0 if spec.is_linear else 0.0,
    )
    # In both cases the target's range is about 1, which the default search ranges of C and epsilon assume.
    if spec.features.is_rich:
        target_offset, target_scale = 0.0, 5 * np.abs(residuals).mean()
    else:
        target_offset, target_scale = residuals.min(), np.ptp(residuals)
    _, feature_names = _list_columns(sample.features.names, baseline.kind)
    return Preprocessor(
        baseline=baseline,
        scaling=scaling,
        target_offset=float(target_offset),
        target_scale=float(target_scale),
        feature_names=feature_names,
    )


def _fit_baseline(spec: ForecastSpec, sample: Sample) -> Baseline:
    if spec.baseline == "learnt":
        return fit_linear_baseline(
            sample.features,
            sample.labels,
            leads=sample.pairs.leads,
            relative_scale=sample.relative_scale,
            max_lead=spec.features.max_lead,
            loss=spec.loss,
        )
    if spec.baseline == "direction" and not spec.horizon:
        return fit_direction_baseline(sample.features, sample.labels)
    if spec.baseline == "arima":
        return Baseline("arima", arima=fit_arima(_concatenate_targets(sample), *spec.arima_order))
    return Baseline(spec.baseline)


def _concatenate_targets(sample: Sample) -> np.ndarray:
    """Join the sampled range of each series' target, separated by NaN so that no lag spans two series."""
    segments = []
    for series_index in np.unique(sample.series_index).tolist():
        pair_mask = sample.series_index == series_index
        target = sample.source.series_rows[series_index].table.history.target.values
        start = sample.pairs.origins[pair_mask].min()
        stop = sample.pairs.times[pair_mask].max() + 1
        segments += [[np.nan], target[start:stop]]
    return np.concatenate(segments[1:], dtype=float)


def compute_sample_weights(spec: ForecastSpec, design: Design, sample: Sample) -> np.ndarray | None:
    """Return sample weights that align the training loss with the metric, or None if all are equal."""
    scale = design.scale if spec.baseline == "level" else sample.relative_scale
    # The full power of the scale would match the metric exactly, but concentrates the weight on few rows.
    weights = scale.astype(float) ** (0.4 if spec.loss == "absolute" else 1.0)
    if spec.emphasis == "relative":
        magnitudes = np.abs(sample.actual)
        weights /= np.maximum(magnitudes, 0.05 * magnitudes.mean() or 1)
    elif spec.emphasis == "peaks":
        weights *= compute_peak_weights(sample.actual)
    return weights / weights.mean() if np.ptp(weights) else None


def compute_peak_weights(actual: np.ndarray) -> np.ndarray:
    """Return `PEAK_WEIGHT` for the highest `PEAK_FRACTION` of `actual`, and 1 for the other values."""
    return np.where(actual >= np.quantile(actual, 1 - PEAK_FRACTION), PEAK_WEIGHT, 1.0)


def select_columns(spec: ForecastSpec, sample: Sample, max_columns: int) -> list[int]:
    """Return the indices of at most `max_columns` features that best predict the regression target."""
    design = fit_preprocessor(spec, sample).build_design(sample.features, sample.pairs.leads)
    return screen_columns(design.unscaled, design.encode_labels(sample.labels), max_columns)


@lru_cache(maxsize=64)
def _list_columns(names: FeatureNames, kind: BaselineKind) -> tuple[list[Column], list[str]]:
    """Return the design's columns in the order of `_subtract_baseline`, and the stored names of all features used."""
    if kind == "arima":
        target_features = [f"residual {lag}" for lag in range(RESIDUAL_COUNT)]
    else:
        target_features = [*names.levels, *names.differences]
    if kind == "direction":
        target_features += ["baseline sin", "baseline cos"]
        target_features += [f"{source} across" for source, _ in _find_angle_columns(names)]
    elif kind == "learnt":
        target_features += ["baseline", LAST_VALUE_NAME]
    elif kind != "level":
        target_features.append("baseline")
    columns = [*(("", name) for name in target_features), *names.exogenous]
    interval_columns = build_uncertainty_features(columns, np.zeros((1, len(columns))))
    stored_names = [
        *(f"model: {source}/{name}" for source, name in columns),
        *(f"baseline: {term if isinstance(term, str) else ' '.join(term)}" for term in list_term_names(names)),
        *(f"bands: {source}/{name}" for source, name in interval_columns),
    ]
    return columns, stored_names


def _find_angle_columns(names: FeatureNames) -> list[Column]:
    return [
        (source, name)
        for source, name in names.exogenous
        if name in ("value", "lag 0") and source.endswith(("(sin)", "(cos)"))
    ]


def _subtract_baseline(
    baseline: Baseline, features: FeatureMatrix, leads: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the baseline's values, the error scale, and the features relative to both, shape (columns, pairs)."""
    names = features.names
    baseline_values = baseline.predict(features, leads)
    scale = np.ones_like(baseline_values) if baseline.kind == "level" else features.scale
    level_count = len(names.levels)
    if baseline.arima:
        target_features = baseline.arima.compute_residuals(get_lag_window(features)).T
    else:
        target_features = features.values[1 : 1 + level_count + len(names.differences)]
    baseline_features = _build_baseline_features(baseline.kind, baseline_values, features)
    covariate_features = features.values[len(features.values) - len(names.exogenous) :]
    column_values = np.concatenate(
        [target_features, *(values[None] for values in baseline_features), covariate_features], dtype=np.float32
    )
    if not baseline.arima:
        column_values[:level_count] -= baseline_values
        column_values[: len(target_features)] /= scale
    return baseline_values, scale, column_values


def _build_baseline_features(
    kind: BaselineKind, baseline_values: np.ndarray, features: FeatureMatrix
) -> list[np.ndarray]:
    if kind == "direction":  # The baseline is an unwrapped angle in radians.
        sine, cosine = np.sin(baseline_values), np.cos(baseline_values)
        # From these products a linear model can form the sine of the angle to another direction column.
        products = [
            features.get_row(column) * (cosine if column[0].endswith("(sin)") else sine)
            for column in _find_angle_columns(features.names)
        ]
        return [sine, cosine, *products]
    if kind == "learnt":
        return [baseline_values, features.values[0]]
    return [] if kind == "level" else [baseline_values]
