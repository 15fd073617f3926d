"""A dataset's rows as a client would send them to an export."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tfleet.cells.header import Header
from tfleet.cells.table import batch_of
from tfleet.data import repeats
from tfleet.data.row_store import BLOCK_BYTES, RowStore
from tfleet.errors import InputError
from tfleet.features.requests import to_feeds
from tfleet.features.schema import Schema
from tfleet.features.targets.target import Target
from tfleet.features.tensor import Tensor

_MOST_ROWS, _MOST_IMAGES = 8192, 256


class RequestBatch(NamedTuple):
    signature: str
    feeds: dict[str, np.ndarray]
    targets: list[np.ndarray]  # prepared as the export's own schema has them
    keys: np.ndarray


class SplitRows(NamedTuple):
    """One split of a dataset."""

    schema: Schema
    store: RowStore
    keys: np.ndarray | None  # of all rows in the store, if they have been worked out
    indices: np.ndarray  # of the split's rows in the store
    arrays: Mapping[str, np.ndarray]


def requests(rows: SplitRows, schema: Schema) -> Iterator[RequestBatch]:
    """The requests for an export made with `schema`, which need not be the rows' own."""
    own, store, signature = rows.schema, rows.store, schema.signatures[-1]
    header = Header(store.names, "The new data")

    def here(names: list[str]) -> list[str]:
        return [store.names[header.find(name)] for name in names]

    inputs = {a.serving_input(signature): rows.arrays[f"input-{_match(a, own)}"] for a in schema.arrays}
    shaped = {
        t.name: rows.arrays[f"target-{_match_target(t, own)}"] for t in schema.targets if not t.in_cells
    }
    names = here([part.name for part in schema.columns] + [t.name for t in schema.targets if t.in_cells])
    if any(not target.in_cells and target.name in names for target in own.targets):
        raise InputError("The new data has a target of another shape.")
    same_keys = (set(here(schema.key)), schema.key_is_id) == (set(own.key), own.key_is_id)
    keys = (
        rows.keys
        if same_keys and rows.keys is not None
        else repeats.keys(store, here(schema.key), [t.name for t in own.targets], is_id=schema.key_is_id)
    )

    row_bytes = 4 * sum(int(np.prod(values.shape[1:])) for values in (*inputs.values(), *shaped.values()))
    row_bytes += 4 * sum(int(np.prod(target.output().shape)) for target in schema.targets)
    most = max(1, min(_MOST_IMAGES if schema.has_images else _MOST_ROWS, BLOCK_BYTES // max(row_bytes, 1)))
    start = 0
    for block in store.blocks(rows.indices, most):
        batch = batch_of(store.take(np.asarray(block), names), "The new data")
        part, start = slice(start, start + len(block)), start + len(block)
        feeds = to_feeds(batch, schema.columns)
        feeds |= {served.name: np.array(values[part], served.dtype) for served, values in inputs.items()}
        truth = [
            t.truth(batch, batch.table.columns.find(t.name)) if t.in_cells else np.array(shaped[t.name][part])
            for t in schema.targets
        ]
        yield RequestBatch(signature, feeds, truth, np.array(keys[block]))


def _match(array: Tensor, own: Schema) -> int:
    for place, ours in enumerate(own.arrays):
        if ours.model_dump(exclude={"vocabulary_size"}) == array.model_dump(exclude={"vocabulary_size"}):
            return place
    raise InputError(f"The new data has no {array.dtype} input {array.name!r} of shape {array.shape}.")


def _match_target(target: Target, own: Schema) -> int:
    for place, ours in enumerate(own.targets):
        if (ours.name, ours.shape, ours.kind) == (target.name, target.shape, target.kind):
            return place
    raise InputError(f"The new data has no target {target.name!r} of shape {target.shape}.")
