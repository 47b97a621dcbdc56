"""Splitting of delimited text in which each further header line starts another table."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcast.data.read.formats.header import TOTAL_LABEL, classify_cell
from swarmcast.data.read.formats.sections import Section, check_block_count
from swarmcast.data.read.table import Table, to_mask, to_text_chunks
from swarmcast.data.read.timestamps.parsing import TIME_COLUMN_NAME

_TIME_PATTERN = r"(?:\d{1,4}[-/.年]\d\d?[-/.月]\d{1,4}|\d\d?[- ][a-z]{3}[- ]\d\d|[a-z]{3,9} \d\d?,? \d{4}|\d\d?:\d\d)"


@dataclass(frozen=True)
class _Block:
    """Line indices: titles from `start`, the header and unit rows from `header`, and data from `body`."""

    start: int
    header: int
    body: int
    names: tuple[str, ...]


def is_possibly_stacked(table: Table) -> bool:
    """Return False if a column of times proves, at little cost, that `table` has no header among its rows."""
    if not (len(table) and table.column_names):
        return False
    date_columns = (index for index, cell in enumerate(table.cells.iloc[0, :8]) if classify_cell(str(cell)) == "date")
    text = to_text_chunks(table.cells.iloc[:, next(date_columns, 0)]).cast(pa.large_string())
    if text.null_count:
        return True
    # The first byte of each cell is read from the buffers: string kernels cost a tenth of reading the file.
    for chunk in text.chunks if isinstance(text, pa.ChunkedArray) else [text]:
        _, offsets, content = chunk.buffers()
        starts = np.frombuffer(offsets, np.int64)[chunk.offset :][: len(chunk)]
        if content and len(chunk) and np.frombuffer(content, np.uint8).take(starts, mode="clip").max() > ord("9"):
            return True
    return False


def read_sections(data: bytes, delimiter: str, label: str, read_table: Callable[[bytes], Table]) -> list[Section]:
    """Return a section for each distinct header in `data`, or an empty list if there is only one header line."""
    lines = data.splitlines(keepends=True)
    blocks = _find_blocks(lines, delimiter)
    if len(blocks) < 2:
        return []
    groups: dict[tuple[str, ...], list[tuple[_Block, int]]] = {}
    for block, stop in zip(blocks, [*(block.start for block in blocks[1:]), len(lines)], strict=True):
        groups.setdefault(block.names, []).append((block, stop))
    check_block_count(label, len(groups), len(blocks))
    sections: list[Section] = []
    for number, group in enumerate(groups.values(), 1):
        first_block = group[0][0]
        header_indices = np.arange(first_block.header if sections else 0, first_block.body)
        indices = np.concatenate([header_indices, *(np.arange(block.body, stop) for block, stop in group)])
        table = read_table(b"".join(lines[index] for index in indices))
        line_indices = indices[table.cells.index - 1]
        skipped_lines = [line for block, _ in group[1:] for line in lines[block.start : block.body]]
        blank_count = sum(not any(_split_line(line, delimiter)) for line in skipped_lines)
        table_metadata = table.metadata | {
            "header_line": first_block.header + 1,
            "first_data_line": first_block.body + 1,
        }
        if sections:  # the preamble of the file applies to every table
            file_metadata = sections[0].table.metadata
            table_metadata = file_metadata | table_metadata | {"end_stamps": file_metadata["end_stamps"]}
        diagnostics = table.diagnostics + Counter(empty_rows=blank_count, untimed_rows=len(skipped_lines) - blank_count)
        table = replace(
            table, cells=table.cells.set_axis(line_indices + 1), metadata=table_metadata, diagnostics=diagnostics
        )
        block_indices = np.searchsorted([block.body for block, _ in group], line_indices, "right") - 1
        titles = _find_titles([block for block, _ in group], lines, delimiter)
        sections.append(Section(name=str(number), table=table, block_indices=block_indices, titles=titles))
    return sections


def _split_line(line: bytes, delimiter: str) -> list[str]:
    cells = [cell.strip() for cell in next(csv.reader([line.decode().rstrip("\r\n")], delimiter=delimiter), [])]
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _find_blocks(lines: list[bytes], delimiter: str) -> list[_Block]:
    text = pa.array(lines, pa.large_binary()).cast(pa.large_string())
    separator = f"\\x{ord(delimiter):02x}"

    def match_lines(pattern: str) -> np.ndarray:
        return to_mask(pc.match_substring_regex(text, pattern, ignore_case=True))

    if (pc.count_substring(text, '"').to_numpy() % 2).any():
        return []  # a cell spans lines, so lines are not rows
    is_data = match_lines(rf'^[ "]*(?:{_TIME_PATTERN}|\d{{8}}|(?:19|20)\d\d(?:-\d\d)?"?{separator})')
    has_number = match_lines(rf'(?:^|{separator})[ "]*-?[\d.,]+[ "]*(?:{separator}|\s*$)')
    is_data |= match_lines(rf'{separator}[ "]*{_TIME_PATTERN}') & has_number
    data_indices = np.flatnonzero(is_data)
    starts = np.append(0, data_indices[:-1] + 1)[: len(data_indices)]
    blocks: list[_Block] = []
    headers: set[tuple[str, ...]] = set()
    for start, body in np.column_stack([starts, data_indices])[starts < data_indices].tolist():
        width = len(_split_line(lines[body], delimiter))
        rows = {index: tuple(_split_line(lines[index], delimiter)) for index in range(max(start, body - 5), body)}
        # A logger's message is not a header: it is not separated from the data, and shares no name with the header.
        scores = {
            index: (
                names in headers,
                sum(classify_cell(name) == "text" for name in names),
                any(map(TIME_COLUMN_NAME.search, names)),
                -index,
            )
            for index, names in rows.items()
            if names in headers
            or (_is_header(names, width) and (index > start or not blocks or set(names) & set(blocks[-1].names)))
        }
        if scores:
            header = max(scores, key=scores.__getitem__)
            blocks.append(_Block(start, header, body, rows[header]))
            headers.add(rows[header])
    return blocks


def _is_header(names: tuple[str, ...], width: int) -> bool:
    type_counts = Counter(map(classify_cell, names))
    is_text = not type_counts["date"] and (
        type_counts["text"] > max(type_counts["number"], 1) or any(map(TIME_COLUMN_NAME.search, names))
    )
    return len(names) >= max(width, 2) and is_text and not TOTAL_LABEL.fullmatch(names[0])


def _find_titles(blocks: list[_Block], lines: list[bytes], delimiter: str) -> list[str]:
    """Return for each block the nearest line above its header that has no time and is not above every block."""
    candidates = [
        [" ".join(_split_line(line, delimiter)) for line in lines[max(block.start, block.header - 20) : block.header]]
        for block in blocks
    ]
    common_lines = {""}.union(set.intersection(*map(set, candidates)))
    return [
        next(
            (line for line in reversed(block_lines) if line not in common_lines and not re.search(_TIME_PATTERN, line)),
            "",
        )
        for block_lines in candidates
    ]
