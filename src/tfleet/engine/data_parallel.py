"""Makes several workers, each with a part of the batch, take the step that one would take on all of it."""

import functools
import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import keras
import tensorflow as tf

from tfleet.compat import keras_internals, patch
from tfleet.engine.collectives import Collectives
from tfleet.engine.reduction_probe import Reductions, scaling_added_losses
from tfleet.engine.train_step import TrainStep, paired
from tfleet.features.base import Tensors


def data_parallel_step(
    train_step: TrainStep,
    collectives: Collectives,
    reductions: Reductions,
    rows: Tensors,
    step: tf.Tensor,
    share: tf.Tensor,
) -> None:
    """One step on this worker's `rows`, which are a `share` of the batch.

    With more workers than rows, a worker steps on a borrowed row with a share of 0, so as to join the sums.
    """
    length = next(iter(rows.values())).shape[0]
    task, wire = train_step.adapter.task, tf.as_dtype(train_step.adapter.train.gradient_precision)
    positive = tf.where(share > 0, share, 1.0)
    weights = [share, tf.sign(share), tf.sign(share) / positive]  # by power of growth

    def weighed(value: tf.Tensor, power: int) -> tf.Tensor:
        return tf.cast(value, tf.float32) * weights[power]

    def gather_slices(grad: tf.IndexedSlices, table: Any) -> tf.IndexedSlices:
        values, each = weighed(grad.values, reductions.gradient), reductions.lookups[id(table)]
        if tf.executing_eagerly() or grad.indices.shape[0] != each * length:
            return _varying_slices(collectives, grad, values, table)
        return _all_slices(collectives, grad, values, table, each * -(-task.batch_size // collectives.size))

    def over_all_rows(loss: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        """Keras divided by this worker's count, where the mean count of its share of the batch is wanted."""
        count = tf.stop_gradient(count * tf.sign(share))
        total = collectives.all_reduce(count[None])[0]
        return loss * tf.cast(tf.math.divide_no_nan(count, total * positive), loss.dtype)

    def reduce_then(
        optimizer: keras.Optimizer, apply: Callable[..., None], grads: Any, trainable_variables: Any = None
    ) -> None:
        # Before the optimizer sees them, so that clipping and loss scaling act on the whole batch.
        dense, results = {}, list(grads)
        for place, (grad, weight) in enumerate(paired(optimizer, results, trainable_variables)):
            if isinstance(grad, tf.IndexedSlices) and id(weight) in reductions.lookups:
                results[place] = gather_slices(grad, weight)
            elif grad is not None:
                part = weighed(tf.convert_to_tensor(grad), reductions.gradient)
                dense[place] = tf.ensure_shape(part, weight.shape)
        for place, total in zip(dense, collectives.all_reduce_many([*dense.values()], wire), strict=True):
            results[place] = tf.cast(total, results[place].dtype)
        apply(results, trainable_variables)

    def as_mean(power: int, loss: tf.Tensor) -> tf.Tensor:
        return loss / tf.cast(positive**power, loss.dtype)

    tracked = [*reductions.assigned, *reductions.metrics]
    before = [tf.identity(variable) for variable, _ in tracked]
    with ExitStack() as stack:
        stack.enter_context(keras_internals.rescaling_counted_losses(over_all_rows))
        for optimizer in train_step.optimizers:
            reducing = functools.partial(reduce_then, optimizer, optimizer.apply)
            stack.enter_context(patch(optimizer, "apply", reducing))
        for layer in train_step.adapter.layers():
            if power := reductions.added_losses.get(id(layer)):
                stack.enter_context(scaling_added_losses(layer, functools.partial(as_mean, power)))
            if isinstance(layer, keras.layers.BatchNormalization) and layer.synchronized:
                moments = functools.partial(
                    _moments, collectives, layer, tf.sign(share), weights[reductions.gradient]
                )
                stack.enter_context(keras_internals.patch_moments(layer, moments))
        train_step.train(rows, step)

    changes = [weighed(tf.identity(v) - old, power) for (v, power), old in zip(tracked, before, strict=True)]
    count = len(reductions.assigned)
    # Metrics are summed only when they are read.
    changes[:count] = collectives.all_reduce_many(changes[:count])
    for (variable, _), old, change in zip(tracked, before, changes, strict=True):
        variable.assign(old + tf.cast(change if old.dtype.is_floating else tf.round(change), old.dtype))


def _all_slices(
    collectives: Collectives, grad: Any, values: tf.Tensor, table: Any, room: Any
) -> tf.IndexedSlices:
    """Every worker's slices of an embedding's gradient, each worker's padded to `room` with zeros.

    Their sum would not do: Keras's optimizers square, and its clipping measures, each slice by itself.
    """
    ids, width = tf.cast(grad.indices, tf.int32), math.prod(table.shape[1:])
    count = tf.size(ids) if ids.shape[0] is None else ids.shape[0]
    # The padding repeats an id of the batch, because some optimizers update any row that is named.
    ids = tf.concat([ids, tf.fill([room - count], tf.concat([ids[:1], [0]], 0)[0])], axis=0)
    values = tf.pad(tf.reshape(values, [count, width]), [[0, room - count], [0, 0]])
    packed = tf.concat([tf.bitcast(ids, tf.float32)[:, None], values], axis=1)
    everyone = collectives.all_gather(tf.reshape(packed, [room * (1 + width)]))
    everyone = tf.reshape(everyone, [collectives.size * room, 1 + width])
    values = tf.cast(tf.reshape(everyone[:, 1:], [-1, *table.shape[1:]]), grad.dtype)
    return tf.IndexedSlices(values, tf.bitcast(everyone[:, 0], tf.int32), grad.dense_shape)


def _varying_slices(collectives: Collectives, grad: Any, values: tf.Tensor, table: Any) -> tf.IndexedSlices:
    """As `_all_slices`, when the number of slices is known only as the step runs."""
    counts = tf.cast(collectives.all_gather(tf.size(grad.indices, tf.int64)[None])[:, 0], tf.int32)
    # A power of two, because each new length costs the workers a round trip to agree on.
    sizes = tf.constant([1 << power for power in range(31)])
    room = tf.reduce_min(tf.where(sizes >= tf.reduce_max(counts), sizes, sizes[-1]))
    padded = _all_slices(collectives, grad, values, table, room)
    real = tf.reshape(tf.range(room) < counts[:, None], [-1])
    return tf.IndexedSlices(padded.values[real], padded.indices[real], grad.dense_shape)


def _moments(
    collectives: Collectives,
    layer: keras.Layer,
    present: tf.Tensor,
    weight: tf.Tensor,
    inputs: tf.Tensor,
    mask: Any,
) -> tuple[tf.Tensor, tf.Tensor]:
    """BatchNormalization's mean and variance over all workers' rows."""

    @tf.custom_gradient
    def total(local: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        # Every worker's loss depends on these rows. The result is weighed again with the other gradients.
        return collectives.all_reduce(local), lambda grad: tf.math.divide_no_nan(
            collectives.all_reduce(grad * weight), weight
        )

    axes, width = keras_internals.reduction_axes(layer), inputs.shape[layer.axis]
    counted = present * tf.ones_like(inputs)
    if mask is not None:
        counted *= tf.cast(mask, inputs.dtype)[..., None]
    centre = tf.stop_gradient(tf.identity(layer.moving_mean))  # keeps the squares small
    moved = inputs - tf.reshape(centre, [1 if axis in axes else width for axis in range(inputs.shape.rank)])
    sums = tf.concat(
        [tf.reduce_sum(part, axes) for part in (counted, counted * moved, counted * moved**2)], 0
    )
    count, first, second = tf.split(total(sums), 3)
    return centre + first / count, tf.maximum(second / count - tf.square(first / count), 0)
