"""The summary and report of a fleet's run. The total and the series with the lowest skill come first."""

from typing import Any

import pandas as pd

from swarmcast.evaluation.diagnoses.target import RUNNING_TOTAL
from swarmcast.forecasting.aggregation import TOTAL_ID, format_id_list
from swarmcast.forecasting.model import format_quantile_name
from swarmcast.report import charts
from swarmcast.report.page import Block, Chart, Notice, Section, Table, Tile, format_number, render_page
from swarmcast.report.run.axes import to_axis_values
from swarmcast.report.run.forecasts import create_forecast_traces
from swarmcast.report.wording import SKILL_DEFINITION, describe_coverage, format_skill
from swarmcast.training.fleet_result import FleetResult

HEADERS = frozendict(id="Series", mae="MAE", rmse="RMSE", naive_mae="Naive MAE", skill="Skill", coverage="Coverage")
MAX_PLOTTED_SERIES = 3
MAX_PLOTTED_ROWS = 500  # More rows show a longer period in less detail.


def summarize_fleet(run: FleetResult) -> list[str]:
    """Return the scores, assumptions, warnings and failures of `run` as sentences."""
    settings = run.settings
    series_metrics = _get_series_metrics(run)
    skills = _sort_series_scores(run)["skill"].dropna()
    models_text = "They share one global model." if run.pool else "Each has its own model."
    series_count = len(run.runs) + len(run.failures)
    sentences = [f"Fitted {len(run.runs):,} of {series_count:,} series of {settings.target!r}. {models_text}"]
    if settings.total:
        sentences.append(_describe_total(run))
    if len(skills):
        sentences.append(
            f"On the test period, which is not used for tuning, {(skills > 0).sum():,} of {len(skills):,} series have "
            f"a lower MAE than their best naive forecast. The median skill is {skills.median():.1%}."
        )
    if run.pool and settings.stride > 1:
        sentences.append(f"The back-test issues a forecast every {settings.stride:,} steps (`stride`).")
    if untested_ids := [series_id for series_id in run.runs if series_id not in series_metrics]:
        sentences.append(f"Not scored, with no rows in the test period: {format_id_list(untested_ids)}.")
    diagnoses = [diagnosis for metrics in series_metrics.values() for diagnosis in metrics["diagnoses"]]
    if matches := [diagnosis for diagnosis in diagnoses if diagnosis["name"] == RUNNING_TOTAL]:
        sentences.append(f"Check, in {len(matches):,} of the series: {matches[0]['finding']} {matches[0]['remedy']}")
    if settings.known and run.forecaster[next(iter(run.runs))].feature_spec.max_lead:
        names = ", ".join(map(repr, settings.known))
        sentences.append(f"The scores assume that these future covariates were known in advance: {names}.")
    if unused_columns := next((metrics["data"]["unused_columns"] for metrics in series_metrics.values()), None):
        sentences.append(f"Not used, since not named in `known` or `past`: {', '.join(map(repr, unused_columns))}.")
    if run.forecast is not None and run.forecast_needs:
        sentences.append(f"Some series have no forecast yet. {run.forecast_needs}")
    if run.forecast is not None and "warning" in run.forecast:
        flagged = run.forecast[run.forecast["warning"] != ""].drop_duplicates("id")
        sentences += [f"The forecast for {row.id!r} is flagged. {row.warning}." for row in flagged.itertuples()]
    return sentences + [f"Failed: {series_id!r}. {cause}" for series_id, cause in run.failures.items()]


def build_score_table(run: FleetResult) -> Table:
    """Return the test scores of the total, if any, and then of each series in ascending order of skill."""
    total_scores = run.scores[(run.scores["id"] == TOTAL_ID) & run.settings.total]
    scores = pd.concat([total_scores, _sort_series_scores(run)])[list(HEADERS)]
    percentages = {name: scores[name].map("{:.1%}".format, na_action="ignore") for name in ("skill", "coverage")}
    errors = {name: scores[name].map(format_number, na_action="ignore") for name in ("mae", "rmse", "naive_mae")}
    cells = scores.assign(**percentages, **errors).astype(object).fillna("")
    caption = f"{SKILL_DEFINITION} Coverage is that of the widest prediction interval."
    return Table(list(HEADERS.values()), cells.to_numpy().tolist(), caption, 0 if len(total_scores) else None)


def render_report(run: FleetResult) -> str:
    """Render the report of `run` as a self-contained HTML page."""
    worst_ids = _sort_series_scores(run).dropna(subset="skill")["id"][:MAX_PLOTTED_SERIES]
    worst_charts = [_plot_backtest(run, series_id, f"worst_{rank}") for rank, series_id in enumerate(worst_ids, 1)]
    sections = [
        Section("Total", _plot_total(run) if run.settings.total else []),
        Section("Series with the lowest skill", worst_charts),
        Section("Test scores", [build_score_table(run)]),
        Section("What to check", _build_notices(run)),
    ]
    tiles = [Tile(f"{len(run.runs):,}", "series fitted"), Tile(f"{len(run.failures):,}", "failed", bool(run.failures))]
    if total_metrics := _get_total_metrics(run):
        tiles.insert(0, Tile(format_number(total_metrics["test"]["mae"]), "MAE of the total"))
    return render_page(f"{run.settings.target} by {run.settings.id}", summarize_fleet(run), sections, tiles)


def _get_series_metrics(run: FleetResult) -> dict[str, dict[str, Any]]:
    return {series_id: series_run.metrics for series_id, series_run in run.runs.items() if series_run.metrics}


def _get_total_metrics(run: FleetResult) -> dict[str, Any] | None:
    return run.metrics["series"].get(TOTAL_ID) if run.settings.total else None


def _sort_series_scores(run: FleetResult) -> pd.DataFrame:
    return run.scores[run.scores["id"].isin(run.runs)].sort_values("skill", kind="stable")


def _build_notices(run: FleetResult) -> list[Notice]:
    """Return the most serious diagnosis of each series, with identical ones merged."""
    ids_by_text: dict[tuple[str, str], list[str]] = {}
    for series_id, metrics in _get_series_metrics(run).items():
        for diagnosis in metrics["diagnoses"][:1]:
            ids_by_text.setdefault((diagnosis["finding"], diagnosis["remedy"]), []).append(series_id)
    return [Notice(f"{format_id_list(ids)}: {finding}", action) for (finding, action), ids in ids_by_text.items()]


def _describe_total(run: FleetResult) -> str:
    if run.untested_ids:
        return f"The total has no scores, since these series have none: {format_id_list(run.untested_ids)}."
    if not (metrics := _get_total_metrics(run)):
        return "The total has no scores: at no time in the test period were all its series forecast and measured."
    scores = metrics["test"]
    skill = scores["skill"][scores["best_baseline"]]
    comparison = "" if skill is None else f", which is {format_skill(skill)} than that of its best naive forecast"
    return " ".join(
        [f"The total has an MAE of {format_number(scores['mae'])}{comparison}.", *describe_coverage(scores)]
    )


def _plot_total(run: FleetResult) -> list[Block]:
    blocks: list[Block] = []
    if run.forecast is not None and (rows := run.forecast[run.forecast["id"] == TOTAL_ID])["forecast"].notna().any():
        blocks.append(Chart("forecast", "Next forecast", _create_forecast_figure(run, rows)))
    if _get_total_metrics(run):
        blocks.append(_plot_backtest(run, TOTAL_ID, "backtest"))
    return blocks


def _plot_backtest(run: FleetResult, series_id: str, chart_name: str) -> Chart:
    """Plot complete, non-overlapping forecasts, selected backwards from the last one."""
    frame = run.get_series_backtest(series_id)
    time_ranges = frame.groupby("origin")["time"].agg(["min", "max"])[::-1][: 10 * MAX_PLOTTED_ROWS]
    selected_origins = []
    earliest_time = None
    for origin, first_time, last_time in time_ranges.itertuples():
        if earliest_time is None or last_time < earliest_time:
            selected_origins.append(origin)
            earliest_time = first_time
    figure = _create_forecast_figure(run, frame[frame["origin"].isin(selected_origins)][-MAX_PLOTTED_ROWS:])
    caption = "The end of the test period, as consecutive forecasts over the full horizon."
    return Chart(chart_name, f"{series_id}: back-test", figure, caption)


def _create_forecast_figure(run: FleetResult, rows: pd.DataFrame) -> dict[str, Any]:
    x = to_axis_values(rows["time"])
    x_axis: charts.Axis = {"type": "date"} if x.dtype.kind == "M" else "row"
    quantile_forecasts = {level: rows[format_quantile_name(level)].to_numpy() for level in run.settings.quantiles}
    traces = (
        [charts.create_line_trace("measured", x, rows["actual"].to_numpy(), charts.TEXT_COLOR)]
        if "actual" in rows
        else []
    )
    traces += create_forecast_traces(x, rows["forecast"].to_numpy(), quantile_forecasts)
    return charts.create_figure(traces, x_axis, run.settings.target)
