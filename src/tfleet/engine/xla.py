"""When XLA makes a step faster. The choice follows from the model alone, so a resumed run repeats it."""

import math
import os
from collections.abc import Set
from typing import Any

import tensorflow as tf

from tfleet.compat import tensorflow_internals
from tfleet.model.task import Task

_UNCOMPILABLE = ("ImageProjectiveTransform", "PyFunc", "LookupTable", "Print")
# On a CPU, XLA makes small dense steps several times faster, and steps with these ops slower.
_SLOW_ON_CPU = ("Conv", "Pool", "While", "Random", "Rng")
_NOISE = {"StatelessRandomGetKeyCounter", "StatelessRandomUniformV2", "StatelessRandomNormalV2"}
_LARGE_VALUES = 1 << 18
_WIDE_INPUT = 3000  # values a row; from here on, oneDNN multiplies the first layer up to twice as fast


def suits(ops: Set[str], task: Task, *, on_gpu: bool, workers: int) -> bool:
    # XLA has no strings, and their sizes vary.
    if any(spec.dtype == "string" for spec in task.inputs.values()):
        return False
    # Stages save a GPU its many launches. On a CPU they are no faster, and take seconds to compile.
    if on_gpu or workers > 1:
        return on_gpu
    wide = sum(math.prod(spec.shape) for spec in task.inputs.values()) >= _WIDE_INPUT
    return not wide and not any(word in op for op in ops - _NOISE for word in _UNCOMPILABLE + _SLOW_ON_CPU)


def takes_whole(step: Any, ops: Set[str], *specs: Any) -> bool:
    """Whether XLA has every op of a `jit_compile` function."""
    if any(word in op for op in ops for word in (*_UNCOMPILABLE, "CudnnRNN")):
        return False
    arguments = tf.nest.map_structure(lambda spec: tf.zeros(spec.shape, spec.dtype), specs)
    try:
        return bool(step.experimental_get_compiler_ir(*arguments)(stage="hlo_serialized"))
    except (ValueError, tf.errors.OpError):
        return False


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
                if operation.type != "Placeholder" and not _updates_in_place(operation):
                    tensorflow_internals.compile_together(operation, f"stage_{stage}")


def _updates_in_place(operation: tf.Operation) -> bool:
    """A stage writes a variable by making a new copy, where these kernels change a large one as it lies."""
    if operation.type == "ResourceApplyAdam":
        return (operation.inputs[-1].shape.num_elements() or 0) >= _LARGE_VALUES
    return operation.type.startswith("ResourceScatter")
