"""The HTML report of a comparison."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from swarmcast.evaluation.diagnoses.search import detect_seed_disagreement
from swarmcast.report.charts import (
    PALETTE,
    TEXT_COLOR,
    Trace,
    create_area_trace,
    create_figure,
    create_line_trace,
    create_row_figure,
    create_scatter_trace,
)
from swarmcast.report.comparison.convergence import compute_convergence_curves
from swarmcast.report.comparison.text import PLUS_MINUS, format_method_name
from swarmcast.report.page import Block, Chart, Code, Notice, Section, Table, render_page
from swarmcast.training.compare.result import ComparisonResult, ModelResult
from swarmcast.training.compare.tables import METHOD_COLUMNS
from swarmcast.tuning.options import UNTUNED

DASH_STYLES = ("solid", "dash", "dot")
MAX_SHADED_CURVES = 4  # More interquartile ranges would hide each other.
NON_BREAKING_PLUS_MINUS = "\u00a0±\u00a0"
LOG_AXIS = frozendict(type="log", exponentformat="power")


def render_report(
    comparison: ComparisonResult, tables: Sequence[Table], summary: Sequence[str], config_text: str
) -> str:
    """Return report.html. The first of `tables` has the scores, and the others have the significance tests."""
    runs = comparison.runs.dropna(subset=["seed", comparison.objective_column])
    runs = runs.assign(label=runs["optimizer"].map(comparison.spec.labels))
    if isinstance(comparison, ModelResult):
        title = f"Comparison on {comparison.evaluation.target}"
        test_metric = comparison.evaluation.test_metric
        score_titles = {"validation": f"Validation {comparison.metric}", test_metric: f"Test {test_metric.upper()}"}
        notices = _diagnose_seed_variance(comparison, runs)
    else:
        title = "Comparison on benchmark functions"
        score_titles = {"best": "Best value"}
        notices = []

    score_table, *test_tables = tables
    score_rows = [[str(cell).replace(PLUS_MINUS, NON_BREAKING_PLUS_MINUS) for cell in row] for row in score_table.rows]
    sections = [
        Section("Scores", [replace(score_table, rows=score_rows)]),
        Section("Significance", [*test_tables, *notices]),
    ]
    for number, (group_name, group_runs) in enumerate(runs.groupby(comparison.group_column, sort=False), start=1):
        charts = [_build_convergence_chart(f"convergence-{number}", comparison, group_name)]
        for column, score_title in score_titles.items():
            charts.append(_build_seed_chart(f"{column}-{number}", group_runs, column, score_title))
        sections.append(Section(f"Optimizers on {group_name}", charts))
    config_block = Code("config.toml", config_text, collapsed=True)
    instructions: list[Block] = ["Run swarmcast compare --config config.toml", config_block]
    return render_page(title, summary, [*sections, Section("Reproducing this comparison", instructions)])


def _diagnose_seed_variance(comparison: ModelResult, runs: pd.DataFrame) -> list[Notice]:
    """Return a notice for each method whose validation error varies strongly between seeds."""
    method_scores = runs[runs["optimizer"] != UNTUNED].groupby(METHOD_COLUMNS, sort=False)["validation"]
    diagnoses = (
        detect_seed_disagreement(scores.tolist(), format_method_name(comparison, *method))
        for method, scores in method_scores
    )
    return [Notice(diagnosis.finding, diagnosis.remedy) for diagnosis in diagnoses if diagnosis]


def _build_convergence_chart(chart_name: str, comparison: ComparisonResult, group_name: str) -> Chart:
    curves = compute_convergence_curves(comparison, group_name)
    is_shaded = len(curves.quartiles) <= MAX_SHADED_CURVES
    traces: list[Trace] = []
    for index, (optimizer, (first_quartile, median, third_quartile)) in enumerate(curves.quartiles.items()):
        label = comparison.spec.labels[optimizer]
        color = _get_color(optimizer, index)
        dash = "dot" if optimizer == UNTUNED else DASH_STYLES[index // len(PALETTE) % len(DASH_STYLES)]
        median_trace = create_line_trace(label, curves.evaluations, median, color, shape="hv", dash=dash)
        traces.append(median_trace | {"legendgroup": optimizer})
        if is_shaded:
            range_trace = create_area_trace(label, curves.evaluations, first_quartile, third_quartile, color)
            traces.append(range_trace | {"legendgroup": optimizer, "showlegend": False})
    axis = {"title": curves.axis_title, "range": curves.axis_limits}
    if curves.is_logarithmic:
        axis.update(LOG_AXIS)
    statistic = "Median over seeds, with the interquartile range shaded." if is_shaded else "Median over seeds."
    caption = f"{statistic} {curves.caption or 'Double-click to include the first evaluations.'}"
    return Chart(chart_name, "Convergence", create_figure(traces, "Evaluations", axis, height=380), caption)


def _build_seed_chart(chart_name: str, runs: pd.DataFrame, column: str, title: str) -> Chart:
    """Return a strip plot of `column`, with a row per optimizer and a point per seed."""
    labels = []
    traces = []
    for index, ((optimizer, label), scores) in enumerate(runs.groupby(["optimizer", "label"], sort=False)[column]):
        trace = create_scatter_trace(
            label, scores, np.full(len(scores), index), _get_color(optimizer, index), size=8, opacity=0.6
        )
        labels.append(label)
        traces.append(trace | {"hoverinfo": "x"})
    axis = {"title": title}
    if column == "best" and runs[column].min() > 0:
        axis.update(LOG_AXIS)
    return Chart(chart_name, f"{title} by seed", create_row_figure(traces, labels, axis), wide=False)


def _get_color(optimizer: str, index: int) -> str:
    return TEXT_COLOR if optimizer == UNTUNED else PALETTE[index % len(PALETTE)]
