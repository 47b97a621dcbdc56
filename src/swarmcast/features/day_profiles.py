"""Statistics fitted on training rows: daily shapes, yearly anomalies, holiday effects and the weather conversion."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from swarmcast.features.calendar import DAY, WEDNESDAY, get_hour, get_weekday
from swarmcast.features.holiday_effects import fit_holiday_effects
from swarmcast.features.signal import Signal, compute_mean_and_std, compute_row_mean, divide_or_nan
from swarmcast.features.spec import FeatureSpec
from swarmcast.features.weather.conversion import Conversion
from swarmcast.features.yearly import YearlyAnomalies, fit_yearly_anomalies

SUNDAY = 6
SPECIAL_DAY = 7  # The day type of holidays. Types 0 to 6 are the weekdays.
DAY_TYPE_COUNT = 8
HOURS_PER_DAY = 24


@dataclass(frozen=True, kw_only=True)
class DayProfiles:
    """The fitted state that features need besides their `FeatureSpec`."""

    day_shape: np.ndarray
    """The standardized target's median deviation from its mean over the previous week, by day type and hour."""
    day_type_similarity: np.ndarray
    """The similarity of two day types at each hour, from 0 to 1, shape (8, 8, 24)."""
    anomalies: YearlyAnomalies | None
    holiday_effects: np.ndarray | None = None
    """For steps longer than a day: the standardized effect of one day of each covariate's named holiday."""
    conversion: Conversion | None = None


def fit_day_profiles(spec: FeatureSpec, inputs: Mapping[str, np.ndarray], seconds: np.ndarray) -> DayProfiles:
    """Fit everything but the weather conversion. `inputs` and their local times `seconds` hold training rows only."""
    target = spec.standardizer.transform(inputs[spec.target])
    columns = [covariate.compute_values(inputs, seconds) for covariate in spec.covariates]
    day_shape = np.zeros((DAY_TYPE_COUNT, HOURS_PER_DAY))
    similarity = np.ones((DAY_TYPE_COUNT, DAY_TYPE_COUNT, HOURS_PER_DAY))
    if spec.seasonal and spec.cycle and spec.cycle.daily:
        day_types = classify_day_types(spec, columns, seconds)
        day_shape, similarity = _fit_day_shapes(target, spec.cycle.steps, day_types, get_hour(seconds))
    anomalies = None
    if spec.yearly and spec.seasonal and spec.cycle:
        # A make-up day does not predict the same weekend of a later year.
        masked_target = np.where(is_make_up_day(spec, seconds), np.nan, target)
        anomalies = fit_yearly_anomalies(masked_target, seconds, spec.cycle.steps)
    holiday_effects = None
    if spec.kind == "rich" and any(covariate.is_named_holiday for covariate in spec.covariates):
        holiday_effects = fit_holiday_effects(spec.covariates, columns, target, seconds)
    return DayProfiles(
        day_shape=day_shape.astype(np.float32),
        day_type_similarity=similarity.astype(np.float32),
        anomalies=anomalies,
        holiday_effects=holiday_effects,
    )


def is_make_up_day(spec: FeatureSpec, seconds: np.ndarray) -> np.ndarray:
    """Return a mask of the local times on weekend days that are worked in exchange for a day off."""
    days = seconds // DAY
    calendars = (covariate for covariate in spec.covariates if covariate.make_up_days is not None and days.size)
    dates = [day for covariate in calendars for day in covariate.list_make_up_days(int(days.min()), int(days.max()))]
    return np.isin(days, dates) if dates else np.zeros(days.shape, bool)


def get_effective_weekday(spec: FeatureSpec, seconds: np.ndarray) -> np.ndarray:
    """Return the weekday of each local time, with make-up days as Wednesdays."""
    return np.where(is_make_up_day(spec, seconds), WEDNESDAY, get_weekday(seconds))


def classify_day_types(spec: FeatureSpec, columns: list[np.ndarray], seconds: np.ndarray) -> np.ndarray:
    """Return the effective weekday, or `SPECIAL_DAY` where a flag in `columns` differs from its weekday default."""
    weekdays = get_weekday(seconds)
    special_mask = np.zeros(len(seconds), bool)
    for covariate, values in zip(spec.covariates, columns, strict=True):
        if covariate.weekday_defaults is not None:
            special_mask |= np.abs(values - np.take(covariate.weekday_defaults, weekdays)) > 0
    return np.where(is_make_up_day(spec, seconds), WEDNESDAY, np.where(special_mask, SPECIAL_DAY, weekdays))


def compute_cycle_strength(target: np.ndarray, period: int) -> float:
    """Return the adjusted R² of the phase in a cycle of `period` steps, for `target` minus its trailing mean."""
    rows = np.arange(len(target))
    mean, std = compute_mean_and_std(target)
    signal = Signal((target - mean) / std)
    detrended = signal.values - signal.compute_trailing_mean(rows, period)
    rows = rows[~np.isnan(detrended) & (rows >= period)]
    detrended = detrended[rows]
    if len(rows) < 2 * period or detrended.std() < 1e-4:
        return 0.0
    phases = rows % period
    residuals = detrended - divide_or_nan(np.bincount(phases, detrended), np.bincount(phases))[phases]
    return float(1 - residuals.var() / detrended.var() * len(rows) / (len(rows) - period))


def _fit_day_shapes(
    target: np.ndarray, steps_per_day: int, day_types: np.ndarray, hours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the day shapes and the similarity between day types, as `DayProfiles` defines them."""
    previous_week = Signal(target).get_values(np.arange(len(target))[:, None] - steps_per_day * np.arange(1, 8))
    deviations = target - compute_row_mean(previous_week)
    valid_mask = ~np.isnan(deviations)
    deviations = deviations[valid_mask]
    day_types = day_types[valid_mask]
    hours = hours[valid_mask]

    # One sort gives the median of every (day type, hour) group.
    groups = day_types * HOURS_PER_DAY + hours
    counts = np.bincount(groups, minlength=DAY_TYPE_COUNT * HOURS_PER_DAY)
    sorted_deviations = np.append(deviations[np.lexsort((deviations, groups))], 0)
    starts = np.cumsum(counts) - counts
    medians = (sorted_deviations[starts + (counts - 1) // 2] + sorted_deviations[starts + counts // 2]) / 2
    day_shape = np.where(counts > 0, medians, 0).reshape(DAY_TYPE_COUNT, HOURS_PER_DAY)
    if not (day_types == SPECIAL_DAY).any():
        day_shape[SPECIAL_DAY] = day_shape[SUNDAY]  # The best prior when training has no holiday.

    error_sums = np.bincount(hours, np.abs(deviations - day_shape[day_types, hours]), HOURS_PER_DAY)
    hourly_mae = error_sums / np.maximum(np.bincount(hours, minlength=HOURS_PER_DAY), 1) + 1e-3
    distance = ((day_shape[:, None] - day_shape[None]) / hourly_mae) ** 2
    distance = (distance + distance.mean(2, keepdims=True)) / 2
    return day_shape, 1 / (1 + distance / 2) ** 2
