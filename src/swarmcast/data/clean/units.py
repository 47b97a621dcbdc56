"""Changes of unit within a column's history, such as from Wh to kWh."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from swarmcast.data.clock import DAY_US
from swarmcast.data.series import Series

FACTORS = (1_000, 1_000_000)
FACTOR_TOLERANCE = 4  # the weather alone changes a level by up to this factor between adjacent periods
MIN_PEAK_RATIO = 50  # values in the smaller unit stay below the column's peak divided by this
MIN_VALUES = 16  # positive values on each side, which must also span a day
MIN_INTERIOR_DAYS = 5  # a shorter period of small values, after which the level returns, is a fault or a calm
WINDOW_DAYS = 30  # compared on each side; longer windows would span seasons


@dataclass(frozen=True)
class UnitChange:
    """Change of a column's unit by `factor`, with the 90th percentile of its values before and after."""

    row: int  # the first row with a positive value in the new unit
    factor: int
    level_before: float
    level_after: float


def describe_unit_changes(series: Series) -> Iterator[str]:
    """Yield a sentence for each numeric column, of the measurements or the weather, that changes its unit."""
    rows_per_day = max(DAY_US // series.clock.step, 1) if series.clock.has_timestamps else 1
    columns = {name: values for name, values in series.columns.items() if name not in series.layout.categories}
    if weather := series.weather:
        rows = weather.steps - series.clock.first_step
        is_inside = (rows >= 0) & (rows < len(series))
        for name, values in weather.columns.items():
            columns[name] = np.full(len(series), np.nan)
            columns[name][rows[is_inside]] = values[is_inside]
    for name, values in columns.items():
        if change := find_unit_change(values, rows_per_day):
            direction = "falls" if change.level_after < change.level_before else "rises"
            change_time = series.clock.format_iso([change.row])[0]
            yield (
                f"The column {name!r} seems to change its unit at {change_time}: it {direction} "
                f"by a factor of about {change.factor:,}, from around {change.level_before:.4g} to "
                f"{change.level_after:.4g}."
            )


def find_unit_change(values: np.ndarray, rows_per_day: int) -> UnitChange | None:
    """Return the first point at which `values` keep their shape but change their scale by one of `FACTORS`.

    Zeros are the same in any unit, and are skipped. A calm, or the standby readings of an outage, have another shape.
    """
    has_negative_peak = np.fmax.reduce(values, initial=0) < -np.fmin.reduce(values, initial=0)
    if has_negative_peak and np.sum(values < 0) > np.sum(values > 0):
        values = -values  # generation that is metered as negative consumption
    rows = np.flatnonzero(values > 0)
    positive = values[rows]
    if len(rows) < 2 * MIN_VALUES or positive.max() < MIN_PEAK_RATIO * positive.min():
        return None
    # Three values in a row must be large, so that spikes neither set the peak nor interrupt a period.
    sustained = np.minimum(np.minimum(positive[:-2], positive[1:-1]), positive[2:])
    peak = np.partition(sustained, -MIN_VALUES // 4)[-MIN_VALUES // 4]
    is_large = np.convolve(sustained > peak / MIN_PEAK_RATIO, np.ones(3, bool))
    periods = np.flatnonzero(np.diff(~is_large, prepend=False, append=False)).reshape(-1, 2)
    periods = periods[periods[:, 1] - periods[:, 0] >= MIN_VALUES]
    is_interior = (periods[:, 0] > 0) & (periods[:, 1] < len(rows))
    min_rows = rows_per_day * np.where(is_interior, MIN_INTERIOR_DAYS, 1)
    periods = periods[rows[periods[:, 1] - 1] - rows[periods[:, 0]] + 1 >= min_rows]
    window = max(WINDOW_DAYS * rows_per_day * len(rows) // len(values), 4 * MIN_VALUES)
    for start, stop in periods.tolist():
        # The period may begin or end with a calm, or a dawn, in the larger unit.
        ceiling = 2 * np.quantile(positive[start:stop], 0.9)
        is_small = positive[start:stop] <= ceiling
        start, stop = start + _count_leading_outliers(is_small), stop - _count_leading_outliers(is_small[::-1])
        boundaries = (
            (start, slice(max(start - window, 0), start), slice(start, min(start + window, stop))),
            (stop, slice(stop, stop + window), slice(max(stop - window, start), stop)),
        )
        for index, large_slice, small_slice in boundaries:
            large, small = positive[large_slice], positive[small_slice]
            if min(len(large), len(small)) < MIN_VALUES or np.ptp(rows[large_slice]) < rows_per_day - 1:
                continue
            large_period = values[: rows[start]] if index == start else values[rows[stop] :]
            small_period = values[rows[small_slice][0] : rows[small_slice][-1] + 1]
            if (factor := _find_factor(large, small)) and not _is_standby_noise(small_period, large_period):
                levels = [float(np.quantile(sample, 0.9)) for sample in (large, small)]
                return UnitChange(int(rows[index]), factor, *(levels if index == start else levels[::-1]))
    return None


def _count_leading_outliers(is_small: np.ndarray) -> int:
    """Return the length of the prefix in which the values that are not small most outweigh the others."""
    return int(np.cumsum(np.append(0, np.where(is_small, -1, 3))).argmax())


def _is_standby_noise(small_period: np.ndarray, large_period: np.ndarray) -> bool:
    """Return whether `small_period` is the noise of a meter at rest, which no scale factor maps to `large_period`.

    Such noise either reaches far below zero, unlike `large_period`, or has no autocorrelation and recurs at the same
    magnitude within `large_period`.
    """
    small, large = small_period[small_period > 0], large_period[large_period > 0]
    small_level, _, small_autocorrelation = _summarize_shape(small)
    small_negative_ratio = np.count_nonzero(small_period < -0.25 * small_level) / len(small)
    large_negative_ratio = np.count_nonzero(large_period < -0.25 * np.quantile(large, 0.9)) / len(large)
    if small_negative_ratio > 0.1 + 4 * large_negative_ratio:
        return True
    is_uncorrelated = small_autocorrelation < max(0.25, 3 / np.sqrt(len(small)))
    return bool(is_uncorrelated and np.mean(large <= 2 * small_level) > 0.01)


def _find_factor(large: np.ndarray, small: np.ndarray) -> int | None:
    """Return the one of `FACTORS` that scales `small` to `large`, if variation and autocorrelation agree."""
    large_level, large_variation, large_autocorrelation = _summarize_shape(large)
    small_level, small_variation, small_autocorrelation = _summarize_shape(small)
    is_similar = small_variation / 3 < large_variation < 3 * small_variation
    if not is_similar or abs(large_autocorrelation - small_autocorrelation) > 0.35:
        return None
    ratio = large_level / small_level
    return next((factor for factor in FACTORS if 1 / FACTOR_TOLERANCE < ratio / factor < FACTOR_TOLERANCE), None)


def _summarize_shape(values: np.ndarray) -> tuple[float, float, float]:
    """Return the 90th percentile, the coefficient of variation and the lag-1 autocorrelation, with spikes clipped."""
    level, limit = np.quantile(values, [0.9, 0.97])
    clipped = np.minimum(values, limit) / level
    deviations = clipped - clipped.mean()
    autocorrelation = (deviations[1:] * deviations[:-1]).mean() / (deviations.var() or 1)
    return float(level), float(clipped.std() / clipped.mean()), float(autocorrelation)
