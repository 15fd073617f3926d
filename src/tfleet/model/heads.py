"""Asks a Keras model how one of its outputs is trained, so that a target can choose its head."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfleet.compat import keras_internals
from tfleet.features.targets.target import Head, ModelOutput, Target
from tfleet.job import TrainSpec
from tfleet.model.outputs import Branch


def describe_output(model: keras.Model, branch: Branch, values: tf.Tensor, train: TrainSpec) -> ModelOutput:
    loss = branch.loss
    from_logits = isinstance(loss, keras.Loss) and loss.get_config().get("from_logits", False)
    linear, floats = _ends_linear(model, branch.place), tf.cast(values, tf.float32).numpy()
    return ModelOutput(floats, _keras_name(loss), from_logits, linear, train.scale_target, train.one_hot)


def for_labels_only(target: Target, train: TrainSpec) -> Head:
    """The head of a target that no output of the model answers for."""
    values = np.zeros((1, *target.output().shape), np.float32)
    return target.head(ModelOutput(values, None, False, True, train.scale_target, train.one_hot))


def compares_like_with_like(loss: Any) -> bool:
    """Whether a loss is known to need an output of the target's own shape."""
    return _keras_name(loss) not in (None, "ctc", "circle")


def _keras_name(loss: Any) -> str | None:
    """The name of one of Keras's own losses, and None for any other."""
    function = getattr(loss, "fn", loss)
    return function.__name__ if getattr(function, "__module__", "").startswith("keras.") else None


def _ends_linear(model: keras.Model, index: int) -> bool:
    """Whether the model's `index`th output has no activation, as far as its layers show."""
    if isinstance(model, keras.Function):
        layer = keras_internals.producer(model.outputs[index])
    else:
        weighted = [layer for layer in model.layers if layer.weights or isinstance(model, keras.Sequential)]
        layer = weighted[-1] if weighted else None
    if isinstance(layer, keras.Model):
        return _ends_linear(layer, 0)
    if isinstance(
        layer, keras.layers.ReLU | keras.layers.Softmax | keras.layers.Rescaling | keras.layers.Lambda
    ):
        return False
    return getattr(layer, "activation", None) in (None, keras.activations.linear)
