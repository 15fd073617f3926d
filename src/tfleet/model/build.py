"""Builds a run's model, and refuses a model that the engine could not train faithfully."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfleet.compat import tensorflow_internals
from tfleet.data.dataset import Dataset
from tfleet.errors import InputError
from tfleet.features import graph
from tfleet.features.schema import Schema
from tfleet.features.specs import Input, Output
from tfleet.model import defaults
from tfleet.model.adapter import ModelAdapter, by_unique_name
from tfleet.model.failures import refusing
from tfleet.model.source import load_function
from tfleet.model.task import Task
from tfleet.store.run import Run

_SAMPLE_ROWS, _SAMPLE_VALUES = 20_000, 1 << 24


def as_tensors(rows: Mapping[str, np.ndarray]) -> dict[str, tf.Tensor]:
    return {name: tf.constant(array) for name, array in rows.items()}


def first_rows(data: Dataset, count: int) -> dict[str, tf.Tensor]:
    return as_tensors(data.take("train", slice(count)))


def build_adapter(run: Run, data: Dataset, precision: str) -> ModelAdapter:
    job = run.plan.job
    keras.utils.set_random_seed(job.train.seed)
    keras.config.set_dtype_policy(precision)
    task = _task(run, data)
    if job.model:
        with tensorflow_internals.recording_variables() as made:
            built = load_function(job.model, run.code)(task)
    else:
        built, made = defaults.build(task), []
    model, callbacks = built if isinstance(built, tuple) and len(built) == 2 else (built, [])
    if not isinstance(model, keras.Model):
        raise InputError(
            f"The model function returned {type(model).__name__}. "
            "Expected a compiled Keras 3 model, or a pair of that and a list of callbacks."
        )
    if not model.compiled:
        raise InputError(
            "The model is not compiled. Call model.compile(optimizer, loss) before returning it."
        )
    if job.train.augment and not any(spec.image for spec in task.inputs.values()):
        raise InputError("train.augment changes images, but the data has none. Remove it.")
    adapter = ModelAdapter(model, keras.tree.flatten(callbacks), task, data.schema, job.train)
    adapter.made = by_unique_name((f"made/{v.name}", v) for v in made if v.dtype != tf.string)
    shapes = {name: spec.shape for name, spec in task.inputs.items()}
    with refusing(f"The model fails on the data's inputs, whose rows have the shapes {shapes}"):
        adapter.read_outputs(first_rows(data, 32))
    _check(adapter)
    return adapter


def _task(run: Run, data: Dataset) -> Task:
    job, rows = run.plan.job, data.rows("train")
    inputs = graph.describe(data.schema)
    epochs, batch_size = (100, 32) if job.model else defaults.schedule(inputs, rows)

    def sample() -> Any:
        width = sum(int(np.prod(spec.shape)) for spec in inputs.values())
        count = min(rows, _SAMPLE_ROWS, max(1, _SAMPLE_VALUES // width))
        picked = np.linspace(0, rows - 1, count).astype(np.int64)
        tensors = as_tensors(data.take("train", picked))
        values = {name: value.numpy() for name, value in graph.encode(data.schema, tensors).items()}
        return values if len(values) > 1 else next(iter(values.values()))

    return Task(
        inputs=inputs,
        outputs=_outputs(data.schema, inputs),
        rows=rows,
        batch_size=min(job.train.batch_size or batch_size, rows),
        epochs=job.train.epochs or epochs,
        params=job.params,
        sample=sample,
    )


def _outputs(schema: Schema, inputs: dict[str, Input]) -> dict[str, Output]:
    if not schema.targets:
        if len(inputs) > 1:
            raise InputError(f"An autoencoder takes one input, but the data has {list(inputs)}.")
        return {name: Output("reconstruction", spec.shape) for name, spec in inputs.items()}
    return {target.name: target.output() for target in schema.targets}


def _check(adapter: ModelAdapter) -> None:
    for method in ("fit", "evaluate", "make_train_function", "make_test_function"):
        if adapter.overrides(method):
            raise InputError(
                f"{type(adapter.model).__name__} overrides {method}, which tfleet never calls. "
                "Move that logic to train_step, test_step or a callback."
            )
    for name, variable in adapter.untracked(tf.Variable):
        if variable.trainable:
            raise InputError(
                f"{name} is a bare tf.Variable, which Keras 3 neither trains nor saves. "
                "Create it with self.add_weight(...)."
            )
    for layer in adapter.layers():
        if getattr(layer, "stateful", False):
            raise InputError(
                f"The layer {layer.name!r} is stateful, but an export answers each row by itself. "
                "Pass whole sequences, with stateful=False."
            )
