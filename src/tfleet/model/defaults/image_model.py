"""The default model for images: a small convolutional network, as deep as their size needs."""

import math

import keras
from keras import layers

from tfleet.features.specs import Input
from tfleet.model.defaults import recipe
from tfleet.model.task import Task


def suits(inputs: dict[str, Input]) -> bool:
    """Images, or a sole array of floats in their shape, such as pixels that are already divided by 255."""
    spec, *others = inputs.values()
    shaped = len(spec.shape) == 3 and min(spec.shape[:2]) >= 8 and spec.shape[2] <= 4
    return spec.image or (not others and shaped and spec.dtype == "float32")


def standardise(task: Task) -> keras.Layer:
    """Gives each channel a mean of 0 and a variance of 1."""
    pixels = task.sample().reshape(-1, task.input_shape[-1])
    mean, variance = pixels.mean(axis=0, dtype=float), pixels.var(axis=0, dtype=float)
    variance[variance == 0] = 1
    return layers.Normalization(mean=mean.tolist(), variance=variance.tolist(), dtype="float32")


def convolution(filters: int, strides: int = 1) -> keras.Layer:
    return layers.Conv2D(filters, 3, strides, "same", activation="relu", kernel_initializer="he_uniform")


def build(task: Task) -> keras.Model:
    image = keras.Input(task.input_shape)
    hidden = standardise(task)(image)
    # Striding first keeps the cost of a large image near that of a small one.
    while max(hidden.shape[1:3]) > 48:
        hidden = convolution(16, strides=2)(hidden)
    filters = 32
    while max(hidden.shape[1:3]) > 4:
        hidden = layers.MaxPooling2D(2, padding="same")(convolution(filters)(hidden))
        filters = min(2 * filters, 128)
    hidden = layers.Dropout(0.25)(layers.Flatten()(hidden))
    hidden = layers.Dropout(0.25)(layers.Dense(256, "relu")(hidden))
    outputs = [
        layers.Dense(math.prod(output.shape), name=name, dtype="float32")(hidden)
        for name, output in zip(recipe.head_names(task), task.outputs.values(), strict=True)
    ]
    model = keras.Model(image, outputs)
    optimizer = recipe.optimizer(task, 0.002, weight_decay=0.1)
    model.compile(optimizer, [recipe.loss(output) for output in task.outputs.values()])
    return model
