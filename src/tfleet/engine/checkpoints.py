"""Checkpoints: one NumPy archive each, named for its step, whose own checksums reveal damage."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfleet.store import files

KEEP = 2


@dataclass
class Checkpoint:
    step: int
    state: list[np.ndarray]  # the weights, then the optimizers' variables
    metrics: np.ndarray  # the epoch so far, a row for each worker
    callbacks: bytes
    finished: bool = False


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]*.npz"), key=lambda path: int(path.stem), reverse=True)


def save(folder: Path, checkpoint: Checkpoint) -> None:
    folder.mkdir(exist_ok=True)
    arrays = {f"state-{index}": value for index, value in enumerate(checkpoint.state)}
    arrays["metrics"], arrays["finished"] = checkpoint.metrics, np.array(checkpoint.finished)
    arrays["callbacks"] = np.frombuffer(checkpoint.callbacks, np.uint8)
    files.write_arrays(folder / f"{checkpoint.step}.npz", arrays)
    earlier = [other for other in _newest_first(folder) if int(other.stem) <= checkpoint.step]
    for other in set(folder.iterdir()) - set(earlier[:KEEP]):  # also what a killed writer left
        files.remove(other)


def latest(folder: Path, warn: Callable[[str], None]) -> Checkpoint | None:
    """The newest checkpoint that is whole."""
    for path in _newest_first(folder):
        try:
            with np.load(path) as archive:
                state = [archive[name] for name in archive.files if name.startswith("state-")]
                callbacks, finished = archive["callbacks"].tobytes(), bool(archive["finished"])
                return Checkpoint(int(path.stem), state, archive["metrics"], callbacks, finished)
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError):
            warn(f"The checkpoint at step {path.stem} is damaged; going back to the one before.")
    return None
