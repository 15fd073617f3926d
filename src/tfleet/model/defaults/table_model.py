"""The default model for tables, and for arrays that are not images."""

import itertools
import math

import keras
import numpy as np
from keras import layers

from tfleet.features.specs import Input
from tfleet.model.defaults import recipe
from tfleet.model.defaults.encoding import Encode
from tfleet.model.defaults.ensemble import Ensemble, MemberDense, Spread
from tfleet.model.defaults.ngrams import NGrams
from tfleet.model.task import Task

_MEMBERS = 6
_FEW_ROWS = 4000  # regularisation is at its strongest up to here, and fades as the rows grow
_MANY_ROWS = 100_000
_TEXT_RATE = 0.1
# By whether the target is a number, and whether there are other columns. Beside those, text that says nothing
# must not learn the training rows by heart.
_TEXT_PENALTIES = {(False, False): 0.01, (False, True): 1, (True, False): 1, (True, True): 6}

# Bounds on the model's size, whatever the data's.
_OUTER_WEIGHTS = 1 << 20  # of the first and last layers, which fewer members keep to
_EMBEDDED_NUMBERS = 256
_EMBEDDING_WEIGHTS = 1 << 21
_ARRAY_VALUES = 1 << 15


def build(task: Task) -> keras.Model:
    sample = task.sample()
    samples = sample if isinstance(sample, dict) else dict.fromkeys(task.inputs, sample)
    inputs = {name: keras.Input(spec.shape, dtype=spec.dtype) for name, spec in task.inputs.items()}
    texts = [name for name, spec in task.inputs.items() if spec.dtype == "string"]
    others = {name: values for name, values in inputs.items() if name not in texts}
    scarcity = min(1, _FEW_ROWS / task.rows)
    hurried = min(0.01, 0.5 / (task.epochs * task.steps_per_epoch))  # or a short run would end where it began
    rate = max(min(0.001 / scarcity, 0.004), hurried)

    names = recipe.head_names(task)
    outputs = (
        _network(task, others, samples, scarcity, [None if texts else n for n in names]) if others else []
    )
    if texts:
        terms = [[output] for output in outputs] or [[] for _ in names]
        for text, (place, output) in itertools.product(texts, enumerate(task.outputs.values())):
            penalty = _TEXT_PENALTIES[output.kind == "regression", bool(others)] / task.rows
            ngrams = NGrams(math.prod(output.shape), penalty, _TEXT_RATE / rate)
            ngrams.adapt(samples[text])
            terms[place].append(ngrams(inputs[text]))
        outputs = [
            layers.Add(name=name, dtype="float32")(each) for name, each in zip(names, terms, strict=True)
        ]
    model = Ensemble(list(inputs.values()) if len(inputs) > 1 else next(iter(inputs.values())), outputs)
    optimizer = recipe.optimizer(task, rate, weight_decay=scarcity if others else 0)
    model.compile(optimizer, [recipe.loss(output) for output in task.outputs.values()])
    return model


def _network(
    task: Task,
    inputs: dict[str, keras.KerasTensor],
    samples: dict[str, np.ndarray],
    scarcity: float,
    names: list[str | None],
) -> list[keras.KerasTensor]:
    parts, variance = [], 1.0
    for name, values in inputs.items():
        encoded, spread = _encode(values, task.inputs[name], samples[name], task.rows)
        parts += [encoded, *_embed(values, task.inputs[name])]
        variance += spread
    features = layers.Concatenate()(parts) if len(parts) > 1 else parts[0]

    units = [math.prod(output.shape) for output in task.outputs.values()]
    width = 128 if task.rows >= _MANY_ROWS or sum(units) > 32 else 64
    members = min(
        _MEMBERS * 64 // width, max(1, _OUTER_WEIGHTS // (width * (features.shape[1] + sum(units))))
    )
    dropout = 0.3 * scarcity if task.rows < _MANY_ROWS else 0

    hidden = Spread(members, width, 0.25 / math.sqrt(variance))(features)
    for _ in range(2):
        hidden = MemberDense(width, dropout)(hidden)
    return [
        MemberDense(count, dropout, last=True, name=name, dtype="float32")(hidden)
        for name, count in zip(names, units, strict=True)
    ]


def _encode(
    values: keras.KerasTensor, spec: Input, sample: np.ndarray, rows: int
) -> tuple[keras.KerasTensor, float]:
    sample = sample.reshape(len(sample), -1)
    flatten = [layers.Reshape((-1,), dtype="float32")] if len(spec.shape) != 1 else []
    if not spec.continuous and (pool := math.ceil(sample.shape[1] / _ARRAY_VALUES)) > 1:
        flatten = [
            layers.Reshape((-1, 1), dtype="float32"),
            layers.AveragePooling1D(pool, dtype="float32"),
            layers.Flatten(dtype="float32"),
        ]
        sample = sample[:, : sample.shape[1] // pool * pool].reshape(len(sample), -1, pool).mean(axis=2)
    if spec.dtype != "float32":
        values = keras.ops.cast(values, "float32")
    for layer in flatten:
        values = layer(values)
    # Arrays do not say what they hold. Unless all is 0 or 1, as in a table of categories, it is numbers.
    continuous = spec.continuous or (0 if np.isin(sample, (0, 1)).all() else sample.shape[1])
    encode = Encode(continuous, 4 if 0 < continuous <= _EMBEDDED_NUMBERS else 0)
    variance = encode.adapt(sample, rows)
    return encode(values), variance


def _embed(ids: keras.KerasTensor, spec: Input) -> list[keras.KerasTensor]:
    """Whole numbers may be ids or tokens as well as amounts. Those of one row are averaged."""
    if not spec.vocabulary_size or not (dimensions := min(16, _EMBEDDING_WEIGHTS // spec.vocabulary_size)):
        return []
    vectors = layers.Embedding(spec.vocabulary_size, dimensions)(
        keras.ops.clip(ids, 0, spec.vocabulary_size - 1)
    )
    return [keras.ops.mean(vectors, tuple(range(1, 1 + len(spec.shape)))) if spec.shape else vectors]
