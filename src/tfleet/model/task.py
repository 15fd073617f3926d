"""What a `build(task)` function is told about the problem."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    dtype: Literal["float32", "int32"] = "float32"
    vocabulary_size: int | None = None  # for integer ids: the `input_dim` of an Embedding
    continuous: int = 0  # of a table's features, how many lead the vector; the rest are 0 or 1
    image: bool = False


@dataclass(frozen=True)
class Output:
    kind: Literal["regression", "binary", "multiclass", "reconstruction"]
    shape: tuple[int, ...]
    classes: tuple[str, ...] = ()

    @property
    def units(self) -> int:
        return self.shape[-1]


@dataclass(frozen=True)
class Task:
    """The prepared inputs and the outputs wanted, by name.

    Example:
        def build(task):
            model = keras.Sequential([keras.Input(task.input_shape), Dense(32, "relu"), Dense(task.units)])
            model.compile("adam", "mse")
            return model
    """

    inputs: dict[str, Input]
    outputs: dict[str, Output]
    rows: int  # training rows
    batch_size: int
    epochs: int
    params: dict[str, Any]  # the job file's own `params`
    sample: Callable[[], Any] = field(repr=False)  # prepared inputs of some training rows, as for `adapt`

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.rows // self.batch_size)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return _only(self.inputs, "inputs").shape

    @property
    def units(self) -> int:
        """The output layer's width: 1 for a number or two classes, else the number of classes."""
        return _only(self.outputs, "outputs").units

    @property
    def kind(self) -> str:
        return _only(self.outputs, "outputs").kind


def _only(parts: dict[str, Any], attribute: str) -> Any:
    if len(parts) > 1:
        raise ValueError(f"This task has several {attribute} ({', '.join(parts)}). Use task.{attribute}.")
    return next(iter(parts.values()))
