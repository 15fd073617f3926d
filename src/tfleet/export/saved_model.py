"""Writes a trained model as a SavedModel that takes raw values."""

import json
import math
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfleet.compat import tensorflow_internals
from tfleet.data.dataset import Dataset
from tfleet.engine import checkpoints
from tfleet.errors import TfleetError
from tfleet.features.base import Tensors
from tfleet.features.graph import RequestReader
from tfleet.model import exportable
from tfleet.model.adapter import ModelAdapter
from tfleet.model.build import build_adapter, first_rows
from tfleet.runtime.servable import WARMUP_FILE
from tfleet.store.run import VERIFY_ROWS, Run
from tfleet.store.run_state import Trained
from tfleet.wire import DESCRIBE_SIGNATURE, KNOWN_SIGNATURE, warmup_record

# Up to this size weights become constants, which the server's optimiser can fold and need not lock.
_CONSTANT_VALUES = 1 << 21


def export_run(run: Run, folder: Path, note: Callable[[str], None]) -> None:
    """Builds the model anew in float32 on the CPU, whatever trained it, and exports it."""
    tf.config.set_visible_devices([], "GPU")
    data = Dataset(run.data)
    adapter = build_adapter(run, data, "float32")
    final = checkpoints.latest(run.checkpoints, note)
    if not final or not final.finished:
        run.forget(Trained)
        raise TfleetError(
            "The last checkpoint is damaged. Run the same command again to train on from before it."
        )
    if (weights := final.match(adapter.named_weights())) is None:
        raise TfleetError(
            "The model function built other layers for the export than for training. "
            "Make it build the same model every time."
        )
    final.load(run.checkpoints, weights | final.having(adapter.made))
    adapter.read_outputs(first_rows(data, VERIFY_ROWS))
    write(adapter, folder)
    _add_warmup(data, folder)


def write(adapter: ModelAdapter, folder: Path) -> None:
    schema, root = adapter.schema, tf.Module()
    readers = {signature: RequestReader(schema, signature) for signature in schema.signatures}
    signatures, names = {}, {}
    for signature, reader in readers.items():
        names[signature] = _keys(reader.specs)
        signatures[signature] = _trace(_answering(adapter, reader), reader.specs, names[signature])
    if (reader := readers[schema.signatures[0]]).checked:
        names[KNOWN_SIGNATURE] = _keys(reader.checked)
        signatures[KNOWN_SIGNATURE] = _trace(
            lambda inputs: {"known": reader.known(inputs)}, reader.specs, names[KNOWN_SIGNATURE]
        )
    description = json.dumps(schema.describe())
    signatures[DESCRIBE_SIGNATURE] = _trace(lambda _: {"schema": tf.constant([description])}, {}, {})
    # The root holds the variables. If it held the Keras model, TensorFlow Serving would not find them.
    root.held = list({id(v): v for function in signatures.values() for v in function.variables}.values())
    root.tables = exportable.tables(adapter)
    root.tables += [resource for each in readers.values() for resource in each.resources]
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(folder), signatures, options)
    tensorflow_internals.rewrite_saved_model(folder, names)


def _keys(names: Iterable[str]) -> dict[str, str]:
    """TensorFlow cannot save argument names with spaces or accents, so the real ones go in afterwards."""
    return {f"in{index:05}": name for index, name in enumerate(names)}


def _answering(adapter: ModelAdapter, reader: RequestReader) -> Callable[[Tensors], Tensors]:
    weights = adapter.model.weights
    small = sum(math.prod(weight.shape) for weight in weights) <= _CONSTANT_VALUES
    values = [(weight, weight.numpy()) for weight in weights] if small else []

    def model(rows: Tensors) -> Tensors:
        # Many kernels fail on zero rows, so the model then gets one blank row, whose answers are dropped.
        count = tf.shape(next(iter(rows.values())))[:1]
        missing = tf.maximum(1 - count, 0)
        padded = {name: _with_blank_rows(part, missing) for name, part in rows.items()}
        with keras.StatelessScope(values) if small else nullcontext():
            answers = adapter.answers(padded)
        return {name: tf.strided_slice(part, [0], count) for name, part in answers.items()}

    return lambda inputs: reader.answer(inputs, model)


def _with_blank_rows(values: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    # Not tf.pad: oneDNN merges that into a following convolution, which then sees the zero rows.
    blank = tf.zeros(tf.concat([count, tf.shape(values)[1:]], axis=0), values.dtype)
    joined = tf.concat([values, blank], axis=0)
    joined.set_shape([None, *values.shape[1:]])
    return joined


def _trace(
    function: Callable[[Tensors], Tensors], specs: dict[str, tf.TensorSpec], names: dict[str, str]
) -> Any:
    def serve(**inputs: tf.Tensor) -> Tensors:
        return function({name: inputs[key] for key, name in names.items()})

    arguments = {key: tf.TensorSpec(specs[name].shape, specs[name].dtype, key) for key, name in names.items()}
    return tf.function(serve, autograph=False).get_concrete_function(**arguments)


def _add_warmup(data: Dataset, folder: Path) -> None:
    """The server replays these before it takes traffic, and refuses to load a model that fails them."""
    batch = next(data.requests("train", limit=4))
    requests = {batch.signature: batch.feeds}
    for array in data.schema.arrays:
        requests |= array.warmup_requests(batch.feeds)
    (folder / WARMUP_FILE).parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(folder / WARMUP_FILE)) as writer:
        for signature, feeds in requests.items():
            writer.write(warmup_record(signature, feeds))
