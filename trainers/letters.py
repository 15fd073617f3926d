"""Autoencoders of two nested models. The export's `code` comes from the one named "encoder"."""

import math

import keras
from keras import layers

from tfleet import Task


def dense(task: Task) -> keras.Model:
    encoder = [layers.Flatten(), *(layers.Dense(width, "relu") for width in (64, 32, 16))]
    decoder = [layers.Dense(width, "relu") for width in (32, 64, math.prod(task.input_shape))]
    model = _join(task, encoder, decoder)
    model.compile("rmsprop", "mse")
    return model


def convolutional(task: Task) -> keras.Model:
    encoder = []
    for filters in (16, 32, 64):
        encoder += [layers.Conv2D(filters, 3, padding="same", activation="relu"), layers.MaxPooling2D(2)]
    decoder = [
        layers.Conv2DTranspose(32, 3, strides=2, padding="valid", activation="relu"),
        layers.Conv2DTranspose(16, 3, strides=2, padding="same", activation="relu"),
        layers.Conv2DTranspose(1, 3, strides=2, padding="same", activation="sigmoid"),
    ]
    model = _join(task, encoder, decoder)
    model.compile(keras.optimizers.SGD(1.0), "binary_crossentropy")
    return model


def _join(task: Task, encoder: list[keras.Layer], decoder: list[keras.Layer]) -> keras.Model:
    halves = [keras.Sequential(encoder, name="encoder"), keras.Sequential(decoder, name="decoder")]
    return keras.Sequential([keras.Input(task.input_shape), *halves])
