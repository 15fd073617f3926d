"""Fits y = slope * x + intercept, by hand and with a layer."""

from typing import Any

import keras
import tensorflow as tf

from tfleet import Task


@keras.saving.register_keras_serializable("course")
class Line(keras.Model):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # Keras 3 would neither train nor save a bare tf.Variable.
        self.slope = self.add_weight(shape=(), name="slope")
        self.intercept = self.add_weight(shape=(), name="intercept")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return x * self.slope + self.intercept

    def train_step(self, data: tuple[tf.Tensor, tf.Tensor]) -> dict[str, tf.Tensor]:
        x, y = data
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(y - self(x)))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


def with_tape(task: Task) -> keras.Model:
    model = Line()
    model.compile(keras.optimizers.SGD(0.12))
    return model


def with_layer(task: Task) -> keras.Model:
    model = keras.Sequential([keras.Input(task.input_shape), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.001), "mse")
    return model
