"""Three layers as six bare weights, trained by a gradient tape on a loss that is summed over the batch."""

import itertools
import math
from typing import Any

import keras
import tensorflow as tf

from tfleet import Task


@keras.saving.register_keras_serializable("course")
class Signs(keras.Model):
    def __init__(self, widths: list[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.widths = widths
        start = keras.initializers.GlorotNormal(seed=1)
        self.kernels = [self.add_weight(shape, start) for shape in itertools.pairwise(widths)]
        self.biases = [self.add_weight((1, width), start) for width in widths[1:]]

    def call(self, images: tf.Tensor) -> tf.Tensor:
        values = tf.reshape(images, [-1, self.widths[0]])
        for kernel, bias in zip(self.kernels, self.biases, strict=True):
            logits = tf.matmul(values, kernel) + bias
            values = tf.nn.relu(logits)
        return logits

    def train_step(self, data: tuple[tf.Tensor, tf.Tensor]) -> dict[str, tf.Tensor]:
        images, labels = data
        with tf.GradientTape() as tape:
            logits = self(images)
            losses = self.loss(labels, logits)
            total = tf.reduce_sum(losses)
        self.optimizer.apply(tape.gradient(total, self.trainable_weights), self.trainable_weights)
        # Each example's own loss is logged, so an epoch's is their mean even when the last batch is short.
        (tracker,) = (metric for metric in self.metrics if metric.name == "loss")
        tracker.update_state(losses)
        return self.compute_metrics(images, labels, logits)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "widths": list(self.widths)}


def build(task: Task) -> keras.Model:
    model = Signs([math.prod(task.input_shape), 25, 12, task.units])
    loss = keras.losses.CategoricalCrossentropy(from_logits=True, reduction=None)
    model.compile(keras.optimizers.Adam(0.0001), loss, metrics=["accuracy"])
    return model
