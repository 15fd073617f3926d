"""What a user would run instead of tfleet, on the model and the prepared rows of a finished tfleet run.

Each prints its steady-state examples a second: after the first epoch, with metrics and per-epoch validation.
"""

import argparse
import json
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from benchmarks.stock_fit import augmentation, examples
from tfleet.data.dataset import Dataset
from tfleet.model.build import build_adapter
from tfleet.store.run import Run

SECONDS = 4


class Stopwatch(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.ends: list[float] = []

    def on_epoch_end(self, epoch, logs=None) -> None:
        self.ends.append(time.perf_counter())
        self.model.stop_training = self.ends[-1] - self.ends[0] > SECONDS

    def rate(self, rows: int) -> float:
        return rows * (len(self.ends) - 1) / (self.ends[-1] - self.ends[0])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("kind", choices=["arrays", "tuned", "tuned-xla", "folder", "save"])
    parser.add_argument("run", type=Path)
    parser.add_argument("--precision", default="float32")
    options = parser.parse_args()
    run = Run(options.run)
    data = Dataset(run.data)
    adapter = build_adapter(run, data, options.precision)
    model, task, watch = adapter.model, adapter.task, Stopwatch()
    train = examples(adapter, data, "train")
    validation = examples(adapter, data, "validation") if data.rows("validation") else None
    common = {"epochs": 100_000, "callbacks": [watch], "verbose": 0}
    rows = task.rows

    if options.kind == "save":  # for the baselines that cannot import Keras 3
        np.savez(run.path / "examples.npz", *train, *validation)
    elif options.kind == "arrays":
        model.fit(*train, batch_size=task.batch_size, validation_data=validation, **common)
    elif options.kind == "folder":
        parts = keras.utils.image_dataset_from_directory(
            run.plan.job.data.path[0] / "train",
            label_mode="categorical",
            image_size=task.input_shape[:2],
            batch_size=task.batch_size,
            validation_split=0.2,
            subset="both",
            seed=0,
            verbose=False,
        )
        change, rows = augmentation(adapter.train.augment), len(parts[0].file_paths)
        batches = parts[0].map(lambda x, y: (change(x / 255, training=True), y), tf.data.AUTOTUNE)
        held_out = parts[1].map(lambda x, y: (x / 255, y)).cache()
        model.fit(batches.prefetch(tf.data.AUTOTUNE), validation_data=held_out, **common)
    else:
        # Full batches of one shape, an epoch in one call, and validation in a few large cached batches.
        source = tf.data.Dataset.from_tensor_slices(train)
        source = source.shuffle(rows) if adapter.train.shuffle else source
        batches = source.repeat().batch(task.batch_size, drop_remainder=True).prefetch(tf.data.AUTOTUNE)
        held_out = validation and tf.data.Dataset.from_tensor_slices(validation).batch(512).cache()
        model.steps_per_execution, model.jit_compile = task.steps_per_epoch, options.kind == "tuned-xla"
        model.fit(
            batches, steps_per_epoch=task.steps_per_epoch, validation_data=held_out, shuffle=False, **common
        )
        rows = task.steps_per_epoch * task.batch_size
    print(json.dumps({"examples_per_second": watch.rate(rows) if watch.ends else 0}))


if __name__ == "__main__":
    main()
