"""What the chief does with the model once it is trained: save it, and validate it."""

import warnings

import numpy as np
import tensorflow as tf

from tfleet.compat import keras_internals
from tfleet.data.dataset import Dataset
from tfleet.evaluate.metrics import Answered, metrics, outcomes
from tfleet.ipc.link import Link
from tfleet.model.adapter import ModelAdapter
from tfleet.model.build import as_tensors, first_rows
from tfleet.model.failures import cause
from tfleet.model.outline import outline
from tfleet.store import files, versions
from tfleet.store.run import VERIFY_ROWS, Run

_TABLE_ROWS = 8192
_EAGER_CALLS = 16  # up to here, tracing would cost more than it saves


def save(run: Run, adapter: ModelAdapter, data: Dataset, link: Link) -> None:
    """Saves the Keras model, and the trained model's own answers, which the export must reproduce."""
    run.trained.mkdir(exist_ok=True)
    with warnings.catch_warnings(action="ignore"), keras_internals.saving_through_disk():
        try:
            adapter.model.save(run.trained / versions.KERAS_MODEL)
        except Exception as error:  # a `get_config` of the user's may raise anything
            files.remove(run.trained / versions.KERAS_MODEL)
            adapter.model.save_weights(run.trained / versions.KERAS_WEIGHTS)
            link.note(
                f"Keras cannot save this model whole, so only its weights are kept: {cause(error, 160)}."
            )
    rows = first_rows(data, VERIFY_ROWS)
    adapter.read_outputs(rows)
    run.save(outline(adapter, rows))
    if adapter.unservable:
        return
    answers, again = adapter.answers(rows), adapter.answers(rows)
    # A model that samples even outside training has no fixed answer to reproduce.
    steady = {k: v.numpy() for k, v in answers.items() if v.dtype.is_floating and np.allclose(v, again[k])}
    files.write_arrays(run.expected, steady)


def validate(adapter: ModelAdapter, data: Dataset) -> dict[str, float]:
    """The model's metrics on the validation rows, with the keys that the test metrics have."""
    schema = adapter.schema
    size = max(adapter.task.batch_size, 0 if schema.arrays else _TABLE_ROWS)
    answers = adapter.answers
    if data.rows("validation") > _EAGER_CALLS * size and not adapter.train.eager:
        answers = tf.function(answers, autograph=False)

    def answered(rows: dict[str, np.ndarray]) -> Answered:
        truth = [rows[f"target-{index}"] for index in range(len(schema.targets))]
        return truth, {name: values.numpy() for name, values in answers(as_tensors(rows)).items()}

    return metrics(outcomes(schema, map(answered, data.chunks("validation", size))), schema)
