"""Keras's private APIs. Importing this fails, with their names, if any has gone."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import keras
from keras.src.random import seed_generator

from tfleet.compat import patch, require

NO_LOSS_MESSAGE = "No loss to compute"
BOOKKEEPING_PREFIXES = ("_self_", "_inbound", "_outbound")  # of attributes that refer to other layers


def _mentions(function: Any, word: str) -> bool:
    """Finds an instance attribute or a message without making an object, which would start TensorFlow."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return bool(code and any(word in str(each) for each in (*code.co_names, *code.co_consts)))


_Adam, _BatchNorm = keras.optimizers.Adam, keras.layers.BatchNormalization
require(
    "Keras",
    keras.__version__,
    {
        "global_seed_generator": hasattr(seed_generator, "global_seed_generator"),
        "Layer._flatten_layers": hasattr(keras.Layer, "_flatten_layers"),
        "Layer._seed_generators": _mentions(keras.Layer.variables.fget, "_seed_generators"),
        "KerasTensor._keras_history": hasattr(keras.Input((1,), name="probe"), "_keras_history"),
        "Optimizer._trainable_variables": _mentions(keras.Optimizer.build, "_trainable_variables"),
        "Optimizer._get_variable_index": hasattr(keras.Optimizer, "_get_variable_index"),
        "Adam._momentums": _mentions(_Adam.build, "_momentums"),
        "Adam._velocities": _mentions(_Adam.build, "_velocities"),
        "BatchNormalization._moments": _mentions(_BatchNorm.call, "_moments"),
        "BatchNormalization._reduction_axes": _mentions(_BatchNorm.build, "_reduction_axes"),
        "EarlyStopping._set_monitor_op": hasattr(keras.callbacks.EarlyStopping, "_set_monitor_op"),
        f"the message {NO_LOSS_MESSAGE!r}": _mentions(keras.Model.compute_loss, NO_LOSS_MESSAGE),
    },
)


def global_seed_generator() -> keras.random.SeedGenerator:
    return seed_generator.global_seed_generator()


def all_layers(model: keras.Model) -> list[keras.Layer]:
    """The model and every layer inside it."""
    return model._flatten_layers()


def draws_random_numbers(layer: keras.Layer) -> bool:
    return bool(layer._seed_generators)


def producer(output: keras.KerasTensor) -> keras.Operation:
    """The layer or op that gives an output of a Functional model."""
    return output._keras_history.operation


def optimized_variables(optimizer: keras.Optimizer) -> list[Any]:
    return optimizer._trainable_variables


def adam_slots(adam: keras.optimizers.Adam, variable: Any) -> tuple[Any, Any]:
    """A weight's first and second moment."""
    index = adam._get_variable_index(variable)
    return adam._momentums[index], adam._velocities[index]


def reduction_axes(layer: keras.layers.BatchNormalization) -> list[int]:
    return layer._reduction_axes


def patch_moments(
    layer: keras.layers.BatchNormalization, moments: Callable[..., Any]
) -> AbstractContextManager[None]:
    """Has the layer get its mean and variance from `moments(inputs, mask)`."""
    return patch(layer, "_moments", moments)


def resolve_monitor(callback: keras.callbacks.Callback) -> None:
    """Makes a callback decide now whether higher or lower is better."""
    callback._set_monitor_op()
