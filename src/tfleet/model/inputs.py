"""Lays the data's named inputs out as a model takes them. A Functional model may also take its targets."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfleet.errors import InputError
from tfleet.features.specs import Input
from tfleet.features.targets.target import Target


class InputLayout:
    def __init__(self, model: keras.Model, inputs: dict[str, Input], targets: Sequence[Target]) -> None:
        self._model = model
        self.in_order = False  # whether a subclassed model takes several inputs as a tuple, not as a dict
        # For each input of a Functional model, the name of the data's input or the index of the target.
        self._sources = _sources(model, inputs, targets) if isinstance(model, keras.Function) else []

    @property
    def takes_targets(self) -> bool:
        return any(isinstance(source, int) for source in self._sources)

    def feed(self, inputs: dict[str, tf.Tensor], labels: Sequence[tf.Tensor] = ()) -> Any:
        """Without `labels`, as in serving, an input that takes a target gets zeros."""
        if not self._sources:
            if len(inputs) == 1:
                return next(iter(inputs.values()))
            return tuple(inputs.values()) if self.in_order else inputs

        def value(source: str | int, wanted: keras.KerasTensor) -> tf.Tensor:
            if isinstance(source, str):
                return inputs[source]
            if labels:
                return _as_input(labels[source], wanted)
            rows = tf.shape(next(iter(inputs.values())))[0]
            return tf.zeros([rows, *(size or 1 for size in wanted.shape[1:])], wanted.dtype)

        values = list(map(value, self._sources, self._model.inputs))
        return keras.tree.pack_sequence_as(self._model.input, values)


def _as_input(labels: tf.Tensor, wanted: keras.KerasTensor) -> tf.Tensor:
    shape = wanted.shape[1:]
    if None not in shape:
        given, size = math.prod(labels.shape[1:]), math.prod(shape)
        if given < size:
            labels = tf.one_hot(tf.cast(labels, tf.int32), shape[-1])
        elif given > size:
            labels = tf.argmax(labels, axis=-1)
        labels = tf.reshape(labels, [-1, *shape])
    return tf.cast(labels, wanted.dtype)


def _sources(model: keras.Model, inputs: dict[str, Input], targets: Sequence[Target]) -> list[str | int]:
    """Matches by dict key, else by the names of the Input layers, else in order."""
    keyed = isinstance(model.input, dict) and len(model.input) == len(model.inputs) > 1
    names = sorted(model.input) if keyed else [tensor.name for tensor in model.inputs]
    shapes = [tuple(tensor.shape[1:]) for tensor in model.inputs]
    mismatch = InputError(
        f"The model has the inputs {dict(zip(names, shapes, strict=True))}, but the data has the inputs "
        f"{ {name: spec.shape for name, spec in inputs.items()} } and the targets "
        f"{[target.name for target in targets]}. Build it from task.inputs."
    )
    if not 0 <= len(names) - len(inputs) <= len(targets):
        raise mismatch
    found: dict[int, str | int] = {}
    if set(inputs) <= set(names):
        found = {names.index(name): name for name in inputs}
    elif keyed and len(inputs) > 1:  # a dict has no order to go by
        raise mismatch
    else:
        for name, spec in inputs.items():
            free = [place for place in range(len(names)) if place not in found]
            alike = [place for place in free if shapes[place] == spec.shape and len(names) > len(inputs)]
            found[(alike or free)[0]] = name
    for place in sorted(set(range(len(names))) - set(found)):
        free = [index for index in range(len(targets)) if index not in found.values()]
        index = next((index for index in free if targets[index].name == names[place]), free[0])
        sizes = math.prod(targets[index].shape), math.prod(targets[index].output().shape)
        if None not in shapes[place] and math.prod(shapes[place]) not in (
            *sizes,
            len(targets[index].classes),
        ):
            raise mismatch
        found[place] = index
    return [found[place] for place in range(len(names))]
