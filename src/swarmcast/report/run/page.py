"""The report of a run: its sections, headline metrics and notebook view."""

lazy from plotly.graph_objects import Figure

from swarmcast.evaluation.significance import SIGNIFICANCE_LEVEL
from swarmcast.report.page import Notice, Section, Tile, format_number, list_charts, render_fragment, render_page
from swarmcast.report.run import errors, forecasts, inputs, search, weather
from swarmcast.report.run.summary import describe_model, describe_scores, format_baseline
from swarmcast.training.series_result import SeriesResult


def render_report(run: SeriesResult) -> str:
    """Render the report of `run` as a self-contained HTML page."""
    title = f"{'Forecast' if run.task.spec.horizon else 'Prediction'} of {run.settings.target}"
    return render_page(title, describe_scores(run), _build_sections(run), _build_tiles(run))


def render_notebook_view(run: SeriesResult) -> str:
    """Render the scores, diagnoses and model of `run` as an HTML fragment without charts."""
    score_table = forecasts.build_score_table(run)
    return render_fragment([*describe_scores(run), *_build_notices(run), score_table, *describe_model(run)])


def build_figures(run: SeriesResult) -> dict[str, Figure]:
    """Return the report's charts as Plotly figures, by name."""
    charts = list_charts(_build_sections(run))
    return {chart.name: Figure(chart.figure).update_layout(template="none") for chart in charts}


def _build_sections(run: SeriesResult) -> list[Section]:
    return [
        Section("What to check", _build_notices(run)),
        forecasts.build_forecast_section(run),
        forecasts.build_backtest_section(run),
        weather.build_weather_section(run),
        errors.build_breakdown_section(run),
        errors.build_residual_section(run),
        inputs.build_data_section(run),
        search.build_model_section(run),
        inputs.build_importance_section(run),
        search.build_settings_section(run),
    ]


def _build_notices(run: SeriesResult) -> list[Notice]:
    return [Notice(diagnosis.finding, diagnosis.remedy) for diagnosis in run.diagnoses]


def _build_tiles(run: SeriesResult) -> list[Tile]:
    scores = run.metrics["test"]
    tiles = [Tile(format_number(scores["mae"]), "MAE, in the target's units")]
    if scores["wape"] is not None:
        tiles.append(Tile(f"{scores['wape']:.1f}%", "WAPE: the MAE relative to the mean absolute value"))
    if (skill := scores["skill"][scores["best_baseline"]]) is not None:
        test_agrees = (scores["better"] == "model") == (skill > 0)
        is_significant = scores["p_value"] is not None and scores["p_value"] < SIGNIFICANCE_LEVEL and test_agrees
        baseline = format_baseline(run, scores["best_baseline"])
        label = f"skill over {baseline}, {'significant' if is_significant else 'not significant'}"
        tiles.append(Tile(f"{skill:.1%}", label, is_warning=skill <= 0 or not is_significant))
    if scores["coverage"] is not None:
        label = f"coverage of the {scores['nominal_coverage']:.0%} prediction interval"
        tiles.append(Tile(f"{scores['coverage']:.0%}", label))
    return tiles
