"""The loops that run inside TensorFlow's graph, many steps to a call."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import tensorflow as tf

from tfleet.engine import reduction_probe, xla
from tfleet.engine.collectives import Collectives
from tfleet.engine.concrete_call import ConcreteCall
from tfleet.engine.data_parallel import data_parallel_step
from tfleet.engine.train_step import TrainStep, assign
from tfleet.features.base import Tensors
from tfleet.model.exportable import op_types


class InnerLoop:
    def __init__(self, train_step: TrainStep, collectives: Collectives, sample: Tensors) -> None:
        self._train_step, self._collectives, self._eager = train_step, collectives, train_step.eager
        self._batch, self._sample = train_step.adapter.task.batch_size, sample
        self.reductions = reduction_probe.measure(train_step, sample) if collectives.size > 1 else None
        self.xla = False
        self._step, self._test = self._function(self._one_step), self._function(self._one_test)
        self.step_graph = None if self._eager else self._trace_steps().graph.as_graph_def()
        self.ops = op_types(self.step_graph) if self.step_graph else set()
        self.peek = self._function(lambda: self._read(train_step.train_keys, reset=False))
        self.peek_test = self._function(lambda: self._read(train_step.test_keys, reset=False))
        self.compile(xla=False)

    @property
    def stateful_random_ops(self) -> list[str]:
        random = ("Random", "Rng", "TruncatedNormal", "Multinomial")
        return sorted(op for op in self.ops if op.startswith(random))

    def compile(self, *, xla: bool) -> None:
        """A lone worker's whole loop is compiled. XLA cannot compile an all-reduce, so on several workers
        the parts of a step around them are."""
        alone, was = self._collectives.size == 1, self.xla
        self.xla = xla
        if not alone and xla != was:
            self._step, self._test = self._function(self._one_step), self._function(self._one_test)
            self._trace_steps()
        # A test_step may not compile where train_step does; only the stock one is known to.
        self._compiles_train = xla and alone
        self._compiles_test = xla and alone and not self._train_step.adapter.overrides("test_step")
        self.train: Callable[..., Any] = self._train
        self.score: Callable[..., Any] = self._score
        if not self._eager:
            self.train = ConcreteCall(self._train, xla=self._compiles_train)
            self.score = ConcreteCall(self._score, xla=self._compiles_test)

    @property
    def window_devices(self) -> tuple[str, ...]:
        """Where batches are gathered from the training and the validation windows."""
        gpu, compiled = self._collectives.on_gpu, (self._compiles_train, self._compiles_test)
        return tuple("GPU:0" if gpu and each else "CPU:0" for each in compiled)

    def _function(self, function: Callable[..., Any]) -> Any:
        return function if self._eager else tf.function(function, autograph=False)  # as `fit` does

    def _trace_steps(self) -> Any:
        """Traces the step for each length of batch now, before a callback can change the chief's model.

        One trace for any length would not do: Keras weighs each output's logged loss by the static length.
        """
        for rows in filter(None, (self._train_step.adapter.task.rows % self._batch, self._batch)):
            length = max(self._collectives.shard(rows)[1], 1)
            specs = {name: tf.TensorSpec([length, *v.shape[1:]], v.dtype) for name, v in self._sample.items()}
            traced = self._step.get_concrete_function(specs, tf.TensorSpec([], tf.int32), tf.TensorSpec([]))
        return traced

    def _one_step(self, rows: Tensors, step: tf.Tensor, share: tf.Tensor) -> None:
        if not self.reductions:
            self._train_step.train(rows, step)
            return
        data_parallel_step(self._train_step, self._collectives, self.reductions, rows, step, share)
        if self.xla:
            xla.compile_around_collectives()

    def _one_test(self, rows: Tensors) -> None:
        self._train_step.test(rows)
        if self.xla and self.reductions:
            xla.compile_around_collectives()

    def _gather(
        self, window: Tensors, places: Callable[[], tf.Tensor], count: int, compiled: bool
    ) -> Tensors:
        # Outside XLA a GPU cannot gather bytes or int32, and would send the whole window back to the host.
        with nullcontext() if compiled else tf.device("CPU:0"):
            chosen = tf.reshape(places(), [count])
            return {name: tf.gather(values, chosen) for name, values in window.items()}

    def _each_batch(self, rows: int, first: Any, stop: Any, run: Callable[[Any, int], None]) -> None:
        """Calls `run(index, length)`. The short last batch has its own call, as XLA needs fixed shapes."""
        full, tail = divmod(rows, self._batch)

        def body(index: tf.Tensor) -> list[tf.Tensor]:
            run(index, self._batch)
            return [index + 1]

        index = tf.convert_to_tensor(first)
        if full:
            end = tf.minimum(stop, full)
            (index,) = tf.while_loop(lambda index: index < end, body, [index], parallel_iterations=1)
        if tail:
            tf.cond(tf.equal(index, full) & (index < stop), lambda: run(index, tail), lambda: None)

    def _train(self, window: Tensors, order: tf.Tensor, bounds: tf.Tensor, rows: int) -> None:
        """Trains on batches `bounds[0]` up to `bounds[1]` of a window, whose first batch is step `bounds[2]`.

        The window has so many `rows` over all workers, and `order` lists this worker's.
        """
        first, stop, offset = tf.unstack(bounds)
        stride = max(self._collectives.shard(self._batch)[1], 1)

        def run(index: tf.Tensor, length: int) -> None:
            count = self._collectives.shard(length)[1]

            def places() -> tf.Tensor:  # not a slice, which XLA would compile anew for each start
                return tf.gather(order, index * stride + tf.range(max(count, 1)))

            batch = self._gather(window, places, max(count, 1), self._compiles_train)
            self._step(batch, offset + index, tf.constant(count / length))

        self._each_batch(rows, first, stop, run)

    def _score(self, window: Tensors, first: bool, last: bool) -> list[tf.Tensor]:
        """Validates on this worker's window. The `first` call returns the training results, and the `last`
        the validation's. Only those two exchange anything."""
        results = [self._read(self._train_step.train_keys)] if first else []

        def run(index: tf.Tensor, length: int) -> None:
            self._test(
                self._gather(
                    window, lambda: index * self._batch + tf.range(length), length, self._compiles_test
                )
            )

        if window:
            rows = next(iter(window.values())).shape[0]
            self._each_batch(rows, 0, rows, run)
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
