"""Keeps large libraries from importing what tfleet does not use, which is half of their start-up time."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from typing import Any, NoReturn, cast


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


class LazyModule:
    """Stands for a module, and imports it when one of its attributes is first used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(importlib.import_module(self._name), attribute)
