"""Detection of turbine stops in sufficient wind, which are excluded from a power curve."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from swarmcast.data.series import Series

MIN_RUNNING_ROWS = 100  # fewer give an unreliable power curve
BIN_COUNT = 20  # more locate the cut-in more exactly, from fewer rows each
MAX_IDLE_FRACTION = 0.02  # of rated power; higher tolerates a meter offset, but flags low output
MIN_RUNNING_FRACTION = 0.08  # of rated power; lower finds stops in lighter wind, with more false positives


@dataclass(frozen=True)
class StopRule:
    """Rule that flags `target` up to `max_idle_power` while the wind is between `min_wind` and `cut_out_wind`.

    Without a `wind_column`, no row is flagged.
    """

    target: str
    wind_column: str | None = None
    max_idle_power: float = 0.0
    min_wind: float = 0.0
    cut_out_wind: float | None = None

    def flag_stops(self, series: Series) -> np.ndarray:
        """Return a Boolean mask of the rows of `series` that are stops."""
        if self.wind_column is None:
            return np.zeros(len(series), bool)
        power = series.columns[series.resolve_name(self.target)]
        wind = series.columns[series.resolve_name(self.wind_column)]
        return (power <= self.max_idle_power) & (wind >= self.min_wind) & (wind <= (self.cut_out_wind or np.inf))


def fit_stop_rule(series: Series, target: str, known: Sequence[str]) -> StopRule:
    """Fit the rule on training rows. It flags nothing unless `target` rises from zero with a `known` column."""
    target = series.resolve_name(target)
    power = series.columns[target]
    if np.count_nonzero(power > 0) < MIN_RUNNING_ROWS:
        return StopRule(target)
    min_power, rated_power = np.nanquantile(power, [0.01, 0.99])
    is_running = power > MAX_IDLE_FRACTION * rated_power
    candidates = [name for name in map(series.resolve_name, known) if name not in series.layout.categories]
    curve = pd.DataFrame({name: series.columns[name][is_running] for name in [target, *candidates]})
    correlations = curve.corr("spearman", min_periods=MIN_RUNNING_ROWS)[target].drop(target)
    if min_power < -0.1 * rated_power or not correlations.max() > 0.8:
        return StopRule(target)
    wind_column = correlations.idxmax()
    wind = series.columns[wind_column]
    bins = curve.groupby(np.ceil(BIN_COUNT * curve[wind_column].rank(pct=True)))
    # Wind is sufficient where even low running output is far above idle, so that noise is not flagged as a stop.
    low_power = bins[target].quantile(0.1)
    median_power = bins[target].median()
    sufficient_winds = bins[wind_column].min()[
        (low_power > MIN_RUNNING_FRACTION * rated_power)
        & (low_power - 1.5 * (median_power - low_power) > MAX_IDLE_FRACTION * rated_power)
    ]
    if sufficient_winds.empty or median_power.iloc[0] > 0.5 * rated_power:
        return StopRule(target)
    # Zero output above the highest wind of any running row is the storm cut-out, which is part of the curve.
    max_running_wind = float(curve[wind_column].max())
    cut_out = (
        max_running_wind
        if np.count_nonzero((wind > max_running_wind) & (power <= MAX_IDLE_FRACTION * rated_power)) >= 3
        else None
    )
    return StopRule(
        target,
        wind_column=wind_column,
        max_idle_power=float(MAX_IDLE_FRACTION * rated_power),
        min_wind=float(sufficient_winds.iloc[0]),
        cut_out_wind=cut_out,
    )
