"""Starts, watches and restarts workers, without importing TensorFlow."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name == "failure":
        from tfleet.supervise.gang import failure

        return failure
    raise AttributeError(name)
