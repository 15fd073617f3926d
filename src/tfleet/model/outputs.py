"""Finds which of a model's outputs is trained on which target, however they are keyed or nested."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras

from tfleet.compat import keras_internals
from tfleet.errors import InputError
from tfleet.features.specs import Output


@dataclass(frozen=True)
class Branch:
    """One tensor among a model's outputs."""

    place: int  # among the flattened outputs
    key: str | None  # in a dict of outputs
    layer: str | None
    shape: tuple[int, ...] | None  # of one row; None if the output has no entry for each row
    loss: Any = None
    loss_weight: float = 1

    @property
    def name(self) -> str:
        return self.key or self.layer or f"number {self.place + 1}"

    def fits(self, wanted: Output) -> bool:
        if self.shape is None:
            return False
        size, units = math.prod(self.shape), math.prod(wanted.shape)
        return size == units or (len(wanted.classes) == 2 and wanted.units == 1 and size == 2 * units)


def branches_of(model: keras.Model, outputs: Any, rows: int) -> list[Branch]:
    losses = keras_internals.compiled_losses(model, outputs)
    layers = getattr(model, "output_names", None)
    found = []
    for place, (path, values) in enumerate(keras.tree.flatten_with_path(outputs)):
        key = next((part for part in reversed(path) if isinstance(part, str)), None)
        shape = tuple(getattr(values, "shape", ()))
        loss, weight = losses.get(tuple(path), (None, None))
        found.append(
            Branch(
                place,
                key,
                layers[place] if layers else None,
                shape[1:] if shape[:1] == (rows,) else None,
                loss,
                weight if isinstance(weight, int | float) else 1,
            )
        )
    return found


def match(branches: list[Branch], wanted: Mapping[str, Output]) -> list[Branch]:
    """The output that answers for each target: by dict key, else by layer name, else in order."""
    found: dict[str, Branch] = {}

    def free() -> list[Branch]:
        left = [branch for branch in branches if all(branch is not taken for taken in found.values())]
        return [branch for branch in left if branch.loss is not None] or left

    for attribute in ("key", "layer"):
        for name in [name for name in wanted if name not in found]:
            if named := [branch for branch in free() if getattr(branch, attribute) == name]:
                found[name] = named[0]
    while missing := [name for name in wanted if name not in found]:
        name, options = missing[0], free()
        keyed = len(wanted) > 1 and len(options) > 1 and any(branch.key for branch in options)
        if keyed:  # a dict has no order to go by
            options = [b for b in options if name.casefold() in b.name.casefold()] or options
        if keyed or len(options) > len(missing):
            options = [branch for branch in options if branch.fits(wanted[name])] or options
            options.sort(key=lambda branch: -branch.loss_weight)  # the main output before auxiliary ones
        if not options or (keyed and len(options) > 1):
            raise InputError(
                f"The model has the outputs {[branch.name for branch in branches]}, but the data has the "
                f"targets {list(wanted)}. Give it an output for each of task.outputs, under the same name."
            )
        found[name] = options[0]
    return [found[name] for name in wanted]
