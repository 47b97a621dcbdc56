"""Custom optimizers in `minimize`, `SwarmSearchCV` and `fit`."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import swarmcast as sc
from swarmcast.optimizers import DEFAULT_OPTIMIZER, custom
from swarmcast.settings.config import replace_custom_optimizer, validate_settings

SPACE = {"x": sc.Float(-5, 5), "y": sc.Float(-5, 5)}
SOURCE = """
def Shrinking(setup, *, rate=0.7):
    points = setup.uniform(setup.population)
    while True:
        scores = yield points
        best = points[scores.argmin()]
        points = setup.box.clip(best + rate * (points - best) + 0.02 * (setup.uniform(len(points)) - best))
"""
exec(SOURCE, namespace := {})
custom_optimizer = namespace["Shrinking"]


def evaluate_sphere(params):
    return (params["x"] - 1) ** 2 + params["y"] ** 2


def test_custom_optimizer_uses_budget_constants_and_journal(tmp_path):
    search = partial(sc.minimize, space=SPACE, optimizer=custom_optimizer, n_trials=333)
    calls = []

    def record_call(params):
        calls.append(params)
        return evaluate_sphere(params)

    result = search(record_call, journal=tmp_path / "journal")
    assert result.value < 1e-3
    assert len(result.trials) == len(calls) == 333
    assert search(record_call, journal=tmp_path / "journal").params == result.params
    assert len(calls) == 333
    assert search(evaluate_sphere, constants={"rate": -0.5}).params != result.params


@pytest.mark.parametrize("uses_initial_points", [False, True])
def test_scores_align_with_points_after_warm_start(uses_initial_points):
    scored_batches = []

    def record_scores(setup):
        points = setup.initial() if uses_initial_points else setup.uniform(setup.population)
        for _ in setup.progress():
            scored_batches.append((points, (yield points)))
            points = setup.uniform(setup.population)
        yield points

    result = sc.minimize(evaluate_sphere, SPACE, optimizer=record_scores, n_trials=30, warm_start={"x": 1.0, "y": 0.0})
    assert len(result.trials) == 30
    assert result.value == 0
    assert (scored_batches[0][1][0] == 0) == uses_initial_points
    for points, scores in scored_batches:
        assert scores.tolist() == [evaluate_sphere({"x": x, "y": y}) for x, y in points]


def make_optimizer(make_second_batch):
    def generate_batches(setup):
        yield setup.uniform(4)
        yield make_second_batch(setup)

    return generate_batches


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        (
            make_optimizer(lambda setup: setup.uniform(1)[0]),
            r"'generate_batches', after 4 evaluations.* shape \(2,\).*\(k, 2\)",
        ),
        (make_optimizer(lambda setup: setup.uniform(0)), r"shape \(0, 2\)"),
        (make_optimizer(lambda setup: [[0, 7]]), "7.0 as coordinate 1 of point 0.*-5.0 to 5.0.*clip"),
        (make_optimizer(lambda setup: [[np.nan, 0]]), "nan as coordinate 0.*division by zero"),
        (make_optimizer(lambda setup: [[1j, 0]]), "not an array of real numbers"),
        (make_optimizer(lambda setup: None), "NoneType"),
        (make_optimizer(lambda setup: setup.uniform(3)), "stopped after 7 of its 50 evaluations"),
        (make_optimizer(lambda setup: setup.uniform(-1)), r"raised ValueError in test_custom.py, line \d+"),
        (lambda setup: setup.uniform(4), "not a generator"),
        (lambda: None, "raised TypeError.*positional"),
        (3, "a name or a generator function"),
        ("mine.py:shrinking", "Pass the function itself"),
    ],
)
def test_protocol_violation_is_reported(optimizer, message):
    with pytest.raises(sc.InputError, match=message):
        sc.minimize(evaluate_sphere, SPACE, optimizer=optimizer, n_trials=50)


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [
        (SOURCE, "mine.py", "mine.py:Shrinking"),
        (SOURCE, "mine.py:shrinking", "Did you mean 'Shrinking'"),
        (SOURCE, "other.py:f", "Cannot read"),
        ("def f(:", "mine.py:f", "SyntaxError.*line 1"),
        ("\nimport absent_module", "mine.py:f", "ModuleNotFoundError in mine.py, line 2"),
    ],
)
def test_invalid_optimizer_file_is_reported(tmp_path, source, reference, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(sc.InputError, match=message):
        custom.load_optimizer(str(tmp_path / reference))


def test_pickled_optimizer_runs_without_its_file(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    serialized_optimizer = pickle.dumps(custom.load_optimizer(f"{tmp_path / 'mine.py'}:Shrinking"))
    (tmp_path / "mine.py").unlink()
    custom._execute_module.cache_clear()
    expected = sc.minimize(evaluate_sphere, SPACE, optimizer=custom_optimizer)
    assert sc.minimize(evaluate_sphere, SPACE, optimizer=pickle.loads(serialized_optimizer)).params == expected.params


def test_custom_optimizer_tunes_estimator():
    X = np.random.default_rng(0).random((90, 2))
    search = sc.SwarmSearchCV(sc.LSSVR(), optimizer=custom_optimizer, n_trials=25, cv=2).fit(X, np.sin(4 * X[:, 0]))
    assert search.best_score_ > 0.95
    assert len(search.cv_results_["params"]) == 25


def test_fit_is_reproducible_from_config_and_model_file_executes_no_code(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    pd.DataFrame({"load": np.sin(np.arange(300) / 4)}).to_csv(tmp_path / "load.csv", index=False)
    options = 'target = "load"\nmodel = "ridge"\nfeatures = "window"\ntrials = 9\njobs = 1\ndata = "load.csv"\n'
    (tmp_path / "job.toml").write_text(options + 'optimizer = "mine.py:Shrinking"\noptimizer_param = "rate=0.5"')
    run = sc.fit(config=tmp_path / "job.toml", out=tmp_path / "run")
    assert len(run.trials) == 9
    assert sc.fit(config=tmp_path / "run" / "config.toml").metrics["params"] == run.metrics["params"]

    (tmp_path / "mine.py").write_text("raise SystemExit('a model file ran code')")
    model = sc.load(tmp_path / "run")
    assert model.predict(tmp_path / "load.csv").forecast.tolist() == pytest.approx(run.forecast.forecast.tolist())
    with pytest.raises(sc.InputError, match="names a custom optimizer"):
        validate_settings(model.metadata.settings)
    stored_options, (note,) = replace_custom_optimizer(model.metadata.settings)
    assert validate_settings(stored_options).optimizer == DEFAULT_OPTIMIZER
    assert "'Shrinking'" in note
    assert DEFAULT_OPTIMIZER in note
