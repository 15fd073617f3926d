"""Which rows make up each batch. That follows from the seed and the step, whatever the number of workers."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

RESIDENT_BYTES = 256 << 20
WINDOW_BYTES = 64 << 20
BLOCKS_IN_WINDOW = 512

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Batches:
    """An epoch is a series of windows, each held in memory and shuffled there.

    Data that fits is one window. Larger data is read in contiguous blocks, which suits a network volume,
    taken in a new order each epoch. A window is a whole number of batches, so only an epoch's last is short.
    """

    arrays: Arrays
    batch_size: int
    seed: int | None  # None keeps the rows in order

    @cached_property
    def rows(self) -> int:
        return len(next(iter(self.arrays.values())))

    @cached_property
    def steps(self) -> int:
        return -(-self.rows // self.batch_size)

    @cached_property
    def window_rows(self) -> int:
        size = sum(array.nbytes for array in self.arrays.values())
        if size <= RESIDENT_BYTES:
            return self.steps * self.batch_size
        return max(1, WINDOW_BYTES * self.rows // size // self.batch_size) * self.batch_size

    @cached_property
    def windows(self) -> int:
        return -(-self.rows // self.window_rows)

    def order(self, epoch: int, window: int) -> np.ndarray:
        """The order in which a window's rows are used."""
        order = np.arange(min(self.window_rows, self.rows - window * self.window_rows), dtype=np.int32)
        if self.seed is not None:
            np.random.default_rng([self.seed, epoch, 1 + window]).shuffle(order)
        return order

    def read(self, epoch: int, window: int) -> dict[str, np.ndarray]:
        spans = list(self._spans(epoch, window))
        return {name: np.concatenate([array[span] for span in spans]) for name, array in self.arrays.items()}

    def stream(self, epoch: int, first: int = 0) -> Iterator[dict[str, np.ndarray]]:
        """An epoch's windows from the `first` on, each read while the one before is in use."""
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self.read, epoch, first)
            for window in range(first + 1, self.windows):
                current, coming = coming.result(), reader.submit(self.read, epoch, window)
                yield current
            yield coming.result()

    def _spans(self, epoch: int, window: int) -> Iterator[slice]:
        low, high = window * self.window_rows, min((window + 1) * self.window_rows, self.rows)
        if self.seed is None or self.windows == 1:
            yield slice(low, high)
            return
        block = -(-self.window_rows // BLOCKS_IN_WINDOW)
        starts = np.random.default_rng([self.seed, epoch, 0]).permutation(np.arange(0, self.rows, block))
        lengths = np.minimum(block, self.rows - starts)
        places = np.cumsum(lengths) - lengths  # where each block falls in the epoch
        for index in np.flatnonzero((places < high) & (places + lengths > low)):
            skip, take = max(low - places[index], 0), min(high - places[index], lengths[index])
            yield slice(starts[index] + skip, starts[index] + take)
