"""Report sections on the back-test's errors and coverage: by period, lead, hour and regime, and their distribution."""

import numpy as np

from swarmcast.evaluation import breakdown
from swarmcast.report import charts
from swarmcast.report.charts import BLUE, GREEN, GREY, ORANGE
from swarmcast.report.coverage import plot_coverage
from swarmcast.report.page import Chart, Section
from swarmcast.report.run.axes import create_time_axis, get_axis_times, to_durations
from swarmcast.report.run.inputs import find_main_covariate
from swarmcast.report.run.summary import format_baseline
from swarmcast.training.series_result import SeriesResult

MAX_AUTOCORRELATION_LAG = 400


def build_breakdown_section(run: SeriesResult) -> Section:
    """Build the section with the MAE, bias and coverage by period, lead and hour of day, and the errors by regime."""
    backtest = run.backtest_result
    clock = backtest.clock
    measurements = run.task.measurements
    cycle = run.task.spec.features.cycle
    blocks = []
    by_period = breakdown.group_by_period(run.points, clock.has_timestamps)
    if len(by_period.groups) > 1:
        by_period = by_period._replace(groups=get_axis_times(clock, by_period.groups))
        blocks += _plot_errors_and_coverage(run, by_period, "time", "over time", create_time_axis(clock))
    if len(backtest.leads) > 1:
        leads, unit = to_durations(clock, backtest.leads)
        by_lead = breakdown.group_by_lead(run.points, leads)
        blocks += _plot_errors_and_coverage(run, by_lead, "step", "by lead", f"{unit} ahead")
    if cycle and cycle.daily and cycle.steps > 1:
        by_hour = breakdown.group_by_hour(run.points)
        blocks += _plot_errors_and_coverage(run, by_hour, "hour", "by hour of day", {"title": "hour", "dtick": 3})
    column = find_main_covariate(run) or measurements.target
    by_regime = breakdown.group_by_regime(run.points, measurements.series.columns[column])
    traces = _create_mae_traces(run, by_regime)
    figure = charts.create_figure(traces, column, {"title": "MAE", "rangemode": "tozero"})
    blocks.append(Chart("error_by_regime", f"MAE by measured {column}", figure, wide=False))
    return Section("Error, bias and coverage", [*blocks, _plot_scatter(run.points)])


def build_residual_section(run: SeriesResult) -> Section:
    """Build the section with the histogram and the autocorrelation of the errors."""
    backtest = run.backtest_result
    bin_centers, percentages = breakdown.compute_error_histogram(run.points)
    trace = charts.create_bar_trace("errors", bin_centers, percentages, BLUE)
    figure = charts.create_figure([trace], "forecast minus measured", "% of points")
    caption = "The outer bars include all larger errors. Errors of exactly zero are omitted."
    blocks = [Chart("residuals", "Distribution of the errors", figure, caption, wide=False)]
    max_lag = min(2 * run.task.spec.features.trailing_steps, MAX_AUTOCORRELATION_LAG)
    lags, correlations, white_noise_bound = breakdown.compute_error_autocorrelation(backtest, max_lag)
    if len(lags):
        durations, unit = to_durations(backtest.clock, lags)
        region = charts.create_shaded_region(GREY, y0=-white_noise_bound, y1=white_noise_bound)
        trace = charts.create_bar_trace("correlation", durations, correlations, BLUE)
        figure = charts.create_figure([trace], f"lag in {unit}", "correlation", shapes=[region])
        caption = "If the errors were independent, 95% of the bars would be inside the grey area."
        title = f"Autocorrelation of the {'first-step errors' if len(backtest.leads) > 1 else 'errors'}"
        blocks.append(Chart("autocorrelation", title, figure, caption, wide=False))
    return Section("Residuals", blocks)


def _plot_errors_and_coverage(
    run: SeriesResult, scores: breakdown.Breakdown, key: str, label: str, x_axis: charts.Axis
) -> list[Chart]:
    bias_trace = charts.add_markers(charts.create_line_trace("bias", scores.groups, scores.bias, GREEN))
    y_axis = {"title": "MAE and bias", "rangemode": "tozero"}
    figure = charts.create_figure([*_create_mae_traces(run, scores), bias_trace], x_axis, y_axis)
    coverage_charts = plot_coverage(
        scores.groups,
        scores.coverage,
        nominal_coverage=run.metrics["test"].get("nominal_coverage"),
        name=f"coverage_by_{key}",
        title=f"Coverage {label}",
        x_axis=x_axis,
    )
    return [Chart(f"error_by_{key}", f"MAE and bias {label}", figure, wide=False), *coverage_charts]


def _create_mae_traces(run: SeriesResult, scores: breakdown.Breakdown) -> list[charts.Trace]:
    baseline = run.backtest_result.best_baseline
    traces = [
        charts.create_line_trace("this model", scores.groups, scores.mae, BLUE, width=2.2),
        charts.create_line_trace(format_baseline(run, baseline), scores.groups, scores.baseline_maes[baseline], ORANGE),
    ]
    return [charts.add_markers(trace) for trace in traces]


def _plot_scatter(points: breakdown.ScoredPoints) -> Chart:
    limits = np.array([points.actual.min(), points.actual.max()])
    traces = [
        charts.create_scatter_trace("sampled points", points.actual, points.forecast, BLUE, size=4, opacity=0.35),
        charts.create_line_trace("zero error", limits, limits, charts.TEXT_COLOR, width=1),
    ]
    return Chart(
        "scatter", "Forecast against measured", charts.create_figure(traces, "measured", "forecast"), wide=False
    )
