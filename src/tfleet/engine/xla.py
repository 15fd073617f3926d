"""When XLA makes a step faster. The choice follows from the model alone, so a resumed run repeats it."""

import math
import os
from collections.abc import Set

import tensorflow as tf

from tfleet.compat import tensorflow_internals
from tfleet.model.task import Task

_UNCOMPILABLE = ("ImageProjectiveTransform", "PyFunc", "LookupTable", "CudnnRNN", "Print")
# On a CPU, XLA makes small dense steps several times faster, and steps with these ops slower.
_SLOW_ON_CPU = ("Conv", "Pool", "While", "Random", "Rng")
_NOISE = {"StatelessRandomGetKeyCounter", "StatelessRandomUniformV2", "StatelessRandomNormalV2"}
_WIDE_INPUT = 3000  # values a row; from here on, oneDNN multiplies the first layer up to twice as fast


def suits(ops: Set[str], task: Task, *, on_gpu: bool) -> bool:
    if on_gpu:
        return not any(word in op for op in ops for word in _UNCOMPILABLE)
    wide = sum(math.prod(spec.shape) for spec in task.inputs.values()) >= _WIDE_INPUT
    return not wide and not any(word in op for op in ops - _NOISE for word in _UNCOMPILABLE + _SLOW_ON_CPU)


def tune(ops: Set[str]) -> None:
    """Takes effect only before this process first compiles."""
    if ops & _NOISE:
        # With XLA's newer CPU code generator, a dropout mask takes ten times the rest of a small step.
        os.environ["XLA_FLAGS"] = f"--xla_cpu_use_fusion_emitters=false {os.environ.get('XLA_FLAGS', '')}"


def compile_around_collectives() -> None:
    """Cuts the graph that is being traced into stages, each of which XLA compiles by itself.

    A stage is what one collective needs and no earlier one did, and the last stage is the rest. So a bucket
    of gradients leaves while the stage for the next is still running.
    """
    operations = tf.compat.v1.get_default_graph().get_operations()
    collectives = [operation for operation in operations if operation.type.startswith("Collective")]
    placed = set(collectives)
    for stage, waiting in enumerate([*([t.op for t in each.inputs] for each in collectives), operations]):
        while waiting:
            if (operation := waiting.pop()) not in placed:
                placed.add(operation)
                waiting += [tensor.op for tensor in operation.inputs]
                if operation.type != "Placeholder":
                    tensorflow_internals.compile_together(operation, f"stage_{stage}")
