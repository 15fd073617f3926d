"""TensorFlow's private APIs and file formats. Importing this fails, with their names, if any has gone."""

import copy
import gc
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import config_pb2, saved_model_pb2, saved_object_graph_pb2
from tensorflow.python.eager.polymorphic_function import atomic_function, attributes, concrete_function
from tensorflow.python.ops.resource_variable_ops import ResourceVariable
from tensorflow.python.util import deprecation

from tfleet.compat import patch, require

require(
    "TensorFlow",
    tf.__version__,
    {
        "ConcreteFunction.inference_fn": hasattr(concrete_function.ConcreteFunction, "inference_fn"),
        "AtomicFunction.call_flat": hasattr(atomic_function.AtomicFunction, "call_flat"),
        "Session._make_callable_from_options": hasattr(tf.compat.v1.Session, "_make_callable_from_options"),
        "attributes.XLA_COMPILE": hasattr(attributes, "XLA_COMPILE"),
        "attributes.XLA_SCOPE": hasattr(attributes, "XLA_SCOPE"),
        "Operation._set_attr": hasattr(tf.Operation, "_set_attr"),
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


@contextmanager
def recording_variables() -> Iterator[list[tf.Variable]]:
    """After the block, the list has the variables that were made in it and are still in use, in order.

    `tf.variable_creator_scope` would miss those that are unpickled with a function from a notebook.
    """
    references, made, initialize = [], list[tf.Variable](), ResourceVariable.__init__

    def record(variable: tf.Variable, *args: Any, **kwargs: Any) -> None:
        initialize(variable, *args, **kwargs)
        references.append(weakref.ref(variable))

    with patch(ResourceVariable, "__init__", record):
        yield made
    gc.collect()
    made += [variable for reference in references if (variable := reference()) is not None]


def compile_together(operation: tf.Operation, scope: str) -> None:
    """Asks XLA to compile an op, if it can, and only with ops of the same scope."""
    operation._set_attr("_XlaCompile", tf.compat.v1.AttrValue(b=True))
    for name in (attributes.XLA_SCOPE, "_XlaInternalScope"):  # the second counts under auto-clustering
        operation._set_attr(name, tf.compat.v1.AttrValue(s=scope.encode()))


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
