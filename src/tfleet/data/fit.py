"""Learns each column's scale or vocabulary from the training rows, and encodes rows with it."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.data.dates import DAY
from tfleet.data.rows import Rows
from tfleet.data.schema import FEATURES, Column, Schema
from tfleet.data.stage import Plan
from tfleet.data.text import category, distinct, lower
from tfleet.errors import InputError

ONE_HOT_UP_TO = 1_000  # unless the job says otherwise, text with more values gets an embedding
MAX_VALUES = {"category": 10_000, "embedding": 1_000_000}


class Moments:
    """Mean and deviation, a block at a time, without the cancellation of summed squares."""

    def __init__(self) -> None:
        self.count, self.gaps, self.mean, self._squares = 0, 0, 0.0, 0.0
        self._low, self._high = np.inf, -np.inf

    def add(self, values: np.ndarray) -> None:
        known = values[~np.isnan(values)].astype(np.float64, copy=False)
        self.gaps += values.size - known.size
        if known.size:
            mean, total = known.mean(), self.count + known.size
            self._squares += (
                np.square(known - mean).sum() + (mean - self.mean) ** 2 * self.count * known.size / total
            )
            self.mean, self.count = float(self.mean + (mean - self.mean) * known.size / total), total
            self._low, self._high = min(self._low, known.min()), max(self._high, known.max())

    @property
    def varies(self) -> bool:
        return bool(self._low < self._high)

    @property
    def scale(self) -> float:
        deviation = float(np.sqrt(self._squares / self.count)) if self.varies else 1.0
        return deviation if deviation > np.finfo(np.float32).tiny else 1.0


def count_values(cells: pa.Array, counts: Counter[str]) -> None:
    values, places = distinct(cells)
    for value, count in zip(values.to_pylist(), np.bincount(places).tolist(), strict=True):
        counts[value] += count


def numbers(cells: pa.Array) -> np.ndarray:
    """Staged numbers, or dates in days."""
    if pa.types.is_timestamp(cells.type):
        return cells.cast(pa.int64()).to_numpy(zero_copy_only=False) / DAY
    return cells.to_numpy(zero_copy_only=False)


def fit_columns(plan: Plan, rows: Rows, train: np.ndarray) -> list[Column]:
    """The plan's columns, fitted. Those that never vary move to its `left_out`."""
    texts: dict[str, Counter[str]] = {c.name: Counter() for c in plan.columns if c.kind in MAX_VALUES}
    moments = {c.name: Moments() for c in plan.columns if c.name not in texts}
    for batch in rows.gather(train, [*texts, *moments]) if plan.columns else ():
        for name, counts in texts.items():
            count_values(batch[name], counts)
            _check_size(name, "embedding", len(counts))
        for name, moment in moments.items():
            moment.add(numbers(batch[name]))
    fitted = []
    for planned in plan.columns:
        name, chosen = planned.name, planned.name in plan.chosen
        if name in texts:
            column = _with_vocabulary(planned, list(texts[name]), chosen=chosen)
            filled, varies = bool(column.vocabulary), len(column.vocabulary) > 1
        else:
            moment = moments[name]
            fields = {"mean": moment.mean, "scale": moment.scale, "has_gaps": moment.gaps > 0}
            column, filled, varies = planned.model_copy(update=fields), moment.count > 0, moment.varies
        if not filled and chosen:
            raise InputError(f"The column {name!r} is empty in the training rows. Fill it, or drop it.")
        if filled and (varies or column.has_gaps or chosen):
            fitted.append(column)
        else:
            plan.left_out[name] = f"{'has one value' if filled else 'is empty'} in the training rows"
    _name_embeddings(fitted)
    return fitted


def _check_size(name: str, kind: str, count: int) -> None:
    if count > MAX_VALUES[kind]:
        fix = (
            "Give it the kind embedding, or drop it" if kind == "category" else "Group its values, or drop it"
        )
        raise InputError(
            f"The column {name!r} has more than {MAX_VALUES[kind]:,} values, the limit for one {kind}. {fix}."
        )


def _with_vocabulary(column: Column, written: list[str], *, chosen: bool) -> Column:
    text = pa.array(written, pa.string())
    values = category(text).to_pylist()
    vocabulary = sorted(set(values) - {""})
    sent = lower(pc.ascii_trim_whitespace(text)).to_pylist()  # what the export makes of the same cell
    kind = "embedding" if len(vocabulary) > ONE_HOT_UP_TO and not chosen else column.kind
    _check_size(column.name, kind, len(vocabulary))
    spellings = {
        raw: value for raw, value in sorted(zip(sent, values, strict=True)) if value and raw != value
    }
    return column.model_copy(
        update={"kind": kind, "vocabulary": vocabulary, "spellings": spellings, "has_gaps": "" in values}
    )


def _name_embeddings(columns: list[Column]) -> None:
    for column in columns:
        if column.kind == "embedding" and column.input == FEATURES:
            column.input = column.name
    sizes = Counter(column.input for column in columns)
    for column in columns:
        if column.kind == "embedding" and sizes[column.input] > 1:
            raise InputError(
                f"The embedding {column.name!r} shares the input {column.input!r} with other columns. "
                "Give it an input of its own in data.inputs."
            )


class Encoder:
    """Turns staged rows into the arrays that `Column` and `Target` describe."""

    def __init__(self, schema: Schema, weight: str | None):
        self._schema, self._weight = schema, weight
        self._codes = {column.name: column.codes() for column in schema.of_kind("category", "embedding")}
        self._classes = {
            target.name: {
                name: code for code, name in enumerate(category(pa.array(target.classes)).to_pylist())
            }
            for target in schema.targets
            if target.classes
        }

    def __call__(self, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        groups = {
            "numbers": [
                numbers(batch[c.name]).astype(np.float32) for c in self._schema.of_kind("number", "raw")
            ],
            "codes": [_look_up(batch[name], codes) for name, codes in self._codes.items()],
            "dates": [_days_and_seconds(batch[c.name]) for c in self._schema.of_kind("date")],
        }
        arrays = {name: np.stack(columns, axis=1) for name, columns in groups.items() if columns}
        for place, target in enumerate(self._schema.targets):
            if target.classes:
                arrays[f"target-{place}"] = _look_up(batch[target.name], self._classes[target.name])
            elif not target.shape:
                arrays[f"target-{place}"] = numbers(batch[target.name]).astype(np.float32)
        if self._weight:
            arrays["weight"] = numbers(batch[self._weight]).astype(np.float32)
        return arrays


def _look_up(cells: pa.Array, codes: dict[str, int]) -> np.ndarray:
    values, places = distinct(cells)
    return np.array([codes.get(value, 0) for value in category(values).to_pylist()], np.int32)[places]


def _days_and_seconds(cells: pa.Array) -> np.ndarray:
    pairs = np.stack(np.divmod(cells.cast(pa.int64()).fill_null(0).to_numpy(), DAY), axis=1).astype(np.int32)
    pairs[cells.is_null().to_numpy(zero_copy_only=False)] = -1
    return pairs
