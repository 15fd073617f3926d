"""Shows an unexpected error from the point where the user's own code begins."""

import errno
import traceback
from pathlib import Path

from tfleet.model.failures import LIBRARIES, cause

_OURS = str(Path(__file__).parents[1])


def users_traceback(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{error}. Make room in the store, and run the same command again to resume."
    report = traceback.TracebackException.from_exception(error)
    own = [index for index, frame in enumerate(report.stack) if not frame.filename.startswith(LIBRARIES)]
    if own:
        report.stack[:] = [f for f in report.stack[own[0] : own[-1] + 1] if not f.filename.startswith(_OURS)]
    elif str(error).startswith("Graph execution error"):  # the stack would show only who ran the graph
        return f"TensorFlow failed to run the model: {cause(error)}."
    # An error inside a graph also lists where the op was made. Only the user's lines of that are kept.
    noise = tuple(f'  File "{place}' for place in LIBRARIES)
    frames = "".join(report.stack.format())
    message = [line for line in "".join(report.format_exception_only()).splitlines() if line.strip()]
    text = "\n".join(line for line in message if not line.startswith(noise))
    text = f"Traceback (most recent call last):\n{frames}{text}"
    if isinstance(error, ModuleNotFoundError):
        text += (
            "\nInstall it beside tfleet. For a cluster, add it to the image: make image REQUIREMENTS=FILE."
        )
    return f"{'The model code' if own else 'A worker'} raised an exception.\n{text}"
