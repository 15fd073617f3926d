"""A target that is a number, or an array of numbers. A prepared value is float32, in the target's unit."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfleet.cells.table import Batch
from tfleet.errors import InputError
from tfleet.features.lazy import tf
from tfleet.features.specs import Output
from tfleet.features.statistics import Moments, Summary
from tfleet.features.targets.target import (
    Head,
    ModelOutput,
    Outcome,
    Target,
    TargetValues,
    mean_by_row,
    only_one_value,
)

# Losses whose best prediction is the same in any unit, so that standardising the target is harmless.
_UNIT_FREE = {"mean_squared_error", "mean_absolute_error", "huber", "log_cosh"}


class Regression(Target):
    kind: str = "regression"
    mean: float = 0
    scale: float = 1

    error_metric = "rmse"
    column_kind = "number"
    metric_names = ("r2", "rmse", "mae")

    @classmethod
    def fit(cls, values: TargetValues) -> Regression:
        moments = Moments()
        for block in values.train():
            moments.add(block)
        if not moments.varies:
            raise only_one_value(values.name, f"{moments.mean:g}")
        return cls(name=values.name, shape=values.shape, mean=moments.mean, scale=moments.scale)

    @property
    def label(self) -> str:
        return self.kind + (f", shape {self.shape}" if self.shape else "")

    def prepare(self, cells: pa.Array) -> np.ndarray:
        return np.asarray(cells, np.float32)

    def truth(self, batch: Batch, column: int) -> np.ndarray:
        return batch.numbers(column).astype(np.float32)

    def output(self) -> Output:
        return Output("regression", self.shape or (1,))

    def head(self, output: ModelOutput) -> Head:
        if math.prod(output.shape) != math.prod(self.shape):
            raise InputError(
                f"The model gives {output.shape} for each row, but {self.name!r} is a number of shape "
                f"{self.shape or (1,)}. End it with `task.units` units, or set data.task: classification."
            )
        automatic = output.linear and output.loss in _UNIT_FREE
        return _Head(self, output.shape, automatic if output.scale_target == "auto" else output.scale_target)

    def outcome(
        self, actual: np.ndarray, answers: Mapping[str, np.ndarray], class_weights: np.ndarray | None = None
    ) -> Outcome:
        predicted = answers["prediction"].astype(np.float64).reshape(actual.shape)
        errors = (np.square(predicted - actual), np.square(self.mean - actual.astype(np.float64)))
        return Outcome(*map(mean_by_row, (*errors, actual, predicted, np.abs(predicted - actual))))

    def metrics(self, outcome: Outcome) -> dict[str, float]:
        # The scored rows' own variance, from their squared distance to the training mean.
        variance = outcome.constant_error.mean() - (outcome.actual.mean() - self.mean) ** 2
        found = {"r2": 1 - outcome.error.mean() / variance} if variance > 0 else {}
        return found | {"rmse": np.sqrt(outcome.error.mean()), "mae": outcome.detail.mean()}

    def continuing(self, earlier: Target) -> Target:
        return earlier if isinstance(earlier, Regression) and earlier.shape == self.shape else self

    def least_constant_error(self, outcome: Outcome, weights: np.ndarray) -> float:
        offset = np.average(outcome.actual, weights=weights) - self.mean
        return max(super().least_constant_error(outcome, weights) - float(offset) ** 2, 0)

    def moved_from(self, earlier: Target) -> str | None:
        if not isinstance(earlier, Regression):
            return None
        if abs(self.mean - earlier.mean) > earlier.scale / 3:
            return f"the mean of {self.name!r} was {earlier.mean:.4g} and is {self.mean:.4g}"
        if not 2 / 3 < self.scale / earlier.scale < 3 / 2:
            return f"the standard deviation of {self.name!r} was {earlier.scale:.4g} and is {self.scale:.4g}"
        return None

    def summarize(self, values: np.ndarray, places: np.ndarray) -> Summary:
        summary = Summary(self.name, "target", self.kind)
        return summary.of_array(values) if self.shape else summary.of_numbers(values[places])


@dataclass(frozen=True)
class _Head:
    target: Regression
    shape: tuple[int, ...]  # of one row of the model's output
    scaled: bool

    def labels(self, values: tf.Tensor) -> tf.Tensor:
        values = tf.reshape(values, [-1, *self.shape])
        return (values - self.target.mean) / self.target.scale if self.scaled else values

    def answers(self, output: tf.Tensor) -> dict[str, tf.Tensor]:
        values = tf.reshape(output, [-1, *self.target.shape])
        return {"prediction": values * self.target.scale + self.target.mean if self.scaled else values}
