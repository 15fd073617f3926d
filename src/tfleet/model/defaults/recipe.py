"""What the default models share: their losses, their optimizer, and keeping the best epoch."""

import math
import re

import keras
import numpy as np

from tfleet.features.specs import Output
from tfleet.model.task import Task


def loss(output: Output) -> keras.Loss:
    if output.kind == "regression":
        return keras.losses.MeanSquaredError()
    if output.kind in ("binary", "multilabel"):
        return keras.losses.BinaryCrossentropy(from_logits=True)
    return keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def head_names(task: Task) -> list[str]:
    """Layer names, which show in the logs. The number keeps them apart once TensorFlow can spell them."""
    return [f"{n}_{re.sub(r'[^A-Za-z0-9]+', '_', name)}" for n, name in enumerate(task.outputs, 1)]


def optimizer(task: Task, rate: float, weight_decay: float) -> keras.Optimizer:
    """AdamW, warming up to `rate` and then falling along a cosine."""
    steps = task.epochs * task.steps_per_epoch
    warmup = steps // 20 + 1
    rates = keras.optimizers.schedules.CosineDecay(
        rate / warmup, max(1, steps - warmup), warmup_target=rate, warmup_steps=warmup
    )
    return keras.optimizers.AdamW(rates, weight_decay, beta_2=0.95)


class BestEpoch(keras.callbacks.Callback):
    """Ends with the last epoch whose validation loss was within noise of the lowest, if any rows validate.

    The very lowest is often a lucky epoch, from before the learning rate had settled.
    """

    def __init__(self, training_rows: int) -> None:
        super().__init__()
        self.noise = min(0.1, 2 / math.sqrt(training_rows))
        self.lowest = math.inf
        self.weights: list[np.ndarray] = []

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if logs.get("val_loss", math.inf) < self.lowest * (1 + self.noise):
            self.lowest, self.weights = min(self.lowest, logs["val_loss"]), self.model.get_weights()

    def on_train_end(self, logs: dict[str, float] | None = None) -> None:
        if self.weights:
            self.model.set_weights(self.weights)
