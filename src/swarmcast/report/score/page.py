"""Tables, charts and the HTML report for the scores of logged forecasts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from swarmcast.evaluation.live_scores import score_groups
from swarmcast.report import charts
from swarmcast.report.coverage import plot_coverage
from swarmcast.report.page import Chart, Section, Table, Tile, format_number, render_page
from swarmcast.report.score.summary import Metrics
from swarmcast.report.wording import SKILL_DEFINITION
from swarmcast.storage.file_types import SCORE_REPORT_TITLE

HEADERS = frozendict(
    points="Points",
    mae="MAE",
    rmse="RMSE",
    bias="Bias",
    coverage="Coverage",
    naive_mae="Naive MAE",
    skill="Skill",
    backtest_mae="Back-test MAE",
    accuracy_rate="Accuracy rate",
    qualification_rate="Qualification rate",
)
PERCENTAGE_KEYS = ("coverage", "skill", "accuracy_rate", "qualification_rate")
TABLE_CAPTION = f"Bias is forecast minus measured. Coverage is that of the prediction interval. {SKILL_DEFINITION}"


def build_tables(
    by_day: pd.DataFrame, by_lead: pd.DataFrame, series_metrics: Mapping[str, Metrics], has_timestamps: bool
) -> dict[str, Table]:
    """Return the non-empty tables of scores by series, day and lead, keyed by title."""
    by_series = pd.DataFrame([{"id": key, **_flatten_metrics(metrics)} for key, metrics in series_metrics.items()])
    groupings = {
        "By series": ("Series", by_series),
        "By day": ("Day", by_day),
        "By lead": (_get_lead_label(has_timestamps), by_lead),
    }
    return {title: _build_table(label, scores) for title, (label, scores) in groupings.items() if len(scores)}


def plot_scores(points: pd.DataFrame, metrics: Metrics, has_timestamps: bool) -> dict[str, list[Chart]]:
    """Return the error and coverage charts for each grouping that has several groups, keyed by section title."""
    groupings: dict[str, tuple[str, charts.Axis]] = {
        "day": ("day", {"type": "date"}),
        "lead": ("lead", _get_lead_label(has_timestamps).lower()),
        "hour": ("hour of day", {"title": "hour", "dtick": 3}),
    }
    if points.empty:
        return {}
    points = points.assign(coverage=points["coverage"].mask(points["zero_interval"]))
    section_charts = {}
    for column, (label, x_axis) in groupings.items():
        scores = score_groups(points, column, metrics["best_baseline"])
        if len(scores) < 2:
            continue
        x = scores[column].to_numpy("M8[D]" if column == "day" else None)
        figure = charts.create_figure(_create_error_traces(x, scores, metrics), x_axis, "MAE and bias")
        coverage_charts = plot_coverage(
            x,
            scores["coverage"],
            nominal_coverage=metrics["nominal_coverage"],
            name=f"coverage_by_{column}",
            title=f"Coverage by {label}",
            x_axis=x_axis,
        )
        error_chart = Chart(f"error_by_{column}", f"MAE and bias by {label}", figure, wide=False)
        section_charts[f"By {label}"] = [error_chart, *coverage_charts]
    return section_charts


def render_report(
    *,
    target: str,
    metrics: Metrics,
    summary: list[str],
    section_charts: Mapping[str, Sequence[Chart]],
    tables: Mapping[str, Table],
) -> str:
    """Render the report, with a section for each title in `tables` or `section_charts`."""
    sections = [
        Section(title, [*section_charts.get(title, []), *([tables[title]] if title in tables else [])])
        for title in dict.fromkeys([*tables, *section_charts])
    ]
    flat_metrics = _flatten_metrics(metrics)
    tiles = [Tile(f"{metrics['points']:,}", "values scored")]
    for key in ("mae", "backtest_mae", "skill", "coverage"):
        if flat_metrics.get(key) is not None:
            is_warning = key == "mae" and bool(metrics.get("above_backtest"))
            tiles.append(Tile(_format_cell(key, flat_metrics[key]), HEADERS[key], is_warning))
    return render_page(f"{SCORE_REPORT_TITLE} {target}", summary, sections, tiles)


def _create_error_traces(x: np.ndarray, scores: pd.DataFrame, metrics: Metrics) -> list[charts.Trace]:
    traces = [
        charts.create_line_trace("MAE", x, scores["mae"], charts.BLUE, width=2.2),
        charts.create_line_trace("naive MAE", x, scores["naive_mae"], charts.ORANGE),
        charts.create_line_trace("bias", x, scores["bias"], charts.GREEN),
    ]
    if "backtest" in metrics:
        backtest_mae = metrics["backtest"]["mae"]
        traces.append(
            charts.create_line_trace("back-test MAE", x[[0, -1]], [backtest_mae] * 2, charts.TEXT_COLOR, dash="dot")
        )
    return traces


def _flatten_metrics(metrics: Metrics) -> dict[str, Any]:
    """Return `metrics` with the nested scores that tables show at the top level."""
    baseline = metrics.get("best_baseline")
    return {
        **metrics,
        **(metrics.get("grid") or {}),
        "backtest_mae": metrics.get("backtest", {}).get("mae"),
        "naive_mae": baseline and metrics["baselines"][baseline]["mae"],
        "skill": baseline and metrics["skill"][baseline],
    }


def _build_table(group_label: str, scores: pd.DataFrame) -> Table:
    keys = [key for key in HEADERS if key in scores and scores[key].notna().any()]
    columns = [[_format_cell(key, value) for value in scores[key]] for key in (scores.columns[0], *keys)]
    return Table([group_label, *(HEADERS[key] for key in keys)], list(zip(*columns, strict=True)), TABLE_CAPTION)


def _format_cell(key: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return "–"
    if key in PERCENTAGE_KEYS:
        return f"{value:.1%}"
    return f"{value:,g}" if key == "lead" else format_number(value)


def _get_lead_label(has_timestamps: bool) -> str:
    return "Hours ahead" if has_timestamps else "Rows ahead"
