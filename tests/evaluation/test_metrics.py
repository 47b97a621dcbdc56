import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics
from synthetic_data import make_noise, make_seasonal_series, make_series_frame, make_task

from swarmcast.evaluation.metrics import (
    METRIC_SPECS,
    compute_grid_scores,
    compute_point_scores,
    compute_quantile_scores,
)
from swarmcast.evaluation.splits import build_time_folds

ACTUAL, FORECAST = 5 + make_noise(200), 5 + make_noise(200, 1)


def test_point_scores_match_scikit_learn():
    scores = compute_point_scores(ACTUAL, FORECAST, mase_scale=2)
    expected = {
        "mae": sklearn_metrics.mean_absolute_error(ACTUAL, FORECAST),
        "rmse": sklearn_metrics.root_mean_squared_error(ACTUAL, FORECAST),
        "mape": 100 * sklearn_metrics.mean_absolute_percentage_error(ACTUAL, FORECAST),
        "r2": sklearn_metrics.r2_score(ACTUAL, FORECAST),
        "max_error": sklearn_metrics.max_error(ACTUAL, FORECAST),
        "mase": sklearn_metrics.mean_absolute_error(ACTUAL, FORECAST) / 2,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_mape_excludes_and_counts_zeros():
    scores = compute_point_scores(np.array([0.0, 10, 20]), np.array([3.0, 11, 22]), 0)
    assert [scores[name] for name in ("mape", "mape_zeros_left_out", "wape", "bias")] == pytest.approx([10, 1, 20, 2])
    assert scores["mase"] is None


@pytest.mark.parametrize("name", METRIC_SPECS)
def test_metrics_score_a_batch_of_forecasts(name):
    metric = METRIC_SPECS[name].metric
    assert metric(ACTUAL, np.array([FORECAST, ACTUAL])) == pytest.approx([metric(ACTUAL, FORECAST), 0])


def test_quantile_scores_match_scikit_learn_and_exclude_nights():
    quantile_forecasts = {0.1: FORECAST - 1, 0.9: FORECAST + 1}
    pinball = np.mean(
        [sklearn_metrics.mean_pinball_loss(ACTUAL, values, alpha=level) for level, values in quantile_forecasts.items()]
    )
    assert compute_quantile_scores(ACTUAL, quantile_forecasts)["pinball"] == pytest.approx(pinball)
    scores_with_night = compute_quantile_scores(
        np.array([0.0, 5, 9]), {0.1: np.array([0.0, 4, 4]), 0.9: np.array([0.0, 6, 6])}
    )
    assert scores_with_night["coverage"] == 0.5


def test_grid_scores_are_averaged_by_day():
    scores = compute_grid_scores(np.zeros(3), np.array([10.0, 30, 40]), np.array([1, 2, 2]), capacity=100)
    assert scores["accuracy_rate"] == pytest.approx(1 - (0.1 + 0.125**0.5) / 2)
    assert (scores["qualification_rate"], scores["nmae"]) == pytest.approx((0.5, 0.225))


def test_folds_count_labels_and_support_sliding_windows():
    labels = np.r_[np.ones(50), np.full(100, np.nan), np.ones(50)]
    assert build_time_folds(labels, 2, 0.6, sliding=False) == [(0, 40, 170), (0, 170, 200)]
    assert build_time_folds(labels, 2, 0.6, sliding=True) == [(0, 40, 170), (30, 170, 200)]


def test_origins_follow_the_stride_and_skip_missing_rows():
    frame = make_series_frame(make_seasonal_series()).drop(index=[809])
    origins = make_task(frame, horizon=3, test_start=frame.time[800], stride=5).origins
    assert origins.tolist() == [row for row in range(799, 957, 5) if row != 809]


def test_issue_time_is_local_across_daylight_saving():
    task = make_task(
        make_series_frame(make_seasonal_series(), start="2024-02-25", zone="Europe/Berlin"),
        horizon=24,
        gap=14,
        issue_time="09:00",
    )
    times = task.training_data.clock.get_time_index(task.origins)
    assert set(times.hour) == {9}
    assert len({time.utcoffset() for time in times}) == 2
    assert len(set(times.date)) == len(times)
