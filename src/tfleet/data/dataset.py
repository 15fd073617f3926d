"""Prepared data, and the only way in which other packages read it."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfleet.cells.text import listing
from tfleet.data.batches import Batches
from tfleet.data.row_store import RowStore
from tfleet.data.serving_inputs import RequestBatch, SplitRows, requests
from tfleet.data.split import SPLITS
from tfleet.features.schema import Schema

DESCRIPTION = "data.json"
Rows = dict[str, np.ndarray]
"""Prepared rows: an array for each of the schema's groups and targets."""


class Dataset:
    """Rows that are split and prepared. A dataset never changes, and does not need its source files.

    A split is "train", "validation" or "test". Every method numbers a split's rows in the same order.

    Args:
        path: A folder that `tfleet.data.cache.prepare` wrote.

    Example:
        data = prepare(DataSpec(path="sales.csv", target="price"), cache)
        first = data.take("train", slice(32))
        for batch in data.requests("test"):
            answers = artifact.run(batch.signature, batch.feeds)
    """

    def __init__(self, path: Path):
        self.path, self.fingerprint = path, path.name
        description = json.loads((path / DESCRIPTION).read_text())
        self.schema = Schema.model_validate(description["schema"])
        self._rows: dict[str, int] = description["rows"]
        self.notes: list[str] = description["notes"]
        self.added: list[str] = description.get("added", [])  # columns that the first file does not have

    def rows(self, split: str) -> int:
        return self._rows[split]

    def batches(self, split: str, batch_size: int, seed: int | None) -> Batches:
        """The batches of each epoch, which follow from the seed. With no seed, rows keep their order."""
        return Batches(self.arrays(split), batch_size, seed)

    def take(self, split: str, places: slice | np.ndarray) -> Rows:
        """Some prepared rows, in memory."""
        return {name: np.array(array[places]) for name, array in self.arrays(split).items()}

    def chunks(self, split: str, size: int) -> Iterator[Rows]:
        """All prepared rows of a split, `size` at a time."""
        return (self.take(split, slice(start, start + size)) for start in range(0, self.rows(split), size))

    def cells(self, split: str, places: np.ndarray, names: list[str]) -> pa.RecordBatch:
        """Some rows of some columns, parsed but not yet scaled or coded."""
        return RowStore(self.path).take(np.asarray(self.indices(split)[places]), names)

    def tensor(self, split: str, index: int) -> np.ndarray:
        """The values of one of the schema's arrays. They are read only as they are indexed."""
        return self.arrays(split)[f"input-{index}"]

    def target(self, split: str, index: int) -> np.ndarray:
        """As `tensor`, for one of the schema's targets."""
        return self.arrays(split)[f"target-{index}"]

    def requests(
        self, split: str, schema: Schema | None = None, *, limit: int | None = None
    ) -> Iterator[RequestBatch]:
        """A split as requests to this data's export, or to one that was made with another `schema`.

        Raises InputError, while iterating, if the data lacks what that export takes.
        """
        rows = SplitRows(
            self.schema, RowStore(self.path), self.keys(), self.indices(split)[:limit], self.arrays(split)
        )
        return requests(rows, schema or self.schema)

    def seen(self) -> np.ndarray:
        """The sorted keys of the training and validation rows."""
        seen = np.concatenate([self.keys()[self.indices(split)] for split in ("train", "validation")])
        seen.sort()
        return seen

    def summary(self) -> list[str]:
        """Short lines that say how the data was read."""
        schema = self.schema
        lines = ["Rows: " + ", ".join(f"{self.rows(split):,} {split}" for split in SPLITS)]
        lines += [f"Target {target.name}: {target.label}" for target in schema.targets] or [
            "Task: autoencoder"
        ]
        kinds, reasons = defaultdict(list), defaultdict(list)
        for column in schema.columns:
            kinds[column.kind].append(column.label)
        lines += [f"{kind.capitalize()} columns: {listing(names)}" for kind, names in kinds.items()]
        lines += [array.label for array in schema.arrays]
        for name, why in schema.left_out.items():
            reasons[why].append(name)
        return lines + [f"Left out {listing(names)}: {why}" for why, names in reasons.items()] + self.notes

    # The files themselves, for use inside this package.

    def arrays(self, split: str) -> Rows:
        """Read-only memory maps."""
        return {path.stem: np.load(path, mmap_mode="r") for path in sorted((self.path / split).glob("*.npy"))}

    def indices(self, split: str) -> np.ndarray:
        """Where each of the split's rows is among all the rows that have a target."""
        return np.load(self.path / f"{split}.npy", mmap_mode="r")

    def keys(self) -> np.ndarray:
        return np.load(self.path / "keys.npy", mmap_mode="r")


def checksums(folder: Path) -> dict[str, int]:
    found = {}
    for path in sorted(folder.rglob("*.*")):
        if path.name != DESCRIPTION:
            with path.open("rb") as file:
                checksum = 0
                while block := file.read(1 << 20):
                    checksum = zlib.crc32(block, checksum)
            found[path.relative_to(folder).as_posix()] = checksum
    return found


def is_whole(folder: Path) -> bool:
    """Whether a folder holds a dataset whose files are as they were written."""
    try:
        data = Dataset(folder)
        if expected := json.loads((folder / DESCRIPTION).read_text()).get("checksums"):
            return expected.items() <= checksums(folder).items()
        return all(data.arrays(split) for split in SPLITS) and len(RowStore(folder)) == len(data.keys())
    except (OSError, ValueError, KeyError, EOFError, TypeError):
        return False
