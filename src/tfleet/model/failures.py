"""Tells an error in the user's own code from one that Keras or TensorFlow raised about their model."""

import re
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfleet.errors import InputError, TfleetError

LIBRARIES = (str(Path(__file__).parents[1]), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), "<")
# TensorFlow puts these around the cause: the stack that made the op, names of nodes, and echoes of the error.
_WRAPPING = re.compile(
    r"^(Graph execution error|Detected at node|  File \"|<stack traces|\d+ (root|successful|derived)).*"
    r"|\[\[.*\]\]|\{\{.*?\}\}|\[Op:.*|\x1b\[\d*m|\(0\) |(^ +\(1\) |Arguments received by)(?s:.*)",
    re.MULTILINE,
)


def cause(error: BaseException, length: int = 500) -> str:
    """An error's own words, on one line."""
    words = " ".join(_WRAPPING.sub("", str(getattr(error, "message", error))).split())
    return words[:length].rstrip(". ") or type(error).__name__


def out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or type(error).__name__ == "ResourceExhaustedError"


@contextmanager
def refusing(what: str) -> Iterator[None]:
    """Turns a library's error into a refusal. One that passed through the user's code keeps its stack."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        users = any(not frame.filename.startswith(LIBRARIES) for frame in frames)
        if users or isinstance(error, TfleetError) or out_of_memory(error):
            raise
        raise InputError(f"{what}: {cause(error)}.") from None
