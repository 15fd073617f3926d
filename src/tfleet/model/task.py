"""What a `build(task)` function is told about the problem."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tfleet.features.specs import Input, Output


@dataclass(frozen=True)
class Task:
    """The prepared inputs and the outputs wanted, by name.

    Attributes:
        inputs: The shape and type of one row of each model input. A table has one, called `features`.
        outputs: The kind, shape and classes of each output, by its target's name.
        rows: The number of training rows.
        batch_size: The rows in a step, over all workers.
        epochs: The most epochs that the run will take.
        params: The job file's own `params`.
        sample: Returns the prepared inputs of some training rows, as for a layer's `adapt`.

    Example:
        def build(task):
            model = keras.Sequential([keras.Input(task.input_shape), Dense(32, "relu"), Dense(task.units)])
            model.compile("adam", "mse")
            return model
    """

    inputs: dict[str, Input]
    outputs: dict[str, Output]
    rows: int
    batch_size: int
    epochs: int
    params: dict[str, Any]
    sample: Callable[[], Any] = field(repr=False)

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
