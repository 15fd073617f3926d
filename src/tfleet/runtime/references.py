"""A bounded sample of rows, as requests with their truth, on which later versions are judged."""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from tfleet.data.dataset import Dataset
from tfleet.data.serving_inputs import RequestBatch
from tfleet.errors import TfleetError
from tfleet.features.schema import Schema
from tfleet.store import files

MOST_ROWS, MOST_BYTES = 10_000, 32 << 20
ENOUGH_ROWS = 2000  # for the noise of a comparison to be below its least allowance
_REQUEST_BYTES = 4 << 20


@dataclass(frozen=True)
class References:
    """They need neither the source files nor the prepared data."""

    held_out: bool  # else they are training rows
    signature: str
    feeds: dict[str, np.ndarray]
    targets: list[np.ndarray]
    keys: np.ndarray

    @classmethod
    def of(cls, data: Dataset, schema: Schema | None = None, *, held_out: bool = True) -> Self:
        """Test rows, with validation rows if they are few. Training rows only if the data has no others."""
        splits = ["test", "validation"] if data.rows("test") < ENOUGH_ROWS else ["test"]
        held_out = held_out and any(map(data.rows, splits))
        splits = splits if held_out else ["train"]
        # At random, because a stride could fall in step with the order of the rows.
        total = sum(map(data.rows, splits))
        chosen = np.random.default_rng(0).choice(total, min(total, MOST_ROWS), replace=False)
        parts, start, most = [], 0, MOST_ROWS
        for batch in chain.from_iterable(data.requests(split, schema) for split in splits):
            rows = len(batch.keys)
            size = sum(_bytes(_compact(array)) for array in (*batch.feeds.values(), *batch.targets))
            most = min(most, max(1, MOST_BYTES * rows // size))
            ranks = np.flatnonzero((chosen[:most] >= start) & (chosen[:most] < start + rows))
            places = chosen[ranks] - start
            arrays = (batch.keys, *batch.feeds.values(), *batch.targets)
            parts.append([ranks, *(array[places] for array in arrays)])
            start += rows
        ranks, *columns = map(np.concatenate, zip(*parts, strict=True))
        keys, *values = (column[ranks < most] for column in columns)
        feeds = dict(zip(batch.feeds, values, strict=False))
        return cls(held_out, batch.signature, feeds, values[len(feeds) :], keys)

    def requests(self) -> Iterator[RequestBatch]:
        step = max(1, _REQUEST_BYTES * len(self.keys) // sum(map(_bytes, self.feeds.values())))
        for part in (slice(start, start + step) for start in range(0, len(self.keys), step)):
            feeds = {name: values[part] for name, values in self.feeds.items()}
            yield RequestBatch(self.signature, feeds, [each[part] for each in self.targets], self.keys[part])

    def save(self, path: Path) -> None:
        values = [*self.feeds.values(), *self.targets]
        about = {"held_out": self.held_out, "signature": self.signature, "inputs": list(self.feeds)}
        about["dtypes"] = [array.dtype.name for array in values]
        arrays = {f"values-{place}": _compact(array) for place, array in enumerate(values)}
        files.write_arrays(path, arrays | {"about": np.array(json.dumps(about)), "keys": self.keys})

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path) as archive:
                about, keys = json.loads(archive["about"].item()), archive["keys"]
                values = [_restored(archive[f"values-{n}"], dtype) for n, dtype in enumerate(about["dtypes"])]
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError, NotImplementedError):
            raise TfleetError(f"{path} is damaged") from None
        feeds = dict(zip(about["inputs"], values, strict=False))
        return cls(about["held_out"], about["signature"], feeds, values[len(feeds) :], keys)


def _bytes(array: np.ndarray) -> int:
    return sum(len(text) + 1 for text in array.flat) if array.dtype == object else array.nbytes


def _compact(array: np.ndarray) -> np.ndarray:
    """Text as JSON, because NumPy would pickle it, and pixels as the bytes that they are."""
    if array.dtype == object:
        return np.frombuffer(json.dumps(array.tolist(), ensure_ascii=False).encode(), np.uint8)
    with np.errstate(invalid="ignore"):
        small = array.astype(np.uint8)
    return small if array.ndim > 1 and np.array_equal(small, array) else array


def _restored(array: np.ndarray, dtype: str) -> np.ndarray:
    return np.array(json.loads(array.tobytes()), object) if dtype == "object" else array.astype(dtype)
