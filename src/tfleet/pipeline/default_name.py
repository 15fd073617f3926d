"""Keeps a data file from taking over the model of another, when both give the same default name."""

from contextlib import suppress
from pathlib import Path

from tfleet.errors import InputError, TfleetError
from tfleet.job import Job
from tfleet.job.load import default_name, is_job_file
from tfleet.names import without_format
from tfleet.store import Store, files, versions
from tfleet.terminal import say


def check_default_name(source: Path, job: Job, store: Store) -> None:
    """For a job that was given no name. A file that has moved, or changed its format, is the same file."""
    if is_job_file(source):
        return
    earlier: list[Path] = []
    for number in files.numbered(store.model(job.name)):
        with suppress(TfleetError):  # a damaged version says nothing either way
            earlier += map(Path, versions.read(store, job.name, number).job.get("data", {}).get("path", []))
    if not earlier or (path := job.data.path[0]) in earlier:
        return
    last = earlier[-1]
    if default_name(last) == job.name and without_format(path) not in map(without_format, earlier):
        raise InputError(
            f"{path.name} would get the name {job.name!r}, which the model of {last.name} has. Give it "
            f"another with --name, or give --name {job.name} if it is newer data for that model."
        )
    say(f"This is a new version of {job.name}, which was trained on {last}. For another model, give --name.")
