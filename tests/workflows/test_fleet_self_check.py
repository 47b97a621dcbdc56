"""The self-check of pools, separate models, totals and new series, and the scoring of its flagged rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from operation_data import RIDGE_OPTIONS, WEEK_ROWS, make_fleet_frame, make_hourly_frame

import swarmcast as sc
from swarmcast.training.fleet_result import SeriesRecord

CHANGE_ROW = 4 * WEEK_ROWS
ROW_COUNT = 9 * WEEK_ROWS
TIMESTAMPS = make_hourly_frame(ROW_COUNT).time
OPTIONS = {"target": "load", "id": "site", "horizon": 6, "total": True, **RIDGE_OPTIONS}
FORECAST_COLUMNS = ["forecast", "p10", "p90"]


def make_site(seed, own_std=1, shared_std=0):
    """Return a daily cycle with unit noise, which from `CHANGE_ROW` has an own part and one that all sites share."""
    rows = np.arange(ROW_COUNT)
    own_noise, shared_noise = (np.random.default_rng(value).normal(size=ROW_COUNT) for value in (seed, 99))
    noise = np.where(rows < CHANGE_ROW, own_noise, own_std * own_noise + shared_std * shared_noise)
    return make_hourly_frame(ROW_COUNT, load=100 + 30 * np.sin(2 * np.pi * rows / 24) + noise)


def make_sites(**noise):
    # The sites begin at different times, so their row numbers differ.
    return make_fleet_frame({f"s{seed}": make_site(seed, **noise)[5 * seed :] for seed in range(4)})


def compute_coverage(rows):
    return rows.actual.between(rows.p10, rows.p90).mean()


@pytest.fixture(
    scope="module",
    params=[(True, {"shared_std": 2}), (False, {"shared_std": 2}), (True, {"own_std": 2})],
    ids=["pool with shared errors", "separate with shared errors", "pool with larger errors"],
)
def changed_fleet(request):
    is_pooled, noise = request.param
    frame = make_sites(**noise)
    return frame, is_pooled, sc.fit(frame, pool=is_pooled, test_start=TIMESTAMPS[CHANGE_ROW], stride=5, **OPTIONS)


@pytest.fixture(scope="module")
def pool():
    frame = make_sites()
    return sc.fit(frame[frame.time < TIMESTAMPS[CHANGE_ROW]], pool=True, stride=5, **OPTIONS).forecaster


def test_total_keeps_coverage_after_errors_change(changed_fleet):
    backtest = changed_fleet[2].backtest
    total = backtest[(backtest.id == "total") & (backtest.origin > TIMESTAMPS[CHANGE_ROW + 2 * WEEK_ROWS])]
    assert 0.73 < compute_coverage(total) < 0.88


@pytest.mark.parametrize("is_pooled", [True, False])
def test_live_forecast_of_fleet_equals_backtest(is_pooled, monkeypatch):
    backtest_forecasters = {}
    build_record = SeriesRecord.from_result

    def record_backtest_forecaster(result):
        backtest_forecasters[len(backtest_forecasters)] = result.backtest_forecaster
        return build_record(result)

    monkeypatch.setattr(SeriesRecord, "from_result", record_backtest_forecaster)
    frame = make_sites(shared_std=2)
    run = sc.fit(frame, pool=is_pooled, test_start=TIMESTAMPS[CHANGE_ROW], stride=97, **OPTIONS)
    fleet = replace(run.forecaster, forecasters=dict(zip(run.runs, backtest_forecasters.values(), strict=True)))
    for origin in run.backtest.origin.unique()[[0, 2, -1]]:
        expected = run.backtest[run.backtest.origin == origin].set_index(["id", "time"])[FORECAST_COLUMNS]
        for live in (fleet.predict(frame[frame.time <= origin]), fleet.predict(frame, at=origin)):
            assert_allclose(live.set_index(["id", "time"]).loc[expected.index, FORECAST_COLUMNS], expected, rtol=1e-5)


@pytest.mark.parametrize("noise_std", [0.3, 4])
def test_new_series_gets_interval_of_its_own_errors(pool, noise_std):
    site = make_site(7, own_std=noise_std)[CHANGE_ROW:]
    site = site.assign(time=site.time - pd.Timedelta(weeks=5))  # It ends with the pool's training range.
    fleet = replace(pool, total=None)
    frame = make_fleet_frame({"new": site})
    forecasts = [fleet.predict_with_failures(frame, at=time)[0] for time in site.time[3 * WEEK_ROWS : -6 : 7]]
    rows = pd.concat(forecasts).merge(site.rename(columns={"load": "actual"}))
    assert 0.7 < compute_coverage(rows) < 0.9
    assert "warning" not in rows or (rows.warning.fillna("") != "").mean() < 0.05


def test_flagged_rows_are_logged_and_scored(pool, tmp_path):
    frame = make_sites()
    is_changed = (frame.site == "s0") & (frame.time >= TIMESTAMPS[CHANGE_ROW + WEEK_ROWS])
    frame.loc[is_changed, "load"] = 200 - frame.load[is_changed]
    forecast = pool.predict(frame, at=TIMESTAMPS[CHANGE_ROW + WEEK_ROWS + 72])
    assert set(forecast.id[forecast.warning != ""]) == {"s0", "total"}
    sc.log_forecast(pool, forecast, tmp_path / "log.csv")
    scores = sc.score(tmp_path / "log.csv", frame).series
    rows = forecast[forecast.id == "s0"].merge(frame[frame.site == "s0"])
    assert scores["s0"].metrics["mae"] == pytest.approx((rows.forecast - rows.load).abs().mean(), rel=1e-4)
    assert [scores[series_id].metrics["points"] for series_id in ("s0", "total")] == [6, 6]
