"""Serialization of results as JSON, and as CSV that is safe to open in a spreadsheet."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd
lazy import pyarrow as pa

CHUNK_ROW_COUNT = 200_000  # Larger chunks are faster, and use more memory.
ARROW_ROW_THRESHOLD = 10_000  # PyArrow formats the floats of longer columns, since it is several times faster.
# A negative number is not a formula. Text that already starts with the escaping apostrophe gets another one, so that
# distinct values stay distinct.
FORMULA_PATTERN = re.compile(r"'*(?!-[0-9]+(\.[0-9]+)?\Z)[=+\-@\t\r]")
QUOTED_CHARACTERS = ',;"\r\n\t'


def format_json(value: Any) -> str:
    """Return `value` as indented JSON. An object of an unsupported type is converted with `str`."""
    return json.dumps(value, indent=2, ensure_ascii=False, default=str) + "\n"


def format_csv(frame: pd.DataFrame) -> str:
    """Return `frame` as CSV, with ISO 8601 timestamps, empty cells for missing values, and formulas escaped."""
    chunks = [",".join(map(_escape_text, frame.columns))]
    for start in range(0, len(frame), CHUNK_ROW_COUNT):
        columns = [_format_column(column) for _, column in frame.iloc[start : start + CHUNK_ROW_COUNT].items()]
        chunks.append("\n".join(map(",".join, zip(*columns, strict=True))))
    return "\n".join([*chunks, ""])


def _format_column(column: pd.Series) -> list[str]:
    if pd.api.types.is_float_dtype(column) and len(column) > ARROW_ROW_THRESHOLD:
        cells = pa.array(column, from_pandas=True).cast("string").fill_null("")
        return cells.to_numpy(zero_copy_only=False).tolist()
    codes, unique_values = pd.factorize(column)
    unique_cells = [*map(_format_cell, unique_values.tolist()), ""]  # A missing value has the code -1.
    return np.array(unique_cells, object)[codes].tolist()


def _format_cell(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return value.isoformat()
    return str(value) if isinstance(value, int | float) else _escape_text(value)


def _escape_text(value: Any) -> str:
    text = str(value)
    if FORMULA_PATTERN.match(text):
        text = f"'{text}"
    if any(character in text for character in QUOTED_CHARACTERS):
        return '"' + text.replace('"', '""') + '"'
    return text
