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
    if isinstance(gradient, tf.IndexedSlices) or variable.dtype != tf.float32:
        type(adam).update_step(adam, gradient, variable, learning_rate)
        return
    momentum, velocity = keras_internals.adam_slots(adam, variable)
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
