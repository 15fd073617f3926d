"""What the training rows look like, from a sample whose size does not grow with the data."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfleet.data import text as cells
from tfleet.data.prepared import Prepared
from tfleet.data.rows import Rows
from tfleet.data.schema import Column, Target
from tfleet.report import charts
from tfleet.report.pictures import MOST_PICTURES, Picture, data_url
from tfleet.report.text import number, shape

SAMPLE_ROWS, MOST_COLUMNS = 5000, 100
_SAMPLE_VALUES = 1 << 18  # of each array
_MOST_CORRELATED, _MOST_VALUES, _MOST_CLASSES, _BINS = 12, 5, 10, 24

_TREATMENT = {
    "number": "standardised",
    "raw": "as it is",
    "date": "trend and cycles",
    "category": "one-hot",
    "embedding": "embedded",
}


@dataclass
class Summary:
    """One column or array. Numbers and dates have `bars`, and categories have `shares`."""

    name: str
    kind: str
    treatment: str
    missing: float | None = 0  # None: there are gaps, but none in the sample
    facts: dict[str, str] = field(default_factory=dict)
    bars: list[float] = field(default_factory=list)  # from 0 to 1
    ends: tuple[str, str] = ("", "")
    shares: list[tuple[str, float]] = field(default_factory=list)
    series: tuple[str, np.ndarray] | None = None  # a label and a number for each row, to correlate


class Correlations(NamedTuple):
    labels: list[str]
    values: list[list[float]]  # NaN where a column does not vary
    candidates: int


@dataclass(frozen=True)
class Profile:
    data: Prepared
    sampled: int
    targets: list[Summary]
    inputs: list[Summary]
    correlations: Correlations | None
    pictures: list[Picture]


def spread(count: int, most: int) -> np.ndarray:
    """Up to `most` places, in order. Random, because even steps would meet any cycle in the rows."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def profile(data: Prepared) -> Profile:
    schema, arrays = data.schema, data.arrays("train")
    places = spread(data.rows("train"), SAMPLE_ROWS)
    inputs = []
    if columns := schema.columns[:MOST_COLUMNS]:
        rows = Rows(data.path).take(np.asarray(data.indices("train")[places]), [c.name for c in columns])
        inputs = [_column(column, rows[column.name]) for column in columns]
    for index, array in enumerate(schema.arrays[:MOST_COLUMNS]):
        kind, treatment = ("image", "scaled to 0-1") if array.image else ("array", array.dtype)
        inputs.append(_array(Summary(array.name, kind, treatment), arrays[f"input-{index}"]))
    targets = [
        _target(target, arrays[f"target-{index}"], places)
        for index, target in enumerate(schema.targets[:MOST_COLUMNS])
    ]
    return Profile(data, len(places), targets, inputs, _correlations(targets, inputs), _pictures(data))


def _column(column: Column, values: pa.Array) -> Summary:
    summary = Summary(column.name, column.kind, _TREATMENT[column.kind])
    if column.kind == "date":
        seconds = values.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if known := _numbers(summary, seconds):
            low, middle, high = (str(np.datetime64(int(v), "s").astype("datetime64[D]")) for v in known)
            summary.ends, summary.facts = (low, high), {"median": middle}
    elif column.kind in ("number", "raw"):
        _numbers(summary, values.to_numpy(zero_copy_only=False))
    else:
        _categories(summary, values)
        summary.facts = {"values": f"{len(column.vocabulary):,}"}
    if column.has_gaps and not summary.missing:
        summary.missing = None
    return summary


def _numbers(summary: Summary, values: np.ndarray) -> list[float]:
    """Fills in a summary, and returns the least, median and greatest value, if there is any."""
    known = values[np.isfinite(values)].astype(np.float64)
    summary.missing = 1 - len(known) / len(values)
    if not len(known):
        return []
    low, middle, high = float(known.min()), float(np.median(known)), float(known.max())
    heights, _ = charts.counts(known, _BINS)
    summary.bars, summary.ends = (heights / heights.max()).tolist(), (number(low), number(high))
    summary.facts = {"median": number(middle), "mean": number(known.mean()), "sd": number(known.std())}
    summary.series = summary.name, values
    return [low, middle, high]


def _categories(summary: Summary, values: pa.Array) -> None:
    spellings, places = cells.distinct(values)
    keys, shown = cells.category(spellings).to_pylist(), cells.keyword(spellings).to_pylist()
    totals: Counter[str] = Counter()
    labels: dict[str, str] = {}  # spellings that training takes as one value go under the commonest
    counts = np.bincount(places).tolist()
    for place in sorted(range(len(keys)), key=lambda place: -counts[place]):
        totals[keys[place]] += counts[place]
        labels.setdefault(keys[place], shown[place])
    summary.missing = totals.pop("", 0) / len(values)
    summary.shares = [(labels[key], count / len(values)) for key, count in totals.most_common(_MOST_VALUES)]
    if len(totals) == 2:
        last = max(totals)
        flags = np.array([key == last if key else np.nan for key in keys], np.float64)
        summary.series = f"{summary.name} = {labels[last]}", flags[places]


def _array(summary: Summary, values: np.ndarray) -> Summary:
    rows = values[spread(len(values), min(SAMPLE_ROWS, max(_SAMPLE_VALUES // values[0].size, 4)))].ravel()
    _numbers(summary, rows[spread(len(rows), _SAMPLE_VALUES)])
    summary.facts, summary.series = {"shape": shape(values.shape[1:])} | summary.facts, None
    return summary


def _target(target: Target, values: np.ndarray, places: np.ndarray) -> Summary:
    summary = Summary(target.name, "target", "classification" if target.classes else "regression")
    if target.shape:
        return _array(summary, values)
    if not target.classes:
        _numbers(summary, values[places])
        return summary
    counts = np.array(target.class_counts)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
    summary.shares = [(target.classes[code], counts[code] / counts.sum()) for code in commonest]
    summary.facts = {"classes": f"{len(counts):,}", "rows in the rarest": f"{counts.min():,}"}
    if len(counts) == 2:
        summary.series = f"{target.name} = {target.classes[1]}", values[places]
    return summary


def pearson(columns: np.ndarray) -> np.ndarray:
    """The correlation of each pair of columns, over the rows in which neither is NaN."""
    known = np.isfinite(columns).astype(np.float64)
    with np.errstate(all="ignore"):
        centred = np.nan_to_num(columns - np.nanmean(columns, axis=0))
        # Not `@`, whose threads take longer to wake on a busy machine than these sums take.
        count, sums, squares, products = (
            np.einsum("ri,rj->ij", a, b)
            for a, b in ((known, known), (centred, known), (centred**2, known), (centred, centred))
        )
        variance = squares - sums**2 / count
        variance[variance <= squares * 1e-9] = np.nan
        return ((products - sums * sums.T / count) / np.sqrt(variance * variance.T)).clip(-1, 1)


def _correlations(targets: list[Summary], inputs: list[Summary]) -> Correlations | None:
    series = [summary.series for summary in (*targets, *inputs) if summary.series]
    if len(series) < 2:
        return None
    columns = np.stack([values for _, values in series], axis=1, dtype=np.float64)
    kept = list(range(len(series)))
    if targets and targets[0].series:
        kept.sort(key=lambda place: -np.nan_to_num(abs(pearson(columns[:, [0, place]])[0, 1])))
    kept = kept[:_MOST_CORRELATED]
    return Correlations([series[i][0] for i in kept], pearson(columns[:, kept]).tolist(), len(series))


def _pictures(data: Prepared) -> list[Picture]:
    schema, arrays = data.schema, data.arrays("train")
    if not any(array.image for array in schema.arrays):
        return []

    def caption(place: int) -> str:
        if not schema.targets or (target := schema.targets[0]).shape:
            return ""
        value = arrays["target-0"][place]
        return target.classes[value] if target.classes else number(value)

    places = spread(data.rows("train"), MOST_PICTURES)
    return [Picture(data_url(arrays["input-0"][place]), caption(place)) for place in places]
