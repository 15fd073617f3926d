"""Opens a file as a table, by its suffix."""

import zipfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from tfleet.cells.table import Layout, Reading, Table
from tfleet.cells.text import listing, normalize_name
from tfleet.data.readers import formats
from tfleet.data.readers.delimited import Delimited, Opener
from tfleet.data.readers.json_lines import open_json_lines
from tfleet.data.readers.parquet import open_parquet
from tfleet.data.readers.workbook import open_workbook
from tfleet.errors import InputError


def open_table(path: Path | str, reading: Reading | None = None) -> Table:
    return _open(Path(path), reading or Reading(), "utf-8")


def open_as_trained(path: Path, reading: Reading, layout: Layout | None, columns: Collection[str]) -> Table:
    """Opens a file for a model that needs `columns`: in its training file's `layout`, if that fits."""

    def attempt(reading: Reading) -> Table:
        table = _open(path, reading, layout.encoding if layout else "utf-8")
        return with_partitions(_numbered_as_trained(table, layout), path, columns)

    if layout:
        header = layout.header if reading.header is None else reading.header
        with suppress(InputError):
            table = attempt(replace(reading, separator=reading.separator or layout.separator, header=header))
            if all(name in table.columns for name in columns):
                return table
    return attempt(reading)


def _open(path: Path, reading: Reading, usual_encoding: str) -> Table:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    formats.refuse_unread(path)
    suffix, opener = _contents(path)
    if suffix in formats.PARQUET:
        return open_parquet(path, reading)
    if suffix in formats.WORKBOOKS:
        return open_workbook(path, reading)
    if suffix in formats.JSON_LINES:
        return open_json_lines(path, opener, reading)
    file = Delimited(path, opener, reading, usual_encoding)
    return Table(str(path), file.header, file.batches, reading, file)


def _contents(path: Path) -> tuple[str, Opener]:
    if path.suffix.lower() != ".zip":
        compression = formats.COMPRESSIONS.get(path.suffix.lower())
        return formats.suffix_of(path), lambda: pa.input_stream(path, compression=compression)
    try:
        with zipfile.ZipFile(path) as archive:
            members = [each.filename for each in archive.infolist() if not each.is_dir()]
        members = [name for name in members if not Path(name).name.startswith(".")]
        tables = [name for name in members if formats.form_of(Path(name)) == "tables"] or members
        suffix = Path(tables[0]).suffix.lower() if len(tables) == 1 else ""
        if suffix not in (".csv", ".tsv", ".txt", ".data", *formats.JSON_LINES):
            raise InputError(
                f"{path} holds {listing(members, 5) or 'nothing'}. Expected one CSV file: unpack it first."
            )
        zipfile.ZipFile(path).open(tables[0]).close()
    except (zipfile.BadZipFile, RuntimeError) as error:  # the second is for a password
        raise InputError(f"Cannot read {path}: {error}. Unpack it first.") from None
    return suffix, lambda: zipfile.ZipFile(path).open(tables[0])


def _numbered_as_trained(table: Table, layout: Layout | None) -> Table:
    """Without a header only its place names a column, and leaving out the target shifts the others."""
    if not layout or layout.header or not isinstance(file := table.file, Delimited) or file.has_header:
        return table
    places = [place for place in range(layout.columns) if place not in layout.targets]
    if len(table.header) == len(places):
        file.header[:] = table.header = [f"column_{place + 1}" for place in places]
        return table.with_constants({})
    if len(table.header) != layout.columns:
        raise InputError(
            f"{table.source} has {len(table.header)} columns and no header. Expected the {layout.columns} of "
            f"the training file, or its {len(places)} without the target."
        )
    return table


def with_partitions(table: Table, path: Path, only: Collection[str] | None = None) -> Table:
    """Adds a column for each folder above the file with a name such as year=2024."""
    folders = takewhile(lambda folder: "=" in folder.name[1:], path.absolute().parents)
    wanted = {normalize_name(name) for name in only or ()}
    values = {
        name: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, _, value in (folder.name.partition("=") for folder in reversed(list(folders)))
        if name not in table.columns and (only is None or normalize_name(name) in wanted)
    }
    return table.with_constants(values) if values else table
