"""Scores a model, in this process or on a server, on a labelled file of any size."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfleet import wire
from tfleet.client import array_inputs, inputs
from tfleet.client.model import Description, Model, joined
from tfleet.data import labelled
from tfleet.data.serving_inputs import RequestBatch
from tfleet.errors import InputError
from tfleet.evaluate.metrics import metrics, score_requests
from tfleet.features.schema import Schema
from tfleet.job.data import DataSpec
from tfleet.runtime.artifact import Artifact


@dataclass(frozen=True)
class _Asked:
    model: Model
    schema: Schema

    def run(self, signature: str, feeds: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        rows = len(next(iter(feeds.values())))
        parts = array_inputs.slices(rows, sum(values.nbytes for values in feeds.values()) / rows)
        requests = ({name: values[part] for name, values in feeds.items()} for part in parts)
        return joined([self.model.run(signature, request) for request in requests]).outputs


def evaluate_file(model: Model, artifact: Artifact | None, spec: DataSpec) -> dict[str, Any]:
    """The metrics, the number of `rows` behind them, and the number left out as `trained_on`.

    Without the model's `artifact`, nothing tells which rows it trained on, and that number is None.
    """
    schema = artifact.schema if artifact else _described(model.describe(), spec.target)
    names = [target.name for target in schema.targets]
    if spec.target and [name.casefold() for name in spec.target] != [name.casefold() for name in names]:
        raise InputError(
            f"The model predicts {', '.join(names) or 'no target'}, not {', '.join(spec.target)}."
        )
    left_out = 0

    def unseen() -> Iterator[RequestBatch]:
        nonlocal left_out
        for batch in labelled.requests(spec, schema):
            kept = ~artifact.trained_on(batch.keys) if artifact else np.ones(len(batch.keys), bool)
            left_out += int((~kept).sum())
            if kept.any():
                feeds = {name: values[kept] for name, values in batch.feeds.items()}
                yield RequestBatch(
                    batch.signature, feeds, [each[kept] for each in batch.targets], batch.keys[kept]
                )

    scored = score_requests(_Asked(model, schema), unseen())
    if not scored.outcomes:
        raise InputError(
            f"The model trained on all {left_out:,} rows of {spec.path[0].name}, so they say nothing about "
            "new ones. Expected some rows that it has not seen."
        )
    found = metrics(scored.outcomes, schema)
    return {"rows": len(scored.keys), "trained_on": left_out if artifact else None, "metrics": found}


def is_same_model(description: Description, artifact: Artifact) -> bool:
    """Another store can have a version of the same name and number."""
    schema = artifact.schema
    classes = [target.classes for target in schema.targets if target.classes]
    columns = [column.name for column in schema.columns]
    return (list(description.schema.columns), list(description.schema.classes.values())) == (columns, classes)


def _described(description: Description, given: list[str]) -> Schema:
    """As much of a schema as a server tells, which is enough for a target of one value a row."""
    about, images = description.schema, inputs.takes_images(description)
    signature = wire.PIXELS_SIGNATURE if images else wire.DEFAULT_SIGNATURE
    arrays = [
        {"shape": (spec.shape or ())[1:]}
        | ({"image": True} if images else {"name": name, "dtype": spec.dtype.name})
        for name, spec in ({} if about.columns else description.inputs(signature)).items()
    ]
    targets = []
    for output, tensor in sorted(description.signatures[signature].outputs.items()):
        if output.partition("_")[0] != "prediction":
            continue
        name = output.partition("_")[2] or next(iter(given), None)
        if not name or len(tensor.tensor_shape.dim) > 1:
            alone = "" if name else ", or name its target with --target"
            raise InputError(
                f"The store does not have the server's version. Name one that does with --store{alone}."
            )
        classes = about.classes.get(output.replace("prediction", "probabilities", 1), [])
        targets.append({"name": name, "classes": classes, "class_counts": [1] * len(classes)})
    columns = [{"name": name, "kind": kind} for name, kind in about.columns.items()]
    schema = Schema.model_validate({"columns": columns, "arrays": arrays, "targets": targets})
    schema.key = [schema.features[0].name]
    return schema
