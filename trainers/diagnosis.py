"""A Functional classifier for two classes."""

import keras
from keras import layers

from tfleet import Task


def build(task: Task) -> keras.Model:
    first, second = task.params["widths"]
    features = keras.Input(task.input_shape)
    hidden = layers.Dense(first, "relu")(features)
    hidden = layers.Dropout(0.3)(hidden)
    hidden = layers.Dense(second, "relu")(hidden)
    model = keras.Model(features, layers.Dense(1, "sigmoid")(hidden))
    metrics = ["accuracy", keras.metrics.Precision(name="precision"), keras.metrics.Recall(name="recall")]
    model.compile(task.params["optimizer"], "binary_crossentropy", metrics=metrics)
    return model
