"""Model comparisons: the runs, their summary and the validation of options."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import wilcoxon
from sklearn.linear_model import Ridge
from statsmodels.stats.multitest import multipletests

import swarmcast as sc
from swarmcast.parallel.threads import limit_native_threads
from swarmcast.report.comparison.latex import ESCAPES
from swarmcast.training.compare import runs as runs_module
from swarmcast.training.compare.spec import make_spec

TARGET = "<b>load_%</b>"
FAST_OPTIONS = {"horizon": 3, "features": "window", "lags": 6, "baseline": "level", "trials": 8, "jobs": 1}
METHOD_COLUMNS = ["model", "optimizer"]


@pytest.fixture(scope="module")
def frame():
    hours = np.arange(400)
    load = 100 + 20 * np.sin(2 * np.pi * hours / 24) ** 3 + np.random.default_rng(0).normal(size=400)
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=400, freq="h"), TARGET: load})


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("comparison")


@pytest.fixture(scope="module")
def comparison(frame, directory):
    frame.to_csv(directory / "data.csv", index=False)
    options = {"model": ["lssvr", "ridge"], "optimizer": "boa", "seeds": 4, "out": directory / "out"}
    return sc.compare(directory / "data.csv", TARGET, **options, **FAST_OPTIONS)


def test_runs_cover_every_method_and_seed_at_equal_budget(comparison, directory):
    runs = pd.read_csv(directory / "out" / "runs.csv")
    assert list(runs)[:10] == [*METHOD_COLUMNS, "seed", "validation", "rmse", "mae", "mape", "r2", "trials", "seconds"]
    seeded_runs = runs.dropna(subset="seed")
    assert set(zip(seeded_runs.model, seeded_runs.optimizer, seeded_runs.seed, strict=True)) == {
        (model, name, seed) for model in ("lssvr", "ridge") for name in ("boa", "random", "none") for seed in range(4)
    }
    assert list(seeded_runs.trials) == list(np.where(seeded_runs.optimizer == "none", 1, 8))
    assert {"persistence", "seasonal_naive"} <= set(runs.model[runs.seed.isna()])
    assert seeded_runs[seeded_runs.optimizer == "random"].groupby("model").validation.nunique().min() > 1


@pytest.mark.parametrize(("model", "optimizer", "seed"), [("lssvr", "boa", 2), ("ridge", "none", 0)])
def test_run_scores_match_fit(comparison, frame, model, optimizer, seed):
    runs = comparison.runs.set_index([*METHOD_COLUMNS, "seed"]).sort_index()
    params = runs.params[model, optimizer, seed].split()
    metrics = sc.fit(
        frame, TARGET, model=model, optimizer="none", param=params, seed=seed, self_check=False, **FAST_OPTIONS
    ).metrics
    for score in ("rmse", "mae", "mape", "r2"):
        assert runs.loc[(model, optimizer, seed), score] == pytest.approx(metrics["test"][score], rel=1e-5)
    assert runs.loc["persistence", "mae"].item() == pytest.approx(metrics["baselines"]["persistence"]["mae"])


def test_rich_features_and_bounds_match_fit(frame):
    options = {"model": "ridge", "optimizer": "random", "trials": 2, "horizon": 4, "capacity": 110, "jobs": 1}
    first_run = sc.compare(frame, TARGET, seeds=1, **options).runs.iloc[0]
    assert first_run.mae == pytest.approx(
        sc.fit(frame, TARGET, self_check=False, **options).metrics["test"]["mae"], rel=1e-5
    )


def test_summary_statistics_match_runs(comparison):
    runs, summary = comparison.runs, comparison.summary.set_index(METHOD_COLUMNS)
    boa_runs = runs[(runs.model == "lssvr") & (runs.optimizer == "boa")]
    assert summary.loc[("lssvr", "boa"), ["mae_mean", "mae_std"]].tolist() == pytest.approx(
        [np.mean(boa_runs.mae), np.std(boa_runs.mae, ddof=1)]
    )
    assert summary.index[summary.winner].tolist() == [runs.groupby(METHOD_COLUMNS).validation.mean().idxmin()]
    scores = {method: group.validation.to_numpy() for method, group in runs.groupby(METHOD_COLUMNS)}
    corrected_p_values = summary.p_random.dropna()
    raw_p_values = [wilcoxon(scores[method], scores[method[0], "random"]).pvalue for method in corrected_p_values.index]
    assert corrected_p_values.tolist() == pytest.approx(multipletests(raw_p_values, method="holm")[1])
    assert summary.loc[("persistence", "none"), "p_diebold_mariano"] < 0.05
    assert any("`seeds=8`" in sentence for sentence in comparison.verdict())


def test_untuned_model_wins_tie(frame):
    assert sc.compare(frame, TARGET, model="ridge", param="alpha=1", seeds=1, **FAST_OPTIONS).winner.optimizer == "none"


def test_convergence_decreases_to_validation_score(comparison):
    curves = comparison.convergence.groupby([*METHOD_COLUMNS, "seed"])
    runs = comparison.runs.dropna(subset="seed").set_index([*METHOD_COLUMNS, "seed"]).sort_index()
    assert curves.best.is_monotonic_decreasing.all()
    assert curves.best.last().tolist() == runs.validation.tolist()
    assert curves.evaluation.max().tolist() == runs.trials.tolist()


def test_winner_is_independent_of_test_period(frame):
    options = {"model": "ridge", "seeds": 2, "test_start": frame.time[320], **FAST_OPTIONS}
    modified_frame = frame.assign(
        **{TARGET: frame[TARGET].where(frame.index < 320, frame[TARGET].to_numpy()[::-1] * 3)}
    )
    original, modified = (sc.compare(data, TARGET, **options) for data in (frame, modified_frame))
    assert_frame_equal(original.convergence, modified.convergence)
    assert original.winner.optimizer == modified.winner.optimizer
    assert original.winner.mae_mean != modified.winner.mae_mean


def test_config_reproduces_comparison_in_worker(comparison, directory, monkeypatch):
    def simulate_worker(function, shared, items, *_, on_result, **__):
        worker_state = pickle.loads(pickle.dumps(shared))
        for index, item in enumerate(items):
            with limit_native_threads():  # As in a worker. BLAS rounds differently with more threads.
                on_result(index, function(worker_state, item))

    monkeypatch.setattr(runs_module, "map_tasks", simulate_worker)
    repeated_comparison = sc.compare(config=directory / "out" / "config.toml")
    assert_frame_equal(repeated_comparison.runs.drop(columns="seconds"), comparison.runs.drop(columns="seconds"))


def test_tables_label_variants_and_escape_text(comparison, directory):
    tex, page = ((directory / "out" / name).read_text(encoding="utf-8") for name in ("table.tex", "report.html"))
    assert "BOA (shift-free variant)" in tex
    assert "BOA (shift-free variant)" in page
    assert r"seasonal\_naive" in tex
    assert r"MAPE \%" in tex
    assert tex.isascii()
    assert {line.count(" & ") for line in tex.splitlines() if line.endswith(r"\\")} == {7, 3}
    assert TARGET not in page
    assert "Use -{}-seeds 6 or more" in tex
    assert r"a&b \x{#}".translate(ESCAPES) == r"a\&b \textbackslash{}x\{\#\}"


class FailingRidge(Ridge):
    search_space = {"alpha": sc.Float(1, 2)}  # noqa: RUF012

    def fit(self, X, y, sample_weight=None):
        if self.alpha != 1:
            raise RuntimeError("fit failed")
        return super().fit(X, y, sample_weight)


def test_failed_method_does_not_affect_other_runs(frame, tmp_path):
    result = sc.compare(
        frame, TARGET, model=[FailingRidge(), "ridge"], optimizer="random", seeds=2, out=tmp_path, **FAST_OPTIONS
    )
    is_failed = (result.runs.model == "FailingRidge") & (result.runs.optimizer == "random")
    assert result.runs.error[is_failed].str.contains("fit failed").all()
    assert result.runs.mae.notna().tolist() == (~is_failed).tolist()
    assert re.search("FAILED on 2 seeds.*fit failed", result.verdict()[-1])


def test_parameters_and_constants_are_routed_by_name(frame):
    options = {"target": TARGET, "recipe": "poa-svr", "model": "svr,xgboost", "optimizer": ["BOA", "pso"], "seed": 5}
    comparison_spec = make_spec(
        frame, None, options | {"param": ["C=3", "max_depth=2"], "optimizer_param": "c=0.5", "seeds": 2}
    )
    assert comparison_spec.models["svr"].param == {"C": "3", "gamma": "1e-3:10:log", "epsilon": 0.01}
    assert comparison_spec.models["xgboost"].param == {"max_depth": "2"}
    assert {run.optimizer: run.constants for run in comparison_spec.runs if run.constants} == {"boa": {"c": 0.5}}
    assert {run.seed for run in comparison_spec.runs} == {5, 6}
    assert len({settings.trials for settings in comparison_spec.models.values()}) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "auto"}, "ensemble"),
        ({"model": "lsvr"}, "Did you mean 'lssvr'"),
        ({"optimizer": ["boa", "pos"]}, "no optimizer 'pos'"),
        ({"seeds": 0}, "`seeds`"),
        ({"time_limit": 5}, "`time_limit`"),
        ({"param": "depth=3"}, "no parameter 'depth'"),
        ({"param": "C=1:2:3"}, "not a range"),
        ({"optimizer_param": "speed=3"}, "constant 'speed'"),
    ],
)
def test_invalid_options_are_rejected_before_reading_data(tmp_path, options, message):
    with pytest.raises(sc.InputError, match=message):
        sc.compare(tmp_path / "unread.csv", TARGET, out=tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_existing_files_are_not_overwritten(comparison, directory):
    with pytest.raises(sc.InputError, match="overwrite"):
        comparison.save(directory / "out")
    with pytest.raises(sc.InputError, match="its own input"):
        sc.compare(directory / "out" / "runs.csv", "mae", out=directory / "out", overwrite=True)
    with pytest.raises(sc.InputError, match="Cannot write"):
        sc.compare(directory / "data.csv", TARGET, out=directory / "data.csv" / "out")
