"""Columns of numbers. A prepared value is a float32, and NaN if it is missing."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from tfleet.cells import numerals
from tfleet.cells.table import Batch, Table
from tfleet.cells.text import matches
from tfleet.features.base import (
    Column,
    Encoded,
    Fitted,
    Guess,
    Reader,
    missing_indicators,
    require,
    stack_columns,
)
from tfleet.features.column_sample import ColumnSample
from tfleet.features.lazy import tf
from tfleet.features.specs import Input
from tfleet.features.statistics import Moments, Summary


class Number(Column):
    """Standardised. A missing value becomes the mean, and sets an indicator."""

    kind: str = "number"
    mean: float = 0
    scale: float = 1
    decimal: str | None = None  # the training file's mark

    group = "numbers"
    parsed_type = pa.float64()
    serving_dtype: ClassVar[str] = "float32"
    array_dtype = "float32"
    task = "regression"
    client_fields = {"missing", "decimal"}
    standardised: ClassVar[bool] = True

    @classmethod
    def infer(cls, sample: ColumnSample) -> Guess | None:
        if sample.all_numbers:
            return Guess(cls)
        known = sample.known
        is_code = matches(known, r"0\d+").any()
        if matches(known, r"-?\d+(\.0)?").all():  # a long id would lose its last digits as a number
            is_code |= sample.named_id or (matches(known, r"-?\d{16,}").any() and sample.counts.mean() >= 2)
        numeral = matches(numerals.bare(known), numerals.ANY_NUMERAL)
        return Guess(cls, mixed=not numeral.all()) if not is_code and sample.mostly(numeral) else None

    def remember(self, written: Sequence[tuple[Table, int]]) -> None:
        """A column of whole numbers takes the mark of the others."""
        own = (table.marks.get(place) for table, place in written)
        others = {mark for table, _ in written for mark in table.marks.values()}
        self.decimal = next(filter(None, own), others.pop() if len(others) == 1 else None)

    def parse(self, batch: Batch, column: int, *, strict: bool = True, advice: str = "") -> pa.Array:
        batch = batch.without(column, self.markers)
        return pa.array(batch.numbers(column, strict=strict, advice=advice, trained=self.decimal))

    def to_request(self, batch: Batch, column: int) -> pa.Array:
        return pa.array(np.asarray(self.parse(batch, column), self.serving_dtype))

    def accumulator(self) -> Moments:
        return Moments(self._without_markers)

    def fit(self, seen: Moments, *, chosen: bool) -> Fitted:
        # float32 would merge values that are far from zero and near each other, as Unix times are.
        size = max(abs(seen.low), abs(seen.high))
        coarse = (
            seen.varies
            and size > 2 * (seen.high - seen.low)
            and np.spacing(np.float32(size)) > min(1, seen.scale / 100)
        )
        kind = Float64 if coarse and not chosen else type(self)
        return Fitted(kind(**self.model_dump(exclude={"kind"}, by_alias=False) | seen.fields), seen.distinct)

    def prepare(self, cells: pa.Array) -> np.ndarray:
        return self._without_markers(cells).astype(np.float32)

    def _without_markers(self, cells: pa.Array) -> np.ndarray:
        values = np.asarray(cells)
        return (
            np.where(self.markers.among(values.astype(self.serving_dtype)), np.nan, values)
            if self.missing
            else values
        )

    def model_input(self) -> Input:
        return Input((1 + self.has_missing,), continuous=1)

    @classmethod
    def reader(cls, features: Sequence[Self], signature: str) -> Reader:
        def read(inputs: list[tf.Tensor]) -> tf.Tensor:
            values = stack_columns(inputs)
            require(
                ~tf.reduce_any(tf.math.is_inf(values)), "a number must be finite, or NaN if it is missing"
            )
            if not any(each.missing for each in features):
                return values
            found = [each.markers for each in features]
            marked = (values <= [each.low for each in found]) | (values >= [each.high for each in found])
            for numbers in zip_longest(*(each.numbers for each in found), fillvalue=np.nan):
                marked |= tf.equal(values, numbers)
            return tf.where(marked, tf.constant(np.nan, values.dtype), values)

        return Reader(read)

    @classmethod
    def encode(cls, features: Sequence[Self], values: tf.Tensor) -> Encoded:
        known = tf.math.is_finite(values)
        fill = np.array([each.mean for each in features], np.float32)
        shift = np.array([each.mean if each.standardised else 0 for each in features], np.float32)
        factor = np.array([1 / each.scale if each.standardised else 1 for each in features], np.float32)
        return Encoded((tf.where(known, values, fill) - shift) * factor, missing_indicators(features, known))

    def summarize(self, values: pa.Array) -> Summary:
        treatment = "standardised" if self.standardised else "as it is"
        return Summary(self.name, self.kind, treatment).of_numbers(self._without_markers(values))

    def example(self) -> float:
        return float(f"{self.mean:.4g}")


class Raw(Number):
    """A number that reaches the model in its own unit."""

    kind: str = "raw"
    standardised = False


class Float64(Number):
    """A number that is sent as float64. Its prepared value is its distance from the mean."""

    kind: str = "float64"
    group = "distances"
    serving_dtype = "float64"

    def prepare(self, cells: pa.Array) -> np.ndarray:
        return (self._without_markers(cells) - self.mean).astype(np.float32)

    @classmethod
    def reader(cls, features: Sequence[Self], signature: str) -> Reader:
        read, means = super().reader(features, signature).read, [each.mean for each in features]
        return Reader(lambda inputs: tf.cast(read(inputs) - means, tf.float32))

    @classmethod
    def encode(cls, features: Sequence[Self], values: tf.Tensor) -> Encoded:
        return super().encode([each.model_copy(update={"mean": 0}) for each in features], values)

    def example(self) -> float:
        return round(self.mean, 6)
