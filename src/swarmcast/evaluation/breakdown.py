"""A back-test's errors grouped by period, lead, hour and regime, and their distribution and autocorrelation."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from swarmcast.evaluation.backtest import Backtest
from swarmcast.evaluation.metrics import compute_coverage_masks
from swarmcast.features.calendar import DAY
from swarmcast.features.lags import compute_autocorrelation
from swarmcast.features.signal import divide_or_nan
from swarmcast.forecasting.ensemble.members import sample_rows

MAX_POINTS = 400_000  # A larger sample gives smoother charts and a slower report.
MAX_PERIOD_COUNT = 40  # More periods show more detail, each with more noise.
MIN_PERIOD_ROWS = 12  # With fewer, a period's coverage is mostly noise.
REGIME_BIN_COUNT = 10  # More bins show more detail, each with more noise.


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredPoints:
    """The scored values of a back-test as flat arrays. Above `MAX_POINTS`, those of a fixed sample of origins."""

    rows: np.ndarray
    local_seconds: np.ndarray  # A local time inside the row's interval.
    lead_indices: np.ndarray
    actual: np.ndarray
    forecast: np.ndarray
    baselines: dict[str, np.ndarray]
    covered: np.ndarray  # 1 inside the widest prediction interval, 0 outside, NaN if it is absent or exactly zero.

    @classmethod
    def from_backtest(cls, backtest: Backtest) -> Self:
        """Flatten the scored values of `backtest`."""
        sampled_indices = sample_origin_indices(backtest)
        sample_indices, lead_indices = np.nonzero(backtest.scored_mask[sampled_indices])
        origin_indices = sampled_indices[sample_indices]
        rows = backtest.origins[origin_indices] + backtest.leads[lead_indices]
        unique_rows, inverse = np.unique(rows, return_inverse=True)
        actual = backtest.actual[origin_indices, lead_indices]
        covered = np.full(len(rows), np.nan)
        if len(backtest.quantile_forecasts) > 1:
            lower = backtest.quantile_forecasts[min(backtest.quantile_forecasts)][origin_indices, lead_indices]
            upper = backtest.quantile_forecasts[max(backtest.quantile_forecasts)][origin_indices, lead_indices]
            covered = np.where((lower == 0) & (upper == 0), np.nan, compute_coverage_masks(actual, lower, upper)[1])
        return cls(
            rows=rows,
            local_seconds=backtest.get_local_seconds(unique_rows)[inverse],
            lead_indices=lead_indices,
            actual=actual,
            forecast=backtest.forecast[origin_indices, lead_indices],
            baselines={name: values[origin_indices, lead_indices] for name, values in backtest.baselines.items()},
            covered=covered,
        )

    @property
    def errors(self) -> np.ndarray:
        """The forecast minus the measurement."""
        return self.forecast - self.actual

    @property
    def days(self) -> np.ndarray:
        """The local day number."""
        return self.local_seconds // DAY

    @property
    def hours(self) -> np.ndarray:
        """The local hour of the day."""
        return self.local_seconds % DAY // 3600


class Breakdown(NamedTuple):
    """Scores by group, which are NaN for an empty group."""

    groups: np.ndarray
    mae: np.ndarray
    baseline_maes: dict[str, np.ndarray]
    bias: np.ndarray
    coverage: np.ndarray


def sample_origin_indices(backtest: Backtest) -> np.ndarray:
    """Return the indices of origins that have a scored value, sampled to at most `MAX_POINTS` values."""
    return sample_rows(np.flatnonzero(backtest.scored_mask.any(axis=1)), max(MAX_POINTS // len(backtest.leads), 1))


def compute_group_means(values: np.ndarray, group_indices: np.ndarray, group_count: int) -> np.ndarray:
    """Return the mean of `values` in groups 0 to `group_count` - 1. Higher group indices are ignored."""
    sums = np.bincount(group_indices, values, group_count)
    return divide_or_nan(sums, np.bincount(group_indices, minlength=group_count))[:group_count]


def group_by_period(points: ScoredPoints, has_timestamps: bool) -> Breakdown:
    """Score consecutive periods of equal length. The groups are the first scored row of each.

    If the points span three days or more, periods are whole local days, so that a daily cycle does not appear.
    """
    use_days = has_timestamps and np.ptp(points.days) >= 2
    unique_units, unit_indices = np.unique(points.days if use_days else points.rows, return_inverse=True)
    rows_per_unit = len(np.unique(points.rows)) / len(unique_units)
    period_length = int(np.ceil(max(len(unique_units) / MAX_PERIOD_COUNT, MIN_PERIOD_ROWS / rows_per_unit)))
    period_indices = unit_indices // period_length
    first_rows = np.full(period_indices.max() + 1, points.rows.max())
    np.minimum.at(first_rows, period_indices, points.rows)
    return _score_groups(points, period_indices, first_rows)


def group_by_lead(points: ScoredPoints, leads: np.ndarray) -> Breakdown:
    """Score each of `leads` that has points. Leads before the day of a schedule have none."""
    lead_indices, group_indices = np.unique(points.lead_indices, return_inverse=True)
    return _score_groups(points, group_indices, leads[lead_indices])


def group_by_hour(points: ScoredPoints) -> Breakdown:
    """Score each local hour of the day."""
    return _score_groups(points, points.hours, np.arange(24))


def group_by_regime(points: ScoredPoints, covariate: np.ndarray) -> Breakdown:
    """Score equal-width bins of `covariate`, which has a value for each row. The groups are the bin centres."""
    values = covariate[points.rows]
    valid_mask = ~np.isnan(values)
    low, high = np.quantile(values[valid_mask], [0.002, 0.998]) if valid_mask.any() else (0, 0)
    width = _round_bin_width((high - low) / REGIME_BIN_COUNT or 1)
    first_bin = np.floor(low / width)
    bin_count = int(np.floor(high / width) - first_bin) + 1
    bin_indices = np.clip(np.floor(values / width) - first_bin, 0, bin_count - 1)
    bin_indices = np.where(valid_mask, bin_indices, bin_count).astype(int)
    return _score_groups(points, bin_indices, (first_bin + np.arange(bin_count) + 0.5) * width)


def compute_error_histogram(points: ScoredPoints, bin_count: int = 41) -> tuple[np.ndarray, np.ndarray]:
    """Return the bin centres, symmetric about zero, and the percentage of errors in each bin.

    The outer bins include all larger errors. Errors of exactly zero, such as solar nights, would dominate the
    histogram and are omitted.
    """
    errors = points.errors[points.errors != 0] if points.errors.any() else points.errors
    limit = np.quantile(np.abs(errors), 0.995) or 1.0
    counts, edges = np.histogram(np.clip(errors, -limit, limit), bin_count, (-limit, limit))
    return (edges[:-1] + edges[1:]) / 2, 100 * counts / counts.sum()


def compute_error_autocorrelation(backtest: Backtest, max_lag: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the lags in steps, the autocorrelations of the first-step errors, and their 95% white-noise bound."""
    origins = backtest.origins
    stride = int(np.median(np.diff(origins))) if len(origins) > 1 else 1
    grid_indices = np.rint((origins - origins[0]) / stride).astype(int)
    first_lead_indices = 0 if backtest.issued_mask is None else backtest.issued_mask.argmax(axis=1)
    first_steps = np.arange(len(origins)), first_lead_indices
    errors = np.full(grid_indices[-1] + 1, np.nan)
    errors[grid_indices] = backtest.forecast[first_steps] - backtest.actual[first_steps]
    lag_count = min(max(max_lag // stride, 20), len(errors) // 3)
    white_noise_bound = 1.96 / np.sqrt(max(backtest.scored_mask[first_steps].sum(), 1))
    return (
        stride * np.arange(1, lag_count + 1),
        compute_autocorrelation(errors, lag_count)[1:],
        float(white_noise_bound),
    )


def select_non_overlapping_origins(backtest: Backtest) -> np.ndarray:
    """Return the indices of consecutive origins whose forecasts do not overlap."""
    origins = backtest.origins
    if backtest.issued_mask is not None:
        return np.arange(len(origins))
    next_indices = np.searchsorted(origins, origins + len(backtest.leads)).tolist()
    selected = [0]
    while next_indices[selected[-1]] < len(origins):
        selected.append(next_indices[selected[-1]])
    return np.array(selected)


def find_median_error_window(errors: np.ndarray, length: int) -> slice:
    """Return the window of `length` rows with the median MAE, among the windows with few missing values."""
    windows = np.abs(errors[: len(errors) // length * length]).reshape(-1, length)
    valid_counts = (~np.isnan(windows)).sum(axis=1)
    if not valid_counts.any():
        return slice(None)
    candidates = np.flatnonzero(valid_counts >= 0.9 * valid_counts.max())
    mae_order = np.argsort(np.nanmean(windows[candidates], axis=1))
    start = length * candidates[mae_order[len(candidates) // 2]]
    return slice(start, start + length)


def _score_groups(points: ScoredPoints, group_indices: np.ndarray, groups: np.ndarray) -> Breakdown:
    def compute_maes(forecast: np.ndarray) -> np.ndarray:
        return compute_group_means(np.abs(forecast - points.actual), group_indices, len(groups))

    counted_mask = ~np.isnan(points.covered)
    return Breakdown(
        groups=groups,
        mae=compute_maes(points.forecast),
        baseline_maes={name: compute_maes(forecast) for name, forecast in points.baselines.items()},
        bias=compute_group_means(points.errors, group_indices, len(groups)),
        coverage=compute_group_means(points.covered[counted_mask], group_indices[counted_mask], len(groups)),
    )


def _round_bin_width(width: float) -> float:
    """Round `width` to 1, 2 or 5 times a power of ten."""
    candidates = 10 ** np.floor(np.log10(width)) * np.array([1, 2, 5, 10])
    return float(candidates[np.abs(np.log(candidates / width)).argmin()])
