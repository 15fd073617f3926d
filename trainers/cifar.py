"""A Sequential convolutional classifier."""

import keras
from keras import layers

from tfleet import Task


def build(task: Task) -> keras.Model:
    model = keras.Sequential([keras.Input(task.input_shape)])

    def add_dropout() -> None:
        if rate := task.params.get("dropout"):
            model.add(layers.Dropout(rate))

    for pair in ((16, 32), (64, 128)):
        for filters in pair:
            model.add(layers.Conv2D(filters, 3, padding="same", activation="relu"))
        model.add(layers.MaxPooling2D(2))
        add_dropout()
    model.add(layers.Flatten())
    model.add(layers.Dense(512, "relu"))
    add_dropout()
    model.add(layers.Dense(256, "relu"))
    model.add(layers.Dense(task.units, "softmax"))
    model.compile("adam", "categorical_crossentropy", metrics=["accuracy"])
    return model
