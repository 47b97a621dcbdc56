"""Terminal output. Messages name flags, and no text from the user's file acts as markup or as an escape sequence."""

import re
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence
from typing import Any

lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from swarmcast.errors import render_flags, render_flags_in_json
lazy from swarmcast.storage.text_formats import format_json

CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
MAX_TEXT_WIDTH = 110  # Longer lines are hard to read.
PIPE_WIDTH = 10_000


def escape_control_characters(text: str) -> str:
    """Replace the control and bidirectional characters in `text` by their Python escape sequences."""
    return CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def print_lines(lines: Iterable[str]) -> None:
    """Print `lines` to standard output, wrapped if that is a terminal."""
    width = min(shutil.get_terminal_size().columns, MAX_TEXT_WIDTH)
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    for line in map(escape_control_characters, lines):
        print(wrapper.fill(line) if sys.stdout.isatty() else line)


def print_messages(messages: Iterable[str]) -> None:
    """Print `messages` like `print_lines`, with their keywords rendered as flags."""
    print_lines(map(render_flags, messages))


def print_to_stderr(messages: Iterable[str]) -> None:
    """Print `messages` to standard error, with their keywords rendered as flags."""
    for message in messages:
        print(escape_control_characters(render_flags(message)), file=sys.stderr)


def print_json(document: Any) -> None:
    """Print `document` as JSON, with the keywords in its messages rendered as flags."""
    print(format_json(render_flags_in_json(document)), end="")


def print_table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    left_aligned_columns: Collection[int] = (0,),
    message_columns: Collection[int] = (),
) -> None:
    """Print a table without truncating any cell.

    Columns are right-aligned unless their index is in `left_aligned_columns`. Keywords are rendered as flags only in
    `message_columns`, because other cells may hold the user's text.
    """
    table = Table(box=None, pad_edge=False, header_style="")
    for index, title in enumerate(header):
        is_left_aligned = index in left_aligned_columns
        title_text = Text(escape_control_characters(title))
        table.add_column(title_text, justify="left" if is_left_aligned else "right", overflow="fold")
    for row in rows:
        cells = [render_flags(str(cell)) if index in message_columns else str(cell) for index, cell in enumerate(row)]
        table.add_row(*(Text(escape_control_characters(cell)) for cell in cells))
    console = Console(width=None if sys.stdout.isatty() else PIPE_WIDTH)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))
