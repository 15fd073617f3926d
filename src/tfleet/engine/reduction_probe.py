"""Measures how each quantity of a training step grows with the rows in the batch.

A step runs on some rows, then on those rows twice over. A mean stays (power 0), a sum doubles (power 1), and
a sum that is logged once per row grows fourfold (power 2). A worker with a share s of the batch must then
weigh its part by s ** (1 - power), whoever wrote the loss and however they wrote it.
"""

import functools
import inspect
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfleet.compat import keras_internals, patch
from tfleet.engine.train_step import TrainStep, values_of
from tfleet.errors import InputError
from tfleet.features.base import Tensors

_TOLERANCE = 0.03
_ADVICE = "so the workers' parts cannot be combined. Make it a mean over the batch, or use one worker."


@dataclass
class Reductions:
    gradient: int = 0
    added_losses: dict[int, int] = field(default_factory=dict)  # by the id of the layer that adds them
    lookups: dict[int, int] = field(default_factory=dict)  # slices for each row, by the table's id
    assigned: list[tuple[Any, int]] = field(default_factory=list)  # weights that the step sets itself
    metrics: list[tuple[Any, int]] = field(default_factory=list)


def scaling_added_losses(layer: keras.Layer, scale: Callable[[Any], Any]) -> Any:
    add_loss = layer.add_loss
    return patch(layer, "add_loss", lambda loss: add_loss(keras.tree.map_structure(scale, loss)))


def measure(train_step: TrainStep, rows: Tensors) -> Reductions:
    reductions = Reductions()
    layers = {id(layer): layer for layer in train_step.adapter.layers()}
    doubled = {name: tf.concat([values, values], axis=0) for name, values in rows.items()}
    trials = [_trial(train_step, rows, 0), _trial(train_step, rows, 1), _trial(train_step, doubled, 0)]

    def power(key: Any, what: str, default: int) -> int:
        once, again, twice = (np.ravel(trial[key]).astype(np.float64) for trial in trials)
        # Noise that a layer draws even outside training widens the tolerance.
        reference = (once + again) @ once / 2
        if not np.isfinite(reference) or reference <= 0:
            return default
        ratio, noise = twice @ once / reference, np.linalg.norm(once - again) / np.linalg.norm(once)
        found = min(2, max(0, round(math.log2(max(float(ratio), 1e-9)))))
        if abs(ratio / 2**found - 1) > _TOLERANCE + noise:
            raise InputError(f"{what} is neither a mean nor a sum over the batch's rows, {_ADVICE}")
        return found

    for key in layers.keys() & trials[0].keys():
        if found := power(key, f"The loss that the layer {layers[key].name!r} adds", 0):
            reductions.added_losses[key] = found
    if reductions.added_losses:
        trials[2] = _trial(
            train_step, doubled, 0, {key: 0.5**p for key, p in reductions.added_losses.items()}
        )
    reductions.gradient = power("gradient", "The model's loss", 0)
    if reductions.gradient and train_step.model.losses:
        raise InputError(f"The loss is a sum over the batch plus regularisers or added losses, {_ADVICE}")
    length = len(next(iter(rows.values())))
    for key, count in trials[0]["slices"].items():
        if count % length == 0 and trials[2]["slices"].get(key) == 2 * count:
            reductions.lookups[key] = count // length
    for weight in train_step.adapter.weights():
        if np.any(trials[0][id(weight)]):
            reductions.assigned.append(
                (weight, power(id(weight), f"The step's change to {weight.name!r}", 0))
            )
    for metric in train_step.metrics:
        for variable in metric.variables:
            if np.any(trials[0][id(variable)]) and not np.any(trials[0]["repeat", id(variable)]):
                raise InputError(
                    f"The metric state {variable.path!r} does not add up over batches, {_ADVICE}"
                )
            reductions.metrics.append((variable, power(id(variable), f"The metric {metric.name!r}", 1)))
    return reductions


def _trial(
    train_step: TrainStep, rows: Tensors, step: int, scales: dict[int, float] | None = None
) -> dict[Any, Any]:
    """What one step adds to each quantity, with dropout and augmentation off."""
    seen: dict[Any, Any] = {}

    def note(key: int, loss: Any) -> Any:
        seen[key] = seen.get(key, 0.0) + float(tf.reduce_sum(loss))
        return loss * (scales or {}).get(key, 1.0)

    adapter, weights, metrics = train_step.adapter, train_step.adapter.weights(), train_step.metric_variables
    train, adapter.train = adapter.train, adapter.train.model_copy(update={"augment": None})
    with ExitStack() as stack:
        stack.callback(setattr, adapter, "train", train)
        gradients = stack.enter_context(train_step.dry_run())
        for layer in adapter.layers():
            stack.enter_context(scaling_added_losses(layer, functools.partial(note, id(layer))))
            if (
                keras_internals.draws_random_numbers(layer)
                and "training" in inspect.signature(layer.call).parameters
            ):
                stack.enter_context(patch(layer, "call", functools.partial(_not_training, layer.call)))
        before = values_of(weights + metrics)
        train_step.train(rows, tf.constant(step))
        after = values_of(weights + metrics)
        dense = (np.ravel(tf.convert_to_tensor(grad)) for grad, _ in gradients)
        slices = {id(weight): len(g.indices) for g, weight in gradients if isinstance(g, tf.IndexedSlices)}
        result = seen | {"gradient": np.concatenate([[0], *dense]), "slices": slices}
        result |= {id(v): new - old for v, old, new in zip(weights + metrics, before, after, strict=True)}
        train_step.train(rows, tf.constant(step))
        result |= {
            ("repeat", id(v)): v.numpy() - old for v, old in zip(metrics, after[len(weights) :], strict=True)
        }
    return result


def _not_training(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return call(*args, **(kwargs | {"training": False}))
