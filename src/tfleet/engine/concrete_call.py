"""Calls a graph function without tf.function's dispatch, which takes longer than a small model's epoch."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfleet.compat import tensorflow_internals
from tfleet.features.base import Tensors


class ConcreteCall:
    """The function takes a window of rows, then tensors and integers. It returns tensors, or nothing.

    It is traced once for each number of rows and each choice of the integers, which must settle every shape.
    """

    def __init__(self, function: Callable[..., Any], *, xla: bool) -> None:
        self._function = tf.function(function, jit_compile=xla, autograph=False)
        self._traces: dict[tuple[Any, ...], tuple[Callable[..., Any], list[tf.Tensor]]] = {}

    def __call__(self, window: Tensors, *arguments: Any) -> list[tf.Tensor]:
        arrays = [window[name] for name in sorted(window)]
        key = (*(len(array) for array in arrays[:1]), *(a for a in arguments if isinstance(a, int)))
        if key not in self._traces:
            trace = self._function.get_concrete_function(
                {name: window[name] for name in sorted(window)}, *arguments
            )
            self._traces[key] = tensorflow_internals.flat_call(trace), trace.captured_inputs
        call, captured = self._traces[key]
        return call(*arrays, *(a for a in arguments if not isinstance(a, int)), *captured) or []
