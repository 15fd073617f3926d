"""Tells whether training is on course, so that the last checkpoint from before it left is kept."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfleet.engine import checkpoints
from tfleet.engine.checkpoints import Health
from tfleet.errors import InputError
from tfleet.store.run import Run

_GROWTH = 10  # of the largest weight from one checkpoint to the next
_FINAL_GROWTH = 1000  # a short run's last checkpoint is also its first


def diverged(run: Run, step: int, what: str) -> InputError:
    advice = (
        f"Training diverged by step {step}: {what}. Lower the learning rate, clip the gradients "
        "(global_clipnorm), or scale the target (train.scale_target: true)."
    )
    if (good := checkpoints.last_good_step(run.checkpoints)) is not None:
        advice += (
            f" Run {run.number} has a good checkpoint from step {good}. To go on from there with the changed "
            f"setting, set train.continue_from: {run.number}."
        )
    return InputError(advice)


def magnitude(value: np.ndarray) -> float:
    """The largest absolute value, or NaN if there is one. It takes no copy of the array."""
    if not value.size or value.dtype.kind != "f":
        return 0.0
    return float(np.maximum(value.max(), -value.min()))


def largest(weights: Iterable[Any]) -> float:
    return float(np.max([0.0, *(magnitude(weight.numpy()) for weight in weights)]))


def judge(earlier: Health, largest_weight: float, loss: float | None, *, finished: bool) -> Health:
    """Not good if the weights have leapt since the last checkpoint, or the loss is twice the first one.

    A false alarm only keeps one older checkpoint for longer.
    """
    first = loss if earlier.first_loss is None else earlier.first_loss
    limit = (_FINAL_GROWTH if finished else _GROWTH) * max(earlier.largest_weight or 0, 1)
    steady = math.isfinite(largest_weight) and largest_weight <= limit
    # Without a loss to show that all is well again, weights that stay large stay suspect.
    learning = earlier.good if loss is None or first is None else loss <= first + abs(first)
    return Health(steady and learning, largest_weight, first)
