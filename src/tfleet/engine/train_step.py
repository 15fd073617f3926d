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
from tfleet.model.adapter import ModelAdapter


def values_of(variables: list[Any]) -> list[np.ndarray]:
    return [variable.numpy() for variable in variables]


def assign(variables: list[Any], values: Any) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def paired(optimizer: keras.Optimizer, grads: Any, weights: Any) -> list[tuple[Any, Any]]:
    """The arguments of `optimizer.apply`, which may leave out the weights once it is built."""
    return list(zip(grads, weights or keras_internals.optimized_variables(optimizer), strict=True))


class TrainStep:
    def __init__(self, adapter: ModelAdapter, rank: int) -> None:
        self.adapter, self.model, self._rank = adapter, adapter.model, rank
        optimizers = (found for _, found in adapter.untracked(keras.Optimizer))  # a GAN has two
        self.optimizers = list({id(found): found for found in optimizers}.values())
        self.generators = [found for _, found in adapter.untracked(keras.random.SeedGenerator)]
        self.generators = list(
            {id(g): g for g in [*self.generators, keras_internals.global_seed_generator()]}.values()
        )
        self.train_keys: list[str] = []
        self.test_keys: list[str] = []
        self._averages: dict[str, keras.Metric] = {}  # of values that a step returns without tracking them

    @property
    def metrics(self) -> list[keras.Metric]:
        return list({id(m): m for m in [*self.model.metrics, *self._averages.values()]}.values())

    @property
    def metric_variables(self) -> list[Any]:
        return [variable for metric in self.metrics for variable in metric.variables]

    @property
    def state(self) -> list[Any]:
        """What every worker holds alike: the weights, then the optimizers' variables."""
        return [*self.adapter.weights(), *(v for optimizer in self.optimizers for v in optimizer.variables)]

    def train(self, rows: Tensors, step: tf.Tensor) -> dict[str, Any]:
        # Seeds follow from the step, so a checkpoint needs no random state.
        shape = (1 + len(self.generators), 2)
        starts = np.random.default_rng([self.adapter.train.seed, self._rank]).integers(1 << 30, size=shape)
        seeds = [(start + tf.cast(step, tf.int64) * [1, 0]) % (1 << 31) for start in starts]
        for generator, seed in zip(self.generators, seeds[1:], strict=True):
            generator.state.assign(tf.cast(seed, generator.state.dtype))
        # Loss scaling wraps the optimizer that does the update.
        with fused_adam.fused([getattr(found, "inner_optimizer", found) for found in self.optimizers]):
            return self._average(self.model.train_step(self.adapter.batch(rows, seeds[0])), rows)

    def test(self, rows: Tensors) -> dict[str, Any]:
        return self._average(self.model.test_step(self.adapter.batch(rows)), rows)

    def results(self, keys: list[str]) -> tf.Tensor:
        results = self.model.get_metrics_result() | {key: m.result() for key, m in self._averages.items()}
        return tf.stack([tf.reduce_mean(tf.cast(results[key], tf.float32)) for key in keys])

    def reset_metrics(self) -> None:
        for metric in self.metrics:
            metric.reset_state()

    def prepare(self, rows: Tensors, *, validate: bool) -> None:
        """Runs each step once, eagerly, to build optimizers and metrics and to learn what is logged."""
        with self.dry_run():
            self.train_keys = self._learn_keys(lambda: self.train(rows, tf.constant(0)))
            try:
                self.test_keys = self._learn_keys(lambda: self.test(rows)) if validate else []
            except ValueError as error:
                if keras_internals.NO_LOSS_MESSAGE not in str(error):
                    raise
                raise InputError(
                    "The model has a train_step of its own but no loss to validate with. "
                    "Compile it with a loss, give it a test_step, or set data.validation: 0."
                ) from None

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

        weights = self.adapter.weights()
        before = [tf.identity(weight) for weight in weights]
        with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
            for optimizer in self.optimizers:
                stack.enter_context(patch(optimizer, "apply", collector(optimizer)))
            yield gradients
        assign(weights, before)
        self.reset_metrics()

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

    def _average(self, logs: Any, rows: Tensors) -> dict[str, Any]:
        if not isinstance(logs, dict) or not logs:
            raise InputError(
                f"A step returned {type(logs).__name__}. Expected a dict such as {{'loss': loss}}."
            )
        count = tf.shape(next(iter(rows.values())))[0]
        for key, average in self._averages.items():
            if key in logs:
                average.update_state(tf.reduce_mean(tf.cast(logs[key], tf.float32)), sample_weight=count)
        return logs
