"""A model's layers and how they connect, as plain data for the report.

It is read from a traced call, which shows the same things for every kind of model, subclassed ones included.
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import keras
import tensorflow as tf

from tfleet.compat import patch
from tfleet.features import graph
from tfleet.features.base import Tensors
from tfleet.model.adapter import ModelAdapter
from tfleet.store.run_state import Outline


def outline(adapter: ModelAdapter, rows: Tensors) -> Outline:
    """`layers` has an entry for each input and each call of a layer, after the entries that feed it."""
    model, tracer = adapter.model, _Tracer(len(next(iter(rows.values()))))

    def call() -> None:
        inputs = {name: tf.identity(v) for name, v in graph.encode(adapter.schema, rows).items()}
        for name, tensor in inputs.items():
            tracer.add({"name": name, "type": "Input"}, [], tensor)
        adapter.predict(adapter.feed(inputs))

    try:
        with ExitStack() as stack:
            for layer, group in dict(_leaves(model, "")).items():
                stack.enter_context(tracer.watching(layer, group))
            tf.function(call, autograph=False).get_concrete_function()
    except Exception:  # the user's code may raise anything, and no diagram is worth a trained model
        tracer.layers = []
    optimizer = getattr(model, "optimizer", None)
    return Outline(
        layers=tracer.layers,
        parameters=_count(model.weights),
        trainable=_count(model.trainable_weights),
        optimizer=optimizer and type(getattr(optimizer, "inner_optimizer", optimizer)).__name__,
        batch_size=adapter.task.batch_size,
    )


def _count(weights: list[Any]) -> int:
    return sum(math.prod(weight.shape) for weight in weights)


def _leaves(model: keras.Model, group: str) -> Iterator[tuple[keras.Layer, str]]:
    """Each layer that is not a model, with the name of the outermost nested model that it is in."""
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            yield from _leaves(layer, group or layer.name)
        else:
            yield layer, group


def _detail(layer: keras.Layer) -> str:
    size = getattr(layer, "kernel_size", None) or getattr(layer, "pool_size", None)
    rate = getattr(layer, "rate", None)
    activation = getattr(getattr(layer, "activation", None), "__name__", None)
    parts = [
        "x".join(map(str, size)) if isinstance(size, tuple) else None,
        f"{rate:g}" if isinstance(rate, float) else None,
        None if activation == "linear" else activation,
    ]
    return " ".join(filter(None, parts))


def _tensors(structure: Any) -> list[tf.Tensor]:
    return [value for value in keras.tree.flatten(structure) if tf.is_symbolic_tensor(value)]


class _Tracer:
    def __init__(self, rows: int) -> None:
        self._rows = rows
        self.layers: list[dict[str, Any]] = []
        self._makers: dict[tf.Operation, int] = {}  # the entry whose output each operation gives

    def add(self, entry: dict[str, Any], sources: list[int], outputs: Any) -> None:
        tensors = _tensors(outputs)
        self._makers |= {tensor.op: len(self.layers) for tensor in tensors}
        shapes = [
            self._of_one_row(tensor.shape.as_list()) for tensor in tensors if tensor.shape.rank is not None
        ]
        self.layers.append(entry | {"shapes": shapes, "sources": sources})

    def _of_one_row(self, shape: list[int | None]) -> list[int | None]:
        """The rows are not always the first axis: an ensemble puts its members there."""
        axis = shape.index(self._rows) if shape[:1] != [None] and self._rows in shape else 0
        return shape[:axis] + shape[axis + 1 :]

    def _sources(self, arguments: Any) -> list[int]:
        """Walks back through plain operations, such as `x + y`, to the layers before them."""
        seen: set[tf.Operation] = set()
        waiting = [tensor.op for tensor in _tensors(arguments)]
        while waiting:
            if (operation := waiting.pop()) not in seen:
                seen.add(operation)
                if operation not in self._makers:
                    waiting += [tensor.op for tensor in operation.inputs]
        return sorted({self._makers[operation] for operation in seen if operation in self._makers})

    def watching(self, layer: keras.Layer, group: str) -> AbstractContextManager[None]:
        call = layer.call
        entry = {"name": layer.name, "type": type(layer).__name__, "detail": _detail(layer), "group": group}
        uncounted = [_count(layer.weights)]  # a shared layer's parameters count at its first call

        def watched(*args: Any, **kwargs: Any) -> Any:
            # Masks come from further back than the values do, and are not drawn.
            sources = self._sources([args, [v for key, v in kwargs.items() if not key.endswith("mask")]])
            outputs = call(*args, **kwargs)
            # A layer may return its input itself, as Dropout does, which another branch may use too.
            copies = keras.tree.map_structure(lambda v: tf.identity(v) if _tensors(v) else v, outputs)
            self.add(entry | {"parameters": uncounted.pop() if uncounted else 0}, sources, copies)
            return copies

        return patch(layer, "call", watched)
