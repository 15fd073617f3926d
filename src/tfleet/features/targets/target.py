"""The interface that every kind of target implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from tfleet.cells.table import Batch
from tfleet.errors import InputError
from tfleet.features.lazy import tf
from tfleet.features.specs import Output
from tfleet.features.statistics import Summary


class TargetValues(NamedTuple):
    """A target's parsed values, in blocks: Arrow arrays for one value a row, and NumPy arrays for several."""

    name: str
    rows: int
    shape: tuple[int, ...]
    every: Callable[[], Iterator[Any]]
    train: Callable[[], Iterator[Any]]


class ModelOutput(NamedTuple):
    """What is known of the model's output for a target, and what the job asks for it."""

    values: np.ndarray  # on some training rows
    loss: str | None  # the name of one of Keras's own losses, and None for any other
    from_logits: bool
    linear: bool  # whether the last layer has no activation
    scale_target: bool | Literal["auto"]
    one_hot: bool | Literal["auto"]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def takes_one_hot(self) -> bool:
        return self.loss is not None and "sparse" not in self.loss if self.one_hot == "auto" else self.one_hot


class Head(Protocol):
    """Joins a target to one output of a model."""

    def labels(self, values: tf.Tensor) -> tf.Tensor:
        """Prepared values as the loss takes them."""

    def answers(self, output: tf.Tensor) -> dict[str, tf.Tensor]:
        """The export's outputs."""


@dataclass
class Outcome:
    """How a model did on one target, with an entry for each row."""

    error: np.ndarray  # squared: of the number, of the probabilities (Brier), or of the reconstruction
    constant_error: np.ndarray  # the same for the training rows' mean or class shares
    actual: np.ndarray  # for classes, their places in the schema, and -1 for one that it lacks
    predicted: np.ndarray
    detail: np.ndarray  # the absolute error of a number, or the probability of the last class


class ClassCounts(NamedTuple):
    """For each class, in the order of `classes`."""

    actual: np.ndarray  # how often it is the truth
    predicted: np.ndarray  # how often it is the answer
    found: np.ndarray  # how often it is both


class Target(BaseModel, ABC):
    """What is predicted, with what was learnt about it from the training rows.

    Example:
        price = Regression(name="price", mean=100, scale=20)
        outcome = price.outcome(np.array([90, 110]), {"prediction": np.array([95, 110])})
        price.metrics(outcome)["mae"]  # 2.5
    """

    name: str
    kind: str
    shape: tuple[int, ...] = ()  # of one row's prepared value
    classes: list[str] = []  # as the file spells them

    error_metric: ClassVar[str]  # the metric that is the mean of `Outcome.error`, or its root for rmse
    column_kind: ClassVar[str]  # what asks for this kind of target in `data.columns`
    metric_names: ClassVar[tuple[str, ...]]  # the keys that `metrics` can give

    @property
    @abstractmethod
    def label(self) -> str:
        """The task, in the summary that `train` prints."""

    @abstractmethod
    def prepare(self, cells: pa.Array) -> np.ndarray:
        """Turns the parsed cells of a column into prepared values."""

    @abstractmethod
    def truth(self, batch: Batch, column: int) -> np.ndarray:
        """Prepared values of cells from any data, which may hold a value that this target never had."""

    @abstractmethod
    def output(self) -> Output:
        """What the model must give."""

    @abstractmethod
    def head(self, output: ModelOutput) -> Head:
        """Decides how the model's output is trained and read, or refuses one that does not fit."""

    @abstractmethod
    def outcome(
        self, actual: np.ndarray, answers: Mapping[str, np.ndarray], class_weights: np.ndarray | None = None
    ) -> Outcome:
        """Compares prepared values with the head's answers."""

    @abstractmethod
    def metrics(self, outcome: Outcome) -> dict[str, float]:
        """Written with NumPy because importing scikit-learn is slow. Tests compare the two."""

    @abstractmethod
    def summarize(self, values: np.ndarray, places: np.ndarray) -> Summary:
        """Statistics of the training rows' prepared values. `places` are the rows that the report samples."""

    @property
    def in_cells(self) -> bool:
        """Whether its source has one cell for each row, and not an array."""
        return not self.shape

    def decide(self, probabilities: tf.Tensor) -> tf.Tensor:
        """The `prediction` that follows from `probabilities`, for a target that has them."""
        raise NotImplementedError

    def continuing(self, earlier: Target) -> Target:
        """This target with the scale and classes that the weights of an `earlier` version expect."""
        return self

    def least_constant_error(self, outcome: Outcome, weights: np.ndarray) -> float:
        """The weighted mean error of the constant that suits these very rows best."""
        return float(np.average(outcome.constant_error, weights=weights))

    def count_classes(self, outcome: Outcome) -> ClassCounts:
        return ClassCounts(*np.zeros((3, 0), int))

    def moved_from(self, earlier: Target) -> str | None:
        """How the training values differ from those of the `earlier` target, if they do by much."""
        return None

    def interface_change(self, earlier: Target) -> str | None:
        """Why clients of the `earlier` target would misread this one's outputs."""
        if earlier.name.casefold() != self.name.casefold():
            return f"the target was {earlier.name!r} and is {self.name!r}"
        if earlier.classes != self.classes:
            return f"the classes were {earlier.classes[:10]} and are {self.classes[:10]}"
        return None


def mean_by_row(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1).mean(axis=1, dtype=np.float64)


def only_one_value(name: str, value: str) -> InputError:
    return InputError(
        f"The target {name!r} has only one value, {value[:60]}, in the training rows, so there is nothing to "
        "learn. Expected at least two: choose another target, or add rows."
    )
