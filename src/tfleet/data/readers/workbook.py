"""A sheet of an Excel or OpenDocument workbook as a table."""

import csv
import io
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa

from tfleet.cells.header import Header
from tfleet.cells.table import Reading, Table
from tfleet.cells.text import listing
from tfleet.data.readers.delimited import Delimited
from tfleet.errors import InputError

MAX_BYTES = 256 << 20  # a sheet is held in memory whole


def open_workbook(path: Path, reading: Reading) -> Table:
    """The sheet is turned into CSV, so that titles, units and totals are found as they are in a text file."""
    from python_calamine import CalamineError, CalamineWorkbook

    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is past a workbook's limit of {MAX_BYTES >> 20} MB. Save the sheet as CSV.")
    text = io.StringIO()
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if reading.sheet:
                names = [names[Header(names, str(path), "sheet").find(reading.sheet)]]
            sheets = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height]
            if len(tables := [sheet for sheet in sheets if sheet.height > 2 and sheet.width > 1]) > 1:
                raise InputError(
                    f"{path} has tables on several sheets: {listing([sheet.name for sheet in tables])}. "
                    "Name one with data.sheet (--sheet for predict)."
                )
            for sheet in tables or sheets[:1]:
                csv.writer(text).writerows(map(_cell, row) for row in sheet.iter_rows())
    except (CalamineError, OSError) as error:
        raise InputError(f"Cannot read {path} as a workbook: {str(error)[:200]}. Save it again.") from None
    content = text.getvalue().encode()
    reading = replace(reading, encoding="utf-8", separator=",", decimal=reading.decimal or ".")
    file = Delimited(path, lambda: pa.BufferReader(content), reading)
    return Table(str(path), file.header, file.batches, reading, file)


def _cell(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return int(value) if isinstance(value, float) and value.is_integer() else value
