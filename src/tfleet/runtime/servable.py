"""A SavedModel in a session."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tfleet import wire
from tfleet.compat import tensorflow_internals
from tfleet.cpus import cpu_count
from tfleet.wire.serving_pb2 import PredictionLog

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"


class Servable:
    """A loaded and warmed-up SavedModel, which any number of threads may run.

    `tf.saved_model.load` rebuilds Python objects, and so hides faults that TensorFlow Serving hits, such as
    variables that the graph never restores. A session meets the same faults as the server.
    Loading and running raise `tf.errors.OpError` when the graph fails.
    """

    def __init__(self, path: Path | str, *, threads: int | None = None) -> None:
        config = tf.compat.v1.ConfigProto(
            device_count={"GPU": 0},
            allow_soft_placement=True,
            intra_op_parallelism_threads=threads or cpu_count(),
            inter_op_parallelism_threads=-1,  # the caller's thread: a hand-over costs more than most ops
        )
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        self._calls: dict[str, tuple[Callable[..., list[Any]], list[str], list[str]]] = {}
        try:
            with self._session.graph.as_default(), tensorflow_internals.without_deprecation_warnings():
                graph = tf.compat.v1.saved_model.load(self._session, ["serve"], str(path))
            # Copied, because a part of a message keeps the whole graph in memory.
            self.signatures: dict[str, Any] = {
                name: type(signature).FromString(signature.SerializeToString())
                for name, signature in graph.signature_def.items()
            }
            self._warm_up(Path(path, WARMUP_FILE))
        except BaseException:
            self.close()
            raise

    def run(self, signature: str, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """All of the signature's outputs. Nothing is cast; strings are object arrays, of bytes on return."""
        call, inputs, outputs = self._calls.get(signature) or self._prepare(signature)
        results = call(*[feeds[name] for name in inputs])
        return {
            name: np.asarray(result, object if isinstance(result, bytes) else None)
            for name, result in zip(outputs, results, strict=True)
        }

    def close(self) -> None:
        self._calls.clear()
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(self, name: str) -> tuple[Callable[..., list[Any]], list[str], list[str]]:
        signature = self.signatures[name]
        inputs, outputs = sorted(signature.inputs), sorted(signature.outputs)
        feeds, fetches = (
            [signature.inputs[k].name for k in inputs],
            [signature.outputs[k].name for k in outputs],
        )
        self._calls[name] = (
            tensorflow_internals.session_callable(self._session, feeds, fetches),
            inputs,
            outputs,
        )
        return self._calls[name]

    def _warm_up(self, file: Path) -> None:
        if not file.exists():
            return
        # The successor of this call, tf.data, would start eager mode and claim the GPUs.
        with tensorflow_internals.without_deprecation_warnings():
            records = list(tf.compat.v1.io.tf_record_iterator(str(file)))
        for record in records:
            request = PredictionLog.FromString(record).predict_log.request
            feeds = {name: wire.to_array(tensor) for name, tensor in request.inputs.items()}
            self.run(request.model_spec.signature_name or wire.DEFAULT_SIGNATURE, feeds)
