"""Columns of sentences. A model gets raw strings. A prepared value is UTF-8 bytes, padded with zeros."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.cells.table import Batch
from tfleet.cells.text import as_text
from tfleet.features import guises
from tfleet.features.base import Column, Encoded, Fitted, Guess, Reader, stack_columns
from tfleet.features.category import Category
from tfleet.features.column_sample import ColumnSample
from tfleet.features.lazy import tf
from tfleet.features.specs import Input
from tfleet.features.statistics import Summary

FEWEST_BYTES, MOST_BYTES = 256, 8192
_SENTENCE_WORDS = 5
# Scripts that are written without spaces count a word for every two letters.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{2}|\pL\S*?( |$)"


class _Lengths:
    def __init__(self) -> None:
        self.counts = np.zeros(MOST_BYTES + 1, np.int64)
        self.examples: set[str] = set()

    def add(self, cells: pa.Array) -> None:
        lengths = np.minimum(np.asarray(pc.binary_length(cells)), MOST_BYTES)
        self.counts += np.bincount(lengths, minlength=len(self.counts))
        if len(self.examples) < 2:
            self.examples.update(cells.filter(lengths > 0).unique()[:2].to_pylist())


class Text(Column):
    kind: str = "text"
    max_bytes: int = FEWEST_BYTES  # the rest of a longer text is not read, in training or in serving

    group = "text"
    parsed_type = pa.string()
    own_input = True
    own_array = True
    for_any_model = False

    @property
    def label(self) -> str:
        return f"{self.name} (up to {self.max_bytes:,} bytes)"

    @classmethod
    def infer(cls, sample: ColumnSample) -> Guess | None:
        if not len(sample.known) or not (otherwise := Category.infer(sample)).unusable:
            return None
        starts = pc.utf8_slice_codeunits(sample.known[:2000], 0, 200)
        words = pc.mean(pc.count_substring_regex(starts, _WORD)).as_py()
        # Names and titles are too short to tell from identifiers, unless there is nothing else to learn from.
        if words < (2 if sample.width == 2 else _SENTENCE_WORDS) or sample.filled_share < 0.1:
            return None
        return Guess(cls, ignored_by_split=otherwise.ignored_by_split)

    def parse(self, batch: Batch, column: int, *, strict: bool = True, advice: str = "") -> pa.Array:
        return as_text(batch.column(column))

    def to_request(self, batch: Batch, column: int) -> pa.Array:
        return self.parse(batch, column)

    def accumulator(self) -> _Lengths:
        return _Lengths()

    def fit(self, seen: _Lengths, *, chosen: bool) -> Fitted:
        """Leaves room for texts twice as long as nearly all in training."""
        filled = seen.counts[1:].cumsum()
        usual = int(np.searchsorted(filled, 0.99 * filled[-1])) + 1
        room = min(max(2 << (usual - 1).bit_length(), FEWEST_BYTES), MOST_BYTES)
        return Fitted(self.model_copy(update={"max_bytes": room}), len(seen.examples))

    def prepare(self, cells: pa.Array) -> np.ndarray:
        padded = cells.cast(pa.binary()).to_numpy(zero_copy_only=False).astype(f"S{self.max_bytes}")
        return padded.view(np.uint8).reshape(len(cells), self.max_bytes)

    def model_input(self) -> Input:
        return Input((), "string")

    @classmethod
    def reader(cls, features: Sequence[Self], signature: str) -> Reader:
        (column,) = features

        def read(inputs: list[tf.Tensor]) -> tf.Tensor:
            return tf.io.decode_raw(stack_columns(inputs), tf.uint8, fixed_length=column.max_bytes)

        return Reader(read)

    @classmethod
    def encode(cls, features: Sequence[Self], values: tf.Tensor) -> Encoded:
        (column,) = features
        with tf.device("CPU:0"):
            places = tf.where(values)
            pieces = tf.gather(
                [bytes([n]) for n in range(256)], tf.cast(tf.gather_nd(values, places), tf.int32)
            )
            text = tf.strings.unsorted_segment_join(pieces, places[:, 0], tf.shape(values)[0])
            # The cut may have gone through a character.
            text = tf.strings.strip(tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", errors="ignore"))
            # pandas reads such words as missing, and a row must get one answer however it was read.
            missing = sorted(guises.PANDAS_MISSING | set(column.missing))
            text = tf.where(tf.reduce_any(text[:, None] == missing, axis=1), "", text)
        return Encoded(tf.ensure_shape(text, values.shape[:1]))

    def summarize(self, values: pa.Array) -> Summary:
        lengths = np.asarray(pc.utf8_length(values), np.float64)
        summary = Summary(self.name, self.kind, "raw strings; the figures are lengths")
        summary.of_numbers(np.where(lengths > 0, lengths, np.nan))
        summary.series = f"length of {self.name}", lengths
        if cut := pc.greater(pc.binary_length(values), self.max_bytes).true_count:
            summary.facts[f"cut at {self.max_bytes:,} bytes"] = f"{cut / len(values):.1%}"
        return summary

    def example(self) -> str:
        return "some text"
