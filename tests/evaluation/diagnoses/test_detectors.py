"""Each diagnosis is triggered by a constructed case, and not by a well-behaved one."""

import numpy as np
import pytest
from scipy.signal import lfilter

import swarmcast as sc
from swarmcast.data import Clock
from swarmcast.errors import render_flags
from swarmcast.evaluation.backtest import Backtest
from swarmcast.evaluation.breakdown import ScoredPoints
from swarmcast.evaluation.diagnoses import forecast, leaks, search
from swarmcast.objective import Outcome, Trial
from swarmcast.tuning import SearchResult

HOURLY = Clock(step=3_600_000_000, has_timestamps=True)
ROWS = np.arange(24 * 70)
CYCLE = 100 + 20 * np.sin(2 * np.pi * ROWS / 24)
AR_COEFFICIENT = 0.7


def generate_series(seed=0):
    """Return a daily cycle with autoregressive noise, whose optimal forecast is known."""
    return CYCLE + lfilter([1], [1, -AR_COEFFICIENT], np.random.default_rng(seed).normal(0, 2, len(ROWS)))


def make_backtest(values, distort=lambda optimal, times: optimal, horizon=6):
    origins = ROWS[:-horizon]
    leads = np.arange(1, horizon + 1)
    times = origins[:, None] + leads
    optimal = CYCLE[times] + (values - CYCLE)[origins, None] * AR_COEFFICIENT**leads
    persistence = np.repeat(values[origins, None], horizon, axis=1)
    return Backtest(
        HOURLY, origins, leads, values[times], distort(optimal, times), {}, {"persistence": persistence}, 1.0
    )


def diagnose_backtest(result):
    points = ScoredPoints.from_backtest(result)
    checks = (
        forecast.detect_constant_forecast,
        forecast.detect_persistence_forecast,
        forecast.detect_bias,
        forecast.detect_underestimated_peaks,
    )
    diagnoses = [
        *(check(points) for check in checks),
        forecast.detect_error_cycle(points, True),
        forecast.detect_oscillation(result),
    ]
    assert all("--" in render_flags(diagnosis.remedy) for diagnosis in diagnoses if diagnosis)
    return {diagnosis.name for diagnosis in diagnoses if diagnosis}


@pytest.mark.parametrize("horizon", [1, 2, 24])
def test_optimal_forecast_has_no_diagnosis(horizon):
    assert not any(diagnose_backtest(make_backtest(generate_series(seed), horizon=horizon)) for seed in range(10))


@pytest.mark.parametrize(
    ("name", "distort"),
    [
        ("bias", lambda optimal, times: optimal + 3),
        ("bias", lambda optimal, times: optimal - 3),
        ("daily_cycle", lambda optimal, times: optimal + 3 * np.cos(2 * np.pi * times / 24)),
        ("weekly_cycle", lambda optimal, times: optimal + np.where(times // 24 % 7 > 4, 5, -2)),
        ("saw_toothed", lambda optimal, times: optimal + 2 * (-1) ** np.arange(6)),
    ],
)
def test_distortion_triggers_only_its_diagnosis(name, distort):
    assert diagnose_backtest(make_backtest(generate_series(), distort)) == {name}


@pytest.mark.parametrize(
    ("name", "distort", "horizon"),
    [
        ("constant", lambda optimal, times: np.full(optimal.shape, 100.0), 6),
        ("flattened_peaks", lambda optimal, times: np.minimum(optimal, 112), 6),
        ("trails_last_value", lambda optimal, times: generate_series()[times - 1] + 0.01, 1),
        ("saw_toothed", lambda optimal, times: optimal + 6 * (-1) ** times, 1),
    ],
)
def test_severe_distortion_is_diagnosed(name, distort, horizon):
    assert name in diagnose_backtest(make_backtest(generate_series(), distort, horizon))


def test_median_forecast_of_skewed_target_has_no_diagnosis():
    values = CYCLE + np.random.default_rng(0).exponential(10, len(ROWS))
    assert not diagnose_backtest(make_backtest(values, lambda optimal, times: CYCLE[times] + 10 * np.log(2)))


def test_constant_target_has_no_diagnosis():
    assert not diagnose_backtest(
        make_backtest(np.full(len(ROWS), 5.0), lambda optimal, times: np.full(optimal.shape, 5.0))
    )


@pytest.mark.parametrize(
    ("errors", "naive", "expected_text"),
    [
        ((1, 1.3), (2, 2), None),
        ((1, 2), (2, 4), None),
        ((1e-6, 1e-4), (2, 2), None),
        ((1, 2), (2, 2), "overfitted"),
        ((1, 4), (2, 8), "unlike the training data"),
    ],
)
def test_test_mae_is_compared_with_validation_mae(errors, naive, expected_text):
    diagnosis = forecast.detect_generalization_gap(errors, naive, target_std=5)
    assert expected_text in diagnosis.finding if expected_text else diagnosis is None


@pytest.mark.parametrize(("delay", "is_leak"), [(0, True), (3, True), (-2, True), (6, False), (24, False)])
def test_rescaled_copy_is_a_leak_unless_it_lags_by_the_horizon(delay, is_leak):
    copy = np.round(np.roll(generate_series(), delay) / 1000, 4)
    copy[100:130] = np.nan
    assert bool(leaks.detect_target_copy("MW", copy, generate_series(), max_lead=6)) == is_leak


def test_accurate_forecasts_trends_and_constants_are_not_leaks():
    optimal = CYCLE + np.roll(generate_series() - CYCLE, 1) * AR_COEFFICIENT
    assert leaks.detect_target_copy("other forecast", optimal, generate_series(), 1) is None
    assert leaks.detect_target_copy("counter", ROWS * 1.0, generate_series() + 10 * ROWS, 1) is None
    assert leaks.detect_target_copy("flag", np.ones(len(ROWS)), generate_series(), 0) is None


SPACE = {"C": sc.Float(1e-2, 1e2, log=True), "fraction": sc.Float(0.5, 1.0)}


def run_search(objective, **options):
    return sc.minimize(lambda p: objective(np.log10(p["C"]), p["fraction"]), SPACE, **({"n_trials": 120} | options))


def diagnose_search(result):
    diagnoses = [search.detect_late_improvement(result, "ridge"), search.detect_stagnation(result, "ridge")]
    return {
        diagnosis.name: diagnosis
        for diagnosis in [*diagnoses, *(search.detect_optimum_on_bound(result, "ridge", name) for name in result.space)]
        if diagnosis
    }


def make_search_result(values):
    trials = [Trial({"x": 0.5}, Outcome(value), 0.0) for value in values]
    return SearchResult(trials, sorted(trials, key=lambda trial: trial.outcome.value), {"x": sc.Float(0, 1)}, "trials")


@pytest.mark.parametrize("optimizer", ["hgwo", "boa", "pso", "random"])
def test_converged_search_has_no_diagnosis(optimizer):
    for seed in range(5):
        result = run_search(lambda c, fraction: 1 + 0.05 * c**2 + (fraction - 0.7) ** 2, optimizer=optimizer, seed=seed)
        assert not diagnose_search(result)


def test_slope_at_bound_recommends_wider_range():
    assert diagnose_search(run_search(lambda c, fraction: 2 - 0.2 * c))["on_bound"].remedy.endswith(
        "`param='C=0.01:10000:log'`"
    )
    assert diagnose_search(run_search(lambda c, fraction: 2 + 0.2 * c))["on_bound"].remedy.endswith(
        "`param='C=0.0001:100:log'`"
    )


def test_flat_score_or_natural_limit_at_bound_has_no_diagnosis():
    assert not diagnose_search(run_search(lambda c, fraction: 1 + 10**c / 100))
    assert not diagnose_search(run_search(lambda c, fraction: 2 - fraction))


def test_bound_is_not_diagnosed_for_gain_of_another_parameter():
    points = [(1, 0.7, 1.0), (0.8, 0.2, 1.3), (0.7, 0.9, 1.1), (0.6, 0.4, 1.2)]
    trials = [Trial({"irrelevant": 1 + irrelevant, "x": x}, Outcome(value), 0.0) for irrelevant, x, value in points]
    assert not diagnose_search(
        SearchResult(trials, trials, {"irrelevant": sc.Float(1, 2), "x": sc.Float(0, 1)}, "trials")
    )


def test_late_improvement_and_stagnation_are_diagnosed():
    assert diagnose_search(make_search_result(np.linspace(2, 1, 60))).keys() == {"still_improving"}
    assert diagnose_search(make_search_result([2, 1, *np.linspace(1.5, 1.2, 58)])).keys() == {"stalled"}
    assert not diagnose_search(make_search_result([2, 1, *np.linspace(1.5, 1.001, 58)]))


def test_seeds_disagree_only_above_threshold():
    assert "20%" in search.detect_seed_disagreement([1.0, 1.2, np.nan, 1.1], "ridge").finding
    assert search.detect_seed_disagreement([1.0, 1.01, 1.02], "ridge") is None
    assert search.detect_seed_disagreement([1.0], "ridge") is None


def test_restarts_are_compared_like_seeds():
    multimodal = run_search(lambda c, fraction: 2 + np.sin(40 * c) * np.sin(90 * fraction), n_trials=16, restarts=4)
    unimodal = run_search(lambda c, fraction: 1 + 0.05 * c**2, restarts=3)
    assert search.detect_seed_disagreement(search.compute_restart_minima(multimodal, 4), "ridge")
    assert not search.detect_seed_disagreement(search.compute_restart_minima(unimodal, 3), "ridge")
