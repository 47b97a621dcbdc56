"""Checks of a back-test for degenerate forecasts, systematic errors and miscalibrated prediction intervals."""

import numpy as np
lazy from scipy.special import stdtrit

from swarmcast.evaluation.backtest import Backtest
from swarmcast.evaluation.breakdown import ScoredPoints, compute_group_means, sample_origin_indices
from swarmcast.evaluation.diagnoses import Diagnosis
from swarmcast.evaluation.metrics import compute_coverage_masks, compute_mae
from swarmcast.evaluation.significance import count_overlapping_origins
from swarmcast.features.calendar import DAY
from swarmcast.forecasting.preprocessor import PEAK_FRACTION

MIN_ROW_COUNT = 40  # With fewer rows, noise is mistaken for patterns.
NEGLIGIBLE_STD_FRACTION = 0.02  # Of the target's standard deviation.
MIN_PERSISTENCE_SKILL = 0.02  # A higher threshold flags forecasts with a small but real skill.
MIN_SAME_SIGN_FRACTION = 0.75  # Of the errors. A lower threshold mistakes skewness for bias.
SEGMENT_COUNT = 4  # A persistent bias must appear in each of this many segments of the test period.
MIN_CYCLE_VARIANCE_FRACTION = 0.25  # Of the error variance.
MIN_CYCLE_COUNT = 4  # With fewer, weather is mistaken for a cycle.
MIN_SMOOTHING_GAIN = 0.05  # As a fraction of the MAE. A lower threshold flags harmless oscillation.
COVERAGE_TOLERANCE_BOUNDS = 0.05, 0.1  # A lower tolerance would flag every change of season.
COVERAGE_FALSE_ALARM_RATE = 0.002  # One-sided. A lower rate needs a longer test period to detect miscalibration.


def detect_constant_forecast(points: ScoredPoints) -> Diagnosis | None:
    """Detect a nearly constant forecast of a varying target."""
    if not np.ptp(points.actual) or len(points.actual) < 10:
        return None
    if points.forecast.std() > NEGLIGIBLE_STD_FRACTION * points.actual.std():
        return None
    return Diagnosis(
        "constant",
        "The forecast is nearly constant although the measurements vary: the model does not respond to its inputs.",
        "Check the `param` ranges (gamma or epsilon too high, C too low), or try `model='auto'`.",
    )


def detect_persistence_forecast(points: ScoredPoints) -> Diagnosis | None:
    """Detect a forecast that is close to persistence and has no skill over it."""
    persistence = points.baselines.get("persistence")
    if persistence is None or not _has_material_errors(points):
        return None
    persistence_mae = compute_mae(points.actual, persistence)
    has_skill = compute_mae(points.actual, points.forecast) < (1 - MIN_PERSISTENCE_SKILL) * persistence_mae
    if has_skill or compute_mae(persistence, points.forecast) >= persistence_mae / 2:
        return None
    return Diagnosis(
        "trails_last_value",
        "The forecast nearly repeats the last value. It looks close on a chart, but does not anticipate changes.",
        "Add a covariate that leads the target: a weather forecast with `known`, or an upstream sensor with `past`.",
    )


def detect_bias(points: ScoredPoints) -> Diagnosis | None:
    """Detect a bias that dominates the MAE.

    The median forecast of a skewed target also has a non-zero mean error, so most errors must have the same sign, in
    every segment of the test period.
    """
    errors = points.errors
    bias = errors.mean()
    forecast_mae = np.abs(errors).mean()
    if not _has_material_errors(points) or abs(bias) < forecast_mae / 2:
        return None
    signs = np.sign(errors[errors != 0] * bias)
    same_sign_fraction = np.mean(signs > 0)
    if same_sign_fraction < MIN_SAME_SIGN_FRACTION:
        return None
    if any(segment.sum() < 0 for segment in np.array_split(signs, SEGMENT_COUNT)):
        return None
    return Diagnosis(
        "bias",
        f"The forecast is biased: {same_sign_fraction:.0%} of its values are too {'high' if bias > 0 else 'low'}, "
        f"and the bias is {abs(bias) / forecast_mae:.0%} of the MAE.",
        "Try `refit_every`.",
    )


def detect_underestimated_peaks(points: ScoredPoints) -> Diagnosis | None:
    """Detect underestimated peaks.

    Peaks are selected by the forecast, because even an optimal forecast underestimates the highest measurements.
    """
    if not _has_material_errors(points):
        return None
    peak_mask = points.forecast >= np.quantile(points.forecast, 1 - PEAK_FRACTION)
    shortfalls = np.median(points.errors) - points.errors[peak_mask]
    underestimated_fraction = np.mean(shortfalls > 0)
    min_shortfall = max(0.15 * points.actual.std(), np.abs(points.errors).mean())
    if len(np.unique(points.rows[peak_mask])) < MIN_ROW_COUNT / 2:
        return None
    if underestimated_fraction < MIN_SAME_SIGN_FRACTION or np.median(shortfalls) < min_shortfall:
        return None
    return Diagnosis(
        "flattened_peaks",
        f"Peaks are underestimated: of the highest 10% of the forecasts, {underestimated_fraction:.0%} are too low.",
        "Try `metric='peak-mae'`, or `model='ridge'` for peaks above the training range. Check `capacity`, if set.",
    )


def detect_error_cycle(points: ScoredPoints, has_window_features: bool) -> Diagnosis | None:
    """Detect a daily or weekly error pattern that holds in both halves of the test period.

    The step must be a day or less. `has_window_features` selects the recommendation.
    """
    if not _has_material_errors(points):
        return None
    hours = points.local_seconds // 3600
    day_count = np.ptp(points.local_seconds) / DAY
    daily_fraction = weekly_fraction = 0.0
    if day_count >= 2 * MIN_CYCLE_COUNT:
        daily_fraction = _compute_explained_variance(points.errors, hours % 24)
    if day_count >= 7 * MIN_CYCLE_COUNT:
        weekly_fraction = _compute_explained_variance(points.errors, hours // 3 % (7 * 8))
    if max(daily_fraction, weekly_fraction) < MIN_CYCLE_VARIANCE_FRACTION:
        return None
    is_weekly = weekly_fraction > daily_fraction + MIN_CYCLE_VARIANCE_FRACTION / 2
    cycle, fraction, window = ("weekly", weekly_fraction, "7d") if is_weekly else ("daily", daily_fraction, "1d")
    if has_window_features:
        options = f"`features='rich'` or `lags='{window}'`"
    else:
        options = "`model='auto'`, or a `known` column that has this cycle"
    return Diagnosis(
        f"{cycle}_cycle",
        f"The errors have a {cycle} cycle, which explains {fraction:.0%} of their variance.",
        f"Try {options}. If the pattern has changed since training, try `refit_every`.",
    )


def detect_oscillation(backtest: Backtest) -> Diagnosis | None:
    """Detect step-to-step oscillation of the forecast that the measurements do not have."""
    if "persistence" not in backtest.baselines or backtest.scored_mask.sum() < MIN_ROW_COUNT:
        return None
    is_oscillating = _is_improved_by_smoothing if len(backtest.leads) >= 3 else _is_rougher_than_measurements
    if not is_oscillating(backtest):
        return None
    return Diagnosis(
        "saw_toothed",
        "The forecast oscillates from step to step, and the measurements do not.",
        "Use `strategy='direct'` without `tune_per_step`, or smooth noisy inputs with `smooth=3`.",
    )


def detect_miscalibrated_interval(backtest: Backtest) -> Diagnosis | None:
    """Detect a prediction interval whose coverage differs significantly from its nominal level.

    Origins with overlapping horizons count as one observation. A measurement exactly on a bound, such as zero power
    without wind, is counted in whichever way favours the interval.
    """
    if len(backtest.quantile_forecasts) < 2:
        return None
    lower_level, upper_level = min(backtest.quantile_forecasts), max(backtest.quantile_forecasts)
    nominal = upper_level - lower_level
    origin_indices = sample_origin_indices(backtest)
    actual = backtest.actual[origin_indices]
    lower = backtest.quantile_forecasts[lower_level][origin_indices]
    upper = backtest.quantile_forecasts[upper_level][origin_indices]
    counted, covered = compute_coverage_masks(actual, lower, upper)
    origin_mask = counted.any(axis=1)
    row_count = len(np.unique(backtest.target_rows[origin_indices][counted]))
    effective_size = origin_mask.sum() / count_overlapping_origins(
        backtest.origins[origin_indices], len(backtest.leads)
    )
    if row_count < MIN_ROW_COUNT or effective_size < 2:
        return None
    coverage = covered.sum() / counted.sum()
    is_narrow = coverage < nominal
    inside = covered if is_narrow else covered & (actual != lower) & (actual != upper)
    origin_coverages = inside[origin_mask].sum(axis=1) / counted[origin_mask].sum(axis=1)
    standard_error = np.sqrt(max(origin_coverages.var() / effective_size, nominal * (1 - nominal) / row_count))
    tolerance = max(
        np.clip((1 - nominal) / 2, *COVERAGE_TOLERANCE_BOUNDS),
        stdtrit(effective_size, 1 - COVERAGE_FALSE_ALARM_RATE) * standard_error,
    )
    excess_coverage = inside.sum() / counted.sum() - nominal
    if (-excess_coverage if is_narrow else excess_coverage) <= tolerance:
        return None
    return Diagnosis(
        "band_coverage",
        f"The {nominal:.0%} prediction interval is too {'narrow' if is_narrow else 'wide'}: its test coverage is "
        f"{coverage:.0%}, a significant difference. The errors were {'larger' if is_narrow else 'smaller'} than in "
        "validation.",
        "Use data that cover every season, or raise `validation_size`. If the plant has changed, set `train_window`.",
    )


def detect_generalization_gap(
    model_maes: tuple[float, float], naive_maes: tuple[float, float], target_std: float
) -> Diagnosis | None:
    """Detect a test MAE far above the validation MAE. Each pair is (validation MAE, test MAE).

    A windier season raises the error of every forecast, so a moderate increase counts only if the naive forecast's
    error increased less.
    """
    validation_mae, test_mae = model_maes
    naive_validation_mae, naive_test_mae = naive_maes
    if not validation_mae or test_mae <= NEGLIGIBLE_STD_FRACTION * target_std:
        return None
    mae_ratio = test_mae / validation_mae
    naive_also_increased = test_mae * naive_validation_mae < 1.4 * validation_mae * naive_test_mae
    if mae_ratio < (3 if naive_also_increased else 1.6):
        return None
    if naive_also_increased:
        cause = "The naive forecast's MAE also increased, so the test period is unlike the training data."
    else:
        cause = "The naive forecast's MAE increased less, so the model is overfitted or out of date."
    return Diagnosis(
        "worse_than_validation",
        f"The test MAE is {mae_ratio:.1f} times the validation MAE. {cause}",
        "Try `refit_every` or more `folds`, and mark outages with `exclude`.",
    )


def _is_improved_by_smoothing(backtest: Backtest) -> bool:
    """Return whether a three-point filter along the horizon reduces the MAE by `MIN_SMOOTHING_GAIN`."""
    origin_indices = sample_origin_indices(backtest)
    forecast = backtest.forecast[origin_indices]
    actual = backtest.actual[origin_indices, 1:-1]
    smoothed = forecast[:, 1:-1] + np.diff(forecast, 2) / 4
    raw_error = np.nansum(np.abs(forecast[:, 1:-1] - actual))
    return bool(np.nansum(np.abs(smoothed - actual)) < (1 - MIN_SMOOTHING_GAIN) * raw_error)


def _is_rougher_than_measurements(backtest: Backtest) -> bool:
    """Return whether first-step forecasts have twice the measurements' roughness, and lose to persistence.

    Smoothing across origins cannot be the criterion, because it would use later data.
    """
    arrays = backtest.forecast, backtest.actual, backtest.baselines["persistence"]
    forecast, actual, persistence = (values[backtest.scored_mask[:, 0], 0] for values in arrays)
    forecast_roughness = np.abs(np.diff(forecast, 2)).sum()
    actual_roughness = np.abs(np.diff(actual, 2)).sum()
    return bool(
        forecast_roughness > 2 * actual_roughness > 0
        and compute_mae(actual, forecast) > compute_mae(actual, persistence)
    )


def _has_material_errors(points: ScoredPoints) -> bool:
    """Return whether the errors are numerous and large enough for their pattern to matter."""
    has_enough_rows = np.ptp(points.rows) >= MIN_ROW_COUNT and len(points.rows) >= MIN_ROW_COUNT
    return bool(has_enough_rows and np.abs(points.errors).mean() > NEGLIGIBLE_STD_FRACTION * points.actual.std() > 0)


def _compute_explained_variance(errors: np.ndarray, phases: np.ndarray) -> float:
    """Return the fraction of the variance in each half of `errors` that the other half's means by phase explain."""
    first, second = (
        (half_errors - half_errors.mean(), half_phases)
        for half_errors, half_phases in zip(np.array_split(errors, 2), np.array_split(phases, 2), strict=True)
    )
    residual_sum = total_sum = 0.0
    for (test_errors, test_phases), (training_errors, training_phases) in ((first, second), (second, first)):
        profile = np.nan_to_num(compute_group_means(training_errors, training_phases, phases.max() + 1))
        residual_sum += np.square(test_errors - profile[test_phases]).sum()
        total_sum += np.square(test_errors).sum()
    return float(1 - residual_sum / total_sum) if total_sum else 0.0
