"""Removes uploads that no run needs any more."""

import time
from contextlib import suppress
from pathlib import Path

from tfleet.errors import TfleetError
from tfleet.store import Store, files
from tfleet.store.run import Run
from tfleet.store.run_state import RunResult
from tfleet.terminal import say

JOBS, DATA = "uploads", "datasets"  # what `train` sends, by model, and what `upload` does
KEPT_SECONDS = 7 * 86400  # for an upload that no training has used yet


def _mentions(run: Run) -> bytes:
    """The run's job and code, in either of which an upload may be named."""
    paths = [run.path / "plan.json", *(path for path in run.code.rglob("*") if path.is_file())]
    return b"\n".join(files.read(path) or b"" for path in paths)


def _named_by_runs(store: Store) -> tuple[bytes, bytes]:
    """The text of runs that may be resumed or repeated, and that of the others."""
    needed, past = [], []
    for folder in store.root.glob("runs/[!.]*"):
        with suppress(TfleetError):  # a stray folder, whose name is no model's
            runs = Run.all(store, folder.name)
            finished = [run for run in runs if files.exists(run.path / RunResult.file)]
            past += [_mentions(run) for run in finished[:-1]]
            needed += [_mentions(run) for run in runs if run not in finished[:-1]]
    return b"\n".join(needed), b"\n".join(past)


def sweep(store: Store) -> None:
    """What no such run names goes after a week, and at once if it has been trained on and then edited."""
    datasets = {path: path.stat().st_mtime for path in store.root.glob(f"{DATA}/[!.]*/")}
    jobs = {path: path.stat().st_mtime for path in store.root.glob(f"{JOBS}/*/[!.]*/")}
    if not datasets and not jobs:
        return
    needed, past = _named_by_runs(store)
    newest = {_contents(path): path for path in sorted(datasets, key=datasets.__getitem__)}
    for path, uploaded in (datasets | jobs).items():
        edited = path in datasets and newest[_contents(path)] != path and path.name.encode() in past
        if path.name.encode() not in needed and (edited or uploaded < time.time() - KEPT_SECONDS):
            say(f"removed  {path} ({_contents(path)}), which no run needs")
            files.remove(path)


def _contents(folder: Path) -> str:
    return ", ".join(sorted(path.name for path in folder.iterdir()))
