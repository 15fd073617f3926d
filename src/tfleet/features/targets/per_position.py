"""A target with a class for each pixel, token or time step.

A prepared value is int32, in the shape of the positions. A negative one is not scored: either the data
marks the position so, or it is padding, whose class is kept below `PADDING` for the loss.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfleet.cells.table import Batch
from tfleet.errors import InputError
from tfleet.features.lazy import tf
from tfleet.features.specs import Output
from tfleet.features.targets.classification import MAX_CLASSES, gives_logits, to_probabilities
from tfleet.features.targets.counted import Counted
from tfleet.features.targets.target import Head, ModelOutput, Outcome, TargetValues, only_one_value

PADDING = -(1 << 20)
MAX_CLASSES_A_POSITION = 5 * MAX_CLASSES  # a vocabulary of tokens


def mark_padding(classes: np.ndarray, padded: np.ndarray) -> np.ndarray:
    return np.where(padded & (classes >= 0), PADDING - classes, classes)


class PerPosition(Counted):
    kind: str = "per-position"

    column_kind = "category"
    metric_names = ("accuracy", "iou", "brier")

    @classmethod
    def fit(cls, values: TargetValues, names: list[str]) -> PerPosition:
        """The classes are the whole numbers from 0, under their `names` if there are any."""
        count = 1 + max(
            int(np.where(block <= PADDING, PADDING - block, block).max()) for block in values.every()
        )
        if count > (len(names) or MAX_CLASSES_A_POSITION):
            raise InputError(
                f"The target {values.name!r} has the class {count - 1:,}. Expected classes from 0 to "
                f"{(len(names) or MAX_CLASSES_A_POSITION) - 1:,}; or set data.task to regression."
            )
        names = names or [str(code) for code in range(count)]
        counts = np.sum(
            [np.bincount(block[block >= 0], minlength=len(names)) for block in values.train()], axis=0
        )
        if np.count_nonzero(counts) < 2:
            raise only_one_value(values.name, names[counts.argmax()])
        return cls(
            name=values.name,
            shape=values.shape,
            classes=names,
            class_counts=counts.tolist(),
            total=counts.sum(),
        )

    def prepare(self, cells: pa.Array) -> np.ndarray:
        raise InputError(f"The target {self.name!r} has a class for each position, which a cell cannot hold.")

    def truth(self, batch: Batch, column: int) -> np.ndarray:
        return self.prepare(batch.column(column))

    def output(self) -> Output:
        if len(self.classes) == 2:
            return Output("binary", (*self.shape, 1), tuple(self.classes))
        return Output("multiclass", (*self.shape, len(self.classes)), tuple(self.classes))

    def head(self, output: ModelOutput) -> Head:
        count = len(self.classes)
        single = count == 2 and output.shape in (self.shape, (*self.shape, 1))
        # A model may have more units than the data has classes, as one for a whole vocabulary does.
        if not single and (output.shape[:-1] != self.shape or output.shape[-1] < count):
            raise InputError(
                f"The model gives {output.shape} for each row, but {self.name!r} has one of {count} "
                f"classes at each of {self.shape} positions. Expected {(*self.shape, count)}; "
                "or set data.task: regression."
            )
        return _Head(
            self,
            output.shape,
            single,
            output.takes_one_hot,
            gives_logits(self.name, output, exclusive=not single),
        )

    def decide(self, probabilities: tf.Tensor) -> tf.Tensor:
        """Places in `classes`: a name for each pixel would make a reply many times larger."""
        return tf.argmax(probabilities, axis=-1, output_type=tf.int32)

    def outcome(
        self, actual: np.ndarray, answers: Mapping[str, np.ndarray], class_weights: np.ndarray | None = None
    ) -> Outcome:
        rows, count = len(actual), len(self.classes)
        actual, predicted = actual.reshape(rows, -1).astype(np.int64), answers["prediction"].reshape(rows, -1)
        probabilities = answers["probabilities"].reshape(*actual.shape, count)
        scored, known = actual >= 0, (actual >= 0) & (actual < count)
        codes = np.where(known, actual, 0)

        def brier(squares: np.ndarray, right: np.ndarray) -> np.ndarray:
            return ((squares - 2 * right * known + 1) * scored).sum(axis=1) / np.maximum(
                scored.sum(axis=1), 1
            )

        def by_class(classes: np.ndarray, where: np.ndarray) -> np.ndarray:
            cells = (np.arange(rows)[:, None] * count + classes)[where]
            return (
                np.bincount(cells, minlength=rows * count)
                .reshape(rows, count)
                .astype(np.min_scalar_type(actual.shape[1]))
            )

        right = np.take_along_axis(probabilities, codes[..., None], axis=2)[..., 0]
        return Outcome(
            brier(np.einsum("rpc,rpc->rp", probabilities, probabilities).astype(np.float64), right),
            brier(np.square(self.shares).sum(), self.shares[codes]),
            by_class(codes, known),
            by_class(predicted, scored),
            by_class(codes, known & (codes == predicted)),
        )

    def metrics(self, outcome: Outcome) -> dict[str, float]:
        """`iou` is the intersection over the union, as a mean over the classes that occur."""
        actual, predicted, found = self.count_classes(outcome)
        union = actual + predicted - found
        iou = (found[union > 0] / union[union > 0]).sum() / max(np.count_nonzero(union), 1)
        return {"accuracy": found.sum() / max(predicted.sum(), 1), "iou": iou, "brier": outcome.error.mean()}


@dataclass(frozen=True)
class _Head:
    target: PerPosition
    shape: tuple[int, ...]
    single: bool  # whether one unit stands for the second of two classes
    one_hot: bool
    logits: bool

    def labels(self, values: tf.Tensor) -> tf.Tensor:
        codes = tf.where(values <= PADDING, PADDING - values, values)
        if self.single:
            return tf.reshape(tf.cast(codes, tf.float32), [-1, *self.shape])
        return tf.one_hot(codes, self.shape[-1]) if self.one_hot else codes

    def answers(self, output: tf.Tensor) -> dict[str, tf.Tensor]:
        units = (
            tf.reshape(output, [-1, *self.target.shape, 1])
            if self.single
            else output[..., : len(self.target.classes)]
        )
        probabilities = to_probabilities(units, logits=self.logits)
        return {"prediction": self.target.decide(probabilities), "probabilities": probabilities}
