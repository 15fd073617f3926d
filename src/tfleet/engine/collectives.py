"""The workers of a run as one of them sees them, and the sums that they compute together."""

import json
import os
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfleet.data.batches import shard
from tfleet.engine.watchdog import Watchdog

_GATHER_VALUES = 1 << 17  # over all workers; below it, latency matters more than bytes
_BUCKET_VALUES = 1 << 20
_GROUP = 1 << 20  # clear of the keys that the strategy hands out
_TYPES = [tf.float32, tf.float64, tf.int64, tf.float16, tf.bfloat16]
_LENGTHS = 200_000_033  # a prime, which keeps each key within 31 bits
_FIRST_BYTES = 504  # of a broadcast, which travel with its length
_CHUNK_BYTES = 16 << 20


class Collectives:
    """One replica in each process, with variables of its own.

    MultiWorkerMirroredStrategy connects the processes and watches their health. The model stays
    outside its scope, where Keras 3 would clip before reducing and hang on loss scaling.
    """

    def __init__(self, rank: int = 0, size: int = 1, strategy: Any = None) -> None:
        self.rank, self.size, self._strategy = rank, size, strategy
        self.on_gpu = bool(tf.config.get_visible_devices("GPU"))
        self._order = tf.Variable(0.0, trainable=False)  # collectives that touch it run in program order
        self.watchdog = Watchdog()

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
        return shard(rows, self.rank, self.size)

    def all_reduce(self, vector: tf.Tensor) -> tf.Tensor:
        """The sum of a vector over the workers, with the same bits on each."""
        if self.size == 1:
            return vector
        # Gathering takes half the hops of a ring reduction. TensorFlow cannot gather bfloat16.
        if not self.on_gpu and vector.shape[0] * self.size <= _GATHER_VALUES and vector.dtype != tf.bfloat16:
            return tf.reduce_sum(self.all_gather(vector), axis=0)
        return self._collective(tf.raw_ops.CollectiveReduceV2, vector, merge_op="Add", final_op="Id")

    def all_gather(self, vector: tf.Tensor) -> tf.Tensor:
        """Every worker's vector, a row each."""
        rows = self._collective(tf.raw_ops.CollectiveGatherV2, vector[None])
        return tf.reshape(rows, [self.size, -1 if vector.shape[0] is None else vector.shape[0]])

    def _collective(self, op: Callable[..., tf.Tensor], values: tf.Tensor, **options: str) -> tf.Tensor:
        # The strategy's own all_reduce takes a new key at each call. That costs a round trip to agree on,
        # and fails inside tf.cond. As collectives run in program order, one key for each shape is safe.
        length = tf.size(values) if values.shape[-1] is None else values.shape[-1]
        key = _GROUP + length % _LENGTHS * 10 + 2 * _TYPES.index(values.dtype) + values.shape.rank - 1
        with tf.device(self._strategy.extended.worker_devices[0]):
            return op(
                input=values,
                group_size=self.size,
                group_key=_GROUP,
                instance_key=key,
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

    def broadcast(self, value: Any) -> Any:
        """The chief's Python value. A small one takes a single message."""
        if self.size == 1:
            return value
        pickled = pickle.dumps(value) if self.is_chief else b""
        start = len(pickled).to_bytes(8) + pickled[:_FIRST_BYTES].ljust(_FIRST_BYTES)
        self.broadcast_into(first := np.frombuffer(start, np.uint8).copy())
        missing = max(int.from_bytes(first[:8].tobytes()) - _FIRST_BYTES, 0)
        self.broadcast_into(rest := np.frombuffer(pickled[_FIRST_BYTES:].ljust(missing), np.uint8).copy())
        return value if self.is_chief else pickle.loads(first[8:].tobytes() + rest.tobytes())

    def broadcast_into(self, array: np.ndarray) -> None:
        """Fills an array with the chief's bytes. They are summed with zeros as integers, which is exact."""
        flat = array.reshape(-1).view(np.uint8)
        for start in range(0, len(flat), _CHUNK_BYTES):
            chunk = flat[start : start + _CHUNK_BYTES]
            words = np.zeros(-(-len(chunk) // 8), np.int64)
            if self.is_chief:
                words.view(np.uint8)[: len(chunk)] = chunk
            total = self.all_reduce(tf.constant(words)).numpy()
            self.watchdog.progress()
            if not self.is_chief:
                chunk[:] = total.view(np.uint8)[: len(chunk)]
