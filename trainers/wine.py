"""A subclassed classifier."""

from typing import Any

import keras
from keras import layers

from tfleet import Task


@keras.saving.register_keras_serializable("course")
class WineClassifier(keras.Model):
    def __init__(self, classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.first = layers.Dense(128, "relu")
        self.second = layers.Dense(64, "relu")
        self.last = layers.Dense(classes, "softmax")

    def call(self, features: Any) -> Any:
        return self.last(self.second(self.first(features)))

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "classes": self.last.units}


def build(task: Task) -> keras.Model:
    model = WineClassifier(task.units)
    model.compile(keras.optimizers.SGD(0.001), "categorical_crossentropy", metrics=["accuracy"])
    return model
