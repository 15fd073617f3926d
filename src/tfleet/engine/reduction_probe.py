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
from tfleet.engine.train_step import TrainStep
from tfleet.errors import InputError
from tfleet.features.base import Tensors

_TOLERANCE = 0.03
_FOLD = 4093  # a prime, so that no axis of a weight lines up with it
_ADVICE = "so the workers' parts cannot be combined. Make it a mean over the batch, or use one worker."


@dataclass
class Reductions:
    gradient: int = 0
    added_losses: dict[int, int] = field(default_factory=dict)  # by the id of the layer that adds them
    lookups: dict[int, int] = field(default_factory=dict)  # by the table's id: slices a row, or 0 if uneven
    assigned: list[tuple[Any, int]] = field(default_factory=list)  # weights that the step sets itself
    metrics: list[tuple[Any, int]] = field(default_factory=list)
    relates_rows: bool = False  # whether a batch's gradient is other than that of its parts


def scaling_added_losses(layer: keras.Layer, scale: Callable[[Any], Any]) -> Any:
    add_loss = layer.add_loss
    return patch(layer, "add_loss", lambda loss: add_loss(keras.tree.map_structure(scale, loss)))


def measure(train_step: TrainStep, rows: Tensors) -> Reductions:
    reductions = Reductions()
    layers = {id(layer): layer for layer in train_step.adapter.layers()}
    doubled = {name: tf.concat([values, values], axis=0) for name, values in rows.items()}
    trials = [_trial(train_step, rows, 0), _trial(train_step, rows, 1), _trial(train_step, doubled, 0)]

    def power(key: Any, what: str, default: int) -> int:
        once, again, twice = np.broadcast_arrays(*(np.ravel(trial[key]) for trial in trials))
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
        if trials[2]["slices"].get(key) == 2 * count:
            reductions.lookups[key] = 0 if count % length else count // length
    for weight in _variables(train_step):
        if np.any(trials[0][id(weight)]):
            reductions.assigned.append(
                (weight, power(id(weight), f"The step's change to {weight.name!r}", 0))
            )
    if length > 1 and not reductions.added_losses and train_step.adapter.has_own_loss:
        reductions.relates_rows = _relates_rows(train_step, rows, trials, reductions.gradient)
    for metric in train_step.metrics:
        for variable in metric.variables:
            if np.any(trials[0][id(variable)]) and not np.any(trials[0]["repeat", id(variable)]):
                raise InputError(
                    f"The metric state {variable.path!r} does not add up over batches, {_ADVICE}"
                )
            reductions.metrics.append((variable, power(id(variable), f"The metric {metric.name!r}", 1)))
    return reductions


def _relates_rows(train_step: TrainStep, rows: Tensors, trials: list[dict[Any, Any]], power: int) -> bool:
    """Compares the gradient of the rows with that of their two halves, combined as two workers would."""
    length, combined = len(next(iter(rows.values()))), 0.0
    for half in (slice(length // 2), slice(length // 2, None)):
        part = _trial(train_step, {name: values[half] for name, values in rows.items()}, 0)
        if part["counted"]:  # the workers share such a loss's count
            return False
        combined += part["gradient"] * (len(range(length)[half]) / length) ** (1 - power)
    once, again = trials[0]["gradient"], trials[1]["gradient"]
    precision = 1e-3 if train_step.adapter.train.precision == "float32" else _TOLERANCE
    allowed = precision * np.linalg.norm(once) + 3 * np.linalg.norm(once - again)
    return bool(np.linalg.norm(combined - once) > allowed)


def _variables(train_step: TrainStep) -> list[Any]:
    return [*train_step.adapter.weights(), *train_step.other_variables.values()]


def _folded(values: Any) -> np.ndarray:
    """At most a few thousand sums of a tensor's values. They grow as it does, and take little memory."""
    flat = np.asarray(tf.convert_to_tensor(values)).ravel()
    whole = len(flat) // _FOLD * _FOLD
    sums = flat[:whole].reshape(-1, _FOLD).sum(axis=0, dtype=np.float64) if whole else []
    return np.concatenate([sums, flat[whole:].astype(np.float64)])


def _change(old: tf.Tensor, variable: Any) -> np.ndarray:
    old, new = np.asarray(old), np.asarray(tf.identity(variable))
    if np.array_equal(old, new):  # also where a mask holds infinities
        return np.zeros(1)
    return _folded(new.astype(np.float64) - old)


def _trial(
    train_step: TrainStep, rows: Tensors, step: int, scales: dict[int, float] | None = None
) -> dict[Any, Any]:
    """What one step adds to each quantity, with dropout and augmentation off."""
    seen: dict[Any, Any] = {"counted": False}

    def note(key: int, loss: Any) -> Any:
        seen[key] = seen.get(key, 0.0) + float(tf.reduce_sum(loss))
        return loss * (scales or {}).get(key, 1.0)

    def note_count(loss: Any, _: Any) -> Any:
        seen["counted"] = True
        return loss

    adapter, weights, metrics = train_step.adapter, _variables(train_step), train_step.metric_variables
    train, adapter.train = adapter.train, adapter.train.model_copy(update={"augment": None})
    with ExitStack() as stack:
        stack.callback(setattr, adapter, "train", train)
        gradients = stack.enter_context(train_step.dry_run())
        stack.enter_context(keras_internals.rescaling_counted_losses(note_count))
        for layer in adapter.layers():
            stack.enter_context(scaling_added_losses(layer, functools.partial(note, id(layer))))
            if (
                keras_internals.draws_random_numbers(layer)
                and "training" in inspect.signature(layer.call).parameters
            ):
                stack.enter_context(patch(layer, "call", functools.partial(_not_training, layer.call)))
        before = [tf.identity(variable) for variable in weights + metrics]
        train_step.train(rows, tf.constant(step))
        slices = {id(weight): len(g.indices) for g, weight in gradients if isinstance(g, tf.IndexedSlices)}
        result = seen | {"gradient": np.concatenate([[0], *(_folded(g) for g, _ in gradients)])}
        result |= {id(v): _change(old, v) for v, old in zip(weights + metrics, before, strict=True)}
        gradients.clear()
        before = [tf.identity(variable) for variable in metrics]
        train_step.train(rows, tf.constant(step))
        result |= {("repeat", id(v)): _change(old, v) for v, old in zip(metrics, before, strict=True)}
        gradients.clear()
    return result | {"slices": slices}


def _not_training(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return call(*args, **(kwargs | {"training": False}))
