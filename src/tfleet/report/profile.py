"""What the training rows look like, from a sample whose size does not grow with the data."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfleet.data.dataset import Dataset
from tfleet.features.base import Column
from tfleet.features.statistics import SAMPLE_ROWS, Summary, spread
from tfleet.formatting import number
from tfleet.report.pictures import MOST_PICTURES, Picture, data_url

MOST_COLUMNS = 100
_MOST_CORRELATED = 12


class Correlations(NamedTuple):
    labels: list[str]
    values: list[list[float]]  # NaN where a column does not vary
    candidates: int


@dataclass(frozen=True)
class Profile:
    data: Dataset
    sampled: int
    targets: list[Summary]
    inputs: list[Summary]
    correlations: Correlations | None
    pictures: list[Picture]


def profile(data: Dataset) -> Profile:
    schema, places = data.schema, spread(data.rows("train"), SAMPLE_ROWS)
    inputs = []
    if columns := schema.columns[:MOST_COLUMNS]:
        cells = data.cells("train", places, [column.name for column in columns])
        inputs = [_with_missing(column, column.summarize(cells[column.name])) for column in columns]
    inputs += [a.summarize(data.tensor("train", i)) for i, a in enumerate(schema.arrays[:MOST_COLUMNS])]
    targets = [
        t.summarize(data.target("train", i), places) for i, t in enumerate(schema.targets[:MOST_COLUMNS])
    ]
    return Profile(data, len(places), targets, inputs, _correlations(targets, inputs), _pictures(data))


def _with_missing(column: Column, summary: Summary) -> Summary:
    if column.has_missing and not summary.missing:
        summary.missing = None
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


def _pictures(data: Dataset) -> list[Picture]:
    schema = data.schema
    if not schema.has_images:
        return []

    def caption(place: int) -> str:
        if not schema.targets or (target := schema.targets[0]).shape:
            return ""
        value = data.target("train", 0)[place]
        return target.classes[value] if target.classes else number(value)

    places = spread(data.rows("train"), MOST_PICTURES)
    return [Picture(data_url(data.tensor("train", 0)[place]), caption(place)) for place in places]
