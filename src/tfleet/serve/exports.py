"""What can be known of a version before a server loads it. Needs no TensorFlow."""

import json
import math
from contextlib import suppress
from pathlib import Path

from tfleet.store import files, versions

_LOADED = ("saved_model.pb", "variables/", "assets")


def damage(folder: Path) -> str | None:
    """What is wrong with the files that a server reads. A version's other files do not matter to it."""
    try:
        if not files.exists(folder / "saved_model.pb"):
            return f"{folder / 'saved_model.pb'} is missing"
        try:
            checksums = dict(json.loads((folder / versions.RECORD).read_bytes())["checksums"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            checksums = {}
        for name, checksum in checksums.items():
            if name.startswith(_LOADED) and files.checksum(folder / name) != checksum:
                return f"{folder / name} fails its checksum"
    except OSError as error:
        return str(error)
    return None


def _memory_limit() -> float:
    """That of this process's container, under cgroup v2 or v1."""
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # absent, or "max"
            return int(Path("/sys/fs/cgroup", name).read_text())
    return math.inf


def lack_of_memory(folder: Path) -> str | None:
    """Why loading a version would get this process killed. While it loads, it takes twice its size."""
    import psutil

    needed = 2 * sum(path.stat().st_size for path in (folder / "saved_model.pb", *folder.glob("variables/*")))
    free = min(psutil.virtual_memory().available, _memory_limit() - psutil.Process().memory_info().rss)
    if needed > free:
        return (
            f"loading it takes about {needed >> 20} MB of memory, and {max(int(free), 0) >> 20} MB are free"
        )
    return None
