"""Statistics of a feature's values: exact ones for fitting, and those of a sample for the report."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from tfleet import formatting
from tfleet.cells.text import distinct

SAMPLE_ROWS = 5000
_SAMPLE_VALUES = 1 << 18  # of each array
_BINS = 24


class Moments:
    """Mean and deviation, a block at a time, without the cancellation of summed squares."""

    def __init__(self, as_numbers: Callable[[Any], np.ndarray] = np.asarray) -> None:
        self._as_numbers = as_numbers
        self.count, self.missing, self.mean, self._squares = 0, 0, 0.0, 0.0
        self.low, self.high = np.inf, -np.inf

    def add(self, cells: np.ndarray | pa.Array) -> None:
        values = self._as_numbers(cells)
        known = values[~np.isnan(values)].astype(np.float64, copy=False)
        self.missing += values.size - known.size
        if known.size:
            mean, total = known.mean(), self.count + known.size
            self._squares += (
                np.square(known - mean).sum() + (mean - self.mean) ** 2 * self.count * known.size / total
            )
            self.mean, self.count = float(self.mean + (mean - self.mean) * known.size / total), total
            self.low, self.high = min(self.low, known.min()), max(self.high, known.max())

    @property
    def varies(self) -> bool:
        return bool(self.low < self.high)

    @property
    def distinct(self) -> int:
        """0, 1, or 2 for several."""
        return (self.count > 0) + self.varies

    @property
    def fields(self) -> dict[str, Any]:
        return {"mean": self.mean, "scale": self.scale, "has_missing": self.missing > 0}

    @property
    def scale(self) -> float:
        deviation = float(np.sqrt(self._squares / self.count)) if self.varies else 1.0
        return deviation if deviation > np.finfo(np.float32).tiny else 1.0


def count_values(cells: pa.Array, counts: Counter[str]) -> None:
    values, places = distinct(cells)
    for value, count in zip(values.to_pylist(), np.bincount(places).tolist(), strict=True):
        counts[value] += count


def spread(count: int, most: int) -> np.ndarray:
    """Up to `most` places, in order. Random, because even steps would meet any cycle in the rows."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def histogram(values: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """A histogram's counts and edges. Whole numbers get whole bins, or they would look like a comb."""
    low, high = float(values.min()), float(values.max())
    if high - low <= abs(high) * 1e-9:
        half = abs(high) * 0.01 or 0.5
        return np.array([len(values)]), np.array([low - half, high + half])
    if abs(high) + abs(low) < 1e9 and (values == values.round()).all():
        width = math.ceil((high - low + 1) / bins)
        return np.histogram(values, np.arange(low - 0.5, high + width, width))
    return np.histogram(values, bins)


@dataclass
class Summary:
    """One row of the report's table of features. Numbers and dates have `bars`, and categories `shares`."""

    name: str
    kind: str
    treatment: str
    missing: float | None = 0  # None: there are missing values, but none in the sample
    facts: dict[str, str] = field(default_factory=dict)
    bars: list[float] = field(default_factory=list)  # from 0 to 1
    ends: tuple[str, str] = ("", "")
    shares: list[tuple[str, float]] = field(default_factory=list)
    series: tuple[str, np.ndarray] | None = None  # a label and a number for each row, to correlate

    def of_numbers(self, values: np.ndarray) -> "Summary":
        known = values[np.isfinite(values)].astype(np.float64)
        self.missing = 1 - len(known) / len(values)
        if len(known):
            heights, _ = histogram(known, _BINS)
            facts = {"median": np.median(known), "mean": known.mean(), "sd": known.std()}
            self.facts = {name: formatting.number(value) for name, value in facts.items()}
            self.ends = formatting.number(known.min()), formatting.number(known.max())
            self.bars, self.series = (heights / heights.max()).tolist(), (self.name, values)
        return self

    def of_array(self, values: np.ndarray) -> "Summary":
        """Reads a bounded sample of `values`, which may be on disk."""
        rows = values[spread(len(values), min(SAMPLE_ROWS, max(_SAMPLE_VALUES // values[0].size, 4)))].ravel()
        self.of_numbers(rows[spread(len(rows), _SAMPLE_VALUES)])
        self.facts, self.series = {"shape": formatting.shape(values.shape[1:])} | self.facts, None
        return self
