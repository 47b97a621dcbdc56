"""Numeric encoding and analysis of covariate columns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from swarmcast.features import holidays
from swarmcast.features.calendar import DAY, ONE_DAY, Cycle, Period, get_period_bounds, get_weekday
from swarmcast.features.lags import find_leading_lag
from swarmcast.features.screening import compute_relevance
from swarmcast.features.standardizer import Standardizer, fit_standardizer

MAX_CATEGORIES = 12  # One-hot flags per text column. More keep rarer categories, and widen the table.
MAX_LAGGED_COVARIATES = 5  # More can find weak effects, but are slower.
MAX_SPECIAL_DAY_FRACTION = 0.12  # Of the rows. A higher value treats more flags as holidays, with more errors.
ZERO_TOLERANCE = 0.03  # Of a column's mean magnitude, to allow for a standby draw or a sensor offset.
MIN_DELAY_CORRELATION = 0.15  # A lower value finds weaker delays, with more false positives.


@dataclass(frozen=True, kw_only=True)
class Covariate:
    """One numeric input derived from a column or from a holiday calendar."""

    name: str
    column: str
    """The source column or, for a holiday, the region."""
    known: bool
    """True for a future covariate, False for a past covariate."""
    form: Literal["value", "sin", "cos", "label", "holiday"] = "value"
    code: int = 0
    """For the form "label": the code of the category that it flags."""
    is_binary: bool = False
    weekday_defaults: list[float] | None = None
    """For a column that marks special days, such as holidays: its default value on each weekday."""
    has_lag_features: bool = False
    """Whether it has lag features. Only the most relevant covariates do, so that wide files stay fast."""
    delay: int = 0
    """The steps by which the target lags it."""
    standardizer: Standardizer = field(default_factory=Standardizer)
    period: Period = ONE_DAY
    """For a holiday: the period that a row covers. The covariate counts the holiday's days in that period."""
    stored_day_range: tuple[int, int] | None = None
    """The first and last day that `dates` and `make_up_days` cover. There, the package is not consulted."""
    dates: list[int] = field(default_factory=list)
    make_up_days: list[int] | None = None
    """The make-up working days, or None if they are treated as ordinary weekend days."""
    proportional: bool = False
    """Whether it and the target are often zero together, as irradiance and solar power are."""

    @property
    def is_named_holiday(self) -> bool:
        """Whether it represents one holiday instead of all holidays."""
        return self.period != ONE_DAY

    def compute_values(self, inputs: Mapping[str, np.ndarray], seconds: np.ndarray) -> np.ndarray:
        """Return the unstandardized value for each row of `inputs`, whose local times are `seconds`."""
        if self.form == "holiday":
            start_days, stop_days = get_period_bounds(seconds, self.period)
            dates = self.list_holidays(int(start_days.min()), int(stop_days.max()) - 1)
            return (np.searchsorted(dates, stop_days) - np.searchsorted(dates, start_days)).astype(float)
        values = inputs[self.column]
        if self.form == "label":
            return np.where(np.isnan(values), np.nan, values == self.code)
        return values if self.form == "value" else getattr(np, self.form)(np.radians(values))

    def list_holidays(self, first_day: int, last_day: int) -> list[int]:
        """Return this covariate's holidays from `first_day` to `last_day`, inclusive."""
        lookup = self._lookup_named_holiday if self.is_named_holiday else holidays.list_holidays
        return self._merge_stored_days(first_day, last_day, self.dates, lookup)

    def list_make_up_days(self, first_day: int, last_day: int) -> list[int]:
        """Return the make-up working days from `first_day` to `last_day`, inclusive."""
        if self.make_up_days is None:
            return []
        return self._merge_stored_days(first_day, last_day, self.make_up_days, holidays.list_make_up_days)

    def has_calendar(self, seconds: np.ndarray) -> np.ndarray:
        """Return a mask of the local times whose period is in the stored range or in the package's calendar."""
        start_days, stop_days = get_period_bounds(seconds, self.period)
        boundary_days = np.stack([start_days, stop_days - 1])
        first_stored, last_stored = self.stored_day_range or (0, -1)
        covered_mask = (first_stored <= boundary_days) & (boundary_days <= last_stored)
        covered_mask[~covered_mask] = holidays.has_complete_calendar(self.column, boundary_days[~covered_mask])
        return covered_mask[0] & covered_mask[1]

    def _merge_stored_days(
        self, first_day: int, last_day: int, stored_days: list[int], lookup: Callable[[str, int, int], list[int]]
    ) -> list[int]:
        """Return `stored_days` inside the stored range, and the result of `lookup` outside it."""
        if self.stored_day_range is None:
            return lookup(self.column, first_day, last_day)
        first_stored, last_stored = self.stored_day_range
        days = []
        if first_day < first_stored:
            days += lookup(self.column, first_day, min(last_day, first_stored - 1))
        days += [day for day in stored_days if first_day <= day <= last_day]
        if last_day > last_stored:
            days += lookup(self.column, max(first_day, last_stored + 1), last_day)
        return days

    def _lookup_named_holiday(self, region: str, first_day: int, last_day: int) -> list[int]:
        """Return the holiday's days. If the package has renamed it, identify it by its stored dates."""
        name = self.name
        if self.stored_day_range and name not in (
            days_by_name := holidays.group_days_by_name(region, *self.stored_day_range)
        ):
            stored_days = set(self.dates)
            for candidate, days in days_by_name.items():
                if len(stored_days & set(days)) > len(stored_days ^ set(days)):
                    name = candidate
                    break
        return holidays.group_days_by_name(region, first_day, last_day).get(name, [])


def expand_column(
    column: str, known: bool, values: np.ndarray, directions: Collection[str], categories: Sequence[str] | None
) -> list[Covariate]:
    """Return the covariates of `column`: a sine and cosine for a direction, one-hot flags for text, or else one."""
    covariate = Covariate(name=column, column=column, known=known)
    if column in directions:
        return [replace(covariate, name=f"{column} ({form})", form=form) for form in ("sin", "cos")]
    if categories is None:
        return [covariate]
    counts = np.bincount(values[values >= 0].astype(int))
    codes = np.argsort(-counts, kind="stable")[: min(MAX_CATEGORIES, np.count_nonzero(counts))].tolist()
    return [replace(covariate, name=f"{column} is {categories[code]}", form="label", code=code) for code in codes]


def fit_covariates(
    covariates: Sequence[Covariate],
    inputs: Mapping[str, np.ndarray],
    target: np.ndarray,
    seconds: np.ndarray,
    cycle: Cycle | None,
    max_delay: int,
) -> list[Covariate]:
    """Fit each covariate's type, relevance, delay and standardizer on training rows.

    Named holidays are returned last and unchanged, because `fit_holiday_effects` handles them.
    """
    named_holidays = [covariate for covariate in covariates if covariate.is_named_holiday]
    covariates = [covariate for covariate in covariates if not covariate.is_named_holiday]
    if not covariates:
        return named_holidays
    columns = np.column_stack([covariate.compute_values(inputs, seconds) for covariate in covariates])
    lagged_indices = set(range(len(covariates)))
    if len(covariates) > MAX_LAGGED_COVARIATES:
        ranking = np.argsort(-compute_relevance(columns, target), kind="stable")
        lagged_indices = set(ranking[:MAX_LAGGED_COVARIATES].tolist())
    is_daily = cycle is not None and cycle.daily
    fitted = []
    for index, (covariate, values) in enumerate(zip(covariates, columns.T, strict=True)):
        is_binary = _is_binary(values)
        weekday_defaults = None
        if is_daily and covariate.form == "holiday":
            weekday_defaults = [0.0] * 7  # Even if a long festival fills much of a short file.
        elif is_daily and covariate.known and is_binary:
            weekday_defaults = _find_weekday_defaults(values, seconds)
        delay, correlation = find_leading_lag(target, values, max_delay) if index in lagged_indices else (0, 0.0)
        fitted.append(
            replace(
                covariate,
                is_binary=is_binary,
                weekday_defaults=weekday_defaults,
                has_lag_features=index in lagged_indices or weekday_defaults is not None,
                proportional=covariate.known and not is_binary and _has_common_zeros(values, target),
                delay=delay if abs(correlation) > MIN_DELAY_CORRELATION else 0,
                standardizer=fit_standardizer(values, cycle.longest_period_steps if cycle else 1),
            )
        )
    return fitted + named_holidays


def _is_binary(values: np.ndarray) -> bool:
    values = values[~np.isnan(values)]
    return not len(values) or bool(((values == values.min()) | (values == values.max())).all())


def _has_common_zeros(values: np.ndarray, target: np.ndarray) -> bool:
    """Return whether `values` and `target` are both near zero in over 20% of their valid rows."""
    magnitudes = np.abs([values, target])[:, ~np.isnan(values + target)]
    if not magnitudes.size:
        return False
    zero_mask = magnitudes <= ZERO_TOLERANCE * magnitudes.mean(axis=1, keepdims=True)
    return bool(zero_mask.all(axis=0).mean() > 0.2)


def _find_weekday_defaults(values: np.ndarray, seconds: np.ndarray) -> list[float] | None:
    """Return a flag's median on each weekday, or None unless its exceptions are rare and last whole days."""
    valid_mask = ~np.isnan(values)
    values = values[valid_mask]
    seconds = seconds[valid_mask]
    weekdays = get_weekday(seconds)
    if len(np.unique(weekdays)) < 7:
        return None
    defaults = np.array([np.quantile(values[weekdays == day], 0.5, method="lower") for day in range(7)])
    exception_mask = values != defaults[weekdays]
    # In a UTC file local midnight falls inside the day, so one special day may span two dates.
    exception_day_count = len(np.unique(seconds[exception_mask] // DAY))
    rows_per_day = len(values) / len(np.unique(seconds // DAY))
    covers_full_days = exception_mask.sum() >= 0.45 * exception_day_count * rows_per_day
    return defaults.tolist() if covers_full_days and exception_mask.mean() < MAX_SPECIAL_DAY_FRACTION else None
