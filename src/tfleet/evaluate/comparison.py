"""The gate's statistics: one target's errors on some rows, beside a constant's or another version's.

They rest on mean squared errors, which are steadier than accuracy.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tfleet.evaluate.metrics import joined
from tfleet.features.schema import Schema
from tfleet.features.targets.target import ClassCounts, Outcome, Target

STANDARD_ERRORS = 2
# A model that knows nothing reaches this on about 1% of test sets at the very most.
_EVIDENCE = 2.33
# Two seeds differ however many rows there are, so the allowance for noise is at least the smaller of these
# shares of the other version's error and of a constant's.
_SEED_NOISE, _SEED_NOISE_OF_CONSTANT = 0.15, 0.02
# A few ruined rows make their own standard error large, so it is capped by what sound versions show: a share
# of the other version's error that falls with the root of the rows.
_MOST_NOISE, _NOISE_OF_ONE_ROW = 0.3, 1.3
_MOST_DRIFT = 0.03  # of a constant's error: what may be lost on old rows, as the world moves away from them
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

    def joined(self, other: "Errors") -> "Errors":
        [outcome] = joined([[self.outcome], [other.outcome]])
        return replace(self, outcome=outcome)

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
        old, rows = self.old.mean, self.old.rows
        least = min(_SEED_NOISE * old, _SEED_NOISE_OF_CONSTANT * self.constant)
        most = min(_MOST_NOISE, _NOISE_OF_ONE_ROW / math.sqrt(rows)) * old
        if self.old.target and self.old.target.classes and not self.old.target.shape:
            most = max(most, min(1 / rows, 0.1 * self.constant))  # half of one wrong answer
        return max(least, min(self.noise, most))

    def widest_allowance(self) -> float:
        return _MOST_NOISE * self.old.mean

    def drift_allowance(self, gain: float = math.inf) -> float:
        """On old rows, for a version that has a `gain` on new ones."""
        noise = self.noise_allowance()
        return max(noise, min(noise + 2 * gain, _MOST_DRIFT * self.constant))

    def joined(self, other: "Comparison") -> "Comparison":
        return Comparison(self.new.joined(other.new), self.old.joined(other.old))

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
