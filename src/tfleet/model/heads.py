"""Gives each target to the model as its loss expects, and reads the model's output as an answer."""

import math
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfleet.data.schema import Target
from tfleet.errors import InputError
from tfleet.job import TrainSpec

# Losses whose best prediction is the same in any unit, so that standardising the target is harmless.
_UNIT_FREE = {"mean_squared_error", "mean_absolute_error", "huber", "log_cosh"}


def _keras_name(loss: Any) -> str | None:
    """The name of one of Keras's own losses, and None for any other."""
    function = getattr(loss, "fn", loss)
    return function.__name__ if getattr(function, "__module__", "").startswith("keras.") else None


@dataclass(frozen=True)
class NumberHead:
    target: Target
    shape: tuple[int, ...]  # of one row of the model's output
    scaled: bool

    def labels(self, values: tf.Tensor) -> tf.Tensor:
        values = tf.reshape(values, [-1, *self.shape])
        return (values - self.target.mean) / self.target.scale if self.scaled else values

    def answers(self, output: tf.Tensor) -> dict[str, tf.Tensor]:
        values = tf.reshape(output, [-1, *self.target.shape])
        return {"prediction": values * self.target.scale + self.target.mean if self.scaled else values}


@dataclass(frozen=True)
class ClassHead:
    target: Target
    shape: tuple[int, ...]
    one_hot: bool
    logits: bool

    @property
    def single(self) -> bool:
        """Whether one unit stands for the second of two classes."""
        return math.prod(self.shape) == 1

    def labels(self, values: tf.Tensor) -> tf.Tensor:
        if self.single:
            return tf.reshape(tf.cast(values, tf.float32), [-1, *self.shape])
        return tf.one_hot(values, len(self.target.classes)) if self.one_hot else values

    def answers(self, output: tf.Tensor) -> dict[str, tf.Tensor]:
        if self.single:
            second = tf.sigmoid(output) if self.logits else tf.clip_by_value(output, 0, 1)
            probabilities = tf.reshape(second, [-1, 1]) * [-1.0, 1.0] + [1.0, 0.0]
        elif self.logits:
            probabilities = tf.nn.softmax(output)
        else:
            positive = tf.maximum(output, 1e-30)
            probabilities = positive / tf.reduce_sum(positive, axis=1, keepdims=True)
        names = tf.gather(self.target.classes, tf.argmax(probabilities, axis=1))
        return {"prediction": names, "probabilities": probabilities}


Head = NumberHead | ClassHead


def choose(target: Target, output: tf.Tensor, loss: Any, linear: bool, train: TrainSpec) -> Head:
    """The head for a target, given its `output` on some rows and whether the last layer is `linear`."""
    shape, name = tuple(output.shape[1:]), _keras_name(loss)
    if not target.classes:
        if math.prod(shape) != math.prod(target.shape):
            raise InputError(
                f"The model gives {shape} for each row, but {target.name!r} is a number of shape "
                f"{target.shape or (1,)}. End it with `task.units` units, or set data.task: classification."
            )
        automatic = linear and name in _UNIT_FREE
        return NumberHead(target, shape, automatic if train.scale_target == "auto" else train.scale_target)

    count = len(target.classes)
    if shape != (count,) and (count != 2 or math.prod(shape) != 1):
        raise InputError(
            f"The model gives {shape} for each row, but {target.name!r} has {count} classes. "
            "End it with `task.units` units, or set data.task: regression."
        )
    values = output.numpy()
    bounded = bool(values.min() >= 0 and values.max() <= 1)
    from_logits = isinstance(loss, keras.Loss) and loss.get_config().get("from_logits", False)
    if (
        from_logits
        and not linear
        and bounded
        and (values.size == len(values) or np.allclose(values.sum(1), 1))
    ):
        raise InputError(
            f"The output for {target.name!r} is a probability, but its loss has from_logits=True. "
            "Remove the last activation, or from_logits."
        )
    if name and "crossentropy" in name and not from_logits and not bounded:
        raise InputError(
            f"The output for {target.name!r} is not a probability, but {name} expects one. "
            "End the model with softmax or sigmoid, or give the loss from_logits=True."
        )
    one_hot = name is not None and "sparse" not in name if train.one_hot == "auto" else train.one_hot
    logits = from_logits or "hinge" in name if name else from_logits or not bounded
    return ClassHead(target, shape, one_hot, logits)


def ends_linear(model: keras.Model, index: int) -> bool:
    """Whether nothing that we can see bends the model's `index`th output."""
    if isinstance(model, keras.Function):
        layer = model.outputs[index]._keras_history.operation
    else:
        weighted = [layer for layer in model.layers if layer.weights or isinstance(model, keras.Sequential)]
        layer = weighted[-1] if weighted else None
    if isinstance(layer, keras.Model):
        return ends_linear(layer, 0)
    if isinstance(
        layer, keras.layers.ReLU | keras.layers.Softmax | keras.layers.Rescaling | keras.layers.Lambda
    ):
        return False
    return getattr(layer, "activation", None) in (None, keras.activations.linear)
