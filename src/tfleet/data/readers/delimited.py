"""Finds the table in a CSV or TSV file, and streams its cells as the text they are."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tfleet.cells import numerals
from tfleet.cells.table import MAX_COLUMNS, too_wide
from tfleet.cells.text import flags, holds, matches
from tfleet.errors import InputError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
MAX_ROW_BYTES = 2 << 20  # also the size of the blocks that are read
_SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may be a decimal mark
_HEAD_ROWS = 200
_NUMERAL = re.compile(numerals.ANY_NUMERAL, re.IGNORECASE)


def _is_blank(row: list[str]) -> bool:
    return not "".join(row).strip()


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows have the commonest width, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and not _is_blank(row))
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
    return (count, width) if count * 4 >= sum(not _is_blank(row) for row in rows) else (0, 1)


def _first_row(rows: list[list[str]], width: int) -> int:
    """The place of the header, below any title, export details or row of group names."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    numeric = [any(map(_NUMERAL.fullmatch, cells)) for cells in filled]
    full = [i for i, row in enumerate(rows) if filled[i] and len(row) >= width]
    if not full:
        return 0
    usual = np.median([len(filled[i]) for i in full])
    first = next(i for i in full if len(filled[i]) > usual / 2 or (usual <= 2 and not rows[i][0]))
    is_data = numeric[first] or not rows[first][-1].strip()
    if first and is_data and len(filled[first - 1]) == len(rows[first - 1]) == width - 1 > 1:
        return first - 1  # the rows have one field more than the header
    if first + 1 in full and not numeric[first + 1] and any(numeric[first + 2 :]):
        return first + (len(set(filled[first])) < len(set(filled[first + 1])) - 1)
    return first


def _names_columns(row: list[str]) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    numbered = len(cells) > 2 and cells == [str(i) for i in range(len(cells))]  # as pandas writes an array
    return numbered or not all(map(_NUMERAL.fullmatch, cells))


class Delimited:
    """A text file whose layout is known. `lines_above` counts the lines before its first row of data."""

    def __init__(self, path: Path, encoding: str, separator: str, header: list[str], lines_above: int):
        self.path, self.encoding, self.separator = path, encoding, separator
        self.header, self.lines_above = header, lines_above
        self._quotes_checked = False

    @classmethod
    def open(cls, path: Path, encoding: str, separator: str | None, header: bool | None) -> "Delimited":
        with _explained(path, encoding), _text(path, encoding) as file:
            head = file.read(MAX_ROW_BYTES)
        lines = list(islice(io.StringIO(head.removeprefix("\ufeff"), newline=""), _HEAD_ROWS))
        if len(head) == MAX_ROW_BYTES and len(lines) < _HEAD_ROWS:
            lines.pop()
            if not lines:
                raise _too_long(path)
        if not "".join(lines).strip(" \t\r\n,;"):
            raise InputError(f"{path} is empty. Expected a header and rows; export the file again.")
        if "\0" in lines[0]:
            raise _not_text(path, encoding)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        if told := re.fullmatch(r'"?sep=([\t -~])"?\s*', lines[0]):
            separator, lines[0] = separator or told[1], "\n"
        separator = separator or max(
            _SEPARATORS,
            key=lambda mark: _usual_width(list(csv.reader(lines, delimiter=mark)))[0] or mark == ",",
        )
        reader = csv.reader(lines, delimiter=separator)
        ends, rows = zip(*((reader.line_num, row) for row in reader), strict=True)
        width = _usual_width(list(rows))[1]
        if width > MAX_COLUMNS:
            raise too_wide(path, width)
        first = _first_row(list(rows), width)
        if header is False or (header is None and not _names_columns(rows[first])):
            names = [f"column_{i + 1}" for i in range(width)]
            return cls(path, encoding, separator, names, ends[first - 1] if first else 0)
        names, below = rows[first], [row for row in rows[first + 1 :] if len(row) == width]
        if len(names) < width:
            # A separator ends each row, or else R has put an unnamed row label before it.
            names = [*names, ""] if not any(row[-1].strip() for row in below) else ["", *names]
            if any(len(row) == width - 1 for row in rows[first + 1 :]) or (not names[0] and len(below) < 3):
                names = rows[first]  # the rows are ragged, which reading them reports
        elif not any(name.strip() for name in names[width:]):
            names = names[:width]
        return cls(path, encoding, separator, names, ends[first])

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows that are not blank. An empty cell is null."""
        count, last = 0, None
        for cells in _joined(self._blocks()):
            if not self._quotes_checked and any(holds(column, "\n") for column in cells.columns):
                self._check_rows(strict=True)
                self._quotes_checked = True
            if (cells := _without_blank_rows(cells)).num_rows:
                count, last = count + cells.num_rows, cells
                yield cells
        if last is not None and _ends_in_totals(last):
            raise InputError(
                f"{self.path}, line {self.line(count - 1)} is a row of totals, not data. Delete it."
            )

    def _blocks(self) -> Iterator[pa.RecordBatch]:
        def skip_blank(row: Any) -> str:
            return "error" if row.text.strip(f' \t"\x1a{self.separator}') else "skip"

        if next(self._rows(), None) is None:
            return
        names = [str(i) for i in range(len(self.header))]
        read = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=MAX_ROW_BYTES,
            skip_rows=self.lines_above,
            column_names=names,
            encoding=self.encoding,
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=self.separator, newlines_in_values=True, invalid_row_handler=skip_blank
        )
        convert = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        )
        with _explained(self.path, self.encoding):
            try:
                with pyarrow.csv.open_csv(_stream(self.path), read, parse, convert) as reader:
                    for cells in reader:
                        yield cells.rename_columns(self.header)
            except pa.ArrowInvalid as error:
                self._check_rows(strict=False)  # Arrow knows that a row is wrong, but not its line
                raise _too_long(self.path) if "straddl" in str(error) else error from None

    def _rows(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each row with the line it starts on. Slow, so only for finding the place of a fault."""
        with _explained(self.path, self.encoding), _text(self.path, self.encoding) as file:
            reader = csv.reader(islice(file, self.lines_above, None), delimiter=self.separator, strict=strict)
            line = self.lines_above + 1
            try:
                for row in reader:
                    if not _is_blank(row):
                        yield line, row
                    line = self.lines_above + reader.line_num + 1
            except csv.Error as error:
                if "limit" in str(error):
                    raise _too_long(f"{self.path}, from line {line},") from None
                raise InputError(
                    f"{self.path}, line {line}: a quote is opened and not closed. Close it, or double it."
                ) from None

    def _check_rows(self, *, strict: bool) -> None:
        for line, row in self._rows(strict):
            if len(row) != len(self.header):
                raise InputError(
                    f"{self.path}, line {line} has {len(row)} field{'s' * (len(row) != 1)}, but the header "
                    f"has {len(self.header)}: {self.separator.join(row)[:60]!r}. Correct or delete the line; "
                    f"text that holds {self.separator!r} needs quotes around it."
                )

    def line(self, row: int) -> int:
        return next(islice(self._rows(), row, None))[0]


def _joined(blocks: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A block of a wide table has few rows, and each column of a batch has a fixed cost."""
    held: list[pa.RecordBatch] = []
    for block in blocks:
        held.append(block)
        if sum(map(len, held)) >= 8192 or len(held) == 12:
            yield pa.concat_batches(held) if len(held) > 1 else block
            held = []
    if held:
        yield pa.concat_batches(held)


def _without_blank_rows(cells: pa.RecordBatch) -> pa.RecordBatch:
    blank = np.ones(cells.num_rows, bool)
    for column in cells.columns:
        blank &= flags(pc.or_kleene(column.is_null(), pc.utf8_is_space(column)))
        if not blank.any():
            return cells
    return cells.filter(~blank)


def _ends_in_totals(cells: pa.RecordBatch) -> bool:
    first = next(column for column in cells.columns if column[-1].is_valid)
    word = r"(?i)\s*(grand |sub)?(totals?|sum|summe|gesamt):?\s*"
    if cells.num_rows < 3 or not matches(first[-1:], word)[0] or matches(first, word).sum() > 1:
        return False
    columns = (numerals.parse(column, numerals.decimal_mark(column) or ".") for column in cells.columns)
    return any(np.isfinite(sums[-1]) and not (sums[:-1] >= sums[-1]).any() for sums in columns)


def _stream(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression=COMPRESSIONS.get(path.suffix.lower()))


def _text(path: Path, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(_stream(path), encoding, newline="")


@contextmanager
def _explained(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise _not_text(path, encoding) from None
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding. Expected a name such as cp1252.") from None
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {str(error)[:200]}. Check that the file is whole.") from None


def _not_text(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding} text. Save it as CSV UTF-8, or name its encoding, such as cp1252 or "
        "utf-16, with data.encoding (--encoding for predict)."
    )


def _too_long(source: Path | str) -> InputError:
    return InputError(
        f"{source} has a row past the limit of {MAX_ROW_BYTES >> 20} MB. Look for a quote that is not closed."
    )
