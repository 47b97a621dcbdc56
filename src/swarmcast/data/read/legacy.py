"""Emulation of reader version 1, for stored models that were fitted on its column names and timestamps."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain

from swarmcast.data.options import Layout
from swarmcast.data.read.table import Table


def emulate_version_1(table: Table, layout: Layout) -> Table:
    """Return `table` as reader version 1 gave it when `layout` was stored.

    That version ignored the time zone and interval label in a preamble, and could decode Windows-1252 text as GB 18030
    or the reverse.
    """
    metadata = {key: value for key, value in table.metadata.items() if key not in ("zone", "stamps")}
    stored_texts = chain(layout.time_columns, layout.sentinels, layout.categories, *layout.categories.values())
    stored_spellings = {}
    for text in stored_texts:
        if text.isascii():
            continue
        for wrong_encoding, true_encoding in (("gb18030", "cp1252"), ("cp1252", "gb18030")):
            with suppress(UnicodeError):
                stored_spellings[text.encode(wrong_encoding).decode(true_encoding)] = text
    cells = table.cells
    if stored_spellings:
        cells = cells.rename(columns=stored_spellings)
        for name in cells.columns.intersection(list(layout.categories)):
            cells[name] = cells[name].replace(stored_spellings)
    return replace(table, cells=cells, metadata=metadata)
