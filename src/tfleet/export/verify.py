"""Checks an export as TensorFlow Serving would load it, in a process that never saw the model's code."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from tfleet.compat import tensorflow_internals
from tfleet.data.dataset import Dataset
from tfleet.errors import TfleetError
from tfleet.model.exportable import unservable_ops
from tfleet.runtime.artifact import Artifact
from tfleet.store.run import VERIFY_ROWS


def verify(artifact: Artifact, data: Dataset, expected: Path, tolerance: float) -> None:
    """The export, given the first training rows raw, must give the answers that are stored in `expected`."""
    if problem := unservable_ops(tensorflow_internals.saved_model_ops(artifact.path)):
        raise TfleetError(f"The export was not published. {problem}")
    try:
        run = artifact.servable.run
    except tf.errors.OpError as error:
        raise TfleetError(f"The export does not load, so it was not published: {error.message}") from None
    replies = [run(batch.signature, batch.feeds) for batch in data.requests("train", limit=VERIFY_ROWS)]
    with np.load(expected) as answers:
        for name in replies[0]:
            served = np.concatenate([reply[name] for reply in replies])
            if served.dtype != object:  # a class follows from its probabilities, and may differ on a tie
                _compare(name, served, answers.get(name), tolerance)


def _compare(name: str, served: np.ndarray, trained: np.ndarray | None, tolerance: float) -> None:
    if not np.isfinite(served).all():
        raise TfleetError(f"The export's {name} is not finite on training rows, so it was not published.")
    if trained is None:
        return
    spread = 1 if name.startswith("probabilities") else trained.std() + 0.01 * np.abs(trained).max()
    if (worst := np.abs(served.astype(np.float64) - trained).max()) > tolerance * spread + 1e-7:
        raise TfleetError(
            f"The export's {name} differs from the trained model's by up to {worst:.3g}, so "
            "it was not published. Does the model depend on more than its weights and inputs?"
        )
