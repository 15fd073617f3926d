"""Columns of dates and times.

A prepared value is a pair of int32: the days since 1970 and the seconds into the day, or -1 if it is missing.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.cells import dates
from tfleet.cells.dates import DAY
from tfleet.cells.table import Batch, Table
from tfleet.cells.text import as_text, distinct, listing, matches
from tfleet.features.base import (
    Column,
    Encoded,
    Feature,
    Fitted,
    Guess,
    Reader,
    missing_indicators,
    pick,
    require,
    stack_columns,
)
from tfleet.features.column_sample import ColumnSample
from tfleet.features.lazy import tf
from tfleet.features.specs import Input
from tfleet.features.statistics import Moments, Summary

_PERIODS = (1, 7, 365.25)  # in days
_WIDTH = 1 + 2 * len(_PERIODS)
_LEAP_DAY = r"(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29"
_OTHER_DAY = r"\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DAY, _TIME = f"({_OTHER_DAY}|{_LEAP_DAY})", r"[ T]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_ZONE = r"(Z|[-+]([01]\d|2[0-3]):?[0-5]\d)"
_WITHOUT_ZONE = (
    f"{_DAY}({_TIME}(Z|[-+]00:?00)?)?",
    "YYYY-MM-DD or YYYY-MM-DD HH:MM:SS, with no zone, as in training",
)
_ACCEPTED = {  # by Date.zones: a pattern, and its description
    "ignored": _WITHOUT_ZONE,
    "none": _WITHOUT_ZONE,
    "optional": (
        f"{_DAY}({_TIME}{_ZONE}?)?",
        "YYYY-MM-DD or YYYY-MM-DD HH:MM:SS, in UTC or with a zone such as +09:00",
    ),
    "required": (
        f"{_DAY}{_TIME}{_ZONE}",
        "YYYY-MM-DD HH:MM:SS with a zone such as Z or +09:00, as in training",
    ),
}
_PAST_NAME = re.compile(r"birth|born|\bdob\b|_dob|dob_|geb", re.IGNORECASE)


class _Seen(Moments):
    def __init__(self) -> None:
        super().__init__(lambda cells: _seconds(cells, in_utc=True) / DAY)
        self.zoned, self.outside_utc = 0, False

    def add(self, cells: pa.Array) -> None:
        super().add(cells)
        offsets = np.asarray(cells.flatten()[1].drop_null())
        self.zoned, self.outside_utc = self.zoned + len(offsets), self.outside_utc or bool(offsets.any())


class Date(Column):
    """A trend, and the place in the day, the week and the year as points on a circle."""

    kind: str = "date"
    mean: float = 0  # in days since 1970
    scale: float = 1

    order: str | None = None  # day-first or month-first, if the training file showed that
    last_year: int = dates.POSIX_LAST_YEAR  # the latest that two digits stand for
    # Whether the training times had a zone: none, all and not only UTC (required), or else (optional). Times
    # with a zone are then moved to UTC. A version that ignores zones takes each time as its clock showed it.
    zones: Literal["ignored", "none", "optional", "required"] = "ignored"

    group = "dates"
    parsed_type = dates.PARSED
    client_fields = {"missing", "order", "last_year", "zones"}

    @classmethod
    def infer(cls, sample: ColumnSample) -> Guess | None:
        if sample.all_dates:
            return Guess(cls)
        is_date = matches(sample.known, dates.ANY_DATE)
        return Guess(cls, mixed=not is_date.all()) if sample.mostly(is_date) else None

    def surveyed(self, sample: ColumnSample) -> str | None:
        if not (last := dates.last_short_year(sample.known, past=bool(_PAST_NAME.search(self.name)))):
            return None
        self.last_year = last
        return f"Two-digit years in {self.name} are read as {last - 99} to {last}"

    def remember(self, written: Sequence[tuple[Table, int]]) -> None:
        self.order = next(filter(None, (table.orders.get(place) for table, place in written)), None)

    def parse(self, batch: Batch, column: int, *, strict: bool = True, advice: str = "") -> pa.Array:
        return batch.without(column, self.markers).dates(
            column, strict=strict, advice=advice, trained=self.order, last_year=self.last_year
        )

    def to_request(self, batch: Batch, column: int) -> pa.Array:
        parsed = self.parse(batch, column)
        text, offsets = as_text(parsed.field("clock")), parsed.field("offset")
        if self.zones == "ignored" or offsets.null_count == len(offsets):
            return text
        values, places = distinct(offsets)
        zones = pa.array([_zone(int(value)) if value else "" for value in values.to_pylist()])
        return pc.binary_join_element_wise(text, zones.take(places), "")

    def accumulator(self) -> _Seen:
        return _Seen()

    def fit(self, seen: _Seen, *, chosen: bool) -> Fitted:
        everywhere = seen.zoned == seen.count and seen.outside_utc
        fields = seen.fields | {"zones": "required" if everywhere else "optional" if seen.zoned else "none"}
        if self.last_year == dates.POSIX_LAST_YEAR:  # the training file did not settle it
            fields["last_year"] = 1970 + round(seen.mean / _PERIODS[-1]) + 50
        return Fitted(self.model_copy(update=fields), seen.distinct)

    def prepare(self, cells: pa.Array) -> np.ndarray:
        seconds = _seconds(cells, in_utc=self.zones != "ignored")
        pairs = np.stack(np.divmod(np.nan_to_num(seconds).astype(np.int64), DAY), axis=1).astype(np.int32)
        pairs[np.isnan(seconds)] = -1
        return pairs

    def keeping_interface(self, live: Self) -> Self:
        """The clients of a version that ignored zones send local times without one."""
        ignore = live.zones == "ignored" and self.zones != "none"
        return self.model_copy(update={"zones": "ignored"}) if ignore else self

    def model_input(self) -> Input:
        return Input((_WIDTH + self.has_missing,), continuous=_WIDTH)

    @classmethod
    def reader(cls, features: Sequence[Self], signature: str) -> Reader:
        def read(inputs: list[tf.Tensor]) -> tf.Tensor:
            text = tf.strings.strip(stack_columns(inputs))
            for zones in sorted({each.zones for each in features}):
                places = [place for place, each in enumerate(features) if each.zones == zones]
                pattern, form = _ACCEPTED[zones]
                valid = tf.reduce_all(tf.strings.regex_full_match(pick(text, places), f"({pattern})?"))
                names = listing([features[place].name for place in places], 5)
                require(
                    valid, f"{names}: a date must be a real one, written {form}; or empty if it is missing"
                )
            return _parse_dates(text, zoned=any(each.zones in ("optional", "required") for each in features))

        return Reader(read)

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
        days = _seconds(values, in_utc=self.zones != "ignored") / DAY
        summary = Summary(self.name, self.kind, "trend and cycles").of_numbers(days)
        if summary.bars:
            low, middle, high = (_iso_day(day) for day in np.nanquantile(days, [0, 0.5, 1]))
            summary.ends, summary.facts = (low, high), {"median": middle}
        return summary

    def example(self) -> str:
        return _iso_day(round(self.mean)) + " 12:00:00Z" * (self.zones == "required")

    def interface_change(self, earlier: Feature) -> str | None:
        if not isinstance(earlier, Date):
            return f"{self.name!r} is now a date"
        if self.zones == "required" != earlier.zones:
            return f"{self.name!r} now needs a time zone"
        if self.zones == "none" and earlier.zones in ("optional", "required"):
            return f"{self.name!r} no longer takes a time zone"
        return None


def _seconds(cells: pa.Array, *, in_utc: bool) -> np.ndarray:
    clock, offsets = dates.parse(cells, None)
    return clock - np.nan_to_num(offsets) if in_utc else clock


def _zone(seconds: int) -> str:
    hours, minutes = divmod(abs(seconds) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"


def _iso_day(day: float) -> str:
    return str(np.datetime64(math.floor(day), "D"))


def _digits(text: tf.Tensor, length: int, places: tuple[int, ...]) -> list[tf.Tensor]:
    """The two-digit numbers at some places of each string, and 0 past its end."""
    codes = tf.cast(tf.io.decode_raw(text, tf.uint8, fixed_length=length), tf.int32)
    digits = tf.maximum(codes - ord("0"), 0)
    return [digits[..., place] * 10 + digits[..., place + 1] for place in places]


def _parse_dates(text: tf.Tensor, *, zoned: bool = False) -> tf.Tensor:
    """For valid text. Unless it is `zoned`, any offset in it is zero."""
    offset = 0
    if zoned:
        zone = tf.strings.regex_replace(text, r"^.{16,}([-+]\d\d):?(\d\d)$|^.*$", r"\1\2")
        hours, minutes = _digits(zone, 5, (1, 3))
        offset = (hours * 3600 + minutes * 60) * tf.where(tf.strings.regex_full_match(zone, "-.*"), -1, 1)
        text = tf.strings.regex_replace(text, r"^(.{16,})[-+]\d\d:?\d\d$", r"\1")
    century, year, month, day, hour, minute, second = _digits(text, 19, (0, 2, 5, 8, 11, 14, 17))
    # Counting years from March puts each leap day last.
    year = century * 100 + year - tf.cast(month < 3, tf.int32)
    days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day
    seconds = hour * 3600 + minute * 60 + second - offset
    pairs = tf.stack([days - 719_469 + seconds // DAY, seconds % DAY], axis=-1)
    return tf.where(tf.equal(text, "")[..., None], -1, pairs)
