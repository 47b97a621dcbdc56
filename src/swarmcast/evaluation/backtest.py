"""Forecasts from many origins, aligned with the measurements, and their scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from swarmcast.data import Clock
from swarmcast.evaluation.metrics import Scores, compute_grid_scores, compute_point_scores, compute_quantile_scores
from swarmcast.evaluation.significance import Significance, count_overlapping_origins, run_diebold_mariano_test
from swarmcast.features.calendar import DAY
from swarmcast.features.signal import compute_row_mean
from swarmcast.forecasting.angles import unwrap_angles
from swarmcast.forecasting.model import format_quantile_name

ULTRA_SHORT_TERM_LEAD_HOURS = 4  # The lead at which GB/T 40607 assesses ultra-short-term forecasts.


@dataclass(frozen=True, eq=False)
class Backtest:
    """Forecasts and measurements in the target's units, as arrays of shape (n_origins, n_leads)."""

    clock: Clock
    origins: np.ndarray
    leads: np.ndarray
    actual: np.ndarray  # NaN where the row is unmeasured or excluded.
    forecast: np.ndarray
    quantile_forecasts: dict[float, np.ndarray]  # Quantile forecasts by level.
    baselines: dict[str, np.ndarray]  # Naive forecasts by name.
    mase_scale: float  # The naive forecast's MAE on the training rows.
    circular: bool = False  # If true, forecasts are angles, and are unwrapped to within 180 degrees of `actual`.
    issued_mask: np.ndarray | None = None  # For a schedule, a mask of the leads on its day. `actual` is NaN elsewhere.
    end_labeled: bool = False  # Whether a timestamp labels the end of its row's interval.

    def __post_init__(self) -> None:
        if self.circular:
            offsets = unwrap_angles(self.forecast, self.actual) - self.forecast
            vars(self).update(
                forecast=self.forecast + offsets,
                quantile_forecasts={level: values + offsets for level, values in self.quantile_forecasts.items()},
                baselines={name: unwrap_angles(values, self.actual) for name, values in self.baselines.items()},
            )

    @property
    def target_rows(self) -> np.ndarray:
        """The row that each value forecasts."""
        return self.origins[:, None] + self.leads

    @cached_property
    def scored_mask(self) -> np.ndarray:
        """A mask of the values that have a measurement."""
        return ~np.isnan(self.actual)

    @cached_property
    def lead_range(self) -> np.ndarray:
        """The minimum and the maximum issued lead, in steps."""
        issued_leads = self.leads if self.issued_mask is None else self.leads[self.issued_mask.any(axis=0)]
        return issued_leads[[0, -1]]

    @cached_property
    def baseline_scores(self) -> dict[str, Scores]:
        """The point scores of each naive forecast."""
        return {name: self.score(forecast) for name, forecast in self.baselines.items()}

    @property
    def best_baseline(self) -> str:
        """The name of the naive forecast with the lowest MAE."""
        return min(self.baselines, key=lambda name: self.baseline_scores[name]["mae"] or 0)

    def get_local_seconds(self, rows: np.ndarray) -> np.ndarray:
        """Return a local time inside each row's interval, by which to group rows into days and hours."""
        return self.clock.get_local_seconds(rows) - self.end_labeled

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each issued value, as in backtest.csv."""
        output_mask = np.ones(self.actual.shape, bool) if self.issued_mask is None else self.issued_mask
        steps = output_mask.cumsum(axis=1)[output_mask]
        forecasts = {"forecast": self.forecast} | {
            format_quantile_name(level): values for level, values in self.quantile_forecasts.items()
        }
        if self.circular:
            forecasts = {name: values % 360 for name, values in forecasts.items()}
        return pd.DataFrame(
            {
                "origin": self.clock.get_time_index(np.repeat(self.origins, output_mask.sum(axis=1))),
                "time": self.clock.get_time_index(self.target_rows[output_mask]),
                "step": steps if self.leads.any() else np.zeros_like(steps),
                "actual": self.actual[output_mask],
                **{name: values[output_mask] for name, values in forecasts.items()},
            }
        )

    def compute_errors(self, forecast: np.ndarray) -> np.ndarray:
        """Return `forecast` minus the measurements."""
        return self._unwrap_forecast(forecast) - self.actual

    def score(self, forecast: np.ndarray, mask: np.ndarray | bool = True) -> Scores:
        """Return the point scores of `forecast` over the measured values that `mask` selects."""
        selected = self.scored_mask & mask
        return compute_point_scores(self.actual[selected], self._unwrap_forecast(forecast)[selected], self.mase_scale)

    def compute_scores(self) -> dict[str, Any]:
        """Return the point and quantile scores, the skill (1 - MAE / naive MAE) and its significance."""
        scores: dict[str, Any] = self.score(self.forecast)
        if self.quantile_forecasts:
            quantile_forecasts = {level: values[self.scored_mask] for level, values in self.quantile_forecasts.items()}
            scores |= compute_quantile_scores(self.actual[self.scored_mask], quantile_forecasts)
        naive_maes = {name: baseline["mae"] for name, baseline in self.baseline_scores.items()}
        test_result = self.compare_with(self.baselines[self.best_baseline])
        return scores | {
            "skill": {name: 1 - scores["mae"] / mae if mae else None for name, mae in naive_maes.items()},
            "best_baseline": self.best_baseline,
            "p_value": test_result and test_result.p_value,
            "better": test_result and test_result.select_better("model", self.best_baseline),
        }

    def compare_with(self, other_forecast: np.ndarray) -> Significance | None:
        """Run the Diebold-Mariano test on each origin's MAE against that of `other_forecast`."""
        losses = compute_row_mean(np.abs(self.forecast - self.actual))
        other_losses = compute_row_mean(np.abs(other_forecast - self.actual))
        return run_diebold_mariano_test(
            losses, other_losses, count_overlapping_origins(self.origins, self.lead_range[1])
        )

    def assess_grid_compliance(self, capacity: float, night_mask: np.ndarray | bool) -> dict[str, Any] | None:
        """Return GB/T 40607 scores outside `night_mask`, or None without such values or a fixed time step."""
        assessed_mask = self.scored_mask & np.logical_not(night_mask)
        if not assessed_mask.any() or self.clock.step_seconds is None:
            return None

        def score_subset(mask: np.ndarray) -> dict[str, Any]:
            days = self.get_local_seconds(self.target_rows[mask]) // DAY
            return compute_grid_scores(self.actual[mask], self.forecast[mask], days, capacity)

        lead_hours = self.leads * self.clock.step_seconds / 3600
        fourth_hour_mask = assessed_mask & (lead_hours == ULTRA_SHORT_TERM_LEAD_HOURS)
        return score_subset(assessed_mask) | {
            "fourth_hour": score_subset(fourth_hour_mask) if fourth_hour_mask.any() else None,
            "lead_hours": (self.lead_range * self.clock.step_seconds / 3600).tolist(),
            "night_points_left_out": int((self.scored_mask & night_mask).sum()),
        }

    def _unwrap_forecast(self, forecast: np.ndarray) -> np.ndarray:
        return unwrap_angles(forecast, self.actual) if self.circular else forecast
