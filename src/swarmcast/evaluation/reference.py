"""The reference for drift detection: the ratio of the model's MAE to the naive forecast's in the back-test.

A period of high variance raises both errors and leaves the ratio unchanged, whereas drift raises the ratio.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from swarmcast.evaluation.backtest import Backtest
from swarmcast.features.calendar import DAY
from swarmcast.features.signal import compute_row_mean

DRIFT_Z_SCORE = 2  # A lower threshold detects drift sooner, with more false alarms.
MIN_LOG_RATIO_STD = 0.05  # Prevents a very stable back-test from classifying every small change as drift.
DEFAULT_LOG_RATIO_STD = 0.3  # For a back-test that is too short for an estimate.
PERIOD_DAYS = 7  # A longer period has less variance, and shows drift later.
MIN_PERIOD_STEPS = 28  # For data with a step of a day or more.


class OriginErrors(NamedTuple):
    """The MAE of the model and of the naive forecast at each origin that has a valid measurement."""

    origins: np.ndarray
    model: np.ndarray
    naive: np.ndarray

    @classmethod
    def from_forecasts(cls, origins: np.ndarray, actual: np.ndarray, forecast: np.ndarray, naive: np.ndarray) -> Self:
        """Compute the errors from arrays of shape (n_origins, n_leads)."""
        scored_mask = ~np.isnan(actual).all(axis=1)
        # Rounding noise in a perfect forecast must not count as a change.
        epsilon = 1e-6 * (np.abs(np.nan_to_num(actual)).mean() or 1)
        model_maes = compute_row_mean(np.abs(forecast - actual)[scored_mask]) + epsilon
        naive_maes = compute_row_mean(np.abs(naive - actual)[scored_mask]) + epsilon
        return cls(origins[scored_mask], model_maes, naive_maes)

    @property
    def mae(self) -> float:
        """The model's MAE over all origins."""
        return float(self.model.mean())

    @property
    def ratio(self) -> float:
        """The model's MAE divided by the naive forecast's."""
        return float(self.model.sum() / self.naive.sum())

    def select_since(self, origin: int) -> OriginErrors:
        """Return the errors at or after `origin`."""
        return OriginErrors(*(values[self.origins >= origin] for values in self))

    def find_change_point(self, threshold: np.ndarray | float) -> int:
        """Return the origin from which the model's cumulative error most exceeds `threshold` (CUSUM)."""
        remaining_excess = np.cumsum((self.model - threshold)[::-1])[::-1]
        return int(self.origins[remaining_excess.argmax()])


@dataclass(frozen=True, kw_only=True)
class BacktestReference:
    """A model's back-test error, absolute and relative to the naive forecast `baseline`."""

    baseline: str
    mae: float
    ratio: float
    log_ratio_std: float  # The standard deviation of the ratio's logarithm across periods.
    period: int  # In steps: a week, or longer if a week contains too few forecasts.
    origin_spacing: int  # The number of steps between origins.
    first_origin: str

    def compute_ratio_limit(self, period: int) -> float:
        """Return the highest ratio over `period` steps that is consistent with random variation."""
        return float(self.ratio * np.exp(DRIFT_Z_SCORE * self.log_ratio_std * np.sqrt(max(1, self.period / period))))


def build_backtest_reference(backtest: Backtest, labels: np.ndarray, stride: int, daily: bool) -> BacktestReference:
    """Summarize `backtest`, whose origins are `stride` steps apart, or `stride` days if `daily`.

    `labels` is the cleaned target. Rows where it is NaN are not scored, so that sensor faults do not count as errors.
    """
    max_lead = int(backtest.lead_range[1])
    baseline = backtest.best_baseline
    steps_per_day = round(DAY / (backtest.clock.step_seconds or 3600))
    origin_spacing = stride * max(steps_per_day, 1) if daily else stride
    period = max(PERIOD_DAYS * steps_per_day, PERIOD_DAYS * origin_spacing, 3 * max_lead, MIN_PERIOD_STEPS)
    invalid_mask = np.isnan(labels.take(backtest.target_rows, mode="clip"))
    actual = backtest.actual if invalid_mask.all() else np.where(invalid_mask, np.nan, backtest.actual)
    errors = OriginErrors.from_forecasts(backtest.origins, actual, backtest.forecast, backtest.baselines[baseline])
    return BacktestReference(
        baseline=baseline,
        mae=errors.mae,
        ratio=errors.ratio,
        log_ratio_std=_estimate_log_ratio_std(errors, period, max(period // PERIOD_DAYS, max_lead)),
        period=period,
        origin_spacing=origin_spacing,
        first_origin=backtest.clock.format_iso(backtest.origins[:1])[0],
    )


def _estimate_log_ratio_std(errors: OriginErrors, period: int, block_steps: int) -> float:
    """Extrapolate from daily blocks, since a back-test has few periods. Use the periods if they vary more."""
    model_sums, naive_sums = _sum_by_block(errors, block_steps)
    if len(model_sums) < 3:
        return DEFAULT_LOG_RATIO_STD
    period_count = len(model_sums) * block_steps / period
    block_std = np.std(model_sums / model_sums.mean() - naive_sums / naive_sums.mean(), ddof=1)
    std = block_std * np.sqrt(block_steps / period)
    if period_count >= 4:
        log_ratios = np.log(np.divide(*_sum_by_block(errors, period)))
        std = max(std, np.std(log_ratios[:-1], ddof=1))
    # The factor accounts for the sampling error of the back-test's ratio.
    return max(MIN_LOG_RATIO_STD, float(std * np.sqrt(1 + 1 / period_count)))


def _sum_by_block(errors: OriginErrors, block_steps: int) -> tuple[np.ndarray, np.ndarray]:
    block_indices = np.unique((errors.origins - errors.origins[0]) // block_steps, return_inverse=True)[1]
    return np.bincount(block_indices, errors.model), np.bincount(block_indices, errors.naive)
