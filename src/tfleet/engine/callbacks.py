"""Keras callbacks. They run on the chief alone, and the other workers take over whatever they changed."""

import pickle
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfleet.compat import keras_internals
from tfleet.engine.collectives import Collectives
from tfleet.engine.train_step import TrainStep
from tfleet.errors import InputError

_BUILT_IN = {
    keras.callbacks.TensorBoard: "every run writes TensorBoard logs; set train.histograms for weights",
    keras.callbacks.BackupAndRestore: "every run checkpoints and resumes",
    keras.callbacks.ProgbarLogger: "every run shows its progress",
}
_ALIASES = {"on_train_batch_begin": "on_batch_begin", "on_train_batch_end": "on_batch_end"}


def _overrides(callback: keras.callbacks.Callback, hook: str) -> bool:
    if "batch" in hook and getattr(callback, "save_freq", None) == "epoch":  # ModelCheckpoint
        return False
    methods = (getattr(callback, name) for name in (hook, _ALIASES.get(hook, hook)))
    return not all(map(_inherited, methods))


def _inherited(method: Any) -> bool:
    return getattr(method, "__func__", None) in vars(keras.callbacks.Callback).values()


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple | set):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str | np.generic | np.ndarray)


class Callbacks:
    def __init__(self, train_step: TrainStep, collectives: Collectives, *, validate: bool) -> None:
        self._model, self._collectives = train_step.model, collectives
        adapter = train_step.adapter
        self._callbacks = list(adapter.callbacks)
        if adapter.train.patience:
            monitor = "val_loss" if validate else "loss"
            stopping = keras.callbacks.EarlyStopping(
                monitor, patience=adapter.train.patience, mode="min", restore_best_weights=True
            )
            self._callbacks.append(stopping)
        self._check(
            [*train_step.train_keys, *(f"val_{key}" for key in train_step.test_keys), "learning_rate"]
        )
        self._model.stop_training = False
        for callback in self._callbacks:
            callback.set_model(self._model)
            callback.set_params(
                {"epochs": adapter.task.epochs, "steps": adapter.task.steps_per_epoch, "verbose": 0}
            )
        self._users: dict[str, list[keras.callbacks.Callback]] = {}
        self._stop = tf.Variable(0.0, trainable=False)
        self._follow = tf.function(
            lambda: collectives.broadcast([self._stop, *train_step.state]), autograph=False
        )
        self.every_step = bool(self._using("on_train_batch_begin") or self._using("on_train_batch_end"))

    @property
    def stopped(self) -> bool:
        return bool(self._model.stop_training)

    def call(self, hook: str, *arguments: Any) -> None:
        if not (users := self._using(hook)):
            return
        if self._collectives.is_chief:
            for callback in users:
                getattr(callback, hook)(*arguments)
        self.share()

    def share(self) -> None:
        """Gives every worker the chief's variables and its decision to stop."""
        if self._collectives.size > 1:
            self._stop.assign(float(self.stopped))
            self._follow()
            self._model.stop_training = bool(self._stop.numpy())

    def dump(self) -> bytes:
        """What the callbacks remember: those of their attributes that are plain data."""
        kept = [{k: v for k, v in vars(callback).items() if _is_plain(v)} for callback in self._callbacks]
        return pickle.dumps(kept, protocol=5)

    def load(self, dumped: bytes) -> None:
        for callback, attributes in zip(self._callbacks, pickle.loads(dumped), strict=True):
            # Keras's callbacks change `best` and `min_delta` when they first work out which way is better.
            # If that had happened by the checkpoint, it must happen before the saved values go in.
            if "monitor_op" not in attributes and getattr(callback, "monitor_op", True) is None:
                keras_internals.resolve_monitor(callback)
            vars(callback).update({k: v for k, v in attributes.items() if _is_plain(vars(callback).get(k))})

    def _using(self, hook: str) -> list[keras.callbacks.Callback]:
        if hook not in self._users:
            self._users[hook] = [callback for callback in self._callbacks if _overrides(callback, hook)]
        return self._users[hook]

    def _check(self, logged: list[str]) -> None:
        # A user's own callback may add to the logs.
        all_stock = all(type(callback).__module__.startswith("keras.") for callback in self._callbacks)
        for callback in self._callbacks:
            name = type(callback).__name__
            if not isinstance(callback, keras.callbacks.Callback):
                raise InputError(
                    f"The model function returned a {name} among its callbacks. Expected Callbacks."
                )
            for kind, reason in _BUILT_IN.items():
                if isinstance(callback, kind):
                    raise InputError(f"Remove the {name} callback: {reason}.")
            for hook in ("on_test_batch_begin", "on_test_batch_end"):
                if _overrides(callback, hook):
                    raise InputError(f"{name}.{hook} cannot run: validation is one call. Use on_test_end.")
            monitor = getattr(callback, "monitor", "loss")
            if all_stock and getattr(callback, "save_best_only", True) and monitor not in logged:
                raise InputError(f"{name} watches {monitor!r}, but the run logs only {', '.join(logged)}.")
