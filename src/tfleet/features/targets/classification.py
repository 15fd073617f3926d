"""A target with one class for each row. A prepared value is the class's place in `classes`, as int32."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tfleet.cells.table import Batch
from tfleet.cells.text import listing, matches, normalize_category, normalize_label
from tfleet.errors import InputError
from tfleet.features.category import look_up
from tfleet.features.lazy import tf
from tfleet.features.specs import Output
from tfleet.features.statistics import Summary
from tfleet.features.targets.target import (
    ClassCounts,
    Head,
    ModelOutput,
    Outcome,
    Target,
    TargetValues,
    only_one_value,
)

MAX_CLASSES = 10_000
_MOST_SHOWN = 10


class Classification(Target):
    kind: str = "classification"
    class_counts: list[int] = []  # in the training rows

    error_metric = "brier"
    column_kind = "category"
    metric_names = ("accuracy", "brier", "auc", "precision", "recall")

    @classmethod
    def fit(cls, values: TargetValues, written: Counter[str], order: list[str]) -> Classification:
        """The classes are those `written` in any row, so that a held-out row can always be scored."""
        if len(written) > MAX_CLASSES:
            raise InputError(
                f"The target {values.name!r} has more than {MAX_CLASSES:,} classes, which is the limit. "
                "Group them, or set data.task to regression."
            )
        target = cls(name=values.name, classes=list(ordered_classes(values.name, written, order).values()))
        counts = sum(
            np.bincount(target.prepare(cells), minlength=len(target.classes)) for cells in values.train()
        )
        if np.count_nonzero(counts) < 2:
            raise only_one_value(values.name, target.classes[np.argmax(counts)])
        target.class_counts = np.asarray(counts).tolist()
        return target

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(_compared(self.classes))}

    @property
    def label(self) -> str:
        return f"{self.kind}, {len(self.classes):,} classes: {listing(self.classes, _MOST_SHOWN)}"

    def prepare(self, cells: pa.Array) -> np.ndarray:
        return look_up(cells, self._codes, -1)

    def truth(self, batch: Batch, column: int) -> np.ndarray:
        return self.prepare(batch.column(column))

    def class_weights(self, given: str | Mapping[str, float]) -> np.ndarray:
        """A weight for each class, from a job's `train.class_weight`."""
        if isinstance(given, str):
            counts = np.maximum(self.class_counts, 1)
            return (counts.sum() / len(counts) / counts).astype(np.float32)
        if unknown := sorted(set(given) - set(self.classes)):
            raise InputError(f"train.class_weight names {unknown}, but the classes are {self.classes}.")
        return np.array([given.get(name, 1) for name in self.classes], np.float32)

    def output(self) -> Output:
        if len(self.classes) > 2:
            return Output("multiclass", (len(self.classes),), tuple(self.classes))
        return Output("binary", (1,), tuple(self.classes))

    def head(self, output: ModelOutput) -> Head:
        count, shape = len(self.classes), output.shape
        if shape != (count,) and (count != 2 or math.prod(shape) != 1):
            raise InputError(
                f"The model gives {shape} for each row, but {self.name!r} has {count} classes. "
                "End it with `task.units` units, or set data.task: regression."
            )
        return _Head(
            self, shape, output.takes_one_hot, gives_logits(self.name, output, exclusive=math.prod(shape) > 1)
        )

    def outcome(
        self, actual: np.ndarray, answers: Mapping[str, np.ndarray], class_weights: np.ndarray | None = None
    ) -> Outcome:
        probabilities = answers["probabilities"].astype(np.float64)
        prior = np.multiply(
            self.class_counts, 1 if class_weights is None else class_weights, dtype=np.float64
        )

        def brier(guess: np.ndarray) -> np.ndarray:
            right = np.where(actual >= 0, guess[np.arange(len(actual)), actual], 0)
            return np.square(guess).sum(axis=1) - 2 * right + 1

        constant = np.broadcast_to(prior / prior.sum(), probabilities.shape)
        return Outcome(
            brier(probabilities), brier(constant), actual, probabilities.argmax(axis=1), probabilities[:, -1]
        )

    def metrics(self, outcome: Outcome) -> dict[str, float]:
        found = {"accuracy": np.mean(outcome.actual == outcome.predicted), "brier": outcome.error.mean()}
        if len(self.classes) == 2:
            positive, called = outcome.actual == 1, outcome.predicted == 1
            if 0 < positive.sum() < len(positive):
                found["auc"] = auc(positive, outcome.detail)
            found["precision"] = (positive & called).sum() / max(called.sum(), 1)
            found["recall"] = (positive & called).sum() / max(positive.sum(), 1)
        return found

    def decide(self, probabilities: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.classes, tf.argmax(probabilities, axis=1))

    def continuing(self, earlier: Target) -> Target:
        counts, known = dict(zip(self._codes, self.class_counts, strict=True)), _compared(earlier.classes)
        classes = [
            *earlier.classes,
            *(self.classes[code] for name, code in self._codes.items() if name not in known),
        ]
        return Classification(
            name=self.name, classes=classes, class_counts=[counts.get(name, 0) for name in _compared(classes)]
        )

    def least_constant_error(self, outcome: Outcome, weights: np.ndarray) -> float:
        shares = np.bincount(outcome.actual + 1, weights)[1:] / weights.sum()
        return float(1 - np.square(shares).sum())

    def count_classes(self, outcome: Outcome) -> ClassCounts:
        actual, predicted = outcome.actual, outcome.predicted
        codes = (actual[actual >= 0], predicted, predicted[actual == predicted])
        return ClassCounts(*(np.bincount(each, minlength=len(self.classes)) for each in codes))

    def moved_from(self, earlier: Target) -> str | None:
        if not isinstance(earlier, Classification) or earlier.classes != self.classes:
            return None
        was, now = (np.divide(each.class_counts, sum(each.class_counts)) for each in (earlier, self))
        if np.abs(now - was).sum() / 2 < 0.2:
            return None
        code = np.abs(now - was).argmax()
        return f"the share of {self.classes[code]!r} was {was[code]:.0%} and is {now[code]:.0%}"

    def summarize(self, values: np.ndarray, places: np.ndarray) -> Summary:
        summary, counts = Summary(self.name, "target", self.kind), np.array(self.class_counts)
        commonest = np.argsort(-counts, kind="stable")[:_MOST_SHOWN]
        summary.shares = [(self.classes[code], counts[code] / counts.sum()) for code in commonest]
        summary.facts = {"classes": f"{len(counts):,}", "rows in the rarest": f"{counts.min():,}"}
        if len(counts) == 2 and not self.shape:
            summary.series = f"{self.name} = {self.classes[1]}", values[places]
        return summary


@dataclass(frozen=True)
class _Head:
    target: Classification
    shape: tuple[int, ...]
    one_hot: bool
    logits: bool

    @property
    def single(self) -> bool:
        """Whether one unit stands for the second of two classes."""
        return math.prod(self.shape) == 1

    def labels(self, values: tf.Tensor) -> tf.Tensor:
        if self.single:
            return tf.reshape(tf.cast(values, tf.float32), [-1, *self.shape])
        return tf.one_hot(values, len(self.target.classes)) if self.one_hot else values

    def answers(self, output: tf.Tensor) -> dict[str, tf.Tensor]:
        probabilities = to_probabilities(tf.reshape(output, [-1, math.prod(self.shape)]), logits=self.logits)
        return {"prediction": self.target.decide(probabilities), "probabilities": probabilities}


def to_probabilities(output: tf.Tensor, *, logits: bool) -> tf.Tensor:
    """Of each class, along the last axis. A single unit there stands for the second of two classes."""
    if output.shape[-1] == 1:
        return (tf.sigmoid(output) if logits else tf.clip_by_value(output, 0, 1)) * [-1.0, 1.0] + [1.0, 0.0]
    if logits:
        return tf.nn.softmax(output)
    positive = tf.maximum(output, 1e-30)
    return positive / tf.reduce_sum(positive, axis=-1, keepdims=True)


def gives_logits(name: str, output: ModelOutput, *, exclusive: bool) -> bool:
    """Whether an output is logits. Refuses one that its loss misreads. `exclusive` classes sum to 1."""
    values, loss = output.values, output.loss
    bounded = bool(values.min() >= 0 and values.max() <= 1)
    if (
        output.from_logits
        and not output.linear
        and bounded
        and (not exclusive or np.allclose(values.sum(-1), 1))
    ):
        raise InputError(
            f"The output for {name!r} is a probability, but its loss has from_logits=True. "
            "Remove the last activation, or from_logits."
        )
    if loss and "crossentropy" in loss and not output.from_logits and not bounded:
        raise InputError(
            f"The output for {name!r} is not a probability, but {loss} expects one. "
            "End the model with softmax or sigmoid, or give the loss from_logits=True."
        )
    return output.from_logits or ("hinge" in loss if loss else not bounded)


def auc(positive: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a positive row outranks a negative one, with ties as half."""
    _, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[places]
    hits = int(positive.sum())
    return float((ranks[positive].sum() - hits * (hits + 1) / 2) / (hits * (len(scores) - hits)))


def _compared(values: list[str]) -> list[str]:
    return normalize_category(pa.array(values, pa.string())).to_pylist()


def ordered_classes(name: str, written: Counter[str], order: list[str]) -> dict[str, str]:
    """Each class as it is compared -> its commonest spelling, in the classes' order."""
    spellings = pa.array(sorted(written, key=lambda value: (written[value], value)), pa.string())
    names = dict(
        zip(normalize_category(spellings).to_pylist(), normalize_label(spellings).to_pylist(), strict=True)
    )
    if not order:
        numeric = matches(pa.array(list(names)), r"-?\d+(\.\d+)?").all()
        return {value: names[value] for value in sorted(names, key=lambda v: (float(v) if numeric else 0, v))}
    wanted = _compared(order)
    if sorted(wanted) != sorted(names):
        raise InputError(
            f"data.classes lists {listing(order)}, but the target {name!r} has "
            f"{listing(sorted(names.values()))}. List each of its classes once."
        )
    return {value: names[value] for value in wanted}
