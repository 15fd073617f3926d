"""Hands a split's windows to the graph, keeping the tensors when there is only one."""

from collections.abc import Iterator
from functools import cached_property

from tfleet.data.batches import Batches
from tfleet.features.base import Tensors
from tfleet.model.build import as_tensors


class WindowFeed:
    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    @cached_property
    def _resident(self) -> Tensors:
        return as_tensors(self.batches.arrays)

    def windows(self, epoch: int, first: int = 0) -> Iterator[tuple[int, Tensors]]:
        if self.batches.windows == 1:
            return enumerate([self._resident])
        return enumerate(map(as_tensors, self.batches.stream(epoch, first)), first)
