"""Streams the cells of a CSV, TSV or space-aligned file as the text that they are."""

import codecs
import csv
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tfleet.cells import numerals
from tfleet.cells.table import MAX_COLUMNS, Reading, too_wide
from tfleet.cells.text import flags, holds, matches
from tfleet.data.readers import text_layout
from tfleet.errors import InputError

MAX_ROW_BYTES = 2 << 20  # also the size of the blocks that are read
_HEAD_ROWS = 200
_BATCH_ROWS = 8192

Opener = Callable[[], Any]
"""Opens a file's bytes, from their start."""


class Delimited:
    """A text file whose layout is known. `usual_encoding` is tried for one that is not Unicode."""

    def __init__(self, path: Path, opener: Opener, reading: Reading, usual_encoding: str = "utf-8") -> None:
        self.path, self._open, self._quotes_checked = path, opener, False
        self.encoding = reading.encoding or self._find_encoding(usual_encoding)
        with _explained(path, self.encoding), self._text() as file:
            head = file.read(MAX_ROW_BYTES)
        lines = list(islice(io.StringIO(head.removeprefix("\ufeff"), newline=""), _HEAD_ROWS))
        if len(head) == MAX_ROW_BYTES and len(lines) < _HEAD_ROWS:
            lines.pop()
            if not lines:
                raise _too_long(path)
        if not "".join(lines).strip(" \t\r\n,;"):
            raise InputError(f"{path} is empty. Expected a header and rows; export the file again.")
        if "\0" in lines[0]:
            raise _not_text(path, self.encoding)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        found = text_layout.find(lines, reading.separator, reading.header)
        self.separator, self.header, self.has_header, self._lines_above, self.notes = found
        if len(self.header) > MAX_COLUMNS:
            raise too_wide(path, len(self.header))
        if not reading.encoding and not self.encoding.startswith("utf"):
            self.notes.append(f"Read as {self.encoding} text")

    def _find_encoding(self, usual: str) -> str:
        """The first that decodes, of those that Excel saves in."""
        with _explained(self.path, "utf-8"), self._open() as file:
            head = file.read(MAX_ROW_BYTES)
        # Any bytes decode as cp1252, but Western text has no runs of accents, as other scripts would.
        western = [] if re.search(rb"[\x80-\xff]{4}|[\xc0-\xff]{3}", head) else ["cp1252"]
        for encoding in ("utf-8", "utf-16", *([] if usual == "cp1252" else [usual]), *western):
            with suppress(UnicodeError):
                codecs.getincrementaldecoder(encoding)().decode(head)
                return encoding
        raise _not_text(self.path, "utf-8")

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._open(), self.encoding, newline="")

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows that are not blank. An empty cell is null."""
        count, last = 0, None
        with _explained(self.path, self.encoding):
            try:
                for last in self._regular_batches():
                    count += len(last)
                    yield last
            except pa.ArrowInvalid as error:  # Arrow cannot fill a short row, or name a wrong row's line
                if "straddl" in str(error):
                    self._check_rows(strict=False)
                    raise _too_long(self.path) from None
                rows = islice(self._filled_rows(strict=False), count, None)
                while block := list(islice(rows, _BATCH_ROWS)):
                    columns = [
                        pa.array([cell or None for cell in cells], pa.string())
                        for cells in zip(*block, strict=True)
                    ]
                    count, last = (
                        count + len(block),
                        self._quotes_closed(pa.record_batch(columns, self.header)),
                    )
                    yield last
        if last is not None and _ends_in_totals(last):
            raise InputError(
                f"{self.path}, line {self.line(count - 1)} is a row of totals, not data. Delete it."
            )

    def _quotes_closed(self, cells: pa.RecordBatch) -> pa.RecordBatch:
        if not self._quotes_checked and any(holds(column, "\n") for column in cells.columns):
            self._check_rows(strict=True)
            self._quotes_checked = True
        return cells

    def _regular_batches(self) -> Iterator[pa.RecordBatch]:
        if self.separator == text_layout.SPACES:
            raise pa.ArrowInvalid("Arrow does not split on runs of spaces")
        return filter(len, map(_without_blank_rows, map(self._quotes_closed, _joined(self._blocks()))))

    def _blocks(self) -> Iterator[pa.RecordBatch]:
        def skip_blank(row: Any) -> str:
            return "error" if row.text.strip(f' \t"\x1a{self.separator}') else "skip"

        if next(self._rows(), None) is None:
            return
        names = [str(i) for i in range(len(self.header))]
        read = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=MAX_ROW_BYTES,
            skip_rows=self._lines_above,
            column_names=names,
            encoding=self.encoding,
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=self.separator, newlines_in_values=True, invalid_row_handler=skip_blank
        )
        convert = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        )
        with self._open() as file, pyarrow.csv.open_csv(file, read, parse, convert) as reader:
            for cells in reader:
                yield cells.rename_columns(self.header)

    def _rows(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each row with the line it starts on. Slow, so only for what Arrow cannot read."""
        with _explained(self.path, self.encoding), self._text() as file:
            reader = text_layout.split_lines(
                islice(file, self._lines_above, None), self.separator, strict=strict
            )
            line = self._lines_above + 1
            try:
                for row in reader:
                    if not text_layout.is_blank(row):
                        yield line, row
                    line = self._lines_above + reader.line_num + 1
            except csv.Error as error:
                if "limit" in str(error):
                    raise _too_long(f"{self.path}, from line {line},") from None
                raise InputError(
                    f"{self.path}, line {line}: a quote is opened and not closed. Close it, or double it."
                ) from None

    def _filled_rows(self, *, strict: bool) -> Iterator[list[str]]:
        """Each row at the header's width. A row may leave off empty fields at its end."""
        width, note = len(self.header), "Some rows leave off their last fields, which are read as missing"
        for line, row in self._rows(strict):
            # A lone field is a footnote, and between spaces there is no telling which field is missing.
            if len(row) < width and len(row) > (width > 2) and self.separator != text_layout.SPACES:
                if note not in self.notes:
                    self._refuse_if_cut_short(line)
                    self.notes.append(note)
            elif len(row) != width:
                raise InputError(
                    f"{self.path}, line {line} has {len(row)} field{'s' * (len(row) != 1)}, but the header "
                    f"has {width}: {self.separator.join(row)[:60]!r}. Correct or delete the line; "
                    f"text that holds {self.separator!r} needs quotes around it."
                )
            yield row + [""] * (width - len(row))

    def _refuse_if_cut_short(self, line: int) -> None:
        with self._text() as file:
            if not next(islice(file, line - 1, None)).endswith(("\n", "\r")) and next(file, None) is None:
                raise InputError(
                    f"{self.path} ends in the middle of line {line}. Copy the file again, or delete the line."
                )

    def _check_rows(self, *, strict: bool) -> None:
        for _ in self._filled_rows(strict=strict):
            pass

    def line(self, row: int) -> int:
        return next(islice(self._rows(), row, None))[0]


def _joined(blocks: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A block of a wide table has few rows, and each column of a batch has a fixed cost."""
    held: list[pa.RecordBatch] = []
    for block in blocks:
        held.append(block)
        if sum(map(len, held)) >= _BATCH_ROWS or len(held) == 12:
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


@contextmanager
def _explained(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise _not_text(path, encoding) from None
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding. Expected a name such as cp1252.") from None
    except (OSError, EOFError, BadZipFile, zlib.error, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {str(error)[:200]}. Check that the file is whole.") from None


def _not_text(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding} text. Save it as CSV UTF-8, or name its encoding, such as cp1251 or "
        "shift_jis, with data.encoding (--encoding for predict)."
    )


def _too_long(source: Path | str) -> InputError:
    return InputError(
        f"{source} has a row past the limit of {MAX_ROW_BYTES >> 20} MB. Look for a quote that is not closed."
    )
