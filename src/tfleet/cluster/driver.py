"""The driver pod: the pipeline of a local run, with its workers on the cluster."""

import json
import os
from contextlib import suppress
from pathlib import Path

from tfleet import pipeline
from tfleet.cluster import check, replicas, submission
from tfleet.cluster.bundle import UPLOADS
from tfleet.cluster.kube_api import Cluster, Unreachable
from tfleet.cluster.launch import Launch
from tfleet.cluster.manifests import STORE
from tfleet.cluster.settings import Settings
from tfleet.cluster.worker_job import WorkerJob
from tfleet.errors import REFUSED_BY_GATE, InputError, Interrupted, TfleetError
from tfleet.job import load_job
from tfleet.store import Store, files
from tfleet.store.run_state import RunResult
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
    job, cluster, store = load_job(job_file), Cluster.inside(), Store.at(Path(STORE))
    workers = WorkerJob(cluster, launch, os.environ["DRIVER_JOB"], os.environ["DRIVER_UID"])
    submission.take_over(cluster, job.name, workers.driver_uid)
    if launch.opens_ports and not Settings.of(cluster).allow_open_worker_ports:
        _require_closed_network(cluster, launch)
    result = pipeline.train(job, store, workers=workers, promote=promote)
    with suppress(Unreachable):  # the Job also expires by itself
        # Or a replacement for a worker lost at the very end would wait on.
        submission.release(cluster, job.name)
    for folder in Path(UPLOADS, job.name).glob("[!.]*"):
        if not any(path.is_relative_to(folder) for path in (job_file, *job.files())):
            files.remove(folder)
    if result.live:
        say(f"serving  {replicas.wait(store, job.name)}")
    return result


def _require_closed_network(cluster: Cluster, launch: Launch) -> None:
    if not check.probe_pair(cluster, launch.image, launch.start_deadline)["closed"]:
        raise InputError(
            "This cluster does not enforce NetworkPolicy, so any of its pods could run code on the workers. "
            "Train with one worker and at most one GPU, or install a network plugin that enforces it. If you "
            'trust every pod in the cluster, set allowOpenWorkerPorts: "true" in the ConfigMap tfleet.'
        )
