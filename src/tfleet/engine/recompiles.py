"""A callback may unfreeze layers and compile again. Such a change is recorded as data, so that the other
workers, and a run that resumes later, can repeat it."""

import functools
import io
import pickle
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import cloudpickle
import keras

from tfleet.compat import keras_internals, patch
from tfleet.engine.train_step import TrainStep
from tfleet.errors import InputError
from tfleet.model.failures import cause

_PARTS = (keras.Optimizer, keras.Loss, keras.Metric)
_NOT_SETTINGS = {
    "built",
    "_called",
    "stop_training",
    "stop_evaluating",
    "stop_predicting",
    keras_internals.COMPILED_LOSS,
}
Call = tuple[Any, tuple[Any, ...], dict[str, Any]]
# How each optimizer, loss and metric was made: its constructor's arguments, then calls that set it up.
_recipes: weakref.WeakKeyDictionary[Any, list[Call]] = weakref.WeakKeyDictionary()


def record_constructors() -> None:
    """From now on, in this process. `get_config` would not do: users' own classes often lack a right one."""

    def new(kind: type, *args: Any, **kwargs: Any) -> Any:
        made: Any = object.__new__(kind)
        _recipes[made] = [(kind, args, kwargs)]
        return made

    def exclude_from_weight_decay(optimizer: keras.Optimizer, *args: Any, **kwargs: Any) -> None:
        _recipes[optimizer].append(("exclude_from_weight_decay", args, kwargs))
        exclude(optimizer, *args, **kwargs)

    for kind in _PARTS:
        kind.__new__ = staticmethod(new)
    exclude = keras.Optimizer.exclude_from_weight_decay
    keras.Optimizer.exclude_from_weight_decay = exclude_from_weight_decay


def _remake(name: str, recipe: list[Call]) -> Any:
    (kind, args, kwargs), *calls = recipe
    made = kind(*args, **kwargs)
    made.name = name  # an automatic one depends on what else this process has made
    for method, args, kwargs in calls:
        getattr(made, method)(*args, **kwargs)
    return made


class _Pickler(cloudpickle.Pickler):
    """What every worker already has is written as its place in `known`."""

    def __init__(self, file: io.BytesIO, known: list[Any]) -> None:
        super().__init__(file)
        self._places = {id(each): place for place, each in enumerate(known)}

    def persistent_id(self, value: Any) -> int | None:
        return self._places.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _PARTS) and value in _recipes:
            return _remake, (value.name, _recipes[value])
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, record: bytes, known: list[Any]) -> None:
        super().__init__(io.BytesIO(record))
        self._known = known

    def persistent_load(self, place: int) -> Any:
        return self._known[place]


class Recompiles:
    """`retrace` makes the training loop anew from the model as it is then."""

    def __init__(self, train_step: TrainStep, retrace: Callable[[], None]) -> None:
        self._train_step, self._adapter, self._retrace = train_step, train_step.adapter, retrace
        # Until the first step `fit` has traced nothing, so any change counts, with or without `compile`.
        self.traced = False
        self._take_stock()

    @contextmanager
    def watching(self, callback: str) -> Iterator[list[bytes]]:
        """Afterwards the list holds the record of the change that the block made, if it made one."""
        records, compiles = list[bytes](), list[Call]()
        before = self._settings() if self._train_step.eager or not self.traced else None

        def compile_and_record(model: keras.Model, original: Any, *args: Any, **kwargs: Any) -> Any:
            compiles.append((model, args, kwargs))
            return original(*args, **kwargs)

        with ExitStack() as stack:
            for model in self._models:
                recording = functools.partial(compile_and_record, model, model.compile)
                stack.enter_context(patch(model, "compile", recording))
            yield records
        asked = self._adapter.model.train_function is not self._train_function
        if asked or (before is not None and before != self._settings()):
            records.append(self._record(callback, compiles))
            self._finish()

    def repeat(self, record: bytes) -> None:
        compiles, changes = _Unpickler(record, self._known).load()
        for owner, name, value in changes:
            if name == "trainable":
                owner.trainable = value
        for model, args, kwargs in compiles:
            model.compile(*args, **kwargs)
        for owner, name, value in changes:
            setattr(owner, name, value)
        self._finish()

    def _record(self, callback: str, compiles: list[Call]) -> bytes:
        if list(map(id, self._adapter.weights())) != list(map(id, self._weights)):
            raise InputError(
                f"The callback {callback} added or removed weights, which the export, built by the model "
                "function, would not have. Make every layer in that function, and freeze the later ones."
            )
        # Setting a layer's `trainable` sets that of its parts, so all are listed, from the outside in.
        changes = [
            (self._owners[place], name, value)
            for (place, name), value in self._settings().items()
            if name == "trainable" or self._stock.get((place, name), ...) != value
        ]
        file = io.BytesIO()
        try:
            _Pickler(file, self._known).dump((compiles, changes))
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"The callback {callback} compiled the model with something that cannot be pickled, so the "
                f"run could not resume: {cause(error)}. Keep that out of the loss, optimizer and metrics."
            ) from None
        return file.getvalue()

    def _finish(self) -> None:
        self._retrace()
        self._take_stock()

    def _take_stock(self) -> None:
        model, layers = self._adapter.model, self._adapter.layers()
        losses = [loss for loss in keras.tree.flatten(model.loss) if isinstance(loss, keras.Loss)]
        self._models = [layer for layer in layers if isinstance(layer, keras.Model)]
        self._weights = self._adapter.weights()
        self._owners = [*layers, *self._train_step.optimizers, *losses, *model.weights]
        held = [part for _, part in self._adapter.untracked(_PARTS)]
        callbacks, made = self._adapter.callbacks, self._adapter.made.values()
        self._known = [*self._owners, *self._weights, *held, *callbacks, *made]
        self._stock = self._settings()
        # `compile` and `make_train_function(force=True)` replace this function, which nothing here calls.
        model.make_train_function()
        self._train_function = model.train_function

    def _settings(self) -> dict[tuple[int, str], Any]:
        """The attributes that a trace would take as fixed, by their owner's place and their name."""
        found = {}
        for place, owner in enumerate(self._owners):
            if hasattr(type(owner), "trainable"):
                found[place, "trainable"] = owner.trainable
            for name, value in {}.items() if isinstance(owner, keras.Variable) else vars(owner).items():
                if isinstance(value, (int, float, str, *_PARTS[:2])) and name not in _NOT_SETTINGS:
                    found[place, name] = value
        return found
