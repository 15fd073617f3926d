"""Trains a run's model again with Keras's own `fit`, on the same rows, as a reference for quality."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from sklearn import metrics

from tfleet.data.dataset import Dataset
from tfleet.job.spec import Augment
from tfleet.model.adapter import ModelAdapter
from tfleet.model.build import build_adapter
from tfleet.store.run import Run


def stock_score(folder: Path, metric: str) -> float:
    """The test score, computed by scikit-learn from `predict`."""
    keras.utils.clear_session()
    run = Run(folder)
    data = Dataset(run.data)
    adapter = build_adapter(run, data, "float32")
    _fit(adapter, data)
    x, y = examples(adapter, data, "test" if data.rows("test") else "validation")
    guess = adapter.model.predict(x, batch_size=256, verbose=0)
    if metric == "accuracy":
        classes = (y > 0.5, guess > 0.5) if guess.shape[1] == 1 else (y.argmax(1), guess.argmax(1))
        return float(metrics.accuracy_score(*classes))
    score = metrics.r2_score if metric == "r2" else metrics.mean_squared_error
    return float(score(np.ravel(y), np.ravel(guess)))


def examples(adapter: ModelAdapter, data: Dataset, split: str) -> tuple[np.ndarray, np.ndarray]:
    x, y = adapter.batch({name: tf.constant(array) for name, array in data.arrays(split).items()})
    return x.numpy(), y.numpy()


def _fit(adapter: ModelAdapter, data: Dataset) -> None:
    task, settings, model = adapter.task, adapter.train, adapter.model
    rows = tf.data.Dataset.from_tensor_slices(examples(adapter, data, "train"))
    if settings.shuffle:
        rows = rows.shuffle(task.rows, settings.seed)
    batches = rows.batch(task.batch_size)
    if settings.augment:
        change = augmentation(settings.augment)
        batches = batches.map(lambda x, y: (change(x, training=True), y))
    # Only callbacks can tell where an epoch ends. Without them, all the steps are one long epoch.
    options: dict[str, Any] = {"steps_per_epoch": task.epochs * task.steps_per_epoch}
    if adapter.callbacks:
        options = {
            "epochs": task.epochs,
            "steps_per_epoch": task.steps_per_epoch,
            "callbacks": adapter.callbacks,
            "validation_data": tf.data.Dataset.from_tensors(examples(adapter, data, "validation")),
        }
    model.steps_per_execution = task.steps_per_epoch
    model.fit(batches.repeat().prefetch(2), shuffle=False, verbose=0, **options)


def augmentation(spec: Augment) -> keras.Layer:
    return layers.Pipeline(
        [
            layers.RandomRotation(spec.rotation / 360, fill_mode="nearest"),
            layers.RandomTranslation(spec.shift, spec.shift, fill_mode="nearest"),
            layers.RandomZoom(spec.zoom, fill_mode="nearest"),
            *([layers.RandomFlip("horizontal")] if spec.flip else []),
        ]
    )
