"""Hands a split's windows to the graph, keeping the tensors when the data is resident."""

from collections.abc import Iterator

import tensorflow as tf

from tfleet.data.batches import Arrays, Batches
from tfleet.features.base import Tensors
from tfleet.model.build import as_tensors


class WindowFeed:
    def __init__(self, batches: Batches) -> None:
        self.batches, self._device = batches, "CPU:0"
        self._resident: Tensors = {}

    def place(self, device: str) -> None:
        """Windows must lie where their batches are gathered, or each call would copy a whole one."""
        if device != self._device:
            self._device, self._resident = device, {}

    def windows(self, epoch: int, first: int = 0) -> Iterator[tuple[int, Tensors]]:
        """A worker that has no rows gets one empty window."""
        if not self.batches.resident:
            return enumerate(map(self._placed, self.batches.stream(epoch, first)), first)
        if self.batches.rows and not self._resident:
            self._resident = self._placed(self.batches.arrays)
        return enumerate([self._resident])

    def _placed(self, arrays: Arrays) -> Tensors:
        with tf.device(self._device):
            return {name: tf.identity(values) for name, values in as_tensors(arrays).items()}
