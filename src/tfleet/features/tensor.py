"""An input that is an array already."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from tfleet.features.base import Encoded, Feature, Reader, ServingInput, require
from tfleet.features.lazy import tf
from tfleet.features.specs import Input
from tfleet.features.statistics import Summary

_MOST_EXAMPLE_VALUES = 20_000


class Tensor(Feature):
    """Reaches the model as it is. Each tensor is a group by itself."""

    kind: str = "tensor"
    shape: tuple[int, ...]
    dtype: Literal["float32", "int32", "uint8"]
    image: bool = False  # whether the values are pixels, which a report can draw
    vocabulary_size: int | None = None  # for integers: the largest value plus one

    @property
    def label(self) -> str:
        """The array in the summary that `train` prints."""
        return f"Array {self.name}: {' x '.join(map(str, self.shape)) or 'one value'}, {self.dtype}"

    def model_input(self) -> Input:
        return Input(self.shape, "float32" if self.dtype == "float32" else "int32", self.vocabulary_size)

    def serving_input(self, signature: str) -> ServingInput:
        return ServingInput(self.name, self.model_input().dtype, self.shape)

    @classmethod
    def reader(cls, features: Sequence[Self], signature: str) -> Reader:
        (tensor,) = features

        def read(inputs: list[tf.Tensor]) -> tf.Tensor:
            # The server does not check shapes. The transpose fails on any other number of axes.
            shape = tf.shape(tf.transpose(inputs[0], list(range(1 + len(tensor.shape)))))
            fits = tf.reduce_all(tf.equal(shape[1:], tf.constant(tensor.shape, tf.int32)))
            require(fits, f"{tensor.name} must have the shape {[-1, *tensor.shape]}")
            return tf.ensure_shape(inputs[0], [None, *tensor.shape])

        return Reader(read)

    @classmethod
    def encode(cls, features: Sequence[Self], values: tf.Tensor) -> Encoded:
        return Encoded(tf.cast(values, features[0].model_input().dtype))

    def summarize(self, values: np.ndarray) -> Summary:
        return Summary(self.name, "array", self.dtype).of_array(values)

    def example(self) -> Any:
        """None if it would be too long to paste."""
        return np.zeros(self.shape, int).tolist() if math.prod(self.shape) <= _MOST_EXAMPLE_VALUES else None

    def warmup_requests(self, feeds: dict[str, np.ndarray]) -> dict[str, dict[str, np.ndarray]]:
        """The same rows for each signature but the last, which `feeds` are for."""
        return {}
