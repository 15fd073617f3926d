"""The loops that run inside TensorFlow's graph, many steps to a call."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tfleet.engine import reduction_probe
from tfleet.engine.collectives import Collectives
from tfleet.engine.concrete_call import ConcreteCall
from tfleet.engine.data_parallel import data_parallel_step
from tfleet.engine.train_step import TrainStep, assign
from tfleet.features.base import Tensors


def _op_types(graph: Any) -> set[str]:
    return {
        node.op for nodes in (graph.node, *(f.node_def for f in graph.library.function)) for node in nodes
    }


def _gather(window: Tensors, places: tf.Tensor, count: int) -> Tensors:
    places = tf.reshape(places, [count])
    return {name: tf.gather(values, places) for name, values in window.items()}


class InnerLoop:
    def __init__(
        self, train_step: TrainStep, collectives: Collectives, sample: Tensors, *, eager: bool
    ) -> None:
        self._train_step, self._collectives, self._eager = train_step, collectives, eager
        self._batch = train_step.adapter.task.batch_size
        self._reductions = reduction_probe.measure(train_step, sample) if collectives.size > 1 else None
        self._step, self._test = self._function(self._one_step), self._function(self._one_test)
        self.step_graph: Any = None
        self.ops: set[str] = set()
        if not eager:
            # Each batch length gets its own trace: Keras weighs each output's logged loss by the static one.
            length = max(collectives.shard(self._batch)[1], 1)
            rows = {name: tf.TensorSpec([length, *v.shape[1:]], v.dtype) for name, v in sample.items()}
            traced = self._step.get_concrete_function(rows, tf.TensorSpec([], tf.int32), tf.TensorSpec([]))
            self.step_graph = traced.graph.as_graph_def()
            self.ops = _op_types(self.step_graph)
        self.peek = self._function(lambda: self._read(train_step.train_keys, reset=False))
        self.compile(xla=False)

    @property
    def can_compile(self) -> bool:
        """Collectives cannot be compiled, so only a lone worker's loop is."""
        return not self._eager and self._collectives.size == 1

    @property
    def stateful_random_ops(self) -> list[str]:
        random = ("Random", "Rng", "TruncatedNormal", "Multinomial")
        return sorted(op for op in self.ops if op.startswith(random))

    def compile(self, *, xla: bool) -> None:
        self.xla = xla
        # A test_step may not compile where train_step does; only the stock one is known to.
        stock = type(self._train_step.model).test_step is keras.Model.test_step
        self.train: Callable[..., Any] = self._train if self._eager else ConcreteCall(self._train, xla=xla)
        self.score: Callable[..., Any] = (
            self._score if self._eager else ConcreteCall(self._score, xla=xla and stock)
        )

    def _function(self, function: Callable[..., Any]) -> Any:
        return function if self._eager else tf.function(function, autograph=False)  # as `fit` does

    def _one_step(self, rows: Tensors, step: tf.Tensor, share: tf.Tensor) -> None:
        if self._reductions:
            data_parallel_step(self._train_step, self._collectives, self._reductions, rows, step, share)
        else:
            self._train_step.train(rows, step)

    def _one_test(self, rows: Tensors) -> None:
        self._train_step.test(rows)

    def _each_batch(
        self, rows: int, first: Any, stop: Any, stride: int, run: Callable[[Any, int], None]
    ) -> None:
        """Calls `run(index, length)`. The short last batch has its own call, as XLA needs fixed shapes."""
        full, tail = divmod(rows, self._batch)

        def body(index: tf.Tensor) -> list[tf.Tensor]:
            run(index, self._batch)
            return [index + stride]

        index = tf.convert_to_tensor(first)
        if full:
            end = tf.minimum(stop, full)
            (index,) = tf.while_loop(lambda index: index < end, body, [index], parallel_iterations=1)
        if tail:
            tf.cond(tf.equal(index, full) & (index < stop), lambda: run(index, tail), lambda: None)

    def _train(self, window: Tensors, order: tf.Tensor, bounds: tf.Tensor) -> None:
        """Trains on batches `bounds[0]` up to `bounds[1]` of a window whose first is step `bounds[2]`."""
        first, stop, offset = tf.unstack(bounds)

        def run(index: tf.Tensor, length: int) -> None:
            start, count = self._collectives.shard(length)
            # Not a slice, whose start XLA takes for a constant and compiles anew for each value.
            mine = tf.gather(order, index * self._batch + min(start, length - 1) + tf.range(max(count, 1)))
            self._step(_gather(window, mine, max(count, 1)), offset + index, tf.constant(count / length))

        self._each_batch(order.shape[0], first, stop, 1, run)

    def _score(self, window: Tensors, first: bool, last: bool) -> list[tf.Tensor]:
        """Validates on a window. The `first` gives the training results, and the `last` the validation's."""
        results = [self._read(self._train_step.train_keys)] if first else []
        if not window:
            return results

        def run(index: tf.Tensor, length: int) -> None:
            self._test(_gather(window, index * self._batch + tf.range(length), length))

        # Workers take whole batches in turn, so each row counts once and nothing is exchanged.
        rows = next(iter(window.values())).shape[0]
        self._each_batch(rows, self._collectives.rank, rows, self._collectives.size, run)
        return [*results, self._read(self._train_step.test_keys)] if last else results

    def _read(self, keys: list[str], *, reset: bool = True) -> tf.Tensor:
        """The metrics over all workers' rows."""
        variables = self._train_step.metric_variables if self._collectives.size > 1 else []
        own = [tf.identity(variable) for variable in variables]
        assign(variables, self._collectives.all_reduce_many(own, tf.float64))
        results = self._train_step.results(keys)
        if reset:
            self._train_step.reset_metrics()
        else:
            assign(variables, own)
        return results
