"""Estimation of the target from weather alone: a power curve with corrections for other variables and the time.

The estimate is a feature, the reference for the recent weather errors, and the fallback when measurements are missing.
"""

from dataclasses import dataclass

import numpy as np

from swarmcast.errors import InputError
from swarmcast.features.calendar import DAY, get_weekday
from swarmcast.features.weather.lead_skill import LeadSkill, fit_lead_skill
from swarmcast.features.weather.sun import DARKNESS_FRACTION
from swarmcast.features.weather.table import WeatherFeatures, WeatherTable
from swarmcast.features.weather.variables import WeatherSpec, sample_training_entries
from swarmcast.models.linear import solve_ridge

MAX_SAMPLE_ROWS = 20_000  # A larger sample fits the curve slightly better, and is slower.
KNOT_QUANTILES = (0, 0.1, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 0.96)  # Of the primary variable. More make it more flexible.
RIDGE_PENALTY = 30  # In rows, per correction term. A higher value stabilizes short series, and shrinks real effects.
QUANTILE_LEVELS = np.array(
    [0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.975, 0.99]
)
ERROR_BIN_COUNT = 8  # Bins of the estimate with separate error quantiles. More bins have fewer rows each.
OUT_OF_SAMPLE_ERROR_RATIO = 1.15  # Out-of-sample error / in-sample error.
DISPERSION_FEATURES = ("scatter over 7 h", "change between runs")
MIN_NIGHT_ZERO_FRACTION = 0.97  # Of the dark rows. The target must be zero in more for nights to be bounded.


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """A linear spline regression of the target on the weather, in standardized units."""

    knots: np.ndarray
    weights: np.ndarray
    limits: np.ndarray
    """The target's minimum and maximum in training."""
    bin_edges: np.ndarray
    """The inner boundaries of the bins of the estimate."""
    error_quantiles: np.ndarray
    """The error quantiles of each bin at `QUANTILE_LEVELS`."""
    ranges: np.ndarray
    """Each variable's minimum and maximum in training."""
    longest_lead: int
    """The longest lead of a weather run in training, in steps, or 0 without runs."""
    darkness_threshold: float | None
    """For solar power, the radiation up to which the target is zero."""
    lead_skill: LeadSkill | None = None
    """None without runs, and in model files before format 4."""

    def estimate_target(self, spec: WeatherSpec, features: WeatherFeatures, seconds: np.ndarray) -> np.ndarray:
        """Estimate the target at the local times `seconds`. The result is NaN where the primary variable is."""
        primary_values = features[spec.variables[0].name, "forecast"]
        estimate = np.clip(self.weights @ _build_basis(spec, features, seconds, self.knots), *self.limits)
        return np.where(np.isnan(primary_values), np.nan, estimate).astype(np.float32)

    def get_quantile_offsets(self, estimates: np.ndarray, quantiles: list[float]) -> np.ndarray:
        """Return the offset of each quantile from each estimate, shape (*estimates.shape, n_quantiles)."""
        bin_offsets = np.array(
            [np.interp(quantiles, QUANTILE_LEVELS, errors - np.median(errors)) for errors in self.error_quantiles]
        )
        return OUT_OF_SAMPLE_ERROR_RATIO * bin_offsets[self.bin_edges.searchsorted(estimates)]


def fit_conversion(table: WeatherTable, labels: np.ndarray, zero: float) -> Conversion:
    """Fit a conversion to `labels`, the standardized target in the training rows. `zero` is the standardized 0."""
    spec = table.spec
    weather = table.weather
    entries = sample_training_entries(weather, table.clock, labels, MAX_SAMPLE_ROWS)
    entries = entries[~np.isnan(table.values[0, entries])]
    if len(entries) < 2:
        raise InputError(
            f"{weather.label} begins at {weather.metadata['start']}, too late to learn from before the "
            "validation period. Give earlier weather forecasts, or remove the earlier measurements."
        )
    rows = weather.steps[entries] - table.clock.first_step
    features = table.compute_features(entries)
    target = labels[rows]
    knots = np.quantile(_get_primary_values(spec, features), KNOT_QUANTILES).astype(np.float32)
    basis = _build_basis(spec, features, table.clock.get_local_seconds(rows), knots)
    # Overlapping runs repeat their labels without adding information, so the penalty grows with the repetition.
    penalties = np.full(len(basis), RIDGE_PENALTY * len(rows) / len(np.unique(rows)))
    penalties[: len(knots) + 2] *= 1e-3
    weights = solve_ridge(basis.T.astype(float), target, np.ones(len(rows)), penalties, "absolute")

    limits = np.array([target.min(), target.max()])
    estimates = np.clip(weights @ basis, *limits)
    bin_edges = np.unique(np.quantile(estimates, np.arange(1, ERROR_BIN_COUNT) / ERROR_BIN_COUNT))
    bins = bin_edges.searchsorted(estimates)
    residuals = target - estimates
    error_quantiles = [
        np.quantile(residuals[bins == index] if (bins == index).any() else residuals, QUANTILE_LEVELS)
        for index in range(len(bin_edges) + 1)
    ]

    training_values = table.values[:, sample_training_entries(weather, table.clock, labels, len(weather.steps))]
    primary_values = table.values[0, entries]
    darkness_threshold = float(primary_values.min() + DARKNESS_FRACTION * np.ptp(primary_values))
    night_zero_mask = np.abs(target[primary_values <= darkness_threshold] - zero) < DARKNESS_FRACTION * np.ptp(target)
    is_zero_at_night = bool(spec.sun) and np.mean(night_zero_mask) > MIN_NIGHT_ZERO_FRACTION
    return Conversion(
        knots=knots,
        weights=weights.astype(np.float32),
        limits=limits,
        bin_edges=bin_edges,
        error_quantiles=np.array(error_quantiles),
        ranges=np.column_stack([np.fmin.reduce(training_values, axis=1), np.fmax.reduce(training_values, axis=1)]),
        longest_lead=int(table.get_leads(entries).max()) if weather.has_runs else 0,
        darkness_threshold=darkness_threshold if is_zero_at_night else None,
        lead_skill=fit_lead_skill(table, entries, target, residuals) if weather.has_runs else None,
    )


def _get_primary_values(spec: WeatherSpec, features: WeatherFeatures) -> np.ndarray:
    return np.nan_to_num(features[spec.variables[0].name, "forecast"])


def _build_basis(spec: WeatherSpec, features: WeatherFeatures, seconds: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the basis, shape (n_terms, n_rows): the intercept and the spline, then the correction terms."""
    primary_values = _get_primary_values(spec, features)
    primary_name = spec.variables[0].name
    spline = [np.ones_like(primary_values), primary_values, *np.maximum(primary_values - knots[:, None], 0)]
    # The primary variable's other hours and runs enter as differences from its value.
    terms = [
        values - primary_values if name == primary_name and statistic not in DISPERSION_FEATURES else values
        for (name, statistic), values in list(features.items())[1:]
    ]
    for variable in spec.variables[1:]:
        if variable.site is None and variable.form in ("value", "speed"):
            terms.append(np.abs(features[variable.name, "forecast"]))
    sine_names = [variable.name for variable in spec.variables if variable.form == "sin" and not variable.site]
    cosine_names = [variable.name for variable in spec.variables if variable.form == "cos" and not variable.site]
    if sine_names and cosine_names:  # The second harmonic of the first direction.
        sine, cosine = features[sine_names[0], "forecast"], features[cosine_names[0], "forecast"]
        terms += [sine * cosine, sine**2 - cosine**2]
    angles = (2 * np.pi * (seconds % DAY) / DAY).astype(np.float32) * np.arange(1, 4, dtype=np.float32)[:, None]
    harmonics = [*np.sin(angles), *np.cos(angles)]
    corrections = np.nan_to_num(np.array([*terms, *harmonics], np.float32), copy=False)
    # Most corrections scale with the output: direction matters little in calm wind, and temperature little at night.
    output_fraction = np.clip((primary_values - knots[0]) / (knots[-1] - knots[0] or 1), 0, 1)
    weekend = (get_weekday(seconds) >= 5).astype(np.float32)
    weekend_terms = [weekend, *(weekend * harmonic for harmonic in harmonics)]
    return np.vstack([spline, corrections, corrections * output_fraction, weekend_terms])
