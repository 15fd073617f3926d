"""Shows an unexpected error from the point where the user's own code begins."""

import errno
import sysconfig
import traceback
from pathlib import Path

_LIBRARIES = (str(Path(__file__).parents[1]), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), "<")


def users_traceback(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{error}. Make room in the store, and run the same command again to resume."
    report = traceback.TracebackException.from_exception(error)
    own = [index for index, frame in enumerate(report.stack) if not frame.filename.startswith(_LIBRARIES)]
    if own:
        report.stack[:] = report.stack[own[0] : own[-1] + 1]
    # An error inside a graph brings a second stack, of where the op was made, and nearly all of it ours.
    noise = tuple(f'  File "{place}' for place in _LIBRARIES)
    frames = "".join(report.stack.format())
    message = [line for line in "".join(report.format_exception_only()).splitlines() if line.strip()]
    text = "\n".join(line for line in message if not line.startswith(noise))
    text = f"Traceback (most recent call last):\n{frames}{text}"
    if isinstance(error, ModuleNotFoundError):
        text += (
            "\nInstall it beside tfleet. For a cluster, add it to the image: make image REQUIREMENTS=FILE."
        )
    return f"{'The model code' if own else 'A worker'} raised an exception.\n{text}"
