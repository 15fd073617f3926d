"""Hands a split's windows to the graph, keeping the tensors when the data is resident."""

from collections.abc import Iterator
from functools import cached_property

import tensorflow as tf

from tfleet.data.batches import Arrays, Batches
from tfleet.features.base import Tensors
from tfleet.model.build import as_tensors


def _on_host(arrays: Arrays) -> Tensors:
    with tf.device("CPU:0"):
        return as_tensors(arrays)


class WindowFeed:
    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    @cached_property
    def _resident(self) -> Tensors:
        """Empty for a worker that has no rows."""
        return _on_host(self.batches.arrays) if self.batches.rows else {}

    def windows(self, epoch: int, first: int = 0) -> Iterator[tuple[int, Tensors]]:
        if self.batches.resident:
            return enumerate([self._resident])
        return enumerate(map(_on_host, self.batches.stream(epoch, first)), first)
