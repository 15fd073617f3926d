"""Decides what a target array with several values in a row holds."""

import math
from typing import Literal

import numpy as np

from tfleet.data.readers.array_files import Stored
from tfleet.data.row_store import BLOCK_BYTES
from tfleet.features.tensor import Tensor

_FEW_CLASSES = 64  # more whole values at each pixel or time step are taken for amounts, such as grey levels


def target_form(
    parts: list[Stored], task: str, inputs: list[Tensor]
) -> tuple[Literal["one-hot", "classes", "values"], str]:
    """How the target is written, and its task, from its array in each file. `task` is the job's."""
    shape = parts[0].shape[1:]
    if task == "regression" or parts[0].dtype.kind not in "biuf":
        return "values", task
    one_hot, seen = shape[-1] > 1, np.empty(0)
    for block in (
        block for part in parts for block in part.read(max(1, BLOCK_BYTES // 8 // math.prod(shape)))
    ):
        if block.dtype.kind == "f" and (block != np.floor(block)).any():
            return "values", task
        seen = np.union1d(seen, np.unique(block))[: _FEW_CLASSES + 1]
        one_hot &= bool(np.isin(seen, (0, 1)).all() and (block.sum(axis=-1) == 1).all())
    if one_hot:
        return "one-hot", "classification" if len(shape) == 1 else "per-position"
    positions = shape[:-1] if shape[-1] == 1 else shape
    tokens = any(each.dtype == "int32" and each.shape == positions for each in inputs)
    aligned = any(len(each.shape) > len(positions) and each.shape[:-1] == positions for each in inputs)
    binary, integers = bool(np.isin(seen, (0, 1)).all()), parts[0].dtype.kind != "f"
    if binary and len(shape) == 1 and not (tokens or aligned):
        return "values", task  # several labels for each row
    # Below 0 there may be one value, which marks the positions that a loss ignores.
    likely = np.count_nonzero(seen < 0) <= 1 and (
        (tokens and integers) or (aligned and len(seen) <= _FEW_CLASSES and (integers or binary))
    )
    return ("classes", "per-position") if likely or task == "classification" else ("values", task)
