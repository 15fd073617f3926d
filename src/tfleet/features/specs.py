"""The inputs and outputs of a model, as its `build` function is told them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    dtype: Literal["float32", "int32", "string"] = "float32"
    vocabulary_size: int | None = None  # for integer ids: the `input_dim` of an Embedding
    continuous: int = 0  # of a table's features, how many lead the vector; the rest are 0 or 1
    image: bool = False


@dataclass(frozen=True)
class Output:
    kind: Literal["regression", "binary", "multiclass", "multilabel", "reconstruction"]
    shape: tuple[int, ...]
    classes: tuple[str, ...] = ()

    @property
    def units(self) -> int:
        return self.shape[-1]
