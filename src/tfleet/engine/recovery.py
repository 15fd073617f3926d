"""Saves and restores everything that the next step depends on. Only the chief touches the files."""

from pathlib import Path

import numpy as np

from tfleet.engine import checkpoints
from tfleet.engine.hooks import Hooks
from tfleet.engine.stepper import Stepper, assign, values_of
from tfleet.engine.team import Team
from tfleet.errors import InputError, TfleetError
from tfleet.link import Link


def diverged(step: int, what: str) -> InputError:
    return InputError(
        f"Training diverged by step {step}: {what}. Lower the learning rate, clip the gradients "
        "(global_clipnorm), or scale the target (train.scale_target: true)."
    )


class Recovery:
    def __init__(self, folder: Path, stepper: Stepper, hooks: Hooks, team: Team, link: Link) -> None:
        self._folder, self._stepper, self._hooks, self._team, self._link = folder, stepper, hooks, team, link

    def save(self, step: int, *, finished: bool = False) -> None:
        own = np.concatenate([np.ravel(value) for value in values_of(self._stepper.metric_variables)])
        metrics = self._team.poll(own)
        if self._team.is_chief:
            state = values_of(self._stepper.state)
            if any(np.isnan(value).any() for value in state):
                raise diverged(step, "some weights are NaN")
            try:
                checkpoints.save(
                    self._folder, checkpoints.Checkpoint(step, state, metrics, self._hooks.dump(), finished)
                )
            except OSError as error:
                raise TfleetError(
                    f"Cannot write a checkpoint in {self._folder}: {error.strerror}. Earlier checkpoints and "
                    "the live model are intact. Make room, and run the same command again to resume."
                ) from None
        self._team.poll([0])  # no worker reports a checkpoint, or leaves, before it exists
        self._link.send("checkpoint", step=step)

    def restore(self) -> tuple[int, bool]:
        """Gives all workers the newest checkpoint, or else the chief's first weights.

        Returns the step, and whether training had finished.
        """
        team, variables = self._team, self._stepper.metric_variables
        sizes = [int(np.prod(variable.shape)) for variable in variables]
        header, metrics = [0, 0], np.zeros((team.size, sum(sizes)))
        if team.is_chief and (found := checkpoints.latest(self._folder, self._link.note)):
            self._check(found)
            assign(self._stepper.state, found.state)
            self._hooks.load(found.callbacks)
            header = [found.step, found.finished]
            if len(found.metrics) == team.size:
                metrics = found.metrics
            else:
                metrics[0] = found.metrics.sum(axis=0)
        self._hooks.share()
        step, finished, *flat = team.poll([*header, *metrics.ravel()])[0]
        parts = np.split(np.reshape(flat, metrics.shape)[team.rank], np.cumsum(sizes)[:-1])
        assign(
            variables,
            [part.reshape(v.shape).astype(v.dtype) for v, part in zip(variables, parts, strict=True)],
        )
        return int(step), bool(finished)

    def _check(self, found: checkpoints.Checkpoint) -> None:
        if [value.shape for value in found.state] != [tuple(v.shape) for v in self._stepper.state]:
            raise TfleetError(
                f"The checkpoint at step {found.step} does not fit the model as it is built now. Something "
                f"that the model depends on has changed. Delete {self._folder.parent} to start again."
            )
