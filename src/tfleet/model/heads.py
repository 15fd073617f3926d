"""Asks a Keras model how one of its outputs is trained, so that a target can choose its head."""

from typing import Any

import keras
import tensorflow as tf

from tfleet.compat import keras_internals
from tfleet.features.targets.target import ModelOutput
from tfleet.job import TrainSpec


def describe_output(
    model: keras.Model, place: int, values: tf.Tensor, loss: Any, train: TrainSpec
) -> ModelOutput:
    from_logits = isinstance(loss, keras.Loss) and loss.get_config().get("from_logits", False)
    linear, floats = _ends_linear(model, place), tf.cast(values, tf.float32).numpy()
    return ModelOutput(floats, _keras_name(loss), from_logits, linear, train.scale_target, train.one_hot)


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
