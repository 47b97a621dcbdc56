"""The total of a fleet: its prediction intervals, from the summed errors of the series, and its back-test."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from swarmcast.data import Series
from swarmcast.evaluation.backtest import Backtest
from swarmcast.forecasting.aggregation import Total
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.forecasting.intervals.conformal import ConformalIntervals
from swarmcast.forecasting.intervals.distribution import QuantileDistribution
from swarmcast.forecasting.total_hindcast import SeriesHindcast, compute_series_hindcast, count_window_rows
from swarmcast.training.interval_scaling import fit_interval_scale
from swarmcast.training.validation import ValidationForecasts

MAX_SAMPLED_SERIES = 20  # To estimate the margin in their intervals. More are slower.

type Summand = dict[str, Any]
"""One series' arrays in the user's units, with one row per origin in "ticks". The keys are stored in the journal."""


def build_validation_summand(
    forecasts: ValidationForecasts, interval_model: ConformalIntervals | QuantileDistribution, bias_fraction: float
) -> Summand:
    """Return the out-of-fold errors and quantile offsets of one series."""
    return {
        "ticks": forecasts.history.clock.get_ticks(forecasts.origins),
        "errors": forecasts.compute_errors(bias_fraction) * forecasts.target_scale,
        "offsets": forecasts.compute_quantile_offsets(interval_model, bias_fraction) * forecasts.target_scale,
    }


def build_backtest_summand(backtest: Backtest) -> Summand:
    """Return the measurements, the forecasts with their quantiles, and the naive forecasts of one series."""
    values = np.stack([backtest.forecast, *backtest.quantile_forecasts.values()], axis=2)
    ticks = backtest.clock.get_ticks(backtest.origins)
    return {"ticks": ticks, "actual": backtest.actual, "values": values} | backtest.baselines


def build_hindcast_summand(forecaster: Forecaster, series: Series, origins: np.ndarray) -> Summand | None:
    """Return the hindcast errors that recalibrate the total at the back-test's `origins`, if there are any."""
    hindcast = compute_series_hindcast(forecaster, series, int(origins[0]), int(origins[-1]))
    return {"ticks": hindcast.ticks, "errors": hindcast.errors} if hindcast else None


def fit_total(series_ids: Sequence[str], summands: Sequence[Summand], quantiles: Sequence[float]) -> Total:
    """Fit the factors that scale the summed quantile offsets to the summed validation errors.

    At each origin and lead, both sums cover only the series that were measured.
    """
    levels = np.array(quantiles)
    scale_factors = np.ones(len(quantiles))
    if not summands:
        return Total(list(series_ids), scale_factors)
    ticks = np.unique(np.concatenate([summand["ticks"] for summand in summands]))
    offsets = np.zeros((len(ticks), *summands[0]["offsets"].shape[1:]))
    errors = np.zeros(offsets.shape[:2])
    series_counts = np.zeros(offsets.shape[:2])
    for summand in summands:
        rows = ticks.searchsorted(summand["ticks"])
        is_measured = ~np.isnan(summand["errors"])
        errors[rows] += np.nan_to_num(summand["errors"])
        offsets[rows] += summand["offsets"] * is_measured[..., None]
        series_counts[rows] += is_measured
    errors[2 * series_counts <= series_counts.max()] = np.nan  # The errors of a few series cancel less than all do.
    sample = summands[:: -(-len(summands) // MAX_SAMPLED_SERIES)]
    series_errors, series_offsets = (np.concatenate([item[key] for item in sample]) for key in ("errors", "offsets"))
    for tail_mask in (levels < 0.5, levels > 0.5):
        tail_levels = levels[tail_mask].tolist()
        series_factor = fit_interval_scale(series_errors, series_offsets[..., tail_mask], tail_levels)
        # A factor below 1 is the series' margin for a short validation period, which the total needs too.
        scale_factor = fit_interval_scale(errors, offsets[..., tail_mask], tail_levels) / min(series_factor, 1)
        scale_factors[tail_mask] = min(scale_factor, 1)  # The interval then stays within the sum of the bounds.
    return Total(list(series_ids), scale_factors)


def aggregate_backtests(
    total: Total, summands: Sequence[Summand], hindcast_summands: Sequence[Summand], forecaster: Forecaster
) -> Backtest | None:
    """Sum the back-tests at the origins that all series share. Return None if nothing can be scored.

    A timestamp at which any series was not measured is not scored. `forecaster` is that of any one series.
    """
    ticks = reduce(np.intersect1d, [summand["ticks"] for summand in summands] or [np.empty(0, int)])
    if not len(ticks):
        return None
    keys = [key for key in summands[0] if key != "ticks" and all(key in summand for summand in summands)]
    sums: dict[str, Any] = {
        key: sum(summand[key][summand["ticks"].searchsorted(ticks)] for summand in summands) for key in keys
    }
    actual = sums.pop("actual")
    if np.isnan(actual).all():
        return None
    clock = forecaster.layout.clock
    origins = clock.find_floor_rows(ticks)
    window_ticks = np.array([clock.get_ticks(origins - count_window_rows(forecaster.feature_spec)), ticks])
    hindcasts = [SeriesHindcast(summand["ticks"], summand["errors"]) for summand in hindcast_summands]
    forecast, *quantile_forecasts = np.moveaxis(total.calibrate_sums(sums.pop("values"), hindcasts, window_ticks), 2, 0)
    leads = forecaster.predictor.spec.leads
    schedule = forecaster.feature_spec.schedule
    return Backtest(
        clock=clock,
        origins=origins,
        leads=leads,
        actual=actual,
        forecast=forecast,
        quantile_forecasts=dict(zip(forecaster.intervals.quantiles, quantile_forecasts, strict=True)),
        baselines=sums,
        mase_scale=0.0,
        issued_mask=schedule.mask_delivery_leads(clock, origins, leads) if schedule else None,
        end_labeled=forecaster.layout.has_end_labels,
    )
