"""A SavedModel with what is known about it, however it was made."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from tfleet.features.schema import Schema
from tfleet.store import versions

if TYPE_CHECKING:
    from tfleet.runtime.servable import Servable


class Artifact:
    """A folder with a SavedModel, its schema and the keys of the rows that it trained on.

    It may be a version in a store or an export that has no version yet. Nothing is read until it is used,
    and only `servable` and `run` need TensorFlow.

    Args:
        path: The folder.
        label: How messages name it, such as "version 3".

    Example:
        with Artifact(store.version("sales", 3), "version 3") as artifact:
            print(metrics(score(artifact, data).outcomes, artifact.schema))
    """

    def __init__(self, path: Path, label: str = "the export") -> None:
        self.path, self.label = path, label

    @classmethod
    def describe(cls, folder: Path, schema: Schema, seen: np.ndarray) -> Self:
        """Makes an artifact of the SavedModel in a folder."""
        (folder / versions.SCHEMA).write_text(schema.model_dump_json())
        np.save(folder / versions.SEEN_ROWS, seen)
        return cls(folder)

    @cached_property
    def schema(self) -> Schema:
        return Schema.model_validate_json((self.path / versions.SCHEMA).read_bytes())

    def trained_on(self, keys: np.ndarray) -> np.ndarray:
        """Whether each row, by its key, was among the training or validation rows."""
        return np.isin(keys, np.load(self.path / versions.SEEN_ROWS))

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
