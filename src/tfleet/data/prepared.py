"""Prepared data on disk. Workers import this, so it needs only NumPy and the schema."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfleet.data.schema import SPLITS, Schema, Target

DESCRIPTION = "data.json"


class RawBatch(NamedTuple):
    """Rows as a client would send them to the export, with their true values and their keys."""

    signature: str
    feeds: dict[str, np.ndarray]
    targets: list[np.ndarray]
    keys: np.ndarray


class Prepared:
    """A folder that `prepare` wrote. It never changes, and does not need the source files."""

    def __init__(self, path: Path):
        self.path, self.fingerprint = path, path.name
        description = json.loads((path / DESCRIPTION).read_text())
        self.schema = Schema.model_validate(description["schema"])
        self._rows: dict[str, int] = description["rows"]
        self.notes: list[str] = description["notes"]

    def rows(self, split: str) -> int:
        return self._rows[split]

    def arrays(self, split: str) -> dict[str, np.ndarray]:
        """Read-only memory maps, named as the schema says."""
        return {path.stem: np.load(path, mmap_mode="r") for path in sorted((self.path / split).glob("*.npy"))}

    def indices(self, split: str) -> np.ndarray:
        """Where each of the split's rows is among all the rows that have a target."""
        return np.load(self.path / f"{split}.npy", mmap_mode="r")

    def keys(self) -> np.ndarray:
        return np.load(self.path / "keys.npy", mmap_mode="r")

    def seen(self) -> np.ndarray:
        """The sorted keys of the training and validation rows."""
        seen = np.concatenate([self.keys()[self.indices(split)] for split in ("train", "validation")])
        seen.sort()
        return seen

    def raw(
        self, split: str, schema: Schema | None = None, *, limit: int | None = None
    ) -> Iterator[RawBatch]:
        """The split's rows in the order of `arrays`, for this data's export or for another version's.

        Raises InputError, while iterating, if the data lacks what the other version takes.
        """
        from tfleet.data.raw import batches

        return batches(self, split, schema or self.schema, limit)

    def summary(self) -> list[str]:
        """Short lines that say how the data was read."""
        from tfleet.data.text import listing

        def task(target: Target) -> str:
            if not target.classes:
                return "regression" + (f", shape {target.shape}" if target.shape else "")
            return f"classification, {len(target.classes):,} classes: {listing(target.classes, 10)}"

        schema = self.schema
        lines = ["Rows: " + ", ".join(f"{self.rows(split):,} {split}" for split in SPLITS)]
        lines += [f"Target {target.name}: {task(target)}" for target in schema.targets] or [
            "Task: autoencoder"
        ]
        kinds = defaultdict(list)
        for column in schema.columns:
            kinds[column.kind].append(
                column.name + (f" ({len(column.vocabulary):,})" if column.vocabulary else "")
            )
        lines += [f"{kind.capitalize()} columns: {listing(names)}" for kind, names in kinds.items()]
        for array in schema.arrays:
            shape = " x ".join(map(str, array.shape)) or "one value"
            lines.append(f"Images: {shape}" if array.image else f"Array {array.name}: {shape}, {array.dtype}")
        reasons = defaultdict(list)
        for name, why in schema.left_out.items():
            reasons[why].append(name)
        return lines + [f"Left out {listing(names)}: {why}" for why, names in reasons.items()] + self.notes
