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
    text = "".join(report.format(chain=False)).rstrip()
    return f"{'The model code' if own else 'A worker'} raised an exception.\n{text}"
