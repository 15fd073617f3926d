"""Turns rows into an export's inputs, reading each cell as training read it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tfleet.data.table import Batch, batch_of, from_memory
from tfleet.data.text import as_text, distinct, keyword


def convert(rows: Any, kinds: Mapping[str, str]) -> dict[str, pa.Array]:
    """One float32 or string array, without nulls, for each column in `kinds`.

    `rows` is a Batch, a DataFrame or a dict of columns. The kind `text` leaves a string as it is.
    """
    batch = rows if isinstance(rows, Batch) else batch_of(from_memory(rows))
    places = batch.table.columns.places(kinds)
    return {name: _column(batch, places[name], kind) for name, kind in kinds.items()}


def _column(batch: Batch, column: int, kind: str) -> pa.Array:
    if kind in ("number", "raw"):
        return pa.array(batch.numbers(column).astype(np.float32))
    if kind == "date":
        return as_text(batch.dates(column))
    if kind == "text":
        return as_text(batch.column(column))
    values, places = distinct(batch.column(column))
    return keyword(values).take(places)


def to_feeds(rows: Any, kinds: Mapping[str, str]) -> dict[str, np.ndarray]:
    """As `convert`, in NumPy: float32, or objects that are strings."""
    return {name: cells.to_numpy(zero_copy_only=False) for name, cells in convert(rows, kinds).items()}
