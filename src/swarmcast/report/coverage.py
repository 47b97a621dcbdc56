"""The chart of a prediction interval's coverage, for the reports of a run and of a forecast log."""

import numpy as np
from numpy.typing import ArrayLike

from swarmcast.report import charts
from swarmcast.report.page import Chart


def plot_coverage(
    x: ArrayLike, coverage: ArrayLike, *, nominal_coverage: float, name: str, title: str, x_axis: charts.Axis
) -> list[Chart]:
    """Plot the fractions `coverage` as percentages, with the nominal level. Return no chart if all are NaN."""
    percentages = 100 * np.asarray(coverage, float)
    if np.isnan(percentages).all():
        return []
    x = np.asarray(x)
    traces = [
        charts.add_markers(charts.create_line_trace("coverage", x, percentages, charts.BLUE, width=2.2)),
        charts.create_line_trace(
            f"nominal {nominal_coverage:.0%}", x[[0, -1]], [100 * nominal_coverage] * 2, charts.TEXT_COLOR, dash="dot"
        ),
    ]
    figure = charts.create_figure(traces, x_axis, {"title": "% inside the interval", "range": [0, 103]})
    caption = "Gaps are nights, when the interval is zero, or missing values." if np.isnan(percentages).any() else ""
    return [Chart(name, title, figure, caption, wide=False)]
