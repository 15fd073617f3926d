"""Models for the pretend GPU. `build` runs in each worker, so it also sets up the measuring there."""

import ctypes
import json
import os
from pathlib import Path

import keras
from keras import layers

from tfleet.data import batches
from tfleet.engine import divergence, reduction_probe, trainer
from tfleet.model import defaults

COUNTS = ("launches", "compiled", "up", "down", "copies_down", "waits", "collective")


def build(task):
    kind = task.params["kind"]
    if kind == "streamed":
        batches.RESIDENT_BYTES, batches.WINDOW_BYTES = 0, 1 << 19
    model = defaults.build(task) if kind == "table" else _own(kind, task)
    _stand_in_for_values(task)
    _count_each_call()
    return model


def _own(kind, task):
    (spec,) = task.inputs.values()
    first = [layers.Embedding(1000, 4)] if kind == "tokens" else []
    width = task.params.get("width", 8)
    model = keras.Sequential(
        [
            keras.Input(spec.shape, dtype=spec.dtype),
            *first,
            layers.Flatten(),
            layers.Dense(width),
            layers.Dense(1),
        ]
    )
    model.compile("adam", "mse")
    return model


def _stand_in_for_values(task):
    """Kernels compute nothing, so the checks that read their results get fixed ones."""

    def measure(train_step, rows):
        tables = (layer for layer in train_step.adapter.layers() if isinstance(layer, layers.Embedding))
        lookups = {id(table.embeddings): task.input_shape[0] for table in tables}
        return reduction_probe.Reductions(
            lookups=lookups, metrics=[(v, 1) for v in train_step.metric_variables]
        )

    reduction_probe.measure = measure
    divergence.magnitude = lambda value: 0.0
    named = trainer._named
    trainer._named = lambda keys, results: dict.fromkeys(named(keys, results), 1.0)


def _count_each_call():
    """Logs what the driver counted during each call of the inner loop."""
    counts = (ctypes.c_long * len(COUNTS)).in_dll(ctypes.CDLL("libcuda.so.1"), "pretend_counts")
    advance = trainer.Trainer._advance

    def counted(self, *arguments):
        step, before = self.step, list(counts)
        epoch = step // self._task.steps_per_epoch
        advance(self, *arguments)
        call = {name: now - then for name, now, then in zip(COUNTS, counts, before, strict=True)}
        with Path(os.environ["PRETEND_FOLDER"], f"{os.getpid()}.log").open("a") as log:
            print("loop", json.dumps(call | {"steps": self.step - step, "epoch": epoch}), file=log)

    trainer.Trainer._advance = counted
