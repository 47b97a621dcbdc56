"""Detection of the header and the first data row, among titles, site details and rows of units."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import pandas as pd

from swarmcast.data.read.formats.preamble import EPW_COLUMNS, is_epw, parse_epw_preamble, parse_preamble
from swarmcast.data.read.numbers import MISSING_WORDS, NUMBER_PATTERN
from swarmcast.data.read.table import Table, make_column_names, set_column_names
from swarmcast.data.read.timestamps.components import find_time_components
from swarmcast.data.read.timestamps.parsing import DATE_PATTERN, TIME_COLUMN_NAME, is_time_of_day

SAMPLE_ROWS = 400  # searched for the header; more allow a longer preamble but slow every file
TOTAL_LABEL = re.compile(
    r"((grand|sub|annual|monthly)[- ]?)?(totals?|sum|summe|gesamt|totale|totaal|average|avg|mean|mittel(wert)?"
    r"|m(ax|in)(imum)?|[合总小]计|平均值?|最[大小]值?)[:.：]?",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-%°º℃#]|[kMG]?(W|Wh|VA|[vV][aA][rR]h?|V|A|J|Hz)|[°º] ?[CFK]|[CFK]|deg\w* ?[CF]?|[hk]?Pa|m?bar"
    r"|[kcm]?m|m[VA]|[\w€$°]{1,4}/[\w²³^]{1,4}|mph|kn|rpm|Avg|Smp|Tot|Min|Max|Std|WVc|RN",
    re.IGNORECASE,
)
_END_LABEL_STATEMENT = re.compile(r"time ?stamps? .*\bend of", re.IGNORECASE)
_HOUR_NUMBERS = ",".join(map(str, range(1, 24)))


@dataclass(frozen=True, kw_only=True)
class TableHeader:
    """The column names of a file, and the zero-based positions of its header and data."""

    names: list[str]  # empty without a header
    header_row: int | None
    first_data_row: int
    column_count: int  # the most frequent number of cells in a data row
    metadata: dict[str, Any]  # what the rows above the data state about the timestamps
    full_names: list[str] = field(default_factory=list)  # if other header rows complete the names

    def build_table(
        self,
        cells: pd.DataFrame,
        *,
        has_content: Callable[[int], bool],
        label: str,
        row_noun: str,
        file_metadata: dict[str, Any],
    ) -> Table:
        """Return the data `cells` under their names, without the columns that have neither a name nor content."""
        names = [name.strip(",;") if row_noun == "line" else name for name in self.names] or [""] * cells.shape[1]
        columns = [
            column for column, name in enumerate(self.full_names or names) if name.strip(" ,;") or has_content(column)
        ]
        cells = cells[columns]
        names = [names[column] for column in columns]
        full_names = {}
        if self.full_names:
            unique_full_names = make_column_names(cells, [self.full_names[column] for column in columns])
            full_names = dict(zip(unique_full_names, make_column_names(cells, names), strict=True))
        line_numbers = {
            "header_line": None if self.header_row is None else self.header_row + 1,
            "first_data_line": self.first_data_row + 1,
        }
        return Table(
            cells=set_column_names(cells, names),
            label=label,
            row_noun=row_noun,
            metadata=file_metadata | line_numbers | self.metadata,
            full_names=full_names,
        )


def classify_cell(cell: str) -> str:
    """Return the type of `cell`: "blank", "date", "number" or "text"."""
    cell = cell.strip()
    if cell.lower() in MISSING_WORDS:
        return "blank"
    if DATE_PATTERN.match(cell):
        return "date"
    return "number" if NUMBER_PATTERN.fullmatch(cell) else "text"


def find_header(rows: list[list[str]]) -> TableHeader | None:
    """Return the header among the first `rows` of a file, or None if they hold no dates or numbers."""
    if is_epw(rows):
        column_count = len(rows[8])
        names = [*EPW_COLUMNS.split(), *[""] * column_count][:column_count]
        return TableHeader(
            names=names, header_row=None, first_data_row=8, column_count=column_count, metadata=parse_epw_preamble(rows)
        )
    cell_types = [[classify_cell(cell) for cell in row] for row in rows]
    body_rows = [index for index, types in enumerate(cell_types) if "date" in types or "number" in types]
    body_rows = body_rows[len(body_rows) // 3 :]  # the first third may be preamble
    if not body_rows:
        return None
    column_count = Counter(len(rows[index]) for index in reversed(body_rows)).most_common(1)[0][0]
    type_counts = [
        Counter(cell_types[index][column] for index in body_rows if column < len(cell_types[index]))
        for column in range(column_count)
    ]
    column_types = [_find_column_type(counts) for counts in type_counts]
    nonblank_rows = [index for index, types in enumerate(cell_types) if set(types) - {"blank"}]
    is_data = [_is_data_row(cell_types[row], column_types) and not _is_hour_header(rows[row]) for row in nonblank_rows]
    if "date" in column_types:
        column = column_types.index("date")
        if type_counts[column]["blank"] > type_counts[column]["date"]:  # a date is only in the first row of its day
            for index, row in enumerate(nonblank_rows[1:], 1):
                is_data[index] |= is_data[index - 1] and cell_types[row][column : column + 1] == ["blank"]

    start = next((row for index, row in enumerate(nonblank_rows) if _is_data_start(is_data, index)), body_rows[0])
    min_label_count = max(column_types.count("number"), 1) / 2
    candidates = [row for row in range(start) if len(_get_value_labels(rows[row], column_types)) >= min_label_count]
    header_row = max(candidates, key=lambda row: (*_score_header(rows[row], column_types), row), default=None)
    if header_row is not None and "date" in column_types:
        # A malformed row does not turn the data rows before it into titles.
        data_rows = (row for row, flag in zip(nonblank_rows, is_data, strict=True) if flag and row > header_row)
        start = next(data_rows, start)
    elif header_row in nonblank_rows:
        # Rows of nothing but missing values still count as steps.
        start = max(row for row in nonblank_rows if row < start or row == header_row) + 1
    # The date above the first times of day belongs to the data.
    for row in range(0 if header_row is None else header_row + 1, min(start, len(rows) - 1)):
        if row in nonblank_rows[:-1] and set(cell_types[row]) <= {"date", "blank"}:
            column = cell_types[row].index("date")
            next_cells = rows[nonblank_rows[nonblank_rows.index(row) + 1]]
            if is_time_of_day("".join(next_cells[column : column + 1])):
                start = min(start, row)

    preamble = rows[:start]
    is_end_labeled = any(_END_LABEL_STATEMENT.search(" ".join(cells)) for cells in preamble)
    return TableHeader(
        names=[] if header_row is None else rows[header_row],
        header_row=header_row,
        first_data_row=start,
        column_count=column_count,
        metadata={"end_stamps": is_end_labeled} | parse_preamble(preamble, header_row),
        full_names=[] if header_row is None else _build_full_names(preamble, header_row, column_types),
    )


def _find_column_type(type_counts: Counter[str]) -> str:
    """Return the most frequent cell type other than "blank", or "blank" if there is no other."""
    return max(type_counts, key=lambda name: 0 if name == "blank" else type_counts[name], default="blank")


def _is_hour_header(cells: list[str]) -> bool:
    """Return whether `cells` are a header such as date, 1, 2, ... 24, which is mostly numbers."""
    if len(cells) < 25 or classify_cell(cells[0]) != "text":
        return False
    return _HOUR_NUMBERS in ",".join(cell.strip().removesuffix(".0").lstrip("0") for cell in cells)


def _build_full_names(rows: list[list[str]], header_row: int, column_types: list[str]) -> list[str]:
    """Complete the names that are blank, repeated, or only heights or units from the adjacent `rows`.

    Return an empty list if no other row improves the names.
    """
    width = len(rows[header_row])
    value_columns = [column for column in range(min(width, len(column_types))) if column_types[column] != "date"]
    grid = [[cell.strip() for cell in (row + [""] * width)[:width]] for row in rows]
    names = grid[header_row]
    rows_above = takewhile(lambda row: any(grid[row]), range(header_row - 1, max(header_row - 7, -1), -1))
    rows_below = [
        row for row in range(header_row + 1, len(rows)) if any(grid[row]) and not TOTAL_LABEL.fullmatch(grid[row][0])
    ]
    candidate_rows = rows_below + [row for row in rows_above if not _is_preamble_row(grid[row])]
    if not candidate_rows or not value_columns:
        return []
    components = find_time_components(names)
    time_columns = [names.index(name) for name in components.values()] if len(components) > 2 else []
    used_columns = [
        column
        for column in range(width)
        if column not in time_columns
        and (column_types[column:][:1] not in ([], ["blank"]) or any(cells[column] for cells in grid[header_row:]))
    ]

    def get_name_parts(header_rows: list[int], column: int) -> list[str]:
        name_parts = []
        for row in sorted(header_rows):
            # A merged cell leaves blanks to its right, above the cells that it spans.
            is_spanned = column in value_columns and any(grid[other][column] for other in header_rows if other > row)
            cells = grid[row][value_columns[0] : column + 1] if is_spanned else [grid[row][column]]
            name_parts.append(next(filter(None, reversed(cells)), ""))
        return list(filter(None, dict.fromkeys(name_parts)))

    def find_ambiguous_columns(header_rows: list[int]) -> list[int]:
        name_parts = [tuple(get_name_parts(header_rows, column)) for column in range(width)]
        counts = Counter(name_parts)
        return [
            column
            for column in used_columns
            if counts[name_parts[column]] > 1 or all(map(_is_number_or_unit, name_parts[column]))
        ]

    def score_rows(header_rows: list[int]) -> tuple[int, int]:
        distinct_count = len({tuple(get_name_parts(header_rows, column)) for column in range(width)})
        return -len(find_ambiguous_columns(header_rows)), distinct_count

    selected_rows = [header_row]
    renamed_columns = set(find_ambiguous_columns(selected_rows))
    # One number among many names is a name.
    if len(renamed_columns) > 1 or len(value_columns) < 3 or not all(names[column] for column in renamed_columns):
        for row in candidate_rows:
            if score_rows([*selected_rows, row]) > score_rows(selected_rows):
                selected_rows.append(row)
    if len(selected_rows) == 1:
        return []
    top_row = min(selected_rows)
    if top_row < header_row and all(grid[top_row][column] for column in value_columns):  # a full block of header rows
        selected_rows = list({*selected_rows, *range(top_row, header_row)})
        renamed_columns |= set(value_columns) & set(used_columns)
    renamed_columns |= {column - 1 for column in renamed_columns if not names[column] and column - 1 in value_columns}
    return [
        " ".join(get_name_parts(selected_rows, column)) if column in renamed_columns else names[column]
        for column in range(width)
    ]


def _is_preamble_row(cells: list[str]) -> bool:
    """Return whether `cells` are a title, or a key and value such as "Site, North"."""
    if not cells[0] or any(cells[2:]):
        return False
    return not TIME_COLUMN_NAME.search(cells[0]) or classify_cell("".join(cells[1:2])) != "text"


def _is_number_or_unit(cell: str) -> bool:
    return bool(NUMBER_PATTERN.fullmatch(cell) or (len(cell) > 1 and _UNIT.fullmatch(cell)))


def _is_data_row(cell_types: list[str], column_types: list[str]) -> bool:
    if "date" in column_types:
        return cell_types[column_types.index("date") :][:1] == ["date"]
    value_types = [actual for actual, expected in zip(cell_types, column_types, strict=False) if expected == "number"]
    return 2 * len(cell_types) > len(column_types) and value_types.count("number") > value_types.count("text")


def _is_data_start(is_data: list[bool], index: int) -> bool:
    """Return whether the non-blank row `index` starts the data.

    A date or number in the preamble is followed by a header. A first data row is followed by three more data rows, or
    by one if it is the file's second row.
    """
    is_second_row = index == 1 and is_data[index + 1 : index + 2] == [True]
    return is_data[index] and (all(is_data[index : index + 4]) or is_second_row)


def _get_value_labels(cells: list[str], column_types: list[str]) -> list[str]:
    """Return the non-blank `cells` above the numeric columns or, if there are none, above the date columns."""
    value_type = "number" if "number" in column_types else "date"
    labels = (cell.strip() for cell, column_type in zip(cells, column_types, strict=False) if column_type == value_type)
    return list(filter(None, labels))


def _score_header(cells: list[str], column_types: list[str]) -> tuple[bool, bool, bool, int]:
    """Return a sort key that is greatest for the most plausible header row."""
    fits_width = not any(cell.strip(" ,;") for cell in cells[len(column_types) :])
    if "date" in column_types:
        typed_cells = zip(cells, column_types, strict=False)
        has_time_name = any(TIME_COLUMN_NAME.search(cell) for cell, column_type in typed_cells if column_type == "date")
    else:
        has_time_name = len(find_time_components(cell.strip() for cell in cells)) > 2
    labels = _get_value_labels(cells, column_types)
    unit_count = sum(bool(_UNIT.fullmatch(label)) for label in labels)
    return fits_width, has_time_name, 2 * unit_count <= len(labels), len({cell.strip() for cell in cells} - {""})
