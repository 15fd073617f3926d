"""Loads an export as TensorFlow Serving does, in a process that never saw the model's code, and judges it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tfleet.data.prepared import Prepared
from tfleet.errors import TfleetError
from tfleet.export import gate, scores
from tfleet.link import Link
from tfleet.model import features
from tfleet.model.targets import class_weights
from tfleet.runtime import Servable
from tfleet.store.run import PROOF_ROWS, Run

_CHUNK_ROWS = 512
_UNSERVABLE_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc", "XlaCallModule"}


def main(link: Link, *, run: str, draft: str, live: int | None) -> None:
    place = Run(Path(run))
    data = Prepared(place.data)
    _check_ops(Path(draft))
    try:
        servable = Servable(Path(draft))
    except tf.errors.OpError as error:
        raise TfleetError(f"The export does not load, so it was not published: {error.message}") from None
    with servable:
        _reproduce(servable, place, data)
        train = place.plan.job.train
        weights = class_weights(data.schema, train) if train.class_weight else None
        scored = scores.score(servable, data, data.schema, weights)
        if not data.schema.targets and scored.outcomes:
            scored.outcomes[0].constant_error = _mean_input_error(data)
        verdict = gate.judge(place, data, servable, scored, live, weights)
    scores.save_sample(scored, data.schema, place.predictions)
    link.send("result", metrics=scores.metrics(scored, data.schema), gate=verdict.model_dump())


def _mean_input_error(data: Prepared) -> np.ndarray:
    """For each test row, the error of an autoencoder that always answers with the mean training row."""

    def inputs(split: Any) -> Iterator[np.ndarray]:
        for start in range(0, data.rows(split), _CHUNK_ROWS):
            rows = {
                name: tf.constant(a[start : start + _CHUNK_ROWS]) for name, a in data.arrays(split).items()
            }
            (values,) = features.encode(data.schema, rows).values()
            yield values.numpy().reshape(len(values), -1)

    mean = sum(chunk.sum(axis=0, dtype=np.float64) for chunk in inputs("train")) / data.rows("train")
    return np.concatenate([np.square(chunk - mean).mean(axis=1) for chunk in inputs("test")])


def _check_ops(folder: Path) -> None:
    saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    used = {op.name for op in saved.meta_graphs[0].meta_info_def.stripped_op_list.op}
    if found := sorted(used & _UNSERVABLE_OPS):
        raise TfleetError(
            f"The model uses {', '.join(found)}, which TensorFlow Serving cannot run, so it was not "
            "published. Write that part with keras.ops."
        )


def _reproduce(servable: Servable, run: Run, data: Prepared) -> None:
    """The export, given raw rows, must answer as the trained model did on the same rows prepared."""
    replies = [servable.run(batch.signature, batch.feeds) for batch in data.raw("train", limit=PROOF_ROWS)]
    # Reduced precision, and a GPU's TF32, round differently from the export's float32.
    exact = run.plan.job.train.precision == "float32" and not run.load("trained")["gpu"]
    tolerance = 1e-3 if exact else 0.1
    with np.load(run.expected) as expected:
        for name in replies[0]:
            served = np.concatenate([reply[name] for reply in replies])
            if served.dtype == object:
                continue  # a class follows from its probabilities, and may differ on a tie
            if not np.isfinite(served).all():
                raise TfleetError(
                    f"The export's {name} is not finite on training rows, so it was not published."
                )
            if name in expected:
                trained = expected[name]
                spread = (
                    1 if name.startswith("probabilities") else trained.std() + 0.01 * np.abs(trained).max()
                )
                if (worst := np.abs(served - trained).max()) > tolerance * spread + 1e-7:
                    raise TfleetError(
                        f"The export's {name} differs from the trained model's by up to {worst:.3g}, so "
                        "it was not published. Does the model depend on more than its weights and inputs?"
                    )
