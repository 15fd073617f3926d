"""The workers of a run as one of them sees them, and the sums that they compute together."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

_GATHER_VALUES = 1 << 17  # over all workers; below it, latency matters more than bytes
_BUCKET_VALUES = 1 << 20
_GROUP = 1 << 20  # clear of the keys that the strategy hands out


class Collectives:
    """One replica in each process, with variables of its own.

    MultiWorkerMirroredStrategy connects the processes and watches their health. The model stays
    outside its scope, where Keras 3 would clip before reducing and hang on loss scaling.
    """

    def __init__(self, rank: int = 0, size: int = 1, strategy: Any = None) -> None:
        self.rank, self.size, self._strategy = rank, size, strategy
        self.on_gpu = bool(tf.config.get_visible_devices("GPU"))
        self._order = tf.Variable(0.0, trainable=False)  # collectives that touch it run in program order

    @classmethod
    def connect(cls, rank: int, addresses: Sequence[str]) -> "Collectives":
        if len(addresses) == 1:
            return cls()
        config = {"cluster": {"worker": list(addresses)}, "task": {"type": "worker", "index": rank}}
        os.environ["TF_CONFIG"] = json.dumps(config)
        return cls(rank, len(addresses), tf.distribute.MultiWorkerMirroredStrategy())

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    def shard(self, rows: int) -> tuple[int, int]:
        """Where this worker's part of a batch starts, and its length."""
        each, extra = divmod(rows, self.size)
        return self.rank * each + min(self.rank, extra), each + (self.rank < extra)

    def all_reduce(self, vector: tf.Tensor) -> tf.Tensor:
        """The sum of a vector over the workers, with the same bits on each."""
        if self.size == 1:
            return vector
        # Gathering takes half the hops of a ring reduction.
        if not self.on_gpu and vector.shape[0] * self.size <= _GATHER_VALUES:
            return tf.reduce_sum(self.all_gather(vector), axis=0)
        return self._collective(tf.raw_ops.CollectiveReduceV2, vector, merge_op="Add", final_op="Id")

    def all_gather(self, vector: tf.Tensor) -> tf.Tensor:
        """Every worker's vector, a row each."""
        rows = self._collective(tf.raw_ops.CollectiveGatherV2, vector[None])
        return tf.reshape(rows, [self.size, vector.shape[0]])

    def _collective(self, op: Callable[..., tf.Tensor], values: tf.Tensor, **options: str) -> tf.Tensor:
        # The strategy's own all_reduce takes a new key at each call. That costs a round trip to agree on,
        # and fails inside tf.cond. As collectives run in program order, one key for each shape is safe.
        key = 4 * values.shape[-1] + 2 * (values.shape.rank - 1) + (values.dtype == tf.float64)
        with tf.device(self._strategy.extended.worker_devices[0]):
            return op(
                input=values,
                group_size=self.size,
                group_key=_GROUP,
                instance_key=(_GROUP + key) % 2**31,
                ordering_token=[self._order.handle],
                communication_hint="nccl" if self.on_gpu else "ring",
                **options,
            )

    def all_reduce_many(self, tensors: Sequence[tf.Tensor], dtype: tf.DType = tf.float32) -> list[tf.Tensor]:
        """Sums tensors packed into one message or, when large, into buckets.

        The last tensors go first: their gradients are ready while the earlier layers' are being computed.
        """
        buckets: list[list[int]] = [[]]
        sizes = [tensor.shape.num_elements() for tensor in tensors]
        for index in reversed(range(len(tensors))):
            # A large tensor travels alone, and so is not copied.
            if sum(sizes[i] for i in [*buckets[-1], index]) > _BUCKET_VALUES:
                buckets.append([])
            buckets[-1].append(index)
        results = list(tensors)
        for bucket in filter(None, buckets):
            packed = tf.concat([tf.reshape(tf.cast(tensors[i], dtype), [-1]) for i in bucket], axis=0)
            for i, part in zip(
                bucket, tf.split(self.all_reduce(packed), [sizes[i] for i in bucket]), strict=True
            ):
                results[i] = tf.cast(tf.reshape(part, tensors[i].shape), tensors[i].dtype)
        return results

    def all_gather_values(self, values: Any) -> np.ndarray:
        """Every worker's numbers, a row each."""
        table = np.zeros((self.size, len(values)))
        table[self.rank] = values
        return (
            self.all_reduce(tf.constant(table.ravel())).numpy().reshape(table.shape)
            if self.size > 1
            else table
        )

    def broadcast(self, variables: Sequence[Any]) -> None:
        """Gives every worker the chief's values. Adding zeros in float64 changes no value."""
        values = [tf.convert_to_tensor(v) if self.is_chief else tf.zeros(v.shape, v.dtype) for v in variables]
        for variable, value in zip(variables, self.all_reduce_many(values, tf.float64), strict=True):
            variable.assign(value)
