"""Rendering of a comparison's tables as LaTeX."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from unicodedata import east_asian_width

from swarmcast.errors import render_flags
from swarmcast.report.page import Table

MAX_TABLE_ROWS = 36  # More could overflow a page.
ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
        **{"<": "$<$", ">": "$>$", "±": r"$\pm$", "−": "$-$", "[": "{[}", "]": "{]}"},
        **dict.fromkeys(map(chr, range(32)), " "),
    }
)


def render_tables(tables: Sequence[Table]) -> str:
    """Return `tables` as LaTeX floats, preceded by a comment that names the required packages."""
    floats = [_render_table(page) for table in tables for page in _split_table(table)]
    comments = [r"% Needs \usepackage{booktabs,graphicx}"]
    if any(east_asian_width(character) == "W" for source in floats for character in source):
        comments.append("% and, for its Chinese names, ctex and XeLaTeX")
    return "\n".join([*comments, *floats])


def _split_table(table: Table) -> Iterator[Table]:
    """Split a long table where its first column changes, because a float cannot span pages."""
    row_count = len(table.rows)
    group_starts = [index for index in range(1, row_count) if table.rows[index][0] != table.rows[index - 1][0]]
    page_starts = [0]
    for group_start, group_stop in pairwise([*group_starts, row_count]):
        if group_stop - page_starts[-1] > MAX_TABLE_ROWS:
            page_starts.append(group_start)
    for start, stop in pairwise([*page_starts, row_count]):
        highlight = None
        if table.highlighted_row is not None and start <= table.highlighted_row < stop:
            highlight = table.highlighted_row - start
        yield Table(table.header, table.rows[start:stop], "Continued." if start else table.caption, highlight)


def _render_table(table: Table) -> str:
    caption = render_flags(table.caption).translate(ESCAPES).replace("--", "-{}-")
    if table.highlighted_row is not None:
        caption += " Bold marks the lowest mean validation error."
    lines = [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{caption}}}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{ll{'r' * (len(table.header) - 2)}}}",
        r"\toprule",
        _render_row(table.header),
        r"\midrule",
        *(_render_row(cells, is_bold=index == table.highlighted_row) for index, cells in enumerate(table.rows)),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _render_row(cells: Sequence, is_bold: bool = False) -> str:
    return " & ".join(_render_cell(str(cell), is_bold) for cell in cells) + r" \\"


def _render_cell(text: str, is_bold: bool) -> str:
    source = text.translate(ESCAPES)
    if source.startswith("-"):
        source = "$-$" + source[1:]
    return rf"\textbf{{{source}}}" if is_bold else source
