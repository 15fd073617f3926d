"""Takes a run's files away from processes that were given up for lost, and may still hold them open."""

import shutil
from pathlib import Path

from tfleet.store import files
from tfleet.store.run import Run


def cut_off_open_files(run: Run, ranks: range | None = None) -> None:
    """Replaces the files that some workers append to with copies. By default, those of every process."""
    paths: list[Path] = []
    if ranks is None or 0 in ranks:
        paths += [*run.path.glob("*.jsonl"), *run.tensorboard.glob("*/events.*")]
    paths += run.logs.glob("*.log") if ranks is None else [run.logs / f"worker-{rank}.log" for rank in ranks]
    for path in filter(files.exists, paths):
        with files.scratch(path.parent) as copy:
            shutil.copyfile(path, copy)
            files.commit(copy, path)
