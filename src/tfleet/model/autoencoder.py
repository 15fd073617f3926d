"""What the export of a model without targets answers: the reconstruction, its error, and the code."""

from typing import Any

import keras
import tensorflow as tf

from tfleet.compat import keras_internals
from tfleet.errors import InputError
from tfleet.features.specs import Input


def part(model: keras.Model, name: str) -> keras.Layer | None:
    """The encoder or decoder: an attribute of that name, or a layer."""
    named = (layer for layer in keras_internals.all_layers(model)[1:] if layer.name == name)
    return getattr(model, name, None) or next(named, None)


def code(model: keras.Model, feed: Any) -> tf.Tensor | None:
    """The encoder's first output, which for a variational one is the mean."""
    encoder = part(model, "encoder")
    return None if encoder is None else keras.tree.flatten(encoder(feed))[0]


def check_encoder(model: keras.Model, feed: Any, spec: Input) -> None:
    try:
        code(model, feed)
    except ValueError:
        raise InputError(
            f"The export gets the code by calling the encoder on the model's input, of shape {spec.shape}, "
            "but the encoder does not take that. Move the layers that come before it into it."
        ) from None


def answers(
    model: keras.Model, spec: Input, original: tf.Tensor, *, feed: Any, output: tf.Tensor
) -> dict[str, tf.Tensor]:
    output = tf.reshape(output, [-1, *spec.shape])
    squares = tf.square(output - tf.cast(original, tf.float32))
    encoded = code(model, feed)
    return {
        "reconstruction": output * 255 if spec.image else output,
        **({} if encoded is None else {"code": tf.cast(encoded, tf.float32)}),
        "error": tf.reduce_mean(squares, axis=list(range(1, 1 + len(spec.shape)))),
    }
