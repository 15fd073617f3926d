"""Decides what kind of target some values are, and fits it."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from tfleet.cells.text import is_text, listing, matches
from tfleet.errors import InputError
from tfleet.features.statistics import count_values
from tfleet.features.targets.classification import MAX_CLASSES, Classification, ordered_classes
from tfleet.features.targets.multilabel import SEPARATORS, MultiLabel, count_tags
from tfleet.features.targets.per_position import PerPosition
from tfleet.features.targets.regression import Regression
from tfleet.features.targets.target import Target, TargetValues

_FEW_CLASSES = 20
_MOST_TAG_SETS = 1_000_000
_CLASS_NAME = re.compile(
    r"label|class|categor|type|status|kind|cluster|group|code|digit|species|state|segment|\bid\b"
)
_COUNT_NAME = re.compile(
    r"\b(n|num|nr|no|number|counts?|cnt|qty|quantity|units|sold|total|amount|sales|orders|visits|items|days|hours|years|"
    r"times|claims|goals|children|calls|clicks|defects|purchases|demand|anzahl|menge)\b"
)


def fit_target(
    values: TargetValues, task: str, order: list[str], *, images: bool
) -> tuple[Target, list[str]]:
    """The target, and notes on it. `task` may be auto, and `order` is its `data.classes`."""
    target = _of_array(values, task, order) if values.shape else _of_cells(values, task, order, images=images)
    if order and not target.classes:
        raise InputError(
            f"data.classes is given for {values.name!r}, which is a number to predict. Remove one of the two."
        )
    notes = []
    counts = getattr(target, "class_counts", [])
    if lost := [name for name, count in zip(target.classes, counts, strict=True) if not count]:
        notes.append(
            f"No training row has the class{'es' * (len(lost) > 1)} {listing(lost)}, "
            "so the model cannot learn to predict that"
        )
    if (
        task == "auto"
        and not (values.shape or images)
        and len(target.classes) > 2
        and matches(pa.array(target.classes), r"-?\d+").all()
    ):
        notes.append(f"{values.name} is read as classes. If it is an amount, set data.task to regression")
    return target, notes


def _of_array(values: TargetValues, task: str, order: list[str]) -> Target:
    """Reading the array has settled its `task`, but for the last choice here."""
    if task == "per-position":
        return PerPosition.fit(values, order)
    flags = (
        len(values.shape) == 1
        and task != "regression"
        and all(np.isin(block, (0, 1)).all() for block in values.every())
    )
    if flags and order and len(order) != values.shape[0]:
        raise InputError(
            f"data.classes has {len(order)} names, but {values.name!r} has {values.shape[0]} labels."
        )
    if not flags and task == "classification":
        raise InputError(
            f"The target {values.name!r} has rows of shape {values.shape}. Classification needs "
            "whole numbers, or zeros and ones. Remove data.task to use the values as they are."
        )
    return (
        MultiLabel.fit(values, order or list(map(str, range(values.shape[0]))))
        if flags
        else Regression.fit(values)
    )


def _of_cells(values: TargetValues, task: str, order: list[str], *, images: bool) -> Target:
    if task == "regression":
        return Regression.fit(values)
    name, text = values.name, is_text(next(values.every()))
    written = _written(values, _MOST_TAG_SETS if text else MAX_CLASSES)
    if task == "tags" or (task == "auto" and text and not images):
        separator = max(SEPARATORS, key=lambda mark: sum(mark in cell for cell in written))
        tags = count_tags(written, separator)
        # A class may have a comma in its name, but then its parts are not found in other mixtures.
        several = sum(count for cell, count in written.items() if separator in cell) >= 0.05 * values.rows
        if task == "tags" or (several and len(tags) < 0.75 * len(written)):
            if len(tags) > MAX_CLASSES:
                raise InputError(
                    f"The target {name!r} has more than {MAX_CLASSES:,} tags, which is the limit. Group them."
                )
            return MultiLabel.fit(values, list(ordered_classes(name, tags, order).values()), separator)
    if task == "auto" and text and len(written) > max(50, values.rows / 2):
        raise InputError(
            f"The target {name!r} is text with {len(written):,} or more different values in "
            f"{values.rows:,} rows, such as {next(iter(written))[:40]!r}. "
            "Expected numbers, or classes that repeat."
        )
    if task == "classification" or text or order or _are_classes(name, written, values.rows, images=images):
        return Classification.fit(values, written, order)
    return Regression.fit(values)


def _written(values: TargetValues, most: int) -> Counter[str]:
    """How often each value is written. Stops once there are more than `most`."""
    counts = Counter[str]()
    for cells in values.every():
        count_values(cells if len(found := cells.unique()) <= most else found[: most + 1], counts)
        if len(counts) > most:
            break
    return counts


def _are_classes(name: str, written: Counter[str], rows: int, *, images: bool) -> bool:
    if len(written) <= 2:
        return True
    if len(written) > MAX_CLASSES or not matches(pa.array(list(written)), r"-?\d+").all():
        return False
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    values = sorted(map(int, written))
    if len(values) <= _FEW_CLASSES and rows >= 5 * len(values):
        if _CLASS_NAME.search(words):
            return True
        return not _COUNT_NAME.search(words) and (images or not _tails_off(values, written))
    numbered = values[0] in (0, 1) and values[-1] < 1.25 * len(values) and rows >= 2 * len(values)
    return numbered and (images or bool(re.search("label|class|category", words)))


def _tails_off(values: list[int], written: Counter[str]) -> bool:
    """Whether frequencies rise to one peak and then fall away, as those of counts do."""
    counts = np.array([written[str(value)] for value in values])
    if len(counts) < 4 or values[0] < 0 or np.median(np.diff(values)) > 1:
        return False
    rises = np.diff(counts) / np.sqrt(counts[1:] + counts[:-1])  # in standard errors
    peak = counts.argmax()
    return bool((rises[:peak] > -3).all() and (rises[peak:] < 3).all() and counts[-1] < 0.2 * counts[peak])
