import math
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest

from swarmcast import Choice, Float, InputError, Int, minimize
from swarmcast.space import Vector

SPACE = {"x": Float(-5, 5), "rate": Float(1e-4, 10, log=True)}


def compute_loss(params):
    return (params["x"] - 1) ** 2 + (math.log10(params["rate"]) + 2) ** 2 - 3


def test_minimum_is_found_on_linear_and_log_ranges():
    result = minimize(compute_loss, SPACE, n_trials=400)
    assert result.params == pytest.approx({"x": 1, "rate": 0.01}, rel=0.01)
    assert result.value == compute_loss(result.params) == result.trials.value.min() == result.convergence[-1]
    assert result.stopped == "trials"


@pytest.mark.parametrize("optimizer", ["hgwo", "bes", "poa:paper", "random", "grid"])
@pytest.mark.parametrize("n_trials", [1, 2, 7, 101])
@pytest.mark.parametrize("options", [{}, {"local_grid": True, "warm_start": {"x": 0}}, {"restarts": 1, "pareto": True}])
def test_budget_is_never_exceeded(optimizer, n_trials, options):
    calls = []

    def record_call(params):
        calls.append(params)
        return (compute_loss(params), params["x"]) if "pareto" in options else compute_loss(params)

    result = minimize(record_call, SPACE, optimizer=optimizer, n_trials=n_trials, **options)
    assert len(calls) == result.counts["complete"] <= len(result.history) <= n_trials
    assert len(result.history) == n_trials or optimizer == "grid" or "local_grid" in options


def test_discrete_values_are_sampled_uniformly_and_keep_their_type():
    options = [None, 1, 1.0, (1, 2)]
    space = {"k": Int(1, 4), "kind": Choice(options), "fixed": Float(2, 2), "x": Float(0, 1)}
    history = minimize(lambda params: 0, space, optimizer="random", n_trials=4000).history
    for name, expected in [("k", [1, 2, 3, 4]), ("kind", options)]:
        counts = Counter(repr(trial.params[name]) for trial in history)
        assert counts == pytest.approx(dict.fromkeys(map(repr, expected), 1000), rel=0.1)
    assert {trial.params["fixed"] for trial in history} == {2}


def test_repeated_candidate_is_evaluated_once():
    calls = []
    result = minimize(lambda params: calls.append(params["k"]) or params["k"], {"k": Int(1, 3)}, n_trials=40)
    assert sorted(calls) == [1, 2, 3]
    assert result.counts == {"complete": 3, "pruned": 0, "repeated": 37, "failed": 0}
    assert (result.trials.value == result.trials.k).all()


@pytest.mark.parametrize("fail", [lambda: 1 / 0, lambda: math.nan, lambda: -math.inf, lambda: None])
def test_failed_trial_is_recorded_and_never_best(fail):
    result = minimize(lambda params: fail() if params["x"] < 2 else compute_loss(params), SPACE, n_trials=300)
    assert 2 <= result.params["x"] < 2.1
    failed_trials = result.trials.query("state == 'failed'")
    assert len(failed_trials) > 0
    assert (failed_trials.x < 2).all()
    assert failed_trials.value.isna().all()
    assert failed_trials.error.str.len().all()


def test_all_trials_failing_raises_with_first_error():
    with pytest.raises(InputError, match=r"Every candidate failed \(9 tried\).*KeyError: 'y'"):
        minimize(lambda params: params["y"], SPACE, n_trials=9)


def test_objective_cannot_modify_history():
    def mutate_params(params):
        value = params["v"].sum()
        params.pop("v")[:] = 9
        return value

    result = minimize(mutate_params, {"v": Vector(-1, 1, 5)}, n_trials=200)
    assert result.value == result.params["v"].sum() < -4
    assert list(result.trials) == ["value", "state", "seconds"]


def test_parameter_named_like_column_gets_prefix():
    trials = minimize(lambda params: -params["value"], {"value": Float(1, 2)}, n_trials=5).trials
    assert (trials.param_value == -trials.value).all()


def test_patience_counts_trials_since_last_improvement():
    result = minimize(lambda params: 1, SPACE, optimizer="random", population=5, n_trials=500, patience=12)
    assert result.stopped == "patience"
    assert len(result.history) == 15


@pytest.mark.parametrize("n_trials", [10**6, None])
def test_time_limit_truncates_batch(n_trials):
    def compute_loss_slowly(params):
        time.sleep(0.02)
        return compute_loss(params)

    result = minimize(compute_loss_slowly, SPACE, n_trials=n_trials, population=50, time_limit=0.05)
    assert result.stopped == "time"
    assert 1 <= len(result.history) <= 4


def test_time_limited_search_stops_when_space_is_exhausted():
    result = minimize(lambda params: params["k"], {"k": Int(1, 3)}, n_trials=None, time_limit=600)
    assert result.stopped == "exhausted"
    assert result.params == {"k": 1}


def test_restarts_share_budget_and_reinitialize():
    trials = minimize(compute_loss, SPACE, n_trials=300, restarts=3).trials
    assert len(trials) == 300
    assert trials.x[:100].tolist() == minimize(compute_loss, SPACE, n_trials=100).trials.x.tolist()
    assert trials.x[90:100].std() < 0.5
    assert trials.x[100:110].std() > 2


def test_collapsed_population_is_restarted_twice():
    def compute_distance(params):
        return abs(params["a"] - 70) + abs(params["b"] - 120)

    trials = minimize(compute_distance, {"a": Int(0, 200), "b": Int(0, 200)}, optimizer="boa", n_trials=1500).trials
    batch_std = trials.a.groupby(trials.index // 20).std()
    assert len(trials) == 1500
    assert ((batch_std > 30) & (batch_std.shift() < 3)).sum() == 2


@pytest.mark.parametrize("optimizer", ["boa", "grid", "cmaes"])
def test_warm_start_is_evaluated_first_and_narrows_box(optimizer):
    warm_start = {"x": 4.9, "rate": 0.0123}
    result = minimize(compute_loss, SPACE, optimizer=optimizer, n_trials=80, warm_start=warm_start)
    assert result.history[0].params == warm_start
    assert result.trials.x.between(2, 5).all()
    assert np.log10(result.trials.rate / 0.0123).abs().max() <= 0.75 + 1e-9


def test_warm_start_is_projected_into_space():
    space = {"k": Int(1, 50), "shape": Choice([(1,), (4, 2)]), "kind": Choice(["a", "b"])}
    result = minimize(lambda params: 0, space, n_trials=1, warm_start={"k": 99.0, "shape": [4, 2], "kind": "removed"})
    assert result.params == {"k": 50, "shape": (4, 2), "kind": "a"}


def test_local_grid_steps_ten_percent_around_best_trial():
    trials = minimize(compute_loss, SPACE, optimizer="random", n_trials=100, local_grid=True).trials
    center = trials.loc[trials.value[:76].idxmin()]
    ratios = {(round(row.x / center.x, 6), round(row.rate / center.rate, 6)) for row in trials[76:].itertuples()}
    factors = [0.8, 0.9, 1, 1.1, 1.2]
    assert ratios == {(x_factor, rate_factor) for x_factor in factors for rate_factor in factors} - {(1, 1)}


def test_pareto_front_is_exact_and_covers_concave_region():
    def compute_losses(params):
        return 1000 * params["a"], 1 - params["a"] ** 2 + 5 * (params["b"] - 0.3) ** 2

    def is_dominated(point):
        return any(other != point and other[0] <= point[0] and other[1] <= point[1] for other in points)

    result = minimize(compute_losses, {"a": Float(0, 1), "b": Float(0, 1)}, n_trials=400, pareto=True)
    points = {(trial.outcome.value, trial.outcome.second) for trial in result.history}
    expected = sorted(point for point in points if not is_dominated(point))
    assert [(trial.outcome.value, trial.outcome.second) for trial in result.pareto] == expected
    near_optimal = [trial.params["a"] for trial in result.pareto if abs(trial.params["b"] - 0.3) < 0.05]
    assert np.diff([0, *near_optimal, 1]).max() < 0.2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"optimizer": "hgw"}, "Did you mean 'hgwo'"),
        ({"optimizer": "none"}, "other than 'none'"),
        ({"n_trials": 0}, "`n_trials` must be"),
        ({"n_trials": 2.5}, "`n_trials` must be"),
        ({"n_trials": None}, "needs a budget"),
        ({"time_limit": math.nan}, "`time_limit` must be"),
        ({"n_jobs": 0}, "`n_jobs` must be"),
        ({"seed": -1}, "`seed` must be"),
        ({"restarts": 101}, "`restarts=101` exceeds the budget of 100"),
        ({"warm_start": {"rat": 1}}, "Did you mean 'rate'"),
        ({"space": {"x": (0, 1)}}, r"Float\(low, high\)"),
    ],
)
def test_invalid_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        minimize(compute_loss, **{"space": SPACE, **arguments})


def test_progress_bar_is_written_to_stderr(capsys):
    minimize(compute_loss, SPACE, n_trials=10, verbose=True)
    stdout, stderr = capsys.readouterr()
    assert not stdout
    assert "10: best" in stderr


def test_minimize_imports_no_heavy_library():
    script = (
        "import sys, swarmcast as sc; sc.minimize(lambda params: params['x'], {'x': sc.Float(0, 1)});"
        "print({'sklearn', 'pandas', 'optuna', 'joblib', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
