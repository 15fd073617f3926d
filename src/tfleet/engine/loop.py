"""The outer loop: epochs, validation, callbacks, and the meetings at which workers agree what comes next."""

import math
import time
from typing import Any

import numpy as np
import tensorflow as tf

from tfleet.data.prepared import Prepared
from tfleet.engine import xla
from tfleet.engine.batches import Batches
from tfleet.engine.board import Board
from tfleet.engine.feed import Feed
from tfleet.engine.graphs import Graphs
from tfleet.engine.hooks import Hooks
from tfleet.engine.pace import Pace
from tfleet.engine.recovery import Recovery, diverged
from tfleet.engine.stepper import Stepper
from tfleet.engine.team import Team
from tfleet.errors import InputError, Interrupted
from tfleet.link import Link
from tfleet.model.build import first_rows
from tfleet.model.features import Tensors
from tfleet.model.network import Network
from tfleet.store.run import Run

Logs = dict[str, float]


class Loop:
    """Every worker runs this in step with the others: whatever one decides by its clock, it first shares."""

    def __init__(self, network: Network, data: Prepared, team: Team, run: Run, link: Link) -> None:
        self._team, self._run, self._link, self._settings = team, run, link, network.train
        self._task, self._model = network.task, network.model
        size, seed = self._task.batch_size, network.train.seed if network.train.shuffle else None
        self._train = Feed(Batches(data.arrays("train"), size, seed))
        self._validation = (
            Feed(Batches(data.arrays("validation"), size, None)) if data.rows("validation") else None
        )
        sample = first_rows(data, min(size, 16))
        self._stepper = Stepper(network, team.rank)
        self._stepper.prepare(sample, validate=bool(self._validation))
        self._hooks = Hooks(self._stepper, team, validate=bool(self._validation))
        self.graphs = Graphs(
            self._stepper, team, sample, eager=network.train.eager or self._model.run_eagerly
        )
        self._recovery = Recovery(run.checkpoints, self._stepper, self._hooks, team, link)
        self._board: Board | None = None
        self._epochs: list[dict[str, Any]] = []  # finished since the last report
        self._logs: Logs = {}
        self.step, self.examples_per_second = 0, 0.0

    def run(self) -> None:
        """Trains to the end, from the newest checkpoint if there is one."""
        self._hooks.call("on_train_begin", {})
        self.step, finished = self._recovery.restore()
        self._choose_compiler()
        total = self._task.epochs * self._task.steps_per_epoch
        self._link.send("started", step=self.step, steps=total, epochs=self._task.epochs, xla=self.graphs.xla)
        self.pace, self._meeting = Pace(self.step, self._settings.checkpoint_seconds), self.step + 1
        if finished:
            return
        if self._team.is_chief:
            self._board = Board(self._run.tensorboard, self.step // self._task.steps_per_epoch)
            if self.graphs.step_graph and not self.step:
                self._board.graph(self.graphs.step_graph)
        while self.step < total and not self._hooks.stopped:
            self._meet_if_due()
            self._epoch()
        self._report()
        if self._model.optimizer is not None and self._model.optimizer.built:
            self._model.optimizer.finalize_variable_values(self._model.trainable_weights)
        self.examples_per_second = self.pace.examples_per_second
        self._hooks.call("on_train_end", self._logs)
        self._recovery.save(self.step, finished=True)

    def _choose_compiler(self) -> None:
        wanted = self._settings.xla
        if wanted is True and not self.graphs.can_compile:
            raise InputError(
                "train.xla is true, but XLA compiles neither eager steps nor sums between workers."
            )
        suits = self.graphs.can_compile and xla.suits(self.graphs.ops, self._task, on_gpu=self._team.on_gpu)
        if not (suits if wanted == "auto" else wanted):
            return
        xla.tune(self.graphs.ops)
        self.graphs.compile(xla=True)
        try:  # a call that takes no step, and so only compiles
            _, window = next(self._train.windows(0))
            self.graphs.train(window, tf.constant(self._train.batches.order(0, 0)), tf.zeros(3, tf.int32))
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) as error:
            if wanted is True:
                raise InputError(
                    f"train.xla is true, but XLA cannot compile this model: {error.message}"
                ) from None
            self.graphs.compile(xla=False)

    def _epoch(self) -> None:
        batches = self._train.batches
        epoch, done = divmod(self.step, batches.steps)
        if not done:
            self._hooks.call("on_epoch_begin", epoch, {})
        per_window = batches.window_rows // batches.batch_size
        for index, window in self._train.windows(epoch, done // per_window):
            order = tf.convert_to_tensor(batches.order(epoch, index))
            offset = epoch * batches.steps + index * per_window
            end = offset + math.ceil(len(order) / batches.batch_size)
            while self.step < end and not self._hooks.stopped:
                self._advance(window, order, offset, min(end, self._meeting))
                if self.step % batches.steps and not self._hooks.stopped:
                    self._meet_if_due()
            if self._hooks.stopped:
                break
        self._finish_epoch(epoch)

    def _advance(self, window: Tensors, order: tf.Tensor, offset: int, stop: int) -> None:
        batch = self.step % self._task.steps_per_epoch
        if self._hooks.every_step:
            stop = self.step + 1
            self._hooks.call("on_train_batch_begin", batch, {})
        first, last, size = self.step - offset, stop - offset, self._task.batch_size
        self.graphs.train(window, order, tf.convert_to_tensor([first, last, offset], tf.int32))
        self.pace.count(min(last * size, len(order)) - first * size)
        self.step = stop
        if self._hooks.every_step:
            self._hooks.call("on_train_batch_end", batch, self._peek())

    def _finish_epoch(self, epoch: int) -> None:
        if self._validation:
            self._hooks.call("on_test_begin", {})
            last = self._validation.batches.windows - 1
            windows = self._validation.windows(epoch)
            results = [r for i, window in windows for r in self.graphs.score(window, i == 0, i == last)]
            validated = dict(zip(self._stepper.test_keys, results[1].numpy().tolist(), strict=True))
            self._hooks.call("on_test_end", validated)
        else:
            results, validated = self.graphs.score({}, True, True), {}
        logs = self._checked(results[0]) | {f"val_{key}": value for key, value in validated.items()}
        self._hooks.call("on_epoch_end", epoch, logs)
        self._logs = {
            key: float(value) for key, value in logs.items() if isinstance(value, int | float | np.number)
        }
        self._epochs.append({"epoch": epoch + 1, "step": self.step, "logs": self._logs})
        if self._board and self._settings.histograms:
            self._board.histograms(epoch, self._model.weights)
        self.pace.mark()

    def _peek(self) -> Logs:
        return self._checked(self.graphs.peek())

    def _checked(self, results: tf.Tensor) -> Logs:
        logs = dict(zip(self._stepper.train_keys, results.numpy().tolist(), strict=True))
        if not math.isfinite(logs.get("loss", 0)):
            raise diverged(self.step, f"the loss is {logs['loss']}")
        return logs

    def _meet_if_due(self) -> None:
        if self.step < self._meeting:
            return
        wishes = [
            self._link.stop_requested,
            self.pace.checkpoint_due,
            self.pace.steps_to_next_meeting(self.step),
        ]
        table = self._team.poll(wishes)
        stop, (_, due, steps) = table[:, 0].any(), table[0]
        self._meeting = self.step + int(steps)
        if not self._epochs:
            self._logs = self._logs | self._peek()
        self._report()
        if stop or due:
            start = time.perf_counter()
            self._recovery.save(self.step)
            self.pace.checkpointed(time.perf_counter() - start)
        if stop:
            raise Interrupted(f"Stopped at step {self.step}. Run the same command again to resume.")

    def _report(self) -> None:
        epochs, self._epochs = self._epochs, []
        if self._board:
            for entry in epochs:
                self._board.scalars(entry["epoch"] - 1, entry["logs"])
            self._board.flush()
        gpu = tf.config.experimental.get_memory_info("GPU:0")["current"] if self._team.on_gpu else None
        self._link.send(
            "progress",
            step=self.step,
            epoch=self.step // self._task.steps_per_epoch,
            logs=self._logs,
            examples_per_second=self.pace.examples_per_second,
            step_seconds=self.pace.step_seconds,
            gpu_bytes=gpu,
            epochs=epochs,
        )
