"""TensorFlow for the graph half of each feature. Clients and the driver use only the other half."""

from typing import TYPE_CHECKING

from tfleet.imports import LazyModule

if TYPE_CHECKING:
    import tensorflow as tf
else:
    tf = LazyModule("tensorflow")

__all__ = ["tf"]
