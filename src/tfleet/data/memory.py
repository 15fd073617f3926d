"""Writes data that a Python caller holds in memory to a file, which is then prepared like any other."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from tfleet.cells.table import from_memory
from tfleet.errors import InputError


def save(data: Any, folder: Path, name: str = "data") -> dict[str, Any]:
    """Returns the fields of the `data` section that read it back. The same data gives the same bytes.

    `data` is a DataFrame; `(x, y)` or `(x, y, sample_weight)`, where `x` and `y` are arrays, dicts or lists
    of arrays, or pandas objects; or one array, for an autoencoder.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(data, pd.DataFrame):
        return {"path": _table(data, folder / f"{name}.parquet")}
    if isinstance(data, Mapping):
        return {"path": _archive(_named(data, "x"), folder / f"{name}.npz")}
    if isinstance(data, np.ndarray):
        return {"path": _archive({"x": data}, folder / f"{name}.npz"), "task": "autoencoder"}
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise InputError(
            f"Cannot train on a {type(data).__name__}. Expected a path, a DataFrame, (x, y), "
            "(x, y, sample_weight) or one array."
        )
    x, y, *weight = data
    inputs = _named(x, "x")
    targets = _named(y, "target" if "y" in inputs else "y")
    weights = {"sample_weight": weight[0]} if weight else {}
    if shared := inputs.keys() & {*targets, *weights}:
        raise InputError(f"{min(shared)!r} is in both x and y. Take it out of x.")
    fields = {"target": list(targets)} | ({"weight": "sample_weight"} if weight else {})
    parts = inputs | targets | weights
    if len(lengths := {len(np.atleast_1d(part)) for part in parts.values()}) > 1:
        raise InputError(f"Expected x and y to have the same number of rows, but got {sorted(lengths)}.")
    if not isinstance(x, pd.DataFrame):
        return {"path": _archive(parts, folder / f"{name}.npz"), **fields}
    for key, part in parts.items():
        if np.ndim(part) > 1:
            if np.size(part) != len(part):
                raise InputError(
                    f"{key} has shape {np.shape(part)}. Beside a DataFrame, expected one value a row."
                )
            parts[key] = np.ravel(part)
    return {"path": _table(parts, folder / f"{name}.parquet"), **fields}


def _named(part: Any, default: str) -> dict[str, Any]:
    if isinstance(part, Mapping | pd.DataFrame):
        if len(named := {str(key): values for key, values in part.items()}) < len(part.keys()):
            raise InputError(f"Two columns of {default} have the same name. Rename one.")
        return named
    if isinstance(part, pd.Series) and part.name is not None:
        return {str(part.name): part}
    if (
        isinstance(part, tuple | list)
        and 0 < len(part) <= 16
        and all(isinstance(a, np.ndarray) for a in part)
    ):
        return {f"{default}{place}": array for place, array in enumerate(part, 1)}
    return {default: part}


def _table(columns: Any, path: Path) -> str:
    parquet.write_table(pa.Table.from_batches([from_memory(columns)]), path, row_group_size=1 << 17)
    return str(path)


def _archive(arrays: dict[str, Any], path: Path) -> str:
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in arrays.items():
            array = np.asarray(values)
            if array.dtype.hasobject:
                if not all(isinstance(value, str) for value in array.flat):
                    raise InputError(f"{name} holds Python objects. Expected only numbers, or only text.")
                array = array.astype(str)
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:  # no timestamp
                np.lib.format.write_array(file, array)
    return str(path)
