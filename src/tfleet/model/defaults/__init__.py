"""The models used when a job brings none. Importing this lets Keras load their `.keras` files."""

import math

import keras

from tfleet.features.specs import Input
from tfleet.model.defaults import autoencoders, image_model, position_model, table_model
from tfleet.model.defaults.recipe import BestEpoch
from tfleet.model.task import Task


def schedule(inputs: dict[str, Input], rows: int) -> tuple[int, int]:
    """The epochs and batch size that suit the default model."""
    if image_model.suits(inputs):
        epochs, plenty, batch_size = 25, 8_000, min(max(rows // 64, 16), 128)
    elif all(spec.dtype == "string" for spec in inputs.values()):
        epochs, plenty, batch_size = 15, 10_000, min(max(rows // 16, 32), 512)
    else:
        epochs, plenty = 50, 20_000
        batch_size = min(max(rows // 16, 32), 256 if rows < 200_000 else 1024)
    # Past `plenty`, a hundred times the rows get ten times the work, but every row is seen.
    return math.ceil(epochs * min(1, math.sqrt(plenty / rows))), 1 << int(math.log2(batch_size))


def build(task: Task) -> tuple[keras.Model, list[keras.callbacks.Callback]]:
    if any(output.kind == "reconstruction" for output in task.outputs.values()):
        model = autoencoders.build(task)
    elif any(output.classes and len(output.shape) > 1 for output in task.outputs.values()):
        model = position_model.build(task)
    else:
        model = image_model.build(task) if image_model.suits(task.inputs) else table_model.build(task)
    return model, [BestEpoch(task.rows)]
