"""The self-check of a batch of forecasts: drift correction, interval recalibration and alerts, block by block."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from swarmcast.features.history import History
from swarmcast.forecasting.self_check.drift import (
    DriftCorrection,
    build_regressors,
    compute_naive_forecasts,
    fit_drift_correction,
)
from swarmcast.forecasting.self_check.hindcast import ForecastPaths, Residuals, assign_blocks
from swarmcast.forecasting.self_check.monitoring import Alert, detect_failure
from swarmcast.forecasting.self_check.recalibration import compute_night_offsets, recalibrate_offsets

MIN_WINDOW_PAIRS = 6  # With fewer residuals, the forecast is left unchanged.


class _Pairs(NamedTuple):
    """Flattened forecasts with their origins and regressors."""

    paths: ForecastPaths
    origins: np.ndarray
    rows: np.ndarray
    lead_indices: np.ndarray
    regressors: np.ndarray
    naive_forecasts: np.ndarray


@dataclass(frozen=True, kw_only=True)
class SelfCheck:
    """The self-check of one model on one history."""

    history: History
    leads: np.ndarray
    quantiles: Sequence[float]
    covariate_ranges: Mapping[str, tuple[float, float]]
    """The training range of each numeric covariate."""
    prior_weight: float | None
    """See `recalibrate_offsets`. If None, only alerts are raised, and the forecasts stay unchanged."""

    def collect_residuals(self, paths: ForecastPaths, origins: np.ndarray, measured: np.ndarray) -> Residuals:
        """Pair the hindcast `paths` from `origins` with `measured`, which is NaN at rows that must not count."""
        history = self.history
        pairs = self._flatten(paths, origins)
        actual = measured[pairs.rows]
        if history.spec.circular:
            actual = pairs.paths.point + (actual - pairs.paths.point + 180) % 360 - 180
        is_valid = np.isfinite(actual) & np.isfinite(pairs.paths.point)
        if history.weather:
            is_valid &= history.weather.find_entries(pairs.rows, pairs.origins) >= 0
        blocks = assign_blocks(history)
        residuals = Residuals(
            paths=pairs.paths,
            actual=actual,
            rows=pairs.rows,
            lead_indices=pairs.lead_indices,
            blocks=blocks[pairs.rows],
            issue_blocks=blocks[pairs.origins + 1] - 1,
            regressors=pairs.regressors,
            naive_forecasts=pairs.naive_forecasts,
        )
        valid_indices = np.flatnonzero(is_valid)
        return residuals.take(valid_indices[np.argsort(pairs.rows[valid_indices], kind="stable")])

    def adjust_paths(self, paths: ForecastPaths, origins: np.ndarray, residuals: Residuals) -> list[Alert | None]:
        """Correct `paths` in place from the `residuals` before each of the sorted `origins`. Return their alerts."""
        alerts: list[Alert | None] = [None] * len(origins)
        is_night = residuals.paths.lower_bound == residuals.paths.upper_bound
        day_residuals = residuals.take(np.flatnonzero(~is_night))
        night_residuals = residuals.take(np.flatnonzero(is_night))
        last_blocks = assign_blocks(self.history)[origins + 1] - 1
        for indices in np.split(np.arange(len(origins)), np.flatnonzero(np.diff(last_blocks)) + 1):
            last_block = int(last_blocks[indices[0]])
            window = day_residuals.select_window(last_block)
            if len(window) < MIN_WINDOW_PAIRS:
                continue
            correction = fit_drift_correction(window, self.prior_weight or 0.0)
            alert = detect_failure(
                history=self.history,
                window=window,
                corrected_errors=correction.corrected_errors,
                covariate_ranges=self.covariate_ranges,
            )
            if self.prior_weight is None:
                alert = alert and alert._replace(naive_index=None)
            else:
                pairs = self._flatten(paths.take(indices), origins[indices])
                if alert and alert.naive_index is not None:
                    adjusted = self._substitute_naive(pairs, window, alert.naive_index)
                    alert = alert._replace(message=f"Naive fallback: {alert.message}")
                else:
                    adjusted = self._correct(pairs, window, correction, self.prior_weight)
                if len(night_residuals):
                    adjusted = self._open_nights(adjusted, pairs.rows, night_residuals.select_window(last_block))
                for values, adjusted_values in zip(paths, adjusted, strict=True):
                    values[indices] = adjusted_values.reshape(values[indices].shape)
            alerts[indices[0] : indices[-1] + 1] = [alert] * len(indices)
        return alerts

    def _flatten(self, paths: ForecastPaths, origins: np.ndarray) -> _Pairs:
        standardizer = self.history.spec.standardizer
        flat_paths = ForecastPaths(*(values.reshape(-1, *values.shape[2:]) for values in paths))
        lead_indices = np.tile(np.arange(len(self.leads)), len(origins))
        pair_origins = np.repeat(origins, len(self.leads))
        rows = pair_origins + self.leads[lead_indices]
        naive_forecasts = compute_naive_forecasts(self.history, pair_origins, rows)
        point = (flat_paths.point - standardizer.mean) / standardizer.std
        regressors = build_regressors(self.history, pair_origins, rows, point, naive_forecasts)
        naive_forecasts = standardizer.inverse_transform(naive_forecasts)
        return _Pairs(flat_paths, pair_origins, rows, lead_indices, regressors, naive_forecasts)

    def _correct(
        self, pairs: _Pairs, window: Residuals, correction: DriftCorrection, prior_weight: float
    ) -> ForecastPaths:
        paths = pairs.paths
        point = paths.point + pairs.regressors @ correction.coefficients
        paths = paths._replace(point=point.clip(paths.lower_bound, paths.upper_bound))
        offsets = recalibrate_offsets(
            paths=paths,
            lead_indices=pairs.lead_indices,
            window=window,
            errors=correction.corrected_errors,
            quantiles=self.quantiles,
            prior_weight=prior_weight,
        )
        return paths._replace(offsets=offsets)

    def _substitute_naive(self, pairs: _Pairs, window: Residuals, naive_index: int) -> ForecastPaths:
        """Return a naive forecast, with a symmetric interval from its recent errors, no narrower than the model's."""
        paths = pairs.paths
        levels = np.asarray(self.quantiles)
        absolute_errors = np.abs(window.actual - window.naive_forecasts[:, naive_index])
        sizes = np.maximum(np.quantile(absolute_errors, np.abs(2 * levels - 1)), np.abs(paths.offsets))
        # The bounds at night may come from the weather, which is the suspect.
        lower_bound = paths.lower_bound
        upper_bound = paths.upper_bound
        point = pairs.naive_forecasts[:, naive_index]
        upper_bound = np.where(lower_bound == upper_bound, np.maximum(point, upper_bound), upper_bound)
        offsets = np.sort(np.sign(levels - 0.5) * sizes)
        return paths._replace(point=point.clip(lower_bound, upper_bound), offsets=offsets, upper_bound=upper_bound)

    def _open_nights(self, paths: ForecastPaths, rows: np.ndarray, night_window: Residuals) -> ForecastPaths:
        """Widen the interval at night wherever recent nights had output."""
        is_night = paths.lower_bound == paths.upper_bound
        hours = self.history.hours
        offsets = paths.offsets.copy()
        offsets[is_night] = compute_night_offsets(
            hours[rows[is_night]], hours[night_window.rows], night_window.errors, self.quantiles
        )
        return paths._replace(offsets=offsets, upper_bound=paths.upper_bound + np.where(is_night, offsets[:, -1], 0))
