"""The models of the scaling benchmark. Each worker pins itself to one core if `params.cores` lists some."""

import json
import os
from pathlib import Path

import keras
from keras import layers


def transformer(ids):
    x = layers.Embedding(8000, 256)(ids)
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 64)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(256)(layers.Dense(1024, "relu")(x)))
    return layers.GlobalAveragePooling1D()(x)


def lstm(ids):
    return layers.LSTM(128)(layers.Embedding(8000, 128)(ids))


def residual(x):
    def convolve(x, filters, strides=1):
        return layers.BatchNormalization()(layers.Conv2D(filters, 3, strides, "same", use_bias=False)(x))

    for filters in (32, 64, 128):
        x = layers.ReLU()(convolve(x, filters, 2))
        x = layers.ReLU()(x + convolve(layers.ReLU()(convolve(x, filters)), filters))
    return layers.GlobalAveragePooling2D()(x)


def cifar(x):
    for pair in ((16, 32), (64, 128)):
        for filters in pair:
            x = layers.Conv2D(filters, 3, padding="same", activation="relu")(x)
        x = layers.MaxPooling2D(2)(x)
    return layers.Dense(256, "relu")(layers.Dense(512, "relu")(layers.Flatten()(x)))


def dense(x):
    return layers.Dense(1024, "relu")(layers.Dense(1024, "relu")(x))


def embeddings(ids):
    both = [layers.Embedding(125_000, 32)(ids[:, column]) for column in range(2)]
    return layers.Dense(64, "relu")(layers.Concatenate()(both))


def build(task):
    if cores := task.params.get("cores"):
        rank = json.loads(os.environ.get("TF_CONFIG", "{}")).get("task", {}).get("index", 0)
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), {cores[rank % len(cores)]})
    (spec,) = task.inputs.values()
    rows = keras.Input(spec.shape, dtype=spec.dtype)
    model = keras.Model(rows, layers.Dense(task.units)(globals()[task.params["model"]](rows)))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model
