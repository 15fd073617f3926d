"""Gives a worker its threads and its GPU."""

import ctypes
import os
from pathlib import Path

import tensorflow as tf

from tfleet.errors import TfleetError


def use_devices(threads: int, gpu: int | None) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(min(threads, 2) if gpu is None else 2)
    if gpu is not None:
        # TensorFlow 2.21's wheel leaves this folder out of its search path, and then skips every GPU.
        for library in Path(tf.__file__).parents[1].glob("nvidia/cusolver/lib/libcusolver.so.*"):
            ctypes.CDLL(str(library))
    found = tf.config.list_physical_devices("GPU")
    if gpu is not None and gpu >= len(found):
        raise TfleetError(
            f"The job asked for GPUs, but TensorFlow sees {len(found)} here, and it will not train on CPU "
            "instead. It needs an NVIDIA driver, and the CUDA libraries of the GPU image or `tfleet[gpu]`."
        )
    tf.config.set_visible_devices([] if gpu is None else [found[gpu]], "GPU")


def gpu_bytes() -> int | None:
    """The GPU's memory in use."""
    # This allocator keeps no statistics, and TensorFlow crashes when it is asked for them.
    if os.environ.get("TF_GPU_ALLOCATOR") in ("cuda_malloc", "memory_guard"):
        return None
    return tf.config.experimental.get_memory_info("GPU:0")["current"]
