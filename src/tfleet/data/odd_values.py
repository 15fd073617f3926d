"""Finds numbers that are no measurements: a marker such as -200 for no reading, or a few faulty readings."""

import json
import re
import shlex

import numpy as np
import pyarrow as pa

from tfleet.cells.missing import markers
from tfleet.data.ingest.staging import IngestPlan
from tfleet.data.row_store import RowStore
from tfleet.errors import InputError

_USUAL_MARKER = re.compile(r"-9|-?9+[789](\.9+)?|-[1-9]00+|-?3276[78]|65535|-?214748364[78]|4294967295")
_WILD_FACTOR, _WILD_SHARE = 20, 0.01


def settle(plan: IngestPlan, rows: RowStore, training_rows: int) -> None:
    """Makes an input's odd values missing. Those of a target stop the run, since its rows would be lost.

    A column for which the job gives `data.missing` is taken at its word, and only gets a note.
    """
    columns = {column.name: column for column in plan.columns}
    targets = [name for name, task in plan.targets.items() if task in ("auto", "regression")]
    for name in (*targets, *columns):
        if next(rows.scan([name]))[0].type != pa.float64():
            continue
        values = np.concatenate([np.asarray(batch[0]) for batch in rows.scan([name])])
        values = values[:training_rows] if name in columns else values
        values = values[~np.isnan(values) & ~markers(*plan.missing.get(name, ())).among(values)]
        spellings, what = _find(*np.unique(values, return_counts=True), least=5 if name in columns else 21)
        if not spellings:
            continue
        if name in plan.missing:
            plan.notes.append(
                f"{name} has {what}. They are used as they are, since data.missing does not list them"
            )
        elif name in columns:
            columns[name].missing = spellings
            plan.notes.append(
                f"{name} has {what}. They are read as missing; set data.missing to [] to keep them"
            )
        else:
            drop, keep = (shlex.quote(f"data.missing.{name}={json.dumps(each)}") for each in (spellings, []))
            raise InputError(
                f"The target {name!r} has {what}. They would ruin the model. Leave their rows out with "
                f"--set {drop}, or if they are real, keep them with --set {keep}."
            )


def _find(values: np.ndarray, counts: np.ndarray, least: int) -> tuple[list[str], str]:
    """Spellings for data.missing, and a description. `least` other values must be left."""
    marked = np.zeros(len(values), bool)
    for sign in (1, -1):
        kept = np.flatnonzero(~marked)[::sign]
        marked[kept[: _leading_markers(values[kept], counts[kept], least)]] = True
    wild = np.zeros(len(values), bool)
    wild[~marked] = _wild(values[~marked], counts[~marked], least)
    if not (odd := marked | wild).any():
        return [], ""
    usual = values[~odd]
    below, above = values[wild & (values < usual[0])], values[wild & (values > usual[-1])]
    spellings = [
        *map(_spelled, values[marked]),
        *(f"<={_spelled(v)}" for v in below[-1:]),
        *(f">={_spelled(v)}" for v in above[:1]),
    ]
    shown = ", ".join(map(_spelled, values[odd][:8])) + (" and more" if odd.sum() > 8 else "")
    return (
        spellings,
        f"{shown} in {counts[odd].sum():,} rows, where the others are from {usual[0]:g} to {usual[-1]:g}",
    )


def _spelled(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _leading_markers(values: np.ndarray, counts: np.ndarray, least: int) -> int:
    """How many of the first values, which are sorted up or down, stand apart as markers do."""
    for count in range(1, min(3, len(values) - least) + 1):
        ends, rest = values[:count], values[count:]
        gap = abs(rest[0] - ends[-1]) / np.ptp(rest)
        usual = all(_USUAL_MARKER.fullmatch(_spelled(value)) for value in ends)
        if usual and (gap > 2 or (ends.max() < 0 <= rest.min() and counts[:count].sum() > 2)):
            return count
        if (
            count == 1
            and gap > 3
            and len(rest) > 20
            and counts[0] >= 5
            and ends[0] != 0
            and ends[0].is_integer()
        ):
            return count
    return 0


def _wild(values: np.ndarray, counts: np.ndarray, least: int) -> np.ndarray:
    """The few values, if any, that are many times further from the median than all the others."""
    if len(values) <= least:
        return np.zeros(len(values), bool)
    distances = np.abs(values - values[np.searchsorted(counts.cumsum(), counts.sum() / 2)])
    most = min(max(int(counts.sum() * _WILD_SHARE), int(counts.sum() >= 50)), len(values) - least)
    furthest = np.argpartition(distances, -most - 1)[-most - 1 :]
    furthest = furthest[np.argsort(-distances[furthest])]
    far = distances[furthest]
    jumps = np.flatnonzero((far[:-1] > _WILD_FACTOR * far[1:]) & (counts[furthest].cumsum()[:-1] <= most))
    return distances >= (far[jumps[-1]] if len(jumps) else np.inf)
