"""Images. A prepared value is uint8 height x width x channels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np

from tfleet.features.base import Encoded, Reader, ServingInput
from tfleet.features.lazy import tf
from tfleet.features.specs import Input
from tfleet.features.statistics import Summary
from tfleet.features.tensor import Tensor
from tfleet.wire.signatures import DEFAULT_SIGNATURE, PIXELS_SIGNATURE

IMAGE = "image"


class Image(Tensor):
    """Served as encoded files or as pixels. The model sees the pixels divided by 255."""

    name: str = IMAGE
    kind: str = "image"
    dtype: Literal["uint8"] = "uint8"
    image: bool = True

    signatures = (DEFAULT_SIGNATURE, PIXELS_SIGNATURE)

    @property
    def label(self) -> str:
        return f"Images: {' x '.join(map(str, self.shape))}"

    def model_input(self) -> Input:
        return Input(self.shape, image=True)

    def serving_input(self, signature: str) -> ServingInput:
        if signature == PIXELS_SIGNATURE:
            return ServingInput(PIXELS_SIGNATURE, "float32", self.shape)
        return ServingInput(self.name, "string")

    @classmethod
    def reader(cls, features: Sequence[Self], signature: str) -> Reader:
        if signature == PIXELS_SIGNATURE:
            return super().reader(features, signature)
        from tfleet.features.image_decoding import decode

        height, width, channels = features[0].shape
        return Reader(
            lambda inputs: tf.map_fn(
                lambda encoded: decode(encoded, (height, width, channels)),
                tf.ensure_shape(inputs[0], [None]),
                fn_output_signature=tf.TensorSpec(features[0].shape, tf.uint8),
                parallel_iterations=2,  # each may hold a very large image
            )
        )

    @classmethod
    def encode(cls, features: Sequence[Self], values: tf.Tensor) -> Encoded:
        return Encoded(tf.cast(values, tf.float32) * (1 / 255))

    def summarize(self, values: np.ndarray) -> Summary:
        return Summary(self.name, self.kind, "scaled to 0-1").of_array(values)

    def warmup_requests(self, feeds: dict[str, np.ndarray]) -> dict[str, dict[str, np.ndarray]]:
        encoded = tf.io.encode_png(tf.cast(feeds[PIXELS_SIGNATURE], tf.uint8)).numpy()
        return {DEFAULT_SIGNATURE: {self.name: encoded}}
