"""Columns of dates and times.

A prepared value is a pair of int32: the days since 1970 and the seconds into the day, or -1 if it is missing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from tfleet.cells import dates
from tfleet.cells.dates import DAY
from tfleet.cells.table import Batch
from tfleet.cells.text import as_text, matches
from tfleet.features.base import (
    Column,
    Encoded,
    Feature,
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

_PERIODS = (1, 7, 365.25)  # in days
_WIDTH = 1 + 2 * len(_PERIODS)
_ISO_DATE = r"(\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([ T][0-2]\d:[0-5]\d(:[0-5]\d(\.\d+)?)?Z?)?)?"


class _DayMoments(Moments):
    def add(self, cells: pa.Array) -> None:
        super().add(_days(cells))


class Date(Column):
    """A trend, and the place in the day, the week and the year as points on a circle."""

    kind: str = "date"
    mean: float = 0  # in days since 1970
    scale: float = 1

    group = "dates"
    parsed_type = pa.timestamp("s")

    @classmethod
    def infer(cls, sample: ColumnSample) -> Guess | None:
        if dates.is_date(sample.cells.type):
            return Guess(cls)
        is_date = matches(sample.known, dates.ANY_DATE)
        return Guess(cls, mixed=not is_date.all()) if sample.mostly(is_date) else None

    @classmethod
    def parse(cls, batch: Batch, column: int, *, strict: bool = True, advice: str = "") -> pa.Array:
        return batch.dates(column, strict=strict, advice=advice)

    @classmethod
    def to_request(cls, batch: Batch, column: int) -> pa.Array:
        return as_text(batch.dates(column))

    def accumulator(self) -> Moments:
        return _DayMoments()

    def fit(self, seen: Moments, *, chosen: bool) -> Fitted:
        return Fitted(self.model_copy(update=seen.fields), seen.distinct)

    def prepare(self, cells: pa.Array) -> np.ndarray:
        seconds = cells.cast(pa.int64()).fill_null(0).to_numpy()
        pairs = np.stack(np.divmod(seconds, DAY), axis=1).astype(np.int32)
        pairs[np.asarray(cells.is_null())] = -1
        return pairs

    def model_input(self) -> Input:
        return Input((_WIDTH + self.has_missing,), continuous=_WIDTH)

    @classmethod
    def reader(cls, features: Sequence[Self], signature: str) -> Reader:
        return Reader(lambda inputs: _parse_dates(tf.strings.strip(stack_columns(inputs))))

    @classmethod
    def encode(cls, features: Sequence[Self], values: tf.Tensor) -> Encoded:
        known = values[..., 1] >= 0
        days = tf.cast(values[..., 0], tf.float64) + tf.cast(values[..., 1], tf.float64) / DAY
        trend = (days - [each.mean for each in features]) / [each.scale for each in features]
        angles = days[..., None] * np.array([2 * math.pi / period for period in _PERIODS])
        parts = tf.cast(tf.concat([trend[..., None], tf.sin(angles), tf.cos(angles)], axis=2), tf.float32)
        flat = tf.reshape(tf.where(known[..., None], parts, 0.0), [-1, len(features) * _WIDTH])
        return Encoded(flat, missing_indicators(features, known))

    def summarize(self, values: pa.Array) -> Summary:
        days = _days(values)
        summary = Summary(self.name, self.kind, "trend and cycles").of_numbers(days)
        if summary.bars:
            low, middle, high = (_iso_day(day) for day in np.nanquantile(days, [0, 0.5, 1]))
            summary.ends, summary.facts = (low, high), {"median": middle}
        return summary

    def example(self) -> str:
        return _iso_day(round(self.mean))

    def interface_change(self, earlier: Feature) -> str | None:
        return None if isinstance(earlier, Date) else f"{self.name!r} is now a date"


def _days(cells: pa.Array) -> np.ndarray:
    return np.asarray(cells.cast(pa.int64())) / DAY


def _iso_day(day: float) -> str:
    return str(np.datetime64(math.floor(day), "D"))


def _parse_dates(text: tf.Tensor) -> tf.Tensor:
    valid = tf.reduce_all(tf.strings.regex_full_match(text, _ISO_DATE))
    require(valid, "a date must be YYYY-MM-DD or YYYY-MM-DD HH:MM:SS, or empty if it is missing")
    digits = tf.maximum(tf.cast(tf.io.decode_raw(text, tf.uint8, fixed_length=19), tf.int32) - ord("0"), 0)
    century, year, month, day, hour, minute, second = (
        digits[..., place] * 10 + digits[..., place + 1] for place in (0, 2, 5, 8, 11, 14, 17)
    )
    # Counting years from March puts each leap day last.
    year = century * 100 + year - tf.cast(month < 3, tf.int32)
    days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day
    pairs = tf.stack([days - 719_469, hour * 3600 + minute * 60 + second], axis=-1)
    return tf.where(tf.equal(text, "")[..., None], -1, pairs)
