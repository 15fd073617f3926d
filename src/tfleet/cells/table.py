"""A table from a text file, a Parquet file or memory, read in batches by training and prediction alike."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from tfleet.cells import dates, numerals
from tfleet.cells.header import Header
from tfleet.cells.missing import Markers
from tfleet.cells.text import (
    as_text,
    holds,
    is_plain,
    is_text,
    listing,
    matches,
    normalize_text,
)
from tfleet.errors import InputError

MAX_COLUMNS = 10_000


@dataclass(frozen=True)
class Reading:
    """How a file is written, for when it cannot show that itself."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    header: bool | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Layout:
    """How a model's training file was written. A new file is read so, unless it plainly differs."""

    encoding: str = "utf-8"
    separator: str | None = None
    header: bool = True
    columns: int = 0  # how many a file without a header had
    targets: tuple[int, ...] = ()  # the places of its targets, which a new file may leave out


class TextFile(Protocol):
    encoding: str
    separator: str
    has_header: bool
    notes: list[str]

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
        self._read, self._reading, self.file = read, reading or Reading(), file
        self.notes = file.notes if file else []  # on what was skipped or assumed
        self.constants: list[str] = []  # the columns that are not in the file itself
        self.marks: dict[int, str] = {}
        self.orders: dict[int, str | None] = {}

    def batches(self) -> Iterator["Batch"]:
        start = 0
        for cells in self._read():
            yield Batch(self, cells, start)
            start += cells.num_rows

    def with_constants(self, values: dict[str, str | None]) -> "Table":
        """The table with further columns, each of one value."""

        def read() -> Iterator[pa.RecordBatch]:
            for cells in self._read():
                added = [pa.repeat(pa.scalar(value, pa.string()), len(cells)) for value in values.values()]
                yield pa.record_batch([*cells.columns, *added], [*self.header, *values])

        table = Table(self.source, [*self.header, *values], read, self._reading, self.file)
        table.notes, table.constants = self.notes, list(values)
        return table

    def place(self, row: int) -> str:
        return f"{self.source}, " + (f"line {self.file.line(row)}" if self.file else f"row {row + 1}")

    def decimal_mark(self, column: int, cells: pa.Array, trained: str | None = None) -> str | None:
        """A column's own cells decide; failing that the other columns, or the mark it was `trained` with."""
        if known := self._reading.decimal or self.marks.get(column):
            return known
        if not holds(cells, ",") and not holds(cells, "."):
            return None
        if trained == "." and self.separator == "," and not holds(cells, ","):
            mark: str | None = "."
        elif trained:
            # A point proves little where commas are free to mark decimals: it may be in a code or a version.
            weak = self._usual_mark == "." != trained and (self.separator != "," or not self.file)
            mark = numerals.decimal_mark(cells) or (None if weak else self._usual_mark or trained)
        elif holds(cells, ",") or (
            self.file and numerals.may_be_thousands(cells, least=1 if self.separator == ";" else 30)
        ):
            mark = numerals.decimal_mark(cells) or self._usual_mark
        elif self.separator != "," and self._usual_mark == ",":
            mark = numerals.decimal_mark(cells) or ","
        else:
            mark = "."
        if mark:
            self.marks[column] = mark
        return mark

    @cached_property
    def _usual_mark(self) -> str | None:
        head = next(self._read()).slice(0, 200)
        marks = {numerals.decimal_mark(cells) for cells in head.columns if is_text(cells)} - {None}
        return marks.pop() if len(marks) == 1 else None

    def date_order(self, column: int, trained: str | None = None) -> str | None:
        """Looks through the whole file if it must: sorted dates can take long to pass the 12th."""
        if column not in self.orders:
            shown = (dates.order_shown(cells.column(column)) for cells in self._read())
            self.orders[column] = self._reading.dates or next(filter(None, shown), trained)
        return self.orders[column]


@dataclass(frozen=True)
class Batch:
    """Some rows of a table. A cell that cannot be read is an error or, with `strict` off, missing."""

    table: Table
    cells: pa.RecordBatch
    start: int

    def column(self, column: int) -> pa.Array:
        cells = self.cells.column(column)
        if not is_plain(cells.type) and cells.type != dates.PARSED:
            name = self.table.columns.names[column]
            raise InputError(f"{self.table.source}: column {name!r} holds {cells.type}, not single values.")
        return cells

    def without(self, column: int, missing: Markers) -> "Batch":
        """The batch with null in place of one column's words for a missing value."""
        cells = self.cells.column(column)
        if (emptied := missing.without_words(cells)) is cells:
            return self
        return Batch(
            self.table, self.cells.set_column(column, self.cells.schema.names[column], emptied), self.start
        )

    def numbers(
        self, column: int, *, strict: bool = True, advice: str = "", trained: str | None = None
    ) -> np.ndarray:
        """float64 within float32's range, with NaN for a missing value."""
        cells = self.column(column)
        mark = self.table.decimal_mark(column, cells, trained) if is_text(cells) else None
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

    def dates(
        self,
        column: int,
        *,
        strict: bool = True,
        advice: str = "",
        trained: str | None = None,
        last_year: int = dates.POSIX_LAST_YEAR,
    ) -> pa.StructArray:
        """As `dates.PARSED`, with a null clock for a missing value."""
        cells = self.column(column)
        unclear = np.zeros(len(cells), bool)
        found = dates.parse(cells, None, last_year)
        if (
            np.isinf(found[0]).any()
            and (unclear := matches(normalize_text(as_text(cells)), dates.NEEDS_ORDER)).any()
        ):
            found = dates.parse(cells, self.table.date_order(column, trained), last_year)
        if strict and (bad := np.isinf(found[0])).any():
            row = int(bad.argmax())
            if unclear[row] and not self.table.date_order(column):
                problem = "could have the day or the month first. Set data.dates (--dates for predict) to "
                raise self.fault(column, row, problem + "day-first or month-first")
            like = (
                f"{self.table.date_order(column)} like the others" if unclear[row] else "such as 2024-01-31"
            )
            raise self.fault(column, row, f"is not a date {like}. Correct or empty the cell{advice}")
        return dates.to_arrow(found)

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
