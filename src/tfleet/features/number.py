"""Columns of numbers. A prepared value is a float32, and NaN if it is missing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.cells import numerals
from tfleet.cells.table import Batch
from tfleet.cells.text import is_text, matches
from tfleet.features.base import Column, Encoded, Fitted, Guess, Reader, missing_indicators, stack_columns
from tfleet.features.column_sample import ColumnSample
from tfleet.features.lazy import tf
from tfleet.features.specs import Input
from tfleet.features.statistics import Moments, Summary


class Number(Column):
    """Standardised. A missing value becomes the mean, and sets an indicator."""

    kind: str = "number"
    mean: float = 0
    scale: float = 1

    group = "numbers"
    parsed_type = pa.float64()
    serving_dtype = array_dtype = "float32"
    task = "regression"
    standardised: ClassVar[bool] = True

    @classmethod
    def infer(cls, sample: ColumnSample) -> Guess | None:
        if not sample.named_id and _all_numbers(sample.cells):
            return Guess(cls)
        known = sample.known
        is_code = matches(known, r"0\d+").any() or (sample.named_id and matches(known, r"\d+(\.0)?").all())
        numeral = matches(numerals.bare(known), numerals.ANY_NUMERAL)
        return Guess(cls, mixed=not numeral.all()) if not is_code and sample.mostly(numeral) else None

    @classmethod
    def parse(cls, batch: Batch, column: int, *, strict: bool = True, advice: str = "") -> pa.Array:
        return pa.array(batch.numbers(column, strict=strict, advice=advice))

    @classmethod
    def to_request(cls, batch: Batch, column: int) -> pa.Array:
        return pa.array(batch.numbers(column).astype(np.float32))

    def accumulator(self) -> Moments:
        return Moments()

    def fit(self, seen: Moments, *, chosen: bool) -> Fitted:
        return Fitted(self.model_copy(update=seen.fields), seen.distinct)

    def prepare(self, cells: pa.Array) -> np.ndarray:
        return np.asarray(cells, np.float32)

    def model_input(self) -> Input:
        return Input((1 + self.has_missing,), continuous=1)

    @classmethod
    def reader(cls, features: Sequence[Self], signature: str) -> Reader:
        return Reader(stack_columns)

    @classmethod
    def encode(cls, features: Sequence[Self], values: tf.Tensor) -> Encoded:
        known = tf.math.is_finite(values)
        fill = np.array([each.mean for each in features], np.float32)
        shift = np.array([each.mean if each.standardised else 0 for each in features], np.float32)
        factor = np.array([1 / each.scale if each.standardised else 1 for each in features], np.float32)
        return Encoded((tf.where(known, values, fill) - shift) * factor, missing_indicators(features, known))

    def summarize(self, values: pa.Array) -> Summary:
        treatment = "standardised" if self.standardised else "as it is"
        return Summary(self.name, self.kind, treatment).of_numbers(np.asarray(values))

    def example(self) -> float:
        return float(f"{self.mean:.4g}")


class Raw(Number):
    """A number that reaches the model in its own unit."""

    kind: str = "raw"
    standardised = False


def _all_numbers(cells: pa.Array) -> bool:
    """The usual case, found quickly."""
    if not is_text(cells):
        return numerals.is_number(cells.type)
    try:
        cells[:20].cast(pa.float64())  # failing is slow, so it is done on few cells
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return bool(pc.is_finite(numbers).true_count) and not matches(cells, r"0\d+").any()
