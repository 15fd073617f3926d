"""TensorBoard logs, written as plain records: a summary op for each scalar would cost more than an epoch."""

import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

_Event, _Summary = tf.compat.v1.Event, tf.compat.v1.Summary


class SummaryWriter:
    """The layout and tags are those of Keras's TensorBoard callback."""

    def __init__(self, folder: Path, first_epoch: int) -> None:
        self._writers = {}
        for split in ("train", "validation"):
            (folder / split).mkdir(parents=True, exist_ok=True)
            name = f"events.out.tfevents.{time.time_ns()}.{uuid.uuid4().hex[:8]}"  # read in name order
            self._writers[split] = tf.io.TFRecordWriter(str(folder / split / name))
            self._write(split, file_version="brain.Event:2")
            # Tells TensorBoard to forget the epochs that are about to be repeated.
            self._write(split, step=first_epoch, session_log=tf.compat.v1.SessionLog(status="START"))

    def graph(self, graph: Any) -> None:
        self._write("train", graph_def=graph.SerializeToString())

    def scalars(self, epoch: int, logs: dict[str, float]) -> None:
        for split in self._writers:
            values = [
                _Summary.Value(tag=f"epoch_{key.removeprefix('val_')}", simple_value=value)
                for key, value in logs.items()
                if key.startswith("val_") == (split == "validation")
            ]
            self._write(split, step=epoch, summary=_Summary(value=values))

    def histograms(self, epoch: int, weights: list[Any]) -> None:
        summary = _Summary()
        for weight in weights:
            values = weight.numpy().astype(np.float64)
            if not (values := values[np.isfinite(values)]).size:  # a mask may be made of infinities
                continue
            counts, edges = np.histogram(values, np.linspace(values.min(), values.max(), 31))
            histogram = {"min": edges[0], "max": edges[-1], "num": values.size, "sum": values.sum()}
            histogram |= {"bucket_limit": edges[1:], "bucket": counts}
            summary.value.add(tag=f"{weight.path}/histogram", histo=histogram)
        self._write("train", step=epoch, summary=summary)

    def flush(self) -> None:
        with suppress(tf.errors.OpError):  # a full disk is for the next checkpoint to report
            for writer in self._writers.values():
                writer.flush()

    def _write(self, split: str, **fields: Any) -> None:
        with suppress(tf.errors.OpError):
            self._writers[split].write(_Event(wall_time=time.time(), **fields).SerializeToString())
