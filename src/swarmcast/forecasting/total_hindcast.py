"""The self-check of a total: how far the recent errors of its series have cancelled.

Each series recalibrates its own interval. A new error that the series share also raises their correlation, which only
their joint residuals show. The hindcast grid depends on timestamps alone, so all series have the same one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from swarmcast.data import Series
from swarmcast.features.calendar import find_coprime_stride
from swarmcast.features.history import History
from swarmcast.features.spec import FeatureSpec
from swarmcast.features.table import FeatureTable
from swarmcast.forecasting.model import ForecastModel
from swarmcast.forecasting.self_check.hindcast import find_grid_origins, get_block_length

WINDOW_BLOCKS = 14  # A shorter window follows a change sooner, with more noise.
PRIOR_ORIGINS = 4  # The weight of the validated scale, as a number of hindcast origins.


class SeriesHindcast(NamedTuple):
    """One series' errors, shape (n_origins, n_leads), and the time of each origin's last lead in ticks."""

    ticks: np.ndarray
    errors: np.ndarray


def count_window_rows(spec: FeatureSpec) -> int:
    """Return the number of rows up to an origin in which the forecasts of its hindcast end."""
    return WINDOW_BLOCKS * get_block_length(spec)


def compute_series_hindcast(
    model: ForecastModel, series: Series, first_origin: int, last_origin: int
) -> SeriesHindcast | None:
    """Return the hindcast that the origins from `first_origin` to `last_origin` use, or None if there is none."""
    spec = model.feature_spec
    if model.short_history_weight is None or not spec.max_lead or not series.clock.has_timestamps or last_origin < 0:
        return None
    series = series.slice_rows(0, last_origin + 1)
    history = model.build_history(series)
    origins = _find_shared_grid(history)
    training_end = series.clock.find_row(model.metadata.training_range.end)
    first_row = max(training_end, first_origin + 1 - count_window_rows(spec) - spec.max_lead)
    origins = origins[(origins >= first_row) & (origins + spec.max_lead <= last_origin)]
    origins = origins[model.stats.has_enough_history(spec, history.target.values, origins)]
    if not len(origins):
        return None
    table = FeatureTable(history, int(origins[0]))
    predictor = model.predictor
    point = np.concatenate([predictor.predict_path(table, chunk).point for chunk in predictor.split_origins(origins)])
    leads = predictor.spec.leads
    forecast = history.to_original_units(point).clip(*model.bounds.compute_limits(history, origins, leads))
    rows = origins[:, None] + leads
    is_valid = model.cleaner.flag_faults(series, spec.target, non_causal=False)[rows] == 0
    if history.weather:
        is_valid &= history.weather.find_entries(rows, origins[:, None]) >= 0
    errors = np.where(is_valid, series.get_numeric_column(spec.target)[rows] - forecast, np.nan)
    return SeriesHindcast(series.clock.get_ticks(origins + spec.max_lead), errors)


def recalibrate_scales(
    scales: np.ndarray, hindcasts: Sequence[SeriesHindcast], window_ticks: np.ndarray | None = None
) -> np.ndarray:
    """Move the validated `scales` toward the recent MAE of the total over the summed MAE of the series.

    `window_ticks`, shape (2, n_origins), bounds each origin's window, exclusive at its start. By default there is one
    window, of all `hindcasts`. The result has shape (n_windows, n_quantiles).
    """
    if not hindcasts:
        return scales[None]
    ticks = np.unique(np.concatenate([hindcast.ticks for hindcast in hindcasts]))
    sums = np.zeros((3, len(ticks), hindcasts[0].errors.shape[1]))
    for hindcast in hindcasts:
        errors = np.nan_to_num(hindcast.errors)
        sums[:, ticks.searchsorted(hindcast.ticks)] += [errors, np.abs(errors), ~np.isnan(hindcast.errors)]
    total_errors, absolute_errors, series_counts = sums
    is_valid = 2 * series_counts > len(hindcasts)  # The errors of a few series cancel less than all do.
    origin_sums = (is_valid * np.array([np.abs(total_errors), absolute_errors, is_valid / is_valid.shape[1]])).sum(2)
    cumulative_sums = np.pad(origin_sums.cumsum(axis=1), ((0, 0), (1, 0)))
    starts, stops = ([0], [len(ticks)]) if window_ticks is None else ticks.searchsorted(window_ticks, "right")
    total_error, summed_error, origin_count = (cumulative_sums[:, stops] - cumulative_sums[:, starts])[..., None]
    weight = np.where(summed_error > 0, origin_count / (origin_count + PRIOR_ORIGINS), 0)
    return (1 - weight) * scales + weight * total_error / np.where(summed_error > 0, summed_error, 1)


def _find_shared_grid(history: History) -> np.ndarray:
    """Return the rows of the daily issues or, without a schedule, about two rows a block, at all times of day."""
    spec = history.spec
    if spec.schedule:
        return find_grid_origins(history, spec.max_lead)
    block_length = get_block_length(spec)
    stride = find_coprime_stride(block_length // 2, block_length)
    return np.flatnonzero(history.clock.get_ticks(np.arange(len(history))) // history.clock.step % stride == 0)
