"""The report section on the weather forecast: the target's response to it, and its effect on the MAE."""

import numpy as np

from swarmcast.evaluation.breakdown import compute_group_means
from swarmcast.features.signal import compute_row_mean
from swarmcast.report import charts
from swarmcast.report.charts import BLUE, GREY, ORANGE
from swarmcast.report.page import Block, Chart, Section
from swarmcast.report.run.axes import to_durations
from swarmcast.training.series_result import SeriesResult

CURVE_BIN_COUNT = 30  # More bins resolve the curve better, each from fewer rows.


def build_weather_section(run: SeriesResult) -> Section:
    """Build the section, which is empty for a model without weather."""
    blocks: list[Block] = [_plot_power_curve(run)] if run.backtest_forecaster.feature_spec.weather else []
    if blocks and run.delayed_forecast is not None and len(run.backtest_result.leads) > 1:
        blocks.append(_plot_weather_gain(run, run.delayed_forecast))
    return Section("Weather", blocks)


def _plot_power_curve(run: SeriesResult) -> Chart:
    backtest = run.backtest_result
    points = run.points
    target = run.settings.target
    table = run.backtest_forecaster.build_history(run.task.measurements.series).weather
    assert table
    variable = table.spec.variables[0]
    # Use each row's shortest lead, at which the weather forecast is most accurate.
    entries = table.find_entries(points.rows, points.rows - backtest.lead_range[0])
    x = variable.standardizer.inverse_transform(table.values[0, entries])
    valid_mask = ~np.isnan(x)
    bin_edges = np.quantile(x[valid_mask], np.arange(1, CURVE_BIN_COUNT) / CURVE_BIN_COUNT)
    bin_indices = bin_edges.searchsorted(x[valid_mask])
    mean_x = compute_group_means(x[valid_mask], bin_indices, CURVE_BIN_COUNT)
    mean_forecast = compute_group_means(points.forecast[valid_mask], bin_indices, CURVE_BIN_COUNT)
    nonempty_mask = ~np.isnan(mean_x)
    traces = [
        charts.create_scatter_trace("measured", x, points.actual, GREY, size=4, opacity=0.4),
        charts.create_line_trace("forecast", mean_x[nonempty_mask], mean_forecast[nonempty_mask], BLUE, width=2.5),
    ]
    caption = "The mean forecast in the test period. Weather forecast errors make it flatter than a datasheet's curve."
    figure = charts.create_figure(traces, f"forecast of {variable.name}", target)
    return Chart("power_curve", f"{target} against the weather forecast", figure, caption, wide=False)


def _plot_weather_gain(run: SeriesResult, ablated_forecast: np.ndarray) -> Chart:
    backtest = run.backtest_result
    leads, unit = to_durations(backtest.clock, backtest.leads)
    variants = ("with weather", backtest.forecast, BLUE), ("without weather", ablated_forecast, ORANGE)
    traces = [
        charts.create_line_trace(
            name, leads, compute_row_mean(np.abs(backtest.compute_errors(forecast)).T), color, width=2.2
        )
        for name, forecast, color in variants
    ]
    figure = charts.create_figure(traces, f"{unit} ahead", {"title": "MAE", "rangemode": "tozero"})
    caption = (
        "For the MAE without weather, the same models were trained and tested on weather forecasts for other days."
    )
    return Chart("weather_gain", "MAE with and without weather", figure, caption, wide=False)
