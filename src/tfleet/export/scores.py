"""An export's answers on the test rows, and the metrics of them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfleet.data.prepared import Prepared
from tfleet.data.schema import Schema
from tfleet.model.targets import output_name
from tfleet.store import files

if TYPE_CHECKING:
    from tfleet.runtime import Servable

_SAMPLE_POINTS, _SAMPLE_IMAGES, _CONFUSION_CLASSES = 2000, 12, 1000


@dataclass
class Outcome:
    """One target, with an entry for each test row."""

    error: np.ndarray  # squared: of the number, of the probabilities (Brier), or of the reconstruction
    constant_error: np.ndarray  # the same for the training rows' mean or class shares
    actual: np.ndarray  # for classes, their places in the schema
    predicted: np.ndarray
    detail: np.ndarray  # the absolute error of a number, or the probability of the last class


@dataclass
class Scored:
    keys: np.ndarray
    outcomes: list[Outcome]
    examples: dict[str, np.ndarray]  # the first few images, and their reconstructions


def _mean_by_row(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1).mean(axis=1, dtype=np.float64)


def _outcome(
    schema: Schema, index: int, actual: np.ndarray, reply: dict[str, np.ndarray], shares: np.ndarray | None
) -> Outcome:
    target = schema.targets[index]
    if not target.classes:
        predicted = reply[output_name(schema, index, "prediction")].astype(np.float64).reshape(actual.shape)
        errors = (np.square(predicted - actual), np.square(target.mean - actual.astype(np.float64)))
        return Outcome(*map(_mean_by_row, (*errors, actual, predicted, np.abs(predicted - actual))))
    probabilities = reply[output_name(schema, index, "probabilities")].astype(np.float64)
    places = {name: place for place, name in enumerate(target.classes)}
    actual = np.array([places.get(name, -1) for name in actual])
    prior = np.multiply(target.class_counts, 1 if shares is None else shares, dtype=np.float64)

    def brier(guess: np.ndarray) -> np.ndarray:
        right = np.where(actual >= 0, guess[np.arange(len(actual)), actual], 0)
        return np.square(guess).sum(axis=1) - 2 * right + 1

    constant = np.broadcast_to(prior / prior.sum(), probabilities.shape)
    return Outcome(
        brier(probabilities), brier(constant), actual, probabilities.argmax(axis=1), probabilities[:, -1]
    )


def score(
    servable: "Servable", data: Prepared, schema: Schema, class_weights: np.ndarray | None = None
) -> Scored:
    """Runs the test rows through an export that was made with `schema`, as a client would send them."""
    keys, parts = [np.empty(0, np.uint64)], []
    examples: dict[str, np.ndarray] = {}
    for batch in data.raw("test", schema):
        reply = servable.run(batch.signature, batch.feeds)
        keys.append(batch.keys)
        if schema.targets:
            parts.append([_outcome(schema, i, y, reply, class_weights) for i, y in enumerate(batch.targets)])
        else:
            nothing = np.empty(0)
            parts.append([Outcome(reply["error"].astype(np.float64), nothing, nothing, nothing, nothing)])
        if "pixels" in batch.feeds and not examples:
            shown = {"images": batch.feeds["pixels"], "reconstructions": reply.get("reconstruction")}
            examples = {name: v[:_SAMPLE_IMAGES].copy() for name, v in shown.items() if v is not None}
    outcomes = [
        Outcome(
            **{field: np.concatenate([vars(part)[field] for part in target]) for field in vars(target[0])}
        )
        for target in zip(*parts, strict=True)
    ]
    return Scored(np.concatenate(keys), outcomes, examples)


def auc(positive: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a positive row outranks a negative one, with ties as half."""
    _, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[places]
    hits = int(positive.sum())
    return float((ranks[positive].sum() - hits * (hits + 1) / 2) / (hits * (len(scores) - hits)))


def _class_metrics(outcome: Outcome, classes: int) -> dict[str, float]:
    found = {"accuracy": np.mean(outcome.actual == outcome.predicted), "brier": outcome.error.mean()}
    if classes == 2:
        positive, called = outcome.actual == 1, outcome.predicted == 1
        if 0 < positive.sum() < len(positive):
            found["auc"] = auc(positive, outcome.detail)
        found["precision"] = (positive & called).sum() / max(called.sum(), 1)
        found["recall"] = (positive & called).sum() / max(positive.sum(), 1)
    return found


def _number_metrics(outcome: Outcome, mean: float) -> dict[str, float]:
    # The test rows' own variance, from their squared distance to the training mean.
    variance = outcome.constant_error.mean() - (outcome.actual.mean() - mean) ** 2
    found = {"r2": 1 - outcome.error.mean() / variance} if variance > 0 else {}
    return found | {"rmse": np.sqrt(outcome.error.mean()), "mae": outcome.detail.mean()}


def metrics(scored: Scored, schema: Schema) -> dict[str, float]:
    """Computed here because importing scikit-learn would add a second to every run. Tests compare the two."""
    if not schema.targets:
        return {"mse": float(scored.outcomes[0].error.mean())} if scored.outcomes else {}
    found: dict[str, float] = {}
    for index, (target, outcome) in enumerate(zip(schema.targets, scored.outcomes, strict=False)):
        values = (
            _class_metrics(outcome, len(target.classes))
            if target.classes
            else _number_metrics(outcome, target.mean)
        )
        found |= {output_name(schema, index, key): float(value) for key, value in values.items()}
    return found


def save_sample(scored: Scored, schema: Schema, path: Path) -> None:
    """What a report draws: `actual-N` and `predicted-N` for some rows, and `confusion-N` over all."""
    arrays = dict(scored.examples)
    for index, (target, outcome) in enumerate(zip(schema.targets, scored.outcomes, strict=False)):
        stride = 1 if scored.examples else -(-len(outcome.actual) // _SAMPLE_POINTS)
        arrays[f"actual-{index}"] = outcome.actual[::stride][:_SAMPLE_POINTS]
        arrays[f"predicted-{index}"] = outcome.predicted[::stride][:_SAMPLE_POINTS]
        if 0 < (count := len(target.classes)) <= _CONFUSION_CLASSES:
            cells = np.bincount(outcome.actual * count + outcome.predicted, minlength=count * count)
            arrays[f"confusion-{index}"] = cells.reshape(count, count)
    files.write_arrays(path, arrays)
