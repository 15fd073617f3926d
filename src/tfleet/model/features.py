"""Turns prepared rows into a model's inputs. Training and the export both run this one graph."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfleet.data.schema import Column, Schema
from tfleet.model.task import Input

Tensors = Mapping[str, tf.Tensor]

_DAY = 86_400
_PERIODS = (1, 7, 365.25)  # in days
_DATE_FEATURES = 1 + 2 * len(_PERIODS)


def describe(schema: Schema) -> dict[str, Input]:
    """The inputs that `encode` makes."""
    inputs = {
        array.name: Input(
            array.shape,
            "float32" if array.image or array.dtype == "float32" else "int32",
            None if array.image else array.vocabulary_size,
            image=array.image,
        )
        for array in schema.arrays
    }
    for name, columns in _vectors(schema).items():
        measured = [column for column in columns if column.kind != "category"]
        continuous = sum(_DATE_FEATURES if column.kind == "date" else 1 for column in measured)
        flags = sum(column.has_gaps for column in measured)
        slots = sum(len(_slots(column)) for column in columns if column.kind == "category")
        inputs[name] = Input((continuous + flags + slots,), continuous=continuous)
    for column in schema.of_kind("embedding"):
        inputs[column.input] = Input((), "int32", len(column.vocabulary) + 1)
    return inputs


def encode(schema: Schema, rows: Tensors) -> dict[str, tf.Tensor]:
    inputs = {}
    for index, (array, spec) in enumerate(zip(schema.arrays, describe(schema).values(), strict=False)):
        values = tf.cast(rows[f"input-{index}"], spec.dtype)
        inputs[array.name] = values * (1 / 255) if array.image else values
    for name in _vectors(schema):
        inputs[name] = _vector(schema, rows, name)
    for index, column in enumerate(schema.of_kind("category", "embedding")):
        if column.kind == "embedding":
            inputs[column.input] = rows["codes"][:, index]
    return inputs


def _vectors(schema: Schema) -> dict[str, list[Column]]:
    groups: dict[str, list[Column]] = {}
    for column in schema.of_kind("number", "raw", "date", "category"):
        groups.setdefault(column.input, []).append(column)
    return groups


def _slots(column: Column) -> Sequence[int]:
    """The codes that get a 0/1 feature. Two values need only one."""
    size = len(column.vocabulary)
    return [2] if size == 2 and not column.has_gaps else range(1, size + 1)


def _pick(values: tf.Tensor, places: list[int]) -> tf.Tensor:
    return values if places == list(range(values.shape[1])) else tf.gather(values, places, axis=1)


def _vector(schema: Schema, rows: Tensors, name: str) -> tf.Tensor:
    """Numbers, date features, a flag for each column with gaps, then categories."""
    continuous, flags = [], []
    for key, kinds, transform in (("numbers", ("number", "raw"), _numbers), ("dates", ("date",), _dates)):
        mine = {place: column for place, column in enumerate(schema.of_kind(*kinds)) if column.input == name}
        if mine:
            values, known = transform(list(mine.values()), _pick(rows[key], list(mine)))
            continuous.append(values)
            if gappy := [place for place, column in enumerate(mine.values()) if column.has_gaps]:
                flags.append(~_pick(known, gappy))
    parts = [*continuous, *(tf.cast(flag, tf.float32) for flag in flags)]
    coded = enumerate(schema.of_kind("category", "embedding"))
    if mine := {place: c for place, c in coded if c.kind == "category" and c.input == name}:
        parts.append(_categories(mine, rows["codes"]))
    return tf.concat(parts, axis=1)


def _categories(columns: dict[int, Column], codes: tf.Tensor) -> tf.Tensor:
    """An unknown value sets no slot. In a lone slot it is a half, since 0 there means the other value."""
    slots = [
        (place, code, len(_slots(c)) < len(c.vocabulary))
        for place, c in columns.items()
        for code in _slots(c)
    ]
    places, wanted, lone = map(list, zip(*slots, strict=True))
    picked = _pick(codes, places)
    values = tf.cast(tf.equal(picked, wanted), tf.float32)
    if any(lone):
        values += tf.cast(tf.equal(picked, 0), tf.float32) * (np.array(lone, np.float32) / 2)
    return values


def _numbers(columns: list[Column], values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    known = tf.math.is_finite(values)
    fill = np.array([column.mean for column in columns], np.float32)
    shift = np.array([0 if column.kind == "raw" else column.mean for column in columns], np.float32)
    factor = np.array([1 if column.kind == "raw" else 1 / column.scale for column in columns], np.float32)
    return (tf.where(known, values, fill) - shift) * factor, known


def _dates(columns: list[Column], pairs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A trend, and the place in the day, the week and the year as points on a circle."""
    known = pairs[..., 1] >= 0
    days = tf.cast(pairs[..., 0], tf.float64) + tf.cast(pairs[..., 1], tf.float64) / _DAY
    trend = (days - [column.mean for column in columns]) / [column.scale for column in columns]
    angles = days[..., None] * np.array([2 * math.pi / period for period in _PERIODS])
    features = tf.cast(tf.concat([trend[..., None], tf.sin(angles), tf.cos(angles)], axis=2), tf.float32)
    return tf.reshape(tf.where(known[..., None], features, 0.0), [-1, len(columns) * _DATE_FEATURES]), known
