"""Publication figures of a comparison, each as wide as one or two columns of a journal."""

import io
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from swarmcast.evaluation.backtest import Backtest
from swarmcast.evaluation.breakdown import find_median_error_window, select_non_overlapping_origins
from swarmcast.report.charts import BLUE, GREY, PALETTE, TEXT_COLOR
from swarmcast.report.comparison.convergence import compute_convergence_curves, compute_log_floor
from swarmcast.report.comparison.fonts import select_fonts
from swarmcast.report.run.axes import get_axis_times
from swarmcast.storage.file_types import get_figure_path
from swarmcast.training.compare.result import ComparisonResult, ModelResult
from swarmcast.training.compare.spec import ComparisonSpec
from swarmcast.training.compare.tables import METHOD_COLUMNS, MethodKey
from swarmcast.tuning.options import UNTUNED

SINGLE_COLUMN_INCHES = 88 / 25.4
DOUBLE_COLUMN_INCHES = 180 / 25.4
LEGEND_ROW_INCHES = 0.17
FORECAST_WINDOW_ROWS = 168  # More show more of the test period, but make the methods harder to distinguish.
MAX_SCATTER_POINTS = 1500  # More make a vector file large and slow to open.
MIN_LOG_AXIS_RATIO = 100  # Of the largest to the smallest value. Below it, a logarithmic axis may have only one tick.
LINE_COLORS = PALETTE[:7]
LINE_STYLES = ("-", (0, (5, 1.5)), (0, (4, 1.2, 1, 1.2)), (0, (2, 1.2)), (0, (8, 2)))  # For grayscale printing.
RC_PARAMS = frozendict({
    "font.size": 8, "axes.titlesize": 8, "legend.fontsize": 7, "xtick.labelsize": 7, "ytick.labelsize": 7,
    "axes.linewidth": 0.6, "lines.linewidth": 1, "axes.spines.top": False, "axes.spines.right": False,
    "legend.frameon": False, "axes.formatter.useoffset": False, "savefig.dpi": 600, "svg.hashsalt": "swarmcast",
})  # fmt: skip
UNDATED_METADATA: frozendict[str, Any] = frozendict(pdf={"CreationDate": None}, svg={"Date": None})

type BacktestsByMethod = dict[MethodKey, list[Backtest]]
"""For each method, one back-test per retained seed."""


def create_figure_style(spec: ComparisonSpec, target: str) -> AbstractContextManager:
    """Return a context for the figures' Matplotlib style. Raises `InputError` if no font can render the labels."""
    font_params = select_fonts([target, *spec.models, *spec.labels.values()])
    return style.context(["default", {**RC_PARAMS, **font_params}])


def render_figures(comparison: ComparisonResult, formats: Sequence[str]) -> dict[str, bytes]:
    """Return the content of each figure in each of `formats`, by path relative to the output directory."""
    target = comparison.evaluation.target if isinstance(comparison, ModelResult) else ""
    contents = {}
    with create_figure_style(comparison.spec, target):
        for name, figure in iter_figures(comparison):
            for file_format in formats:
                buffer = io.BytesIO()
                figure.savefig(buffer, format=file_format, metadata=UNDATED_METADATA.get(file_format))
                contents[get_figure_path(name, file_format)] = buffer.getvalue()
    return contents


def iter_figures(comparison: ComparisonResult) -> Iterator[tuple[str, Figure]]:
    """Yield each figure of `comparison` with its name."""
    yield "convergence", _plot_convergence(comparison)
    if not isinstance(comparison, ModelResult):
        yield "errors", _plot_best_values(comparison)
        return
    all_backtests: BacktestsByMethod = defaultdict(list)
    for run, backtest in comparison.iter_backtests():
        all_backtests[run.model, run.optimizer].append(backtest)
    first_seed_backtests = {
        method: backtests[0] for method, backtests in all_backtests.items() if method[0] in comparison.spec.models
    }
    yield "forecast", _plot_forecasts(comparison, first_seed_backtests)
    yield "scatter", _plot_scatter(comparison, first_seed_backtests)
    yield "errors", _plot_errors(comparison, all_backtests)


def _plot_convergence(comparison: ComparisonResult) -> Figure:
    group_names = list(comparison.convergence[comparison.group_column].unique())
    panel_count = len(group_names)
    figure, panels = _create_panels(panel_count, min(panel_count, 3), row_height=2.3 if panel_count < 3 else 1.7)
    for axes, group_name in zip(panels, group_names, strict=True):
        curves = compute_convergence_curves(comparison, group_name)
        for optimizer, (_, median, _) in curves.quartiles.items():
            axes.step(curves.evaluations, median, where="post", **_get_line_style(comparison, optimizer))
        axes.set(title=_escape_label(group_name), xlabel="Evaluations", ylabel=_escape_label(curves.axis_title))
        axes.set(yscale="log" if curves.is_logarithmic else "linear", ylim=curves.axis_limits, xmargin=0)
        axes.locator_params(axis="x", nbins=4, integer=True)
    _add_legend(figure)
    return figure


def _plot_forecasts(comparison: ModelResult, backtests: dict[MethodKey, Backtest]) -> Figure:
    """Plot consecutive forecasts over the window of the test period in which the winner has its median error."""
    test_period = comparison.evaluation.backtest
    selection = (
        test_period.issued_mask if test_period.issued_mask is not None else select_non_overlapping_origins(test_period)
    )
    rows = test_period.target_rows[selection].ravel()
    winner_backtest = backtests.get(tuple(comparison.winner[METHOD_COLUMNS])) or next(iter(backtests.values()))
    winner_errors = winner_backtest.forecast - test_period.actual
    window_length = min(max(FORECAST_WINDOW_ROWS, 2 * len(test_period.leads)), len(rows))
    window = find_median_error_window(winner_errors[selection].ravel(), window_length)

    has_horizon = test_period.leads.any()
    has_timestamps = test_period.clock.has_timestamps and has_horizon
    if has_horizon:
        x = get_axis_times(test_period.clock, rows[window])
        x_label = (test_period.clock.zone or "") if has_timestamps else "Row"
    else:
        x = np.arange(1, len(rows) + 1)[window]
        x_label = "Test sample"
    gap_indices = np.flatnonzero(np.diff(rows[window]) > 1) + 1 if len(test_period.leads) > 1 else np.empty(0, int)

    def extract_line(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the x and y of `values` in the window, with a NaN at each gap to break the line there."""
        y = values[selection].ravel()[window]
        return np.insert(x, gap_indices, x[gap_indices]), np.insert(y, gap_indices, np.nan)

    models = list(dict.fromkeys(model for model, _ in backtests))
    figure, panels = _create_panels(len(models), 1, row_height=2.1, width=DOUBLE_COLUMN_INCHES)
    for axes, panel_model in zip(panels, models, strict=True):
        axes.plot(*extract_line(test_period.actual), color=GREY, linewidth=2, label="Measured")
        for (model, optimizer), backtest in backtests.items():
            if model == panel_model:
                axes.plot(*extract_line(backtest.forecast), **_get_line_style(comparison, optimizer), linewidth=0.8)
        axes.set(title=_escape_label(panel_model), ylabel=_escape_label(comparison.evaluation.target), xmargin=0)
        axes.set_xlabel(x_label)
        if has_timestamps:
            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    _add_legend(figure)
    return figure


def _plot_scatter(comparison: ModelResult, backtests: dict[MethodKey, Backtest]) -> Figure:
    test_period = comparison.evaluation.backtest
    sample_indices = np.random.default_rng(0).permutation(np.flatnonzero(test_period.scored_mask))[:MAX_SCATTER_POINTS]
    actual = test_period.actual.flat[sample_indices]
    forecasts = [backtest.forecast.flat[sample_indices] for backtest in backtests.values()]
    value_range = [np.min([actual, *forecasts]), np.max([actual, *forecasts])]

    row_count = math.ceil(len(backtests) / 4)
    column_count = math.ceil(len(backtests) / row_count)
    row_height = DOUBLE_COLUMN_INCHES / max(column_count, 3) + 0.15
    figure, panels = _create_panels(len(backtests), column_count, row_height)
    for axes, ((model, optimizer), backtest), forecast in zip(panels, backtests.items(), forecasts, strict=True):
        axes.plot(value_range, value_range, color=TEXT_COLOR, linewidth=0.6)
        axes.plot(actual, forecast, "o", color=BLUE, markersize=2, markeredgewidth=0, alpha=0.5)
        if (r2 := backtest.score(backtest.forecast)["r2"]) is not None:
            axes.text(0.04, 0.96, f"R² = {r2:.4f}", transform=axes.transAxes, va="top", fontsize=7)
        axes.set(title=_escape_label(f"{model}\n{comparison.spec.labels[optimizer]}"), aspect="equal")
    target = _escape_label(comparison.evaluation.target)
    figure.supxlabel(f"Measured {target}", fontsize=8)
    figure.supylabel(f"Forecast {target}", fontsize=8)
    return figure


def _plot_errors(comparison: ModelResult, backtests: BacktestsByMethod) -> Figure:
    labels = dict(comparison.summary.set_index(METHOD_COLUMNS)["label"])
    errors_by_label = {}
    for (model, optimizer), seed_backtests in backtests.items():
        errors = np.concatenate(
            [(backtest.forecast - backtest.actual)[backtest.scored_mask] for backtest in seed_backtests]
        )
        errors_by_label[f"{model}, {labels[model, optimizer]}"] = errors[~np.isnan(errors)]
    figure, (axes,) = _create_panels(1, 1, row_height=0.6 + 0.2 * len(errors_by_label))
    axes.axvline(0, color=GREY, linewidth=0.6)
    _draw_box_plot(axes, errors_by_label, whisker_percentiles=(5, 95))
    figure.supxlabel(f"Forecast minus measured {_escape_label(comparison.evaluation.target)}", fontsize=8)
    return figure


def _plot_best_values(comparison: ComparisonResult) -> Figure:
    function_groups = comparison.runs.dropna(subset="best").groupby("function", sort=False)
    labels = comparison.spec.labels
    column_count = min(len(function_groups), 3)
    figure, panels = _create_panels(len(function_groups), column_count, row_height=0.7 + 0.17 * len(labels))
    for index, (axes, (function_name, runs)) in enumerate(zip(panels, function_groups, strict=True)):
        best_values = runs["best"].clip(lower=compute_log_floor(runs["best"].to_numpy()))
        values_by_label = {label: best_values[runs["optimizer"] == name].to_numpy() for name, label in labels.items()}
        _draw_box_plot(axes, values_by_label, whisker_percentiles=(0, 100))
        axes.set(title=_escape_label(function_name), xlabel="Best value")
        if best_values.max() > MIN_LOG_AXIS_RATIO * best_values.min():
            axes.set_xscale("log")
            axes.locator_params(axis="x", numticks=4)
        else:
            axes.locator_params(axis="x", nbins=4)
        axes.tick_params(labelleft=index % column_count == 0)
        axes.minorticks_off()
    return figure


def _draw_box_plot(
    axes: Axes, values_by_label: dict[str, np.ndarray], whisker_percentiles: tuple[float, float]
) -> None:
    """Draw a horizontal box for each label, from top to bottom."""
    thin_line = {"linewidth": 0.6}
    axes.boxplot(
        list(values_by_label.values()),
        tick_labels=[_escape_label(label) for label in values_by_label],
        orientation="horizontal",
        whis=whisker_percentiles,
        showfliers=False,
        widths=0.6,
        boxprops=thin_line,
        whiskerprops=thin_line,
        capprops=thin_line,
        medianprops={"color": BLUE},
    )
    axes.invert_yaxis()


def _create_panels(
    panel_count: int, column_count: int, row_height: float, width: float | None = None
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of axes. `row_height` and `width` are in inches."""
    row_count = math.ceil(panel_count / column_count)
    width = width or (SINGLE_COLUMN_INCHES if column_count == 1 else DOUBLE_COLUMN_INCHES)
    figure = Figure((width, row_count * row_height), layout="constrained")
    return figure, [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]


def _add_legend(figure: Figure) -> None:
    """Add one legend below all panels, and increase the figure's height to fit it."""
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    column_count = 2 if figure.get_figwidth() < DOUBLE_COLUMN_INCHES else 4
    figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=column_count, columnspacing=1)
    figure.set_figheight(figure.get_figheight() + LEGEND_ROW_INCHES * math.ceil(len(lines) / column_count))


def _get_line_style(comparison: ComparisonResult, optimizer: str) -> dict[str, Any]:
    """Return the line properties of `optimizer`, which are the same in every figure."""
    label = _escape_label(comparison.spec.labels[optimizer])
    if optimizer == UNTUNED:
        return {"color": TEXT_COLOR, "linestyle": ":", "label": label}
    index = list(comparison.spec.labels).index(optimizer)
    color = LINE_COLORS[index % len(LINE_COLORS)]
    return {"color": color, "linestyle": LINE_STYLES[index % len(LINE_STYLES)], "label": label}


def _escape_label(label: str) -> str:
    """Replace control characters by spaces, and escape dollar signs, which delimit math text in Matplotlib."""
    characters = (character if character.isprintable() or character == "\n" else " " for character in label)
    return "".join(characters).replace("$", r"\$")
