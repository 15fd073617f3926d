"""Finds the source files of a job's model."""

import modulefinder
from contextlib import suppress
from pathlib import Path

from tfleet.errors import InputError
from tfleet.job.spec import Job


def source_files(job: Job) -> dict[str, bytes]:
    """The model's file, and the modules beside it that it imports, by their paths from its folder."""
    if job.model is None:
        return {}
    path = job.model.path
    if not path.is_file():
        raise InputError(
            f"There is no model file {path}. Expected `model: FILE.py:FUNCTION`, relative to the job."
        )
    paths = {path}
    if path.suffix == ".py":
        finder = modulefinder.ModuleFinder([str(path.parent)])
        with suppress(SyntaxError):  # the worker reports it, with its place
            finder.run_script(str(path))
        found = (vars(module)["__file__"] for module in finder.modules.values())
        paths |= {Path(name) for name in found if name}
    return {each.relative_to(path.parent).as_posix(): each.read_bytes() for each in sorted(paths)}
