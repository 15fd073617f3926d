"""Keeps a pod that was given up for lost from changing the store when its node comes back.

Each writer has an empty folder of its own, through which `files` renames whatever it adds or removes. Its
successor deletes that folder. The file server then refuses those renames, however long ago they were begun.
"""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from tfleet.errors import Interrupted

FOLDER = ".writers"
VARIABLE = "TFLEET_FENCE"  # in the environment, so that child processes are fenced with their parent


class Replaced(Interrupted):
    def __init__(self) -> None:
        super().__init__("Another pod has taken over this one's work.")


def own() -> Path | None:
    """This process's folder. Only a cluster's drivers and workers have one."""
    return Path(folder) if (folder := os.environ.get(VARIABLE)) else None


def guarding(path: Path) -> Path | None:
    """This process's folder, if `path` is in the same store."""
    folder = own()
    return folder if folder and path.is_relative_to(str(folder).rpartition(f"/{FOLDER}/")[0]) else None


def check() -> None:
    """Raises Replaced if this process has been fenced out."""
    if folder := own():
        try:
            os.scandir(folder).close()  # opening asks the file server, where `exists` would ask a cache
        except OSError as error:
            raise Replaced from error


def claim(role: Path) -> bool:
    """Makes this process the only writer in a role. Returns whether there was one before."""
    try:
        role.mkdir(exist_ok=True)
    except OSError:
        check()  # a worker's role is inside its driver's folder
        raise
    earlier = list(role.iterdir())
    for folder in earlier:
        revoke(folder)
    (folder := role / uuid.uuid4().hex).mkdir()
    os.environ[VARIABLE] = str(folder)
    return bool(earlier)


def resign() -> None:
    """Gives up this process's role, so that a successor finds that nobody was lost in it."""
    if folder := own():
        revoke(folder)


def revoke(folder: Path) -> None:
    """Fences out a folder's writer, and those who claimed roles inside it."""
    for _ in range(10):  # the writer may be passing a file through
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            os.scandir(folder).close()
            continue
        return
    shutil.rmtree(folder)
