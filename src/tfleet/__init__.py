"""Train Keras 3 models across workers, and serve them with TensorFlow Serving."""

import importlib
from typing import TYPE_CHECKING, Any

from tfleet.errors import InputError, TfleetError

if TYPE_CHECKING:
    from tfleet.api import Result, train
    from tfleet.client import AsyncClient, Client
    from tfleet.model.task import Task

__all__ = ["AsyncClient", "Client", "InputError", "Result", "Task", "TfleetError", "train"]

# Imported on first use, so that a client pays for no trainer and a command for neither.
_HOMES = {"AsyncClient": "client", "Client": "client", "Result": "api", "train": "api", "Task": "model.task"}


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'tfleet' has no attribute {name!r}")
        return getattr(importlib.import_module(f"tfleet.{_HOMES[name]}"), name)
