"""Adam's update of a weight in one kernel, where Keras takes some twenty ops for the same sums."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import keras
import tensorflow as tf

from tfleet.compat import keras_internals, patch


@contextmanager
def fused(optimizers: Sequence[keras.Optimizer]) -> Iterator[None]:
    """Covers Adam and AdamW. A subclass with an update of its own keeps it."""
    with ExitStack() as stack:
        for optimizer in optimizers:
            if type(optimizer).update_step is keras.optimizers.Adam.update_step and not optimizer.amsgrad:
                stack.enter_context(patch(optimizer, "update_step", functools.partial(_update, optimizer)))
        yield


def _update(adam: keras.optimizers.Adam, gradient: Any, variable: Any, learning_rate: Any) -> None:
    sparse = isinstance(gradient, tf.IndexedSlices)
    betas = (adam.beta_1, adam.beta_2)
    if variable.dtype != tf.float32 or (sparse and not all(isinstance(b, float) and b > 0.1 for b in betas)):
        type(adam).update_step(adam, gradient, variable, learning_rate)
        return
    momentum, velocity = keras_internals.adam_slots(adam, variable)
    if sparse:
        gradient = _add_slices(adam, gradient, momentum, velocity)
    step, rate, beta_1, beta_2, epsilon, gradient = (
        keras.ops.cast(value, "float32")
        for value in (adam.iterations + 1, learning_rate, adam.beta_1, adam.beta_2, adam.epsilon, gradient)
    )
    tf.raw_ops.ResourceApplyAdam(
        var=variable.handle,
        m=momentum.handle,
        v=velocity.handle,
        beta1_power=beta_1**step,
        beta2_power=beta_2**step,
        lr=rate,
        beta1=beta_1,
        beta2=beta_2,
        epsilon=epsilon,
        grad=gradient,
    )


def _add_slices(
    adam: keras.optimizers.Adam, slices: tf.IndexedSlices, momentum: Any, velocity: Any
) -> tf.Tensor:
    """Adds an embedding's gradient to the moments of its rows, and returns the gradient that is left: zeros.

    The kernel then decays every row's moments, so the slices are divided by that decay beforehand. As in
    Keras, each slice is squared by itself.
    """
    values = tf.cast(slices.values, tf.float32)
    for moment, part, beta in ((momentum, values, adam.beta_1), (velocity, tf.square(values), adam.beta_2)):
        scaled = part * ((1 - beta) / beta)
        tf.raw_ops.ResourceScatterAdd(resource=moment.handle, indices=slices.indices, updates=scaled)
    return _zeros(tuple(momentum.shape))


@functools.cache
def _zeros(shape: tuple[int, ...]) -> tf.Tensor:
    """Made once, outside the graph: filling a table's worth at each step would cost as much as the update."""
    with tf.init_scope():
        return tf.zeros(shape)
