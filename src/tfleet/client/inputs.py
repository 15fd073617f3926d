"""Turns what a user has into a signature's inputs, one request's worth at a time.

pandas and pyarrow take longer to import than all the rest, so they are imported when a table arrives.
"""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfleet import wire
from tfleet.client.model import Arrays, Description, Input
from tfleet.errors import InputError

if TYPE_CHECKING:
    from tfleet.data.table import Batch

PIXELS_SIGNATURE = "pixels"
CHUNK_BYTES = 4 << 20
CHUNK_ROWS = 8192
CHUNK_IMAGES = 64  # small files can decode to large images


def is_frame(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def takes_images(description: Description) -> bool:
    return PIXELS_SIGNATURE in description.signatures


def chunks(description: Description, data: Any, signature: str | None = None) -> tuple[str, Iterator[Arrays]]:
    """The signature that suits the data, unless one is named, and the feeds of at least one request."""
    if signature is None and takes_images(description) and _is_pixels(data):
        signature = PIXELS_SIGNATURE
    signature = signature or wire.DEFAULT_SIGNATURE
    inputs = description.inputs(signature)
    columns = description.schema.columns if signature == wire.DEFAULT_SIGNATURE else {}
    if columns or is_frame(data):
        return signature, _from_table(_as_table(data, list(columns)), inputs, columns)
    if isinstance(data, Mapping):
        if missing := [name for name in inputs if name not in data]:
            raise InputError(f"The model needs {', '.join(missing)}, but got {', '.join(map(str, data))}.")
    elif len(inputs) == 1:
        data = dict.fromkeys(inputs, data)
    else:
        raise InputError(f"Got a {type(data).__name__}. Expected a dict with the keys {', '.join(inputs)}.")
    if len(inputs) == 1:
        [(name, spec)] = inputs.items()
        if spec.dtype == object and (files := _as_files(data[name], takes_images(description))):
            return signature, ({name: chunk} for chunk in read_files(files))
    requests = _from_arrays(data, inputs)
    return signature, map(_check_scale, requests) if signature == PIXELS_SIGNATURE else requests


def _check_scale(feeds: Arrays) -> Arrays:
    """Pixels that were already divided by 255 would be taken for a black image, and get an answer."""
    for pixels in feeds.values():
        if pixels.size and pixels.max() <= 1 and (pixels != pixels.round()).any():
            raise InputError("Got pixels between 0 and 1. Expected 0 to 255: the model scales them itself.")
    return feeds


def _is_pixels(data: Any) -> bool:
    if isinstance(data, Mapping):
        return PIXELS_SIGNATURE in data
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return isinstance(data, int | float) or (hasattr(data, "dtype") and data.dtype.kind in "biuf")


def _as_table(data: Any, names: list[str]) -> Any:
    """A DataFrame, or a dict of columns."""
    if is_frame(data):
        return data
    if hasattr(data, "items"):  # a dict, or one row of a DataFrame
        fields = {name: data[key] for name, key in _keys(data, names, "The data").items()}
        one_row = not any(isinstance(v, list | tuple) or getattr(v, "ndim", 0) for v in fields.values())
        return {name: [value] if one_row else value for name, value in fields.items()}
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        return _columns_of(data, names)
    array = data if isinstance(data, np.ndarray) else np.array(data, object)
    if array.ndim != 2 or array.shape[1] != len(names):
        raise InputError(
            f"Got a {type(data).__name__} of shape {array.shape}. Expected a DataFrame, a dict, or rows of "
            f"{len(names)} values in this order: {', '.join(names)}."
        )
    return dict(zip(names, array.T, strict=True))


def _keys(fields: Any, names: list[str], source: str) -> dict[str, Any]:
    """The key under which a dict has each of the model's columns."""
    from tfleet.data.table import Header

    keys = list(fields.keys())
    return {name: keys[place] for name, place in Header(list(map(str, keys)), source).places(names).items()}


def _columns_of(rows: Sequence[Mapping[Any, Any]], names: list[str]) -> dict[str, list[Any]]:
    """Each row is read as it would be alone, so that its answer does not depend on the others."""
    spellings: dict[tuple[Any, ...], dict[str, Any]] = {}
    columns: dict[str, list[Any]] = {name: [] for name in names}
    for index, row in enumerate(rows):
        if (spelling := tuple(row)) not in spellings:
            spellings[spelling] = _keys(row, names, f"The row at index {index}")
        for name, key in spellings[spelling].items():
            columns[name].append(row[key])
    return columns


def _from_table(table: Any, inputs: dict[str, Input], kinds: dict[str, str]) -> Iterator[Arrays]:
    from tfleet.data.table import batch_of, from_memory

    if not is_frame(table):
        for name, values in table.items():
            if not isinstance(values, list | tuple) and getattr(values, "ndim", 0) != 1:
                raise InputError(
                    f"Column {name!r} is not a list of values, as others are. "
                    "Expected lists for all columns, or one row's single values."
                )
    return from_batch(batch_of(from_memory(table)), inputs, kinds)


def from_batch(batch: "Batch", inputs: dict[str, Input], kinds: dict[str, str]) -> Iterator[Arrays]:
    """Reads cells as training read them. Without `kinds`, the inputs' types decide."""
    from tfleet.data import feeds
    from tfleet.data.text import distinct

    if wide := [name for name, spec in inputs.items() if spec.shape is not None and len(spec.shape) != 1]:
        raise InputError(f"Got a table, but the model's input {wide[0]!r} is an array. Give it arrays.")
    plain = {np.dtype(object): "text", np.dtype("float32"): "number"}
    kinds = kinds or {name: plain[spec.dtype] for name, spec in inputs.items() if spec.dtype in plain}
    converted = feeds.convert(batch, kinds)
    size, arrays = sum(cells.nbytes for cells in converted.values()), {}
    for name, spec in inputs.items():
        if name not in converted:
            arrays[name] = _cast(name, _exact_numbers(batch, name), spec)
        elif spec.dtype == object:
            values, places = distinct(converted[name])  # so that each is made a Python object once
            arrays[name] = values.cast("binary").to_numpy(zero_copy_only=False)[places]
        else:
            arrays[name] = converted[name].to_numpy()
    rows = batch.cells.num_rows
    for part in _slices(rows, size / max(rows, 1)):
        yield {name: array[part] for name, array in arrays.items()}


def _exact_numbers(batch: "Batch", name: str) -> np.ndarray:
    """As integers where they are, since a float would round a long id."""
    column = batch.table.columns.find(name)
    try:
        return batch.column(column).cast("int64").to_numpy()
    except ValueError:
        return batch.numbers(column)


def rows_in_chunk(row_bytes: float) -> int:
    return int(min(max(CHUNK_BYTES // max(row_bytes, 1), 1), CHUNK_ROWS))


def _slices(rows: int, row_bytes: float) -> Iterator[slice]:
    step = rows_in_chunk(row_bytes)
    return (slice(start, start + step) for start in range(0, max(rows, 1), step))


def _as_files(data: Any, str_is_path: bool) -> list[Path | bytes]:
    """Paths and the contents of files; nothing if the data is something else."""
    items = data if isinstance(data, list | tuple) or getattr(data, "ndim", 0) == 1 else [data]
    if not all(isinstance(item, Path | bytes) or (str_is_path and isinstance(item, str)) for item in items):
        return []
    return [item if isinstance(item, bytes) else Path(item) for item in items]


def read_files(files: Sequence[Path | bytes]) -> Iterator[np.ndarray]:
    """The files' contents, a request's worth at a time."""
    chunk: list[bytes] = []
    for file in files:
        try:
            content = file if isinstance(file, bytes) else file.read_bytes()
        except OSError as error:
            raise InputError(
                f"Cannot read {file!s}: {error.strerror}. Expected a JPEG or PNG file."
            ) from None
        if chunk and (len(chunk) == CHUNK_IMAGES or sum(map(len, chunk)) + len(content) > CHUNK_BYTES):
            yield np.array(chunk, object)
            chunk = []
        chunk.append(content)
    yield np.array(chunk, object)


def _from_arrays(data: Mapping[str, Any], inputs: dict[str, Input]) -> Iterator[Arrays]:
    """Slices before it converts, so that an array on disk is read a part at a time."""
    arrays = {name: _sliceable(name, data[name], spec) for name, spec in inputs.items()}
    if not all(spec.shape and spec.shape[0] == -1 for spec in inputs.values()):  # these are not rows
        yield {name: _cast(name, np.asarray(arrays[name]), spec) for name, spec in inputs.items()}
        return
    shapes = {
        name: (*array.shape[:1], *_row_shape(name, array.shape, inputs[name]))
        for name, array in arrays.items()
    }
    if len(lengths := {shape[0] for shape in shapes.values()}) > 1:
        found = ", ".join(f"{name} {shape[0]}" for name, shape in shapes.items())
        raise InputError(f"Expected arrays of one length, but got: {found}.")
    row_bytes = sum(math.prod(shapes[name][1:]) * spec.dtype.itemsize for name, spec in inputs.items())
    for part in _slices(lengths.pop() if lengths else 0, row_bytes):
        feeds = {name: _cast(name, np.asarray(array[part]), inputs[name]) for name, array in arrays.items()}
        yield {name: array.reshape(len(array), *shapes[name][1:]) for name, array in feeds.items()}


def _sliceable(name: str, values: Any, spec: Input) -> Any:
    try:
        return (
            values if hasattr(values, "shape") else np.array(values, object if spec.dtype == object else None)
        )
    except ValueError:
        raise InputError(f"The rows of {name!r} differ in shape. Expected one shape for all.") from None


def _row_shape(name: str, shape: tuple[int, ...], spec: Input) -> tuple[int, ...]:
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


def _cast(name: str, array: np.ndarray, spec: Input) -> np.ndarray:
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
