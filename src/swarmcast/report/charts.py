"""Plotly figures as dicts, with a common style and a size that is independent of the data's length."""

import math
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from swarmcast.report.page import Figure

type Trace = dict[str, Any]
type Axis = str | dict[str, Any]  # A title, or Plotly's axis settings with the title as a string.

# The Okabe-Ito palette, which is distinguishable with colour blindness.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
PINK = "#cc79a7"
LIGHT_BLUE = "#56b4e9"
TEXT_COLOR = "#1f2933"
GREY = "#9aa5b1"
GRID_COLOR = "#e8ecf0"
PALETTE = (BLUE, ORANGE, GREEN, RED, PINK, LIGHT_BLUE, TEXT_COLOR, GREY)
FONT = 'system-ui, "Segoe UI", Helvetica, Arial, "PingFang SC", "Microsoft YaHei", "Noto Sans CJK SC", sans-serif'
LEGEND = frozendict(orientation="h", x=0, y=1.02, yanchor="bottom", traceorder="normal")
# Higher limits show more detail, and make the page larger.
LINE_BUCKET_COUNT = 1500
MAX_SCATTER_POINTS = 1500
MAX_MARKER_COUNT = 50  # A line with more points is too dense for markers.


def create_figure(traces: Sequence[Trace], x_axis: Axis, y_axis: Axis, **layout: Any) -> Figure:
    """Return a JSON-serializable figure in which every string is escaped. `layout` overrides the defaults."""
    defaults = {
        "height": 320,
        "margin": {"l": 8, "r": 12, "t": 28, "b": 8},
        "font": {"family": FONT, "size": 12, "color": TEXT_COLOR},
        "colorway": PALETTE,
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "showlegend": len(traces) > 1,
        "legend": LEGEND,
        "hoverlabel": {"namelength": -1},
        "xaxis": {"zeroline": False} | _style_axis(x_axis),
        "yaxis": _style_axis(y_axis),
    }
    return _to_serializable({"data": traces, "layout": defaults | layout})


def create_line_trace(name: str, x: ArrayLike, y: ArrayLike, color: str | None = None, **style: Any) -> Trace:
    """Return a line trace with Plotly's line `style`. A long line is reduced to each bucket's minimum and maximum."""
    x, y = np.asarray(x), np.asarray(y, float)
    if len(y) > 2 * LINE_BUCKET_COUNT:
        minima = _find_bucket_extrema(y, np.argmin, np.inf)
        maxima = _find_bucket_extrema(y, np.argmax, -np.inf)
        indices = np.unique([0, *minima, *maxima, len(y) - 1])
        x, y = x[indices], y[indices]
    valid_mask = np.pad(np.isfinite(y), 1)
    isolated_mask = valid_mask[1:-1] & ~valid_mask[:-2] & ~valid_mask[2:]
    trace = {"type": "scatter", "mode": "lines", "name": name, "x": x, "y": y}
    if isolated_mask.any():  # A point between two gaps has no line segment, and needs a marker.
        trace |= {"mode": "lines+markers", "marker": {"size": np.where(isolated_mask, 4, 0), "line": {"width": 0}}}
    return trace | {"line": {"color": color, "width": 1.6} | style}


def add_markers(trace: Trace) -> Trace:
    """Return the line `trace` with a marker at each point, unless it has more than `MAX_MARKER_COUNT`."""
    return trace | {"mode": "lines+markers", "marker": {"size": 5}} if len(trace["x"]) <= MAX_MARKER_COUNT else trace


def create_area_trace(name: str, x: ArrayLike, lower: ArrayLike, upper: ArrayLike, color: str = BLUE) -> Trace:
    """Return a filled area between `lower` and `upper`, with a gap wherever `lower` is NaN."""
    x = np.asarray(x)
    lower, upper = np.asarray(lower, float), np.asarray(upper, float)
    if len(x) > 2 * LINE_BUCKET_COUNT:
        bucket_starts = np.arange(0, len(x), math.ceil(len(x) / LINE_BUCKET_COUNT))
        x = x[bucket_starts]
        lower, upper = np.fmin.reduceat(lower, bucket_starts), np.fmax.reduceat(upper, bucket_starts)
    # Each contiguous segment is one polygon: forward along `upper`, backward along `lower`, then a NaN separator.
    segments = np.flatnonzero(np.diff(np.pad(~np.isnan(lower), 1))).reshape(-1, 2)
    rows = [row for start, stop in segments for row in (*range(start, stop), *reversed(range(start, stop)), start)]
    y = [value for start, stop in segments for value in (*upper[start:stop], *lower[start:stop][::-1], math.nan)]
    style = {"mode": "lines", "line": {"width": 0}, "fill": "toself", "fillcolor": _to_translucent(color)}
    return {"type": "scatter", "name": name, "x": x[rows], "y": np.array(y), "hoverinfo": "skip", **style}


def create_scatter_trace(name: str, x: ArrayLike, y: ArrayLike, color: str | None = None, **marker: Any) -> Trace:
    """Return a scatter trace with Plotly's `marker` style. Many points are reduced to a sample and the extrema."""
    x, y = np.asarray(x), np.asarray(y, float)
    indices = np.flatnonzero(np.isfinite(y))
    if len(indices) > MAX_SCATTER_POINTS:
        extrema = indices[[y[indices].argmin(), y[indices].argmax()]]
        indices = np.union1d(np.random.default_rng(0).choice(indices, MAX_SCATTER_POINTS, replace=False), extrema)
    marker = {"color": color, "size": 5} | marker
    return {"type": "scatter", "mode": "markers", "name": name, "x": x[indices], "y": y[indices], "marker": marker}


def create_bar_trace(name: str, x: ArrayLike, y: ArrayLike, color: str | None = None, **attributes: Any) -> Trace:
    """Return a bar trace with further Plotly `attributes`."""
    trace = {"type": "bar", "name": name, "x": np.asarray(x), "y": np.asarray(y), "marker": {"color": color}}
    return trace | attributes


def create_shaded_region(color: str | None, label: str = "", **bounds: Any) -> dict[str, Any]:
    """Return a layout shape that spans the plot vertically from `x0` to `x1`, or horizontally from `y0` to `y1`."""
    full_extent = {"yref": "paper", "y0": 0, "y1": 1} if "x0" in bounds else {"xref": "paper", "x0": 0, "x1": 1}
    style = {"type": "rect", "layer": "below", "line": {"width": 0}, "fillcolor": _to_translucent(color or "#ffffff")}
    return style | full_extent | bounds | {"label": {"text": label, "textposition": "top center", "yanchor": "bottom"}}


def create_row_figure(traces: Sequence[Trace], labels: Sequence[str], x_axis: Axis) -> Figure:
    """Return a figure with rows y = 0, 1, ... from the top. Labels are above their rows, to fit narrow screens."""
    position = {"x": 0, "xref": "paper", "xanchor": "left", "yanchor": "bottom", "yshift": 5, "showarrow": False}
    annotations = [{"text": label, "y": row, **position} for row, label in enumerate(labels)]
    y_axis = {"visible": False, "range": [len(labels) - 0.5, -0.9]}
    return create_figure(
        traces, x_axis, y_axis, annotations=annotations, height=100 + 34 * len(labels), showlegend=False
    )


def _to_translucent(color: str) -> str:
    return "rgba({},{},{},0.18)".format(*bytes.fromhex(color[1:]))


def _style_axis(axis: Axis) -> dict[str, Any]:
    overrides = {"title": axis} if isinstance(axis, str) else axis
    defaults = {
        "automargin": True,
        "gridcolor": GRID_COLOR,
        "zerolinecolor": GREY,
        "linecolor": GREY,
        "exponentformat": "none",
        "separatethousands": True,
    }
    return defaults | overrides | {"title": {"text": overrides.get("title", ""), "standoff": 8}}


def _find_bucket_extrema(values: np.ndarray, arg_extremum: Callable[..., Any], fill_value: float) -> np.ndarray:
    bucket_size = math.ceil(len(values) / LINE_BUCKET_COUNT)
    filled = np.where(np.isnan(values), fill_value, values)
    padded = np.pad(filled, (0, -len(values) % bucket_size), constant_values=fill_value)
    return np.arange(0, len(values), bucket_size) + arg_extremum(padded.reshape(-1, bucket_size), axis=1)


def _to_serializable(value: Any) -> Any:
    """Convert `value` to JSON types. Strings are escaped, since Plotly interprets tags and entities in labels."""
    if isinstance(value, dict | frozendict):
        return {key: _to_serializable(item) for key, item in value.items() if item is not None}
    if isinstance(value, np.ndarray | np.generic):
        return value.astype(str).tolist() if value.dtype.kind == "M" else _to_serializable(value.tolist())
    if isinstance(value, list | tuple):
        return [_to_serializable(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else None
    return escape(value, quote=False) if isinstance(value, str) else value
