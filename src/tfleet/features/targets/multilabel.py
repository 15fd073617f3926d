"""A target with any number of labels for each row. A prepared value is a 0 or 1 for each class."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.cells.table import Batch
from tfleet.cells.text import distinct, flags, normalize_category
from tfleet.errors import InputError
from tfleet.features.category import look_up
from tfleet.features.lazy import tf
from tfleet.features.specs import Output
from tfleet.features.targets.classification import gives_logits, to_probabilities
from tfleet.features.targets.counted import Counted
from tfleet.features.targets.target import (
    Head,
    ModelOutput,
    Outcome,
    TargetValues,
    mean_by_row,
    only_one_value,
)

SEPARATORS = "|;,"


def split_tags(cells: pa.Array, separator: str) -> tuple[pa.Array, np.ndarray]:
    """Every tag of some text cells, and the cell that each is in. A cell may be written as a Python list."""
    bare = pc.replace_substring_regex(cells, r"^\s*\[(.*)\]\s*$", r"\1")
    lists = pc.split_pattern(bare, separator)
    tags = pc.utf8_trim(lists.flatten(), " \t'\"")
    filled = flags(pc.not_equal(tags, ""))
    return tags.filter(filled), np.asarray(pc.list_parent_indices(lists))[filled]


class MultiLabel(Counted):
    kind: str = "multilabel"
    separator: str | None = None  # between the tags in a cell; None if the source is a multi-hot array

    column_kind = "tags"
    metric_names = ("f1", "precision", "recall", "accuracy", "brier")

    @classmethod
    def fit(cls, values: TargetValues, classes: list[str], separator: str | None = None) -> MultiLabel:
        target = cls(name=values.name, classes=classes, shape=(len(classes),), separator=separator)
        counts, target.total = np.zeros(len(classes), np.int64), 0
        for block in values.train():
            rows = target.prepare(block) if separator else block
            counts, target.total = counts + rows.sum(axis=0, dtype=np.int64), target.total + len(rows)
        if np.isin(counts, (0, target.total)).all():
            raise only_one_value(values.name, "the same labels")
        target.class_counts = counts.tolist()
        return target

    @property
    def in_cells(self) -> bool:
        return bool(self.separator)

    def prepare(self, cells: pa.Array) -> np.ndarray:
        values, places = distinct(cells)
        tags, owners = split_tags(values, self.separator or "|")
        names = normalize_category(pa.array(self.classes)).to_pylist()
        hot = np.zeros((len(values), len(names) + 1), np.uint8)  # the last takes tags that are not classes
        hot[owners, look_up(tags, {name: code for code, name in enumerate(names)}, -1)] = 1
        return hot[places, :-1]

    def truth(self, batch: Batch, column: int) -> np.ndarray:
        return self.prepare(batch.column(column))

    def output(self) -> Output:
        return Output("multilabel", self.shape, tuple(self.classes))

    def head(self, output: ModelOutput) -> Head:
        # Zeros and ones for each token, under a softmax for each, are the same thing written another way.
        if output.shape not in (self.shape, (*self.shape, 1), (*self.shape, 2)):
            raise InputError(
                f"The model gives {output.shape} for each row, but {self.name!r} has {len(self.classes)} "
                "labels. End it with `task.units` units."
            )
        if output.loss and "categorical" in output.loss and output.shape[1:] != (2,):
            raise InputError(
                f"A row can have several labels of {self.name!r}, but {output.loss} expects one. "
                "Use binary_crossentropy, or set data.task: regression."
            )
        logits = gives_logits(self.name, output, exclusive=output.shape[1:] == (2,))
        squared = output.loss and "crossentropy" not in output.loss and "hinge" not in output.loss
        return _Head(self, output.shape, output.takes_one_hot, logits and not squared)

    def decide(self, probabilities: tf.Tensor) -> tf.Tensor:
        """The labels that are more likely than not, in one string."""
        mark = self.separator or "|"
        joined = tf.strings.reduce_join(
            tf.where(probabilities > 0.5, [mark + name for name in self.classes], ""), axis=1
        )
        return tf.strings.regex_replace(joined, "^.", "")

    def outcome(
        self, actual: np.ndarray, answers: Mapping[str, np.ndarray], class_weights: np.ndarray | None = None
    ) -> Outcome:
        probabilities, actual = answers["probabilities"], actual > 0
        errors = (mean_by_row(np.square(guess - actual)) for guess in (probabilities, self.shares))
        return Outcome(
            next(errors), next(errors), actual, probabilities > 0.5, actual & (probabilities > 0.5)
        )

    def metrics(self, outcome: Outcome) -> dict[str, float]:
        """Over all labels together. `accuracy` is the share of rows with every label right."""
        actual, predicted, found = map(np.sum, self.count_classes(outcome))
        return {
            "f1": 2 * found / max(actual + predicted, 1),
            "precision": found / max(predicted, 1),
            "recall": found / max(actual, 1),
            "accuracy": (outcome.actual == outcome.predicted).all(axis=1).mean(),
            "brier": outcome.error.mean(),
        }


@dataclass(frozen=True)
class _Head:
    target: MultiLabel
    shape: tuple[int, ...]
    one_hot: bool
    logits: bool

    def labels(self, values: tf.Tensor) -> tf.Tensor:
        if self.shape[1:] != (2,):
            return tf.reshape(tf.cast(values, tf.float32), [-1, *self.shape])
        codes = tf.cast(values, tf.int32)
        return tf.one_hot(codes, 2) if self.one_hot else codes

    def answers(self, output: tf.Tensor) -> dict[str, tf.Tensor]:
        units = tf.reshape(output, [-1, self.shape[0], math.prod(self.shape[1:])])
        probabilities = to_probabilities(units, logits=self.logits)[..., 1]
        return {"prediction": self.target.decide(probabilities), "probabilities": probabilities}


def count_tags(written: Counter[str], separator: str) -> Counter[str]:
    """How often each tag is written, given how often each cell is."""
    tags, owners = split_tags(pa.array(list(written), pa.string()), separator)
    counts, cells = Counter[str](), list(written.values())
    for tag, owner in zip(tags.to_pylist(), owners.tolist(), strict=True):
        counts[tag] += cells[owner]
    return counts
