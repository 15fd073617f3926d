"""A SavedModel with what is known about it, however it was made."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from tfleet.features.schema import Schema
from tfleet.runtime.references import References
from tfleet.store import Store, files, versions

if TYPE_CHECKING:
    from tfleet.runtime.servable import Servable


class Artifact:
    """A folder with a SavedModel, its schema and the keys of the rows that it trained on.

    It may be a version in a store or an export that has no version yet. Nothing is read until it is used,
    and only `servable` and `run` need TensorFlow.

    Args:
        path: The folder.
        version: Its number, if it is in a store.
        references: The file of its reference rows.

    Example:
        with Artifact.of(store, "sales", 3) as artifact:
            print(metrics(score(artifact, data).outcomes, artifact.schema))
    """

    def __init__(self, path: Path, version: int | None = None, references: Path | None = None) -> None:
        self.path, self.version, self._references = path, version, references
        self.label = f"version {version}" if version else "the export"

    @classmethod
    def of(cls, store: Store, name: str, version: int) -> Self:
        return cls(store.version(name, version), version, versions.references(store, name, version))

    @classmethod
    def describe(cls, folder: Path, schema: Schema, seen: np.ndarray) -> Self:
        """Makes an artifact of the SavedModel in a folder."""
        (folder / versions.SCHEMA).write_text(schema.model_dump_json())
        np.save(folder / versions.SEEN_ROWS, seen)
        return cls(folder)

    @cached_property
    def schema(self) -> Schema:
        return Schema.model_validate_json((self.path / versions.SCHEMA).read_bytes())

    @cached_property
    def metrics(self) -> dict[str, float]:
        """On its own test rows, as recorded when it got its version."""
        record = self.path / versions.RECORD
        return versions.Record.model_validate_json(record.read_bytes()).metrics if record.exists() else {}

    @cached_property
    def references(self) -> References | None:
        """Some of its own held-out rows. Releases up to 0.2.0 kept none. Raises TfleetError if damaged."""
        return (
            References.load(self._references) if self._references and files.exists(self._references) else None
        )

    @cached_property
    def seen(self) -> np.ndarray:
        """The sorted keys of the training and validation rows."""
        return np.load(self.path / versions.SEEN_ROWS, mmap_mode="r")

    def trained_on(self, keys: np.ndarray) -> np.ndarray:
        """Whether each row, by its key, was among the training or validation rows."""
        return self.seen[np.searchsorted(self.seen, keys).clip(max=len(self.seen) - 1)] == keys

    @cached_property
    def servable(self) -> "Servable":
        from tfleet.runtime.servable import Servable

        return Servable(self.path)

    def run(self, signature: str, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return self.servable.run(signature, feeds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if servable := vars(self).pop("servable", None):
            servable.close()
