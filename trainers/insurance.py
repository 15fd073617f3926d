"""Regressors with a callback, a custom layer and a custom model."""

from typing import Any

import keras
from keras import layers

from tfleet import Task


@keras.saving.register_keras_serializable("course")
class Unbiased(keras.Layer):
    """A dense layer with no bias, which makes its weights once it knows its input."""

    def __init__(self, units: int, activation: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.activation = units, keras.activations.get(activation)

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight(shape=(input_shape[-1], self.units), name="kernel")

    def call(self, inputs: Any) -> Any:
        return self.activation(keras.ops.matmul(inputs, self.kernel))

    def get_config(self) -> dict[str, Any]:
        activation = keras.activations.serialize(self.activation)
        return super().get_config() | {"units": self.units, "activation": activation}


@keras.saving.register_keras_serializable("course")
class Regressor(keras.Model):
    def __init__(self, widths: list[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden = [Unbiased(width, "elu") for width in widths]
        self.last = Unbiased(1)

    def call(self, values: Any) -> Any:
        for layer in self.hidden:
            values = layer(values)
        return self.last(values)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "widths": [layer.units for layer in self.hidden]}


def stopping_early(task: Task) -> tuple[keras.Model, list[keras.callbacks.Callback]]:
    hidden = [layers.Dense(32, "elu"), layers.Dropout(0.2), layers.Dense(64, "elu")]
    model = keras.Sequential([keras.Input(task.input_shape), *hidden, layers.Dense(1)])
    model.compile("adam", "mse", metrics=["mae"])
    return model, [keras.callbacks.EarlyStopping("val_loss", patience=5)]


def of_custom_layers(task: Task) -> keras.Model:
    hidden = [Unbiased(64, "elu"), Unbiased(32, "elu"), layers.Dropout(0.2), Unbiased(16, "elu")]
    model = keras.Sequential([keras.Input(task.input_shape), *hidden, Unbiased(1)])
    model.compile("rmsprop", "mse", metrics=["mae"])
    return model


def custom_model(task: Task) -> keras.Model:
    model = Regressor(task.params["widths"])
    model.compile("rmsprop", "mse", metrics=["mae"])
    return model
