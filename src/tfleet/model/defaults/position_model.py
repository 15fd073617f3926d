"""The default model for a class at each pixel, token or time step: a small U-Net."""

from typing import Any

import keras
from keras import layers

from tfleet.errors import InputError
from tfleet.model.defaults import image_model, recipe
from tfleet.model.task import Task

_LEVELS = 3
_TOKEN_WIDTH = 64
_LAYERS = {
    1: (layers.Conv1D, layers.UpSampling1D, layers.Cropping1D),
    2: (layers.Conv2D, layers.UpSampling2D, layers.Cropping2D),
}


@keras.saving.register_keras_serializable("tfleet")
class _IgnoringNegatives(keras.losses.SparseCategoricalCrossentropy):
    """Data marks the positions that have no class with -1, -100 or the like."""

    def call(self, classes: Any, logits: Any) -> Any:
        return super().call(keras.ops.maximum(classes, 0), logits) * keras.ops.cast(
            classes >= 0, logits.dtype
        )


def build(task: Task) -> keras.Model:
    (spec, *other_inputs), (output, *other_outputs) = task.inputs.values(), task.outputs.values()
    positions = output.shape[:-1]
    tokens = spec.vocabulary_size and spec.shape == positions
    if other_inputs or other_outputs or len(positions) > 2 or not (tokens or spec.shape[:-1] == positions):
        raise InputError(
            f"The default model for a class at each of {positions} positions needs one target, and one input "
            "of tokens, time steps or pixels at those positions. Bring a model of your own."
        )
    convolution, enlarge, crop = _LAYERS[len(positions)]

    def block(values: keras.KerasTensor, filters: int, strides: int = 1) -> keras.KerasTensor:
        return convolution(filters, 3, strides, "same", activation="relu", kernel_initializer="he_uniform")(
            values
        )

    values = keras.Input(spec.shape, dtype=spec.dtype)
    if tokens and spec.vocabulary_size:
        ids = keras.ops.clip(values, 0, spec.vocabulary_size - 1)
        hidden = layers.Embedding(spec.vocabulary_size, _TOKEN_WIDTH)(ids)
    else:
        hidden = image_model.standardise(task)(keras.ops.cast(values, "float32"))
    width = 16 if len(positions) == 2 else _TOKEN_WIDTH
    skipped = [block(hidden, width)]
    while len(skipped) <= _LEVELS and min(skipped[-1].shape[1:-1]) >= 8:
        skipped.append(block(skipped[-1], min(width << len(skipped), 128), strides=2))
    hidden = skipped.pop()
    for finer in reversed(skipped):
        odd = tuple((0, size % 2) for size in finer.shape[1:-1])
        hidden = crop(odd if len(odd) > 1 else odd[0])(enlarge(2)(hidden))
        hidden = block(layers.Concatenate()([hidden, finer]), finer.shape[-1])
    model = keras.Model(values, layers.Dense(output.units, dtype="float32")(hidden))
    loss = recipe.loss(output)
    if output.kind == "multiclass":
        loss = _IgnoringNegatives(from_logits=True)
    model.compile(recipe.optimizer(task, 0.005, weight_decay=0.01), loss)
    return model
