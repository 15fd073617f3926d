"""The geometry of charts. templates/parts.html draws it as SVG, so that one escaper sees all text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tfleet.features import statistics
from tfleet.formatting import number

WIDTH, HEIGHT = 460, 280
LEFT, RIGHT, TOP, BOTTOM = 66, WIDTH - 18, 10, HEIGHT - 42
_MOST_POINTS = 400  # on a line
_LOG_RATIO = 100


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: int
    end: int
    label: str = ""
    log: bool = False  # `low` and `high` are then powers of ten
    whole: bool = False

    @classmethod
    def over(cls, values: np.ndarray, start: int, end: int, label: str = "", **kind: bool) -> "Axis":
        values = np.log10(values) if kind.get("log") else values
        low, high = float(values.min()), float(values.max())
        margin = max((high - low) * 0.03, abs(high) * 1e-6) if high > low else abs(high) * 0.1 or 1
        return cls(low - margin, high + margin, start, end, label, **kind)

    def place(self, values: Any) -> np.ndarray:
        values = np.log10(values) if self.log else np.asarray(values, np.float64)
        return (self.start + (values - self.low) / (self.high - self.low) * (self.end - self.start)).round(1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Places and labels, at round numbers."""
        rough = max((self.high - self.low) / 7, self.log or self.whole)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        values = 10**values if self.log else values
        digits = next((d for d in range(4, 12) if len({number(v, d) for v in values}) == len(values)), 12)
        return [(at, number(value, digits)) for at, value in zip(self.place(values), values, strict=True)]


class Line(NamedTuple):
    label: str
    style: int
    points: str


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    lines: list[Line] = field(default_factory=list)
    dots: list[list[float]] = field(default_factory=list)
    bars: list[list[float]] = field(default_factory=list)  # left, top, width, height
    guide: str = ""  # a dashed line to compare with


def _points(x: np.ndarray, y: np.ndarray) -> str:
    if len(x) == 1:  # a line of no length is drawn as a dot
        x, y = x.repeat(2), y.repeat(2)
    return " ".join(f"{a},{b}" for a, b in zip(x.tolist(), y.tolist(), strict=True))


def _thinned(values: np.ndarray) -> np.ndarray:
    """The places of enough values to draw them all: both ends, and the extremes of each stretch."""
    if len(values) <= _MOST_POINTS:
        return np.arange(len(values))
    stretches = np.array_split(np.arange(len(values)), _MOST_POINTS // 2)
    extremes = [part[pick(values[part])] for part in stretches for pick in (np.argmin, np.argmax)]
    return np.unique([0, *extremes, len(values) - 1])


def curves(title: str, series: Sequence[tuple[str, dict[int, float]]]) -> Chart | None:
    """A line for each labelled series of values by epoch, styled by its place. None if all are empty."""
    arrays = [np.array(sorted(values.items()), np.float64).reshape(-1, 2) for _, values in series]
    arrays = [pairs[np.isfinite(pairs[:, 1])] for pairs in arrays]
    epochs, values = np.concatenate(arrays).T
    if not len(values):
        return None
    log = bool(values.min() > 0 and values.max() > _LOG_RATIO * values.min())
    x, y = Axis.over(epochs, LEFT, RIGHT, "epoch", whole=True), Axis.over(values, BOTTOM, TOP, log=log)
    lines = []
    for style, ((label, _), pairs) in enumerate(zip(series, arrays, strict=True)):
        if len(kept := pairs[_thinned(pairs[:, 1])]):
            lines.append(Line(label, style, _points(x.place(kept[:, 0]), y.place(kept[:, 1]))))
    return Chart(title + " (log scale)" * log, x, y, lines)


def scatter(title: str, actual: np.ndarray, predicted: np.ndarray) -> Chart:
    both = np.concatenate([actual, predicted])
    x, y = Axis.over(both, LEFT, RIGHT, "actual"), Axis.over(both, BOTTOM, TOP, "predicted")
    dots = np.stack([x.place(actual), y.place(predicted)], axis=1).tolist()
    return Chart(title, x, y, dots=dots, guide=f"{LEFT},{BOTTOM} {RIGHT},{TOP}")


def histogram(title: str, values: np.ndarray, label: str) -> Chart:
    heights, edges = statistics.histogram(values, 30)
    x = Axis.over(edges, LEFT, RIGHT, label)
    y = Axis(0, heights.max() * 1.05, BOTTOM, TOP, "rows", whole=True)
    lefts, tops = x.place(edges), y.place(heights)
    bars = np.stack([lefts[:-1], tops, np.diff(lefts) - 1, BOTTOM - tops], axis=1).round(1)
    return Chart(title, x, y, bars=bars.tolist())
