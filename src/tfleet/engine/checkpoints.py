"""Checkpoints: one NumPy archive each, named for its step, whose own checksums reveal damage.

An archive has an array `state-N` for each variable, and their names in `header`. Release 0.2.0 wrote no
header, so its variables are found by position.
"""

import json
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tfleet.store import files

KEEP = 2  # and the last good one, if neither of these is
_DAMAGE = (zipfile.BadZipFile, EOFError, KeyError, ValueError)


@dataclass
class Health:
    """What tells whether training was still on course."""

    good: bool = True
    largest_weight: float | None = None
    first_loss: float | None = None


@dataclass
class Checkpoint:
    step: int
    shapes: dict[str, tuple[int, ...]]  # by name: the weights, the optimizers' variables, then any others
    metrics: np.ndarray  # the epoch so far, a row for each worker
    callbacks: bytes
    recompiles: bytes = b""
    finished: bool = False
    steps_per_epoch: int | None = None
    health: Health = field(default_factory=Health)

    @property
    def named(self) -> bool:
        return "0" not in self.shapes

    def path(self, folder: Path) -> Path:
        return folder / f"{self.step}.npz"

    def match(self, variables: Mapping[str, Any]) -> dict[str, Any] | None:
        """The variables by their names in the checkpoint, or None unless each has its like there."""
        shapes = [tuple(variable.shape) for variable in variables.values()]
        # Position also serves a model whose layers get other names each time that it is built.
        for names in (list(variables), list(self.shapes)[: len(shapes)]):
            if [self.shapes.get(name) for name in names] == shapes:
                return dict(zip(names, variables.values(), strict=True))
        return None

    def having(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the variables that the checkpoint has, with the same name and shape."""
        return {name: v for name, v in variables.items() if self.shapes.get(name) == tuple(v.shape)}

    def load(self, folder: Path, variables: Mapping[str, Any]) -> None:
        """Reads one variable at a time, so that memory never holds a second model."""
        places = {name: place for place, name in enumerate(self.shapes)}
        with np.load(self.path(folder)) as archive:
            for name, variable in variables.items():
                variable.assign(archive[f"state-{places[name]}"])


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]*.npz"), key=lambda path: int(path.stem), reverse=True)


def write(draft: Path, checkpoint: Checkpoint, values: Iterable[np.ndarray]) -> None:
    """Takes the `values` of the variables one at a time."""
    header = {
        "names": list(checkpoint.shapes),
        "steps_per_epoch": checkpoint.steps_per_epoch,
        "health": asdict(checkpoint.health),
    }
    texts = {
        "header": json.dumps(header).encode(),
        "callbacks": checkpoint.callbacks,
        "recompiles": checkpoint.recompiles,
    }
    with zipfile.ZipFile(draft, "w") as archive:

        def add(name: str, value: np.ndarray) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)

        for place, value in enumerate(values):
            add(f"state-{place}", value)
        add("metrics", checkpoint.metrics)
        add("finished", np.array(checkpoint.finished))
        for name, text in texts.items():
            add(name, np.frombuffer(text, np.uint8))


def commit(draft: Path, checkpoint: Checkpoint) -> None:
    """Gives a written checkpoint its name, and removes those that are no longer needed."""
    folder = draft.parent
    files.commit(draft, checkpoint.path(folder))
    earlier = [other for other in _newest_first(folder) if int(other.stem) <= checkpoint.step]
    kept = {*earlier[:KEEP], next(filter(_is_good, earlier), None)}
    for other in set(folder.iterdir()) - kept:  # also what a killed writer left
        files.remove(other)


def _header(archive: Any) -> dict[str, Any]:
    return json.loads(archive["header"].tobytes()) if "header" in archive else {}


def _is_good(path: Path) -> bool:
    try:
        with np.load(path) as archive:
            return Health(**_header(archive).get("health", {})).good
    except _DAMAGE:
        return False


def last_good_step(folder: Path) -> int | None:
    return next((int(path.stem) for path in _newest_first(folder) if _is_good(path)), None)


def latest(folder: Path, warn: Callable[[str], None], *, good: bool = False) -> Checkpoint | None:
    """The newest checkpoint that is whole, and `good` if that is asked for."""
    for path in _newest_first(folder):
        try:
            if (found := _read(path)).health.good or not good:
                return found
        except _DAMAGE:
            warn(f"The checkpoint at step {path.stem} is damaged; going back to the one before.")
    return None


def _read(path: Path) -> Checkpoint:
    with np.load(path) as archive:
        # Reading an array checks its checksum.
        shapes = [archive[name].shape for name in archive.files if name.startswith("state-")]
        header = _header(archive)
        return Checkpoint(
            step=int(path.stem),
            shapes=dict(zip(header.get("names") or map(str, range(len(shapes))), shapes, strict=True)),
            metrics=archive["metrics"],
            callbacks=archive["callbacks"].tobytes(),
            recompiles=archive["recompiles"].tobytes() if header else b"",
            finished=bool(archive["finished"]),
            steps_per_epoch=header.get("steps_per_epoch"),
            health=Health(**header.get("health", {})),
        )
