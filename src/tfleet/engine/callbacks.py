"""Keras callbacks. They run on the chief alone, and the other workers take over whatever they changed."""

import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np

from tfleet.compat import keras_internals
from tfleet.engine.collectives import Collectives
from tfleet.engine.recompiles import Recompiles
from tfleet.engine.replication import Replication
from tfleet.engine.train_step import TrainStep
from tfleet.errors import InputError

_BUILT_IN = {
    keras.callbacks.TensorBoard: "every run writes TensorBoard logs, which `tfleet tensorboard` shows",
    keras.callbacks.BackupAndRestore: "every run checkpoints, and resumes when it is started again",
    keras.callbacks.ProgbarLogger: "every run shows its progress",
}
_ALIASES = {"on_train_batch_begin": "on_batch_begin", "on_train_batch_end": "on_batch_end"}
# After these hooks `fit` resets the metrics, so that what a callback evaluates there is never logged.
_BEFORE_RESET = {"on_train_begin", "on_test_begin", "on_test_end", "on_epoch_end"}


class Recompiled(NamedTuple):
    """A callback's change to what is compiled, and the call in which it made it."""

    callback: int
    hook: str
    arguments: tuple[Any, ...]
    record: bytes


def _overrides(callback: keras.callbacks.Callback, hook: str) -> bool:
    if "batch" in hook and getattr(callback, "save_freq", None) == "epoch":  # ModelCheckpoint
        return False
    methods = (getattr(callback, name) for name in (hook, _ALIASES.get(hook, hook)))
    return not all(map(_inherited, methods))


def _inherited(method: Any) -> bool:
    return getattr(method, "__func__", None) in vars(keras.callbacks.Callback).values()


def _is_stock(callback: keras.callbacks.Callback) -> bool:
    """Whether a callback runs only Keras's own code."""
    lambdas = isinstance(callback, keras.callbacks.LambdaCallback)
    return type(callback).__module__.startswith("keras.") and not lambdas


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple | set):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str | np.generic | np.ndarray)


class Callbacks:
    """`retrace` makes the training loop anew, when a callback has compiled the model again."""

    def __init__(self, train_step: TrainStep, collectives: Collectives, retrace: Callable[[], None]) -> None:
        self._train_step, self._model, self._collectives = train_step, train_step.model, collectives
        adapter = train_step.adapter
        self.notes: list[str] = []
        self.histograms = any(getattr(callback, "histogram_freq", 0) for callback in adapter.callbacks)
        self._callbacks = list(filter(self._is_needed, adapter.callbacks))
        if adapter.train.patience:
            monitor = "val_loss" if train_step.test_keys else "loss"
            stopping = keras.callbacks.EarlyStopping(
                monitor, patience=adapter.train.patience, mode="min", restore_best_weights=True
            )
            self._callbacks.append(stopping)
        self._recompiles = None
        if all(map(_is_stock, self._callbacks)):
            self._check_monitors()
        else:  # a user's own callback may add to the logs, read `model.history`, or compile
            self._model.history = keras.callbacks.History()
            self._callbacks.append(self._model.history)
            self._recompiles = Recompiles(train_step, retrace)
        self._model.stop_training = False
        for callback in self._callbacks:
            callback.set_model(self._model)
            callback.set_params(
                {"epochs": adapter.task.epochs, "steps": adapter.task.steps_per_epoch, "verbose": 0}
            )
        self.recompiled: list[Recompiled] = []
        self._users: dict[str, list[int]] = {}
        self._replication = Replication(train_step, collectives)
        self.every_step = self.uses("on_train_batch_begin", "on_train_batch_end")

    @property
    def stopped(self) -> bool:
        return bool(self._model.stop_training)

    def uses(self, *hooks: str) -> bool:
        return any(map(self._using, hooks))

    def mark_traced(self) -> None:
        """A step has been taken."""
        if self._recompiles:
            self._recompiles.traced = True

    def call(self, hook: str, *arguments: Any) -> None:
        if not (users := self._using(hook)):
            return
        known, before = len(self.recompiled), self._replication.snapshot()
        if self._collectives.is_chief:
            with self._collectives.watchdog.paused():
                for index in users:
                    self._run(index, hook, arguments)
            if hook in _BEFORE_RESET and self._model.test_function is not None:
                self._model.reset_metrics()
        self.share(known, before)

    def share(self, known: int, before: Any = None) -> None:
        """Gives every worker the chief's decision to stop, its recompiles after the first `known`, and the
        variables that differ from the snapshot `before`, or all of them without one."""
        if self._collectives.size == 1:
            return
        chief, new = self._collectives.is_chief, self.recompiled[known:]
        changes = self._replication.changes(None if new else before) if chief else None
        self._model.stop_training, new, changes = self._collectives.broadcast((self.stopped, new, changes))
        if not chief:
            stopped = self.stopped  # compiling clears it
            for each in new:
                self.repeat(each)
            self._model.stop_training = stopped
        self._replication.apply(changes)

    def repeat(self, recompiled: Recompiled) -> None:
        if self._recompiles:
            self._recompiles.repeat(recompiled.record)
            self.recompiled.append(recompiled)

    def call_again(self, recompiled: Recompiled) -> bool:
        """Has the callback as it is built now make an earlier run's change. False if it makes none."""
        count = len(self.recompiled)
        if recompiled.callback in self._using(recompiled.hook):
            self._run(*recompiled[:3])
        return len(self.recompiled) > count

    def dump(self) -> bytes:
        """What the callbacks remember: those of their attributes that are plain data."""
        kept = [{k: v for k, v in vars(callback).items() if _is_plain(v)} for callback in self._callbacks]
        return pickle.dumps(kept, protocol=5)

    def load(self, dumped: bytes) -> None:
        for callback, attributes in zip(self._callbacks, pickle.loads(dumped), strict=False):
            # Keras's callbacks change `best` and `min_delta` when they first work out which way is better.
            # If that had happened by the checkpoint, it must happen before the saved values go in.
            if "monitor_op" not in attributes and getattr(callback, "monitor_op", True) is None:
                keras_internals.resolve_monitor(callback)
            vars(callback).update({k: v for k, v in attributes.items() if _is_plain(vars(callback).get(k))})

    def _run(self, index: int, hook: str, arguments: tuple[Any, ...]) -> None:
        callback = self._callbacks[index]
        if not self._recompiles or _is_stock(callback):
            getattr(callback, hook)(*arguments)
            return
        with self._recompiles.watching(type(callback).__name__) as records:
            getattr(callback, hook)(*arguments)
        for record in records:
            plain = tuple(dict(each) if isinstance(each, dict) else each for each in arguments)
            self.recompiled.append(Recompiled(index, hook, plain, record))

    def _using(self, hook: str) -> list[int]:
        if hook not in self._users:
            self._users[hook] = [
                i for i, callback in enumerate(self._callbacks) if _overrides(callback, hook)
            ]
        return self._users[hook]

    def _is_needed(self, callback: Any) -> bool:
        name = type(callback).__name__
        if not isinstance(callback, keras.callbacks.Callback):
            raise InputError(f"The model function returned a {name} among its callbacks. Expected Callbacks.")
        reasons = [reason for kind, reason in _BUILT_IN.items() if isinstance(callback, kind)]
        self.notes += [f"The {name} callback is left out: {reason}." for reason in reasons]
        return not reasons

    def _check_monitors(self) -> None:
        step = self._train_step
        logged = [*step.train_keys, *(f"val_{key}" for key in step.test_keys), "learning_rate"]
        for callback in self._callbacks:
            monitor = getattr(callback, "monitor", None)
            if monitor and getattr(callback, "save_best_only", True) and monitor not in logged:
                name = type(callback).__name__
                raise InputError(f"{name} watches {monitor!r}, but the run logs only {', '.join(logged)}.")
