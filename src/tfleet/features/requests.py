"""Turns a table into an export's inputs, reading each cell as training read it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfleet.cells.table import Batch, batch_of, from_memory
from tfleet.errors import InputError
from tfleet.features.base import Column
from tfleet.features.kinds import COLUMNS


def described(
    kinds: Mapping[str, str], fields: Mapping[str, Mapping[str, Any]] | None = None
) -> list[Column]:
    """Columns from what an export's `describe` signature says of them, which is enough to make requests."""
    if unknown := set(kinds.values()) - COLUMNS.keys():
        raise InputError(f"The model has a column of the kind {min(unknown)!r}. Upgrade tfleet to call it.")
    return [
        COLUMNS[kind](name=name, kind=kind, **(fields or {}).get(name, {})) for name, kind in kinds.items()
    ]


def convert(batch: Batch, columns: Sequence[Column]) -> dict[str, pa.Array]:
    """One array of numbers or strings, without nulls, for each column."""
    places = batch.table.columns.places([column.name for column in columns])
    return {column.name: column.to_request(batch, places[column.name]) for column in columns}


def to_feeds(rows: Any, columns: Sequence[Column]) -> dict[str, np.ndarray]:
    """As `convert`, for a Batch, a DataFrame or a dict of columns. Strings are object arrays."""
    batch = rows if isinstance(rows, Batch) else batch_of(from_memory(rows))
    return {name: cells.to_numpy(zero_copy_only=False) for name, cells in convert(batch, columns).items()}
