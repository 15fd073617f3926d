"""Facts about targets that training, the export and the gate share."""

import numpy as np

from tfleet.data.schema import Schema
from tfleet.errors import InputError
from tfleet.job import TrainSpec


def output_name(schema: Schema, target: int, key: str) -> str:
    """The export's name for a target's `prediction` or `probabilities`."""
    return key if len(schema.targets) <= 1 else f"{key}_{schema.targets[target].name}"


def class_weights(schema: Schema, train: TrainSpec) -> np.ndarray:
    if len(schema.targets) != 1 or not schema.targets[0].classes:
        raise InputError(
            "train.class_weight needs exactly one target, with classes. Use data.weight instead."
        )
    target, given = schema.targets[0], train.class_weight or {}
    if isinstance(given, str):
        counts = np.maximum(target.class_counts, 1)
        return (counts.sum() / len(counts) / counts).astype(np.float32)
    if unknown := sorted(set(given) - set(target.classes)):
        raise InputError(f"train.class_weight names {unknown}, but the classes are {target.classes}.")
    return np.array([given.get(name, 1) for name in target.classes], np.float32)
