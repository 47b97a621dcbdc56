"""Report sections on the next forecast and the back-test."""

from collections.abc import Mapping

import numpy as np

from swarmcast.evaluation.breakdown import find_median_error_window, select_non_overlapping_origins
from swarmcast.forecasting.model import format_quantile_name
from swarmcast.report import charts
from swarmcast.report.charts import BLUE, GREY, LIGHT_BLUE, TEXT_COLOR, Trace
from swarmcast.report.page import Block, Chart, Section, Table
from swarmcast.report.run.axes import create_time_axis, get_axis_times, to_axis_values
from swarmcast.report.run.inputs import find_main_covariate
from swarmcast.report.run.summary import describe_forecast_warnings, format_baseline
from swarmcast.training.series_result import SeriesResult

PERCENTAGE_DEFINITIONS = frozendict(
    mape="MAPE is the mean absolute error in percent of each measurement",
    wape="WAPE is the MAE in percent of the mean absolute measurement",
)
VARIANT_LABELS = frozendict(
    test_without_known="… without future covariates",
    test_without_updating="… without refitting",
    test_without_stops="… excluding stops",
)
# The length of the back-test's close-up. More rows show a longer period in less detail.
MIN_WINDOW_ROWS = 144
MAX_WINDOW_ROWS = 1440


def build_forecast_section(run: SeriesResult) -> Section:
    """Build the section with the forecast that follows the last measurement."""
    measurements = run.task.measurements
    spec = run.task.spec
    forecast = run.forecast
    if forecast is None:
        return Section("Next forecast", [f"None yet. {run.forecast_needs}"] if spec.horizon else [])
    clock = measurements.series.clock
    quantile_forecasts = {
        level: forecast[format_quantile_name(level)].to_numpy() for level in run.backtest_result.quantile_forecasts
    }
    x = to_axis_values(forecast["time"])
    traces = create_forecast_traces(x, forecast["forecast"].to_numpy(), quantile_forecasts)
    if spec.horizon:
        row_count = len(measurements.measured)
        history_rows = np.arange(max(0, row_count - max(2 * spec.features.max_lead, 36)), row_count)
        traces.insert(
            0,
            charts.create_line_trace(
                "measured", get_axis_times(clock, history_rows), measurements.measured[history_rows], TEXT_COLOR
            ),
        )
    figure = charts.create_figure(traces, create_time_axis(clock), run.settings.target)
    caption = "From the model refitted on all the data. The values are in forecast.csv."
    chart = Chart("forecast", "After the last measurement", figure, caption)
    return Section("Next forecast", [*describe_forecast_warnings(run), chart])


def build_backtest_section(run: SeriesResult) -> Section:
    """Build the section with the test scores and the back-test's forecasts."""
    blocks: list[Block] = [build_score_table(run)]
    if not run.task.spec.horizon:
        blocks += _plot_response_curve(run)
    if run.task.spec.horizon or run.backtest_result.clock.has_timestamps:
        blocks += _plot_backtest(run)
    return Section("Back-test", blocks)


def build_score_table(run: SeriesResult) -> Table:
    """Build the table of test scores for the model, its variants and the naive forecasts."""
    metrics = run.metrics
    test_scores = metrics["test"]
    scores_by_label = {
        "This model": test_scores,
        **{label: metrics[key] for key, label in VARIANT_LABELS.items() if key in metrics},
        **{format_baseline(run, name).capitalize(): scores for name, scores in metrics["baselines"].items()},
    }
    # MAPE diverges where the target approaches zero, as solar power does at dawn. WAPE does not.
    mape = test_scores["mape"]
    percentage_key = "mape" if mape is not None and mape < 100 and not test_scores["mape_zeros_left_out"] else "wape"
    headers = {"mae": "MAE", "rmse": "RMSE", percentage_key: percentage_key.upper(), "r2": "R²", "bias": "Bias"}
    return Table(
        ["", *headers.values()],
        [[label, *(scores[key] for key in headers)] for label, scores in scores_by_label.items()],
        f"Scored on {test_scores['points']:,} points from {len(run.backtest_result.origins):,} forecasts. "
        f"MAE is the mean absolute error, {PERCENTAGE_DEFINITIONS[percentage_key]}, "
        "and bias is the mean of forecast minus measured.",
        highlighted_row=0,
    )


def create_forecast_traces(
    x: np.ndarray, forecast: np.ndarray, quantile_forecasts: Mapping[float, np.ndarray], width: float = 2
) -> list[Trace]:
    """Return traces for `forecast` and its widest prediction interval.

    A single quantile is drawn as a line, and the interval of a single step as a bar.
    """
    trace = charts.create_line_trace("forecast", x, forecast, BLUE, width=width)
    if len(quantile_forecasts) < 2:
        return [trace] + [
            charts.create_line_trace(format_quantile_name(level), x, values, LIGHT_BLUE, dash="dot")
            for level, values in quantile_forecasts.items()
        ]
    lower_level, upper_level = min(quantile_forecasts), max(quantile_forecasts)
    lower, upper = quantile_forecasts[lower_level], quantile_forecasts[upper_level]
    name = f"{upper_level - lower_level:.0%} prediction interval"
    if len(x) > 1:
        return [trace, charts.create_area_trace(name, x, lower, upper)]
    interval_bar = charts.create_line_trace(name, np.repeat(x, 2), [lower[0], upper[0]], BLUE, width=12) | {
        "opacity": 0.2
    }
    return [charts.create_scatter_trace("forecast", x, forecast, BLUE, size=9), interval_bar]


def _plot_backtest(run: SeriesResult) -> list[Chart]:
    backtest = run.backtest_result
    features = run.task.spec.features
    origin_indices = select_non_overlapping_origins(backtest)
    forecast_rows = backtest.origins[origin_indices, None] + backtest.leads
    issued_mask = (
        np.ones(forecast_rows.shape, bool) if backtest.issued_mask is None else backtest.issued_mask[origin_indices]
    )
    forecast_rows = forecast_rows[issued_mask]
    rows = np.arange(forecast_rows[0], forecast_rows[-1] + 1)

    def concatenate_forecasts(values: np.ndarray) -> np.ndarray:
        concatenated = np.full(len(rows), np.nan)
        concatenated[forecast_rows - rows[0]] = values[origin_indices][issued_mask]
        return concatenated

    x = get_axis_times(backtest.clock, rows)
    actual = run.task.measurements.actual[rows]
    forecast = concatenate_forecasts(backtest.forecast)
    quantile_forecasts = {level: concatenate_forecasts(values) for level, values in backtest.quantile_forecasts.items()}

    def plot_window(window: slice, *, is_detailed: bool) -> dict:
        quantiles = {level: values[window] for level, values in quantile_forecasts.items()} if is_detailed else {}
        width = 1.6 if is_detailed else 1
        traces = [
            charts.create_line_trace(
                "measured", x[window], actual[window], TEXT_COLOR if is_detailed else GREY, width=width
            ),
            *create_forecast_traces(x[window], forecast[window], quantiles, width),
        ]
        return charts.create_figure(traces, create_time_axis(backtest.clock), run.settings.target)

    caption = "Consecutive forecasts, each over its full horizon. " if len(backtest.leads) > 1 else ""
    preferred_length = 5 * max(len(backtest.leads), features.trailing_steps if features.seasonal else 0)
    window_length = int(np.clip(preferred_length, MIN_WINDOW_ROWS, MAX_WINDOW_ROWS))
    if len(rows) < 2 * window_length:
        return [Chart("backtest", "The test period", plot_window(slice(None), is_detailed=True), caption)]
    close_up = plot_window(find_median_error_window(forecast - actual, window_length), is_detailed=True)
    return [
        Chart("backtest_close_up", "A typical window", close_up, caption + "This window has the median MAE."),
        Chart("backtest", "The full test period", plot_window(slice(None), is_detailed=False)),
    ]


def _plot_response_curve(run: SeriesResult) -> list[Chart]:
    if (column := find_main_covariate(run)) is None:
        return []
    points = run.points
    x = run.task.measurements.series.columns[column][points.rows]
    traces = [
        charts.create_scatter_trace("measured", x, points.actual, GREY, opacity=0.7),
        charts.create_scatter_trace("predicted", x, points.forecast, BLUE, size=4),
    ]
    figure = charts.create_figure(traces, column, run.settings.target, height=400)
    return [Chart("curve", f"{run.settings.target} against {column}", figure, "A sample of the test period's rows.")]
