"""Changes to files that happen whole or not at all: write, fsync, rename."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

SCRATCH_PREFIX = ".tmp-"  # never a number, which TensorFlow Serving would take for a version


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Deletes a file or folder, if it is there. A folder loses its name first, so none is seen half gone."""
    if path.is_dir():
        doomed = path.with_name(SCRATCH_PREFIX + uuid.uuid4().hex)
        path.rename(doomed)
        shutil.rmtree(doomed, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """An unused path in `folder` for a file or folder to `commit`. What is left there is removed."""
    path = folder / (SCRATCH_PREFIX + uuid.uuid4().hex)
    try:
        yield path
    finally:
        remove(path)


def commit(source: Path, target: Path) -> None:
    """Makes a finished file or folder durable, then gives it its name."""
    for path in (*source.rglob("*"), source):
        _sync(path)
    source.replace(target)
    _sync(target.parent)


def write(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Replaces a file atomically. Status files that are rewritten every second need not be `durable`."""
    with scratch(path.parent) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        if durable:
            commit(draft, path)
        else:
            draft.replace(path)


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
    return sorted(int(path.name) for path in folder.glob("[0-9]*") if path.name.isdecimal())
