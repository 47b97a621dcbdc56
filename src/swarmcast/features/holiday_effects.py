"""Holiday covariates: one flag for steps of up to a day, and one count per named holiday for longer steps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
lazy from sklearn.linear_model import ARDRegression

from swarmcast.data import Clock
from swarmcast.errors import InputError
from swarmcast.features import holidays
from swarmcast.features.calendar import DAY, Period, get_period_bounds
from swarmcast.features.covariates import Covariate
from swarmcast.features.signal import Signal, divide_or_nan
from swarmcast.features.standardizer import fit_standardizer

DETREND_HALF_WIDTH = 2  # Rows on each side in the moving average. More are less noisy, but track the season less.
END_LABEL_ERROR_RATIO = 0.9  # A value nearer 1 detects period-ending timestamps sooner, with more false positives.


def build_holiday_covariates(region: str, clock: Clock, row_count: int, labels: np.ndarray) -> list[Covariate]:
    """Build the holiday covariates of `region`, with their dates stored for the first `row_count` rows.

    `labels` holds the training rows, which alone determine the holiday names and the period that a row covers.
    """
    region = holidays.resolve_region(region)
    seconds = clock.get_local_seconds(np.arange(row_count))
    step_days = round((clock.step_seconds or 0) / DAY)
    if step_days <= 1:
        flag = Covariate(name="public holiday", column=region, known=True, form="holiday", make_up_days=[])
        return store_holiday_dates([flag], seconds)
    training_seconds = seconds[: len(labels)]
    if clock.months_per_step:
        month_count = -clock.months_per_step if clock.is_month_end else clock.months_per_step
        return store_holiday_dates(_build_named_holidays(region, (month_count, "M"), training_seconds), seconds)
    # A week is labelled by its last day as often as by its first, and only the target shows which.
    start_labelled = _build_named_holidays(region, (step_days, "D"), training_seconds)
    end_labelled = _build_named_holidays(region, (-step_days, "D"), training_seconds)
    end_error = _compute_squared_error(end_labelled, labels, training_seconds)
    start_error = _compute_squared_error(start_labelled, labels, training_seconds)
    return store_holiday_dates(
        end_labelled if end_error < END_LABEL_ERROR_RATIO * start_error else start_labelled, seconds
    )


def store_holiday_dates(covariates: Sequence[Covariate], seconds: np.ndarray) -> list[Covariate]:
    """Return `covariates` with the holiday dates stored for the local times `seconds`.

    Raise `InputError` if the calendar of one of their years is incomplete.
    """
    return [_store_dates(covariate, seconds) if covariate.form == "holiday" else covariate for covariate in covariates]


def _store_dates(covariate: Covariate, seconds: np.ndarray) -> Covariate:
    covered_mask = covariate.has_calendar(seconds)
    if not covered_mask.all():
        date = seconds[~covered_mask][0].astype("M8[s]").astype("M8[D]")
        raise InputError(
            f"The holidays package has no full calendar of {covariate.column} for the row of {date}. Upgrade it "
            "(pip install -U holidays), remove that year, or replace `holidays` with a calendar column in `known`."
        )
    start_days, stop_days = get_period_bounds(seconds, covariate.period)
    day_range = (int(start_days.min()), int(stop_days.max()) - 1)
    workdays = None if covariate.make_up_days is None else covariate.list_make_up_days(*day_range)
    return replace(
        covariate, dates=covariate.list_holidays(*day_range), make_up_days=workdays, stored_day_range=day_range
    )


def has_holiday_calendar(covariates: Sequence[Covariate], seconds: np.ndarray) -> np.ndarray:
    """Return a mask of the local times whose holidays are known. It is all True without a holiday covariate."""
    holiday = next((covariate for covariate in covariates if covariate.form == "holiday"), None)
    return holiday.has_calendar(seconds) if holiday else np.ones(len(seconds), bool)


def fit_holiday_effects(
    covariates: Sequence[Covariate], columns: Sequence[np.ndarray], target: np.ndarray, seconds: np.ndarray
) -> np.ndarray:
    """Return the additive effect on `target` of one day of each named holiday, and 0 for the other covariates."""
    holiday_mask = np.array([covariate.is_named_holiday for covariate in covariates])
    # Future covariates are regressors too, so that a cold week is not attributed to its holiday. Past ones are zeroed.
    regressors = [
        values if covariate.is_named_holiday else covariate.standardizer.transform(values) * float(covariate.known)
        for covariate, values in zip(covariates, columns, strict=True)
    ]
    X, y = _remove_trend(regressors, target, seconds, covariates[int(holiday_mask.argmax())].period)
    if len(y) < 2 or not X.any() or not y.any():
        return np.zeros(len(covariates))
    # One prior per coefficient prunes the holidays without an effect, and barely shrinks the others.
    return ARDRegression(fit_intercept=False).fit(X, y / y.std()).coef_ * y.std() * holiday_mask


def _build_named_holidays(region: str, period: Period, seconds: np.ndarray) -> list[Covariate]:
    start_days, stop_days = get_period_bounds(seconds, period)
    days_by_name = holidays.group_days_by_name(region, int(start_days[0]), int(stop_days[-1]) - 1)
    # Without any holiday, one covariate remains so that the calendar's coverage is still checked.
    names = [name for name, days in days_by_name.items() if days] or [holidays.MAKE_UP_DAY_NAME]
    return [Covariate(name=name, column=region, known=True, form="holiday", period=period) for name in names]


def _compute_squared_error(covariates: list[Covariate], labels: np.ndarray, seconds: np.ndarray) -> float:
    """Return the residual sum of squares of the holiday regression on the named holidays `covariates`."""
    columns = [covariate.compute_values({}, seconds) for covariate in covariates]
    target = fit_standardizer(labels, 1).transform(labels)
    X, y = _remove_trend(columns, target, seconds, covariates[0].period)
    return float(np.sum((y - X @ fit_holiday_effects(covariates, columns, target, seconds)) ** 2))


def _remove_trend(
    columns: Sequence[np.ndarray], target: np.ndarray, seconds: np.ndarray, period: Period
) -> tuple[np.ndarray, np.ndarray]:
    """Return `columns` and `target` at the measured rows, minus a centered moving average and any monthly mean."""
    rows = np.flatnonzero(~np.isnan(target))
    months = seconds[rows].astype("M8[s]").astype("M8[M]").astype(np.int64) % 12
    detrended = []
    for values in (*columns, target):
        padded = Signal(np.append(np.where(np.isnan(target), np.nan, values), np.full(DETREND_HALF_WIDTH, np.nan)))
        moving_average = padded.compute_trailing_mean(rows + DETREND_HALF_WIDTH, 2 * DETREND_HALF_WIDTH + 1)
        residuals = np.nan_to_num(values[rows] - moving_average)
        if period[1] == "M":  # A holiday that always falls in the same month is part of the seasonality.
            residuals -= divide_or_nan(np.bincount(months, residuals), np.bincount(months))[months]
        detrended.append(residuals)
    return np.column_stack(detrended[:-1]), detrended[-1]
