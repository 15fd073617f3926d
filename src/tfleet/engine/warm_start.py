"""Starts a run from the weights of an earlier version, with room for categories and classes that are new.

The data has been prepared with that version's scales and codes, so only the new ones need a place.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import keras
import numpy as np

from tfleet.cells.text import normalize_name
from tfleet.compat import patch
from tfleet.data.dataset import Dataset
from tfleet.errors import InputError
from tfleet.features.schema import Schema
from tfleet.model.adapter import ModelAdapter
from tfleet.model.build import as_tensors
from tfleet.runtime.artifact import Artifact
from tfleet.store import versions
from tfleet.store.run import Run

Growth = tuple[list[int], int]
"""The new place of each of an axis's earlier entries, and its new length."""


def start_from(run: Run, adapter: ModelAdapter, version: int) -> None:
    def refusal(why: str) -> InputError:
        return InputError(
            f"train.start_from: version {version}'s weights do not fit, as {why}. Train without it."
        )

    with Artifact(run.store.version(run.name, version)) as earlier:
        was, now = _slots(earlier.schema), _slots(adapter.schema)
        if gone := [slot[0] for name, slots in was.items() for slot in set(slots) - set(now.get(name, ()))]:
            raise refusal(f"the data no longer has {min(gone)!r} as it was")
        places = {name: {slot: place for place, slot in enumerate(slots)} for name, slots in now.items()}
        vectors = [([places[name][slot] for slot in slots], len(now[name])) for name, slots in was.items()]
        misfits: list[str] = []
        grown = _load(
            adapter.model, earlier, vectors, list(_appended(earlier.schema, adapter.schema)), misfits
        )
        if misfits:
            raise refusal(misfits[0])
        if grown and not _answers_as_before(adapter, earlier, Dataset(run.data)):
            raise refusal("the model has no place for the new values that keeps its answers")


def _slots(schema: Schema) -> dict[str, list[tuple[str, Any]]]:
    """What each value in a vector of columns stands for, in the order that `graph.encode` joins them."""
    values: dict[str, list[tuple[str, Any]]] = defaultdict(list)
    indicators: dict[str, list[tuple[str, Any]]] = defaultdict(list)
    for column in (each for group in schema.column_groups().values() for each in group if not each.own_input):
        name = normalize_name(column.name)
        values[column.input] += [(name, place) for place in range(column.model_input().continuous)]
        indicators[column.input] += [(name, meaning) for meaning in column.indicator_names()]
    return {name: values[name] + indicators[name] for name in values}


def _appended(was: Schema, now: Schema) -> Iterator[tuple[int, int]]:
    """The earlier and the new length of each list that new entries are added to the end of."""
    sizes = {normalize_name(each.name): each.model_input().vocabulary_size for each in was.features}
    for feature in now.features:
        if (before := sizes.get(normalize_name(feature.name))) and (
            size := feature.model_input().vocabulary_size
        ):
            yield before, size
    for before_target, target in zip(was.targets, now.targets, strict=False):
        if (
            len(before_target.classes) > 2
            and target.classes[: len(before_target.classes)] == before_target.classes
        ):
            yield len(before_target.classes), len(target.classes)


def _load(
    model: keras.Model,
    earlier: Artifact,
    vectors: list[Growth],
    appended: list[tuple[int, int]],
    misfits: list[str],
) -> bool:
    """Returns whether any weight grew, and adds a description of each that cannot to `misfits`."""
    grown = []

    def assign(weight: Any, own_assign: Any, stored: Any) -> None:
        stored, values, indices = np.asarray(stored), weight.numpy(), []
        for axis, (old, new) in enumerate(zip(stored.shape, values.shape, strict=False)):
            # A vector may have more behind it on the axis, such as embeddings.
            vector = next((each for each in vectors if 0 < each[1] - len(each[0]) == new - old), None)
            if old == new or any(a < b and (new - b) in (0, 1) and new - old == b - a for a, b in appended):
                indices.append(list(range(old)))
            elif vector and new >= vector[1]:
                indices.append([*vector[0], *range(vector[1], new)])
                if weight.trainable and axis < values.ndim - 1:
                    values[...] = 0  # a new input starts with no effect
        if len(indices) != values.ndim or stored.ndim != values.ndim:
            misfits.append(f"{weight.path} had the shape {stored.shape} and has {values.shape}")
            return
        grown.append(stored.shape != values.shape)
        values[np.ix_(*indices)] = stored
        own_assign(values)

    source = next(
        path
        for name in (versions.KERAS_MODEL, versions.KERAS_WEIGHTS)
        if (path := earlier.path / name).exists()
    )
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):  # that the optimizer starts afresh
        for weight in model.weights:
            stack.enter_context(patch(weight, "assign", partial(assign, weight, weight.assign)))
        try:
            model.load_weights(source)
        except ValueError:
            misfits.append("the model has other layers")
    return any(grown)


def _answers_as_before(adapter: ModelAdapter, earlier: Artifact, data: Dataset) -> bool:
    """Whether the model, with its weights in their new places, still agrees with the version."""
    batch = next(data.requests("train", earlier.schema, limit=512))
    before = earlier.run(batch.signature, batch.feeds)
    after = adapter.answers(as_tensors(data.take("train", slice(len(batch.keys)))))
    for name, was in before.items():
        if was.dtype.kind == "f" and name in after and after[name].shape.rank == was.ndim:
            now = after[name].numpy()[(..., *(slice(size) for size in was.shape[1:]))]
            if now.shape != after[name].shape and name.startswith("probabilities"):
                now = now / now.sum(axis=-1, keepdims=True)
            close = np.abs(now - was).reshape(len(was), -1).max(axis=1) <= 0.02 * was.std() + 1e-6
            if close.mean() < 0.1:  # a row with a new value cannot agree
                return False
    return True
