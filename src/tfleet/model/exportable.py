"""Finds before training what would otherwise make the export fail after it."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from tfleet.features.base import Tensors
from tfleet.model.adapter import ModelAdapter
from tfleet.model.failures import cause

_UNSERVABLE_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc", "XlaCallModule"}


def op_types(graph: Any) -> set[str]:
    """Of a GraphDef, with the functions that it calls."""
    return {
        node.op for nodes in (graph.node, *(f.node_def for f in graph.library.function)) for node in nodes
    }


def unservable_ops(ops: Iterable[str]) -> str | None:
    if found := sorted(_UNSERVABLE_OPS.intersection(ops)):
        return (
            f"The model uses {', '.join(found)}, which TensorFlow Serving cannot run. "
            "Write that part with keras.ops, in place of tf.py_function, tf.numpy_function or JAX."
        )
    return None


def tables(adapter: ModelAdapter) -> list[Any]:
    return [table for _, table in adapter.untracked(tf.saved_model.experimental.TrackableResource)]


def obstacle(adapter: ModelAdapter, rows: Tensors) -> str | None:
    """Why the model cannot be exported, if it cannot."""
    specs = {name: tf.TensorSpec([None, *values.shape[1:]], values.dtype) for name, values in rows.items()}
    try:
        traced = tf.function(adapter.answers, autograph=False).get_concrete_function(specs)
    except Exception as error:  # the user's code may raise anything
        return (
            f"The model cannot be traced for any number of rows, as an export must be: {cause(error)}. "
            "Use keras.ops on tensors, and keras.ops.shape(x)[0] for the number of rows."
        )
    held = [variable.handle for variable in traced.variables] + [t.resource_handle for t in tables(adapter)]
    resources = (captured for captured in traced.captured_inputs if captured.dtype == tf.resource)
    if {id(resource) for resource in resources} - {id(handle) for handle in held}:
        return (
            "The model uses a lookup table that none of its layers holds, so an export would lack it. "
            "Keep the table, or the layer that has it, in an attribute of a layer."
        )
    return unservable_ops(op_types(traced.graph.as_graph_def()))
