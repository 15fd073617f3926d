"""The table and the model that the serving and predict benchmarks share: a bank's 16 columns, dense 64-64."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import measure

NAME = "bank"
NUMBERS = ["age", "balance", "day", "duration", "campaign", "pdays", "previous"]
SIZES = {
    "job": 12,
    "marital": 3,
    "education": 4,
    "default": 2,
    "housing": 2,
    "loan": 2,
    "contact": 3,
    "month": 12,
    "outcome": 4,
}
CATEGORIES = {column: [f"{column[:4]}-{chr(97 + i)}" for i in range(size)] for column, size in SIZES.items()}


def table(rows: int, seed: int = 0) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({column: random.normal(100, 30, rows).round(1) for column in NUMBERS})
    for column, values in CATEGORIES.items():
        frame[column] = pd.Categorical.from_codes(random.integers(len(values), size=rows), values)
    return frame


def training_table() -> pd.DataFrame:
    frame = table(4000, seed=1)
    return frame.assign(y=np.where(frame["age"] + 30 * (frame["loan"] == "loan-a") > 115, "yes", "no"))


def dense(width: int):
    import keras

    hidden = [keras.layers.Dense(64, "relu") for _ in range(2)]
    model = keras.Sequential([keras.Input((width,)), *hidden, keras.layers.Dense(1, "sigmoid")])
    model.compile("adam", "binary_crossentropy")
    return model


def build(task):
    return dense(task.input_shape[0])


def train(folder: Path) -> Path:
    """Trains the model with tfleet, and returns the store."""
    training_table().to_csv(folder / "train.csv", index=False)
    job = {"name": NAME, "data": {"path": "train.csv", "target": "y"}, "model": f"{__file__}:build"}
    (folder / "job.yaml").write_text(json.dumps(job | {"train": {"epochs": 3}}))
    measure("tfleet", "train", folder / "job.yaml", "--store", folder / "store")
    return folder / "store"
