"""Report sections on the input data and on feature importance."""

import numpy as np

from swarmcast.data import fit_stop_rule
from swarmcast.data.clean.faults import Fault
from swarmcast.evaluation.importance import Explainer
from swarmcast.forecasting.dataset import Dataset
from swarmcast.parallel.threads import limit_native_threads
from swarmcast.report import charts
from swarmcast.report.page import Block, Chart, Section, Table, format_number
from swarmcast.report.run.axes import create_time_axis, get_axis_times
from swarmcast.report.run.summary import describe_data
from swarmcast.settings.config import get_worker_count
from swarmcast.training.series_result import SeriesResult

# More rows lower the variance, and take longer.
COVARIATE_SEARCH_ROWS = 20_000
MAX_IMPORTANCE_ROWS = 5000
# These limits keep the page readable.
MAX_BARS = 12
MAX_COLUMNS = 30


def find_main_covariate(run: SeriesResult) -> str | None:
    """Return the column that the target increases with, such as a turbine's wind speed.

    If there is none, return the first numeric covariate at horizon 0, and None at other horizons.
    """
    settings = run.settings
    test_start = run.task.split_row
    series = run.task.measurements.series.slice_rows(max(0, test_start - COVARIATE_SEARCH_ROWS), test_start)
    numeric_columns = [
        name for name in (*run.task.known_columns, *settings.past) if name not in series.layout.categories
    ]
    column = fit_stop_rule(series, settings.target, numeric_columns[:MAX_COLUMNS]).wind_column
    return column or (numeric_columns[0] if numeric_columns and not run.task.spec.horizon else None)


def build_data_section(run: SeriesResult) -> Section:
    """Build the section with the target's plot, the column statistics and the cleaning counts."""
    return Section("Data", [_plot_target(run), _build_column_table(run), *describe_data(run)])


def build_importance_section(run: SeriesResult) -> Section:
    """Build the section with permutation importances and SHAP values."""
    target = run.task.measurements.target
    with limit_native_threads():
        explainer = _create_explainer(run)
        importances = explainer.compute_permutation_importance(get_worker_count(run.settings))
        shap_values = explainer.compute_shap_importance()
    blocks: list[Block] = []
    if any(importances.values()):
        importances = {f"lagged {name}" if name == target else name: value for name, value in importances.items()}
        caption = (
            "Permutation importance, on a sample of the test period. It understates an input that is correlated with "
            "other inputs."
        )
        axis_title = "increase in MAE when permuted"
        blocks.append(_plot_ranking(importances, "importance", "By input", axis_title=axis_title, caption=caption))
    if any(shap_values.values()):
        caption = "The mean absolute contribution of each feature to XGBoost's output, in the target's units."
        axis_title = "mean absolute SHAP value"
        blocks.append(_plot_ranking(shap_values, "shap", "By XGBoost feature", axis_title=axis_title, caption=caption))
    return Section("Feature importance", blocks)


def _create_explainer(run: SeriesResult) -> Explainer:
    """Use only the start of a long test period, since the features are computed several times."""
    measurements = run.task.measurements
    backtest = run.backtest_result
    origins = backtest.origins[backtest.scored_mask.any(axis=1)]
    origins = origins[origins < origins[0] + MAX_IMPORTANCE_ROWS]
    start = max(0, origins[0] - run.backtest_forecaster.lookback_rows)
    stop = origins[-1] + backtest.leads[-1] + 1
    series = measurements.series.slice_rows(start, stop)
    labels = np.append(measurements.actual, np.full(stop, np.nan))[start:stop]
    dataset = Dataset(measurements.cleaner.clean_inputs(series), labels, series.clock, series.weather)
    return Explainer(run.backtest_forecaster.predictor, dataset, origins - start)


def _plot_ranking(values: dict[str, float], name: str, title: str, *, axis_title: str, caption: str) -> Chart:
    top_values = dict(list(values.items())[:MAX_BARS])
    style = {"orientation": "h", "width": 0.32, "hoverinfo": "x"}
    trace = charts.create_bar_trace(axis_title, list(top_values.values()), range(len(top_values)), charts.BLUE, **style)
    labels = [f"{label}  ({format_number(value)})" for label, value in top_values.items()]
    figure = charts.create_row_figure([trace], labels, {"title": axis_title, "rangemode": "nonnegative"})
    if len(values) > len(top_values):
        caption += f" The top {len(top_values)} of {len(values):,}."
    return Chart(name, title, figure, caption, wide=False)


def _plot_target(run: SeriesResult) -> Chart:
    task = run.task
    measurements = task.measurements
    measured = measurements.measured
    series = measurements.series.slice_rows(0, len(measured))
    x = get_axis_times(series.clock, np.arange(len(measured)))
    faults = measurements.cleaner.flag_faults(series, measurements.target, True)
    masks = {fault.name.lower().replace("_", " "): faults == fault for fault in Fault if fault}
    masks["stop"] = measurements.stop_rule.flag_stops(series)
    masks["excluded"] = np.isnan(measurements.actual) & ~np.isnan(measured)
    marker_traces = [
        charts.create_scatter_trace(name, x[mask], measured[mask]) for name, mask in masks.items() if mask.any()
    ]
    validation_start = x[task.folds[0].start]
    test_start = x[task.split_row]
    figure = charts.create_figure(
        [charts.create_line_trace("measured", x, measured, charts.BLUE, width=0.8), *marker_traces],
        create_time_axis(series.clock) | {"range": x[[0, -1]]},
        measurements.target,
        shapes=[
            charts.create_shaded_region(None, "training", x0=x[0], x1=validation_start),
            charts.create_shaded_region(charts.ORANGE, "validation", x0=validation_start, x1=test_start),
            charts.create_shaded_region(charts.GREEN, "test", x0=test_start, x1=x[-1]),
        ],
        legend=charts.LEGEND | {"y": 1.1},  # Above the labels of the periods.
        colorway=(charts.BLUE, charts.RED, charts.PINK, charts.TEXT_COLOR, charts.ORANGE, charts.GREEN, charts.GREY),
    )
    caption = "The model was selected on the validation period, and scored on the test period."
    if marker_traces:
        caption += " The marked values were excluded from training."
    return Chart("data", f"{measurements.target} and its training, validation and test periods", figure, caption)


def _build_column_table(run: SeriesResult) -> Table:
    series = run.task.measurements.series
    row_count = len(run.task.measurements.measured)
    roles = {
        run.settings.target: "target",
        **dict.fromkeys(run.task.known_columns, "future covariate"),
        **dict.fromkeys(run.settings.past, "past covariate"),
    }
    rows: list[list[str | float | None]] = []
    for name, role in list(roles.items())[:MAX_COLUMNS]:
        values = series.columns[name][:row_count]
        valid_values = values[~np.isnan(values)]
        is_numeric = len(valid_values) and name not in series.layout.categories
        statistics = [valid_values.min(), valid_values.mean(), valid_values.max()] if is_numeric else [None] * 3
        rows.append([name, role, len(values) - len(valid_values), *statistics])
    step_text = f" of {series.clock.describe_step()}" if series.clock.has_timestamps else ""
    caption = f"{row_count:,} rows{step_text}."
    if len(roles) > len(rows):
        caption += f" The first {len(rows)} of {len(roles):,} columns."
    return Table(["Column", "Role", "Missing", "Minimum", "Mean", "Maximum"], rows, caption)
