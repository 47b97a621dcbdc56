"""Report sections on the model, its hyperparameter search and the settings of the run."""

from pathlib import Path
from typing import Any

import numpy as np

from swarmcast.objective import Trial
from swarmcast.report import charts
from swarmcast.report.charts import BLUE, GREY, RED
from swarmcast.report.page import Block, Chart, Code, Section, Table
from swarmcast.report.run.summary import describe_model, format_parameters
from swarmcast.settings.config import render_toml, serialize_settings
from swarmcast.settings.definitions import Settings
from swarmcast.space import Choice
from swarmcast.training.searches import Search
from swarmcast.training.series_result import SeriesResult

# These limits keep the page readable.
MAX_CURVES = 8
MAX_PARAMETERS = 8
SCORE_AXIS_QUANTILE = 0.85  # Of the trials' scores. The worst trials would compress the rest of the axis.


def build_model_section(run: SeriesResult) -> Section:
    """Build the section with the ensemble, the search's convergence and the main model's trials."""
    selection = run.selection
    blocks: list[Block] = [*describe_model(run)]
    if len(selection.best_searches) > 1:
        blocks.append(_build_search_table(run))
    if len(run.trials) > len(selection.searches):
        main_search = max(
            selection.best_searches, key=lambda search: selection.ensemble_weights.get(search.preset_name, 0)
        )
        blocks.append(_plot_convergence(run))
        if run.settings.second_metric:
            blocks.append(_plot_pareto_front(run, main_search))
        blocks += [
            _plot_trials(run, main_search, name) for name in list(main_search.result.scalar_params)[:MAX_PARAMETERS]
        ]
    return Section("Model and search", blocks)


def build_settings_section(run: SeriesResult) -> Section:
    """Build the section with the non-default options and the full configuration."""
    defaults = serialize_settings(Settings())
    # Omit directories, so that a shared report does not reveal its author's paths.
    file_names = [Path(path).name for path in run.files]
    options = serialize_settings(run.settings)
    if "weather" in options:
        options["weather"] = [Path(path).name for path in options["weather"]]
    rows = [["file", name] for name in file_names]
    rows += [
        [f"--{name.replace('_', '-')}", _format_option_value(value)]
        for name, value in options.items()
        if value != defaults.get(name)
    ]
    configuration = render_toml(options, file_names)
    return Section(
        "Settings",
        [
            Table(["Option", "Value"], rows, "All other options had their defaults."),
            Code("To repeat the run", f"swarmcast fit {'' if file_names else 'FILE '}--config config.toml"),
            Code("All settings, as in the run directory's config.toml", configuration, collapsed=True),
        ],
    )


def _format_option_value(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{name}={item}" for name, item in value.items()]
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _get_score_label(run: SeriesResult) -> str:
    metric = run.metrics["validation"]["metric"]
    if metric == "r2":
        return "validation 1 − R²"
    return f"validation {metric.upper() if len(metric) <= 4 else metric}"


def _build_search_table(run: SeriesResult) -> Table:
    weights = run.selection.ensemble_weights
    rows = [
        (
            search.label,
            f"{weights.get(search.preset_name, 0):.0%}",
            search.result.value,
            format_parameters(search.result.scalar_params),
        )
        for search in run.selection.best_searches
    ]
    return Table(["Search", "Ensemble weight", _get_score_label(run), "Parameters"], rows)


def _plot_convergence(run: SeriesResult) -> Chart:
    searches = run.selection.searches
    curves = {search.label: search.result.convergence for search in searches[:MAX_CURVES]}
    traces = [
        charts.create_line_trace(label, np.arange(len(curve)) + 1, curve, shape="hv", width=2)
        for label, curve in curves.items()
    ]
    if len(searches) == 1:
        result = searches[0].result
        stage_starts = np.flatnonzero(np.diff([trial.stage for trial in result.history])) + 1
        if len(stage_starts):
            traces.append(
                charts.create_scatter_trace(
                    "new stage", stage_starts + 1, result.convergence[stage_starts], RED, size=8
                )
            )
    caption = f"The first {MAX_CURVES} of {len(searches)} searches." if len(searches) > MAX_CURVES else ""
    figure = charts.create_figure(traces, {"title": "trial", "rangemode": "tozero"}, _get_score_label(run))
    return Chart("convergence", "Convergence: the best score after each trial", figure, caption)


def _plot_trials(run: SeriesResult, search: Search, name: str) -> Chart:
    result = search.result
    trials = [
        trial for trial in result.history if name in trial.params and trial.outcome.state in ("complete", "pruned")
    ]
    dimension = result.space.get(name)
    is_categorical = isinstance(dimension, Choice)
    scores = np.array([trial.outcome.value for trial in trials])
    x = np.array([str(trial.params[name]) if is_categorical else trial.params[name] for trial in trials])
    best_x = str(result.params[name]) if is_categorical else result.params[name]
    complete_mask = np.array([trial.outcome.state == "complete" for trial in trials], bool)
    groups = [("pruned (estimated score)", ~complete_mask, GREY), ("complete", complete_mask, BLUE)]
    traces = [
        charts.create_scatter_trace(label, x[mask], scores[mask], color) for label, mask, color in groups if mask.any()
    ]
    traces.append(charts.create_scatter_trace("best", [best_x], [result.value], RED, size=12, symbol="star"))
    x_axis: dict[str, Any] = {"title": name, "type": "category" if is_categorical else "linear"}
    if getattr(dimension, "log", False):
        x_axis |= {"type": "log", "dtick": 1 if np.ptp(np.log10(x)) > 1.5 else None, "exponentformat": "power"}
    low, high = np.quantile([result.value, *scores], [0, SCORE_AXIS_QUANTILE])
    margin = (high - low) / 12
    y_axis = {"title": _get_score_label(run), "range": [low - margin, high + margin] if high > low else None}
    figure = charts.create_figure(traces, x_axis, y_axis, height=280)
    return Chart(f"trials_{name}", f"Trials of {search.label}, by {name}", figure, wide=False)


def _plot_pareto_front(run: SeriesResult, search: Search) -> Chart:
    trial_scores = _get_metric_pairs(search.result.ranking)
    front_scores = _get_metric_pairs(search.result.pareto)
    front_trace = charts.create_line_trace("Pareto front", front_scores[0], front_scores[1], BLUE, shape="hv")
    traces = [
        charts.create_scatter_trace("trials", trial_scores[0], trial_scores[1], GREY),
        front_trace | {"mode": "lines+markers", "marker": {}},
    ]
    figure = charts.create_figure(traces, _get_score_label(run), str(run.settings.second_metric))
    return Chart("pareto", "The trade-off between the two metrics", figure, "The selected model is the leftmost.")


def _get_metric_pairs(trials: list[Trial]) -> np.ndarray:
    """Return the first and second metric of `trials`, with shape (2, n_trials)."""
    return np.array([(trial.outcome.value, trial.outcome.second) for trial in trials], float).T
