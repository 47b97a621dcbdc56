"""Comparisons: custom optimizers, benchmark functions, pairwise tests, predictions, figures and resuming."""

import re

import numpy as np
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from pandas.testing import assert_frame_equal
from scipy.stats import friedmanchisquare, wilcoxon
from sklearn.linear_model import Ridge
from statsmodels.stats.multitest import multipletests

import swarmcast as sc
from swarmcast.report.comparison import figures
from swarmcast.training.compare import functions, runner

TARGET = "load $x_$"
FAST_OPTIONS = {"horizon": 2, "features": "window", "lags": 4, "trials": 8, "seeds": 2, "jobs": 1}
SPHERE_OPTIONS = {"function": "sphere:shifted", "dim": 3, "trials": 60, "seeds": 3, "jobs": 1}
RUN_COLUMNS = ["model", "optimizer", "seed"]
SOURCE = "def boa(setup):\n    while True:\n        yield setup.latin_hypercube(setup.population)\n"


@pytest.fixture(scope="module")
def frame():
    load = 100 + 20 * np.sin(np.arange(300) / 4) ** 3 + np.random.default_rng(0).normal(size=300)
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=300, freq="h"), TARGET: load})


def make_interrupting_callback(finished_count):
    def report_progress(stage, done, total, best):
        if done == finished_count:
            raise KeyboardInterrupt

    return report_progress


def record_runs(monkeypatch, module, function_name):
    """Return a list to which each run is appended when the patched function executes it."""
    executed_runs = []
    function = getattr(module, function_name)

    def record_run(shared, run):
        executed_runs.append(run)
        return function(shared, run)

    monkeypatch.setattr(module, function_name, record_run)
    return executed_runs


def get_runs_without_timings(comparison):
    return comparison.runs.drop(columns="seconds")


def test_candidates_are_scored_as_proposed(frame):
    def generate_fixed_point(setup):
        while True:
            yield np.array([[0.123456789, -0.987654321]])

    runs = sc.compare(
        frame, TARGET, optimizer=generate_fixed_point, param=["C=1:9:log", "gamma=0.01:1:log"], **FAST_OPTIONS
    ).runs
    values = [float(value) for value in re.findall(r"=(\S+)", runs.params[0])]
    assert values == pytest.approx(10 ** next(generate_fixed_point(None))[0], 1e-12)


def test_delm_layers_share_budget(frame):
    runs = sc.compare(frame, TARGET, model="delm", optimizer="pso", **FAST_OPTIONS | {"trials": 14, "seeds": 1}).runs
    assert runs.trials[:2].tolist() == [14, 14]


def test_predictions_reproduce_run_scores(frame, tmp_path, monkeypatch):
    result = sc.compare(frame, TARGET, model="ridge", optimizer="pso", out=tmp_path, **FAST_OPTIONS)
    predictions = pd.read_csv(tmp_path / "predictions.csv", parse_dates=["time"])
    errors = (
        (predictions.forecast - predictions.actual)
        .abs()
        .groupby([predictions[name].fillna(0) for name in RUN_COLUMNS])
        .mean()
    )
    assert errors.to_dict() == pytest.approx(result.runs.fillna({"seed": 0}).set_index(RUN_COLUMNS).mae.to_dict())
    assert predictions.actual.tolist() == pytest.approx(frame.set_index("time")[TARGET][predictions.time].tolist())
    assert len(result.predictions) == len(predictions)

    monkeypatch.setattr(runner, "MAX_PREDICTION_ROWS", 1)
    limited = sc.compare(frame, TARGET, model="ridge", optimizer="pso", **FAST_OPTIONS)
    assert set(limited.predictions.seed.dropna()) == {0}
    assert "first 1 of the 2 seeds" in limited.verdict()[-1]
    assert_frame_equal(get_runs_without_timings(limited), get_runs_without_timings(result))


def test_day_ahead_comparison_matches_fit_and_plots_consecutive_days(frame):
    hourly_frame = pd.concat([frame] * 3).assign(time=pd.date_range("2024-01-01", periods=900, freq="h"))
    options = {"model": "ridge", "day_ahead": "09:00", "optimizer": "random", "trials": 2, "jobs": 1}
    result = sc.compare(hourly_frame, TARGET, seeds=1, **options)
    assert result.runs.mae[0] == pytest.approx(
        sc.fit(hourly_frame, TARGET, self_check=False, **options).metrics["test"]["mae"], rel=1e-5
    )
    with figures.create_figure_style(result.spec, TARGET):
        measured_line = dict(figures.iter_figures(result))["forecast"].axes[0].lines[0]
    assert (np.diff(measured_line.get_xdata()) == np.timedelta64(1, "h")).all()
    assert (
        measured_line.get_ydata().tolist() == hourly_frame.set_index("time")[TARGET][measured_line.get_xdata()].tolist()
    )


def test_ranks_and_pairwise_tests_match_scipy():
    names = ["sphere", "ackley:rotated", "griewank:shifted"]
    result = sc.compare(function=names, dim=4, optimizer="pso,gwo", trials=300, seeds=8, jobs=1)
    for name, runs in result.runs.groupby("function"):
        best = runs.pivot(index="seed", columns="optimizer", values="best")
        pairs, summary = (table[table.function == name] for table in (result.pairwise, result.summary))
        sample_pairs = [
            (best[first], best[second]) for first, second in zip(pairs["first"], pairs["second"], strict=True)
        ]
        assert pairs.p.tolist() == pytest.approx(
            multipletests([wilcoxon(*sample_pair).pvalue for sample_pair in sample_pairs], method="holm")[1]
        )
        assert pairs.wins.tolist() == [(first < second).sum() for first, second in sample_pairs]
        is_first_lower = [wilcoxon(*sample_pair, alternative="less").pvalue < 0.5 for sample_pair in sample_pairs]
        assert (pairs.better == pairs["first"]).tolist() == is_first_lower
        assert summary["rank"].tolist() == pytest.approx(best.rank(axis=1).mean()[summary.optimizer].tolist())
        assert summary.p_friedman.iloc[0] == pytest.approx(friedmanchisquare(*best.T.to_numpy()).pvalue)
    means = result.runs.groupby(["optimizer", "function"]).best.mean().unstack()
    assert result.p_friedman == pytest.approx(friedmanchisquare(*means.to_numpy()).pvalue)
    assert result.tables()[1].rows[-1][1:] == ["(3) Random search", "3.00", "0/0/3", "0/0/3", ""]


def test_downsampled_convergence_ends_at_best_value():
    result = sc.compare(optimizer="pso", **SPHERE_OPTIONS | {"trials": 4001, "seeds": 1})
    curves = result.convergence.groupby("optimizer", sort=False)
    assert curves.size().max() <= 1502
    assert curves.evaluation.agg(["min", "max"]).to_numpy().tolist() == [[1, 4001]] * 2
    assert curves.best.last().tolist() == result.runs.best.tolist()


def test_resumed_comparison_equals_uninterrupted_comparison(frame, tmp_path, monkeypatch):
    frame.to_csv(tmp_path / "data.csv", index=False)
    options = {"data": tmp_path / "data.csv", "target": TARGET, "model": "ridge", **FAST_OPTIONS}
    out = tmp_path / "out"
    expected = sc.compare(**options)
    with pytest.raises(KeyboardInterrupt):
        sc.compare(**options, out=out, progress=make_interrupting_callback(4))
    with (out / "journal" / "runs.jsonl").open("a") as journal:
        journal.write('{"key":"truncated reco')
    for overrides, message in [({}, "resume"), ({"resume": True, "trials": 9}, "trials`? changed")]:
        with pytest.raises(sc.InputError, match=message):
            sc.compare(**options | overrides, out=out)
    with pytest.raises(sc.InputError, match="the data changed"):
        sc.compare(**options | {"data": frame[1:]}, out=out, resume=True)
    executed_runs = record_runs(monkeypatch, runner, "_dispatch_run")
    resumed = sc.compare(out=out, resume=True)
    assert len(executed_runs) == 2
    assert not (out / "journal").exists()
    assert_frame_equal(get_runs_without_timings(resumed), get_runs_without_timings(expected))
    assert_frame_equal(resumed.predictions, expected.predictions)
    assert_frame_equal(resumed.convergence, expected.convergence)


def test_resume_checks_estimator_parameters_and_weather(frame, tmp_path):
    weather = pd.DataFrame({"time": frame.time, "temperature": np.cos(np.arange(300) / 9)})
    options = {"model": Ridge(tol=0.01), "param": {"alpha": sc.Float(1, 2)}, "weather": weather, **FAST_OPTIONS}
    options |= {"features": "rich", "out": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        sc.compare(frame, TARGET, progress=make_interrupting_callback(1), **options)
    for overrides in ({"model": Ridge(tol=0.02)}, {"weather": weather.assign(temperature=weather.temperature + 1)}):
        with pytest.raises(sc.InputError, match="changed since"):
            sc.compare(frame, TARGET, resume=True, **options | overrides)
    resumed = sc.compare(frame, TARGET, resume=True, **options | {"model": Ridge(tol=0.01)})
    assert resumed.runs.mae.notna().all()


def test_editing_failed_custom_optimizer_invalidates_only_its_runs(tmp_path, monkeypatch):
    optimizer_path = tmp_path / "a,b.py"
    optimizer_path.write_text("stack = [1, 2]\n" + SOURCE.replace("    while", "    stack.pop()\n    while"))
    with pytest.raises(sc.InputError, match=r"seed 2.*'boa' raised IndexError in a,b.py, line 3"):
        sc.compare(optimizer=[f"{optimizer_path}:boa", "boa"], out=tmp_path / "out", **SPHERE_OPTIONS)
    optimizer_path.write_text(SOURCE)
    executed_runs = record_runs(monkeypatch, functions, "_minimize_function")
    result = sc.compare(out=tmp_path / "out", resume=True)
    assert [(run.optimizer, run.seed) for run in executed_runs] == [
        ("boa (own)", 0),
        ("boa (own)", 1),
        ("boa (own)", 2),
        ("boa", 2),
        ("random", 2),
    ]
    assert result.summary.label.tolist() == ["boa (own)", "BOA (shift-free variant)", "Random search"]


def test_optimizer_error_on_first_seed_leaves_no_files(frame, tmp_path):
    with pytest.raises(sc.InputError, match="not a generator"):
        sc.compare(
            frame, TARGET, model="ridge", optimizer=["pso", lambda setup: 1], out=tmp_path / "out", **FAST_OPTIONS
        )
    assert not list(tmp_path.iterdir())


def install_font(directory, monkeypatch, characters):
    """Replace the system fonts by one font that has a triangle for each of `characters`."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((500, 800))
    pen.lineTo((900, 0))
    pen.closePath()
    builder = FontBuilder(1000)
    names = [".notdef", "triangle"]
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "triangle"))
    builder.setupGlyf(dict.fromkeys(names, pen.glyph()))
    builder.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Triangles", "styleName": "Regular", "psName": "Triangles"})
    builder.setupOS2()
    builder.setupPost()
    path = str(directory / "triangles.ttf")
    builder.save(path)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [path])
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))


def test_figures_use_fallback_font_and_journal_widths(frame, tmp_path, monkeypatch):
    install_font(tmp_path, monkeypatch, "负荷")
    options = {"model": "ridge", "figures": "pdf", "out": tmp_path / "out", **FAST_OPTIONS}
    with pytest.raises(sc.InputError, match=r"No font.*'电'.*Noto Sans CJK"):
        sc.compare(
            frame.rename(columns={TARGET: "电负荷"}), "电负荷", progress=make_interrupting_callback(0), **options
        )
    # A missing glyph would cause a warning, which is an error in the tests.
    sc.compare(frame.rename(columns={TARGET: "负荷 $x_$"}), "负荷 $x_$", **options)
    for name, millimetres in {"convergence": 88, "errors": 88, "forecast": 180, "scatter": 180}.items():
        content = (tmp_path / "out" / "figures" / f"{name}.pdf").read_bytes()
        assert float(re.search(rb"/MediaBox \[ 0 0 (\S+)", content)[1]) / 72 * 25.4 == pytest.approx(millimetres)
        assert b"/Subtype /Image" not in content
        assert (b"Triangles" in content) == (name != "convergence")


def test_modified_figure_is_not_replaced(tmp_path):
    result = sc.compare(figures="svg", out=tmp_path, **SPHERE_OPTIONS)
    modified_path = tmp_path / "figures" / "errors.svg"
    modified_path.write_text("modified")
    with pytest.raises(sc.InputError, match=r"errors\.svg has been changed"):
        sc.compare(
            figures="svg", out=tmp_path, overwrite=True, progress=make_interrupting_callback(0), **SPHERE_OPTIONS
        )
    result.save(tmp_path, overwrite=True, figures=[])
    assert list((tmp_path / "figures").iterdir()) == [modified_path]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"function": "spere"}, "Did you mean 'sphere'"),
        ({"function": "sphere", "dim": "many"}, "`dim`"),
        ({"function": "sphere", "data": "load.csv"}, "An input file cannot be combined"),
        ({"function": "sphere", "model": "svr"}, "`model` cannot be combined"),
        ({"function": "sphere", "trials": 10**9}, "limited to"),
        ({"function": "sphere", "figures": "jpg"}, "pdf, svg, png"),
        ({"data": "load.csv", "target": "load", "dim": 3}, "`function`"),
    ],
)
def test_invalid_function_options_are_rejected(options, message):
    with pytest.raises(sc.InputError, match=message):
        sc.compare(**options)
