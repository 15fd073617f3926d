"""Turns arrays into a signature's inputs, one request's worth at a time."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfleet.client.model import Arrays, TensorSpec
from tfleet.errors import InputError
from tfleet.wire import PIXELS_SIGNATURE

CHUNK_BYTES = 4 << 20
CHUNK_ROWS = 8192


def rows_in_chunk(row_bytes: float) -> int:
    return int(min(max(CHUNK_BYTES // max(row_bytes, 1), 1), CHUNK_ROWS))


def slices(rows: int, row_bytes: float) -> Iterator[slice]:
    step = rows_in_chunk(row_bytes)
    return (slice(start, start + step) for start in range(0, max(rows, 1), step))


def from_arrays(data: Mapping[str, Any], inputs: dict[str, TensorSpec]) -> Iterator[Arrays]:
    """Slices before it converts, so that an array on disk is read a part at a time."""
    arrays = {name: _sliceable(name, data[name], spec) for name, spec in inputs.items()}
    if not all(spec.shape and spec.shape[0] == -1 for spec in inputs.values()):  # these are not rows
        yield {name: cast(name, np.asarray(arrays[name]), spec) for name, spec in inputs.items()}
        return
    shapes = {
        name: (*array.shape[:1], *_row_shape(name, array.shape, inputs[name]))
        for name, array in arrays.items()
    }
    if len(lengths := {shape[0] for shape in shapes.values()}) > 1:
        found = ", ".join(f"{name} {shape[0]}" for name, shape in shapes.items())
        raise InputError(f"Expected arrays of one length, but got: {found}.")
    row_bytes = sum(math.prod(shapes[name][1:]) * spec.dtype.itemsize for name, spec in inputs.items())
    for part in slices(lengths.pop() if lengths else 0, row_bytes):
        feeds = {name: cast(name, np.asarray(array[part]), inputs[name]) for name, array in arrays.items()}
        yield {name: array.reshape(len(array), *shapes[name][1:]) for name, array in feeds.items()}


def _sliceable(name: str, values: Any, spec: TensorSpec) -> Any:
    try:
        return (
            values if hasattr(values, "shape") else np.array(values, object if spec.dtype == object else None)
        )
    except ValueError:
        raise InputError(f"The rows of {name!r} differ in shape. Expected one shape for all.") from None


def _row_shape(name: str, shape: tuple[int, ...], spec: TensorSpec) -> tuple[int, ...]:
    """Allows for images that were saved flattened, or grey ones without their last axis."""
    wanted = (spec.shape or ())[1:]
    if name == PIXELS_SIGNATURE and shape[1:] == (math.prod(wanted),):
        return wanted
    for row in (shape[1:], (*shape[1:], 1)) if shape else ():
        if len(row) == len(wanted) and all(
            size in (-1, found) for size, found in zip(wanted, row, strict=True)
        ):
            return row
    expected = ", ".join(["rows", *(str(size) if size >= 0 else "any" for size in wanted)])
    raise InputError(f"{name!r} has shape {shape}. Expected ({expected}), also for a single row.")


def cast(name: str, array: np.ndarray, spec: TensorSpec) -> np.ndarray:
    """To the input's type, refusing what would change a value by more than rounding."""
    if spec.dtype == object:
        if all(isinstance(value, str | bytes) for value in array.flat):
            return array.astype(object)
        raise InputError(f"{name!r} holds values that are not text. Expected str or bytes.")
    try:
        with np.errstate(over="raise", invalid="raise"):
            result = array.astype(spec.dtype, copy=False)
        if array.dtype.kind in "biufO" and (spec.dtype.kind == "f" or (result == array).all()):
            return result
    except (ArithmeticError, TypeError, ValueError):
        pass
    raise InputError(f"{name!r} holds {array.dtype} values that do not fit the model's {spec.dtype} input.")
