import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.stattools import acf

from swarmcast.data import Clock
from swarmcast.evaluation import breakdown
from swarmcast.evaluation.backtest import Backtest

CLOCK = Clock(step=1_800_000_000, has_timestamps=True, zone="Asia/Kolkata")
SERIES = np.random.default_rng(0).gamma(4, 2, 700)


def make_backtest(origins, horizon=4, missing_fraction=0.1):
    generator = np.random.default_rng(1)
    leads = np.arange(1, horizon + 1)
    actual = np.where(generator.random(len(SERIES)) < missing_fraction, np.nan, SERIES)[origins[:, None] + leads]
    forecast, naive = generator.normal(8, 2, (2, *actual.shape))
    return Backtest(CLOCK, origins, leads, actual, forecast, {}, {"persistence": naive}, 1.0)


def test_breakdowns_match_pandas():
    backtest = make_backtest(np.arange(600))
    frame = backtest.to_frame()
    points = breakdown.ScoredPoints.from_backtest(backtest)
    errors = (frame.forecast - frame.actual).abs()
    assert breakdown.group_by_lead(points, backtest.leads).mae == pytest.approx(
        errors.groupby(frame.step).mean().values
    )
    assert breakdown.group_by_hour(points).mae == pytest.approx(errors.groupby(frame.time.dt.hour).mean().values)
    regimes = breakdown.group_by_regime(points, SERIES)
    bins = pd.cut(frame.actual, [-np.inf, *(regimes.groups[1:] + regimes.groups[:-1]) / 2, np.inf], right=False)
    assert regimes.mae == pytest.approx(errors.groupby(bins, observed=False).mean().values, nan_ok=True)


def test_autocorrelation_matches_statsmodels_with_stride():
    backtest = make_backtest(np.arange(0, 600, 3), missing_fraction=0)
    lags, correlations, _ = breakdown.compute_error_autocorrelation(backtest, 90)
    assert lags.tolist() == list(range(3, 91, 3))
    assert correlations == pytest.approx(acf((backtest.forecast - backtest.actual)[:, 0], nlags=30)[1:])


def test_selected_forecasts_do_not_overlap():
    origins = np.array([0, 1, 2, 3, 4, 5, 20, 23, 24])
    assert origins[breakdown.select_non_overlapping_origins(make_backtest(origins))].tolist() == [0, 4, 20, 24]


def test_median_window_ignores_missing_values():
    errors = np.repeat([9, np.nan, 1, -3, 2, 4], 10)
    assert breakdown.find_median_error_window(errors, 10) == slice(30, 40)
