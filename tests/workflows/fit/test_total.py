"""A fleet's total covers all its series, or is blank and flagged."""

import numpy as np
import pandas as pd
import pytest
from operation_data import RIDGE_OPTIONS, make_fleet_frame, make_load_frame

import swarmcast as sc

SITES = {site_id: make_load_frame(700, seed)[["time", "load"]] for seed, site_id in enumerate("abc")}
TRAINING_SITES = {site_id: frame[:600] for site_id, frame in SITES.items()}
TIMESTAMPS = SITES["a"].time


def fit_with_total(sites, **options):
    return sc.fit(make_fleet_frame(sites), "load", id="site", horizon=6, total=True, **RIDGE_OPTIONS, **options)


def truncate_sites(delayed_ids, delay):
    return {site_id: frame[: 650 - delay if site_id in delayed_ids else 650] for site_id, frame in SITES.items()}


def assert_complete_or_blank(forecast, series_ids, complete_count):
    total = forecast[forecast.id == "total"].set_index("time")
    series_forecasts = forecast.pivot(index="time", columns="id", values="forecast").reindex(columns=series_ids)
    expected = series_forecasts.sum(axis=1, skipna=False)
    np.testing.assert_allclose(total.forecast, expected[total.index])
    blank_rows = total[total.forecast.isna()]
    assert len(total) - len(blank_rows) == complete_count
    assert blank_rows[["p10", "p90"]].isna().all(axis=None)
    assert blank_rows.warning.str.contains("total lacks").all()


@pytest.fixture(scope="module")
def model():
    return fit_with_total(TRAINING_SITES, pool=True).forecaster


@pytest.mark.parametrize(("delayed_ids", "delay"), [("c", 3), ("bc", 2), ("c", 30)])
def test_total_is_blank_beyond_horizon_of_delayed_series(model, delayed_ids, delay):
    forecast = model.predict(make_fleet_frame(truncate_sites(delayed_ids, delay)))
    assert_complete_or_blank(forecast, list("abc"), max(6 - delay, 0))


def test_total_is_blank_if_new_series_fails(model):
    with pytest.warns(UserWarning, match="'d'"):
        forecast = model.predict(make_fleet_frame(SITES | {"d": SITES["a"][-10:]}))
    assert_complete_or_blank(forecast, list("abcd"), 0)


def test_series_named_total_is_not_added(model):
    with pytest.warns(UserWarning, match="'Total'"):
        forecast = model.predict(make_fleet_frame(SITES | {"Total": SITES["a"]}))
    np.testing.assert_allclose(forecast.forecast, model.predict(make_fleet_frame(SITES)).forecast)


def test_total_of_fit_is_blank_beyond_horizon_of_delayed_series():
    run = fit_with_total(TRAINING_SITES | {"c": TRAINING_SITES["c"][:-2]})
    assert_complete_or_blank(run.forecast, list("abc"), 4)


def test_total_is_blank_and_unscored_if_series_fails_in_fit():
    run = fit_with_total(TRAINING_SITES | {"c": TRAINING_SITES["c"][:8]})
    assert_complete_or_blank(run.forecast, list("abc"), 0)
    assert set(run.backtest.id) == {"a", "b"}
    assert "The total has no scores, since these series have none: c." in run.report_html()


def test_each_logged_total_is_scored_against_series_it_summed(model, tmp_path):
    log_path = tmp_path / "log.csv"
    extended_sites = SITES | {"d": SITES["a"]}
    issues = [(SITES, TIMESTAMPS[596]), (truncate_sites("c", 2), None), (extended_sites, TIMESTAMPS[680])]
    errors = []
    for sites, issue_time in issues:
        forecast = model.predict(make_fleet_frame(sites), at=issue_time)
        sc.log_forecast(model, forecast, log_path)
        actual = make_fleet_frame({site_id: extended_sites[site_id] for site_id in sites}).groupby("time").load.sum()
        errors.append((forecast[forecast.id == "total"].set_index("time").forecast - actual).dropna())
    scores = sc.score(log_path, make_fleet_frame(extended_sites), out=tmp_path).series["total"].metrics
    assert [scores[name] for name in ("points", "blank", "in_sample")] == [16, 2, 3]
    assert scores["mae"] == pytest.approx(pd.concat(errors).abs().mean())


def test_partial_total_in_older_log_is_not_scored(model, tmp_path):
    forecast = model.predict(make_fleet_frame(SITES), at=TIMESTAMPS[650]).assign(warning="")
    forecast.loc[forecast.index[-2:], "warning"] = "Too low: the total lacks c"
    sc.log_forecast(model, forecast, tmp_path / "log.csv")
    assert sc.score(tmp_path / "log.csv", make_fleet_frame(SITES)).series["total"].metrics["points"] == 4
