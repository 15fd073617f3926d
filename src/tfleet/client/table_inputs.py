"""Turns a table into a signature's inputs, one request's worth at a time.

pandas and pyarrow take longer to import than all the rest, so they are imported when a table arrives.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfleet.client.array_inputs import cast, slices
from tfleet.client.model import Arrays, TensorSpec
from tfleet.errors import InputError

if TYPE_CHECKING:
    from tfleet.cells.table import Batch
    from tfleet.features.base import Column


def is_frame(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def as_table(data: Any, names: list[str]) -> Any:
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
    from tfleet.cells.header import Header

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


def from_table(table: Any, inputs: dict[str, TensorSpec], columns: "Sequence[Column]") -> Iterator[Arrays]:
    from tfleet.cells.table import batch_of, from_memory

    if not is_frame(table):
        for name, values in table.items():
            if not isinstance(values, list | tuple) and getattr(values, "ndim", 0) != 1:
                raise InputError(
                    f"Column {name!r} is not a list of values, as others are. "
                    "Expected lists for all columns, or one row's single values."
                )
    batch = batch_of(from_memory(table))
    places = batch.table.columns.places([column.name for column in columns])
    for column in columns:
        if batch.cells.column(places[column.name]).null_count:
            column.check_in_memory(table[list(table.keys())[places[column.name]]])
    return from_batch(batch, inputs, columns)


def from_batch(
    batch: "Batch", inputs: dict[str, TensorSpec], columns: "Sequence[Column]"
) -> Iterator[Arrays]:
    """Reads cells as training read them. Without `columns`, the inputs' types decide."""
    from tfleet.cells.text import as_text, distinct
    from tfleet.features.requests import convert

    if wide := [name for name, spec in inputs.items() if spec.shape is not None and len(spec.shape) != 1]:
        raise InputError(f"Got a table, but the model's input {wide[0]!r} is an array. Give it arrays.")
    places, converted = batch.table.columns.places(inputs), convert(batch, columns)
    size, arrays = sum(batch.column(place).nbytes for place in places.values()), {}
    for name, spec in inputs.items():
        if spec.dtype == object:  # each different value is made a Python object only once
            values, order = distinct(converted[name] if columns else as_text(batch.column(places[name])))
            arrays[name] = values.cast("binary").to_numpy(zero_copy_only=False)[order]
        elif columns:
            arrays[name] = converted[name].to_numpy()
        else:
            arrays[name] = cast(name, _exact_numbers(batch, name), spec)
    rows = batch.cells.num_rows
    for part in slices(rows, size / max(rows, 1)):
        yield {name: array[part] for name, array in arrays.items()}


def _exact_numbers(batch: "Batch", name: str) -> np.ndarray:
    """As integers where they are, since a float would round a long id."""
    column = batch.table.columns.find(name)
    try:
        return batch.column(column).cast("int64").to_numpy()
    except ValueError:
        return batch.numbers(column)
