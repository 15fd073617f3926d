"""Writes a stream of rows as CSV, TSV or Parquet, so that the file appears whole or not at all."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.cells.text import is_plain, is_text
from tfleet.data.readers.formats import COMPRESSIONS, PARQUET
from tfleet.errors import InputError
from tfleet.store import files

Append = Callable[[pa.RecordBatch], object]

# What a spreadsheet would run. A sign alone, or before a number or a word, is a common class name.
_FORMULA = r"(?s)^\s*(=.|[+@-].*[(|!])"


def check_format(out: Path) -> None:
    if _suffix(out) not in ("", ".csv", ".tsv", ".txt") and not is_parquet(out):
        raise InputError(f"Cannot write {out}. Expected a name that ends in .csv, .tsv or .parquet.")


def is_parquet(out: Path | None) -> bool:
    return out is not None and out.suffix.lower() in PARQUET


def separator(out: Path | None, of_input: str) -> str:
    """The input's own, so that whatever reads one file reads the other, unless the name promises another."""
    if out and _suffix(out) == ".tsv":
        return "\t"
    return "," if out and _suffix(out) == ".csv" and of_input == "\t" else of_input


def _suffix(out: Path) -> str:
    return (Path(out.stem) if out.suffix.lower() in COMPRESSIONS else out).suffix.lower()


def inert(cells: pa.Array) -> pa.Array:
    """Text that a spreadsheet shows and does not run."""
    if not is_text(cells) or not (risky := pc.match_substring_regex(cells, _FORMULA)).true_count:
        return cells
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)


def to_lines(rows: pa.RecordBatch, separator: str) -> bytes:
    """Quotes only the cells that need it. Arrow's own writer quotes all text, which changes every line."""
    special = f'"\r\n{separator}'
    columns = []
    for name, cells in zip(rows.schema.names, rows.columns, strict=True):
        if not is_plain(cells.type):
            raise InputError(f"Column {name!r} holds {cells.type}, which CSV cannot. Write a .parquet file.")
        text = cells.cast(pa.string())
        content = bytes(text.buffers()[2] or b"")
        if any(character in content for character in special.encode()):
            quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
            text = pc.if_else(pc.match_substring_regex(text, f"[{re.escape(special)}]"), quoted, text)
        columns.append(text)
    columns[-1] = pc.binary_join_element_wise(columns[-1], "\n", "", null_handling="replace")
    lines = pc.binary_join_element_wise(*columns, separator, null_handling="replace")
    _, offsets, content = lines.buffers()
    return bytes(content[: np.frombuffer(offsets, np.int32)[len(lines)]]) if len(lines) else b""


@contextmanager
def _opened(out: Path | None) -> Iterator[IO[bytes]]:
    if out is None:
        yield sys.stdout.buffer
    elif out.exists() and not out.is_file():  # a pipe or device, which a rename would replace
        with out.open("wb") as file:
            yield file
    else:
        target = out.resolve()
        with files.scratch(target.parent) as draft:
            draft.touch(target.stat().st_mode if target.exists() else 0o666)
            with pa.output_stream(draft, compression=COMPRESSIONS.get(out.suffix.lower())) as file:
                yield file
            files.commit(draft, target)


def write(batches: Iterable[pa.RecordBatch], out: Path | None, separator: str) -> int:
    """Writes one or more batches of the same columns, and returns the number of rows."""
    count = 0
    with _opened(out) as file, ExitStack() as stack:
        for place, rows in enumerate(batches):
            if place == 0:
                append = stack.enter_context(
                    _parquet(file, rows) if is_parquet(out) else _text(file, rows, separator)
                )
            append(rows)
            count += rows.num_rows
    return count


@contextmanager
def _text(file: IO[bytes], first: pa.RecordBatch, separator: str) -> Iterator[Append]:
    names = first.schema.names
    file.write(to_lines(pa.record_batch([[name] for name in names], names), separator))
    yield lambda rows: file.write(to_lines(rows, separator))


@contextmanager
def _parquet(file: IO[bytes], first: pa.RecordBatch) -> Iterator[Append]:
    from pyarrow import parquet

    with parquet.ParquetWriter(file, first.schema) as writer:
        yield writer.write_batch
