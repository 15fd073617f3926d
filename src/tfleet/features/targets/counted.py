"""What targets with many labels in a row share: each row's outcome is a count for each class."""

from __future__ import annotations

import numpy as np

from tfleet.cells.text import listing
from tfleet.features.statistics import Summary
from tfleet.features.targets.target import ClassCounts, Outcome, Target

_MOST_SHOWN = 10


class Counted(Target):
    """In an `Outcome`, `actual`, `predicted` and `detail` are rows x classes: as `ClassCounts`, by row."""

    class_counts: list[int] = []  # in the training rows
    total: int = 1  # the rows, or positions, that those are out of

    error_metric = "brier"

    @property
    def shares(self) -> np.ndarray:
        return np.divide(self.class_counts, self.total)

    @property
    def label(self) -> str:
        return f"{self.kind}, {len(self.classes):,} classes: {listing(self.classes, _MOST_SHOWN)}"

    def count_classes(self, outcome: Outcome) -> ClassCounts:
        return ClassCounts(
            *(
                each.sum(axis=0, dtype=np.int64)
                for each in (outcome.actual, outcome.predicted, outcome.detail)
            )
        )

    def summarize(self, values: np.ndarray, places: np.ndarray) -> Summary:
        summary = Summary(self.name, "target", self.kind)
        commonest = np.argsort(-self.shares, kind="stable")[:_MOST_SHOWN]
        summary.shares = [(self.classes[code], self.shares[code]) for code in commonest]
        summary.facts = {
            "classes": f"{len(self.classes):,}",
            "times the rarest occurs": f"{min(self.class_counts):,}",
        }
        return summary
