"""Several small networks that run as one. Each trains on its own loss, and they answer with their mean.

Between these layers a tensor is members x rows x width, so that one batched product serves all members.
"""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.initializers import RandomNormal, RandomUniform

_MASKS = 1021
_GATE_SPEED = 10


@keras.saving.register_keras_serializable("tfleet")
class Spread(keras.Layer):
    """Every member's first layer, as one wide product, behind a gate on each feature.

    The gates learn faster than the weights, so that useful features come to drown out the others.
    """

    def __init__(self, members: int, width: int, deviation: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.members, self.width, self.deviation = members, width, deviation

    def build(self, shape: tuple[int, ...]) -> None:
        units = self.members * self.width
        self.gate = self.add_weight((shape[1],), "zeros", name="gate")
        self.kernel = self.add_weight((shape[1], units), RandomNormal(stddev=self.deviation), name="kernel")
        self.bias = self.add_weight((units,), RandomUniform(-0.2, 0.2), name="bias")

    def call(self, features: tf.Tensor) -> tf.Tensor:
        gated = features * (1 + _GATE_SPEED * self.gate)
        hidden = tf.nn.relu(tf.nn.bias_add(tf.matmul(gated, self.kernel), self.bias))
        return tf.transpose(tf.reshape(hidden, [-1, self.members, self.width]), [1, 0, 2])

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.members, shape[0], self.width

    def get_config(self) -> dict[str, Any]:
        sizes = {"members": self.members, "width": self.width, "deviation": self.deviation}
        return super().get_config() | sizes


@keras.saving.register_keras_serializable("tfleet")
class MemberDense(keras.Layer):
    """Dropout and a dense layer for each member. A `last` one is linear and, outside training, averaged."""

    def __init__(self, units: int, dropout: float, last: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.dropout, self.last = units, dropout, last
        self.seeds = keras.random.SeedGenerator()

    def build(self, shape: tuple[int, ...]) -> None:
        members, _, width = shape
        start = RandomNormal(stddev=(0.1 if self.last else 1) / math.sqrt(width))
        self.kernel = self.add_weight((members, width, self.units), start, name="kernel")
        self.bias = self.add_weight((members, 1, self.units), "zeros", name="bias")

    def call(self, hidden: tf.Tensor, training: bool = False) -> tf.Tensor:
        if training and self.dropout:
            hidden *= self._masks(hidden)
        values = tf.matmul(hidden, self.kernel) + self.bias
        if not self.last:
            return tf.nn.relu(values)
        return values if training else tf.reduce_mean(values, axis=0)

    def _masks(self, hidden: tf.Tensor) -> tf.Tensor:
        """Rows of a fixed table, from a random start. Drawing each unit would cost more than the layer."""
        members, _, width = hidden.shape
        table = (np.random.default_rng(0).random((_MASKS, width)) >= self.dropout) / (1 - self.dropout)
        # Successive seeds differ by one, and would give much the same rows.
        start = tf.cast(self.seeds.next()[0] % _MASKS, tf.int32) * 389
        picked = (start + tf.range(members * tf.shape(hidden)[1])) % _MASKS
        return tf.reshape(tf.gather(tf.constant(table, hidden.dtype), picked), tf.shape(hidden))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[1], self.units) if self.last else (*shape[:2], self.units)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units, "dropout": self.dropout, "last": self.last}


@keras.saving.register_keras_serializable("tfleet")
class Ensemble(keras.Model):
    """A Functional model whose outputs are `last` MemberDense layers."""

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> tf.Tensor:
        if (first := keras.tree.flatten(y_pred)[0]).shape.rank == 3:
            # Each member's answers count as further rows. A loss on their mean would make them one network.
            def repeat(values: tf.Tensor | None) -> tf.Tensor | None:
                return values if values is None else tf.concat([values] * first.shape[0], axis=0)

            y, sample_weight = keras.tree.map_structure(repeat, (y, sample_weight))
            y_pred = keras.tree.map_structure(lambda each: tf.reshape(each, [-1, each.shape[2]]), y_pred)
        return super().compute_loss(x, y, y_pred, sample_weight, training)
