"""Where things are in a store."""

import json
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from tfleet.errors import InputError
from tfleet.names import check_name
from tfleet.store import files

FORMAT = 1


@dataclass(frozen=True)
class Store:
    """Plain files on a local folder or a ReadWriteMany volume."""

    root: Path

    @classmethod
    def at(cls, root: str | Path) -> "Store":
        """The store in a folder, which need not exist yet. Refuses one that a later tfleet wrote."""
        if ":/" in str(root):
            raise InputError(f"The store {root} is not a folder. Expected a local path or a mounted volume.")
        store = cls(Path(root).expanduser().resolve())
        if store.root.is_file():
            raise InputError(f"The store {root} is a file. Expected a folder; name one with --store.")
        if store.marker.exists() and (found := json.loads(store.marker.read_bytes())["format"]) > FORMAT:
            raise InputError(f"The store {root} has format {found}; this tfleet reads {FORMAT}. Upgrade it.")
        return store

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
        return sorted(path.name for path in self.root.glob("models/[!.]*") if files.numbered(path))

    def lock(self) -> FileLock:
        """Held for moments, around numbering and rollout changes. It dies with its process."""
        return FileLock(self.root / ".lock", is_singleton=True)

    def create(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        if not self.marker.exists():
            files.write(self.marker, json.dumps({"format": FORMAT}) + "\n")
