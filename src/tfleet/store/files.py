"""Changes to files that happen whole or not at all, and reads that see other machines' changes."""

import errno
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tfleet.store import fence

SCRATCH_PREFIX = ".tmp-"  # never a number, which TensorFlow Serving would take for a version


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _scratch_name() -> str:
    return SCRATCH_PREFIX + uuid.uuid4().hex


def _rename(source: Path, target: Path) -> None:
    if not (folder := fence.guarding(target)):
        source.replace(target)
        return
    try:
        source.replace(passing := folder / _scratch_name())
        passing.replace(target)
    except OSError:
        fence.check()
        raise


def refresh(folder: Path) -> None:
    """NFS remembers for up to a minute what a name meant, or that it meant nothing, until this is done."""
    for again in (False, True):
        with suppress(OSError), os.scandir(folder) as entries:
            next(entries, None)
            return
        if not again and folder != folder.parent:
            refresh(folder.parent)


def exists(path: Path) -> bool:
    """As `Path.exists`, also for what another machine has just made or removed."""
    refresh(path.parent)
    return path.exists()


def read(path: Path) -> bytes | None:
    """A file as another machine may have just written it, or None if there is none."""
    retries = 20
    while True:
        refresh(path.parent)
        try:
            return path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            if error.errno != errno.ESTALE or not retries:  # ESTALE: it was replaced while we read
                raise
            retries -= 1


def remove(path: Path) -> None:
    """Deletes a file or folder, if it is there. A folder loses its name first, so none is seen half gone."""
    if path.is_dir() or (fence.guarding(path) and path.exists()):
        doomed = path.with_name(_scratch_name())
        with suppress(FileNotFoundError):
            _rename(path, doomed)
        path = doomed
    _delete(path)


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """An unused path in `folder` for a file or folder to `commit`. What is left there is removed."""
    fence.check()
    path = folder / _scratch_name()
    try:
        yield path
    finally:
        _delete(path)


def commit(source: Path, target: Path) -> None:
    """Makes a finished file or folder durable, then gives it its name."""
    for path in (*source.rglob("*"), source):
        _sync(path)
    _rename(source, target)
    _sync(target.parent)


def write(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Replaces a file atomically. Status files that are rewritten every second need not be `durable`."""
    with scratch(path.parent) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        if durable:
            commit(draft, path)
        else:
            _rename(draft, path)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Replaces a NumPy archive atomically."""
    import numpy as np  # commands that only list or promote start sooner without it

    with scratch(path.parent) as draft:
        with draft.open("wb") as file:
            np.savez(file, **arrays)
        commit(draft, path)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def numbered(folder: Path) -> list[int]:
    """The numbers that name entries of a folder, in order."""
    refresh(folder)
    return sorted(int(path.name) for path in folder.glob("[0-9]*") if path.name.isdecimal())
