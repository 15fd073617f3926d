"""The loops that run inside TensorFlow's graph, many steps to a call."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfleet.engine import reduction_probe, xla
from tfleet.engine.collectives import Collectives
from tfleet.engine.concrete_call import ConcreteCall
from tfleet.engine.data_parallel import data_parallel_step
from tfleet.engine.train_step import TrainStep, assign
from tfleet.features.base import Tensors
from tfleet.model.exportable import op_types


def _gather(window: Tensors, start: tf.Tensor, count: int, order: Any = None) -> Tensors:
    # Windows stay on the host. A GPU cannot gather bytes or int32, and would send a whole window back.
    with tf.device("CPU:0"):
        places = start + tf.range(count)  # not a slice, which XLA would compile anew for each start
        places = tf.reshape(places if order is None else tf.gather(order, places), [count])
        return {name: tf.gather(values, places) for name, values in window.items()}


class InnerLoop:
    def __init__(self, train_step: TrainStep, collectives: Collectives, sample: Tensors) -> None:
        self._train_step, self._collectives, self._eager = train_step, collectives, train_step.eager
        self._batch, self._sample = train_step.adapter.task.batch_size, sample
        self.reductions = reduction_probe.measure(train_step, sample) if collectives.size > 1 else None
        self._in_stages = False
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

    @property
    def compiles_loop(self) -> bool:
        """XLA cannot compile a collective. And on a GPU, a compiled loop would wait for the device at every
        step, to learn whether to go on."""
        return self._collectives.size == 1 and not self._collectives.on_gpu

    def compile(self, *, xla: bool) -> None:
        """XLA gets the whole loop, or else the whole step, or else the parts of it that it can take."""
        self.xla = xla
        if xla and not self.compiles_loop:
            self._compile_step()
        whole = xla and self.compiles_loop
        # A test_step may not compile where train_step does; only the stock one is known to.
        stock = not self._train_step.adapter.overrides("test_step")
        self.train: Callable[..., Any] = self._train if self._eager else ConcreteCall(self._train, xla=whole)
        self.score: Callable[..., Any] = (
            self._score if self._eager else ConcreteCall(self._score, xla=whole and stock)
        )

    def _compile_step(self) -> None:
        self._step = tf.function(self._one_step, autograph=False, jit_compile=True)
        if self._collectives.size > 1 or not xla.takes_whole(self._step, self.ops, *self._specs(self._batch)):
            self._in_stages, self._step = True, self._function(self._one_step)
            if self._collectives.on_gpu:  # so that the ops that TensorFlow's optimiser adds are compiled too
                tf.config.optimizer.set_jit("autoclustering")
        self._trace_steps()

    def _function(self, function: Callable[..., Any]) -> Any:
        return function if self._eager else tf.function(function, autograph=False)  # as `fit` does

    def _trace_steps(self) -> Any:
        """Traces the step for each length of batch now, before a callback can change the chief's model.

        One trace for any length would not do: Keras weighs each output's logged loss by the static length.
        """
        for rows in filter(None, (self._train_step.adapter.task.rows % self._batch, self._batch)):
            traced = self._step.get_concrete_function(*self._specs(rows))
        return traced

    def _specs(self, rows: int) -> tuple[Any, ...]:
        length = max(self._collectives.shard(rows)[1], 1)
        specs = {name: tf.TensorSpec([length, *v.shape[1:]], v.dtype) for name, v in self._sample.items()}
        return specs, tf.TensorSpec([], tf.int32), tf.TensorSpec([])

    def _one_step(self, rows: Tensors, step: tf.Tensor, share: tf.Tensor) -> None:
        if self.reductions:
            data_parallel_step(self._train_step, self._collectives, self.reductions, rows, step, share)
        else:
            self._train_step.train(rows, step)
        if self._in_stages:
            xla.compile_around_collectives()

    def _one_test(self, rows: Tensors) -> None:
        self._train_step.test(rows)
        if self._in_stages:
            xla.compile_around_collectives()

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
            with tf.device("CPU:0"):  # or the host would wait for a GPU to work it out
                due = tf.equal(index, full) & (index < stop)
            tf.cond(due, lambda: run(index, tail), lambda: None)

    def _train(self, window: Tensors, order: tf.Tensor, bounds: tf.Tensor, rows: int) -> None:
        """Trains on batches `bounds[0]` up to `bounds[1]` of a window, whose first batch is step `bounds[2]`.

        The window has so many `rows` over all workers, and `order` lists this worker's.
        """
        first, stop, offset = tf.unstack(bounds)
        stride = max(self._collectives.shard(self._batch)[1], 1)

        def run(index: tf.Tensor, length: int) -> None:
            count = self._collectives.shard(length)[1]
            batch = _gather(window, index * stride, max(count, 1), order)
            self._step(batch, offset + index, tf.constant(count / length))

        self._each_batch(rows, first, stop, run)

    def _score(self, window: Tensors, first: bool, last: bool) -> list[tf.Tensor]:
        """Validates on this worker's window. The `first` call returns the training results, and the `last`
        the validation's. Only those two exchange anything."""
        results = [self._read(self._train_step.train_keys)] if first else []

        def run(index: tf.Tensor, length: int) -> None:
            self._test(_gather(window, index * self._batch, length))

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
