"""Saves and restores everything that the next step depends on. Only the chief touches the files."""

from pathlib import Path

import numpy as np

from tfleet.engine import checkpoints
from tfleet.engine.callbacks import Callbacks
from tfleet.engine.collectives import Collectives
from tfleet.engine.train_step import TrainStep, assign, values_of
from tfleet.errors import InputError, TfleetError
from tfleet.ipc.link import Link
from tfleet.ipc.messages import (
    Checkpointed,
)


def diverged(step: int, what: str) -> InputError:
    return InputError(
        f"Training diverged by step {step}: {what}. Lower the learning rate, clip the gradients "
        "(global_clipnorm), or scale the target (train.scale_target: true)."
    )


class Checkpointer:
    def __init__(
        self, folder: Path, train_step: TrainStep, callbacks: Callbacks, collectives: Collectives, link: Link
    ) -> None:
        self._folder, self._train_step, self._callbacks, self._collectives, self._link = (
            folder,
            train_step,
            callbacks,
            collectives,
            link,
        )

    def save(self, step: int, *, finished: bool = False) -> None:
        own = np.concatenate([np.ravel(value) for value in values_of(self._train_step.metric_variables)])
        metrics = self._collectives.all_gather_values(own)
        if self._collectives.is_chief:
            state = values_of(self._train_step.state)
            if any(np.isnan(value).any() for value in state):
                raise diverged(step, "some weights are NaN")
            try:
                checkpoints.save(
                    self._folder,
                    checkpoints.Checkpoint(step, state, metrics, self._callbacks.dump(), finished),
                )
            except OSError as error:
                raise TfleetError(
                    f"Cannot write a checkpoint in {self._folder}: {error.strerror}. Earlier checkpoints and "
                    "the live model are intact. Make room, and run the same command again to resume."
                ) from None
        self._collectives.all_gather_values(
            [0]
        )  # no worker reports a checkpoint, or leaves, before it exists
        self._link.send(Checkpointed(step=step))

    def restore(self) -> tuple[int, bool]:
        """Gives all workers the newest checkpoint, or else the chief's first weights.

        Returns the step, and whether training had finished.
        """
        collectives, variables = self._collectives, self._train_step.metric_variables
        sizes = [int(np.prod(variable.shape)) for variable in variables]
        header, metrics = [0, 0], np.zeros((collectives.size, sum(sizes)))
        if collectives.is_chief and (found := checkpoints.latest(self._folder, self._link.note)):
            self._check(found)
            assign(self._train_step.state, found.state)
            self._callbacks.load(found.callbacks)
            header = [found.step, found.finished]
            if len(found.metrics) == collectives.size:
                metrics = found.metrics
            else:
                metrics[0] = found.metrics.sum(axis=0)
        self._callbacks.share()
        step, finished, *flat = collectives.all_gather_values([*header, *metrics.ravel()])[0]
        parts = np.split(np.reshape(flat, metrics.shape)[collectives.rank], np.cumsum(sizes)[:-1])
        assign(
            variables,
            [part.reshape(v.shape).astype(v.dtype) for v, part in zip(variables, parts, strict=True)],
        )
        return int(step), bool(finished)

    def _check(self, found: checkpoints.Checkpoint) -> None:
        if [value.shape for value in found.state] != [tuple(v.shape) for v in self._train_step.state]:
            raise TfleetError(
                f"The checkpoint at step {found.step} does not fit the model as it is built now. Something "
                f"that the model depends on has changed. Delete {self._folder.parent} to start again."
            )
