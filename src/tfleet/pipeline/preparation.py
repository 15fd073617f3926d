"""The first stage of a run."""

from contextlib import suppress

from tfleet.data import cache
from tfleet.data.dataset import Dataset
from tfleet.job import Job
from tfleet.runtime.artifact import Artifact
from tfleet.store import Store, rollout


def prepare(job: Job, store: Store) -> Dataset:
    """Reads, splits and prepares the job's data, unless the store has it already."""
    schema = None
    if live := rollout.live(store, job.name):
        with suppress(OSError, ValueError):  # the gate reports a damaged version
            schema = Artifact(store.version(job.name, live)).schema
    return cache.prepare(job.data, store.data, schema)
