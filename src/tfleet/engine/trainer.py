"""The outer loop: epochs, validation, callbacks, and the sync points where workers agree what is next."""

import math
import time

import numpy as np
import tensorflow as tf

from tfleet.data.dataset import Dataset
from tfleet.engine import xla
from tfleet.engine.callbacks import Callbacks
from tfleet.engine.checkpointer import Checkpointer, diverged
from tfleet.engine.collectives import Collectives
from tfleet.engine.inner_loop import InnerLoop
from tfleet.engine.summary_writer import SummaryWriter
from tfleet.engine.sync_schedule import SyncSchedule
from tfleet.engine.train_step import TrainStep
from tfleet.engine.window_feed import WindowFeed
from tfleet.errors import InputError, Interrupted
from tfleet.features.base import Tensors
from tfleet.ipc.link import Link
from tfleet.ipc.messages import (
    EpochLogs,
    Progress,
    Started,
)
from tfleet.model.adapter import ModelAdapter
from tfleet.model.build import first_rows
from tfleet.store.run import Run

Logs = dict[str, float]


class Trainer:
    """Every worker runs this loop. The chief makes each decision that depends on the time, and sends it."""

    def __init__(
        self, adapter: ModelAdapter, data: Dataset, collectives: Collectives, run: Run, link: Link
    ) -> None:
        self._collectives, self._run, self._link, self._settings = collectives, run, link, adapter.train
        self._task, self._model = adapter.task, adapter.model
        size, seed = self._task.batch_size, adapter.train.seed if adapter.train.shuffle else None
        self._train = WindowFeed(data.batches("train", size, seed))
        self._validation = (
            WindowFeed(data.batches("validation", size, None)) if data.rows("validation") else None
        )
        sample = first_rows(data, min(size, 16))
        self._train_step = TrainStep(adapter, collectives.rank)
        self._train_step.prepare(sample, validate=bool(self._validation))
        self._callbacks = Callbacks(self._train_step, collectives, validate=bool(self._validation))
        self.inner_loop = InnerLoop(
            self._train_step, collectives, sample, eager=adapter.train.eager or self._model.run_eagerly
        )
        self._checkpointer = Checkpointer(
            run.checkpoints, self._train_step, self._callbacks, collectives, link
        )
        self._summaries: SummaryWriter | None = None
        self._epochs: list[EpochLogs] = []  # finished since the last report
        self._logs: Logs = {}
        self.step, self.examples_per_second = 0, 0.0

    def run(self) -> None:
        """Trains to the end, from the newest checkpoint if there is one."""
        self._callbacks.call("on_train_begin", {})
        self.step, finished = self._checkpointer.restore()
        self._choose_compiler()
        total = self._task.epochs * self._task.steps_per_epoch
        self._link.send(
            Started(step=self.step, steps=total, epochs=self._task.epochs, xla=self.inner_loop.xla)
        )
        self.schedule = SyncSchedule(self.step, self._settings.checkpoint_seconds)
        self._next_sync = self.step + 1
        if finished:
            return
        if self._collectives.is_chief:
            self._summaries = SummaryWriter(self._run.tensorboard, self.step // self._task.steps_per_epoch)
            if self.inner_loop.step_graph and not self.step:
                self._summaries.graph(self.inner_loop.step_graph)
        while self.step < total and not self._callbacks.stopped:
            self._sync_if_due()
            self._epoch()
        self._report()
        if self._model.optimizer is not None and self._model.optimizer.built:
            self._model.optimizer.finalize_variable_values(self._model.trainable_weights)
        self.examples_per_second = self.schedule.examples_per_second
        self._callbacks.call("on_train_end", self._logs)
        self._checkpointer.save(self.step, finished=True)

    def _choose_compiler(self) -> None:
        wanted = self._settings.xla
        if wanted is True and not self.inner_loop.can_compile:
            raise InputError("train.xla is true, but XLA compiles neither eager steps nor all-reduce.")
        suits = self.inner_loop.can_compile and xla.suits(
            self.inner_loop.ops, self._task, on_gpu=self._collectives.on_gpu
        )
        if not (suits if wanted == "auto" else wanted):
            return
        xla.tune(self.inner_loop.ops)
        self.inner_loop.compile(xla=True)
        try:  # a call that takes no step, and so only compiles
            _, window = next(self._train.windows(0))
            self.inner_loop.train(window, tf.constant(self._train.batches.order(0, 0)), tf.zeros(3, tf.int32))
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) as error:
            if wanted is True:
                raise InputError(
                    f"train.xla is true, but XLA cannot compile this model: {error.message}"
                ) from None
            self.inner_loop.compile(xla=False)

    def _epoch(self) -> None:
        batches = self._train.batches
        epoch, done = divmod(self.step, batches.steps)
        if not done:
            self._callbacks.call("on_epoch_begin", epoch, {})
        per_window = batches.window_rows // batches.batch_size
        for index, window in self._train.windows(epoch, done // per_window):
            order = tf.convert_to_tensor(batches.order(epoch, index))
            offset = epoch * batches.steps + index * per_window
            end = offset + math.ceil(len(order) / batches.batch_size)
            while self.step < end and not self._callbacks.stopped:
                self._advance(window, order, offset, min(end, self._next_sync))
                if self.step % batches.steps and not self._callbacks.stopped:
                    self._sync_if_due()
            if self._callbacks.stopped:
                break
        self._finish_epoch(epoch)

    def _advance(self, window: Tensors, order: tf.Tensor, offset: int, stop: int) -> None:
        batch = self.step % self._task.steps_per_epoch
        if self._callbacks.every_step:
            stop = self.step + 1
            self._callbacks.call("on_train_batch_begin", batch, {})
        first, last, size = self.step - offset, stop - offset, self._task.batch_size
        self.inner_loop.train(window, order, tf.convert_to_tensor([first, last, offset], tf.int32))
        self.schedule.count(min(last * size, len(order)) - first * size)
        self.step = stop
        if self._callbacks.every_step:
            self._callbacks.call("on_train_batch_end", batch, self._peek())

    def _finish_epoch(self, epoch: int) -> None:
        if self._validation:
            self._callbacks.call("on_test_begin", {})
            last = self._validation.batches.windows - 1
            windows = self._validation.windows(epoch)
            results = [r for i, window in windows for r in self.inner_loop.score(window, i == 0, i == last)]
            validated = dict(zip(self._train_step.test_keys, results[1].numpy().tolist(), strict=True))
            self._callbacks.call("on_test_end", validated)
        else:
            results, validated = self.inner_loop.score({}, True, True), {}
        logs = self._checked(results[0]) | {f"val_{key}": value for key, value in validated.items()}
        self._callbacks.call("on_epoch_end", epoch, logs)
        self._logs = {
            key: float(value) for key, value in logs.items() if isinstance(value, int | float | np.number)
        }
        self._epochs.append(EpochLogs(epoch=epoch + 1, step=self.step, logs=self._logs))
        if self._summaries and self._settings.histograms:
            self._summaries.histograms(epoch, self._model.weights)
        self.schedule.mark()

    def _peek(self) -> Logs:
        return self._checked(self.inner_loop.peek())

    def _checked(self, results: tf.Tensor) -> Logs:
        logs = dict(zip(self._train_step.train_keys, results.numpy().tolist(), strict=True))
        if not math.isfinite(logs.get("loss", 0)):
            raise diverged(self.step, f"the loss is {logs['loss']}")
        return logs

    def _sync_if_due(self) -> None:
        if self.step < self._next_sync:
            return
        votes = [
            self._link.stop_requested,
            self.schedule.checkpoint_due,
            self.schedule.steps_to_next_sync(self.step),
        ]
        table = self._collectives.all_gather_values(votes)
        stop, (_, due, steps) = table[:, 0].any(), table[0]
        self._next_sync = self.step + int(steps)
        if not self._epochs:
            self._logs = self._logs | self._peek()
        self._report()
        if stop or due:
            start = time.perf_counter()
            self._checkpointer.save(self.step)
            self.schedule.checkpointed(time.perf_counter() - start)
        if stop:
            raise Interrupted(f"Stopped at step {self.step}. Run the same command again to resume.")

    def _report(self) -> None:
        epochs, self._epochs = self._epochs, []
        if self._summaries:
            for entry in epochs:
                self._summaries.scalars(entry.epoch - 1, entry.logs)
            self._summaries.flush()
        gpu = tf.config.experimental.get_memory_info("GPU:0")["current"] if self._collectives.on_gpu else None
        progress = Progress(
            step=self.step,
            epoch=self.step // self._task.steps_per_epoch,
            logs=self._logs,
            examples_per_second=self.schedule.examples_per_second,
            step_seconds=self.schedule.step_seconds,
            gpu_bytes=gpu,
            epochs=epochs,
        )
        self._link.send(progress)
