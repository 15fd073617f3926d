"""Where things are in a store."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from tfleet.errors import InputError, TfleetError
from tfleet.names import check_name
from tfleet.store import files
from tfleet.terminal import say

FORMAT = 1
LOCK_SECONDS = 150  # NFS frees the lock of a machine that died when its lease ends, usually after 90 s
REPAIR = "Run `tfleet repair`, or for a cluster's store `tfleet cluster repair`."


@dataclass(frozen=True)
class Store:
    """Plain files on a local folder or a ReadWriteMany volume."""

    root: Path

    @classmethod
    def at(cls, root: str | Path, *, repairing: bool = False) -> "Store":
        """The store in a folder, which need not exist yet. Refuses one that a later tfleet wrote."""
        if ":/" in str(root):
            raise InputError(f"The store {root} is not a folder. Expected a local path or a mounted volume.")
        store = cls(Path(root).expanduser().resolve())
        if store.root.is_file():
            raise InputError(f"The store {root} is a file. Expected a folder; name one with --store.")
        if (found := store.format()) is None and not repairing:
            raise TfleetError(f"{store.marker} is empty or damaged. No model is affected. {REPAIR}")
        if found and found > FORMAT:
            raise InputError(f"The store {root} has format {found}; this tfleet reads {FORMAT}. Upgrade it.")
        return store

    def format(self) -> int | None:
        """None if the file that gives it is damaged."""
        if (text := files.read(self.marker)) is None:
            return FORMAT
        try:
            found = json.loads(text)["format"]
        except (ValueError, KeyError, TypeError):
            return None
        return found if type(found) is int else None

    @property
    def marker(self) -> Path:
        return self.root / "store.json"

    @property
    def config(self) -> Path:
        """TensorFlow Serving's model config, naming the live version of each model."""
        return self.root / "models.config"

    @property
    def canary_config(self) -> Path:
        """As `config`, with a model's canary in place of its live version."""
        return self.root / "canary.config"

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def servers(self) -> Path:
        """Where running `tfleet serve` processes say what they have loaded."""
        return self.root / "servers"

    def model(self, name: str) -> Path:
        return self.root / "models" / check_name(name)

    def version(self, name: str, version: int) -> Path:
        return self.model(name) / str(version)

    def runs(self, name: str) -> Path:
        return self.root / "runs" / check_name(name)

    def names(self) -> list[str]:
        """The models that have a version."""
        files.refresh(self.root / "models")
        return sorted(path.name for path in self.root.glob("models/[!.]*") if files.numbered(path))

    @property
    def lock_file(self) -> Path:
        return self.root / ".lock"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Held for moments, around numbering and rollout changes. It dies with its process."""
        lock = FileLock(self.lock_file, is_singleton=True)
        try:
            held = lock.acquire(timeout=5)
        except Timeout:
            say(f"Waiting up to {LOCK_SECONDS} s for another command to release {self.lock_file}.")
            try:
                held = lock.acquire(timeout=LOCK_SECONDS)
            except Timeout:
                raise TfleetError(
                    f"{self.lock_file} was still locked after {LOCK_SECONDS} s. Stop the command that holds "
                    "it. If that command's machine has died, delete the file."
                ) from None
        with held:
            yield

    def create(self) -> None:
        """Makes the folder a store, unless it is one and says so."""
        self.root.mkdir(parents=True, exist_ok=True)
        if not files.exists(self.marker) or self.format() is None:
            files.write(self.marker, json.dumps({"format": FORMAT}) + "\n")
