"""The first stage of a run."""

from contextlib import suppress

from tfleet.data import cache
from tfleet.data.dataset import Dataset
from tfleet.errors import TfleetError
from tfleet.features.schema import Schema
from tfleet.job import Job
from tfleet.runtime.artifact import Artifact
from tfleet.store import Store, rollout
from tfleet.store.run import Run
from tfleet.store.run_state import RunResult


def prepare(job: Job, store: Store) -> Dataset:
    """Reads, splits and prepares the job's data, unless the store has it already."""

    def schema(version: int | None) -> Schema | None:
        with suppress(OSError, ValueError, TfleetError):  # a later stage reports a damaged version
            return Artifact(store.version(job.name, version)).schema if version else None
        return None

    live, start = rollout.live(store, job.name), job.train.start_from
    unfinished = []
    for run in Run.all(store, job.name):
        with suppress(TfleetError):
            unfinished += [] if run.load(RunResult) else [run.plan.data]
    earlier = schema(live), schema(live if start == "live" else start)
    return cache.prepare(job.data, store.data, *earlier, unfinished, any_input=takes_any_input(job))


def takes_any_input(job: Job) -> bool:
    return job.model is None and job.data.task != "autoencoder"
