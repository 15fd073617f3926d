"""A Sequential regressor, whose layers and optimizer the job's `params` give."""

import keras
from keras import layers

from tfleet import Task


def regressor(task: Task) -> keras.Model:
    params = task.params
    hidden = [layers.Dense(width, params["activation"]) for width in params["widths"]]
    model = keras.Sequential([keras.Input(task.input_shape), *hidden, layers.Dense(task.units)])
    optimizer = {"class_name": params["optimizer"], "config": {"learning_rate": params["rate"]}}
    model.compile(keras.optimizers.get(optimizer), "mse", metrics=["mae"])
    return model
