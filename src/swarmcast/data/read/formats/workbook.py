"""Parsing of the sheets of an Excel or OpenDocument workbook."""

import io
from dataclasses import replace

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from swarmcast.data.options import ReadOptions
from swarmcast.data.read.formats.delimited import read_stacked_rows
from swarmcast.data.read.formats.header import SAMPLE_ROWS, TableHeader, find_header
from swarmcast.data.read.formats.stacked import is_possibly_stacked
from swarmcast.data.read.table import Table, check_size
from swarmcast.data.series import match_name
from swarmcast.errors import InputError, make_unknown_name_error

MAX_SHEET_CELLS = 100_000_000
MIN_DATA_ROWS = 24  # a shorter sheet may be a cover or a summary


def read_workbook(content: bytes, label: str, options: ReadOptions) -> list[Table]:
    """Return the sheet that `options.sheet` names, every sheet with data for "all", or else the only one with data.

    Hidden sheets are searched only if no visible sheet has data.
    """
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        requested_name = options.sheet and match_name(options.sheet, workbook.sheet_names)
        if options.sheet and not requested_name and options.sheet.lower() != "all":
            raise make_unknown_name_error("`sheet`", options.sheet, [*workbook.sheet_names, "all"])
        visible_names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        for names in [[requested_name]] if requested_name else [visible_names, workbook.sheet_names]:
            sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names}
            headers = {name: header for name, sheet in sheets.items() if (header := _find_sheet_header(sheet, label))}
            longest_name = max(headers, key=lambda name: sheets[name].height, default="")
            if headers and sheets[longest_name].height >= MIN_DATA_ROWS:
                break
    except CalamineError as error:
        raise InputError(f"{label} cannot be opened as a workbook ({error}). Save it again, or as CSV.") from None
    if not headers:
        raise InputError(
            f"{label} has no sheet with rows of numbers. It needs a header, and one row for each timestamp."
        )
    # A short sheet with the header of the longest is data too, such as a month that has just begun.
    min_height = min(sheets[longest_name].height / 2, MIN_DATA_ROWS)
    selected_names = [
        name
        for name, header in headers.items()
        if sheets[name].height >= min_height or (options.sheet and header.names == headers[longest_name].names)
    ]
    has_several_sheets = len(selected_names) > 1
    if has_several_sheets and not options.sheet:
        raise InputError(
            f"{label} has data on several sheets: {', '.join(selected_names)}. "
            "Select one with `sheet`, or read them as one series with `sheet='all'`."
        )
    return [
        _read_sheet(sheets[name], headers[name], f"{label} [{name}]" if has_several_sheets else label, options)
        for name in selected_names
    ]


def _find_sheet_header(sheet: CalamineSheet, label: str) -> TableHeader | None:
    if sheet.end is None:
        return None
    row_count, column_count = sheet.end[0] + 1, sheet.end[1] + 1
    sheet_label = f"The sheet {sheet.name!r} of {label}"
    check_size(sheet_label, row_count, column_count)
    if (cell_count := row_count * column_count) > MAX_SHEET_CELLS:
        raise InputError(f"{sheet_label} spans {cell_count:,} cells (limit {MAX_SHEET_CELLS:,}). Save the data as CSV.")
    rows = sheet.to_python(skip_empty_area=False, nrows=SAMPLE_ROWS)
    return find_header([[str(cell).removesuffix(".0") for cell in row] for row in rows])


def _read_sheet(sheet: CalamineSheet, header: TableHeader, label: str, options: ReadOptions) -> Table:
    rows = sheet.to_python(skip_empty_area=False)
    metadata = {"format": "excel", "sheet": sheet.name}
    cells = pd.DataFrame(rows[header.first_data_row :], dtype=object)
    cells = cells.mask(cells == "").infer_objects().set_axis(cells.index + header.first_data_row + 1)
    table = header.build_table(
        cells,
        has_content=lambda column: cells[column].notna().any(),
        label=label,
        row_noun="row",
        file_metadata=metadata,
    )
    has_text_rows = sum(dtype.kind == "O" for dtype in table.cells.dtypes) > 1
    if not (has_text_rows and is_possibly_stacked(table)):
        return table
    stacked_table = read_stacked_rows(rows, label, options, metadata)
    return table if stacked_table is None else replace(stacked_table, metadata=stacked_table.metadata | metadata)
