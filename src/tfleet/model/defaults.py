"""The models used when a job brings none."""

import math

import keras
from keras import layers

from tfleet.model.task import Input, Output, Task

_LOSSES = {
    "regression": keras.losses.MeanSquaredError,
    "binary": lambda: keras.losses.BinaryCrossentropy(from_logits=True),
    "multiclass": lambda: keras.losses.SparseCategoricalCrossentropy(from_logits=True),
}


def schedule(inputs: dict[str, Input], rows: int) -> tuple[int, int]:
    """The epochs and batch size that suit the default model."""
    batch_size = min(256, max(32, 2 ** int(math.log2(max(rows // 32, 1)))))
    steps = 3000
    return min(200, max(3, steps * batch_size // rows)), batch_size


def build(task: Task) -> tuple[keras.Model, list[keras.callbacks.Callback]]:
    inputs = [keras.Input(spec.shape, dtype=spec.dtype) for spec in task.inputs.values()]
    parts = list(map(_embed, inputs, task.inputs.values()))
    hidden = layers.Concatenate()(parts) if len(parts) > 1 else parts[0]
    for units in (128, 128):
        hidden = layers.Dense(units, "relu")(hidden)
    outputs = [_head(hidden, spec) for spec in task.outputs.values()]
    model = keras.Model(inputs, outputs)
    rate = keras.optimizers.schedules.CosineDecay(2e-3, task.epochs * task.steps_per_epoch)
    model.compile(keras.optimizers.AdamW(rate), [_LOSSES[spec.kind]() for spec in task.outputs.values()])
    return model, []


def _embed(values: keras.KerasTensor, spec: Input) -> keras.KerasTensor:
    if spec.vocabulary_size:
        values = layers.Embedding(spec.vocabulary_size, 16)(values)
    return layers.Flatten()(values)


def _head(hidden: keras.KerasTensor, spec: Output) -> keras.KerasTensor:
    return layers.Dense(math.prod(spec.shape), dtype="float32")(hidden)
