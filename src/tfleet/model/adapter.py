"""A run's Keras model, joined to its data: what it is fed, and what its outputs mean."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfleet.compat import keras_internals
from tfleet.errors import InputError
from tfleet.features import graph
from tfleet.features.base import Tensors
from tfleet.features.schema import Schema
from tfleet.features.targets.target import Head
from tfleet.job import TrainSpec
from tfleet.model import autoencoder, heads
from tfleet.model.augment import augment
from tfleet.model.failures import cause, out_of_memory
from tfleet.model.inputs import InputLayout
from tfleet.model.outputs import Branch, branches_of, match
from tfleet.model.task import Task


def by_unique_name(named: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A name that repeats gets a number."""
    counts, found = Counter[str](), {}
    for name, value in named:
        counts[name] += 1
        found[name if counts[name] == 1 else f"{name}#{counts[name]}"] = value
    return found


@dataclass
class ModelAdapter:
    model: keras.Model
    callbacks: list[keras.callbacks.Callback]
    task: Task
    schema: Schema
    train: TrainSpec
    made: dict[str, tf.Variable] = field(default_factory=dict)  # every variable that the user's code made
    heads: Sequence[Head] = ()  # one for each target
    unservable: str | None = None  # why the model trains but has no export
    _outputs: Any = None  # what the model returned for some rows
    _branches: Sequence[Branch] = ()
    _served: Sequence[Branch] = ()  # the output for each target, or an autoencoder's reconstruction
    # By the place of each output that has a label: its target's index and its head, or None for the input.
    _labelled: dict[int, tuple[int, Head] | None] = field(default_factory=dict)

    @cached_property
    def inputs(self) -> InputLayout:
        return InputLayout(self.model, self.task.inputs, self.schema.targets)

    def overrides(self, *methods: str) -> bool:
        return any(getattr(type(self.model), name) is not getattr(keras.Model, name) for name in methods)

    @property
    def has_own_loss(self) -> bool:
        """Whether anything but Keras's plain losses relates the outputs to the labels."""
        losses = [branch.loss for branch in self._branches if branch.loss is not None]
        plain = losses and all(map(heads.compares_like_with_like, losses))
        return not plain or self.overrides("train_step", "compute_loss")

    def layers(self) -> list[keras.Layer]:
        """The model and every layer inside it."""
        return keras_internals.all_layers(self.model)

    def untracked(self, kind: Any) -> Iterator[tuple[str, Any]]:
        """Objects of a kind that layers hold in attributes, where Keras does not track them."""
        for layer in self.layers():
            for name, value in vars(layer).items():
                if not name.startswith(keras_internals.BOOKKEEPING_PREFIXES):
                    parts = value.values() if isinstance(value, dict) else value
                    for part in parts if isinstance(value, dict | list | tuple) else [value]:
                        if isinstance(part, kind):
                            yield f"{type(layer).__name__}.{name}", part

    def named_weights(self) -> dict[str, Any]:
        """Every variable that the model's layers hold."""
        return by_unique_name([*((w.path, w) for w in self.model.weights), *self.untracked(tf.Variable)])

    def weights(self) -> list[Any]:
        return list(self.named_weights().values())

    def read_outputs(self, rows: Tensors) -> None:
        """Calls the model on some rows, which builds it, and chooses a head for each target."""
        targets, inputs = self.schema.targets, graph.encode(self.schema, rows)
        self.heads = self.heads or [heads.for_labels_only(target, self.train) for target in targets]
        if self.unservable or not self._call(inputs, rows):
            return
        # The losses are read once: a callback that compiles again does not change what an output means.
        count = len(next(iter(rows.values())))
        self._branches = self._branches or branches_of(self.model, self._outputs, count)
        try:
            self._served = match(list(self._branches), self.task.outputs)
        except InputError as error:
            self._refuse_or_train_only(error)
            return
        self._labelled = {b.place: self._label_source(b, i) for i, b in enumerate(self._served)}
        self.heads = [source[1] for source in self._labelled.values() if source]
        for branch in self._branches:
            if branch.loss is not None and branch.place not in self._labelled:
                self._label_auxiliary(branch)
        if not targets and not self.unservable:
            autoencoder.check_encoder(self.model, self.feed(inputs), *self.task.inputs.values())
        if self.inputs.takes_targets and not self.unservable and self._needs_targets(inputs):
            self.unservable = (
                "The model's answers depend on the target that it takes as an input, which a request does "
                "not have. Use the target only for the loss, or only when `training` is true."
            )

    def batch(self, rows: Tensors, seed: tf.Tensor | None = None) -> tuple[Any, ...]:
        """What `train_step` takes, given the step's `seed`; without one, what `test_step` takes."""
        inputs = graph.encode(self.schema, rows)
        weight = rows.get("weight")
        if seed is not None and self.train.augment:
            for name in (name for name, spec in self.task.inputs.items() if spec.image):
                inputs[name] = augment(inputs[name], self.train.augment, seed)
        if seed is not None and self.train.class_weight:
            by_class = tf.gather(self.schema.class_weights(self.train.class_weight), rows["target-0"])
            weight = by_class if weight is None else weight * by_class
        return keras.utils.pack_x_y_sample_weight(self.feed(inputs, rows), self._labels(inputs, rows), weight)

    def answers(self, rows: Tensors) -> dict[str, tf.Tensor]:
        """The export's outputs for prepared rows."""
        inputs = graph.encode(self.schema, rows)
        feed = self.feed(inputs)
        every = keras.tree.flatten(self.predict(feed))
        outputs = [tf.cast(every[branch.place], tf.float32) for branch in self._served]
        if not self.heads:
            (spec,), (original,) = self.task.inputs.values(), inputs.values()
            return autoencoder.answers(self.model, spec, original, feed=feed, output=outputs[0])
        return {
            self.schema.output_name(index, key): value
            for index, (head, output) in enumerate(zip(self.heads, outputs, strict=True))
            for key, value in head.answers(output).items()
        }

    def feed(self, inputs: dict[str, tf.Tensor], rows: Mapping[str, tf.Tensor] | None = None) -> Any:
        """Named inputs, laid out as the model takes them. Any target that it takes comes from `rows`."""
        return self.inputs.feed(inputs, self._targets(rows) if rows and self.inputs.takes_targets else ())

    def predict(self, feed: Any) -> Any:
        if self.overrides("call", "predict_step"):
            return self.model.predict_step((feed,))
        decoder, encoder = (autoencoder.part(self.model, name) for name in ("decoder", "encoder"))
        if self.schema.targets or decoder is None or encoder is None:
            raise NotImplementedError(f"{type(self.model).__name__} has no `call` method")
        return decoder(autoencoder.code(self.model, feed))

    def _call(self, inputs: dict[str, tf.Tensor], rows: Tensors) -> bool:
        """Whether the model answers for the data's inputs. One with its own `train_step` need not."""
        errors = []
        may_unpack = len(inputs) > 1 and not isinstance(self.model, keras.Function)
        for in_order in (False, True)[: 1 + may_unpack]:
            self.inputs.in_order = in_order
            try:
                self._outputs = self.predict(self.feed(inputs, rows))
                break
            except Exception as error:  # the user's code may raise anything
                errors.append(error)
        else:
            self.inputs.in_order = False
            if not self.overrides("train_step") or out_of_memory(errors[0]):
                raise errors[0]
            self.unservable = f"The model gives no answer for the data's inputs: {cause(errors[0], 200)}."
        if not self.model.built:  # it has no `call`, and Keras saves and loads only built models
            self.model.built = True
        return not self.unservable

    def _label_source(self, branch: Branch, index: int) -> tuple[int, Head] | None:
        name, wanted = list(self.task.outputs.items())[index]
        if not self.schema.targets:
            if not branch.fits(wanted):
                problem = f"An autoencoder must give an output with the size of its input, {wanted.shape}."
                self._refuse_or_train_only(InputError(problem))
            return None
        target, values = self.schema.targets[index], keras.tree.flatten(self._outputs)[branch.place]
        try:
            if branch.shape is None:
                raise InputError(f"The model's output for {name!r} has no entry for each row.")
            return index, target.head(heads.describe_output(self.model, branch, values, self.train))
        except InputError as error:
            if branch.fits(wanted):
                raise
            self._refuse_or_train_only(error)
        return index, heads.for_labels_only(target, self.train)

    def _label_auxiliary(self, branch: Branch) -> None:
        """An output that has a loss but is not served learns the target that it fits, or else the input."""
        fitting = [index for index, wanted in enumerate(self.task.outputs.values()) if branch.fits(wanted)]
        sizes = [np.prod(spec.shape) for spec in self.task.inputs.values()]
        if len(fitting) == 1:
            self._labelled[branch.place] = self._label_source(branch, fitting[0])
        elif branch.shape is not None and sizes == [np.prod(branch.shape)]:
            self._labelled[branch.place] = None
        elif not self.overrides("train_step", "compute_loss"):
            raise InputError(
                f"The model's output {branch.name!r} has a loss, but none of the targets "
                f"{list(self.task.outputs)} is for it. Add its target to the data, or give it the loss None."
            )

    def _refuse_or_train_only(self, misfit: InputError) -> None:
        """Outputs that are unlike the targets are a mistake, unless the user's own loss relates the two."""
        if not self.has_own_loss:
            raise misfit
        self.unservable = str(misfit)

    def _needs_targets(self, inputs: dict[str, tf.Tensor]) -> bool:
        known, blind = map(keras.tree.flatten, (self._outputs, self.predict(self.feed(inputs))))
        return not all(np.allclose(known[b.place], blind[b.place], equal_nan=True) for b in self._served)

    def _targets(self, rows: Tensors) -> list[tf.Tensor]:
        return [head.labels(rows[f"target-{index}"]) for index, head in enumerate(self.heads)]

    def _labels(self, inputs: dict[str, tf.Tensor], rows: Tensors) -> Any:
        def label(branch: Branch) -> tf.Tensor | None:
            if branch.place not in self._labelled:
                return None
            if source := self._labelled[branch.place]:
                return source[1].labels(rows[f"target-{source[0]}"])
            (original,) = inputs.values()
            same_size = branch.shape is not None and np.prod(branch.shape) == np.prod(original.shape[1:])
            return tf.reshape(original, [-1, *(branch.shape or ())]) if same_size else original

        if not self._labelled:
            labels = self._targets(rows) or list(inputs.values())
            return labels[0] if len(labels) == 1 else dict(zip(self.task.outputs, labels, strict=True))
        # Keras's own step wants a label or None for each output. The user's step wants just the label.
        if len(self._labelled) == 1 < len(self._branches) and self.overrides("train_step", "compute_loss"):
            return label(self._served[0])
        return keras.tree.pack_sequence_as(self._outputs, list(map(label, self._branches)))
