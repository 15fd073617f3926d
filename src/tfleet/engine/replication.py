"""Copies to the other workers the variables that changed on the chief, each in its own type."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfleet.engine.collectives import Collectives
from tfleet.engine.train_step import TrainStep

_SMALL_VALUES = 1 << 12  # a variable up to this size travels with the list of changes


class Changes(NamedTuple):
    values: dict[int, np.ndarray | None]  # by place in the state; None for one that follows by itself
    metrics: list[int]  # the places of the metrics that the chief has changed


def _read(variables: list[Any]) -> list[tf.Tensor]:
    return [tf.identity(variable) for variable in variables]


class Replication:
    def __init__(self, train_step: TrainStep, collectives: Collectives) -> None:
        self._train_step, self._collectives = train_step, collectives
        self._state: dict[str, Any] | None = None

    def snapshot(self) -> Any:
        """The values now. TensorFlow shares their memory with the variables until those are written."""
        if self._collectives.size == 1 or not self._collectives.is_chief:
            return None
        if self._state is not self._train_step.state:
            self._trace()
        return self._values()

    def changes(self, before: Any) -> Changes:
        """On the chief: what differs from a snapshot. Without one, the whole state does."""
        state = list(self._train_step.state.values())
        if before is None:
            places, metrics = list(range(len(state))), []
        else:
            changed = np.flatnonzero(self._differ(before)).tolist()
            places = [place for place in changed if place < len(state)]
            metrics = sorted({self._owners[place - len(state)] for place in changed[len(places) :]})
        small = {place for place in places if np.prod(state[place].shape) <= _SMALL_VALUES}
        return Changes({place: state[place].numpy() if place in small else None for place in places}, metrics)

    def apply(self, changes: Changes) -> None:
        """On every worker."""
        chief = self._collectives.is_chief
        state = list(self._train_step.state.values()) if changes.values else []
        for place, value in changes.values.items():
            variable = state[place]
            if value is None:
                dtype = tf.as_dtype(variable.dtype).as_numpy_dtype
                value = variable.numpy() if chief else np.empty(variable.shape, dtype)
                self._collectives.broadcast_into(value)
            if not chief:
                variable.assign(value)
        # A metric is the sum of the workers' parts. Once a callback resets or refills it, the chief has all.
        for place in [] if chief else changes.metrics:
            self._train_step.metrics[place].reset_state()

    def _trace(self) -> None:
        self._state = self._train_step.state
        variables = [*self._state.values(), *self._train_step.metric_variables]
        self._owners = [i for i, metric in enumerate(self._train_step.metrics) for _ in metric.variables]

        def differ(before: list[tf.Tensor]) -> tf.Tensor:
            pairs = zip(before, _read(variables), strict=True)
            return tf.stack([tf.reduce_any(old != new) for old, new in pairs])

        self._values = tf.function(lambda: _read(variables), autograph=False)
        self._differ = tf.function(differ, autograph=False)
