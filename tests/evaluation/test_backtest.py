"""Back-test scores: the direction of significance tests, grid scores by lead, and negative metrics."""

import numpy as np
import pytest
from synthetic_data import fit_ridge, make_noise, make_seasonal_series, make_series_frame

import swarmcast as sc
from swarmcast.data import Clock
from swarmcast.evaluation.backtest import Backtest

QUARTER_HOURS = Clock(step=900_000_000, has_timestamps=True)


def make_backtest(errors, naive_errors):
    actual = np.full(errors.shape, 50.0)
    origins, leads = np.arange(len(errors)), np.arange(1, errors.shape[1] + 1)
    return Backtest(QUARTER_HOURS, origins, leads, actual, actual + errors, {}, {"mean": actual + naive_errors}, 1.0)


def test_p_value_reports_the_favored_forecast():
    small_errors, large_errors = make_noise((300, 2)), 3 * make_noise((300, 2), 1)
    winning_scores, losing_scores = (
        make_backtest(small_errors, large_errors).compute_scores(),
        make_backtest(large_errors, small_errors).compute_scores(),
    )
    assert winning_scores["p_value"] == pytest.approx(losing_scores["p_value"])
    assert winning_scores["p_value"] < 0.001
    assert (
        winning_scores["better"],
        losing_scores["better"],
        make_backtest(small_errors, small_errors).compute_scores()["better"],
    ) == ("model", "mean", None)


def test_comparison_reports_the_favored_method():
    result = sc.compare(
        make_series_frame(make_seasonal_series(400)), "y", model="ridge", optimizer="random", seeds=1, trials=2, jobs=1
    )
    rows = result.summary.dropna(subset="better_diebold_mariano")
    is_worse = rows.mae_mean > result.winner.mae_mean
    assert len(rows) >= 3
    assert rows.better_diebold_mariano.tolist() == np.where(is_worse, "winner", "this").tolist()
    assert "DM favours" in result.latex()
    assert "& winner" in result.latex()


def test_grid_scores_include_the_four_hour_lead():
    errors = np.tile(np.arange(1.0, 21), (200, 1))  # In percent of capacity, it equals the lead.
    assert make_backtest(errors, errors).assess_grid_compliance(100, False)["fourth_hour"][
        "accuracy_rate"
    ] == pytest.approx(0.84)
    assert make_backtest(errors[:, :15], 0).assess_grid_compliance(100, False)["fourth_hour"] is None
    assert "At a lead of 4 h: accuracy rate" in str(
        fit_ridge(make_series_frame(make_seasonal_series(400)), horizon=6, capacity=150)
    )


def test_auto_accepts_a_metric_with_negative_values():
    def compute_negative_r2(actual, forecast):
        return np.mean((actual - forecast) ** 2) / actual.var() - 1

    run = fit_ridge(make_series_frame(make_seasonal_series(300)), model="auto", metric=compute_negative_r2, trials=6)
    assert run.metrics["validation"]["value"] < -0.9
    assert run.metrics["test"]["r2"] > 0.9
