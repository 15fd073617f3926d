"""Turns a table into an export's inputs, reading each cell as training read it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tfleet.cells.table import Batch, batch_of, from_memory
from tfleet.errors import InputError
from tfleet.features.kinds import COLUMNS


def convert(batch: Batch, kinds: Mapping[str, str]) -> dict[str, pa.Array]:
    """One float32 or string array, without nulls, for each column in `kinds`."""
    if unknown := set(kinds.values()) - COLUMNS.keys():
        raise InputError(f"The model has a column of the kind {min(unknown)!r}. Upgrade tfleet to call it.")
    places = batch.table.columns.places(kinds)
    return {name: COLUMNS[kind].to_request(batch, places[name]) for name, kind in kinds.items()}


def to_feeds(rows: Any, kinds: Mapping[str, str]) -> dict[str, np.ndarray]:
    """As `convert`, for a Batch, a DataFrame or a dict of columns. Strings are object arrays."""
    batch = rows if isinstance(rows, Batch) else batch_of(from_memory(rows))
    return {name: cells.to_numpy(zero_copy_only=False) for name, cells in convert(batch, kinds).items()}
