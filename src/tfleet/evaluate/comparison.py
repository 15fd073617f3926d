"""The gate's statistics: one target's errors on some rows, beside a constant's or another version's.

They rest on mean squared errors, which are steadier than accuracy.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfleet.features.schema import Schema
from tfleet.features.targets.target import ClassCounts, Outcome, Target

STANDARD_ERRORS = 2
# A model that knows nothing reaches this on about 1% of test sets at the very most.
_EVIDENCE = 2.33
# The allowance for noise, as shares of the other version's error. Two seeds differ by the lower one even on
# endless rows. The cap is there because a few ruined rows make their own standard error large.
_LEAST_NOISE, _MOST_NOISE = 0.05, 0.25
_MOST_NOISE_OF_CONSTANT = 0.04
# The share of the live version's skill that may go on its own rows, as the world drifts away from them.
_LEAST_DRIFT, _MOST_DRIFT = 0.04, 0.15
_FOUND_RECALL = 0.2  # from here on, a version finds a class


@dataclass(frozen=True)
class Errors:
    """A version's errors on one target. With `class_weights`, rows count as they did in training."""

    schema: Schema
    index: int
    outcome: Outcome
    class_weights: np.ndarray | None = None

    @property
    def target(self) -> Target | None:
        """None for an autoencoder."""
        return self.schema.targets[self.index] if self.schema.targets else None

    @property
    def rows(self) -> int:
        return len(self.outcome.error)

    @cached_property
    def _weights(self) -> np.ndarray:
        weights = (
            np.ones(self.rows) if self.class_weights is None else self.class_weights[self.outcome.actual]
        )
        return weights / weights.mean() if weights.any() else np.ones(self.rows)

    @cached_property
    def by_row(self) -> np.ndarray:
        return self.outcome.error * self._weights

    @cached_property
    def mean(self) -> float:
        return float(self.by_row.mean())

    @cached_property
    def constant(self) -> float:
        """The best constant's error on these rows. The training mean is no bar if wild values moved it."""
        least = self.target.least_constant_error(self.outcome, self._weights) if self.target else 0
        return least if least > 1e-9 * self._trained_constant else self._trained_constant  # rows all alike

    @property
    def _trained_constant(self) -> float:
        return float(np.mean(self.outcome.constant_error * self._weights))

    @cached_property
    def classes(self) -> ClassCounts:
        return self.target.count_classes(self.outcome) if self.target else ClassCounts(*np.zeros((3, 0), int))

    @property
    def metric(self) -> str:
        return self.schema.output_name(self.index, self.target.error_metric if self.target else "mse")

    def score(self, error: float) -> float:
        """A mean squared error in the unit of `metric`."""
        return math.sqrt(error) if self._is_root else error

    def error_of(self, score: float) -> float:
        return score**2 if self._is_root else score

    @property
    def _is_root(self) -> bool:
        return self.target is not None and self.target.error_metric == "rmse"

    def beats_constant(self) -> bool:
        """By the likelihood ratio, which a few rows can satisfy, or else row by row."""
        if not self.mean < self.constant:
            return False
        ratio = (self.rows - 1) * math.log(self.constant / max(self.mean, 1e-300))
        gain = self.outcome.constant_error * self._weights - self.by_row
        return ratio > _EVIDENCE**2 or self.constant - self.mean > _EVIDENCE * standard_error(gain, few=30)

    def tells_classes_apart(self) -> bool:
        """An overconfident classifier, or one trained on other class shares, loses on probabilities alone."""
        actual, predicted, found = self.classes
        total = actual.sum()
        if not total or total != predicted.sum():
            return False
        if not (self.mean < self._trained_constant or found.sum() > actual.max()):
            return False
        a, p = actual / total, predicted / total
        chance = a @ p  # and the variance of Cohen's kappa when answers and truth are unrelated
        variance = max(chance + chance**2 - (a * p) @ (a + p), 0) / total
        return bool((found.sum() - 0.5) / total - chance > _EVIDENCE * math.sqrt(variance))


@dataclass(frozen=True)
class Comparison:
    """Two versions on the same rows."""

    new: Errors
    old: Errors

    @property
    def rise(self) -> float:
        return self.new.mean - self.old.mean

    @cached_property
    def noise(self) -> float:
        return STANDARD_ERRORS * standard_error(self.new.by_row - self.old.by_row)

    @property
    def constant(self) -> float:
        return self.new.constant

    def noise_allowance(self) -> float:
        cap = min(_MOST_NOISE * self.old.mean, _MOST_NOISE_OF_CONSTANT * self.constant)
        if len(self.old.classes.actual) and not (self.old.target and self.old.target.shape):
            cap = max(cap, min(1 / self.old.rows, 0.1 * self.constant))  # half of one wrong answer
        return min(max(self.noise, _LEAST_NOISE * self.old.mean), cap)

    def drift_allowance(self) -> float:
        skill = self.constant - self.old.mean
        return max(min(max(self.noise, _LEAST_DRIFT * skill), _MOST_DRIFT * skill), self.noise_allowance())

    def tolerated(self, tolerance: float) -> float:
        """The rise in error that makes the metric larger by this share."""
        return self.old.mean * (self.old.error_of(1 + tolerance) - 1)

    def lost_class(self) -> str | None:
        """A class that the old version finds, and the new one less than half as often or never."""
        before, after = self.old.classes, self.new.classes
        if not self.old.target or not len(before.actual):
            return None
        # Of many classes, some fall by chance, so the bar rises with their number.
        bar = (0.8 + math.sqrt(2 * math.log(max(len(before.actual), 2)))) * np.sqrt(
            before.found + after.found
        )
        halved = (2 * after.found < before.found) & (before.found - after.found >= bar)
        gone = (after.predicted == 0) & (before.found >= 2) & (2 * before.found >= before.actual)
        lost = (halved | gone) & (before.found >= _FOUND_RECALL * before.actual)
        if not lost.any():
            return None
        code = int(np.argmax(lost * before.found))
        was, now = (counts.found[code] / before.actual[code] for counts in (before, after))
        return (
            f"the class {self.old.target.classes[code]!r} is lost: its recall is {now:.2f} against {was:.2f}"
        )


def standard_error(values: np.ndarray, few: int = 2) -> float:
    """Of the mean. Infinite for too `few` values to tell."""
    return float(values.std(ddof=1) / math.sqrt(len(values))) if len(values) >= few else math.inf
