"""Extraction of tables from JSON and JSON Lines documents, by their structure."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from swarmcast.data.options import ReadOptions
from swarmcast.data.read.formats.preamble import parse_preamble
from swarmcast.data.read.formats.sections import Section, check_block_count, combine_sections
from swarmcast.data.read.identifiers import is_id_name
from swarmcast.data.read.table import Table, check_size, set_column_names
from swarmcast.data.read.timestamps.columns import find_time_columns
from swarmcast.data.read.timestamps.components import find_time_components
from swarmcast.data.read.timestamps.parsing import DATE_PATTERN, TIME_COLUMN_NAME
from swarmcast.errors import InputError

MAX_JSON_BYTES = 256 << 20  # parsed objects take about ten times the size of their text
MAX_CELLS = 100_000_000
SAMPLE_SIZE = 20  # items that decide the structure of an array
# A document under comment lines or a code fence is recognized too, and refused as invalid JSON.
_JSON_START = re.compile(
    rb'\s*+(?:(?://|/\*|#|```)[^\n]*+\s*+)*+(?:\{\s*["}]|\[\s*(?:[\[{\]]|(?:"[^"\n]*"|-?[\d.]+)\s*,))'
)
_WHITESPACE = re.compile(r"\s*")
_NUMERIC_TIME = re.compile(r"(19|20)\d\d[01]\d([0-3]\d(\d\d){0,3})?|[12]\d{9}(\d{3}){0,3}(\.\d+)?")
_UNIT_KEY = re.compile(r"(.*_)?units?|uom|unit_of_measure(ment)?", re.IGNORECASE)
_ZONE_KEY = re.compile(r"tz|time_?standard|time_?zone(_?(name|id))?", re.IGNORECASE)
_GENERIC_KEYS = ("data", "values", "value", "datapoints", "points")

type KeyPath = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Block:
    """One array of rows, or one set of parallel arrays."""

    path: KeyPath  # without array indices
    columns: dict[KeyPath, list[Any]]
    ancestors: tuple[dict[str, Any], ...]  # the enclosing objects, outermost first


@dataclass
class _Contents:
    """The tables and arrays found under one node."""

    blocks: list[_Block] = field(default_factory=list)
    arrays: dict[KeyPath, list[Any]] = field(default_factory=dict)  # of scalars, not yet assigned to a block


def is_json(data: bytes) -> bool:
    """Return whether the UTF-8 text `data` starts like a JSON object or array."""
    return bool(_JSON_START.match(data))


def read_json(data: bytes, label: str, options: ReadOptions) -> Table:
    """Return the table in the UTF-8 text `data`. Its metadata have the keys "metadata", "units" and "zone"."""
    description = f"the JSON in {label}"
    if len(data) > MAX_JSON_BYTES:
        raise InputError(f"{label} is over the limit of {MAX_JSON_BYTES >> 20} MB for JSON. Split it, or use CSV.")
    try:
        document, diagnostics = _parse_documents(data.decode())
        contents = _find_contents(document, (), ())
        blocks = contents.blocks or _find_untimed_blocks(document, contents.arrays)
        groups: dict[KeyPath, list[_Block]] = {}
        for block in blocks:
            groups.setdefault(block.path, []).append(block)
        check_block_count(description, len(groups), len(blocks))
        sections = [_build_section(group, label, options) for group in groups.values()]
    except json.JSONDecodeError as error:
        position = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{label} is not valid JSON at {position}: {error.msg}. Download it again.") from None
    except RecursionError:
        raise InputError(f"{label} is JSON that is nested too deeply. Export it as CSV.") from None
    if not sections:
        excerpt = " ".join(data[:200].decode(errors="ignore").split())
        raise InputError(f"There is no array of times and values in {description}, which starts: {excerpt}")
    table = combine_sections(sections, options, description)
    return replace(table, diagnostics=table.diagnostics + diagnostics)


def _parse_documents(text: str) -> tuple[Any, Counter[str]]:
    """Return the only document in `text`, or a list of its documents without a truncated last line."""
    decoder = json.JSONDecoder(parse_int=_parse_integer)
    documents: list[Any] = []
    diagnostics: Counter[str] = Counter()
    offset = 0
    while (whitespace := _WHITESPACE.match(text, offset)) and (offset := whitespace.end()) < len(text):
        try:
            document, offset = decoder.raw_decode(text, offset)
        except json.JSONDecodeError:
            if len(documents) < 2 or "\n" in text[offset:]:
                raise
            diagnostics["cut_rows"] = 1
            break
        documents.append(document)
    is_record = len(documents) == 1 and isinstance(documents[0], dict) and all(map(_is_scalar, documents[0].values()))
    is_json_lines = len(documents) > 1 or (is_record and _has_time(documents))
    return documents if is_json_lines else documents[0], diagnostics


def _parse_integer(text: str) -> int | str:
    return int(text) if len(text) < 20 else text  # longer ones overflow int64


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, dict | list)


def _sample_items(items: list[Any]) -> list[Any]:
    return [item for item in items[:: max(1, len(items) // SAMPLE_SIZE)] if item is not None]


def _is_time_array(values: list[Any]) -> bool:
    sample = [str(value) for value in _sample_items(values)]
    return 2 * sum(bool(DATE_PATTERN.match(text) or _NUMERIC_TIME.fullmatch(text)) for text in sample) > len(sample)


def _has_time(records: list[Any]) -> bool:
    columns = _flatten_records(_sample_items(records))
    return (
        any(map(_is_time_array, columns.values()))
        or len(find_time_components(path[-1] for path in columns if path)) > 2
    )


def _flatten_records(records: list[Any], path: KeyPath = ()) -> dict[KeyPath, list[Any]]:
    """Return one column for each scalar in `records`. A nested array counts if its items are named, or single."""
    types = set(map(type, records))
    if list in types:
        items = [_unwrap_array(item) if isinstance(item, list) else item for item in records]
        return _flatten_records(items, path) if any(item is not None for item in items) else {}
    if dict not in types:
        return {path: records}
    objects = [record if isinstance(record, dict) else {} for record in records]
    keys = dict.fromkeys(chain.from_iterable(objects))
    check_size("An array in the JSON", len(objects), len(keys))
    if len(objects) * len(keys) > MAX_CELLS:
        raise InputError(f"An array in the JSON has over {MAX_CELLS:,} cells. Keep the fields that you need.")
    columns: dict[KeyPath, list[Any]] = {}
    for key in keys:
        columns |= _flatten_records([record.get(key) for record in objects], (*path, key))
    return columns


def _unwrap_array(items: list[Any]) -> Any:
    """Return items such as {"name": "t", "value": 3} keyed by name, or the only item, or else None."""
    if items and all(isinstance(item, dict) for item in items):
        key = next((key for key, name in items[0].items() if isinstance(name, str) and is_id_name(key)), None)
        value_key = next((key for key in _GENERIC_KEYS if key in items[0]), None)
        if key and value_key:
            values_by_name = {str(item.get(key)): item.get(value_key) for item in items}
            if len(values_by_name) == len(items):
                return values_by_name
    return items[0] if len(items) == 1 else None


def _find_contents(node: Any, path: KeyPath, ancestors: tuple[dict[str, Any], ...]) -> _Contents:
    if _is_scalar(node) or not node:
        return _Contents()
    if isinstance(node, list):
        return _search_array(node, path, ancestors)
    keys, values = list(node), list(node.values())
    if keys[0].isdecimal() and len(keys[0]) < 6 and all(map(str.isdecimal, keys)):
        return _search_array(values, path, ancestors)  # keyed by row number
    if _is_time_array(keys):
        nested = _search_items(values, path, ancestors)
        if nested.blocks:
            return nested
        name = next((key for key in reversed(path) if key not in _GENERIC_KEYS), "value")
        columns = {array_path or (name,): column for array_path, column in _flatten_records(values).items()}
        return _Contents([_Block(path, {("time",): keys} | columns, ancestors)])
    contents = _Contents()
    ancestors = (*ancestors, node)
    for key, value in node.items():
        child = _find_contents(value, (*path, key), ancestors)
        contents.blocks += child.blocks
        contents.arrays |= child.arrays
    for key, times in list(contents.arrays.items()):
        if key in contents.arrays and _is_time_array(times):
            columns = {array_path: array for array_path, array in contents.arrays.items() if len(array) == len(times)}
            for array_path, array in contents.arrays.items():
                is_similar = len(times) > SAMPLE_SIZE and 0 < abs(len(array) - len(times)) < 0.1 * len(times)
                if is_similar and array_path[:-1] == key[:-1] and not _is_time_array(array):
                    raise InputError(
                        f"In the JSON, {'.'.join(array_path)!r} has {len(array):,} values for the {len(times):,} "
                        f"times of {'.'.join(key)!r}. Write null for each missing value."
                    )
            if len(columns) > 1:
                contents.blocks.append(_Block(path, columns, ancestors))
                contents.arrays = {
                    array_path: array for array_path, array in contents.arrays.items() if array_path not in columns
                }
    return contents


def _search_array(items: list[Any], path: KeyPath, ancestors: tuple[dict[str, Any], ...]) -> _Contents:
    sample = _sample_items(items)
    if all(map(_is_scalar, sample)):
        return _Contents(arrays={path: items})
    if all(isinstance(item, list) and all(map(_is_scalar, item)) for item in sample):
        return _read_rows([item for item in items if isinstance(item, list)], path, ancestors)
    nested = _search_items(items, path, ancestors)
    if (len(items) > 1 or not (nested.blocks or nested.arrays)) and isinstance(sample[0], dict) and _has_time(items):
        # Records that enclose longer tables, such as days with their hours, are a table only if they have numbers.
        columns = _flatten_records(items)
        if not nested.blocks or any(isinstance(column[0], float) for column in columns.values()):
            return _Contents([*nested.blocks, _Block(path, columns, ancestors)])
    return nested


def _search_items(items: list[Any], path: KeyPath, ancestors: tuple[dict[str, Any], ...]) -> _Contents:
    """Return the contents of all `items`. An array of scalars is named by the text beside it, such as a `name`."""
    contents = _Contents()
    samples = (_find_contents(item, path, ancestors) for item in _sample_items(items))
    if len(items) > SAMPLE_SIZE and not any(sample.blocks or sample.arrays for sample in samples):
        return contents
    for index, item in enumerate(items):
        child = _find_contents(item, path, ancestors)
        contents.blocks += child.blocks
        texts = (value for value in item.values() if isinstance(value, str)) if isinstance(item, dict) else iter(())
        title = next(texts, str(index + 1))
        for key, array in child.arrays.items():
            name = (*path, title, *(segment for segment in key[len(path) :] if segment not in _GENERIC_KEYS))
            contents.arrays[(*name, str(index + 1)) if name in contents.arrays else name] = array
    return contents


def _read_rows(rows: list[list[Any]], path: KeyPath, ancestors: tuple[dict[str, Any], ...]) -> _Contents:
    """Read rows such as [time, value]. Their names are in the first row or in a sibling array, if anywhere."""
    width = max(map(len, rows))
    check_size("An array in the JSON", len(rows), width)

    def is_header(row: Any) -> bool:
        is_text = isinstance(row, list) and len(row) == width and all(isinstance(cell, str) for cell in row)
        return is_text and not any(_is_time_array([cell]) for cell in row)

    siblings = ancestors[-1].values() if ancestors else ()
    header: list[Any] | None
    if is_header(rows[0]):
        header, *rows = rows
    else:
        header = next(filter(is_header, siblings), None)
    columns = [[row[index] if index < len(row) else None for row in rows] for index in range(width)]
    time_index = next((index for index, column in enumerate(columns) if _is_time_array(column)), None)
    if header is None:
        if time_index is None:
            return _Contents()
        name = path[-1] if path and path[-1] not in _GENERIC_KEYS else "value"
        header = [name] if width == 2 else [f"{name}_{number}" for number in range(1, width)]
        header.insert(time_index, "time")
    names = [(name, str(index + 1)) if header.count(name) > 1 else (name,) for index, name in enumerate(header)]
    named_columns: dict[KeyPath, list[Any]] = dict(zip(names, columns, strict=True))
    return (
        _Contents(arrays=named_columns) if time_index is None else _Contents([_Block(path, named_columns, ancestors)])
    )


def _find_untimed_blocks(document: Any, arrays: dict[KeyPath, list[Any]]) -> list[_Block]:
    """Return top-level records, or top-level parallel arrays, that have no recognizable times."""
    if isinstance(document, list) and len(document) > 1 and isinstance(document[0], dict):
        return [_Block((), columns, ())] if (columns := _flatten_records(document)) else []
    columns = {path or ("value",): array for path, array in arrays.items()}
    is_table = len(set(map(len, columns.values()))) == 1 and all(len(path) == 1 for path in columns)
    return [_Block((), columns, (document,) if isinstance(document, dict) else ())] if is_table else []


def _find_unique_suffixes(paths: list[KeyPath]) -> list[str]:
    """Return for each path its shortest suffix that no other path has, joined by points."""
    counts = Counter(path[start:] for path in paths for start in range(len(path)))
    suffixes = (([path[start:] for start in reversed(range(len(path)))], path) for path in paths)
    return [
        ".".join(next((suffix for suffix in candidates if counts[suffix] == 1), path)) for candidates, path in suffixes
    ]


def _build_section(blocks: list[_Block], label: str, options: ReadOptions) -> Section:
    lengths = [len(next(iter(block.columns.values()))) for block in blocks]
    paths = list(dict.fromkeys(path for block in blocks for path in block.columns))
    check_size(label, sum(lengths), len(paths))
    names = _find_unique_suffixes(paths)
    columns: list[list[Any]] = []
    for path, name in zip(paths, names, strict=True):
        chunks = (block.columns.get(path, [None] * length) for block, length in zip(blocks, lengths, strict=True))
        if is_id_name(name):  # it may be stated only in the first record of each block
            chunks = (chunk[:1] * len(chunk) if chunk.count(None) == len(chunk) - 1 else chunk for chunk in chunks)
        columns.append([value if _is_scalar(value) else None for value in chain.from_iterable(chunks)])
    cells = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(1, sum(lengths) + 1))
    table_metadata = {"format": "json"} | _read_metadata(blocks[0], names)
    table = Table(cells=set_column_names(cells, names), label=label, row_noun="record", metadata=table_metadata)
    if not options.time and not find_time_columns(table, options, None):
        time_names = [name for name, column in zip(names, columns, strict=True) if _is_time_array(column)]
        if time_names := [
            name for name in time_names if TIME_COLUMN_NAME.search(name) or re.search(r"^t$|_at$|start|end", name)
        ]:
            table_metadata["time_columns"] = time_names[:1]
    title_column, titles = _find_titles(blocks)
    block_indices = np.repeat(np.arange(len(blocks)), lengths)
    section_name = ".".join(blocks[0].path) or "root"
    return Section(
        name=section_name, table=table, block_indices=block_indices, titles=titles, title_column=title_column
    )


def _find_titles(blocks: list[_Block]) -> tuple[str, list[str]]:
    """Return the key of the enclosing objects that distinguishes `blocks`, and its value for each."""
    fields = [dict(_iterate_scalars(block.ancestors)) for block in blocks] if blocks[1:] else [{}]
    keys = [
        key
        for key, value in fields[0].items()
        if (is_id_name(key) or (isinstance(value, str) and not _is_time_array([value])))
        and any(block_fields.get(key) != value for block_fields in fields)
    ]
    key = max(
        keys,
        key=lambda key: (len({block_fields.get(key) for block_fields in fields}), is_id_name(key)),
        default="table",
    )
    return key, [str(block_fields.get(key, "")) if keys else "" for block_fields in fields]


def _iterate_scalars(objects: Iterable[dict[str, Any]], depth: int = 2) -> Iterator[tuple[str, Any]]:
    """Yield the scalar fields of `objects` and of the objects nested `depth` levels in them, the nested ones first."""
    for node in objects:
        if depth:
            children = (
                child for key, child in node.items() if isinstance(child, dict) and not _UNIT_KEY.fullmatch(key)
            )
            yield from _iterate_scalars((child for child in children if not _is_time_array(list(child))), depth - 1)
        yield from ((key, value) for key, value in node.items() if _is_scalar(value) and value is not None)


def _read_metadata(block: _Block, names: list[str]) -> dict[str, Any]:
    """Return the metadata, units and time zone that the objects around `block` state."""
    metadata = dict(_iterate_scalars(block.ancestors))
    keys = ["time zone" if _ZONE_KEY.fullmatch(key) else key for key in metadata]
    # A preamble's table of site details has at least three columns.
    values = [str(value).removesuffix(".0") for value in metadata.values()]
    time_metadata: dict[str, Any] = dict(parse_preamble([[*keys, "", ""], [*values, "", ""]], None))
    units: dict[str, Any] = {}
    for node in block.ancestors:
        for key, child in chain(node.items(), *(item.items() for item in node.values() if isinstance(item, dict))):
            prefix = _UNIT_KEY.fullmatch(key)
            if isinstance(child, dict) and prefix and (not prefix[1] or prefix[1][:-1] in block.path):
                units |= child
            elif isinstance(child, dict) and key in names:
                units[key] = next((unit for name, unit in child.items() if _UNIT_KEY.fullmatch(name)), units.get(key))
    if len(names) == 2:
        named_columns = zip(names, block.columns.values(), strict=False)
        value_names = [name for name, column in named_columns if not _is_time_array(column)]
        units |= {name: unit for key, unit in metadata.items() if key.lower() == "unit" for name in value_names}
    units = {name: units[name] for name in names if isinstance(units.get(name), str)}
    return time_metadata | {"metadata": metadata, "units": units}
