"""`fit`, `predict` and `update` for a fleet with one global model."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from operation_data import RIDGE_OPTIONS, WEEK_ROWS, make_fleet_frame, make_load_frame
from synthetic_data import make_noise, make_random_walk, make_series_frame

import swarmcast as sc
from swarmcast.training import pool

ROW_COUNT = 5 * WEEK_ROWS
HORIZON = 6
OPTIONS = {"target": "y", "id": "site", "horizon": HORIZON, "pool": True, "model": "ridge", "trials": 3, "jobs": 1}
AUTO_OPTIONS = {"model": "auto", "trials": 8, "max_pairs": 1000}
FORECAST_COLUMNS = ["forecast", "p10", "p90"]


def make_daily_profile(row_count):
    return 10 + 3 * np.sin(2 * np.pi * np.arange(row_count) / 24)


def make_site(scale, seed, row_count=ROW_COUNT, noise_std=0.3):
    return make_series_frame(scale * (make_daily_profile(row_count) + noise_std * make_noise(row_count, seed)))


SITES = {"a": make_site(1, 1), "b": make_site(2, 2), "c": make_site(3, 3), "d": make_site(2, 4)}


def make_wind_weather(speeds):
    return make_fleet_frame(
        {site_id: make_series_frame(speed).rename(columns={"y": "speed"}) for site_id, speed in speeds.items()}
    )


def fit_sites(sites, **options):
    return sc.fit(make_fleet_frame(sites), **OPTIONS | options)


def select_series(frame, series_id):
    return frame[frame.id == series_id].drop(columns="id").reset_index(drop=True)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("pooled") / "run"


@pytest.fixture(scope="module")
def run(output_directory):
    return fit_sites(SITES, total=True, out=output_directory)


@pytest.mark.parametrize("model", ["ridge", "lssvr", "svr", "xgboost", "mlp", "delm", "arima-lssvr"])
def test_every_model_pools_series_of_any_scale(model):
    scales = {"small": 1e-3, "large": 1e5}
    sites = {site_id: make_site(scale, 1, 3 * WEEK_ROWS, 0.05) for site_id, scale in scales.items()}
    run = fit_sites(sites, model=model, max_pairs=2000)
    assert set(run.trials.id) == {"pooled"}
    for site_id, scale in scales.items():
        assert_allclose(select_series(run.forecast, site_id).forecast, scale * make_daily_profile(HORIZON), rtol=0.1)


def test_interval_width_is_scaled_for_each_series():
    sites = {"low": make_site(1, 1, noise_std=0.05), "high": make_site(1, 2, noise_std=1), "medium": make_site(1, 3)}
    assert fit_sites(sites).scores.coverage.between(0.68, 0.92).all()


def test_forecast_does_not_depend_on_later_rows_of_other_series():
    sites = {
        f"s{index}": make_series_frame(
            (100 + make_random_walk(900, 1) + 0.1 * make_noise(900, index))[: 900 - 40 * index]
        )
        for index in range(4)
    }
    original = fit_sites(sites).backtest
    change_time = original.origin.min() + pd.Timedelta("24h")
    sites["s0"] = sites["s0"].assign(y=lambda frame: frame.y + 50 * (frame.time > change_time))
    perturbed = fit_sites(sites).backtest
    original, perturbed = (backtest[backtest.origin <= change_time] for backtest in (original, perturbed))
    assert len(original) == 4 * 25 * HORIZON
    assert_allclose(perturbed[FORECAST_COLUMNS], original[FORECAST_COLUMNS], rtol=1e-6)


def test_saved_pool_reproduces_forecast_and_stores_model_once(run, output_directory):
    model = sc.load(output_directory)
    assert_allclose(model.predict(make_fleet_frame(SITES))[FORECAST_COLUMNS], run.forecast[FORECAST_COLUMNS], rtol=1e-5)
    assert model["a"].predictor.members[0] is model["d"].predictor.members[0]


def test_backtest_is_independent_of_worker_count(run):
    parallel_run = fit_sites(SITES, total=True, jobs=2)
    assert_allclose(parallel_run.backtest[FORECAST_COLUMNS], run.backtest[FORECAST_COLUMNS], rtol=1e-6)


def test_new_series_is_forecast_and_logged_unless_too_short(run, tmp_path):
    frame = make_fleet_frame(SITES | {"new": make_site(500, 9), "short": make_site(1, 9)[-30:]})
    with pytest.warns(UserWarning, match="'short'.*not in training, and has 30"):
        forecast = run.predict(frame)
    assert_allclose(select_series(forecast, "new").forecast, 500 * make_daily_profile(HORIZON), rtol=0.05)
    sc.log_forecast(run.forecaster, forecast, tmp_path / "log.csv")
    measurements = make_fleet_frame(
        {"new": make_site(500, 9, ROW_COUNT + HORIZON), "a": make_site(1, 1, ROW_COUNT + HORIZON)}
    )
    assert sc.score(tmp_path / "log.csv", measurements).series["new"].metrics["points"] == HORIZON


def test_failed_stopped_and_late_series_do_not_affect_others():
    irregular_sites = {
        "tiny": make_site(1, 5)[:8],
        "stopped": make_site(1, 6)[: 3 * WEEK_ROWS],
        "late": make_site(1, 7)[-WEEK_ROWS + 24 :],
        "blank": make_site(1, 8).assign(y=np.nan),
    }
    run = fit_sites(SITES | irregular_sites)
    assert set(run.failures) == {"tiny", "blank"}
    assert set(run.backtest.id) == {*SITES, "late"}
    assert "stale" in select_series(run.forecast, "stopped").warning[0]
    assert "Not scored, with no rows in the test period: stopped." in run.summary()
    assert (run.scores.set_index("id").skill[list(SITES)] > 0.15).all()


@pytest.mark.parametrize("is_pooled", [True, False])
@pytest.mark.parametrize(("seeds", "expected_width_ratio"), [((1, 2, 3, 4), 0.5), ((1, 1, 1, 1), 1.0)])
def test_total_is_sum_and_its_interval_follows_error_correlation(is_pooled, seeds, expected_width_ratio):
    run = fit_sites({f"s{index}": make_site(1, seed) for index, seed in enumerate(seeds)}, total=True, pool=is_pooled)
    for frame, keys in ((run.forecast, ["time"]), (run.backtest, ["origin", "time"])):
        total = select_series(frame, "total")
        sums = frame[frame.id != "total"].groupby(keys)[FORECAST_COLUMNS].sum()
        assert_allclose(total.forecast, sums.forecast, rtol=1e-5)
        width_ratio = (total.p90 - total.p10).mean() / (sums.p90 - sums.p10).mean()
        assert width_ratio == pytest.approx(expected_width_ratio, abs=0.13)
    assert run.scores.id[0] == "total"
    assert 0.68 < run.scores.coverage[0] < 0.92


def test_total_with_missing_series_is_blank_and_flagged(run):
    with pytest.warns(UserWarning, match="'c'"):
        forecast = run.predict(make_fleet_frame({site_id: SITES[site_id] for site_id in "abd"}))
    total = select_series(forecast, "total")
    assert set(total.warning) == {"Blank: the total lacks c"}
    assert total[FORECAST_COLUMNS].isna().all(axis=None)


def test_total_is_not_scored_where_one_series_was_not_measured():
    site_with_gap = SITES["a"].assign(y=lambda frame: frame.y.mask(frame.index == ROW_COUNT - 20))
    total = select_series(fit_sites(SITES | {"a": site_with_gap}, total=True).backtest, "total")
    assert set(total.time[total.actual.isna()]) == {site_with_gap.time[ROW_COUNT - 20]}


def test_report_starts_with_total(run, output_directory):
    html = (output_directory / "report.html").read_text(encoding="utf-8")
    assert html.index("total: back-test") < html.index("Skill is")
    assert run.summary()[1].startswith("The total has an MAE of")
    assert json.loads((output_directory / "metrics.json").read_text())["series"]["total"]["lacks"] == []


def test_capacity_column_bounds_each_series():
    sites = {site_id: make_site(scale, 1).assign(rated=12 * scale) for site_id, scale in {"a": 1, "b": 5}.items()}
    sites = {site_id: frame.assign(y=frame.y.clip(upper=frame.rated)) for site_id, frame in sites.items()}
    assert fit_sites(sites, capacity="rated").backtest.groupby("id").p90.max().to_dict() == {"a": 12, "b": 60}


@pytest.mark.parametrize(
    ("sites", "options", "message"),
    [
        (SITES | {"total": SITES["a"]}, {"total": True}, "count it twice"),
        (SITES | {"e": SITES["a"][::2]}, {"total": True}, "same timestamps"),
        (SITES, {"refit_every": "1d"}, "`pool=False`"),
        (SITES, {"id": None}, "`id`"),
        (SITES, {"split": "random", "horizon": 0}, "time order"),
    ],
)
def test_invalid_pool_or_total_is_rejected(sites, options, message):
    with pytest.raises(sc.InputError, match=message):
        fit_sites(sites, **options)


def test_similar_series_are_pooled_by_default_only_with_auto_model():
    sites = {site_id: frame[: 2 * WEEK_ROWS] for site_id, frame in SITES.items()}
    assert fit_sites(sites, pool=None, **AUTO_OPTIONS).metrics["pooled"]
    assert not fit_sites(sites, pool=None).metrics["pooled"]


def test_series_with_different_steps_are_all_fitted_by_default():
    sites = {"hourly": SITES["a"][: 2 * WEEK_ROWS], "two-hourly": SITES["b"][: 4 * WEEK_ROWS : 2]}
    assert not fit_sites(sites, pool=None, **AUTO_OPTIONS).failures


def test_stride_of_large_backtest_covers_every_hour(monkeypatch):
    monkeypatch.setattr(pool, "MAX_BACKTEST_PAIRS", 1100)
    run = fit_sites(SITES)
    assert run.settings.stride == 5
    assert run.backtest.origin.dt.hour.nunique() == 24


def test_interrupted_pool_resumes_to_same_forecast(run, tmp_path):
    def raise_interrupt(stage, *_):
        if stage == "Training on all series":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_sites(SITES, total=True, out=tmp_path / "run", progress=raise_interrupt)
    resumed_run = fit_sites(SITES, total=True, out=tmp_path / "run", resume=True)
    assert_allclose(resumed_run.forecast[FORECAST_COLUMNS], run.forecast[FORECAST_COLUMNS], rtol=1e-6)


def test_pool_uses_weather_of_neighbouring_sites():
    row_count = 6 * WEEK_ROWS
    wind = 8 + 2 * np.sin(np.arange(row_count + 24) / 9) + make_noise(row_count + 24, 1)
    weather = make_wind_weather({site_id: wind + make_noise(len(wind), seed) for seed, site_id in enumerate("abcd", 2)})
    power = {site_id: make_series_frame(100 * wind[:row_count]) for site_id in "abcd"}
    pooled_run = fit_sites(power, horizon=0, weather=weather)
    separate_run = fit_sites(power, horizon=0, weather=weather, pool=False)
    assert pooled_run.scores.mae.mean() < 0.85 * separate_run.scores.mae.mean()
    prediction = pooled_run.predict(weather=weather)
    future_prediction = prediction[prediction.time > power["a"].time.max()]
    assert_allclose(future_prediction[FORECAST_COLUMNS], pooled_run.forecast[FORECAST_COLUMNS], rtol=1e-4)


def test_missing_weather_is_flagged_only_for_neighbours_used_in_training():
    wind = 8 + 2 * np.sin(np.arange(ROW_COUNT + 24) / 9)
    speeds = {
        "a": wind + make_noise(len(wind), 1),
        "b": wind + make_noise(len(wind), 2),
        "far": 16 - wind + make_noise(len(wind), 3),
    }
    weather = make_wind_weather(speeds)
    power = {site_id: make_series_frame(100 * speed[:ROW_COUNT]) for site_id, speed in speeds.items()}
    run = fit_sites(power, horizon=0, weather=weather)
    assert "missing" not in run.forecast.to_csv()
    with pytest.warns(UserWarning, match="'b'"):
        forecast = run.predict(weather=weather[weather.site != "b"])
    assert "the weather of 'b' is missing" in select_series(forecast, "a").warning[0]
    assert "missing" not in select_series(forecast, "far").to_csv()


@pytest.mark.parametrize(("has_drift", "expected_decision"), [(False, "keep"), (True, "retune")])
def test_update_replaces_pool_only_after_drift(has_drift, expected_decision):
    row_count = 4 * WEEK_ROWS
    sites = {
        f"s{seed}": make_load_frame(row_count + 2 * WEEK_ROWS, seed, row_count if has_drift else None)
        for seed in range(3)
    }
    training_frame = make_fleet_frame({site_id: frame[:row_count] for site_id, frame in sites.items()})
    run = sc.fit(training_frame, target="load", id="site", horizon=3, known="temperature", pool=True, **RIDGE_OPTIONS)
    result = sc.update(
        run.forecaster, make_fleet_frame(sites | {"new": sites["s0"]}), refit_every="52w", retune_every="52w"
    )
    assert result.decision == expected_decision
    assert "not in training" in result.failures["new"]
    assert (result.model["s1"].metadata.training_range.row_count > row_count) == has_drift
    assert result.model["s0"].predictor.members[0] is result.model["s2"].predictor.members[0]


def test_refit_of_auto_pool_evaluates_every_preset():
    model = fit_sites({site_id: frame[: 2 * WEEK_ROWS] for site_id, frame in SITES.items()}, **AUTO_OPTIONS).forecaster
    stages = set()
    sc.update(
        model, make_fleet_frame(SITES), refit_every=5, retune_every="52w", progress=lambda stage, *_: stages.add(stage)
    )
    expected_stages = {f"Tuning {name}" for name in ("ridge", "svr", "xgboost", "mlp")}
    assert {stage for stage in stages if "Tuning" in stage} == expected_stages
