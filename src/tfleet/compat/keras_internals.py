"""Keras's private APIs. Importing this fails, with their names, if any has gone."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import keras
from keras.src import backend
from keras.src.losses import loss as loss_module
from keras.src.losses.losses import LossFunctionWrapper
from keras.src.random import seed_generator
from keras.src.saving import saving_lib
from keras.src.trainers.compile_utils import CompileLoss

from tfleet.compat import patch, require

BOOKKEEPING_PREFIXES = ("_self_", "_inbound", "_outbound")  # of attributes that refer to other layers
COMPILED_LOSS = "_compile_loss"  # the attribute in which `compile` wraps the user's losses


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
        "Model._compile_loss": _mentions(keras.Model.compute_loss, "_compile_loss"),
        "CompileLoss._flat_losses": _mentions(CompileLoss.build, "_flat_losses"),
        "CompileLoss._user_loss_weights": _mentions(CompileLoss.build, "_user_loss_weights"),
        "reduce_weighted_values": _mentions(keras.Loss.__call__, "reduce_weighted_values"),
        "Optimizer._get_current_learning_rate": hasattr(keras.Optimizer, "_get_current_learning_rate"),
        "Optimizer._learning_rate": _mentions(keras.Optimizer.get_config, "_learning_rate"),
        "backend.ops.cond": hasattr(getattr(backend, "ops", None), "cond"),
        "apply_mask": hasattr(loss_module, "apply_mask"),
        "is_memory_sufficient": hasattr(saving_lib, "is_memory_sufficient"),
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


def compiled_losses(model: keras.Model, outputs: Any) -> dict[tuple[Any, ...], tuple[Any, Any]]:
    """The loss and loss weight that Keras gives each output, by its path among the `outputs`."""
    if (compiled := model._compile_loss) is None:
        return {}
    # A copy, because building one fixes the layout of the labels.
    copy = CompileLoss(model.loss, compiled._user_loss_weights, output_names=compiled.output_names)
    copy.build(outputs, outputs)
    return {
        tuple(path): (loss.fn if type(loss) is LossFunctionWrapper else loss, weight)
        for path, loss, weight, _ in copy._flat_losses
    }


def rescaling_counted_losses(rescale: Callable[[Any, Any], Any]) -> AbstractContextManager[None]:
    """Passes through `rescale(loss, count)` each loss that Keras divides by a count of unmasked or weighted
    values, and not by the size of the batch."""

    def reduce(original: Any, values: Any, sample_weight: Any, mask: Any, reduction: str, dtype: Any) -> Any:
        loss = original(values, sample_weight=sample_weight, mask=mask, reduction=reduction, dtype=dtype)
        counted = mask if reduction in ("mean", "sum_over_batch_size") else None
        if reduction == "mean_with_sample_weight":
            counted = loss_module.apply_mask(sample_weight, mask, "float32", reduction)
        return loss if counted is None else rescale(loss, keras.ops.sum(keras.ops.cast(counted, "float32")))

    name = "reduce_weighted_values"
    return patch(loss_module, name, functools.partial(reduce, getattr(loss_module, name)))


def schedule_without_branches(optimizer: keras.Optimizer) -> AbstractContextManager[None]:
    """Has CosineDecay compute both the warm-up's rate and the decay's, and pick one.

    To take a branch, the host must wait for the GPU, and weight decay asks for the rate once for each weight.
    """
    if type(optimizer._learning_rate) is not keras.optimizers.schedules.CosineDecay:
        return nullcontext()
    current = optimizer._get_current_learning_rate

    def rate() -> Any:
        with patch(backend.ops, "cond", lambda condition, yes, no: keras.ops.where(condition, yes(), no())):
            return current()

    return patch(optimizer, "_get_current_learning_rate", rate)


def saving_through_disk() -> AbstractContextManager[None]:
    """Keeps `model.save` from building the whole archive in memory."""
    return patch(saving_lib, "is_memory_sufficient", lambda _: False)
