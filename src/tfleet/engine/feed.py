"""Hands a split's windows to the graph, keeping the tensors when there is only one."""

from collections.abc import Iterator
from functools import cached_property

import tensorflow as tf

from tfleet.engine.batches import Arrays, Batches
from tfleet.model.features import Tensors


def _tensors(arrays: Arrays) -> Tensors:
    return {name: tf.constant(array) for name, array in arrays.items()}


class Feed:
    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    @cached_property
    def _resident(self) -> Tensors:
        return _tensors(self.batches.arrays)

    def windows(self, epoch: int, first: int = 0) -> Iterator[tuple[int, Tensors]]:
        if self.batches.windows == 1:
            return enumerate([self._resident])
        return enumerate(map(_tensors, self.batches.stream(epoch, first)), first)
