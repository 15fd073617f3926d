"""Tells copies of a row, as oversampling makes them, from rows that repeat by nature.

Copies must stay in one split, or the test would reward memory. The rows of a table with few possible values
repeat in fresh data too, and every split needs some of each.
"""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from tfleet.data import row_keys
from tfleet.data.row_store import RowStore

_FEW_ROWS = 200


def keys(rows: RowStore, names: list[str], targets: Collection[str], *, is_id: bool) -> np.ndarray:
    """A key for each row. Copies share one, and natural repeats past the first few get their own."""
    hashes = rows.hashes(names)
    if is_id or np.array_equal(apart := row_keys.tell_repeats_apart(hashes.copy()), hashes):
        return hashes
    return np.where(by_nature(rows, names, targets, hashes), apart, hashes)


def by_nature(rows: RowStore, names: list[str], targets: Collection[str], hashes: np.ndarray) -> np.ndarray:
    """For each row, whether chance explains how often it occurs."""
    _, first, places, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    total, different = len(hashes), len(first)
    inputs, chance = np.zeros(different, np.uint64), np.ones(different)
    for name in names:
        if name not in targets:
            values = rows.hashes([name])[first]
            is_array = next(rows.scan([name]))[0].type == pa.uint64()  # it counts as several columns
            inputs, chance = (
                inputs + values,
                chance * (_occurrences(values) / different) ** (3 if is_array else 1),
            )
    # A copy has the target of its original, so inputs that come with several targets repeat by nature.
    varied = _occurrences(inputs) > 1
    if different <= min(_FEW_ROWS, total / 20) or 10 * varied.sum() >= (varied | (counts > 1)).sum():
        return np.ones(total, bool)
    expected = chance * total
    copied = (expected < 0.05) | ((counts > row_keys.COPIES + 5 * expected) & (counts < total / 50))
    return (~copied | (counts > max(row_keys.COPIES, total / 10)))[places]


def _occurrences(values: np.ndarray) -> np.ndarray:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[places]
