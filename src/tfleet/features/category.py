"""Columns of categories. A prepared value is an int32 code, which is 0 for a missing or unknown value."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.cells.table import Batch
from tfleet.cells.text import (
    as_text,
    distinct,
    holds,
    lower,
    matches,
    normalize_category,
    normalize_for_request,
)
from tfleet.errors import InputError
from tfleet.features.base import Column, Encoded, Fitted, Guess, Reader, pick
from tfleet.features.column_sample import ColumnSample
from tfleet.features.lazy import tf
from tfleet.features.specs import Input
from tfleet.features.statistics import Summary, count_values

ONE_HOT_UP_TO = 1_000  # unless the job says otherwise, text with more values gets an embedding
_MOST_SHOWN = 5
_NOTES_NAME = re.compile(r"notes?|comments?|remarks?", re.IGNORECASE)


class _Spellings:
    def __init__(self, name: str) -> None:
        self.name, self.counts = name, Counter[str]()

    def add(self, cells: pa.Array) -> None:
        count_values(cells, self.counts)
        Embedding.check_size(self.name, len(self.counts))


class Category(Column):
    """One-hot."""

    kind: str = "category"
    # Lower case, without outer ASCII spaces, sorted. Entry i has the code i + 1.
    vocabulary: list[str] = []
    spellings: dict[str, str] = {}  # other ways the training rows wrote an entry, such as 1.0 for 1

    group = "codes"
    parsed_type = pa.string()
    task: ClassVar[str | None] = "classification"
    array_dtype = "int32"
    max_values: ClassVar[int] = 10_000
    too_many_advice: ClassVar[str] = "Give it the kind embedding, or drop it"

    @cached_property
    def codes(self) -> dict[str, int]:
        """The code of each known value, once it is stripped and in lower case."""
        codes = {value: code for code, value in enumerate(self.vocabulary, 1)}
        return {spelling: codes[value] for spelling, value in self.spellings.items()} | codes

    @property
    def label(self) -> str:
        return f"{self.name} ({len(self.vocabulary):,})"

    @classmethod
    def infer(cls, sample: ColumnSample) -> Guess:
        text, counts = sample.values
        filled = ~matches(text, "")
        if not len(sample.known):
            return Guess(cls, "" if filled.any() else "is empty")
        if _NOTES_NAME.fullmatch(sample.name):
            return Guess(cls, "holds notes", ignored_by_split=True)
        cells, text = int(counts[filled].sum()), as_text(text.filter(filled))
        different = len(normalize_category(text).unique())
        words = pc.mean(pc.count_substring(text, " ")).as_py() + 1
        never_repeats = different == cells and (cells >= 10 or cells * 10 < sample.rows or sample.named_id)
        if not never_repeats and (different <= 20 or different <= cells * (0.2 if words >= 8 else 0.5)):
            return Guess(cls)
        what = "free text" if words >= 3 else "an identifier"
        if matches(text, r"-?[\d.,]+ ?[\pL°/]{1,5}\d?").all() and holds(text, "."):
            what = f"numbers with a unit to remove, as in {text[0].as_py()!r}"
        reason = f"looks like {what}: {different:,} different values in {cells:,}"
        return Guess(cls, reason, ignored_by_split=words >= 8 or different >= 0.95 * cells)

    @classmethod
    def parse(cls, batch: Batch, column: int, *, strict: bool = True, advice: str = "") -> pa.Array:
        return as_text(batch.column(column))

    @classmethod
    def to_request(cls, batch: Batch, column: int) -> pa.Array:
        values, places = distinct(batch.column(column))
        return normalize_for_request(values).take(places)

    @classmethod
    def check_size(cls, name: str, count: int) -> None:
        if count > cls.max_values:
            raise InputError(
                f"The column {name!r} has more than {cls.max_values:,} values, the limit for one "
                f"{cls.kind_name()}. {cls.too_many_advice}."
            )

    def accumulator(self) -> _Spellings:
        return _Spellings(self.name)

    def fit(self, seen: _Spellings, *, chosen: bool) -> Fitted:
        text = pa.array(list(seen.counts), pa.string())
        values = normalize_category(text).to_pylist()
        vocabulary = sorted(set(values) - {""})
        sent = lower(pc.ascii_trim_whitespace(text)).to_pylist()  # what the export makes of the same cell
        spellings = {
            raw: value for raw, value in sorted(zip(sent, values, strict=True)) if value and raw != value
        }
        kind = Embedding if len(vocabulary) > ONE_HOT_UP_TO and not chosen else type(self)
        kind.check_size(self.name, len(vocabulary))
        column = kind(name=self.name, input=self.input, vocabulary=vocabulary, spellings=spellings)
        column.has_missing = "" in values
        return Fitted(column, len(vocabulary))

    def prepare(self, cells: pa.Array) -> np.ndarray:
        return look_up(cells, self.codes, 0)

    @property
    def _slots(self) -> Sequence[int]:
        """The codes that get a 0/1 feature. Two values need only one."""
        size = len(self.vocabulary)
        return [2] if size == 2 and not self.has_missing else range(1, size + 1)

    def model_input(self) -> Input:
        return Input((len(self._slots),))

    @classmethod
    def reader(cls, features: Sequence[Self], signature: str) -> Reader:
        """Two lookups serve every column: a spelling's id, then that id's code in the column."""
        spellings = dict.fromkeys(value for each in features for value in each.codes)
        ids = {value: number * len(features) for number, value in enumerate(spellings, 1)}
        codes = {
            ids[value] + i: code for i, each in enumerate(features) for value, code in each.codes.items()
        }
        id_table, code_table = _table(ids, tf.string, tf.int64), _table(codes, tf.int64, tf.int32)
        # Unicode's lower case takes as long as all the rest of a small model.
        encoding = "" if all(value.isascii() for value in spellings) else "utf-8"

        def read(inputs: list[tf.Tensor]) -> tf.Tensor:
            found = id_table.lookup(tf.strings.lower(tf.strings.strip(tf.stack(inputs)), encoding=encoding))
            return code_table.lookup(tf.transpose(found, [1, 0]) + list(range(len(features))))

        return Reader(read, [id_table, code_table], lambda inputs: read(inputs) > 0)

    @classmethod
    def encode(cls, features: Sequence[Self], values: tf.Tensor) -> Encoded:
        """An unknown value sets no slot. In a lone slot it is a half, since 0 there means the other value."""
        slots = [
            (place, code, len(each._slots) < len(each.vocabulary))
            for place, each in enumerate(features)
            for code in each._slots
        ]
        places, wanted, lone = map(list, zip(*slots, strict=True))
        picked = pick(values, places)
        indicators = tf.cast(tf.equal(picked, wanted), tf.float32)
        if any(lone):
            indicators += tf.cast(tf.equal(picked, 0), tf.float32) * (np.array(lone, np.float32) / 2)
        return Encoded(indicators=indicators)

    def summarize(self, values: pa.Array) -> Summary:
        summary = Summary(self.name, self.kind, "embedded" if self.own_input else "one-hot")
        spellings, places = distinct(values)
        keys, shown = normalize_category(spellings).to_pylist(), normalize_for_request(spellings).to_pylist()
        totals: Counter[str] = Counter()
        labels: dict[str, str] = {}  # spellings that training takes as one value go under the commonest
        counts = np.bincount(places).tolist()
        for place in sorted(range(len(keys)), key=lambda place: -counts[place]):
            totals[keys[place]] += counts[place]
            labels.setdefault(keys[place], shown[place])
        summary.missing = totals.pop("", 0) / len(values)
        summary.shares = [
            (labels[key], count / len(values)) for key, count in totals.most_common(_MOST_SHOWN)
        ]
        summary.facts = {"values": f"{len(self.vocabulary):,}"}
        if len(totals) == 2:
            last = max(totals)
            flags = np.array([key == last if key else np.nan for key in keys], np.float64)
            summary.series = f"{self.name} = {labels[last]}", flags[places]
        return summary

    def example(self) -> str:
        return next(iter(self.vocabulary), "")


class Embedding(Category):
    """A category whose code is a model input by itself, for an Embedding layer."""

    kind: str = "embedding"
    own_input = True
    task = None
    max_values = 1_000_000
    too_many_advice = "Group its values, or drop it"

    def model_input(self) -> Input:
        return Input((), "int32", len(self.vocabulary) + 1)

    @classmethod
    def encode(cls, features: Sequence[Self], values: tf.Tensor) -> Encoded:
        return Encoded(values[:, 0])


def look_up(cells: pa.Array, codes: dict[str, int], default: int) -> np.ndarray:
    values, places = distinct(cells)
    return np.array(
        [codes.get(value, default) for value in normalize_category(values).to_pylist()], np.int32
    )[places]


def _table(entries: dict[Any, int], keys: tf.DType, values: tf.DType) -> tf.lookup.StaticHashTable:
    content = tf.constant(list(entries), keys), tf.constant(list(entries.values()), values)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(*content), 0)
