"""Cold start: a global model applied to a series that was not in training, using that series' history."""

from dataclasses import replace

import numpy as np

from swarmcast.data import Cleaner, CleanOptions, Layout, Series
from swarmcast.errors import InputError
from swarmcast.forecasting.bounds import fit_bounds
from swarmcast.forecasting.dataset import Dataset
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.forecasting.input_validation.training_stats import fit_training_stats
from swarmcast.forecasting.metadata import TimeRange
from swarmcast.forecasting.pooling import adapt_feature_spec
from swarmcast.forecasting.self_check.hindcast import count_hindcast_rows

MIN_HISTORY_CYCLES = 3  # To estimate a series' scale from. Fewer accepts newer series, with a noisier estimate.


def build_cold_start_forecaster(template: Forecaster, series: Series) -> Forecaster:
    """Return `template` with the scale, cleaning limits, day profiles and bounds fitted on `series`.

    `series` must end at the issue time of the forecast. The self-check uses the rows after those of the day
    profiles. The intervals were not validated on this series, so it needs the least evidence to recalibrate them.
    """
    spec = template.feature_spec
    measured_rows = series.find_measured_rows(spec.target)
    required_rows = MIN_HISTORY_CYCLES * spec.trailing_steps
    if len(measured_rows) < required_rows:
        raise InputError(
            f"The series was not in training, and has {len(measured_rows):,} measured rows. "
            f"It needs at least {required_rows:,}."
        )
    training_series = series.slice_rows(0, int(measured_rows[-1]) + 1)
    capacity = template.metadata.settings.get("capacity")
    if isinstance(capacity, str):  # The name of a column, which has no value for this series.
        capacity = None
    cleaner = _fit_cleaner(template, training_series, capacity)
    inputs = cleaner.clean_inputs(training_series)
    faults = cleaner.flag_faults(training_series, spec.target, non_causal=True)
    labels = np.where(faults, np.nan, training_series.get_numeric_column(spec.target))
    data = Dataset(inputs, labels, training_series.clock, series.weather)
    series_spec = replace(
        adapt_feature_spec(spec, template.layout, data, series.layout),
        series_one_hot=[np.nan] * len(spec.series_one_hot),
    )
    metadata = template.metadata
    profile_row_count = len(data)
    if template.short_history_weight is not None and spec.max_lead and series.clock.has_timestamps:
        # Residuals on the rows that the profiles were fitted on would be too small.
        hindcast_row_count = min(count_hindcast_rows(spec), len(measured_rows) // 2)
        profile_rows = measured_rows[: max(required_rows, len(measured_rows) - hindcast_row_count)]
        profile_row_count = int(profile_rows[-1]) + 1
        start, end = series.clock.format_iso(profile_rows[[0, -1]])
        metadata = replace(metadata, training_range=TimeRange(start, end, len(profile_rows)))
    history = data.build_table(series_spec, profile_row_count).history
    stats = fit_training_stats(series_spec, cleaner, data)
    # Require as much history as the pool's series had, not the little that this series may have.
    min_fractions = dict.fromkeys(cleaner.limits, template.stats.min_history_fractions[spec.target])
    return replace(
        template,
        metadata=metadata,
        short_history_weight=None if template.short_history_weight is None else 1.0,
        layout=series.layout,
        cleaner=cleaner,
        predictor=template.predictor.adapt_to_series(history),
        bounds=fit_bounds(history, labels, capacity),
        stats=replace(stats, min_history_fractions=min_fractions),
    )


def _fit_cleaner(template: Forecaster, series: Series, capacity: float | None) -> Cleaner:
    settings = template.metadata.settings
    target = template.feature_spec.target
    options = CleanOptions(
        settings["clean"], settings["three_sigma"], settings["smooth"], template.cleaner.direction_columns, capacity
    )
    past_columns = [name for name in template.cleaner.limits if name not in (target, *template.known_columns)]
    cleaner = Cleaner.fit(series, target, past_columns, options, known=template.known_columns)
    return replace(
        cleaner, max_fill_steps=template.cleaner.max_fill_steps, unwrapped_column=template.cleaner.unwrapped_column
    )


def make_cold_start_layout(layout: Layout) -> Layout:
    """Return `layout` without its sentinel values and units, since a new series' values may have any magnitude."""
    return replace(layout, sentinels={}, rejected_sentinels={}, deciles={}, units={})
