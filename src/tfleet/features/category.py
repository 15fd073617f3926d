"""Columns of categories. A prepared value is an int32 code, which is 0 for a missing value."""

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
    flags,
    holds,
    is_text,
    listing,
    lower,
    matches,
    normalize_category,
    normalize_for_request,
)
from tfleet.errors import InputError
from tfleet.features import guises, unseen
from tfleet.features.base import Column, Encoded, Fitted, Guess, Reader, pick, stack_columns
from tfleet.features.column_sample import EXACT_UP_TO, ColumnSample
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
    counts: list[int] = []  # of each entry in the training rows
    spellings: dict[str, str] = {}  # other ways to write an entry: the training rows', and its guises
    lost_as_nan: list[str] = []  # entries that pandas reads as missing, such as NA
    merged_as_numbers: list[str] = []  # entries that pandas reads as one number, such as 007 and 7

    group = "codes"
    parsed_type = pa.string()
    task: ClassVar[str | None] = "classification"
    array_dtype = "int32"
    client_fields = {"lost_as_nan", "merged_as_numbers"}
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
        text, counts = sample.text, sample.counts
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

    def parse(self, batch: Batch, column: int, *, strict: bool = True, advice: str = "") -> pa.Array:
        return as_text(batch.column(column))

    def to_request(self, batch: Batch, column: int) -> pa.Array:
        cells = batch.column(column)
        if pa.types.is_floating(cells.type) and (rounded := np.abs(np.asarray(cells)) >= EXACT_UP_TO).any():
            raise batch.fault(
                column, int(rounded.argmax()), "has lost digits as a float. Give the column as text"
            )
        values, places = distinct(cells)
        if self.merged_as_numbers and not is_text(cells):
            merged = flags(pc.is_in(values, pa.array(list(map(guises.as_number, self.merged_as_numbers)))))[
                places
            ]
            if merged.any():
                alike = listing(self.merged_as_numbers, 4)
                problem = f"is a number, but the model tells {alike} apart. Give the column as text"
                raise batch.fault(column, int(merged.argmax()), problem)
        return normalize_for_request(values).take(places)

    def check_in_memory(self, values: Any) -> None:
        if not self.lost_as_nan:
            return
        import pandas as pd

        cells = pd.Series(values, dtype=object)
        # If such a category is still there as text, pandas has not touched the column.
        if not cells.isin(self.lost_as_nan).any() and any(value is not None for value in cells[cells.isna()]):
            raise InputError(
                f"Column {self.name!r} has NaN, which could be a missing value or the category "
                f"{listing(self.lost_as_nan)}, since pandas reads both so. Read the file with "
                'keep_default_na=False, and give a missing value as "".'
            )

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
        values = [
            "" if value in self.markers.words else value for value in normalize_category(text).to_pylist()
        ]
        counts = Counter[str]()
        for value, count in zip(values, seen.counts.values(), strict=True):
            counts[value] += count
        vocabulary = sorted(counts.keys() - {""})
        kind = Embedding if len(vocabulary) > ONE_HOT_UP_TO and not chosen else type(self)
        kind.check_size(self.name, len(vocabulary))
        # The export first looks a cell up in ASCII lower case, and only then normalizes it.
        forms = (pc.ascii_lower(text), lower(pc.ascii_trim_whitespace(text)))
        pairs = sorted(pair for form in forms for pair in zip(form.to_pylist(), values, strict=True))
        written = {sent: value for sent, value in pairs if value and sent != value}
        spellings, merged = guises.of_vocabulary(vocabulary)
        column = kind(
            name=self.name,
            input=self.input,
            missing=self.missing,
            vocabulary=vocabulary,
            counts=[counts[value] for value in vocabulary],
            spellings=spellings | written,
            lost_as_nan=sorted(
                {cell for cell, value in zip(seen.counts, values, strict=True) if value}
                & guises.PANDAS_MISSING
            ),
            merged_as_numbers=merged,
        )
        column.has_missing = "" in counts
        return Fitted(column, len(vocabulary))

    def continuing(self, earlier: Self) -> Self:
        """Earlier values keep their codes, and new ones follow them."""
        counts, known = dict(zip(self.vocabulary, self.counts, strict=True)), set(earlier.vocabulary)
        vocabulary = [*earlier.vocabulary, *(value for value in self.vocabulary if value not in known)]
        fields = self.model_dump(exclude={"kind"}, by_alias=False) | {
            "input": earlier.input,
            "has_missing": self.has_missing or earlier.has_missing,
            "vocabulary": vocabulary,
            "counts": [counts.get(value, 0) for value in vocabulary],
            "spellings": earlier.spellings | self.spellings,
        }
        return type(earlier)(**fields)

    def indicator_names(self) -> list[str]:
        return [self.vocabulary[code - 1] for code in self._slots]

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
        # A column that had no missing value in training takes one as it takes any unseen value.
        known = [
            dict.fromkeys(["", *each.markers.words], 0 if each.has_missing else unseen.CODE) | each.codes
            for each in features
        ]
        spellings = dict.fromkeys(value for codes in known for value in codes)
        ids = {value: number * len(features) for number, value in enumerate(spellings, 1)}
        codes = {ids[value] + i: code for i, each in enumerate(known) for value, code in each.items()}
        id_table, code_table = (
            _table(ids, tf.string, tf.int64, 0),
            _table(codes, tf.int64, tf.int32, unseen.CODE),
        )

        def read(inputs: list[tf.Tensor]) -> tf.Tensor:
            text = stack_columns(inputs)
            found = code_table.lookup(id_table.lookup(tf.strings.lower(text)) + list(range(len(features))))

            def normalized() -> tf.Tensor:
                places = tf.where(found < 0)
                again = id_table.lookup(guises.normalize_in_graph(tf.gather_nd(text, places)))
                return tf.tensor_scatter_nd_update(found, places, code_table.lookup(again + places[:, 1]))

            # Normalizing takes longer than all the rest of a small model, so only what was not found gets it.
            return tf.ensure_shape(
                tf.cond(tf.reduce_any(found < 0), normalized, lambda: found), [None, len(features)]
            )

        averaged = unseen.Averaged([each.counts or [1] * len(each.vocabulary) for each in features])
        return Reader(read, [id_table, code_table], lambda inputs: read(inputs) > 0, averaged)

    @classmethod
    def encode(cls, features: Sequence[Self], values: tf.Tensor) -> Encoded:
        """Validation rows can have an unseen value, with the code 0. In a lone slot that is a half."""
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


def _table(
    entries: dict[Any, int], keys: tf.DType, values: tf.DType, default: int
) -> tf.lookup.StaticHashTable:
    content = tf.constant(list(entries), keys), tf.constant(list(entries.values()), values)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(*content), default)
