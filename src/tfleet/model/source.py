"""Loads the user's `build` function from the run's own copy of their code."""

import linecache
import pickle
import sys
import types
from collections.abc import Callable
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from tfleet.errors import InputError
from tfleet.job.spec import ModelRef


def load_function(model: ModelRef, copy: Path) -> Callable[..., Any]:
    content = (copy / model.path.name).read_bytes()
    if model.path.suffix == ".pickle":  # a function passed to `tfleet.train`
        return pickle.loads(content)
    # The copy runs under the original's name, so that tracebacks, breakpoints and `__file__` lead there.
    filename, source = str(model.path), decode_source(content)
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    module = types.ModuleType(model.path.stem)
    module.__file__ = filename
    sys.modules.setdefault(module.__name__, module)
    sys.path[:0] = [str(copy), str(model.path.parent)]
    sys.dont_write_bytecode = True
    exec(compile(source, filename, "exec"), vars(module))
    function = getattr(module, model.function, None)
    if not callable(function):
        raise InputError(
            f"{model.path} has no function {model.function!r}. "
            f"Expected `def {model.function}(task)`, returning a compiled Keras model."
        )
    return function
