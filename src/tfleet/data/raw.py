"""Prepared rows as a client would send them, for the export's proof, the metrics and the gate."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tfleet.data.feeds import to_feeds
from tfleet.data.prepared import Prepared, RawBatch
from tfleet.data.rows import BLOCK_BYTES, Rows
from tfleet.data.schema import Array, Schema, Target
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
        feeds = to_feeds(batch, {column.name: column.kind for column in schema.columns})
        if image:
            feeds["pixels"] = np.array(inputs[image.name][part], np.float32)
        else:
            feeds |= {name: np.array(values[part]) for name, values in inputs.items()}
        truth = [np.array(shaped[t.name][part]) if t.shape else _truth(batch, t) for t in schema.targets]
        yield RawBatch("pixels" if image else "serving_default", feeds, truth, np.array(keys[block]))


def _match(array: Array, own: Schema) -> int:
    for place, ours in enumerate(own.arrays):
        if ours.model_dump(exclude={"vocabulary_size"}) == array.model_dump(exclude={"vocabulary_size"}):
            return place
    raise InputError(f"The new data has no {array.dtype} input {array.name!r} of shape {array.shape}.")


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
