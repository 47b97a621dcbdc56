"""Encoding of a table as CSV, an Excel workbook, Parquet or JSON records."""

import io
import json
from collections.abc import Callable
from pathlib import Path

import pandas as pd
lazy import xlsxwriter

from swarmcast.errors import InputError
from swarmcast.storage.text_formats import format_csv

MAX_SHEET_ROWS = 1_048_575  # Excel's limit, minus the header.
COLUMN_WIDTH = 26  # In characters. A timestamp with its UTC offset fits.

type TableEncoder = Callable[[pd.DataFrame], str | bytes]


def get_encoder(path: Path) -> TableEncoder:
    """Return the encoder for the extension of `path`, or that for CSV if it has none."""
    extension = path.suffix.lower() or ".csv"
    if extension not in ENCODERS:
        raise InputError(f"Cannot write {path}: {path.suffix} is no known format. Use one of {', '.join(ENCODERS)}.")
    return ENCODERS[extension]


def _encode_workbook(frame: pd.DataFrame) -> bytes:
    if len(frame) > MAX_SHEET_ROWS:
        raise InputError(
            f"The table has {len(frame):,} rows, and a sheet's limit is {MAX_SHEET_ROWS:,}. Use .csv or .parquet."
        )
    # Excel has no time zones, so the hour that repeats in autumn would be ambiguous. Zoned timestamps become text.
    frame = _format_timestamps(frame, ["datetimetz"])
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet("forecast")
        timestamp_format = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, frame.shape[1] - 1, COLUMN_WIDTH)
        for column_index, (name, column) in enumerate(frame.items()):
            sheet.write_string(0, column_index, name)
            for row_index, value in column.set_axis(range(1, len(frame) + 1)).dropna().items():
                if isinstance(value, pd.Timestamp):
                    sheet.write_datetime(row_index, column_index, value, timestamp_format)
                elif not isinstance(value, str):
                    sheet.write_number(row_index, column_index, value)
                elif value:  # `sheet.write` would convert some text to formulas and links.
                    sheet.write_string(row_index, column_index, value)
    return buffer.getvalue()


def _encode_parquet(frame: pd.DataFrame) -> bytes:
    frame = frame.copy(deep=False)
    frame.attrs = {}  # pandas would store them as JSON, which cannot represent the issue time.
    return frame.to_parquet(index=False)


def _encode_json_records(frame: pd.DataFrame) -> str:
    """Return one JSON object per row. `DataFrame.to_json` would round numbers and convert local times to UTC."""
    cells = _format_timestamps(frame, ["datetime", "datetimetz"]).astype(object).where(frame.notna(), None)
    return "[\n" + ",\n".join(json.dumps(row, ensure_ascii=False) for row in cells.to_dict("records")) + "\n]\n"


def _format_timestamps(frame: pd.DataFrame, dtypes: list[str]) -> pd.DataFrame:
    return frame.assign(**{name: frame[name].map(pd.Timestamp.isoformat) for name in frame.select_dtypes(dtypes)})


ENCODERS: frozendict[str, TableEncoder] = frozendict(
    {".csv": format_csv, ".xlsx": _encode_workbook, ".parquet": _encode_parquet, ".json": _encode_json_records}
)
