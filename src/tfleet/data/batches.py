"""Which rows make up each batch. That follows from the seed and the step, whatever the number of workers."""

import mmap
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

RESIDENT_BYTES = 256 << 20
WINDOW_BYTES = 64 << 20
BLOCKS_IN_WINDOW = 512

Arrays = Mapping[str, np.ndarray]


def shard(rows: int, rank: int, workers: int) -> tuple[int, int]:
    """Where a worker's part of a batch starts, and its length."""
    each, extra = divmod(rows, workers)
    return rank * each + min(rank, extra), each + (rank < extra)


@dataclass(frozen=True)
class Batches:
    """An epoch is a series of windows, each held in memory and shuffled there.

    Data that fits is one window. Larger data is read in contiguous blocks, which suits a network volume,
    taken in a new order each epoch. A window is a whole number of batches, so only an epoch's last is short.

    Such a window is cut into as many lanes as a batch has rows, and each batch takes one row from each lane.
    A worker's part of every batch thus comes from the same lanes, and it reads no others.
    """

    arrays: Arrays
    batch_size: int
    seed: int | None  # None keeps the rows in order
    rank: int = 0
    workers: int = 1

    def for_worker(self, rank: int, workers: int) -> "Batches":
        """One worker's part of every batch."""
        return replace(self, rank=rank, workers=workers)

    def whole_batches(self, rank: int, workers: int) -> "Batches":
        """One worker's part of the batches, for a pass in which workers need not keep in step."""
        first, count = shard(self.steps, rank, workers)
        rows = slice(first * self.batch_size, (first + count) * self.batch_size)
        return self if workers == 1 else replace(self, arrays={k: v[rows] for k, v in self.arrays.items()})

    @cached_property
    def rows(self) -> int:
        return len(next(iter(self.arrays.values())))

    @cached_property
    def steps(self) -> int:
        return -(-self.rows // self.batch_size)

    @cached_property
    def _bytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    @property
    def resident(self) -> bool:
        """Whether the one window is `arrays` itself, which is read once for all epochs."""
        return self._bytes <= RESIDENT_BYTES

    @cached_property
    def window_rows(self) -> int:
        steps = self.steps if self.resident else WINDOW_BYTES * self.rows // self._bytes // self.batch_size
        return max(1, steps) * self.batch_size

    @cached_property
    def windows(self) -> int:
        return -(-self.rows // self.window_rows)

    def length(self, window: int) -> int:
        """The rows in a window, over all workers."""
        return min(self.window_rows, self.rows - window * self.window_rows)

    def order(self, epoch: int, window: int) -> np.ndarray:
        """The places of this worker's rows in the window as it is read, batch after batch."""
        order = np.arange(self.length(window), dtype=np.int32)
        if self.seed is None:
            return self._own(order) if self.resident else order[: len(self._own(order))]
        random = np.random.default_rng([self.seed, epoch, 1 + window])
        if self.resident:
            random.shuffle(order)
            return self._own(order)
        steps, tail = divmod(len(order), self.batch_size)
        lanes = random.permuted(order[: len(order) - tail].reshape(self.batch_size, steps), axis=1)
        mine, last = self._part(self.batch_size), self._part(tail)
        own = (lanes[mine] - mine.start * steps).T.ravel()
        return np.concatenate([own, order[len(own) :][: last.stop - last.start]])

    def read(self, epoch: int, window: int) -> dict[str, np.ndarray]:
        """This worker's rows of a window."""
        if self.resident:
            return dict(self.arrays)
        low, length = window * self.window_rows, self.length(window)
        if self.seed is None:
            own = self._own(np.arange(length))
            return {name: np.asarray(array[low : low + length])[own] for name, array in self.arrays.items()}
        steps, tail = divmod(length, self.batch_size)
        mine, last, end = self._part(self.batch_size), self._part(tail), low + length - tail
        spans = [
            *self._spans(epoch, low + mine.start * steps, low + mine.stop * steps),
            *self._spans(epoch, end + last.start, end + last.stop),
        ]
        return {name: np.concatenate([_read(a, span) for span in spans]) for name, a in self.arrays.items()}

    def stream(self, epoch: int, first: int = 0) -> Iterator[dict[str, np.ndarray]]:
        """An epoch's windows from the `first` on, each read while the one before is in use."""
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self.read, epoch, first)
            for window in range(first + 1, self.windows):
                current, coming = coming.result(), reader.submit(self.read, epoch, window)
                yield current
            yield coming.result()

    def _part(self, rows: int) -> slice:
        """This worker's rows of a batch. One that has none borrows the last, so as to join in the sums."""
        start, count = shard(rows, self.rank, self.workers)
        return slice(start, start + count) if count else slice(max(rows - 1, 0), rows)

    def _own(self, order: np.ndarray) -> np.ndarray:
        if self.workers == 1:
            return order
        tail = len(order) % self.batch_size
        full, last = np.split(order, [len(order) - tail])
        own = full.reshape(-1, self.batch_size)[:, self._part(self.batch_size)]
        return np.concatenate([own.ravel(), last[self._part(tail)]])

    def _spans(self, epoch: int, low: int, high: int) -> Iterator[slice]:
        """The rows that fall from `low` up to `high` when the blocks are put in the epoch's order."""
        block = -(-self.window_rows // BLOCKS_IN_WINDOW)
        starts = np.random.default_rng([self.seed or 0, epoch, 0]).permutation(np.arange(0, self.rows, block))
        lengths = np.minimum(block, self.rows - starts)
        places = np.cumsum(lengths) - lengths  # where each block falls in the epoch
        for index in np.flatnonzero((places < high) & (places + lengths > low)):
            skip, take = max(low - places[index], 0), min(high - places[index], lengths[index])
            yield slice(starts[index] + skip, starts[index] + take)


def _read(array: np.ndarray, span: slice) -> np.ndarray:
    """Touching a memory map makes the kernel fetch the rows around a block too, which are other workers'."""
    if isinstance(array.base, mmap.mmap) and isinstance(array, np.memmap) and array.flags.c_contiguous:
        start, stop = (
            array.offset % mmap.ALLOCATIONGRANULARITY + row * array.strides[0]
            for row in (span.start, span.stop)
        )
        start -= start % mmap.PAGESIZE
        array.base.madvise(mmap.MADV_RANDOM)
        array.base.madvise(mmap.MADV_WILLNEED, int(start), int(stop - start))
    return array[span]
