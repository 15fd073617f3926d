"""Decides what kind of target some values are, and fits it."""

import re
from collections import Counter

import pyarrow as pa

from tfleet.cells.text import is_text, matches
from tfleet.errors import InputError
from tfleet.features.statistics import count_values
from tfleet.features.targets.classification import MAX_CLASSES, Classification
from tfleet.features.targets.regression import Regression
from tfleet.features.targets.target import Target, TargetValues

_FEW_CLASSES = 20


def fit_target(values: TargetValues, task: str, order: list[str], *, images: bool) -> Target:
    """`task` is the job's, which may be auto, and `order` its `data.classes` for this target."""
    if values.shape:
        return Regression.fit(values)
    name, text = values.name, is_text(next(values.every()))
    written = Counter[str]() if task == "regression" else _written(values, text=text)
    if task == "auto" and text and len(written) > max(50, values.rows / 2):
        raise InputError(
            f"The target {name!r} is text with {len(written):,} or more different values in "
            f"{values.rows:,} rows, such as {next(iter(written))[:40]!r}. "
            "Expected numbers, or classes that repeat."
        )
    if task == "classification" or (
        task == "auto" and (text or order or _are_classes(name, written, values.rows, images=images))
    ):
        return Classification.fit(values, written, order)
    if order:
        raise InputError(
            f"data.classes is given for {name!r}, which is a number to predict. Remove one of the two."
        )
    return Regression.fit(values)


def _written(values: TargetValues, *, text: bool) -> Counter[str]:
    """How often each value is written. Stops once there are too many for classes."""
    counts = Counter[str]()
    for cells in values.every():
        count_values(cells if text else cells.unique()[: MAX_CLASSES + 1], counts)
        if len(counts) > MAX_CLASSES:
            break
    return counts


def _are_classes(name: str, written: Counter[str], rows: int, *, images: bool) -> bool:
    if len(written) <= 2:
        return True
    if len(written) > MAX_CLASSES or not matches(pa.array(list(written)), r"-?\d+").all():
        return False
    if len(written) <= _FEW_CLASSES and rows >= 5 * len(written):
        return True
    values = [int(value) for value in written]
    numbered = min(values) in (0, 1) and max(values) < 1.25 * len(values) and rows >= 2 * len(values)
    return numbered and (images or bool(re.search("label|class|category", name.lower())))
