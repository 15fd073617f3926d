"""The answer for a category that training never saw: the mean of the answers for those that it did."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tfleet.features.base import Tensors
from tfleet.features.lazy import tf

CODE = -1
_MOST_COPIES = 32  # of a row. Up to this many values the mean is exact, and beyond it over a sample
_BLOCK_ROWS = 128  # averaged at a time, which bounds the memory


class Averaged:
    """`counts` has, for each column, how many training rows had each of its values."""

    def __init__(self, counts: list[list[int]]) -> None:
        shares = [np.divide(each, sum(each)) for each in counts]
        copies = self._copies = _MOST_COPIES if len(counts) > 1 else min(len(counts[0]), _MOST_COPIES)
        # A row with several unseen values takes an even sample of each column's, paired at random.
        random, quantiles = np.random.default_rng(0), (np.arange(copies) + 0.5) / copies
        samples = [random.permutation(1 + np.searchsorted(each.cumsum(), quantiles)) for each in shares]
        self._sampled = np.array(samples, np.int32).T
        self._exact, self._weights = (
            self._sampled.copy(),
            np.full((len(counts), copies), 1 / copies, np.float32),
        )
        for column, each in enumerate(shares):
            if len(each) <= copies:
                self._exact[:, column] = 1 + np.arange(copies) % len(each)
                self._weights[column] = np.pad(each, (0, copies - len(each)))

    def __call__(self, key: str, rows: Tensors, model: Callable[[Tensors], Tensors]) -> Tensors:
        """The numeric outputs of `model` for `rows`, whose codes are under `key`."""
        specs = {
            name: tf.TensorSpec([None, *values.shape[1:]], values.dtype) for name, values in rows.items()
        }
        traced = tf.function(model, input_signature=[specs], autograph=False)  # once, for both of its calls
        outputs = traced({**rows, key: tf.maximum(rows[key], 0)})
        numeric = {name: values for name, values in outputs.items() if values.dtype.is_floating}

        def corrected() -> Tensors:
            affected = tf.where(tf.reduce_any(rows[key] < 0, axis=1))

            def correct_block(start: tf.Tensor, found: Tensors) -> tuple[tf.Tensor, Tensors]:
                places = affected[start : start + _BLOCK_ROWS]
                means = self._means(
                    key, {name: tf.gather_nd(values, places) for name, values in rows.items()}, traced
                )
                updated = {
                    name: tf.tensor_scatter_nd_update(found[name], places, means[name]) for name in found
                }
                return start + _BLOCK_ROWS, updated

            return tf.while_loop(
                lambda start, _: start < tf.shape(affected)[0],
                correct_block,
                (0, numeric),
                parallel_iterations=1,
            )[1]

        return outputs | tf.cond(tf.reduce_any(rows[key] < 0), corrected, lambda: numeric)

    def _means(self, key: str, rows: Tensors, model: Callable[[Tensors], Tensors]) -> Tensors:
        is_unseen = rows[key] < 0
        flags = tf.cast(is_unseen, tf.float32)
        alone = tf.reduce_sum(flags, axis=1, keepdims=True) < 2
        weights = tf.where(alone, tf.matmul(flags, self._weights), 1 / self._copies)
        codes = tf.where(
            is_unseen[:, None], tf.where(alone[..., None], self._exact, self._sampled), rows[key][:, None]
        )
        copies = {name: tf.repeat(values, self._copies, axis=0) for name, values in rows.items()}
        outputs = model(copies | {key: tf.reshape(codes, [-1, codes.shape[2]])})
        return {
            name: tf.einsum(
                "rc,rc...->r...", weights, tf.reshape(values, [-1, self._copies, *values.shape[1:]])
            )
            for name, values in outputs.items()
            if values.dtype.is_floating
        }
