"""A small job with a user's own model, whose second file must reach the pods too."""

import numpy as np
import pandas as pd

MODEL = '''\
import time
from pathlib import Path

import keras

from widths import WIDTH


def linger(epoch, logs):
    """Holds the run open for as long as a test wants, without changing what it learns."""
    if Path("/store/slow").exists():
        time.sleep(2)


def build(task):
    layers = [keras.layers.Dense(WIDTH, "relu"), keras.layers.Dropout(0.1), keras.layers.Dense(task.units)]
    model = keras.Sequential([keras.Input(task.input_shape), *layers])
    model.compile(keras.optimizers.Adam(0.01), "mse")
    return model, [keras.callbacks.LambdaCallback(on_epoch_end=linger)]


def useless(task):
    model, _ = build(task)
    model.compile(keras.optimizers.SGD(0.0), "mse")
    return model


def greedy(task):
    return b"x" * (2 << 30)


def broken(task):
    return 1 / 0
'''


def write(folder):
    x = np.random.default_rng(0).normal(size=(200, 2))
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": 3 * x[:, 0] - x[:, 1]}).to_csv(
        folder / "points.csv", index=False
    )
    (folder / "model.py").write_text(MODEL)
    (folder / "widths.py").write_text("WIDTH = 16\n")
    text = "name: points\ndata: {path: points.csv, target: y}\nmodel: model.py:build\ntrain: {epochs: 20}\n"
    (folder / "job.yaml").write_text(text)
    return folder / "job.yaml"
