"""Finds reference rows that a candidate trained on in another form.

When a column is computed again, every row gets a new key and a new split. A candidate that remembers such
rows looks better on them than it is, by enough to hide that the column is broken.
"""

import numpy as np

from tfleet.data import row_keys
from tfleet.data.dataset import Dataset
from tfleet.data.serving_inputs import RequestBatch
from tfleet.features.schema import Schema
from tfleet.runtime.references import References

_MOST_CELLS = 1 << 21  # models remember little of more data than this
_PROBES = 32


def revised_rows(rows: References, data: Dataset, schema: Schema) -> np.ndarray:
    """Whether each row is among the training rows, but for the columns that seem to have been changed."""
    none = np.zeros(len(rows.keys), bool)
    row_cells = sum(values[:1].size for values in (*rows.feeds.values(), *rows.targets))
    if data.rows("train") * row_cells > _MOST_CELLS:
        return none
    ours = np.concatenate([_cells(batch) for batch in rows.requests()])
    theirs = np.concatenate([_cells(batch) for batch in data.requests("train", schema)])
    probes = ours[:: max(1, len(ours) // _PROBES)]
    differences = np.array([row != theirs[(theirs == row).sum(axis=1).argmax()] for row in probes])
    closest = differences[np.argsort(differences.sum(axis=1), kind="stable")[: len(probes) // 4 + 1]]
    same = ~closest.any(axis=0)
    if same.all() or not same.any():
        return none
    ours, theirs = (row_keys.of_array(cells[:, same]) for cells in (ours, theirs))
    # If the other columns do not tell rows apart, a match means nothing.
    return np.isin(ours, theirs) if len(np.unique(ours)) > 0.9 * len(ours) else none


def _cells(batch: RequestBatch) -> np.ndarray:
    """A number for each row's value of each input and target. It is for comparing here, and is not kept."""
    columns = [
        row_keys.of_array(np.fromiter(map(hash, values), np.int64) if values.dtype == object else values)
        for values in (*(batch.feeds[name] for name in sorted(batch.feeds)), *batch.targets)
    ]
    return np.stack(columns, axis=1)
