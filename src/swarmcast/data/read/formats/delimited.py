"""Parsing of delimited text, with detection of its encoding and delimiter."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from swarmcast.data.options import DELIMITER_NAMES, MAX_ROWS, ReadOptions
from swarmcast.data.read.formats.header import SAMPLE_ROWS, TableHeader, classify_cell, find_header
from swarmcast.data.read.formats.json_document import is_json, read_json
from swarmcast.data.read.formats.sections import combine_sections
from swarmcast.data.read.formats.stacked import is_possibly_stacked, read_sections
from swarmcast.data.read.table import TEXT_DTYPE, Table, check_size
from swarmcast.errors import InputError

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
SAMPLE_BYTES = 300_000  # searched for the header; more allow a longer preamble but slow every file
_SPACES_BETWEEN_CELLS = re.compile(r'("[^"\n]*")|(?<=\S)[ \t]+(?=\S)')
_QUOTED_CELL = re.compile(r'("[^"\r\n]*")')
_TAB_BEFORE_TIME = re.compile(r"(?<=\d)\t(?=\d\d?:\d\d)")

type RaggedRows = dict[int, list[str]]  # by position, the rows whose number of cells differs from the table's


def read_delimited(content: bytes, label: str, options: ReadOptions) -> Table:
    """Return the table in the text file `content`, which may also be JSON. `label` names the file in messages."""
    data, encoding = _convert_to_utf8(content, label, options.encoding)
    if is_json(data) and not options.delimiter:
        return read_json(data, label, options)
    with _translate_csv_errors(label):
        if options.delimiter:
            delimiter = DELIMITER_NAMES.get(options.delimiter, options.delimiter)
        else:
            delimiter = _detect_delimiter(_decode_first_lines(data))
        metadata = {"format": "text", "encoding": encoding, "delimiter": delimiter}
        if delimiter == " ":
            data = _replace_spaces_with_tabs(data.decode()).encode()
            delimiter = "\t"
        read_table = partial(_read_table, delimiter=delimiter, label=label, metadata=metadata)
        try:
            table = read_table(data)
        except InputError:  # a later table may have more columns than the first
            if not (sections := read_sections(data, delimiter, label, read_table)):
                raise
        else:
            if not (is_possibly_stacked(table) and (sections := read_sections(data, delimiter, label, read_table))):
                return table
    return combine_sections(sections, options, label)


def read_stacked_rows(
    rows: list[list[Any]], label: str, options: ReadOptions, metadata: dict[str, str]
) -> Table | None:
    """Return the table in the `rows` of a sheet that has several headers, or None if it has one."""
    stream = io.StringIO()
    csv.writer(stream).writerows([" ".join(str(cell).splitlines()) for cell in row] for row in rows)
    read_table = partial(_read_table, delimiter=",", label=label, metadata=metadata)
    if not (sections := read_sections(stream.getvalue().encode(), ",", label, read_table)):
        return None
    return replace(combine_sections(sections, replace(options, sheet=None), label), row_noun="row")


@contextmanager
def _translate_csv_errors(label: str) -> Iterator[None]:
    try:
        yield
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(f"{label} cannot be split into cells ({error}). Look for an unclosed quote.") from None


def _read_table(data: bytes, delimiter: str, label: str, metadata: dict[str, str]) -> Table:
    with _translate_csv_errors(label):
        sample = _decode_first_lines(data)
        rows, row_offsets = _split_sample(sample, delimiter)
        check_size(label, 0, max(map(len, rows), default=0))
        if len(data) > 8 * MAX_ROWS:  # only a file this large is worth counting before it is parsed
            check_size(label, data.count(b"\n") - len(rows), 0)
        if (header := find_header(rows)) is None:
            raise InputError(f"{label} has no rows of numbers. It needs a header, and one row for each timestamp.")
        body_offset = len(sample[: row_offsets[header.first_data_row]].encode())
        cells, diagnostics = _read_body(data, offset=body_offset, delimiter=delimiter, header=header, label=label)
    table = header.build_table(
        cells,
        has_content=lambda column: cells[column].astype(TEXT_DTYPE).str.contains("[^ ,;]").any(),
        label=label,
        row_noun="line",
        file_metadata=metadata,
    )
    return replace(table, diagnostics=diagnostics)


def _convert_to_utf8(content: bytes, label: str, configured_encoding: str | None) -> tuple[bytes, str]:
    """Return `content` as UTF-8 without a byte order mark, and the name of its original encoding."""
    is_ascii = content.isascii() and b"\0" not in content[:4]
    # ASCII has nothing to examine. In other text the first accented letter may come late, and loggers add padding.
    sample = b"" if is_ascii else content.rstrip(b"\0\x1a")
    name = (
        configured_encoding
        or chardet.detect(sample, include_encodings=ENCODINGS, max_bytes=len(sample) + 1)["encoding"]
    )
    if name is None:
        raise InputError(f"{label} is not text, Excel, Parquet or MATLAB. Export it as CSV, or set `encoding`.")
    encoding = codecs.lookup(name).name
    try:
        data = content if is_ascii and encoding == "utf-8" else content.decode(encoding).encode()
    except UnicodeError as error:
        line_number = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"Line {line_number} of {label} is not {encoding} text. Set `encoding`.") from None
    return data.removeprefix(codecs.BOM_UTF8), encoding.removesuffix("-sig").replace("-", "_")


def _decode_first_lines(data: bytes) -> str:
    """Return the first complete lines of `data`, up to `SAMPLE_ROWS` and `SAMPLE_BYTES`."""
    lines = data[:SAMPLE_BYTES].splitlines(keepends=True)
    complete_lines = lines[:-1] if len(data) > SAMPLE_BYTES and len(lines) > 1 else lines
    return b"".join(complete_lines[:SAMPLE_ROWS]).decode(errors="ignore")


def _split_sample(sample: str, delimiter: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows of `sample`, and the character offset at which each starts."""
    stream = io.StringIO(sample, newline="")
    rows = []
    offsets = [0]
    for row in csv.reader(iter(stream.readline, ""), delimiter=delimiter, skipinitialspace=True):
        rows.append(row)
        offsets.append(stream.tell())
    return rows, offsets


def _detect_delimiter(sample: str) -> str:
    """Return the delimiter that splits most rows, and into the most parsable cells. One column gives a tab."""
    scores = {delimiter: score for delimiter in "\t;|, " if (score := _score_delimiter(sample, delimiter)) is not None}
    if len(scores) > 1:
        scores.pop(" ", None)
    return max(scores, key=scores.__getitem__, default="\t")


def _score_delimiter(sample: str, delimiter: str) -> float | None:
    """Return the fraction of non-text cells that `delimiter` gives, less penalties, or None if it does not split."""
    if delimiter != " ":
        segments = enumerate(_QUOTED_CELL.split(sample))  # odd segments are quoted
        sample = "".join(segment.replace(delimiter, "") if index % 2 else segment for index, segment in segments)
    rows = [row for row in _split_sample(sample, delimiter)[0] if any(row)]
    if not rows:
        return None
    uncommented_rows = [row for row in rows if not row[0].startswith("#")] or rows
    body_rows = uncommented_rows[len(uncommented_rows) // 2 :][:40]
    split_rows = [row for row in body_rows if len(row) > 1]
    # Decimal commas in a single column split every row but the header.
    is_single_column = (
        len(rows[0]) == 1
        and all(len(row) <= 2 for row in split_rows)
        and not any(len(row) > 1 and classify_cell(row[0]) == "text" for row in rows[:50])
    )
    if 2 * len(split_rows) < len(body_rows) or (is_single_column and delimiter in ", "):
        return None
    type_counts = Counter(classify_cell(cell) for row in split_rows for cell in row[:50])
    score = 1 - type_counts["text"] / type_counts.total()
    first_split_row = next(row for row in rows if len(row) > 1)
    if first_split_row is not rows[0] and classify_cell(first_split_row[0]) == "date":
        score -= 0.5  # it splits the data, but not the header
    return score - 0.25 if delimiter == "," else score  # a comma may be a decimal separator


def _replace_spaces_with_tabs(text: str) -> str:
    """Convert space-aligned columns to tab-delimited ones. A date and time under one header stay one cell."""
    text = _SPACES_BETWEEN_CELLS.sub(lambda match: match[1] or "\t", text)
    joined_text = _TAB_BEFORE_TIME.sub(" ", text)
    header = find_header(_split_sample(_decode_first_lines(joined_text.encode()), "\t")[0])
    return joined_text if header and len(header.names) <= header.column_count else text


def _read_body(
    data: bytes, *, offset: int, delimiter: str, header: TableHeader, label: str
) -> tuple[pd.DataFrame, Counter[str]]:
    """Return the cells from the byte `offset` on, indexed by line number, and counts of the incomplete rows."""
    cells, ragged_rows = _parse_rows(data, offset, delimiter, header.column_count)
    first_line = len(data[:offset].splitlines()) + 1
    width = max(header.column_count, len(header.names))
    diagnostics: Counter[str] = Counter()
    last_index = len(cells) + len(ragged_rows) - 1
    if not data.endswith((b"\n", b"\r")) and _is_truncated(cells, ragged_rows.get(last_index), header.column_count):
        diagnostics["cut_rows"] = 1
        if ragged_rows.pop(last_index, None) is None:
            cells = cells.iloc[:-1]
    if ragged_rows:
        cells.index = np.setdiff1d(np.arange(len(cells) + len(ragged_rows)), list(ragged_rows), assume_unique=True)
        for index, row in ragged_rows.items():
            if any(cell.strip(" ,;") for cell in row[width:]) and classify_cell(row[0]) != "text":
                raise _make_extra_cells_error(f"Line {first_line + index} of {label}", delimiter)
            diagnostics["short_rows"] += len(row) < header.column_count and classify_cell(row[0]) in ("date", "number")
        padded = [[cell or None for cell in row[:width]] + [None] * (width - len(row)) for row in ragged_rows.values()]
        cells = pd.concat([cells, pd.DataFrame(padded, list(ragged_rows), dtype=TEXT_DTYPE)]).sort_index()
    cells.index += first_line
    cells = cells.reindex(columns=range(width))
    if header.names and any(cells[column].str.contains(r"\d").any() for column in range(len(header.names), width)):
        raise _make_extra_cells_error(f"The data in {label}, from line {first_line},", delimiter)
    return cells, diagnostics


def _parse_rows(data: bytes, offset: int, delimiter: str, column_count: int) -> tuple[pd.DataFrame, RaggedRows]:
    """Return the rows that have `column_count` cells as columns of text, and the other rows."""
    ragged_rows: RaggedRows = {}

    def store_ragged_row(row: arrow_csv.InvalidRow) -> str:
        ragged_rows[row.number - 1] = next(csv.reader([row.text], delimiter=delimiter), [""])
        return "skip"

    has_quotes = data.find(b'"', offset) >= 0
    if has_quotes:
        data = data[offset:].replace(f'{delimiter} "'.encode(), f'{delimiter}"'.encode())
        offset = 0
    names = [str(column) for column in range(column_count)]
    convert_options = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.large_string()),
        null_values=[""],
        strings_can_be_null=True,
        check_utf8=False,
    )

    def parse_csv(handler: Callable[[arrow_csv.InvalidRow], str] | None) -> pa.Table:
        read_options = arrow_csv.ReadOptions(column_names=names, use_threads=handler is None, block_size=1 << 22)
        parse_options = arrow_csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=has_quotes, ignore_empty_lines=False, invalid_row_handler=handler
        )
        stream = pa.BufferReader(pa.py_buffer(data)[offset:])
        return arrow_csv.read_csv(stream, read_options, parse_options, convert_options)

    try:
        table = parse_csv(None)
    except pa.ArrowInvalid:  # Arrow numbers ragged rows only when it runs on one thread
        table = parse_csv(store_ragged_row)
    cells = table.to_pandas(use_threads=False, types_mapper=lambda _: TEXT_DTYPE).set_axis(range(column_count), axis=1)
    if has_quotes and data.count(b"\n") > len(cells) + len(ragged_rows):
        _check_unclosed_quotes(cells, ragged_rows, delimiter)
    return cells, ragged_rows


def _check_unclosed_quotes(cells: pd.DataFrame, ragged_rows: RaggedRows, delimiter: str) -> None:
    """Raise `csv.Error` if a cell contains data rows: an unclosed quote joins all rows up to the next quote."""
    multiline_cells = [cell for _, column in cells.items() for cell in column[column.str.contains("\n", regex=False)]]
    for cell in multiline_cells + [cell for row in ragged_rows.values() for cell in row]:
        for line in cell.splitlines()[1:]:
            if delimiter in line and classify_cell(line.split(delimiter)[0]) in ("date", "number"):
                raise csv.Error(f"a quoted cell extends into the row {line[:40]!r}")


def _is_truncated(cells: pd.DataFrame, ragged_row: list[str] | None, column_count: int) -> bool:
    """Return whether a last line without a line break lacks cells, or the last digits of its last number."""
    if ragged_row is not None:
        return len(ragged_row) < column_count and classify_cell(ragged_row[0]) != "text"
    texts = cells.iloc[-31:, -1].fillna("").tolist()
    decimals = [len(match[1]) if (match := re.search(r"[.,](\d+)$", text)) else 0 for text in texts]
    if len(texts) <= 10 or texts[-1] == "" or len(set(decimals[:-1])) > 1 or decimals[-1] >= decimals[0]:
        return False
    if not texts[-1][-1].isdigit():
        return texts[-1].endswith((".", ",")) or texts[-1] == "-"
    digits = pd.to_numeric(pd.Series([re.sub(r"[^-\d]", "", text) for text in texts]), errors="coerce").to_numpy(float)
    return not _is_last_value_plausible(digits / 10.0 ** np.array(decimals), is_integer=not decimals[-1])


def _is_last_value_plausible(values: np.ndarray, is_integer: bool) -> bool:
    """Return whether the last of `values` is near the previous one, and nearer than it would be with more digits."""
    previous, last = values[-2:]
    extended_values = (last + np.sign(last) / 2) * 10.0 ** np.arange(1, 7) if is_integer else np.array([np.inf])
    max_change = np.abs(np.diff(values[:-1])).max()
    return bool(abs(last - previous) <= min(2 * max_change, np.abs(extended_values - previous).min()))


def _make_extra_cells_error(location: str, delimiter: str) -> InputError:
    return InputError(
        f"{location} has more cells than the header has names. Name every column, and quote any value that holds "
        f"{delimiter!r}, such as a decimal comma."
    )
