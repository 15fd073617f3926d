"""A quick, quiet start for the commands that only run SavedModels."""

import gc
import importlib.util
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, NoReturn, cast

from tfleet.errors import TfleetError


class _Absent:
    """An import hook under which some modules fail to load, as if they were not installed."""

    def __init__(self, modules: tuple[str, ...]) -> None:
        self._modules = modules

    def find_spec(self, name: str, *_: Any) -> Any:
        return ModuleSpec(name, cast(Any, self)) if name in self._modules else None

    def create_module(self, spec: ModuleSpec) -> NoReturn:
        raise ModuleNotFoundError(spec.name)

    exec_module = create_module


@contextmanager
def without(*modules: str) -> Iterator[None]:
    """Hides slow optional imports from libraries that load them whenever they are installed."""
    hook: Any = _Absent(modules)
    sys.meta_path.insert(0, hook)
    try:
        yield
    finally:
        sys.meta_path.remove(hook)


def import_tensorflow(needed_for: str, otherwise: str = "") -> None:
    """Without its start-up notices, and without Keras, which a session never uses and is half of the time."""
    if importlib.util.find_spec("tensorflow") is None:
        raise TfleetError(f"{needed_for} needs TensorFlow. Install tfleet[train]{otherwise}.")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    stderr = os.dup(2)
    gc.disable()
    try:
        with Path(os.devnull).open("w") as nowhere, without("keras", "scipy"):
            os.dup2(nowhere.fileno(), 2)  # some notices are written before the log level is read
            importlib.import_module("tensorflow")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        gc.freeze()  # or each full collection would stall requests to walk TensorFlow's modules
        gc.enable()
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
