"""Turns what a user has into a signature's inputs, one request's worth at a time."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfleet import wire
from tfleet.cells.image_formats import decodable
from tfleet.client.array_inputs import CHUNK_BYTES, from_arrays
from tfleet.client.model import Arrays, Description
from tfleet.client.table_inputs import as_table, from_table, is_frame
from tfleet.errors import InputError
from tfleet.wire import PIXELS_SIGNATURE

CHUNK_IMAGES = 64  # small files can decode to large images


def takes_images(description: Description) -> bool:
    return PIXELS_SIGNATURE in description.signatures


def chunks(description: Description, data: Any, signature: str | None = None) -> tuple[str, Iterator[Arrays]]:
    """The signature that suits the data, unless one is named, and the feeds of at least one request."""
    if signature is None and takes_images(description) and _is_pixels(data):
        signature = PIXELS_SIGNATURE
    signature = signature or wire.DEFAULT_SIGNATURE
    inputs = description.inputs(signature)
    columns = (
        description.schema.readers
        if description.schema.columns and signature == wire.DEFAULT_SIGNATURE
        else []
    )
    if columns or is_frame(data):
        return signature, from_table(as_table(data, [column.name for column in columns]), inputs, columns)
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
            return signature, ({name: chunk} for chunk in read_files(files, images=takes_images(description)))
    requests = from_arrays(data, inputs)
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


def _as_files(data: Any, str_is_path: bool) -> list[Path | bytes]:
    """Paths and the contents of files; nothing if the data is something else."""
    items = data if isinstance(data, list | tuple) or getattr(data, "ndim", 0) == 1 else [data]
    if not all(isinstance(item, Path | bytes) or (str_is_path and isinstance(item, str)) for item in items):
        return []
    return [item if isinstance(item, bytes) else Path(item) for item in items]


def read_files(files: Sequence[Path | bytes], *, images: bool) -> Iterator[np.ndarray]:
    """The files' contents, a request's worth at a time."""
    chunk: list[bytes] = []
    for file in files:
        try:
            content = file if isinstance(file, bytes) else file.read_bytes()
            content = decodable(content) if images else content
        except InputError as error:
            raise InputError(f"{'An image' if isinstance(file, bytes) else file}: {error}.") from None
        except OSError as error:
            raise InputError(f"Cannot read {file!s}: {error.strerror}. Expected an image file.") from None
        if chunk and (len(chunk) == CHUNK_IMAGES or sum(map(len, chunk)) + len(content) > CHUNK_BYTES):
            yield np.array(chunk, object)
            chunk = []
        chunk.append(content)
    yield np.array(chunk, object)
