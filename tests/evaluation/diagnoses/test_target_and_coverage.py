"""The diagnoses of a cumulative target and of a miscalibrated prediction interval."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import norm
from synthetic_data import fit_ridge, make_noise, make_random_walk, make_seasonal_series, make_series_frame

import swarmcast as sc
from swarmcast.data import Clock
from swarmcast.evaluation.backtest import Backtest
from swarmcast.evaluation.diagnoses.forecast import detect_miscalibrated_interval
from swarmcast.evaluation.diagnoses.target import detect_running_total

HOURS = np.arange(960)
SOLAR_POWER = np.maximum(0, np.sin((HOURS % 24 - 6) * np.pi / 12)).round(6) * make_seasonal_series()
METER = 8000 + make_seasonal_series().cumsum()
CUMULATIVE_SERIES = {
    "monotonic": METER,
    "rolling over": METER % 10_000,
    "replaced": np.where(HOURS < 500, METER, METER - 20_000),
    "with dropouts": np.where(HOURS % 50, METER, 0),
    "daily yield": SOLAR_POWER.reshape(-1, 24).cumsum(axis=1).ravel(),
    "daily with gaps": np.where(
        make_noise(960) > 0.5, np.nan, make_seasonal_series().reshape(-1, 24).cumsum(axis=1).ravel()
    ),
}
INTERVAL_SERIES = {
    "load": make_seasonal_series(),
    "sun": SOLAR_POWER,
    "walk": make_random_walk(960),
    "growing": HOURS + make_noise(960),
    "shifts": 100.0 * (HOURS % 24 > 8),
    "stairs": HOURS // 100 * 1.0,
}


@pytest.mark.parametrize("kind", CUMULATIVE_SERIES | INTERVAL_SERIES)
def test_only_cumulative_series_are_running_totals(kind):
    assert bool(detect_running_total("y", (CUMULATIVE_SERIES | INTERVAL_SERIES)[kind])) == (kind in CUMULATIVE_SERIES)


def test_fit_and_inspect_report_running_total():
    frame = make_series_frame(METER[:200])
    single = fit_ridge(frame)
    fleet = fit_ridge(
        pd.concat([frame.assign(site="a"), make_series_frame(make_seasonal_series(200), site="b")]), id="site"
    )
    for text in (str(single), single.report_html(), str(fleet), fleet.report_html(), sc.inspect(frame)["advice"][0]):
        assert "running total" in text
        assert "differences" in text
    assert "in 1 of the series" in str(fleet)
    assert sc.inspect(frame.assign(amount=make_seasonal_series(200)))["target"] == "amount"


def make_backtest(seed, horizon, width, row_count=600, lower_bound=-np.inf):
    """Return the optimal forecast of autoregressive noise, with `width` times its exact 80% interval."""
    values = lfilter([1], [1, -0.9], make_noise(row_count + horizon, seed))
    origins = np.arange(row_count)
    leads = np.arange(horizon) + 1
    optimal = values[origins, None] * 0.9**leads
    std = np.sqrt((1 - 0.81**leads) / 0.19)
    quantile_forecasts = {
        level: np.maximum(optimal + width * norm.ppf(level) * std, lower_bound) for level in (0.1, 0.9)
    }
    return Backtest(
        Clock(),
        origins,
        leads,
        np.maximum(values[origins[:, None] + leads], lower_bound),
        optimal,
        quantile_forecasts,
        {},
        1.0,
    )


@pytest.mark.parametrize(("horizon", "row_count"), [(1, 100), (6, 200), (24, 200), (24, 600), (48, 600)])
def test_calibrated_interval_is_rarely_diagnosed(horizon, row_count):
    assert (
        sum(bool(detect_miscalibrated_interval(make_backtest(seed, horizon, 1, row_count))) for seed in range(300)) <= 6
    )


@pytest.mark.parametrize("horizon", [1, 24])
@pytest.mark.parametrize(("width", "word"), [(0.5, "narrow"), (3, "wide")])
def test_miscalibrated_interval_is_diagnosed(horizon, width, word):
    assert all(
        f"too {word}" in detect_miscalibrated_interval(make_backtest(seed, horizon, width)).finding
        for seed in range(10)
    )


def test_values_on_lower_bound_do_not_make_interval_too_wide():
    result = make_backtest(0, 1, 1, lower_bound=2)
    assert result.quantile_forecasts[0.1].min() == 2
    assert detect_miscalibrated_interval(result) is None


def test_fit_diagnoses_low_test_coverage():
    run = fit_ridge(make_series_frame(make_seasonal_series(600) + 4 * make_noise(600, 1) * (np.arange(600) >= 480)))
    assert run.metrics["test"]["coverage"] < 0.7
    assert "band_coverage" in [diagnosis.name for diagnosis in run.diagnoses]
