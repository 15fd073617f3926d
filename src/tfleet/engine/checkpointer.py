"""Saves and restores everything that the next step depends on. Only the chief touches the files."""

import math
import pickle
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfleet.engine import checkpoints, divergence
from tfleet.engine.callbacks import Callbacks, Recompiled
from tfleet.engine.checkpoints import Checkpoint, Health
from tfleet.engine.collectives import Collectives
from tfleet.engine.train_step import TrainStep, assign, values_of
from tfleet.errors import InputError, TfleetError
from tfleet.ipc.link import Link
from tfleet.ipc.messages import Checkpointed
from tfleet.store import files
from tfleet.store.run import Run

# A state up to this size is copied in memory. A larger one is copied straight into the file, which the
# kernel buffers, and only the wait for the disk is left to the background.
COPY_BYTES = 256 << 20


class Start(NamedTuple):
    step: int = 0
    finished: bool = False
    continued: bool = False  # from another run's checkpoint


class Checkpointer:
    def __init__(
        self, run: Run, train_step: TrainStep, callbacks: Callbacks, collectives: Collectives, link: Link
    ) -> None:
        self._run, self._folder, self._train_step = run, run.checkpoints, train_step
        self._callbacks, self._collectives, self._link = callbacks, collectives, link
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._written = self._announced = -1
        self.health = Health()

    @property
    def written(self) -> int:
        """On the chief: the step of the last checkpoint on the disk. Raises if writing one failed."""
        if self._writing and self._writing.done():
            self.wait()
        return self._written

    def announce(self, written: int) -> None:
        """Tells another worker's supervisor of the chief's checkpoint, by which it counts progress."""
        if written > self._announced and not self._collectives.is_chief:
            self._announced = written
            self._link.send(Checkpointed(step=written))

    def save(self, step: int, loss: float | None, *, finished: bool = False, wait: bool = False) -> None:
        """Returns once the state is copied, or with `wait` once every worker knows that it is on the disk."""
        own = np.concatenate([[], *(np.ravel(v) for v in values_of(self._train_step.metric_variables))])
        metrics = self._collectives.all_gather_values(own)
        if self._collectives.is_chief:
            with self._collectives.watchdog.paused():
                self.wait()
                self._begin(step, loss, metrics, finished)
                if wait:
                    self.wait()
        if wait:
            self.announce(self._collectives.broadcast(step))

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            with self._explaining():
                writing.result()

    def restore(self) -> Start:
        """Gives all workers the newest checkpoint, or the one to continue from, or the chief's state."""
        collectives, known = self._collectives, len(self._callbacks.recompiled)
        start, metrics = Start(), None
        if collectives.is_chief:
            with collectives.watchdog.paused():
                if found := checkpoints.latest(self._folder, self._link.note):
                    start, metrics = self._resume(found), found.metrics
                elif source := self._run.plan.job.train.continue_from:
                    start = self._continue(Run(self._run.path.with_name(str(source))))
                if self.health.largest_weight is None:
                    self.health.largest_weight = divergence.largest(self._train_step.model.trainable_weights)
        self._callbacks.share(known)
        start, metrics = collectives.broadcast((start, metrics))
        if metrics is not None:
            same = len(metrics) == collectives.size
            own = metrics[collectives.rank] if same else metrics.sum(axis=0) * collectives.is_chief
            variables = self._train_step.metric_variables
            parts = np.split(own, np.cumsum([math.prod(v.shape) for v in variables], dtype=int))
            assign(
                variables,
                [p.reshape(v.shape).astype(v.dtype) for v, p in zip(variables, parts, strict=False)],
            )
        return start

    def _begin(self, step: int, loss: float | None, metrics: np.ndarray, finished: bool) -> None:
        state = self._train_step.state
        checkpoint = Checkpoint(
            step=step,
            shapes={name: tuple(variable.shape) for name, variable in state.items()},
            metrics=metrics,
            callbacks=self._callbacks.dump(),
            recompiles=pickle.dumps([tuple(each) for each in self._callbacks.recompiled]),
            finished=finished,
            steps_per_epoch=self._train_step.adapter.task.steps_per_epoch,
        )
        largest = divergence.largest(self._train_step.model.trainable_weights)
        self.health = checkpoint.health = divergence.judge(self.health, largest, loss, finished=finished)

        def values() -> Iterator[np.ndarray]:
            for variable in state.values():
                # Infinities may be meant, as in a mask.
                if math.isnan(divergence.magnitude(value := np.asarray(variable.numpy()))):
                    raise divergence.diverged(self._run, step, "some weights are NaN")
                yield value

        size = sum(math.prod(v.shape) * tf.as_dtype(v.dtype).size for v in state.values())
        copied = list(values()) if size <= COPY_BYTES else None
        with self._explaining(), ExitStack() as stack:
            self._folder.mkdir(exist_ok=True)
            draft = stack.enter_context(files.scratch(self._folder))
            if copied is None:
                checkpoints.write(draft, checkpoint, values())
            cleaning = stack.pop_all()

        def finish() -> None:
            with cleaning:
                if copied is not None:
                    checkpoints.write(draft, checkpoint, copied)
                checkpoints.commit(draft, checkpoint)
            self._written = step
            self._link.send(Checkpointed(step=step))

        self._writing = self._writer.submit(finish)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TfleetError(
                f"Cannot write a checkpoint in {self._folder}: {error.strerror}. Earlier checkpoints and "
                "the live model are intact. Make room, and run the same command again to resume."
            ) from None

    def _recompiles(self, found: Checkpoint) -> list[Recompiled]:
        """Those of a checkpoint that `on_train_begin` has not just made again."""
        every = pickle.loads(found.recompiles) if found.recompiles else []
        return [Recompiled(*each) for each in every[len(self._callbacks.recompiled) :]]

    def _resume(self, found: Checkpoint) -> Start:
        for each in self._recompiles(found):
            self._callbacks.repeat(each)
        step = self._train_step
        if (variables := found.match(step.adapter.named_weights() | step.optimizer_variables)) is None:
            raise TfleetError(
                f"The checkpoint at step {found.step} does not fit the model as it is built now. Something "
                f"that the model depends on has changed. Delete {self._folder.parent} to start again."
            )
        found.load(self._folder, variables | found.having(step.other_variables))
        self._callbacks.load(found.callbacks)
        self.health = found.health
        return Start(found.step, found.finished)

    def _continue(self, source: Run) -> Start:
        """Takes another run's weights, step and optimizer slots. All settings stay as they were built."""
        where, step = f"train.continue_from: run {source.number} of {source.name}", self._train_step
        if not (found := checkpoints.latest(source.checkpoints, self._link.note, good=True)):
            others = [
                r.number for r in Run.all(source.store, source.name) if any(r.checkpoints.glob("*.npz"))
            ]
            raise InputError(f"{where} has no good checkpoint. The runs that have checkpoints are {others}.")
        if source.plan.data != self._run.plan.data:
            raise InputError(
                f"{where} trained on other data, or with other data settings, so its scales and codes "
                "differ. Use the same data, or train.start_from to start from a version."
            )
        for each in self._recompiles(found):
            if not self._callbacks.call_again(each):
                self._link.note(f"A callback compiled run {source.number} again, and none does so now.")
        if (weights := found.match(step.adapter.named_weights())) is None:
            raise InputError(f"{where} has other layers than this model. Keep them, or remove that key.")
        slots = found.having(step.optimizer_variables)
        if not found.named:
            slots = found.match(weights | step.optimizer_variables) or {}
        slots = {name: variable for name, variable in slots.items() if variable.name != "learning_rate"}
        found.load(source.checkpoints, weights | slots)
        # With another batch size, the same point in the same epoch.
        steps = step.adapter.task.steps_per_epoch
        start = found.step * steps // (found.steps_per_epoch or steps)
        self._link.note(f"Continuing from step {found.step} of run {source.number}.")
        return Start(start, continued=True)
