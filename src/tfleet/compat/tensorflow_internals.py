"""TensorFlow's private APIs and file formats. Importing this fails, with their names, if any has gone."""

import copy
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import config_pb2, saved_model_pb2, saved_object_graph_pb2
from tensorflow.python.eager.polymorphic_function import atomic_function, attributes, concrete_function
from tensorflow.python.util import deprecation

from tfleet.compat import require

require(
    "TensorFlow",
    tf.__version__,
    {
        "ConcreteFunction.inference_fn": hasattr(concrete_function.ConcreteFunction, "inference_fn"),
        "AtomicFunction.call_flat": hasattr(atomic_function.AtomicFunction, "call_flat"),
        "Session._make_callable_from_options": hasattr(tf.compat.v1.Session, "_make_callable_from_options"),
        "attributes.XLA_COMPILE": hasattr(attributes, "XLA_COMPILE"),
        "deprecation.silence": hasattr(deprecation, "silence"),
        "SavedBareConcreteFunction.argument_keywords": "argument_keywords"
        in saved_object_graph_pb2.SavedBareConcreteFunction.DESCRIPTOR.fields_by_name,
    },
)


def without_deprecation_warnings() -> AbstractContextManager[None]:
    return deprecation.silence()


def flat_call(trace: Any) -> Callable[..., Any]:
    """Calls a concrete function on its flattened arguments and then its captures, with no checks."""
    return trace.inference_fn.call_flat


def session_callable(
    session: tf.compat.v1.Session, feeds: list[str], fetches: list[str]
) -> Callable[..., Any]:
    """The public `make_callable` falls back to `Session.run` when there are feeds, at many times the cost."""
    return session._make_callable_from_options(config_pb2.CallableOptions(feed=feeds, fetch=fetches))


def saved_model_ops(folder: Path) -> set[str]:
    saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    return {op.name for op in saved.meta_graphs[0].meta_info_def.stripped_op_list.op}


def rewrite_saved_model(folder: Path, names: Mapping[str, Mapping[str, str]]) -> None:
    """Renames each signature's inputs, and lifts any demand for XLA, which the server has turned off."""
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
            holder.attr.pop(attributes.XLA_COMPILE, None)
    path.write_bytes(saved.SerializeToString(deterministic=True))
    (folder / "fingerprint.pb").unlink(missing_ok=True)  # of the graph as it was
