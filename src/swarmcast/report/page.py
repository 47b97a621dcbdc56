"""The blocks of a report, and their rendering as one HTML file. Strings are rendered as text, never as markup."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from swarmcast.errors import render_flags

type Figure = dict[str, Any]  # Plotly's `data` and `layout`, from `charts.create_figure`.


@dataclass(frozen=True)
class Chart:
    """A figure with a title and a caption."""

    name: str  # Unique on the page. It is also the name of the saved SVG file.
    title: str
    figure: Figure
    caption: str = ""
    _: KW_ONLY
    wide: bool = True  # If false, the chart shares a row with the next one on a wide screen.


@dataclass(frozen=True)
class Table:
    """A table. Numbers are rounded for display, and None is rendered as a dash."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | float | None]]
    caption: str = ""
    highlighted_row: int | None = None  # The index of the row to emphasize.


@dataclass(frozen=True)
class Notice:
    """A highlighted problem and the recommended action."""

    finding: str
    recommendation: str


@dataclass(frozen=True)
class Code:
    """Preformatted text in a collapsible element."""

    title: str
    text: str
    collapsed: bool = False


type Block = str | Chart | Table | Notice | Code  # A string is a paragraph.


@dataclass(frozen=True)
class Section:
    """A titled sequence of blocks. An empty section is omitted from the page."""

    title: str
    blocks: Sequence[Block]


class Tile(NamedTuple):
    """A headline metric."""

    value: str
    label: str
    is_warning: bool = False


def format_number(value: float) -> str:
    """Format `value` with three or four significant digits, or as an integer from 1,000 upwards."""
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.4g}" if abs(value) >= 100 else f"{value:.3g}"


def render_page(title: str, summary: Sequence[str], sections: Sequence[Section], tiles: Sequence[Tile] = ()) -> str:
    """Render a self-contained HTML page, with the sentences of `summary` below the `tiles`."""
    sections = [section for section in sections if section.blocks]
    plotly_script = Markup((files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"))
    figures = {chart.name: chart.figure for chart in list_charts(sections)}
    return _load_template("page.html").render(
        title=title, summary=summary, sections=sections, tiles=tiles, figures=figures, plotly_script=plotly_script
    )


def render_fragment(blocks: Sequence[str | Table | Notice]) -> str:
    """Render `blocks` without scripts or style sheets, for embedding in another page such as a notebook."""
    return _load_template("fragment.html").render(blocks=blocks)


def list_charts(sections: Sequence[Section]) -> list[Chart]:
    """Return the charts in `sections`, in page order."""
    return [block for section in sections for block in section.blocks if isinstance(block, Chart)]


def _format_cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return "–"
    return f"{value:,}" if isinstance(value, int) else format_number(value)


def _render_options(value: Any) -> Any:
    """Render the options in plain text as flags. Markup, such as a script, is left unchanged."""
    return render_flags(value) if type(value) is str else value


@cache
def _load_template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("swarmcast.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_render_options,
    )
    environment.filters |= {"format_cell": _format_cell, "type_name": lambda block: type(block).__name__}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template(name)
