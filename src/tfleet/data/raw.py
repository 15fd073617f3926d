"""Prepared rows as a client would send them, for the export's proof, the metrics and the gate."""

import io
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tfleet.data.feeds import to_feeds
from tfleet.data.prepared import Prepared, RawBatch
from tfleet.data.rows import BLOCK_BYTES, Rows
from tfleet.data.schema import IMAGE, Array, Schema, Target
from tfleet.data.table import Batch, Header, batch_of
from tfleet.data.text import category, distinct, label
from tfleet.errors import InputError

_MOST_ROWS, _MOST_IMAGES = 8192, 256


def batches(prepared: Prepared, split: str, schema: Schema, limit: int | None) -> Iterator[RawBatch]:
    own, rows, arrays = prepared.schema, Rows(prepared.path), prepared.arrays(split)
    header = Header(rows.names, "The new data")

    def here(names: list[str]) -> list[str]:
        return [rows.names[header.find(name)] for name in names]

    inputs = {array.name: arrays[f"input-{_match(array, own)}"] for array in schema.arrays}
    shaped = {
        target.name: arrays[f"target-{_match_target(target, own)}"]
        for target in schema.targets
        if target.shape
    }
    names = here([part.name for part in schema.columns] + [t.name for t in schema.targets if not t.shape])
    if any(target.shape and target.name in names for target in own.targets):
        raise InputError("The new data has a target of another shape.")
    same_keys = (set(here(schema.key)), schema.key_is_id) == (set(own.key), own.key_is_id)
    keys = prepared.keys() if same_keys else rows.keys(here(schema.key), is_id=schema.key_is_id)

    row_bytes = 4 * sum(int(np.prod(values.shape[1:])) for values in (*inputs.values(), *shaped.values()))
    image = next((array for array in schema.arrays if array.image), None)
    most = max(1, min(_MOST_IMAGES if image else _MOST_ROWS, BLOCK_BYTES // max(row_bytes, 1)))
    start = 0
    for block in rows.blocks(prepared.indices(split)[:limit], most):
        batch = batch_of(rows.take(np.asarray(block), names), "The new data")
        part, start = slice(start, start + len(block)), start + len(block)
        signature, feeds = "serving_default", to_feeds(batch, {c.name: c.kind for c in schema.columns})
        if not image:
            feeds |= {array.name: np.array(inputs[array.name][part], array.dtype) for array in schema.arrays}
        elif inputs[image.name].shape[1:] == image.shape:
            signature, feeds = "pixels", {"pixels": np.array(inputs[image.name][part], np.float32)}
        else:  # that version's export resizes them
            feeds = {IMAGE: np.array([_png(pixels) for pixels in inputs[image.name][part]], object)}
        truth = [np.array(shaped[t.name][part]) if t.shape else _truth(batch, t) for t in schema.targets]
        yield RawBatch(signature, feeds, truth, np.array(keys[block]))


def _match(array: Array, own: Schema) -> int:
    for place, ours in enumerate(own.arrays):
        if (ours.image and array.image) or (ours.name, ours.shape, ours.image) == (
            array.name,
            array.shape,
            array.image,
        ):
            return place
    raise InputError(f"The new data has no input {array.name!r} of shape {array.shape}.")


def _match_target(target: Target, own: Schema) -> int:
    for place, ours in enumerate(own.targets):
        if (ours.name, ours.shape) == (target.name, target.shape):
            return place
    raise InputError(f"The new data has no target {target.name!r} of shape {target.shape}.")


def _truth(batch: Batch, target: Target) -> np.ndarray:
    column = batch.table.columns.find(target.name)
    if not target.classes:
        return batch.numbers(column).astype(np.float32)
    spelled = dict(zip(category(pa.array(target.classes)).to_pylist(), target.classes, strict=True))
    values, places = distinct(batch.column(column))
    names = map(spelled.get, category(values).to_pylist(), label(values).to_pylist())
    return np.array(list(names), object)[places]


def _png(pixels: np.ndarray) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()
