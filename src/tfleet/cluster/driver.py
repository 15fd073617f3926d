"""The driver pod: the pipeline of a local run, with its workers on the cluster."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tfleet import pipeline
from tfleet.cluster import check, rollouts, submission, trial, uploads
from tfleet.cluster.bundle import UPLOADS
from tfleet.cluster.kube_api import Cluster, Unreachable
from tfleet.cluster.launch import Launch
from tfleet.cluster.manifests import STORE
from tfleet.cluster.settings import Settings
from tfleet.cluster.worker_job import WorkerJob
from tfleet.errors import REFUSED_BY_GATE, InputError, Interrupted, TfleetError
from tfleet.job import load_job
from tfleet.pipeline.default_name import check_default_name
from tfleet.store import Store, fence, files, rollout
from tfleet.store.run import Run
from tfleet.store.run_state import RunResult
from tfleet.supervise import takeover
from tfleet.terminal import say


def drive(job_file: Path, launch: Launch, *, promote: bool) -> int:
    """Prints the result or the error last, and returns the exit code."""
    try:
        result = _train(job_file, launch, promote)
    except Interrupted:
        raise  # another pod takes over
    except (TfleetError, OSError) as error:
        say(f"{submission.ERROR}{error}")
        return getattr(error, "exit_code", TfleetError.exit_code)
    say(submission.RESULT + json.dumps(result.model_dump()))
    return 0 if result.gate.passed else REFUSED_BY_GATE


def _train(job_file: Path, launch: Launch, promote: bool) -> RunResult:
    files.refresh(job_file.parent)
    job, cluster, store = load_job(job_file), Cluster.inside(), Store.at(Path(STORE))
    if launch.default_name:
        check_default_name(job.data.path[0], job, store)
    workers = WorkerJob(cluster, launch, os.environ["DRIVER_JOB"], os.environ["DRIVER_UID"])
    submission.take_over(cluster, job.name, workers.driver_uid)
    with _as_only_driver(store, job.name):
        for folder in Path(UPLOADS, job.name).glob("[!.]*"):
            if not any(path.is_relative_to(folder) for path in (job_file, *job.files())):
                files.remove(folder)
        if launch.opens_ports and not Settings.of(cluster).allow_open_worker_ports:
            _require_closed_network(cluster, launch)
        before = rollout.read(store)

        def admit(version: int) -> None:
            nonlocal before
            fence.check()
            submission.release(cluster, job.name)  # first, since the trial may need their room
            trial.require_fit(cluster, store, job.name, version)
            before = rollout.read(store)

        result = pipeline.train(job, store, workers=workers, promote=promote, admit=admit)
        with suppress(Unreachable):  # the Job also expires by itself
            # Or a replacement for a worker lost at the very end would wait on.
            submission.release(cluster, job.name)
        with suppress(OSError):  # the admin pod may be at it too
            uploads.sweep(store)
        if result.live:
            say(f"serving  {rollouts.settle_or_undo(store, job.name, result.version, before)}")
    return result


@contextmanager
def _as_only_driver(store: Store, name: str) -> Iterator[None]:
    """Fences out the model's earlier drivers and their workers, which may be on a node that is cut off."""
    (role := store.root / fence.FOLDER / name).parent.mkdir(exist_ok=True)
    if fence.claim(role):
        for run in Run.all(store, name):
            if not files.exists(run.path / RunResult.file):
                files.remove(Path(run.lock().lock_file))  # a file server keeps a lost node's locks for a time
                takeover.cut_off_open_files(run)
    try:
        yield
    except Interrupted:
        raise  # its workers have yet to write their checkpoint
    except TfleetError:
        fence.resign()
        raise
    fence.resign()


def _require_closed_network(cluster: Cluster, launch: Launch) -> None:
    if not check.probe_pair(cluster, launch.image, launch.start_deadline)["closed"]:
        raise InputError(
            "This cluster does not enforce NetworkPolicy, so any of its pods could run code on the workers. "
            "Train with one worker and at most one GPU, or install a network plugin that enforces it. If you "
            'trust every pod in the cluster, set allowOpenWorkerPorts: "true" in the ConfigMap tfleet.'
        )
