"""The default autoencoders: convolutional for images, dense for anything else."""

import math

import keras
from keras import layers

from tfleet.errors import InputError
from tfleet.model.defaults import image_model, recipe
from tfleet.model.task import Task

_CODE = 32
Halves = tuple[list[keras.Layer], list[keras.Layer]]


def build(task: Task) -> keras.Model:
    (spec,) = task.inputs.values()
    if spec.dtype == "string":
        raise InputError("The default autoencoder takes numbers or images, not text. Name a target instead.")
    encoder, decoder = _convolutional(task) if spec.image else _dense(task)
    halves = [keras.Sequential(encoder, name="encoder"), keras.Sequential(decoder, name="decoder")]
    model = keras.Sequential([keras.Input(spec.shape, dtype=spec.dtype), *halves])
    # Under a squared error, a sigmoid that starts on mostly black images sticks at black.
    loss = "binary_crossentropy" if spec.image else "mse"
    model.compile(recipe.optimizer(task, 0.003, weight_decay=0.01), loss)
    return model


def _code_size(task: Task) -> int:
    return min(_CODE, math.ceil(math.prod(task.input_shape) / 3))


def _dense(task: Task) -> Halves:
    size = math.prod(task.input_shape)
    sample = task.sample().reshape(-1, size)
    mean = sample.mean(axis=0, dtype=float)
    # One scale for all values, because the error weighs them all alike.
    scale = math.sqrt(sample.var(axis=0, dtype=float).mean()) or 1
    moments = {"mean": mean.tolist(), "variance": [scale**2] * size, "dtype": "float32"}
    width = min(128, max(_CODE, (1 << 22) // size))
    encoder = [
        layers.Reshape((size,), dtype="float32"),
        layers.Normalization(**moments),
        layers.Dense(width, "silu"),
        layers.Dense(_code_size(task)),
    ]
    decoder = [layers.Dense(width, "silu"), layers.Dense(size), layers.Normalization(invert=True, **moments)]
    return encoder, decoder


def _convolutional(task: Task) -> Halves:
    height, width, channels = task.input_shape
    halvings = max(1, math.ceil(math.log2(max(height, width) / 8)))
    filters = [min(16 << level, 64) for level in range(halvings)]
    grid = (math.ceil(height / 2**halvings), math.ceil(width / 2**halvings), filters[-1])
    encoder = [
        image_model.standardise(task),
        *(image_model.convolution(count, strides=2) for count in filters),
        layers.Flatten(),
        layers.Dense(_code_size(task)),
    ]
    decoder = [
        layers.Dense(math.prod(grid), "relu"),
        layers.Reshape(grid),
        *(layers.Conv2DTranspose(count, 3, 2, "same", activation="relu") for count in filters[-2::-1]),
        layers.Conv2DTranspose(channels, 3, 2, "same"),
        layers.Cropping2D(((0, (grid[0] << halvings) - height), (0, (grid[1] << halvings) - width))),
        layers.Activation("sigmoid", dtype="float32"),
    ]
    return encoder, decoder
