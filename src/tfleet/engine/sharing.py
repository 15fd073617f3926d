"""Makes several workers, each with a part of the batch, take the step that one would take on all of it."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import keras
import tensorflow as tf

from tfleet.engine.growth import Growth, scaling_added_losses
from tfleet.engine.stepper import Stepper
from tfleet.engine.team import Team
from tfleet.model.features import Tensors
from tfleet.model.shadow import replaced


def shared_step(
    stepper: Stepper, team: Team, growth: Growth, rows: Tensors, step: tf.Tensor, share: tf.Tensor
) -> None:
    """One step on this worker's `rows`, which are a `share` of the batch.

    With more workers than rows, a worker steps on a borrowed row with a share of 0, so as to join the sums.
    """
    positive = tf.where(share > 0, share, 1.0)
    weights = [share, tf.sign(share), tf.sign(share) / positive]  # by power of growth

    def weighed(value: tf.Tensor, power: int) -> tf.Tensor:
        return tf.cast(value, tf.float32) * weights[power]

    def reduce_then(apply: Callable[..., None], grads: Any, trainable_variables: Any = None) -> None:
        # Before the optimizer sees them, so that clipping and loss scaling act on the whole batch.
        parts = [weighed(tf.convert_to_tensor(grad), growth.gradient) for grad in grads if grad is not None]
        shapes = [v.shape for g, v in zip(grads, trainable_variables or grads, strict=True) if g is not None]
        totals = iter(team.totals([tf.ensure_shape(*pair) for pair in zip(parts, shapes, strict=True)]))
        apply(
            [grad if grad is None else tf.cast(next(totals), grad.dtype) for grad in grads],
            trainable_variables,
        )

    def as_mean(power: int, loss: tf.Tensor) -> tf.Tensor:
        return loss / tf.cast(positive**power, loss.dtype)

    tracked = [*growth.assigned, *growth.metrics]
    before = [tf.identity(variable) for variable, _ in tracked]
    with ExitStack() as stack:
        for optimizer in stepper.optimizers:
            stack.enter_context(replaced(optimizer, "apply", functools.partial(reduce_then, optimizer.apply)))
        for layer in stepper.network.layers():
            if power := growth.added_losses.get(id(layer)):
                stack.enter_context(scaling_added_losses(layer, functools.partial(as_mean, power)))
            if isinstance(layer, keras.layers.BatchNormalization) and layer.synchronized:
                moments = functools.partial(_moments, team, layer, tf.sign(share), weights[growth.gradient])
                stack.enter_context(replaced(layer, "_moments", moments))
        stepper.train(rows, step)

    changes = [weighed(tf.identity(v) - old, power) for (v, power), old in zip(tracked, before, strict=True)]
    count = len(growth.assigned)
    changes[:count] = team.totals(changes[:count])  # metrics are summed only when they are read
    for (variable, _), old, change in zip(tracked, before, changes, strict=True):
        variable.assign(old + tf.cast(change if old.dtype.is_floating else tf.round(change), old.dtype))


def _moments(
    team: Team, layer: keras.Layer, present: tf.Tensor, weight: tf.Tensor, inputs: tf.Tensor, mask: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    """BatchNormalization's mean and variance over all workers' rows."""

    @tf.custom_gradient
    def total(local: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        # Every worker's loss depends on these rows. The result is weighed again with the other gradients.
        return team.total(local), lambda grad: tf.math.divide_no_nan(team.total(grad * weight), weight)

    axes, width = layer._reduction_axes, inputs.shape[layer.axis]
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
