"""Every row of the source, parsed once and kept as a memory-mapped Arrow file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfleet.data import row_keys

ROWS_FILE = "rows.arrow"
BLOCK_BYTES = 16 << 20
_BLOCK_ROWS = 1 << 17


def blocks(indices: np.ndarray, row_bytes: float, most: int = _BLOCK_ROWS) -> Iterator[np.ndarray]:
    """Pieces of `indices` whose rows fit in memory together."""
    size = max(1, min(most, int(BLOCK_BYTES / max(row_bytes, 1))))
    return (indices[start : start + size] for start in range(0, len(indices), size))


class RowStore:
    """Numbers are float64, dates timestamps, text is as it was written, and an array is its rows' hashes."""

    def __init__(self, folder: Path):
        file = pa.memory_map(str(folder / ROWS_FILE))
        reader = pa.ipc.open_file(file)
        self.names: list[str] = reader.schema.names
        self._batches = [reader.get_batch(i) for i in range(reader.num_record_batches)]
        self._starts = np.cumsum([0, *map(len, self._batches)])
        self._row_bytes = file.size() / max(len(self), 1)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def scan(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        return (batch.select(names) for batch in self._batches)

    def take(self, indices: np.ndarray, names: list[str]) -> pa.RecordBatch:
        # Arrow's own take would first join the batches in memory.
        order = None if (indices[1:] > indices[:-1]).all() else np.argsort(indices)
        ordered = indices if order is None else indices[order]
        pieces = np.split(ordered, np.searchsorted(ordered, self._starts[1:-1]))
        taken = pa.concat_batches(
            batch.select(names).take(piece - start)
            for batch, start, piece in zip(self._batches, self._starts, pieces, strict=False)
            if len(piece)
        )
        return taken if order is None else taken.take(np.argsort(order))

    def gather(self, indices: np.ndarray, names: list[str]) -> Iterator[pa.RecordBatch]:
        """These rows in this order, a block at a time."""
        return (self.take(block, names) for block in self.blocks(indices))

    def blocks(self, indices: np.ndarray, most: int = _BLOCK_ROWS) -> Iterator[np.ndarray]:
        return blocks(indices, self._row_bytes / 4, most)  # wide tables need long blocks to be quick

    def hashes(self, names: list[str]) -> np.ndarray:
        """A hash of each row's values in some columns."""
        found = np.empty(len(self), np.uint64)
        for start, batch in zip(self._starts, self.scan(names), strict=False):
            found[start : start + len(batch)] = row_keys.of_rows(batch)
        return found
