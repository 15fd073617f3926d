"""Decides whether a target is a number or a class, and learns its scale or its classes."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from tfleet.data.fit import Moments, count_values, numbers
from tfleet.data.rows import Rows, blocks
from tfleet.data.schema import Target
from tfleet.data.table import Header
from tfleet.data.text import category, is_text, label, listing, matches
from tfleet.errors import InputError
from tfleet.job.data import DataSpec

MAX_CLASSES = 10_000
_FEW_CLASSES = 20


def class_orders(spec: DataSpec, targets: list[str]) -> dict[str, list[str]]:
    if isinstance(spec.classes, dict):
        header = Header(targets, "data.target", "target")
        return {targets[header.find(name)]: classes for name, classes in spec.classes.items()}
    if spec.classes and len(targets) != 1:
        raise InputError(
            f"data.classes is one list for {len(targets)} targets. Expected a list under each target's name."
        )
    return {targets[0]: spec.classes} if spec.classes else {}


def fit_array(name: str, values: np.ndarray, train: np.ndarray) -> Target:
    moments = Moments()
    for block in blocks(train, values[0].nbytes):
        moments.add(values[block])
    if not moments.varies:
        raise _one_value(name, f"{moments.mean:g}")
    return Target(name=name, shape=values.shape[1:], mean=moments.mean, scale=moments.scale)


def fit_target(
    name: str, task: str, rows: Rows, train: np.ndarray, order: list[str], *, images: bool
) -> Target:
    """Classes come from all rows, so that a held-out row can always be scored."""
    text = is_text(next(rows.scan([name]))[0])
    written = Counter[str]() if task == "regression" else _values(name, rows, text=text)
    if task == "auto":
        classes = text or order or _are_classes(name, written, len(rows), images=images)
        if text and len(written) > max(50, len(rows) / 2):
            raise InputError(
                f"The target {name!r} is text with {len(written):,} or more different values in "
                f"{len(rows):,} rows, such as {next(iter(written))[:40]!r}. "
                "Expected numbers, or classes that repeat."
            )
        task = "classification" if classes else "regression"
    if task == "regression":
        if order:
            raise InputError(
                f"data.classes is given for {name!r}, which is a number to predict. Remove one of the two."
            )
        moments = Moments()
        for batch in rows.gather(train, [name]):
            moments.add(numbers(batch[0]))
        if not moments.varies:
            raise _one_value(name, f"{moments.mean:g}")
        return Target(name=name, mean=moments.mean, scale=moments.scale)

    if len(written) > MAX_CLASSES:
        raise InputError(
            f"The target {name!r} has more than {MAX_CLASSES:,} classes, which is the limit. "
            "Group them, or set data.task to regression."
        )
    names = _classes(name, written, order)
    trained = Counter[str]()
    for batch in rows.gather(train, [name]):
        count_values(batch[0], trained)
    counts = Counter[str]()
    for value, count in zip(_compared(list(trained)), trained.values(), strict=True):
        counts[value] += count
    if len(counts) < 2:
        raise _one_value(name, names[next(iter(counts))])
    return Target(name=name, classes=list(names.values()), class_counts=[counts[value] for value in names])


def _values(name: str, rows: Rows, *, text: bool) -> Counter[str]:
    """How often each value is written. Stops once there are too many for classes."""
    counts = Counter[str]()
    for batch in rows.scan([name]):
        cells = batch[0]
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


def _compared(values: list[str]) -> list[str]:
    return category(pa.array(values, pa.string())).to_pylist()


def _classes(name: str, written: Counter[str], order: list[str]) -> dict[str, str]:
    """Each class as it is compared -> its commonest spelling, in the classes' order."""
    spellings = pa.array(sorted(written, key=lambda value: (written[value], value)), pa.string())
    names = dict(zip(category(spellings).to_pylist(), label(spellings).to_pylist(), strict=True))
    if not order:
        numeric = matches(pa.array(list(names)), r"-?\d+(\.\d+)?").all()
        return {value: names[value] for value in sorted(names, key=lambda v: (float(v) if numeric else 0, v))}
    wanted = _compared(order)
    if sorted(wanted) != sorted(names):
        raise InputError(
            f"data.classes lists {listing(order)}, but the target {name!r} has "
            f"{listing(sorted(names.values()))}. List each of its classes once."
        )
    return {value: names[value] for value in wanted}


def _one_value(name: str, value: str) -> InputError:
    return InputError(
        f"The target {name!r} has only one value, {value[:60]}, in the training rows, so there is nothing to "
        "learn. Expected at least two: choose another target, or add rows."
    )
