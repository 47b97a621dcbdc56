"""Alignment of logged forecasts with measurements and naive forecasts, in the form of a back-test."""

import time
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from swarmcast.data import Clock
from swarmcast.data.clock import SECOND_US
from swarmcast.errors import InputError
from swarmcast.evaluation.backtest import Backtest
from swarmcast.features.calendar import Cycle
from swarmcast.forecasting.naive import compute_naive_forecasts

MAX_CELLS = 50_000_000  # Origins times leads of one series. More would take gigabytes.


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations:
    """The measured target of one series."""

    clock: Clock
    actual: np.ndarray  # NaN at excluded rows.
    cleaned: np.ndarray  # Also NaN at values that causal cleaning flags. The input of the naive forecasts.
    starts_interval: bool  # Whether a row is complete only one step after its timestamp.
    end_labeled: bool  # Whether a timestamp labels the end of its row's interval.

    @classmethod
    def from_sum(cls, components: list[Self]) -> Self:
        """Sum `components` on the rows of the first. The sum is NaN wherever a component is."""
        first = components[0]
        instants = first.clock.get_instants(np.arange(len(first.actual)))
        aligned_values = []
        for component in components:
            rows = component.find_rows(instants)
            aligned_values.append([_take_rows(component.actual, rows), _take_rows(component.cleaned, rows)])
        actual, cleaned = np.sum(aligned_values, axis=0)
        return replace(first, actual=actual, cleaned=cleaned)

    def find_origins(self, issue_instants: np.ndarray) -> np.ndarray:
        """Return the last row that was complete at each issue time."""
        return self.clock.find_floor_rows(self.clock.to_ticks(issue_instants)) - self.starts_interval

    def find_rows(self, instants: np.ndarray) -> np.ndarray:
        """Return the row of each instant, or -1 if no row has that timestamp."""
        rows = self.clock.find_floor_rows(self.clock.to_ticks(instants))
        return np.where((self.clock.get_instants(rows) == instants) & (rows >= 0) & (rows < len(self.actual)), rows, -1)

    def get_actual(self, rows: np.ndarray) -> np.ndarray:
        """Return the measurements at `rows`, with NaN for row -1."""
        return _take_rows(self.actual, rows)

    def build_backtest(
        self,
        *,
        origins: np.ndarray,
        rows: np.ndarray,
        forecast: np.ndarray,
        quantile_forecasts: dict[float, np.ndarray],
        cycle: Cycle | None,
        training_mean: float | None,
    ) -> Backtest:
        """Pivot flat arrays of logged values into a Backtest.

        `training_mean` is the naive forecast at horizon 0, and must be None at other horizons.
        """
        unique_origins, origin_indices = np.unique(origins, return_inverse=True)
        leads, lead_indices = np.unique(rows - origins, return_inverse=True)
        if (cell_count := len(unique_origins) * len(leads)) > MAX_CELLS:
            raise InputError(
                f"The log spans {cell_count:,} pairs of issue time and lead, and the limit is {MAX_CELLS:,}. "
                "Score a shorter period."
            )

        def pivot_values(values: np.ndarray) -> np.ndarray:
            matrix = np.full((len(unique_origins), len(leads)), np.nan)
            matrix[origin_indices, lead_indices] = values
            return matrix

        if training_mean is None:
            # The prepended NaN row represents every origin before the first measurement.
            padded = np.append(np.nan, self.cleaned)
            padded_origins = np.clip(unique_origins + 1, 0, len(self.cleaned))
            baselines = compute_naive_forecasts(padded, padded_origins, leads, cycle)
        else:
            baselines = {"mean": np.full((len(unique_origins), 1), training_mean)}
        logged_quantiles = {level: values for level, values in quantile_forecasts.items() if not np.isnan(values).all()}
        return Backtest(
            clock=self.clock,
            origins=unique_origins,
            leads=leads,
            actual=pivot_values(self.actual[rows]),
            forecast=pivot_values(forecast),
            quantile_forecasts={level: pivot_values(values) for level, values in logged_quantiles.items()},
            baselines=baselines,
            mase_scale=0.0,
            end_labeled=self.end_labeled,
        )


def select_counted_rows(rows: pd.DataFrame, clock: Clock) -> np.ndarray:
    """Return the indices of the rows that count: one for each `origin` and `time`, whatever the order of `rows`.

    A value that was logged before its time precedes one that was only issued before it, as by a replay, and that
    precedes one issued later. Then the latest `issued` in advance counts, and then the latest `logged`.
    """
    origins, times, logged = (rows[name].to_numpy() for name in ("origin", "time", "logged"))
    logged_on_clock = logged if clock.zone or not clock.has_timestamps else _to_system_local_time(logged)
    issued = np.minimum(rows["issued"].to_numpy(), logged_on_clock)
    in_advance = issued < times
    keys = np.stack([origins, times, logged_on_clock < times, in_advance, np.where(in_advance, issued, 0), logged])
    order = np.lexsort(keys[::-1])
    changed = np.diff(keys[:, order]) != 0
    is_last = np.append(changed[:2].any(axis=0), True)
    # A spreadsheet can round `logged`, after which the last of two different values is unknown.
    tie_groups = np.append(0, changed.any(axis=0).cumsum())
    forecasts = np.nan_to_num(rows["forecast"].to_numpy()[order], nan=np.inf)
    is_tied_with_last = np.isin(tie_groups, tie_groups[is_last])[1:] & (np.diff(tie_groups) == 0)
    conflicts = is_tied_with_last & (forecasts[1:] != forecasts[:-1])
    if conflicts.any():
        label = clock.format_iso(clock.find_floor_rows(clock.to_ticks(times[order[1:][conflicts][:1]])))[0]
        raise InputError(
            f"The log has two different forecasts for {label} with the same issued and logged times. Delete one."
        )
    return order[is_last]


def _to_system_local_time(instants: np.ndarray) -> np.ndarray:
    """Convert UTC `instants` to this computer's local time, which timestamps without a zone are assumed to use."""
    unique_instants, inverse = np.unique(instants, return_inverse=True)
    offsets = [time.localtime(instant // SECOND_US).tm_gmtoff for instant in unique_instants.tolist()]
    return instants + np.array(offsets, np.int64)[inverse] * SECOND_US


def _take_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.where(rows >= 0, values[rows], np.nan)
