"""When XLA makes a step faster. The choice follows from the model alone, so a resumed run repeats it."""

import math
import os
from collections.abc import Set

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
