"""The default model's part for text: a linear model on the TF-IDF of hashed word and character n-grams."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

_WEIGHTS = 1 << 22
_MOST_BUCKETS = 1 << 18
_PRIME = (1 << 31) - 1


@keras.saving.register_keras_serializable("tfleet")
class NGrams(keras.Layer):
    """Strings to `units` numbers. Character n-grams serve languages without spaces, and misspelt words.

    `penalty` weighs the squared weights in the loss. The layer learns `speed` times as fast as others.
    """

    def __init__(self, units: int, penalty: float, speed: float, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.units, self.penalty, self.speed = units, penalty, speed
        self.buckets = min(_MOST_BUCKETS, max(_WEIGHTS // units, 1 << 12))
        squares = keras.regularizers.L2(penalty * speed**2)
        self.kernel = self.add_weight((self.buckets, units), "zeros", regularizer=squares, name="kernel")
        self.bias = self.add_weight((units,), "zeros", name="bias")
        self.idf = self.add_weight((self.buckets,), "ones", trainable=False, name="idf")
        self.built = True

    def adapt(self, texts: np.ndarray) -> None:
        found = np.zeros(self.buckets)
        for start in range(0, len(texts), 512):
            for _, buckets, _ in self._count(tf.constant(texts[start : start + 512])):
                found += np.bincount(buckets, minlength=self.buckets)
        self.idf.assign(1 + np.log((1 + 2 * len(texts)) / (2 + 2 * found)).clip(0))

    def call(self, texts: tf.Tensor) -> tf.Tensor:
        count, places, values = tf.shape(texts, tf.int64)[0], [], []
        with tf.device("CPU:0"):
            for rows, buckets, times in self._count(texts):
                scores = (1 + tf.math.log(tf.cast(times, tf.float32))) * tf.gather(self.idf, buckets)
                norms = tf.sqrt(tf.math.unsorted_segment_sum(tf.square(scores), rows, count))
                places.append(tf.stack([rows, buckets], axis=1))
                values.append(scores / tf.gather(norms, rows))
            tfidf = tf.SparseTensor(tf.concat(places, 0), tf.concat(values, 0), [count, self.buckets])
        product = tf.sparse.sparse_dense_matmul(tfidf, tf.convert_to_tensor(self.kernel))
        return tf.ensure_shape(product * self.speed, [texts.shape[0], self.units]) + self.bias

    def _count(self, texts: tf.Tensor) -> list[tuple[tf.Tensor, tf.Tensor, tf.Tensor]]:
        """For words and for characters: the row, the bucket and the count of each n-gram that occurs."""
        spaced = tf.strings.regex_replace(tf.strings.lower(texts, "utf-8"), r"[^\pL\pN\pM\s\pZ']", r" \0 ")
        spaced = tf.strings.regex_replace(" " + spaced + " ", r"[\s\pZ]+", " ")
        words = tf.strings.split(spaced)
        words = words.with_values(tf.strings.to_hash_bucket_fast(words.values, _PRIME))
        counted = []
        for tokens, widths in ((words, (1, 2)), (tf.strings.unicode_decode(spaced, "UTF-8"), (2, 3, 4, 5))):
            ids, rows = tf.cast(tokens.values, tf.int64), tokens.value_rowids()
            hashes, keys = tf.zeros_like(ids), []
            for width in range(1, widths[-1] + 1):
                # Each hash is of the n-gram that ends at its place.
                hashes = ((tf.roll(hashes, 1, 0) + ids + 1) * 1_000_000_007) % _PRIME
                if width in widths:
                    whole = (
                        tf.range(tf.size(ids, tf.int64)) - tf.gather(tokens.row_starts(), rows) >= width - 1
                    )
                    keys.append(tf.boolean_mask(rows * self.buckets + hashes % self.buckets, whole))
            unique, _, times = tf.unique_with_counts(tf.concat(keys, 0))
            counted.append((unique // self.buckets, unique % self.buckets, times))
        return counted

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], self.units

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units, "penalty": self.penalty, "speed": self.speed}
