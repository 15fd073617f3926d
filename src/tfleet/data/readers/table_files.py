"""Opens a file as a table, by its suffix."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from tfleet.cells.table import Reading, Table, simplify
from tfleet.data.readers.delimited import Delimited
from tfleet.errors import InputError

PARQUET = (".parquet", ".pq", ".parq")
_CONVERT_FIRST = {
    **dict.fromkeys((".xlsx", ".xls", ".xlsm", ".ods", ".numbers"), "Save the sheet as CSV UTF-8"),
    **dict.fromkeys((".zip", ".xz", ".7z", ".tar", ".tgz", ".rar"), "Unpack it first"),
    **dict.fromkeys((".json", ".jsonl", ".pkl", ".feather"), "Convert it first"),
    **dict.fromkeys((".py", ".ipynb"), "A model's code goes in a job file, as `model: FILE.py:build`"),
}
_BATCH_CELLS = 1 << 20


def open_table(path: Path | str, reading: Reading | None = None) -> Table:
    """Opens CSV, TSV (plain or compressed) or Parquet."""
    path, reading = Path(path), reading or Reading()
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    if fix := _CONVERT_FIRST.get(".tar" if ".tar" in suffixes else path.suffix.lower()):
        raise InputError(f"Cannot read {path}: expected CSV, TSV or Parquet. {fix}.")
    if set(suffixes) & set(PARQUET):
        return _open_parquet(path, reading)
    file = Delimited.open(path, reading.encoding, reading.separator, reading.header)
    return Table(str(path), file.header, file.batches, reading, file)


def _open_parquet(path: Path, reading: Reading) -> Table:
    from pyarrow import parquet

    def read() -> Iterator[pa.RecordBatch]:
        try:
            with parquet.ParquetFile(path, buffer_size=1 << 18, pre_buffer=False) as file:
                yield pa.RecordBatch.from_pylist([], file.schema_arrow)
                rows = max(_BATCH_CELLS // max(len(file.schema_arrow), 16), 256)
                for cells in file.iter_batches(rows, use_threads=False):
                    yield pa.record_batch([simplify(column) for column in cells.columns], cells.schema.names)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Cannot read {path} as Parquet: {str(error)[:200]}") from None

    return Table(str(path), next(read()).schema.names, lambda: filter(len, read()), reading)
