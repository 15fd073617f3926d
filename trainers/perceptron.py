"""One sigmoid unit."""

import keras

from tfleet import Task


def build(task: Task) -> keras.Model:
    model = keras.Sequential([keras.Input(task.input_shape), keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.SGD(1.0), "binary_crossentropy", metrics=["accuracy"])
    return model
