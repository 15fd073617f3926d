"""A JSON Lines file as a table. Numbers stay as they are written, so that a long id keeps its digits."""

import io
import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from tfleet.cells.table import MAX_COLUMNS, Reading, Table, too_wide
from tfleet.data.readers.delimited import MAX_ROW_BYTES, Opener
from tfleet.errors import InputError

_BATCH_ROWS = 8192
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def open_json_lines(path: Path, opener: Opener, reading: Reading) -> Table:
    def records() -> Iterator[dict[str, Any]]:
        number = 0
        try:
            with io.TextIOWrapper(opener(), reading.encoding or "utf-8-sig") as file:
                while line := file.readline(MAX_ROW_BYTES):
                    number += 1
                    if not line.strip():
                        continue
                    if not isinstance(record := _DECODER.decode(line), dict):
                        raise ValueError("it is not an object")
                    yield record
        except (OSError, ValueError, LookupError, RecursionError) as error:
            raise InputError(
                f"Cannot read {path}, line {max(number, 1)}: {str(error)[:200]}. "
                f"Expected a JSON object of up to {MAX_ROW_BYTES >> 20} MB on each line."
            ) from None

    def read() -> Iterator[pa.RecordBatch]:
        rows = records()
        while block := list(islice(rows, _BATCH_ROWS)):
            yield pa.record_batch(
                {name: pa.array([_cell(row.get(name)) for row in block], pa.string()) for name in names}
            )

    names: dict[str, Any] = {}
    for record in records():  # a key that is left out is a missing value, so any line can add a column
        names |= record
        if len(names) > MAX_COLUMNS:
            raise too_wide(path, len(names))
    if not names:
        raise InputError(f"{path} is empty. Expected a JSON object on each line.")
    return Table(str(path), list(names), read, replace(reading, decimal=reading.decimal or "."))


def _cell(value: Any) -> str | None:
    return value or None if value is None or isinstance(value, str) else json.dumps(value)
