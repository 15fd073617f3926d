"""Rewrites a vector of features into a form that a network learns from as readily as a tree does."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

_BINS = 32
_RARE_ROWS = 30  # a 0/1 feature that is set in this many rows comes in at half strength


@keras.saving.register_keras_serializable("tfleet")
class Encode(keras.Layer):
    """Takes `continuous` numbers and then 0/1 flags. Gives them rescaled, and `dimensions` more a number.

    Those are a learnt piecewise-linear function of the number, with a piece for each quantile, so that
    thresholds are easy to learn (Gorishniy et al., "On Embeddings for Numerical Features", 2022).
    """

    def __init__(self, continuous: int, dimensions: int, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})  # half precision would merge neighbouring bins
        self.continuous, self.dimensions = continuous, dimensions

    def build(self, shape: tuple[int, ...]) -> None:
        def fixed(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", trainable=False, name=name)

        self.centre, self.scale = fixed("centre", shape[1]), fixed("scale", shape[1])
        if self.dimensions:
            self.edge, self.slope, self.fill = (
                fixed(name, self.continuous, 1, _BINS) for name in ("edge", "slope", "fill")
            )
            start = keras.initializers.RandomNormal(stddev=0.1)
            self.pieces = self.add_weight((self.continuous, _BINS, self.dimensions), start, name="pieces")

    def adapt(self, sample: np.ndarray, rows: int) -> float:
        """Fits to a `sample` of all the `rows`. Returns about the rescaled features' total variance."""
        self.build(sample.shape)
        numbers, flags = np.split(sample.astype(np.float64), [self.continuous], axis=1)
        edges = np.quantile(numbers, np.linspace(0, 1, _BINS + 1), axis=0)
        lower, median, upper = edges[[_BINS // 4, _BINS // 2, 3 * _BINS // 4]]
        # The quartiles ignore outliers, but say nothing of a column that is mostly one value.
        robust, deviation = (upper - lower) / 1.35, numbers.std(axis=0)
        spread = np.where(robust > 0.1 * deviation, robust, np.where(deviation > 0, deviation, 1))
        share = flags.mean(axis=0)
        count = share * rows + rows / len(sample) - 1  # a flag that the sample missed may yet be common
        strength = count / (count + _RARE_ROWS)
        self.centre.assign(np.concatenate([median, share]))
        self.scale.assign(np.concatenate([1 / spread, strength]))
        if self.dimensions:
            edges = ((edges - median) / spread).T[:, None, :]
            widths = np.diff(edges)
            slope = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 1e-6)
            columns = zip(((numbers - median) / spread).T[..., None], edges[..., :-1], slope, strict=True)
            means = [np.clip((x - edge) * rise, 0, 1).mean(axis=0) for x, edge, rise in columns]
            self.edge.assign(edges[..., :-1])
            self.slope.assign(slope)
            self.fill.assign(np.stack(means)[:, None])
        return self.continuous + float(np.sum(share * (1 - share) * strength**2))

    def call(self, features: tf.Tensor) -> tf.Tensor:
        scaled = (features - self.centre) * self.scale
        numbers, flags = tf.split(scaled, [self.continuous, features.shape[1] - self.continuous], axis=1)
        parts = [2 * tf.asinh(numbers / 2), flags]  # straight in the bulk, logarithmic in the tails
        if self.dimensions:
            filled = tf.clip_by_value((tf.transpose(numbers)[..., None] - self.edge) * self.slope, 0, 1)
            embedded = tf.transpose(tf.matmul(filled - self.fill, self.pieces / 2), [1, 0, 2])
            parts.append(tf.reshape(embedded, [-1, self.continuous * self.dimensions]))
        return tf.concat(parts, axis=1)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], shape[1] + self.continuous * self.dimensions

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"continuous": self.continuous, "dimensions": self.dimensions}
