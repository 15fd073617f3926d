"""A few real runs in one store, which between them have every kind of model and of page."""

import numpy as np
import pandas as pd
import pytest

import tfleet
from tests import support
from tests.report.pages import HOSTILE


def residual(task):
    import keras
    from keras import layers

    image = keras.Input(task.input_shape)
    first = layers.Conv2D(4, 3, padding="same", activation="relu", name="first")(image)
    second = layers.Conv2D(4, 3, padding="same", name="second")(layers.Dropout(0.1, name="drop")(first))
    head = keras.Sequential([layers.Flatten(name="flat"), layers.Dense(task.units, name="out")], name="head")
    model = keras.Model(image, head(first + second))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.01), loss, metrics=["accuracy"])
    return model


def subclassed(task):
    import keras
    import tensorflow as tf
    from keras import layers

    class Autoencoder(keras.Model):
        def __init__(self):
            super().__init__()
            parts = [layers.Flatten(name="flat"), layers.Dense(8, name="code")]
            self.encoder = keras.Sequential(parts, name="encoder")
            self.twice = layers.Dense(8, "tanh", name="twice")
            self.out = layers.Dense(64, "sigmoid", name="out")

        def call(self, images):
            code = self.encoder(images)
            return self.out(tf.concat([code, self.twice(self.twice(code))], axis=1))

    model = Autoencoder()
    model.compile(keras.optimizers.Adam(0.01), "mse")
    return model


def linear(task):
    import keras

    model = keras.Sequential([keras.Input(task.input_shape), keras.layers.Dense(1, name="line")])
    model.compile(keras.optimizers.SGD(task.params["rate"]), "mse", metrics=["mae"])
    return model


@pytest.fixture(scope="session")
def shelf(tmp_path_factory):
    return tmp_path_factory.mktemp("reports") / "a, b" / "store"


@pytest.fixture(scope="session")
def versions(table, shelf):
    """Two versions of `line`. The second learns nothing, and is refused."""
    settings = {"data.drop": ["tier", "member"], "train.histograms": True}
    return [
        tfleet.train(
            table,
            "spend",
            model=linear,
            name="line",
            store=shelf,
            epochs=6,
            settings=settings | {"params.rate": rate},
        )
        for rate in (0.05, 0.0)
    ]


@pytest.fixture(scope="session")
def hostile(shelf):
    """Two targets and the default model, with markup and shell syntax in every name and value."""
    frame = support.shop(300).drop(columns="tier")
    frame["plan"] = np.where(np.arange(300) % 3, HOSTILE, "plain")
    frame["member"] = frame["member"].replace("yes", f"yes {HOSTILE}")
    frame["joined"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(300) * 7 % 90, "D")
    frame[f"constant {HOSTILE}"] = 1
    frame = frame.rename(columns={"plan": f"plan {HOSTILE}", "member": f"member {HOSTILE}", "city": HOSTILE})
    settings = {"data.columns": {HOSTILE: "embedding"}, "params": {HOSTILE: HOSTILE}}
    targets = [f"member {HOSTILE}", "spend"]
    return tfleet.train(frame, targets, name="hostile", store=shelf, epochs=10, settings=settings)


@pytest.fixture(scope="session")
def pixels():
    """Noisy 8 x 8 images with one bright row, which is the class, but for a few wrong labels."""
    random = np.random.default_rng(0)
    rows = np.repeat([0, 1, 2], 100)
    images = random.integers(0, 60, (300, 8, 8))
    images[np.arange(300), rows * 3] += 180
    labels = np.array(["top", "middle", "bottom"])[np.where(np.arange(300) % 10, rows, (rows + 1) % 3)]
    return pd.DataFrame(images.reshape(300, 64)).add_prefix("p").assign(row=labels)


IMAGE = {"data.image": {"height": 8, "width": 8}}


@pytest.fixture(scope="session")
def images(pixels, shelf):
    return tfleet.train(pixels, "row", model=residual, name="images", store=shelf, epochs=4, settings=IMAGE)


@pytest.fixture(scope="session")
def autoencoder(pixels, shelf):
    settings = IMAGE | {"data.task": "autoencoder", "data.drop": ["row"]}
    return tfleet.train(pixels, model=subclassed, name="auto", store=shelf, epochs=15, settings=settings)
