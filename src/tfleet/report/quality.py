"""How the export did on the test rows."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfleet.data.dataset import Dataset
from tfleet.features.statistics import spread
from tfleet.features.targets.target import Target
from tfleet.formatting import number
from tfleet.report import charts
from tfleet.report.pictures import MOST_PICTURES, Picture, data_url

MOST_TARGETS, MOST_CLASSES = 8, 26


class ClassScore(NamedTuple):
    name: str
    rows: int
    precision: float | None  # None: never predicted
    recall: float | None  # None: in no test row
    counts: list[int]  # of its rows, how many were taken for each class that is shown


@dataclass(frozen=True)
class TargetQuality:
    target: Target
    plots: list[charts.Chart] = field(default_factory=list)
    classes: list[ClassScore] = field(default_factory=list)


class Quality(NamedTuple):
    targets: list[TargetQuality]
    galleries: dict[str, list[Picture]]


def class_scores(names: list[str], confusion: np.ndarray) -> list[ClassScore]:
    return _scores(names, confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal(), confusion)


def _scores(
    names: list[str],
    actual: np.ndarray,
    predicted: np.ndarray,
    right: np.ndarray,
    confusion: np.ndarray | None = None,
) -> list[ClassScore]:
    """Of too many classes to show, those that are in the most mistakes."""
    shown = np.sort(np.argsort(2 * right - actual - predicted, kind="stable")[:MOST_CLASSES])
    return [
        ClassScore(
            names[i],
            int(actual[i]),
            right[i] / predicted[i] if predicted[i] else None,
            right[i] / actual[i] if actual[i] else None,
            [] if confusion is None else confusion[i, shown].tolist(),
        )
        for i in shown
    ]


def quality(data: Dataset, predictions: Path) -> Quality:
    with np.load(predictions) as archive:
        arrays = dict(archive)
    targets = []
    for index, target in enumerate(data.schema.targets[:MOST_TARGETS]):
        if f"confusion-{index}" in arrays:
            scores = class_scores(target.classes, arrays[f"confusion-{index}"])
            targets.append(TargetQuality(target, classes=scores))
        elif f"counts-{index}" in arrays:
            targets.append(TargetQuality(target, classes=_scores(target.classes, *arrays[f"counts-{index}"])))
        elif not target.classes and f"actual-{index}" in arrays:
            pairs = np.stack([arrays[f"actual-{index}"], arrays[f"predicted-{index}"]])
            actual, predicted = pairs[:, np.isfinite(pairs).all(axis=0)]
            if len(actual):
                plots = [
                    charts.scatter("Predicted against actual", actual, predicted),
                    charts.histogram("Errors", predicted - actual, "predicted minus actual"),
                ]
                targets.append(TargetQuality(target, plots))
    if "reconstructions" in arrays:
        both = zip(arrays["images"], arrays["reconstructions"], strict=True)
        shown = [Picture(data_url(image), below=data_url(again)) for image, again in both]
        return Quality(targets, {"Test images, above their reconstructions": shown})
    return Quality(targets, _galleries(data, arrays) if {"images", "actual-0"} <= arrays.keys() else {})


def _galleries(data: Dataset, arrays: dict[str, np.ndarray]) -> dict[str, list[Picture]]:
    """For images, the saved answers are those of the first test rows."""
    images, target = data.tensor("test", 0), data.schema.targets[0]
    actual, predicted = arrays["actual-0"], arrays["predicted-0"]

    def picture(row: int) -> Picture:
        source = data_url(images[row])
        if not target.classes:
            return Picture(
                source, "" if target.shape else f"{number(predicted[row])} for {number(actual[row])}"
            )
        mistake = "" if actual[row] == predicted[row] else target.classes[actual[row]]
        return Picture(source, target.classes[predicted[row]], mistake)

    groups = {"Some test images, as predicted": np.arange(len(actual))}
    if target.classes and (actual != predicted).any():
        groups["Some mistakes"] = np.flatnonzero(actual != predicted)
    return {
        title: list(map(picture, rows[spread(len(rows), MOST_PICTURES)])) for title, rows in groups.items()
    }
