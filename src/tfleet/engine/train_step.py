"""The model's own `train_step` and `test_step`, with everything that they change."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfleet.compat import keras_internals, patch
from tfleet.engine import fused_adam
from tfleet.errors import InputError
from tfleet.features.base import Tensors
from tfleet.model.adapter import ModelAdapter, by_unique_name
from tfleet.model.failures import cause, out_of_memory, refusing


def values_of(variables: list[Any]) -> list[np.ndarray]:
    return [variable.numpy() for variable in variables]


def assign(variables: list[Any], values: Any) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def paired(optimizer: keras.Optimizer, grads: Any, weights: Any) -> list[tuple[Any, Any]]:
    """The arguments of `optimizer.apply`, which may leave out the weights once it is built."""
    return list(zip(grads, weights or keras_internals.optimized_variables(optimizer), strict=True))


def _innermost(optimizer: keras.Optimizer) -> keras.Optimizer:
    """Loss scaling wraps the optimizer that does the update."""
    return getattr(optimizer, "inner_optimizer", optimizer)


def _flat(logs: dict[str, Any]) -> dict[str, Any]:
    """A step that reports each metric's `result()` gives the compiled ones as one nested dict."""
    parts = (_flat(value) if isinstance(value, dict) else {key: value} for key, value in logs.items())
    return {key: value for part in parts for key, value in part.items()}


class TrainStep:
    """`prepare` must be called first, and again whenever the model has been compiled again."""

    def __init__(self, adapter: ModelAdapter, rank: int) -> None:
        self.adapter, self.model, self._rank = adapter, adapter.model, rank
        self.train_keys: list[str] = []
        self.test_keys: list[str] = []  # empty if the model is not validated
        self.not_validated: str | None = None  # why, if the data has validation rows all the same
        self.optimizers: list[keras.Optimizer] = []
        self.optimizer_variables: dict[str, Any] = {}
        self.other_variables: dict[str, Any] = {}  # made by the user's code, but held by no layer
        self.state: dict[str, Any] = {}  # what every worker holds alike: the weights and those two
        self._averages: dict[str, keras.Metric] = {}  # of values that a step returns without tracking them
        self._inputs_only: set[str] = set()  # the steps that are written for `fit(x)`

    @property
    def eager(self) -> bool:
        return self.adapter.train.eager or self.model.run_eagerly

    @property
    def metrics(self) -> list[keras.Metric]:
        return list({id(m): m for m in [*self.model.metrics, *self._averages.values()]}.values())

    @property
    def metric_variables(self) -> list[Any]:
        return [variable for metric in self.metrics for variable in metric.variables]

    def train(self, rows: Tensors, step: tf.Tensor) -> dict[str, Any]:
        # Seeds follow from the step, so a checkpoint needs no random state.
        shape = (1 + len(self.generators), 2)
        starts = np.random.default_rng([self.adapter.train.seed, self._rank]).integers(1 << 30, size=shape)
        seeds = [(start + tf.cast(step, tf.int64) * [1, 0]) % (1 << 31) for start in starts]
        for generator, seed in zip(self.generators, seeds[1:], strict=True):
            generator.state.assign(tf.cast(seed, generator.state.dtype))
        optimizers = list(map(_innermost, self.optimizers))
        with fused_adam.fused(optimizers), ExitStack() as stack:
            for optimizer in optimizers if tf.config.get_visible_devices("GPU") else []:
                stack.enter_context(keras_internals.schedule_without_branches(optimizer))
            return self._call("train_step", rows, seeds[0])

    def test(self, rows: Tensors) -> dict[str, Any]:
        return self._call("test_step", rows, None)

    def results(self, keys: list[str]) -> tf.Tensor:
        results = self.model.get_metrics_result() | {key: m.result() for key, m in self._averages.items()}
        return tf.stack([tf.reduce_mean(tf.cast(results[key], tf.float32)) for key in keys])

    def reset_metrics(self) -> None:
        for metric in self.metrics:
            metric.reset_state()

    def prepare(self, rows: Tensors, *, validate: bool) -> None:
        """Runs each step once, eagerly, to build optimizers and metrics and to learn what is logged."""
        optimizers = (found for _, found in self.adapter.untracked(keras.Optimizer))  # a GAN has two
        self.optimizers = list({id(found): found for found in optimizers}.values())
        with self.dry_run():
            self._find_generators()
            with refusing("The model's train_step fails on the first batch"):
                self.train_keys = self._try_forms(
                    "train_step", rows, lambda: self.train(rows, tf.constant(0))
                )
            self._find_generators()  # a layer that only the step calls has just been built
            if validate:
                self._prepare_test(rows)
        self._list_variables()

    @contextmanager
    def dry_run(self) -> Iterator[list[tuple[Any, Any]]]:
        """Steps taken inside leave no trace. Each gradient is collected with its weight, not applied."""
        gradients: list[tuple[Any, Any]] = []

        def collector(optimizer: keras.Optimizer) -> Callable[..., None]:
            def apply(grads: Any, trainable_variables: Any = None) -> None:
                if not optimizer.built:
                    optimizer.build(list(trainable_variables))
                gradients.extend(
                    pair for pair in paired(optimizer, grads, trainable_variables) if pair[0] is not None
                )

            return apply

        variables = [*self.adapter.weights(), *self.adapter.made.values(), *self.metric_variables]
        before = [tf.identity(variable) for variable in variables]
        self.reset_metrics()
        with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
            for optimizer in self.optimizers:
                stack.enter_context(patch(optimizer, "apply", collector(optimizer)))
            yield gradients
        self.reset_metrics()
        assign(variables, before)

    def _find_generators(self) -> None:
        found = [generator for _, generator in self.adapter.untracked(keras.random.SeedGenerator)]
        self.generators = list({id(g): g for g in [*found, keras_internals.global_seed_generator()]}.values())

    def _list_variables(self) -> None:
        weights = self.adapter.named_weights()
        self.optimizer_variables = by_unique_name(
            (f"optimizer-{index}/{type(_innermost(optimizer)).__name__}/{variable.name}", variable)
            for index, optimizer in enumerate(self.optimizers)
            for variable in optimizer.variables
        )
        seeds = [generator.state for generator in self.generators]
        held = [*weights.values(), *self.optimizer_variables.values(), *self.metric_variables, *seeds]
        known = {id(v.value if isinstance(v, keras.Variable) else v) for v in held}
        self.other_variables = {name: v for name, v in self.adapter.made.items() if id(v) not in known}
        self.state = weights | self.optimizer_variables | self.other_variables

    def _prepare_test(self, rows: Tensors) -> None:
        try:
            with refusing("The model's test_step fails on the first batch"):
                self.test_keys = self._try_forms("test_step", rows, lambda: self.test(rows))
        except Exception as error:  # the user's code may raise anything
            if self.adapter.overrides("test_step") or not self.adapter.overrides("train_step"):
                raise
            reason = cause(error.__context__ or error, 120)
            self.not_validated = f"it has its own train_step, and Keras's test_step fails on it ({reason})"

    def _try_forms(self, method: str, rows: Tensors, step: Callable[[], dict[str, Any]]) -> list[str]:
        """The user's own step or loss may be written for one-hot labels, or for none, and only a
        call can tell. Returns the keys of the logs."""
        adapter, settings, errors = self.adapter, self.adapter.train, []
        classes = any(target.classes for target in adapter.schema.targets)
        forms = [(settings, method in self._inputs_only)]
        if method == "train_step" and classes and settings.one_hot == "auto" and not self.train_keys:
            forms.append((settings.model_copy(update={"one_hot": True}), False))
        if adapter.overrides(method):
            forms.append((settings, True))
        for train, inputs_only in forms:
            if train is not adapter.train:
                adapter.train, adapter.heads = train, ()
                adapter.read_outputs(rows)
            (self._inputs_only.add if inputs_only else self._inputs_only.discard)(method)
            try:
                return self._learn_keys(step)
            except Exception as error:  # the user's code may raise anything
                if isinstance(error, InputError) or out_of_memory(error):
                    raise
                errors.append(error)
        raise errors[0 if adapter.schema.targets or self.model.loss else -1]

    def _learn_keys(self, step: Callable[[], dict[str, Any]]) -> list[str]:
        self.reset_metrics()
        logs = step()
        tracked = set(self.model.get_metrics_result())
        # Keras always has a metric called "loss", whether or not the step feeds it.
        if not any(np.any(v) for m in self.model.metrics if m.name == "loss" for v in values_of(m.variables)):
            tracked.discard("loss")
        for key in logs:
            if key not in tracked and key not in self._averages:
                self._averages[key] = keras.metrics.Mean(name=key)
        return sorted(logs, key=lambda key: key != "loss")

    def _call(self, method: str, rows: Tensors, seed: tf.Tensor | None) -> dict[str, Any]:
        batch = self.adapter.batch(rows, seed)
        logs = getattr(self.model, method)(batch[0] if method in self._inputs_only else batch)
        if not isinstance(logs, dict) or not (logs := _flat(logs)):
            raise InputError(
                f"{method} returned {type(logs).__name__}. Expected a dict such as {{'loss': loss}}."
            )
        count = tf.shape(next(iter(rows.values())))[0]
        for key, average in self._averages.items():
            if key in logs:
                average.update_state(tf.reduce_mean(tf.cast(logs[key], tf.float32)), sample_weight=count)
        return logs
