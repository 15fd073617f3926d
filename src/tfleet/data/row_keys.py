"""A 64-bit key for each row, made from its values alone. Stores depend on these never changing."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.cells.text import distinct, flags, matches, normalize_category, normalize_name

COPIES = 3  # up to this many identical rows always share a key, and so a split


def mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    values ^= values >> np.uint64(31)
    return values


def _of_numbers(numbers: np.ndarray) -> np.ndarray:
    # Fractions are rounded, since their last digits change each time a table is loaded and saved.
    rounded = np.where(numbers == np.floor(numbers), numbers, numbers.astype(np.float32)) + 0.0
    return np.where(np.isnan(numbers), np.uint64(0), mix(rounded.view(np.uint64)))


def _of_cells(cells: pa.Array) -> np.ndarray:
    """Zero for a missing value. The code 3 in a column of text has the hash of the number 3."""
    if cells.type == pa.uint64():
        return cells.to_numpy()
    if pa.types.is_struct(cells.type):  # a date counts as its clock showed it
        cells = cells.flatten()[0]
    if pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.int64()).cast(pa.float64())
    if cells.type == pa.float64():
        return _of_numbers(cells.to_numpy(zero_copy_only=False))
    from pandas.util import hash_array

    values, places = distinct(cells)
    text = normalize_category(values)
    hashes = hash_array(text.to_numpy(zero_copy_only=False), categorize=False)
    numeral = matches(text, r"-?(0|[1-9]\d{0,14})(\.\d+)?")
    hashes[numeral] = _of_numbers(text.filter(numeral).cast(pa.float64()).to_numpy())
    hashes[flags(pc.equal(text, ""))] = 0
    return hashes[places]


def of_rows(cells: pa.RecordBatch) -> np.ndarray:
    """The same whatever the order of the columns, and with or without an empty one."""
    keys = np.zeros(cells.num_rows, np.uint64)
    for name, column in zip(cells.schema.names, cells.columns, strict=True):
        salt = np.frombuffer(hashlib.blake2b(normalize_name(name).encode(), digest_size=8).digest(), "<u8")
        hashes = _of_cells(column)
        keys += mix(hashes ^ salt) * (hashes != 0)
    return keys


def of_array(block: np.ndarray) -> np.ndarray:
    """A hash of each row's bytes."""
    rows = np.ascontiguousarray(block).reshape(len(block), -1).view(np.uint8)
    if spare := -rows.shape[1] % 8:
        rows = np.pad(rows, ((0, 0), (0, spare)))
    words = rows.view("<u8")
    return mix(words ^ mix(np.arange(words.shape[1], dtype=np.uint64))).sum(axis=1, dtype=np.uint64)


def tell_repeats_apart(keys: np.ndarray) -> np.ndarray:
    """Gives each repeat past `COPIES` a key of its own, which rows added later do not change."""
    ordered = np.sort(keys)
    if not (ordered[COPIES:] == ordered[:-COPIES]).any():
        return keys
    order = np.argsort(keys, kind="stable")
    late = COPIES + np.flatnonzero(ordered[COPIES:] == ordered[:-COPIES])
    for places in np.array_split(late, len(late) // 2**20 + 1):
        turn = places - np.searchsorted(ordered, ordered[places])
        keys[order[places]] = mix(ordered[places] + turn.astype(np.uint64))
    return keys
