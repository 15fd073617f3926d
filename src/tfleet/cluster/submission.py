"""A training as its submitter sees it: start it, follow it, ask after it, cancel it."""

import json
import time
from contextlib import suppress
from typing import Any

from tfleet.cluster import bundle, manifests, pods
from tfleet.cluster.kube_api import Cluster, Conflict, Missing, Object, Unreachable
from tfleet.cluster.launch import CONTAINER, Launch
from tfleet.cluster.manifests import DRIVER_VERDICTS, MODEL_LABEL
from tfleet.cluster.toolbox import toolbox
from tfleet.errors import REFUSED_BY_GATE, InputError, TfleetError, reported
from tfleet.job import Job
from tfleet.names import check_name
from tfleet.store.run_state import RunResult
from tfleet.terminal import say

# The driver's log ends with one of these. They are unlike what a model's own code would print.
RESULT, ERROR = "result   ", "failed   "
_OUTAGE_SECONDS = 120


def _verdict(driver_pods: list[Object]) -> int | None:
    """The exit code with which the driver finished. Its pod has it a moment before its Job does."""
    for pod in driver_pods:
        code = (pods.state(pod, "terminated") or {}).get("exitCode")
        if code == 0 or (code in DRIVER_VERDICTS and not pods.condition(pod, "DisruptionTarget")):
            return code
    return None


def _is_running(cluster: Cluster, driver: Object) -> bool:
    finished = pods.condition(driver, "Complete") or pods.condition(driver, "Failed")
    return not finished and _verdict(pods.pods_of(cluster, driver)) is None


def _busy(name: str) -> InputError:
    return InputError(
        f"{name} is already being trained on this cluster. Follow it with `tfleet cluster logs {name}`, "
        f"or stop it with `tfleet cluster cancel {name}`."
    )


def _find(cluster: Cluster, name: str) -> Object:
    driver = cluster.get("jobs", manifests.driver_name(check_name(name)))
    if driver is None:
        raise InputError(
            f"There is no training of {name} in {cluster.namespace}. See `tfleet cluster status`."
        )
    return driver


def submit(cluster: Cluster, job: Job, launch: Launch, *, promote: bool) -> None:
    job_file, folders = bundle.uploads(job, launch)
    earlier = cluster.get("jobs", manifests.driver_name(job.name))
    if earlier and _is_running(cluster, earlier):
        raise _busy(job.name)
    driver = manifests.driver(job.name, job_file, launch, promote=promote)
    # Whatever the cluster would refuse is refused now, and not after the data has been prepared.
    cluster.create(manifests.workers(job.name, job_file, launch, "none", "none0")[-1], dry_run=True)
    with toolbox(cluster, launch.image, launch.pod_patch, launch.start_deadline) as box:
        box.provide(folders)
    try:
        if earlier:
            cluster.delete("jobs", pods.name_of(earlier), uid=earlier["metadata"]["uid"])
        cluster.create(driver)
    except Conflict:
        raise _busy(job.name) from None


class _Follower:
    def __init__(self, cluster: Cluster, name: str, driver: Object) -> None:
        self.cluster, self.name, self.driver = cluster, name, driver
        self.report = pods.Reporter()
        self.shown = ""  # the time of the last line, from which a new connection goes on
        self.read: set[str] = set()  # pods whose logs are complete
        self.result: RunResult | None = None
        self.error: list[str] = []

    def _show_log(self, pod: Object) -> None:
        before = self.shown
        for when, line in self.cluster.follow_log(pods.name_of(pod), CONTAINER):
            if when <= before:
                continue
            self.shown = max(self.shown, when)
            if line.startswith(RESULT + "{"):
                self.result = RunResult.model_validate(json.loads(line.removeprefix(RESULT)))
            elif self.error or line.startswith(ERROR):
                self.error.append(line.removeprefix(ERROR))
            else:
                say(line.rstrip("\n"))
        if pods.is_over(pod):
            self.read.add(pods.name_of(pod))

    def step(self) -> RunResult | None:
        """Shows what is new, and returns the result once there is one."""
        driver = self.cluster.get("jobs", pods.name_of(self.driver))
        if driver is None or driver["metadata"]["uid"] != self.driver["metadata"]["uid"]:
            raise TfleetError(f"The training of {self.name} was cancelled. The same command resumes it.")
        found = pods.pods_of(self.cluster, driver)
        for pod in found:
            if pods.has_started(pod) and pods.name_of(pod) not in self.read:
                with suppress(Missing, InputError):  # it has just gone, or it never ran
                    self._show_log(pod)
        code = _verdict(found)
        if code in (0, REFUSED_BY_GATE) and self.result:
            return self.result
        causes = pods.causes(self.cluster, driver, found)
        if code is not None or pods.condition(driver, "Failed"):
            message = "".join(self.error).strip() or "\n".join(causes) or "The driver's log is gone."
            raise reported(message, code)
        self.report(causes)
        return None


def follow(cluster: Cluster, name: str) -> RunResult:
    """Streams a training's progress from its start, and returns its result or raises its error."""
    follower, reached = _Follower(cluster, name, _find(cluster, name)), time.monotonic()
    while True:
        try:
            if result := follower.step():
                return result
            reached = time.monotonic()
        except Unreachable as error:
            if time.monotonic() - reached > _OUTAGE_SECONDS:
                raise Unreachable(f"{error}\nThe training goes on: `tfleet cluster logs {name}`.") from None
        time.sleep(pods.POLL_SECONDS)


def release(cluster: Cluster, name: str) -> None:
    """Deletes a model's workers, and waits for them to write their checkpoint and stop."""
    labels = manifests.labels("worker", name)
    for job in cluster.select("jobs", labels):
        cluster.delete("jobs", pods.name_of(job))
    while not all(map(pods.is_over, cluster.select("pods", labels))):
        time.sleep(pods.POLL_SECONDS)


def take_over(cluster: Cluster, name: str, driver_uid: str) -> None:
    """Clears away the workers of a driver that was lost or cancelled, which may still be writing."""
    for job in cluster.select("jobs", manifests.labels("worker", name)):
        for owner in job["metadata"].get("ownerReferences", []):
            rival = cluster.get("jobs", owner["name"])  # one made with kubectl can have any name
            if rival and rival["metadata"]["uid"] != driver_uid and _is_running(cluster, rival):
                raise _busy(name)
    release(cluster, name)


def cancel(cluster: Cluster, name: str) -> None:
    driver = _find(cluster, name)
    cluster.delete("jobs", pods.name_of(driver))
    while not all(map(pods.is_over, pods.pods_of(cluster, driver))):
        time.sleep(pods.POLL_SECONDS)
    release(cluster, name)


def status(cluster: Cluster, name: str | None) -> list[dict[str, Any]]:
    """Each training that is running or has lately finished."""
    drivers = [_find(cluster, name)] if name else cluster.select("jobs", manifests.labels("driver"))
    return [_status(cluster, driver) for driver in drivers]


def _status(cluster: Cluster, driver: Object) -> dict[str, Any]:
    name, found = driver["metadata"]["labels"][MODEL_LABEL], pods.pods_of(cluster, driver)
    code, workers = _verdict(found), "-"
    causes = [] if code is not None else pods.causes(cluster, driver, found)
    if code is not None or pods.condition(driver, "Failed") or pods.condition(driver, "Complete"):
        done = code == 0 or pods.condition(driver, "Complete")
        state = "done" if done else "refused" if code == REFUSED_BY_GATE else "failed"
    elif worker_jobs := cluster.select("jobs", manifests.labels("worker", name)):
        job = worker_jobs[-1]
        ready, size = job["status"].get("ready", 0), job["spec"]["parallelism"]
        if job["status"].get("succeeded"):
            state = "exporting"
        else:
            state, workers = "training" if ready == size else "waiting", f"{ready}/{size}"
            causes += pods.causes(cluster, job, pods.pods_of(cluster, job)) if ready < size else []
    else:
        state = "preparing" if any(pods.state(pod, "running") for pod in found) else "waiting"
    started = driver["metadata"]["creationTimestamp"]
    return {"name": name, "state": state, "workers": workers, "started": started, "causes": causes}
