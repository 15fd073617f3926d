"""A Parquet file as a table."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from tfleet.cells.table import Reading, Table, simplify
from tfleet.errors import InputError

_BATCH_CELLS = 1 << 20


def open_parquet(path: Path, reading: Reading) -> Table:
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
