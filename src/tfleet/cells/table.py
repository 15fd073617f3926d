"""A table from a text file, a Parquet file or memory, read in batches by training and prediction alike."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from tfleet.cells import dates, numerals
from tfleet.cells.text import (
    as_text,
    holds,
    is_plain,
    is_text,
    listing,
    matches,
    normalize_name,
    normalize_text,
)
from tfleet.errors import InputError

MAX_COLUMNS = 10_000
_NO_HEADER = " If its first row does name the columns, set data.header to true."


@dataclass(frozen=True)
class Reading:
    """How a file is written, for when it cannot show that itself."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    header: bool | None = None


class Header:
    """Finds names despite letter case, spaces and order."""

    def __init__(self, names: list[str], source: str, noun: str = "column"):
        self.names = [re.sub(r'^ +"(.*)"$', r"\1", name).strip() for name in names]  # as after ", "
        self._source, self._noun = source, noun
        self._alike: dict[str, list[int]] = defaultdict(list)
        for place, name in enumerate(self.names):
            self._alike[normalize_name(name)].append(place)

    def __contains__(self, name: str) -> bool:
        return normalize_name(name) in self._alike

    def places(self, names: Collection[str]) -> dict[str, int]:
        """As `find` for each name, but the error names all that are missing."""
        if len(missing := [name for name in names if name not in self]) > 1:
            raise InputError(f"{self._source} has no {self._noun}s {listing(missing)}. {self._contents}")
        return {name: self.find(name) for name in names}

    @property
    def _contents(self) -> str:
        known = listing([name for name in self.names if name]) or "none"
        return f"It has: {known}." + (_NO_HEADER if self.names[:1] == ["column_1"] else "")

    def find(self, name: str) -> int:
        alike = self._alike.get(normalize_name(name), [])
        found = [place for place in alike if self.names[place] == name.strip()] or alike
        if len(found) > 1:
            places = " and ".join(str(place + 1) for place in found[:5])
            raise InputError(f"{self._source}: {self._noun}s {places} are both named {name!r}. Rename one.")
        if not found:
            close = difflib.get_close_matches(name, self.names, 1)
            raise InputError(
                f"{self._source} has no {self._noun} {name!r}. "
                + (f"The closest is {close[0]!r}. " if close else "")
                + self._contents
            )
        return found[0]


class TextFile(Protocol):
    separator: str

    def line(self, row: int) -> int: ...


class Table:
    """Its batches can be read any number of times."""

    def __init__(
        self,
        source: str,
        header: list[str],
        read: Callable[[], Iterator[pa.RecordBatch]],
        reading: Reading | None = None,
        file: TextFile | None = None,
    ):
        if len(header) > MAX_COLUMNS:
            raise too_wide(source, len(header))
        self.source, self.header, self.columns = source, header, Header(header, source)
        self.separator = file.separator if file else ","
        self._read, self._reading, self._file = read, reading or Reading(), file
        self._marks: dict[int, str] = {}
        self._orders: dict[int, str | None] = {}

    def batches(self) -> Iterator["Batch"]:
        start = 0
        for cells in self._read():
            yield Batch(self, cells, start)
            start += cells.num_rows

    def place(self, row: int) -> str:
        return f"{self.source}, " + (f"line {self._file.line(row)}" if self._file else f"row {row + 1}")

    def decimal_mark(self, column: int, cells: pa.Array) -> str | None:
        """A column's own cells decide, and failing that the other columns."""
        if known := self._reading.decimal or self._marks.get(column):
            return known
        if holds(cells, ","):
            mark = numerals.decimal_mark(cells) or self._usual_mark
        elif not holds(cells, "."):
            return None
        elif self._file and numerals.may_be_thousands(cells, least=1 if self.separator == ";" else 30):
            mark = numerals.decimal_mark(cells) or self._usual_mark
        elif self.separator != "," and self._usual_mark == ",":
            mark = numerals.decimal_mark(cells) or ","
        else:
            mark = "."
        if mark:
            self._marks[column] = mark
        return mark

    @cached_property
    def _usual_mark(self) -> str | None:
        head = next(self._read()).slice(0, 200)
        marks = {numerals.decimal_mark(cells) for cells in head.columns if is_text(cells)} - {None}
        return marks.pop() if len(marks) == 1 else None

    def date_order(self, column: int) -> str | None:
        """Looks through the whole file if it must: sorted dates can take long to pass the 12th."""
        if column not in self._orders:
            shown = (dates.order_shown(cells.column(column)) for cells in self._read())
            self._orders[column] = self._reading.dates or next(filter(None, shown), None)
        return self._orders[column]


@dataclass(frozen=True)
class Batch:
    """Some rows of a table. A cell that cannot be read is an error or, with `strict` off, missing."""

    table: Table
    cells: pa.RecordBatch
    start: int

    def column(self, column: int) -> pa.Array:
        cells = self.cells.column(column)
        if not is_plain(cells.type):
            name = self.table.columns.names[column]
            raise InputError(f"{self.table.source}: column {name!r} holds {cells.type}, not single values.")
        return cells

    def numbers(self, column: int, *, strict: bool = True, advice: str = "") -> np.ndarray:
        """float64 within float32's range, with NaN for a missing value."""
        cells = self.column(column)
        mark = self.table.decimal_mark(column, cells) if is_text(cells) else None
        values = numerals.parse(cells, mark)
        if not (bad := np.abs(values) > numerals.LARGEST).any():
            return values
        if not strict:
            return np.where(bad, np.nan, values)
        row = int(bad.argmax())
        if mark is None and abs(numerals.parse(cells[row : row + 1], ",")[0]) <= numerals.LARGEST:
            problem = "could have a decimal mark or a thousands mark. Name the decimal mark with "
            raise self.fault(column, row, problem + "data.decimal (--decimal for predict)")
        expected = "a finite number" + (" with a decimal comma" if mark == "," else "")
        raise self.fault(column, row, f"is not {expected}. Correct or empty the cell{advice}")

    def dates(self, column: int, *, strict: bool = True, advice: str = "") -> pa.Array:
        """Timestamps in seconds, with null for a missing value."""
        cells = self.column(column)
        unclear = np.zeros(len(cells), bool)
        seconds = dates.parse(cells, None)
        if (
            np.isinf(seconds).any()
            and (unclear := matches(normalize_text(as_text(cells)), dates.NEEDS_ORDER)).any()
        ):
            seconds = dates.parse(cells, self.table.date_order(column))
        if strict and (bad := np.isinf(seconds)).any():
            row = int(bad.argmax())
            if unclear[row] and not self.table.date_order(column):
                problem = "could have the day or the month first. Set data.dates (--dates for predict) to "
                raise self.fault(column, row, problem + "day-first or month-first")
            like = (
                f"{self.table.date_order(column)} like the others" if unclear[row] else "such as 2024-01-31"
            )
            raise self.fault(column, row, f"is not a date {like}. Correct or empty the cell{advice}")
        return dates.timestamps(seconds)

    def fault(self, column: int, row: int, problem: str) -> InputError:
        value = as_text(self.cells.column(column)[row : row + 1])[0].as_py()
        name = self.table.columns.names[column]
        return InputError(f"{self.table.place(self.start + row)}, column {name!r}: {value[:60]!r} {problem}.")


def simplify(cells: pa.Array) -> pa.Array:
    """One Arrow type for each sort of value."""
    if isinstance(cells, pa.ExtensionArray):
        return pa.array([None if value is None else str(value) for value in cells.to_pylist()], pa.string())
    if pa.types.is_dictionary(cells.type):
        return simplify(cells.dictionary_decode())
    if pa.types.is_duration(cells.type):
        return pa.array(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    if pa.types.is_float16(cells.type):
        return cells.cast(pa.float32())
    if cells.type in (pa.large_string(), pa.string_view(), pa.null()):
        return cells.cast(pa.string())
    return cells


def from_memory(data: Any) -> pa.RecordBatch:
    """A DataFrame, or a dict of columns, in Arrow's form."""
    import pandas as pd

    names, columns = [], []
    for name, values in data.items():
        try:
            cells = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):  # numbers and words in one column
            cells = pa.array(
                [None if pd.isna(value) is True else str(value) for value in values], pa.string()
            )
        names.append(str(name))
        columns.append(simplify(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells))
    if len({len(cells) for cells in columns}) > 1:
        lengths = listing([f"{name} {len(cells)}" for name, cells in zip(names, columns, strict=True)])
        raise InputError(f"Expected columns of one length, but got: {lengths}.")
    return pa.record_batch(columns, names)


def batch_of(cells: pa.RecordBatch, source: str = "The data") -> Batch:
    return Batch(Table(source, cells.schema.names, lambda: iter([cells])), cells, 0)


def too_wide(source: Path | str, width: int) -> InputError:
    return InputError(
        f"{source} has {width:,} columns, past the limit of {MAX_COLUMNS:,}. Save it as NPZ or HDF5."
    )
