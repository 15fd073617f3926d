"""The outer loop: epochs, validation, callbacks, and the sync points where workers agree what is next."""

import math
import time

import numpy as np
import tensorflow as tf

from tfleet.data.dataset import Dataset
from tfleet.engine import xla
from tfleet.engine.callbacks import Callbacks
from tfleet.engine.checkpointer import Checkpointer
from tfleet.engine.collectives import Collectives
from tfleet.engine.devices import gpu_bytes
from tfleet.engine.divergence import diverged
from tfleet.engine.inner_loop import InnerLoop
from tfleet.engine.summary_writer import SummaryWriter
from tfleet.engine.sync_schedule import SyncSchedule
from tfleet.engine.train_step import TrainStep
from tfleet.engine.window_feed import WindowFeed
from tfleet.errors import InputError, Interrupted
from tfleet.features.base import Tensors
from tfleet.ipc.link import Link
from tfleet.ipc.messages import EpochLogs, Progress, Started
from tfleet.model.adapter import ModelAdapter
from tfleet.model.build import as_tensors, first_rows
from tfleet.model.failures import cause, refusing
from tfleet.store.run import Run

Logs = dict[str, float]
_TEST_BATCH_HOOKS = ("on_test_batch_begin", "on_test_batch_end")


def _named(keys: list[str], results: tf.Tensor) -> Logs:
    return dict(zip(keys, results.numpy().tolist(), strict=True))


class Trainer:
    """Every worker runs this loop. The chief makes each decision that depends on the time, and sends it."""

    def __init__(
        self, adapter: ModelAdapter, data: Dataset, collectives: Collectives, run: Run, link: Link
    ) -> None:
        self._collectives, self._run, self._link, self._settings = collectives, run, link, adapter.train
        self._task, self._model = adapter.task, adapter.model
        size, seed = self._task.batch_size, adapter.train.seed if adapter.train.shuffle else None
        place = collectives.rank, collectives.size
        self._train = WindowFeed(data.batches("train", size, seed).for_worker(*place))
        self._validation = WindowFeed(data.batches("validation", size, None).whole_batches(*place))
        self._data, self._sample = data, first_rows(data, min(size, 16))
        self.train_step = TrainStep(adapter, collectives.rank)
        self._trace()
        self.callbacks = Callbacks(self.train_step, collectives, self._retrace)
        self._checkpointer = Checkpointer(run, self.train_step, self.callbacks, collectives, link)
        self._summaries: SummaryWriter | None = None
        self._epochs: list[EpochLogs] = []  # finished since the last report
        self._logs: Logs = {}
        self.step, self.examples_per_second = 0, 0.0
        self.has_trained = False  # whether this process has seen the results of a step

    def run(self) -> None:
        """Trains to the end, from the newest checkpoint if there is one."""
        self.callbacks.call("on_train_begin", {})
        self.step, finished, continued = self._checkpointer.restore()
        epoch, done = divmod(self.step, self._task.steps_per_epoch)
        if self.step:
            self.callbacks.mark_traced()
        if continued:
            if done:  # the callbacks are new, and one may set the learning rate here
                self.callbacks.call("on_epoch_begin", epoch, {})
            self._checkpointer.save(self.step, None, wait=True)
        total = self._task.epochs * self._task.steps_per_epoch
        self._link.send(
            Started(step=self.step, steps=total, epochs=self._task.epochs, xla=self.inner_loop.xla)
        )
        self.schedule = SyncSchedule(self.step, self._settings.checkpoint_seconds)
        self._next_sync = self.step + 1
        if finished:
            return
        if self._collectives.is_chief:
            self._summaries = SummaryWriter(self._run.tensorboard, epoch)
            if self.inner_loop.step_graph and not self.step:
                self._summaries.graph(self.inner_loop.step_graph)
        while self.step < total and not self.callbacks.stopped:
            self._sync_if_due()
            self._epoch()
        self._report()
        if self._model.optimizer is not None and self._model.optimizer.built:
            self._model.optimizer.finalize_variable_values(self._model.trainable_weights)
        self.examples_per_second = self.schedule.examples_per_second
        self.callbacks.call("on_train_end", self._logs)
        self._checkpointer.save(self.step, self._logs.get("loss"), finished=True, wait=True)

    def _trace(self) -> None:
        self.train_step.prepare(self._sample, validate=bool(self._data.rows("validation")))
        with refusing("The model's train_step cannot be traced into a graph, as train.eager: false needs"):
            self.inner_loop = InnerLoop(self.train_step, self._collectives, self._sample)
        self._choose_compiler()

    def _retrace(self) -> None:
        self._trace()
        self._checkpointer.health.first_loss = None  # the loss may be another one now

    def _choose_compiler(self) -> None:
        wanted, loop = self._settings.xla, self.inner_loop
        if wanted is True and self.train_step.eager:
            raise InputError("train.xla is true, but eager steps are not compiled. Remove one of the two.")
        on_gpu, workers = self._collectives.on_gpu, self._collectives.size
        suits = not self.train_step.eager and xla.suits(loop.ops, self._task, on_gpu=on_gpu, workers=workers)
        if not (suits if wanted == "auto" else wanted):
            return
        xla.tune(loop.ops)
        loop.compile(xla=True)
        if not loop.compiles_loop:  # what XLA cannot compile has been left out
            return
        try:  # a call that takes no step, and so only compiles
            (_, window), batches = next(self._train.windows(0)), self._train.batches
            loop.train(window, tf.constant(batches.order(0, 0)), tf.constant([0, 0, 0]), batches.length(0))
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) as error:
            if wanted is True:
                raise InputError(
                    f"train.xla is true, but XLA cannot compile this model: {cause(error)}."
                ) from None
            loop.compile(xla=False)

    def _epoch(self) -> None:
        batches = self._train.batches
        epoch, done = divmod(self.step, batches.steps)
        if not done:
            self.callbacks.call("on_epoch_begin", epoch, {})
        per_window = batches.window_rows // batches.batch_size
        for index, window in self._train.windows(epoch, done // per_window):
            order, rows = tf.convert_to_tensor(batches.order(epoch, index)), batches.length(index)
            offset = epoch * batches.steps + index * per_window
            end = offset + math.ceil(rows / batches.batch_size)
            while self.step < end and not self.callbacks.stopped:
                self._advance(window, order, rows, offset, min(end, self._next_sync))
                if self.step % batches.steps and not self.callbacks.stopped:
                    self._sync_if_due()
            if self.callbacks.stopped:
                break
        self._finish_epoch(epoch)

    def _advance(self, window: Tensors, order: tf.Tensor, rows: int, offset: int, stop: int) -> None:
        batch = self.step % self._task.steps_per_epoch
        if self.callbacks.every_step:
            stop = self.step + 1
            self.callbacks.call("on_train_batch_begin", batch, {})
        first, last, size = self.step - offset, stop - offset, self._task.batch_size
        self.inner_loop.train(window, order, tf.convert_to_tensor([first, last, offset], tf.int32), rows)
        self.schedule.count(min(last * size, rows) - first * size)
        self.step = stop
        self.callbacks.mark_traced()
        self._collectives.watchdog.progress()
        if self.callbacks.every_step:
            self.callbacks.call("on_train_batch_end", batch, self._peek())

    def _finish_epoch(self, epoch: int) -> None:
        # One call reads the training's results and validates, unless a callback comes between the two.
        apart = not self.train_step.test_keys or self.callbacks.uses("on_test_begin", *_TEST_BATCH_HOOKS)
        logs = self._checked(*self.inner_loop.score({}, True, False)) if apart else {}
        if self.train_step.test_keys:
            self.callbacks.call("on_test_begin", {})
            *trained, tested = self._validate(epoch, first=not apart)
            logs, validated = logs or self._checked(*trained), _named(self.train_step.test_keys, tested)
            self.callbacks.call("on_test_end", validated)
            logs |= {f"val_{key}": value for key, value in validated.items()}
        self.callbacks.call("on_epoch_end", epoch, logs)
        self._logs = {
            key: float(value) for key, value in logs.items() if isinstance(value, int | float | np.number)
        }
        self._epochs.append(EpochLogs(epoch=epoch + 1, step=self.step, logs=self._logs))
        if self._summaries and (self._settings.histograms or self.callbacks.histograms):
            self._summaries.histograms(epoch, self._model.weights)
        self.schedule.mark()

    def _validate(self, epoch: int, *, first: bool) -> list[tf.Tensor]:
        results = []
        if not self.callbacks.uses(*_TEST_BATCH_HOOKS):
            last = self._validation.batches.windows - 1
            for index, window in self._validation.windows(epoch):
                results += self.inner_loop.score(window, first and index == 0, index >= last)
                self._collectives.watchdog.progress()
            return results
        # These hooks see each batch in turn, so the chief takes them all.
        for index, rows in enumerate(self._data.chunks("validation", self._task.batch_size)):
            self.callbacks.call("on_test_batch_begin", index, {})
            if self._collectives.is_chief:
                self.inner_loop.score(as_tensors(rows), False, False)
            logs = _named(self.train_step.test_keys, self.inner_loop.peek_test())
            self.callbacks.call("on_test_batch_end", index, logs)
        return self.inner_loop.score({}, False, True)

    def _peek(self) -> Logs:
        return self._checked(self.inner_loop.peek())

    def _checked(self, results: tf.Tensor) -> Logs:
        logs = _named(self.train_step.train_keys, results)
        self.has_trained = True
        if not math.isfinite(logs.get("loss", 0)):
            self._checkpointer.wait()
            raise diverged(self._run, self.step, f"the loss is {logs['loss']}")
        if self._checkpointer.health.first_loss is None:
            self._checkpointer.health.first_loss = logs.get("loss")
        return logs

    def _sync_if_due(self) -> None:
        if self.step < self._next_sync:
            return
        votes = [
            self._link.stop_requested,
            self.schedule.checkpoint_due,
            self.schedule.steps_to_next_sync(self.step),
            self._checkpointer.written,
        ]
        table = self._collectives.all_gather_values(votes)
        stop, (_, due, steps, written) = table[:, 0].any(), table[0]
        self._checkpointer.announce(int(written))
        self._next_sync = self.step + int(steps)
        if not self._epochs:
            self._logs = self._logs | self._peek()
        self._report()
        if stop or due:
            start = time.perf_counter()
            self._checkpointer.save(self.step, self._logs.get("loss"), wait=bool(stop))
            self.schedule.checkpointed(time.perf_counter() - start)
        if stop:
            raise Interrupted(f"Stopped at step {self.step}. Run the same command again to resume.")

    def _report(self) -> None:
        epochs, self._epochs = self._epochs, []
        if self._summaries:
            for entry in epochs:
                self._summaries.scalars(entry.epoch - 1, entry.logs)
            self._summaries.flush()
        progress = Progress(
            step=self.step,
            epoch=self.step // self._task.steps_per_epoch,
            logs=self._logs,
            examples_per_second=self.schedule.examples_per_second,
            step_seconds=self.schedule.step_seconds,
            gpu_bytes=gpu_bytes() if self._collectives.on_gpu else None,
            epochs=epochs,
        )
        self._link.send(progress)
