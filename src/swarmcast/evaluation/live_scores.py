"""Scores of logged forecasts, whose leads, quantiles and measurements may each have gaps."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import stdtrit

from swarmcast.evaluation.backtest import Backtest
from swarmcast.evaluation.metrics import compute_coverage_masks, compute_pinball_losses, compute_point_scores
from swarmcast.features.calendar import DAY

NAIVE_COLUMN_PREFIX = "naive "
MIN_MAE_RATIO = 1.25  # Live MAE / back-test MAE. A lower threshold warns sooner, and at every change of season.
FALSE_ALARM_RATE = 0.025  # A lower rate needs more days to detect an increase.
MIN_BLOCK_COUNT = 3  # With fewer days, the variance of the error cannot be estimated.


def build_point_table(backtest: Backtest) -> pd.DataFrame:
    """Return one row for each scored value.

    `day` and `hour` are local, and missing without timestamps. `lead` is in hours, or in rows without timestamps.
    """
    clock = backtest.clock
    indices = np.nonzero(backtest.scored_mask)
    actual = backtest.actual[indices]
    leads = backtest.leads[indices[1]]
    rows, inverse = np.unique(backtest.target_rows[indices], return_inverse=True)
    local_seconds = backtest.get_local_seconds(rows)
    quantile_forecasts = {level: values[indices] for level, values in sorted(backtest.quantile_forecasts.items())}
    return pd.DataFrame(
        {
            "day": (local_seconds // DAY).astype("M8[D]")[inverse] if clock.has_timestamps else pd.NaT,
            "hour": (local_seconds % DAY // 3600)[inverse] if clock.has_timestamps else np.nan,
            "lead": leads * clock.step_seconds / 3600 if clock.step_seconds else leads,
            "actual": actual,
            "forecast": backtest.forecast[indices],
            **_compute_quantile_columns(actual, quantile_forecasts),
            **{NAIVE_COLUMN_PREFIX + name: values[indices] for name, values in backtest.baselines.items()},
        }
    )


def score_points(points: pd.DataFrame, mase_scale: float = 0.0) -> dict[str, Any]:
    """Return the metrics of a back-test for a table from `build_point_table`.

    Skill is computed over the points that have a naive forecast, which requires earlier measurements.
    """
    scores: dict[str, Any] = compute_point_scores(
        points["actual"].to_numpy(), points["forecast"].to_numpy(), mase_scale
    )
    scores |= points[["pinball", "coverage", "nominal_coverage"]].mean().replace(np.nan, None).to_dict()
    scores["nominal_coverage"] = scores["nominal_coverage"] and round(scores["nominal_coverage"], 6)
    baselines = {}
    skill = {}
    for name in _list_baselines(points):
        actual, forecast, naive = points[["actual", "forecast", NAIVE_COLUMN_PREFIX + name]].dropna().to_numpy().T
        baselines[name] = compute_point_scores(actual, naive, mase_scale)
        naive_mae = baselines[name]["mae"]
        skill[name] = 1 - float(np.abs(forecast - actual).mean()) / naive_mae if naive_mae else None
    best_baseline = min(baselines, key=lambda name: baselines[name]["mae"] or 0, default=None)
    return scores | {"skill": skill, "best_baseline": best_baseline, "baselines": baselines}


def compute_significance(backtest: Backtest, baseline: str | None) -> dict[str, Any]:
    """Return `p_value` and `better` from the Diebold-Mariano test, over the values that `baseline` also forecasts."""
    if baseline is None:
        return {"p_value": None, "better": None}
    naive = backtest.baselines[baseline]
    test_result = replace(backtest, actual=np.where(np.isnan(naive), np.nan, backtest.actual)).compare_with(naive)
    if test_result is None:
        return {"p_value": None, "better": None}
    return {"p_value": test_result.p_value, "better": test_result.select_better("model", baseline)}


def score_groups(points: pd.DataFrame, column: str, baseline: str | None) -> pd.DataFrame:
    """Return a row of scores for each value of `column`, with the skill over the naive forecast `baseline`."""
    errors = points["forecast"] - points["actual"]
    naive_errors = (points.get(f"{NAIVE_COLUMN_PREFIX}{baseline}", np.nan) - points["actual"]).abs()
    terms = {
        "mae": errors.abs(),
        "rmse": errors**2,
        "bias": errors,
        "coverage": points["coverage"],
        "naive_mae": naive_errors,
        "skill": errors.abs().where(naive_errors.notna()),
    }
    groups = pd.DataFrame(terms).groupby(points[column])
    means = groups.mean()
    means.insert(0, "points", groups.size())
    skill = 1 - means["skill"] / means["naive_mae"].replace(0, np.nan)
    return means.assign(rmse=np.sqrt(means["rmse"]), skill=skill).reset_index()


def is_mae_above(backtest: Backtest, expected_mae: float) -> bool | None:
    """Return whether the MAE exceeds `expected_mae` significantly and by `MIN_MAE_RATIO`; None for too few days."""
    # Errors within one day or one horizon are correlated, so each such block is one observation.
    block_steps = max(round(DAY / (backtest.clock.step_seconds or 3600)), len(backtest.leads))
    absolute_errors = np.abs(backtest.forecast - backtest.actual)[backtest.scored_mask]
    origins = backtest.origins[np.nonzero(backtest.scored_mask)[0]]
    block_indices = np.unique(origins // block_steps, return_inverse=True)[1]
    sums = np.bincount(block_indices, absolute_errors)
    counts = np.bincount(block_indices)
    if len(sums) < MIN_BLOCK_COUNT:
        return None
    mae = sums.sum() / counts.sum()
    standard_error = np.std(sums - mae * counts, ddof=1) / counts.mean() / np.sqrt(len(sums))
    margin = stdtrit(len(sums) - 1, 1 - FALSE_ALARM_RATE) * standard_error
    return bool(mae > max(MIN_MAE_RATIO * expected_mae, expected_mae + margin))


def _list_baselines(points: pd.DataFrame) -> list[str]:
    return [
        column.removeprefix(NAIVE_COLUMN_PREFIX)
        for column in points
        if column.startswith(NAIVE_COLUMN_PREFIX) and points[column].notna().any()
    ]


def _compute_quantile_columns(actual: np.ndarray, quantile_forecasts: dict[float, np.ndarray]) -> dict[str, np.ndarray]:
    """Score each point on its widest interval, since the levels, given in ascending order, vary between models."""
    losses = {level: compute_pinball_losses(actual, values, level) for level, values in quantile_forecasts.items()}
    lower, upper, lower_levels, upper_levels = np.full((4, len(actual)), np.nan)
    for level, values in quantile_forecasts.items():
        valid_mask = ~np.isnan(values)
        lowest_mask = valid_mask & np.isnan(lower)
        lower[lowest_mask] = values[lowest_mask]
        lower_levels[lowest_mask] = level
        upper[valid_mask] = values[valid_mask]
        upper_levels[valid_mask] = level
    counted, covered = compute_coverage_masks(actual, lower, upper)
    return {
        "pinball": pd.DataFrame(losses, range(len(actual))).mean(axis=1).to_numpy(float),
        "coverage": np.where(counted & (lower_levels < upper_levels), covered, np.nan),
        "nominal_coverage": upper_levels - lower_levels,
        "zero_interval": (lower == 0) & (upper == 0),
    }
