"""A run's Keras model, joined to its data: what it is fed, and what its outputs mean."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tfleet.compat import keras_internals
from tfleet.errors import InputError
from tfleet.features import graph
from tfleet.features.base import Tensors
from tfleet.features.schema import Schema
from tfleet.features.targets.target import Head
from tfleet.job import TrainSpec
from tfleet.model.augment import augment
from tfleet.model.heads import describe_output
from tfleet.model.task import Task


def _arrange(structure: Any, names: Sequence[str], values: dict[str, Any], what: str) -> Any:
    """Lays named values out as a model's inputs or outputs are: by key, else by layer name, else in order."""
    count = len(keras.tree.flatten(structure))
    if count != len(values) or (isinstance(structure, dict) and count > 1 and set(structure) != set(values)):
        found = f"the {what} {sorted(structure)}" if isinstance(structure, dict) else f"{count} {what}"
        raise InputError(
            f"The model has {found}, but the data has {list(values)}. Build it from task.{what}."
        )
    if isinstance(structure, dict) and count > 1:
        return values
    order = names if set(names) == set(values) else values
    return keras.tree.pack_sequence_as(structure, [values[name] for name in order])


@dataclass
class ModelAdapter:
    model: keras.Model
    callbacks: list[keras.callbacks.Callback]
    task: Task
    schema: Schema
    train: TrainSpec
    heads: Sequence[Head] = ()
    _outputs: Any = None  # what the model returned for some rows

    def layers(self) -> list[keras.Layer]:
        """The model and every layer inside it."""
        return keras_internals.all_layers(self.model)

    def untracked(self, kind: type) -> Iterator[tuple[str, Any]]:
        """Objects of a kind that layers hold in attributes, where Keras does not track them."""
        for layer in self.layers():
            for name, value in vars(layer).items():
                if not name.startswith(keras_internals.BOOKKEEPING_PREFIXES):
                    parts = value.values() if isinstance(value, dict) else value
                    for part in parts if isinstance(value, dict | list | tuple) else [value]:
                        if isinstance(part, kind):
                            yield f"{type(layer).__name__}.{name}", part

    def weights(self) -> list[Any]:
        """Every variable that the model's outputs depend on."""
        return [*self.model.weights, *(variable for _, variable in self.untracked(tf.Variable))]

    def read_outputs(self, rows: Tensors) -> None:
        """Calls the model on some rows, which builds it, and chooses a head for each target."""
        feed = self.feed(graph.encode(self.schema, rows))
        self._outputs = self.model.predict_step((feed,))
        if not self.schema.targets:
            self._check_autoencoder(feed)
            return
        outputs = keras.tree.flatten(self._outputs)
        places = keras.tree.flatten(self._by_target(range(len(self.schema.targets))))
        self.heads = [
            target.head(
                describe_output(self.model, place, outputs[place], self._loss(place, target.name), self.train)
            )
            for target, place in zip(self.schema.targets, map(places.index, range(len(places))), strict=True)
        ]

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
        if self.heads:
            labels = self._by_target(head.labels(rows[f"target-{i}"]) for i, head in enumerate(self.heads))
        else:
            labels = tf.reshape(*inputs.values(), [-1, *self._outputs.shape[1:]])
        return keras.utils.pack_x_y_sample_weight(self.feed(inputs), labels, weight)

    def answers(self, rows: Tensors) -> dict[str, tf.Tensor]:
        """The export's outputs for prepared rows."""
        inputs = graph.encode(self.schema, rows)
        feed = self.feed(inputs)
        outputs = [
            tf.cast(output, tf.float32) for output in keras.tree.flatten(self.model.predict_step((feed,)))
        ]
        if not self.heads:
            return self._reconstruct(*inputs.values(), feed=feed, output=outputs[0])
        places = keras.tree.flatten(self._by_target(range(len(self.heads))))
        return {
            self.schema.output_name(index, key): value
            for index, output in zip(places, outputs, strict=True)
            for key, value in self.heads[index].answers(output).items()
        }

    def feed(self, inputs: dict[str, tf.Tensor]) -> Any:
        """Named inputs, laid out as the model takes them."""
        if isinstance(self.model, keras.Function):
            names = [tensor.name for tensor in self.model.inputs]
            return _arrange(self.model.input, names, inputs, "inputs")
        return inputs if len(inputs) > 1 else next(iter(inputs.values()))

    def _by_target(self, values: Any) -> Any:
        named = dict(zip((target.name for target in self.schema.targets), values, strict=True))
        return _arrange(self._outputs, getattr(self.model, "output_names", ()), named, "outputs")

    def _loss(self, place: int, target: str) -> Any:
        loss = self.model.loss
        if isinstance(loss, dict):
            names = getattr(self.model, "output_names", None) or sorted(loss)
            loss = loss.get(target, loss.get(names[min(place, len(names) - 1)]))
        elif isinstance(loss, list | tuple):
            loss = loss[place]
        if isinstance(loss, str) and loss.lower() in ("crossentropy", "ce"):  # Keras picks one by shape
            loss = "categorical_crossentropy"
        return keras.losses.get(loss)

    def _encoder(self) -> keras.Layer | None:
        named = (layer for layer in self.layers() if layer.name == "encoder")
        return getattr(self.model, "encoder", None) or next(named, None)

    def _check_autoencoder(self, feed: Any) -> None:
        shape = self.task.input_shape
        if not tf.is_tensor(self._outputs) or math.prod(self._outputs.shape[1:]) != math.prod(shape):
            raise InputError(f"An autoencoder must give one output with the size of its input, {shape}.")
        if (encoder := self._encoder()) is None:
            raise InputError(
                "The export returns an autoencoder's code, but this model has no encoder. "
                'Make that part a nested model with name="encoder", or keep it in `self.encoder`.'
            )
        try:
            encoder(feed)
        except ValueError:
            raise InputError(
                f"The export gets the code by calling the encoder on the model's input, of shape {shape}, "
                "but the encoder does not take that. Move the layers that come before it into it."
            ) from None

    def _reconstruct(self, original: tf.Tensor, *, feed: Any, output: tf.Tensor) -> dict[str, tf.Tensor]:
        (spec,) = self.task.inputs.values()
        output = tf.reshape(output, [-1, *spec.shape])
        code = keras.tree.flatten(self._encoder()(feed))[0]  # type: ignore[misc]
        squares = tf.square(output - tf.cast(original, tf.float32))
        return {
            "reconstruction": output * 255 if spec.image else output,
            "code": tf.cast(code, tf.float32),
            "error": tf.reduce_mean(squares, axis=list(range(1, 1 + len(spec.shape)))),
        }
