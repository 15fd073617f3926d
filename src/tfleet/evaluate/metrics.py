"""A model's errors on a dataset's rows, and the metrics of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from tfleet.data.dataset import Dataset
from tfleet.data.serving_inputs import RequestBatch
from tfleet.features.schema import Schema
from tfleet.features.targets.target import Outcome
from tfleet.runtime.artifact import Artifact
from tfleet.store import files
from tfleet.wire import PIXELS_SIGNATURE

_SAMPLE_POINTS, _SAMPLE_IMAGES, _CONFUSION_CLASSES = 2000, 12, 1000
_CHUNK_ROWS = 512

Answered = tuple[Sequence[np.ndarray], Mapping[str, np.ndarray]]
"""Some rows' prepared targets, and the model's outputs for them."""


@dataclass
class Scored:
    keys: np.ndarray
    outcomes: list[Outcome]  # one for each target, or for the reconstruction; none if there are no rows
    examples: dict[str, np.ndarray]  # the first few images, and their reconstructions

    def only(self, rows: np.ndarray) -> "Scored":
        """The rows that a mask picks."""
        kept = [Outcome(**{key: value[rows] for key, value in vars(each).items()}) for each in self.outcomes]
        return Scored(self.keys[rows], kept if rows.any() else [], {})


class Answering(Protocol):
    """An `Artifact`, or a server that has loaded one."""

    @property
    def schema(self) -> Schema: ...

    def run(self, signature: str, feeds: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]: ...


def joined(parts: Iterable[list[Outcome]]) -> list[Outcome]:
    """The outcomes of each target over all parts."""
    return [
        Outcome(**{key: np.concatenate([vars(part)[key] for part in target]) for key in vars(target[0])})
        for target in zip(*parts, strict=True)
    ]


def outcomes(
    schema: Schema, parts: Iterable[Answered], class_weights: np.ndarray | None = None
) -> list[Outcome]:
    def compare(truth: Sequence[np.ndarray], reply: Mapping[str, np.ndarray]) -> list[Outcome]:
        if not schema.targets:
            error = reply["error"].astype(np.float64)
            return [Outcome(error, *np.zeros((4, len(error))))]
        return [
            target.outcome(truth[index], schema.answers_for(index, reply), class_weights)
            for index, target in enumerate(schema.targets)
        ]

    return joined(compare(*part) for part in parts)


def score(
    artifact: Artifact, data: Dataset, class_weights: np.ndarray | None = None, split: str = "test"
) -> Scored:
    """Sends a split's rows to an artifact as a client would, and compares its answers with the truth."""
    scored = score_requests(artifact, data.requests(split, artifact.schema), class_weights)
    if scored.outcomes and not artifact.schema.targets and artifact.schema == data.schema:
        scored.outcomes[0].constant_error = _mean_input_error(data, split)
    return scored


def score_requests(
    model: Answering, requests: Iterable[RequestBatch], class_weights: np.ndarray | None = None
) -> Scored:
    keys, examples = [np.empty(0, np.uint64)], dict[str, np.ndarray]()

    def answered() -> Iterator[Answered]:
        for batch in requests:
            reply = model.run(batch.signature, batch.feeds)
            keys.append(batch.keys)
            if batch.signature == PIXELS_SIGNATURE and not examples:
                shown = {
                    "images": batch.feeds[PIXELS_SIGNATURE],
                    "reconstructions": reply.get("reconstruction"),
                }
                examples.update(
                    {name: v[:_SAMPLE_IMAGES].copy() for name, v in shown.items() if v is not None}
                )
            yield batch.targets, reply

    found = outcomes(model.schema, answered(), class_weights)
    return Scored(np.concatenate(keys), found, examples)


def _mean_input_error(data: Dataset, split: str) -> np.ndarray:
    """For each row, the error of an autoencoder that always answers with the mean training row."""
    import tensorflow as tf

    from tfleet.features.graph import encode

    def inputs(split: str) -> Iterator[np.ndarray]:
        for rows in data.chunks(split, _CHUNK_ROWS):
            (values,) = encode(
                data.schema, {name: tf.constant(array) for name, array in rows.items()}
            ).values()
            yield values.numpy().reshape(len(values), -1)

    mean = sum(chunk.sum(axis=0, dtype=np.float64) for chunk in inputs("train")) / data.rows("train")
    return np.concatenate([np.square(chunk - mean).mean(axis=1) for chunk in inputs(split)])


def metrics(found: Sequence[Outcome], schema: Schema) -> dict[str, float]:
    if not schema.targets:
        return {"mse": float(found[0].error.mean())} if found else {}
    return {
        schema.output_name(index, key): float(value)
        for index, outcome in enumerate(found)
        for key, value in schema.targets[index].metrics(outcome).items()
        if np.isfinite(value)  # JSON has no other numbers
    }


def metric_names(schema: Schema) -> list[str]:
    """The keys that `metrics` can give."""
    targets = enumerate(schema.targets)
    return [schema.output_name(index, key) for index, each in targets for key in each.metric_names] or ["mse"]


def lower_is_better(metric: str) -> bool:
    return metric.partition("_")[0] in ("rmse", "mae", "mse", "brier")


def save_sample(scored: Scored, schema: Schema, path: Path) -> None:
    """What a report draws: `actual-N` and `predicted-N` for some rows, and `confusion-N` over all.

    A target with several classes in a row has only `counts-N`, which is its `ClassCounts`.
    """
    arrays = dict(scored.examples)
    for index, (target, outcome) in enumerate(zip(schema.targets, scored.outcomes, strict=False)):
        if target.classes and target.shape:
            arrays[f"counts-{index}"] = np.stack(target.count_classes(outcome))
            continue
        stride = 1 if scored.examples else -(-len(outcome.actual) // _SAMPLE_POINTS)
        arrays[f"actual-{index}"] = outcome.actual[::stride][:_SAMPLE_POINTS]
        arrays[f"predicted-{index}"] = outcome.predicted[::stride][:_SAMPLE_POINTS]
        if 0 < (count := len(target.classes)) <= _CONFUSION_CLASSES:
            cells = np.bincount(outcome.actual * count + outcome.predicted, minlength=count * count)
            arrays[f"confusion-{index}"] = cells.reshape(count, count)
    files.write_arrays(path, arrays)
