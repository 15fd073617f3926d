"""Runs TensorBoard on loopback."""

import importlib.util
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tfleet.errors import TfleetError


@contextmanager
def tensorboard(folders: Mapping[str, Path], port: int | None) -> Iterator[str]:
    """Shows each folder of logs under its label, until the process ends. Gives the address."""
    if importlib.util.find_spec("tensorboard") is None:
        raise TfleetError("TensorBoard is not installed. Install tensorboard, or tfleet[train].")
    from tensorboard import program

    # Links, because --logdir_spec cannot name a path that has a comma in it.
    with tempfile.TemporaryDirectory(prefix="tfleet-") as links:
        for label, folder in folders.items():
            Path(links, label).symlink_to(folder)
        board = program.TensorBoard()
        board.configure(logdir=links, host="127.0.0.1", port=port)
        try:
            address = board.launch()
        except program.TensorBoardServerException as error:
            raise TfleetError(f"{error.msg}. Choose another with --port.") from None
        yield address


def extend(folder: Path, newer: Path) -> None:
    """Adds to a copy of some logs what a newer copy has gained. TensorBoard keeps its files open."""
    for source in newer.rglob("events.*"):
        target = folder / source.relative_to(newer)
        target.parent.mkdir(parents=True, exist_ok=True)
        with source.open("rb") as new, target.open("ab") as old:
            new.seek(old.tell())
            old.write(new.read())
