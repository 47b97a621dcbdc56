"""The back-test: a forecaster's forecasts from past origins, with the measurements and the naive forecasts."""

from dataclasses import dataclass

import numpy as np

from swarmcast.data import Series
from swarmcast.evaluation.backtest import Backtest
from swarmcast.forecasting.forecaster import Forecaster
from swarmcast.forecasting.naive import compute_naive_forecasts
from swarmcast.forecasting.preprocessor import ForecastSpec
from swarmcast.forecasting.validated_forecast import forecast_with_fallbacks
from swarmcast.training.measurements import Measurements


@dataclass(frozen=True, eq=False, kw_only=True)
class BacktestSetup:
    """The part of a back-test that does not depend on the model.

    Attributes
    ----------
    measurements : Measurements
        The series. The naive forecasts repeat its valid target values.
    spec : ForecastSpec
        Source of the leads, the schedule and the seasonal period.
    origins : ndarray of shape (n_origins,)
        Rows at which forecasts are issued, in ascending order.
    labels : ndarray of shape (n_rows,)
        Values to score against. Rows with NaN are not scored.
    mase_scale : float
        MAE of the naive forecast on the training rows, or 0 if MASE is not required.
    constant_baseline : float or None
        If set, the only naive forecast, named "mean".
    """

    measurements: Measurements
    spec: ForecastSpec
    origins: np.ndarray
    labels: np.ndarray
    mase_scale: float = 0.0
    constant_baseline: float | None = None

    def compute_issued_mask(self) -> np.ndarray | None:
        """Return a mask, shape (n_origins, n_leads), of the leads on a schedule's day, or None without a schedule."""
        schedule = self.spec.features.schedule
        clock = self.measurements.series.clock
        return schedule.mask_delivery_leads(clock, self.origins, self.spec.leads) if schedule else None

    def build_backtest(self, forecast: np.ndarray, quantile_forecasts: dict[float, np.ndarray]) -> Backtest:
        """Join forecasts of shape (n_origins, n_leads) with the labels and the naive forecasts."""
        series = self.measurements.series
        features = self.spec.features
        leads = self.spec.leads
        actual = self.measurements.take_at_leads(self.spec, self.labels, self.origins)
        if self.constant_baseline is None:
            baselines = compute_naive_forecasts(self.measurements.valid_target, self.origins, leads, features.cycle)
        else:
            baselines = {"mean": np.full(actual.shape, self.constant_baseline)}
        return Backtest(
            clock=series.clock,
            origins=self.origins,
            leads=leads,
            actual=actual,
            forecast=forecast,
            quantile_forecasts=quantile_forecasts,
            baselines=baselines,
            mase_scale=self.mase_scale,
            circular=features.circular,
            issued_mask=self.compute_issued_mask(),
            end_labeled=series.layout.has_end_labels,
        )


def run_backtest(
    forecaster: Forecaster, setup: BacktestSetup, *, jobs: int, input_series: Series | None = None
) -> Backtest:
    """Forecast from each origin of `setup` in `jobs` threads, by the same computation as a live forecast.

    The features are computed from `input_series`, by default the series of `setup`. A row that a live forecast would
    leave blank, or reject for a missing future covariate, is scored by the model's forecast.
    """
    origins = setup.origins
    series = input_series or setup.measurements.series
    stop = origins[-1] + 1 + forecaster.feature_spec.max_lead
    series = series.slice_rows(0, stop)
    values = forecast_with_fallbacks(forecaster, series, origins, setup.compute_issued_mask(), jobs).values
    forecast, *quantile_forecasts = np.moveaxis(values, 2, 0)
    return setup.build_backtest(forecast, dict(zip(forecaster.intervals.quantiles, quantile_forecasts, strict=True)))
