"""The preprocessing graph of a whole schema: from a request to prepared rows, and on to a model's inputs."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import tensorflow as tf

from tfleet.features.base import Feature, Tensors, pick, require
from tfleet.features.schema import Schema
from tfleet.features.specs import Input


def describe(schema: Schema) -> dict[str, Input]:
    """The inputs that `encode` makes: arrays, then vectors of columns, then columns that are inputs alone."""
    inputs = {array.name: array.model_input() for array in schema.arrays}
    for column in sorted(schema.columns, key=lambda column: column.own_input):
        part = column.model_input()
        if earlier := inputs.get(column.input):
            part = Input((earlier.shape[0] + part.shape[0],), continuous=earlier.continuous + part.continuous)
        inputs[column.input] = part
    return inputs


def encode(schema: Schema, rows: Tensors) -> dict[str, tf.Tensor]:
    values, indicators = defaultdict(list), defaultdict(list)
    for key, group in schema.groups().items():
        places = defaultdict(list)
        for place, feature in enumerate(group):
            places[feature.input_name].append(place)
        for name, mine in places.items():
            prepared = rows[key] if len(places) == 1 else pick(rows[key], mine)
            encoded = type(group[mine[0]]).encode([group[place] for place in mine], prepared)
            values[name].append(encoded.values)
            indicators[name].append(encoded.indicators)
    inputs = {}
    for name in describe(schema):
        parts = [part for part in values[name] + indicators[name] if part is not None]
        inputs[name] = tf.concat(parts, axis=1) if len(parts) > 1 else parts[0]
    return inputs


class RequestReader:
    """Turns the inputs of one signature into prepared rows."""

    def __init__(self, schema: Schema, signature: str) -> None:
        self._schema, self._signature, self._groups = schema, signature, schema.groups()
        self._readers = {key: type(group[0]).reader(group, signature) for key, group in self._groups.items()}
        self.resources = [resource for reader in self._readers.values() for resource in reader.resources]
        served = (feature.serving_input(signature) for feature in schema.features)
        self.specs = {each.name: tf.TensorSpec([None, *each.shape], each.dtype) for each in served}
        # The columns for which `known` says whether training saw each value.
        self.checked = [
            self._name(feature)
            for key, r in self._readers.items()
            if r.known
            for feature in self._groups[key]
        ]
        # Features that are joined into one input fail there if their lengths differ.
        self._joined = len({feature.input_name for feature in schema.features}) == 1

    def __call__(self, inputs: Tensors) -> Tensors:
        rows = {key: reader.read(self._inputs(key, inputs)) for key, reader in self._readers.items()}
        first, *others = rows.values()
        for other in [] if self._joined else others:
            same = tf.equal(tf.shape(other)[0], tf.shape(first)[0])
            require(same, "every input must have the same number of rows")
        return rows

    def answer(self, inputs: Tensors, model: Callable[[Tensors], Tensors]) -> Tensors:
        """The reply to a request, given the function from prepared rows to outputs."""
        rows = self(inputs)
        wrappers = [(key, reader.answer) for key, reader in self._readers.items() if reader.answer]
        for key, wrap in wrappers:
            model = partial(wrap, key, model=model)
        outputs = dict(model(rows))
        for index, target in enumerate(self._schema.targets if wrappers else []):
            if (name := self._schema.output_name(index, "probabilities")) in outputs:
                outputs[self._schema.output_name(index, "prediction")] = target.decide(outputs[name])
        return outputs

    def known(self, inputs: Tensors) -> tf.Tensor:
        parts = [r.known(self._inputs(key, inputs)) for key, r in self._readers.items() if r.known]
        return tf.concat(parts, axis=1)

    def _name(self, feature: Feature) -> str:
        return feature.serving_input(self._signature).name

    def _inputs(self, key: str, inputs: Tensors) -> list[tf.Tensor]:
        return [inputs[self._name(feature)] for feature in self._groups[key]]
