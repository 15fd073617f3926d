"""Writes a trained network as a SavedModel that takes raw values."""

import copy
import json
import math
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tfleet.data.prepared import Prepared
from tfleet.data.schema import Schema
from tfleet.engine import checkpoints
from tfleet.engine.stepper import assign
from tfleet.errors import TfleetError
from tfleet.export import raw
from tfleet.link import Link
from tfleet.model.build import build_network, first_rows
from tfleet.model.features import Tensors
from tfleet.model.network import Network
from tfleet.model.targets import output_name
from tfleet.runtime import WARMUP_FILE
from tfleet.store.run import PROOF_ROWS, Run
from tfleet.wire import DEFAULT_SIGNATURE, KNOWN_SIGNATURE, warmup_record

# Up to this size weights become constants, which the server's optimiser can fold and need not lock.
_CONSTANT_VALUES = 1 << 21

Reader = Callable[[Tensors], Tensors]


def main(link: Link, *, run: str, draft: str) -> None:
    """Builds the model anew in float32 on the CPU, whatever trained it, and exports it."""
    tf.config.set_visible_devices([], "GPU")
    place, folder = Run(Path(run)), Path(draft)
    data = Prepared(place.data)
    network = build_network(place, data, "float32")
    final = checkpoints.latest(place.checkpoints, link.note)
    if not final or not final.finished:
        (place.path / "trained.json").unlink()
        raise TfleetError(
            "The last checkpoint is damaged. Run the same command again to train on from before it."
        )
    weights = network.weights()
    assign(weights, final.state[: len(weights)])
    network.read_outputs(first_rows(data, PROOF_ROWS))
    write(network, folder)
    _add_warmup(data, folder)


def write(network: Network, folder: Path) -> None:
    root = tf.Module()
    signatures, names = {}, {}
    for signature, (specs, reader) in _endpoints(network.schema, root).items():
        names[signature] = _keys(specs)
        signatures[signature] = _trace(network, specs, names[signature], reader)
    if coded := [column.name for column in network.schema.of_kind("category", "embedding")]:
        names[KNOWN_SIGNATURE] = _keys(coded)
        signatures[KNOWN_SIGNATURE] = _trace_known(root.reader, list(names[KNOWN_SIGNATURE]))
    description = _description(network.schema)
    signatures["describe"] = tf.function(
        lambda: {"schema": tf.constant([description])}, autograph=False
    ).get_concrete_function()
    # Holding the Keras model itself would load in Python, but leave TensorFlow Serving without variables.
    root.held = list({id(v): v for function in signatures.values() for v in function.variables}.values())
    root.tables = [table for _, table in network.loose(tf.saved_model.experimental.TrackableResource)]
    tf.saved_model.save(
        root, str(folder), signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    )
    _finish_graph(folder, names)


def _keys(names: Iterable[str]) -> dict[str, str]:
    """TensorFlow cannot save argument names with spaces or accents, so the real ones go in afterwards."""
    return {f"in{index:05}": name for index, name in enumerate(names)}


def _endpoints(schema: Schema, root: tf.Module) -> dict[str, tuple[dict[str, tf.TensorSpec], Reader]]:
    if schema.columns:
        root.reader = raw.TableReader(schema)
        numeric = {column.name for column in schema.of_kind("number", "raw")}
        specs = {
            c.name: tf.TensorSpec([None], tf.float32 if c.name in numeric else tf.string)
            for c in schema.columns
        }
        return {DEFAULT_SIGNATURE: (specs, root.reader)}

    def read_arrays(inputs: Tensors) -> Tensors:
        return raw.read_arrays(schema, list(inputs.values()))

    if schema.arrays[0].image:
        return {
            DEFAULT_SIGNATURE: (
                {"image": tf.TensorSpec([None], tf.string)},
                lambda inputs: raw.read_images(schema, inputs["image"]),
            ),
            "pixels": ({"pixels": tf.TensorSpec([None, *schema.arrays[0].shape])}, read_arrays),
        }
    specs = {
        a.name: tf.TensorSpec([None, *a.shape], "float32" if a.dtype == "float32" else "int32")
        for a in schema.arrays
    }
    return {DEFAULT_SIGNATURE: (specs, read_arrays)}


def _trace(network: Network, specs: dict[str, tf.TensorSpec], names: dict[str, str], read: Reader) -> Any:
    weights = network.model.weights
    small = sum(math.prod(weight.shape) for weight in weights) <= _CONSTANT_VALUES
    values = [(weight, weight.numpy()) for weight in weights] if small else []

    def serve(**inputs: tf.Tensor) -> Tensors:
        rows = read({name: inputs[key] for key, name in names.items()})
        with keras.StatelessScope(values) if small else nullcontext():
            return network.answers(rows)

    arguments = {key: tf.TensorSpec(specs[name].shape, specs[name].dtype, key) for key, name in names.items()}
    return tf.function(serve, autograph=False).get_concrete_function(**arguments)


def _trace_known(reader: raw.TableReader, keys: list[str]) -> Any:
    def known(**inputs: tf.Tensor) -> Tensors:
        return {"known": reader.categories(tf.stack([inputs[key] for key in keys])) > 0}

    arguments = {key: tf.TensorSpec([None], tf.string, key) for key in keys}
    return tf.function(known, autograph=False).get_concrete_function(**arguments)


def _description(schema: Schema) -> str:
    """What a client cannot read from the signature: which strings are dates, and the order of the classes."""
    classes = {
        output_name(schema, i, "probabilities"): t.classes for i, t in enumerate(schema.targets) if t.classes
    }
    return json.dumps(
        {"columns": {column.name: column.kind for column in schema.columns}, "classes": classes}
    )


def _finish_graph(folder: Path, names: dict[str, dict[str, str]]) -> None:
    """Gives the inputs their real names, and lifts any demand for XLA, which the server has turned off."""
    path = folder / "saved_model.pb"
    saved = saved_model_pb2.SavedModel.FromString(path.read_bytes())
    (graph,) = saved.meta_graphs
    nodes = graph.object_graph_def.nodes
    (holder,) = (nodes[child.node_id] for child in nodes[0].children if child.local_name == "signatures")
    for child in holder.children:
        if real := names.get(child.local_name):
            inputs = graph.signature_def[child.local_name].inputs
            renamed = {name: copy.deepcopy(inputs[key]) for key, name in real.items()}
            inputs.clear()
            for name, info in renamed.items():
                inputs[name].CopyFrom(info)
            keywords = nodes[child.node_id].bare_concrete_function.argument_keywords
            keywords[:] = [real[key] for key in keywords]
    for function in graph.graph_def.library.function:
        for holder in (function, *function.node_def):
            holder.attr.pop("_XlaMustCompile", None)
    path.write_bytes(saved.SerializeToString(deterministic=True))
    (folder / "fingerprint.pb").unlink(missing_ok=True)  # of the graph as it was


def _add_warmup(data: Prepared, folder: Path) -> None:
    """The server replays these before it takes traffic, and refuses to load a model that fails them."""
    batch = next(data.raw("train", limit=4))
    requests = [(batch.signature, batch.feeds)]
    if batch.signature == "pixels":
        encoded = tf.io.encode_png(tf.cast(batch.feeds["pixels"], tf.uint8)).numpy()
        requests.append((DEFAULT_SIGNATURE, {"image": encoded}))
    (folder / WARMUP_FILE).parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(folder / WARMUP_FILE)) as writer:
        for signature, feeds in requests:
            writer.write(warmup_record(signature, feeds))
