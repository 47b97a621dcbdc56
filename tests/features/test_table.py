"""Profile and calendar features have the values that their definitions imply."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from synthetic_data import make_noise, make_seasonal_series, make_series_frame, make_task

from swarmcast.features.day_profiles import SPECIAL_DAY
from swarmcast.features.yearly import fit_yearly_anomalies


def compute_features_at(frame, origin, **options):
    task = make_task(frame, **options)
    table = task.training_data.build_table(task.spec.features)
    leads = task.spec.leads
    return table.compute_features(np.full(len(leads), origin), leads), table.history


def test_lags_count_time_steps_across_missing_rows():
    frame = make_series_frame(make_seasonal_series()).drop(index=range(490, 497))
    features, history = compute_features_at(frame, 500, horizon=3)
    assert_allclose(history.to_original_units(features.levels["last cycle"]), frame.y[[477, 478, 479]], rtol=1e-6)


def test_seasonal_lags_follow_local_time_across_daylight_saving():
    frame = make_series_frame(np.zeros(1200), start="2024-03-01", zone="Europe/Berlin")
    frame["y"] = frame.time.dt.hour + make_noise(1200) / 1000
    features, history = compute_features_at(frame, 24 * 33, horizon=6)
    assert_allclose(history.to_original_units(features.levels["last week"]), frame.y[24 * 33 + 1 :][:6], atol=0.01)


def test_local_regression_tracks_changed_coefficient():
    x = make_noise(3000)
    frame = make_series_frame(make_seasonal_series(3000) + np.where(np.arange(3000) < 600, -8, 8) * x, x=x)
    features, history = compute_features_at(frame, 2300, horizon=24, known="x")
    assert np.abs(history.to_original_units(features.levels["local fit"]) - frame.y[2301:2325]).mean() < 1.5


def test_holidays_have_special_day_type():
    _, history = compute_features_at(make_series_frame(make_seasonal_series(), start="2024-04-20"), 500, holidays="de")
    special_times = history.clock.get_time_index(np.flatnonzero(history.day_types == SPECIAL_DAY))
    assert set(special_times.strftime("%m-%d")) == {"05-01", "05-09", "05-20"}


def test_yearly_anomalies_align_by_date():
    days = pd.date_range("2021-01-01", "2022-12-31").as_unit("s")
    anomalies = fit_yearly_anomalies(np.where(days.strftime("%m-%d") == "07-04", -5.0, 0), days.asi8, 1)
    target_seconds = pd.to_datetime(["2023-07-04", "2023-07-05"]).as_unit("s").asi8
    features = anomalies.compute_features(target_seconds, target_seconds - 86_400)
    assert features["a year ago, by date"].tolist() == [-5, 0]
