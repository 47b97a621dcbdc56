"""Detection of sentinel values, such as -9999, that stand for missing measurements."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from swarmcast.data.clock import DAY_US, HOUR_US

_NINES = [99, 99.9, 99.99, 999, 999.9, 999.99, 999.25, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999, 9999999]
_FILL_VALUES = [99999999, 999999999, 9999999999, 9.99e8, 1e15, 1e20, 9.999e20]  # of GrADS, MERRA-2, CMIP and GRIB
_SYMMETRIC_SENTINELS = np.array([*_NINES, *_FILL_VALUES, 6999, 7999, 8888, 9998, 32766, 32768, 65535, 999990])
_ROUND_SENTINELS = (-100, -200, -1000, -10000)  # also common as set points and price floors
_DOUBLE_PRECISION_SENTINELS = np.array(
    [*_SYMMETRIC_SENTINELS, *-_SYMMETRIC_SENTINELS, -888, -9900, -1e10, *_ROUND_SENTINELS]
)
COMMON_SENTINELS = np.unique([*_DOUBLE_PRECISION_SENTINELS, *_DOUBLE_PRECISION_SENTINELS.astype(np.float32)])

# The limits of integer registers, times a decimal scale factor. Exports round the long ones to as few as 6 digits.
_SHORT_LIMITS = np.outer([2**15 - 1, 1 - 2**15, -(2**15), 2**16 - 2, 2**16 - 1], 10.0 ** np.arange(-3, 4)).ravel()
_LONG_LIMITS = np.outer([2**24 - 1, 2**31, -(2**31), 2**32, 2**63, -(2**63), 2.0**64], 10.0 ** np.arange(-6, 4)).ravel()
_REGISTER_LIMITS = np.append(_SHORT_LIMITS, _LONG_LIMITS)
_REGISTER_TOLERANCES = np.abs(np.append(1e-7 * _SHORT_LIMITS, 2e-6 * _LONG_LIMITS))
MAX_CANDIDATES = 200  # distinct values in a column; each costs one pass over it
FILL_MAGNITUDE = 1e30  # no measurement reaches it; NetCDF's 9.97e36 and the largest float32 exceed it

# A lookup table on the sign, exponent and first 10 mantissa bits finds every candidate in one pass over a column.
_PREFIX_SHIFT = 42
_IS_CANDIDATE_PREFIX = np.zeros(1 << (64 - _PREFIX_SHIFT), bool)
for _bounds in (COMMON_SENTINELS, _REGISTER_LIMITS - _REGISTER_TOLERANCES, _REGISTER_LIMITS + _REGISTER_TOLERANCES):
    _IS_CANDIDATE_PREFIX[_bounds.view(np.uint64) >> _PREFIX_SHIFT] = True

_WEATHER_NAME = re.compile(
    r"temp|wind.?sp|humid|pressure|irrad|(?<![a-z])(ghi|dni|dhi)(?![a-z])|温度|风速|湿度", re.IGNORECASE
)
_BOUNDED_QUANTITY_NAME = re.compile(
    r"price|preis|prix|precio|lmp|rrp|set.?point|sollwert|bess|storage|电价", re.IGNORECASE
)
MAX_STANDBY_FRACTION = 0.02  # of a column's maximum: a smaller negative value is a meter offset
MIN_OUTAGE_LENGTH = 12  # hours and rows: longer than a battery charges or a price stays at its floor


def parse_numbers(texts: Iterable[str]) -> list[float]:
    """Return the numbers among `texts`, with a decimal point or comma. Other texts are skipped."""
    numbers = []
    for text in texts:
        with suppress(ValueError):
            numbers.append(float(text.replace(",", ".")))
    return numbers


def contains_sentinel(candidate: float, numbers: Sequence[float]) -> bool:
    """Return whether `candidate` equals one of `numbers`, in double or single precision."""
    return any(candidate in (number, float(np.float32(number))) for number in numbers if abs(number) < 1e38)


def find_sentinel_candidates(values: np.ndarray) -> list[float]:
    """Return the common sentinels and register limits that occur in `values`."""
    prefixes = (values.view(np.uint64) >> _PREFIX_SHIFT).view(np.int64)
    candidates, counts = np.unique(values[_IS_CANDIDATE_PREFIX[prefixes]], return_counts=True)
    candidates = candidates[np.argsort(-counts, kind="stable")]
    limits = candidates[_is_register_limit(candidates)][:MAX_CANDIDATES]
    return np.union1d(candidates[np.isin(candidates, COMMON_SENTINELS)], limits).tolist()


def _is_register_limit(values: np.ndarray | float) -> np.ndarray:
    order = _REGISTER_LIMITS.argsort()
    limits = _REGISTER_LIMITS[order]
    tolerances = _REGISTER_TOLERANCES[order]
    nearest = np.searchsorted((limits[1:] + limits[:-1]) / 2, values)
    return np.abs(values - limits[nearest]) <= tolerances[nearest]


def find_fill_values(values: np.ndarray, training_deciles: Sequence[float]) -> np.ndarray:
    """Return the distinct `values` whose magnitude alone marks them as fill values, even rounded or interpolated.

    The threshold is `FILL_MAGNITUDE`, or 1e15 in a column whose other values vary and stay below 1e9.
    """
    if max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) < 1e15:
        return np.empty(0)
    magnitudes = np.abs(values)
    other_values = np.abs(np.append(values[magnitudes < 1e15], training_deciles))
    other_values = np.unique(other_values[~np.isin(other_values, np.abs(find_sentinel_candidates(other_values)))])
    threshold = 1e15 if len(other_values) > 2 and other_values[-1] < 1e9 else FILL_MAGNITUDE
    return np.unique(values[magnitudes >= threshold])


def compute_deciles(values: np.ndarray) -> list[float]:
    """Return 11 quantiles of `values`, which represent the column when a later file is too short to assess."""
    sample = values[:: len(values) // 10_000 + 1]
    sample = np.sort(sample[~np.isnan(sample)])
    return sample[(np.linspace(0.001, 0.999, 11) * len(sample)).astype(int)].tolist() if len(sample) else []


def is_sentinel(
    candidate: float,
    name: str,
    row_mask: np.ndarray,
    other_values: np.ndarray,
    timestamps: np.ndarray,
    is_shared: Callable[[], bool],
) -> bool:
    """Return whether `candidate` stands for a missing value in the column `name`.

    `row_mask` marks its occurrences among `timestamps`. `other_values` are the column's sorted values that are no
    candidates. `is_shared` returns whether another column has `candidate` in the same rows.
    """
    is_weather = bool(_WEATHER_NAME.search(name))
    is_bounded = bool(_BOUNDED_QUANTITY_NAME.search(name))
    is_repeated = int(np.count_nonzero(row_mask)) > 1
    if _is_register_limit(candidate) and not (is_bounded and abs(candidate) <= 10_000):
        return _is_overflow(candidate, row_mask, other_values)
    is_varied = int(np.count_nonzero(np.diff(other_values))) >= 10
    if not _is_out_of_range(candidate, other_values, is_varied, is_repeated):
        return False
    if candidate > 0:
        return not (is_bounded and candidate <= 10_000) and (
            is_repeated or candidate >= 999 or is_weather or is_shared()
        )
    if candidate not in _ROUND_SENTINELS:
        return True
    time_order = timestamps.argsort(kind="stable")
    starts, stops = np.flatnonzero(np.diff(row_mask[time_order], prepend=False, append=False)).reshape(-1, 2).T
    is_outage = (stops - starts > MIN_OUTAGE_LENGTH) & (
        timestamps[time_order[stops - 1]] - timestamps[time_order[starts]] >= MIN_OUTAGE_LENGTH * HOUR_US
    )
    # In a column of a few levels, such as 0 and -200, neither the sign nor the run length is evidence.
    evidence_score = _is_never_negative(other_values) + int(is_outage.any()) if is_varied else 0
    evidence_score += 2 * (is_weather + is_shared())
    evidence_score -= 2 * (is_bounded + _is_scheduled(row_mask, timestamps))
    return evidence_score > 0


def _is_overflow(limit: float, row_mask: np.ndarray, other_values: np.ndarray) -> bool:
    """Return whether a register's `limit` is outside `other_values`, or far more frequent than its neighbors."""
    if not len(other_values):
        return abs(limit) > 1000
    spike_count = len(other_values) // 1000 if np.count_nonzero(row_mask) > 1 else 0
    edge = other_values[-1 - spike_count] if limit > 0 else other_values[spike_count]
    if edge / limit < 0.9:
        return True
    run_count = np.count_nonzero(np.diff(row_mask, prepend=False) & row_mask)
    return bool(run_count >= 5 * _compute_neighbor_frequency(other_values, limit))


def _compute_neighbor_frequency(sorted_values: np.ndarray, value: float) -> float:
    """Return the mean count of the 10 distinct `sorted_values` on each side of `value`, by binary search."""
    start = stop = int(sorted_values.searchsorted(value))
    level_count = 0
    for _ in range(10):
        if start > 0:
            start = int(sorted_values.searchsorted(sorted_values[start - 1], side="left"))
            level_count += 1
        if stop < len(sorted_values):
            stop = int(sorted_values.searchsorted(sorted_values[stop], side="right"))
            level_count += 1
    return (stop - start) / level_count


def _is_out_of_range(candidate: float, other_values: np.ndarray, is_varied: bool, is_repeated: bool) -> bool:
    if not is_varied:
        return bool(
            (other_values > candidate / 5).all()
            if candidate < 0
            else candidate >= 9999 and (other_values < candidate / 5).all()
        )
    nearest_first = other_values if candidate < 0 else other_values[::-1]
    # Skip rare spikes, unless the candidate may be one of them.
    edge = nearest_first[len(other_values) // 1000 if is_repeated or candidate <= -999 else 0]
    # A long tail may reach a price cap or a round set point, but no measurement equals -99.99.
    tail_width = 0 if str(candidate).startswith("-99") else abs(nearest_first[len(other_values) // 10] - edge)
    return bool((edge - candidate) * -np.sign(candidate) > max(abs(candidate) / 2, tail_width))


def _is_never_negative(other_values: np.ndarray) -> bool:
    """Return whether the quantity is non-negative, unlike a price whose lower tail has not crossed zero yet."""
    minimum, first_decile, median = other_values[[0, len(other_values) // 10, len(other_values) // 2]]
    has_lower_tail = first_decile - minimum > max(0.8 * (median - first_decile), minimum)
    return bool(
        other_values[len(other_values) // 1000] >= -MAX_STANDBY_FRACTION * other_values[-1] and not has_lower_tail
    )


def _is_scheduled(row_mask: np.ndarray, timestamps: np.ndarray) -> bool:
    """Return whether `row_mask` recurs daily, in at most half of the logged hours of the day."""
    hours = timestamps % DAY_US // HOUR_US
    active_hour_count, logged_hour_count = (
        int(np.count_nonzero(np.bincount(subset))) for subset in (hours[row_mask], hours)
    )
    return bool(
        2 * active_hour_count <= logged_hour_count
        and len(np.unique(timestamps[row_mask] // DAY_US)) >= max(5, 2 * active_hour_count)
    )
