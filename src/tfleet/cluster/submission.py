"""A training as its submitter sees it: start it, follow it, ask after it, cancel it."""

import json
import time
from contextlib import suppress
from typing import Any

from tfleet.cluster import bundle, manifests, pods
from tfleet.cluster.kube_api import Cluster, Conflict, Missing, Object, Unreachable
from tfleet.cluster.launch import CONTAINER, START_DEADLINE, Launch
from tfleet.cluster.manifests import DRIVER_VERDICTS, MODEL_LABEL
from tfleet.cluster.toolbox import toolbox
from tfleet.cluster.waiting import POLL_SECONDS, wait_for
from tfleet.errors import REFUSED_BY_GATE, InputError, TfleetError, reported
from tfleet.job import Job
from tfleet.names import check_name
from tfleet.store.run_state import RunResult
from tfleet.terminal import say

# The driver's log ends with one of these. They are unlike what a model's own code would print.
RESULT, ERROR = "result   ", "failed   "
_OUTAGE_SECONDS = 120
_STOP_SECONDS = 180  # a grace period, or the time to find that a node is lost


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


def _drivers(cluster: Cluster, name: str) -> list[Object]:
    """By label, since one made by kubectl or a CronJob can have any name. Oldest first."""
    return cluster.select("jobs", manifests.labels("driver", check_name(name)))


def _running(cluster: Cluster, name: str) -> list[Object]:
    return [driver for driver in _drivers(cluster, name) if _is_running(cluster, driver)]


def _find(cluster: Cluster, name: str) -> Object:
    """The driver that is running, or else the last."""
    if found := _running(cluster, name)[:1] or _drivers(cluster, name):
        return found[-1]
    raise InputError(f"There is no training of {name} in {cluster.namespace}. See `tfleet cluster status`.")


def submit(cluster: Cluster, job: Job, launch: Launch, *, promote: bool) -> None:
    job_file, folders = bundle.uploads(job, launch)
    earlier = cluster.get("jobs", manifests.driver_name(job.name))
    if _running(cluster, job.name):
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
    def __init__(self, cluster: Cluster, name: str, driver: Object, start_deadline: float) -> None:
        self.cluster, self.name, self.driver, self.start_deadline = cluster, name, driver, start_deadline
        self.running_at = time.monotonic()  # when the driver was last seen to have a pod
        self.report = pods.Reporter()
        self.shown = ""  # the time of the last line, from which a new connection goes on
        self.read: set[str] = set()  # pods whose logs are complete
        self.result: RunResult | None = None
        self.error: list[str] = []

    def _show_log(self, pod: Object) -> None:
        before = self.shown
        for when, line in self.cluster.follow_log(pods.name_of(pod), CONTAINER, before):
            if when <= before:
                continue
            self.shown = max(self.shown, when)
            if line.startswith(RESULT + "{"):
                self.result = RunResult.model_validate(json.loads(line.removeprefix(RESULT)))
            elif self.error or line.startswith(ERROR):
                self.error.append(line.removeprefix(ERROR))
            else:
                say(line.rstrip("\n"))
        self.running_at = time.monotonic()
        if pods.is_over(pod):
            self.read.add(pods.name_of(pod))

    def step(self) -> RunResult | None:
        """Shows what is new, and returns the result once there is one."""
        driver = self.cluster.get("jobs", pods.name_of(self.driver))
        if driver is None or driver["metadata"]["uid"] != self.driver["metadata"]["uid"]:
            raise TfleetError(f"The training of {self.name} was cancelled. The same command resumes it.")
        found = pods.pods_of(self.cluster, driver)
        for pod in found:
            if pods.has_started(pod) and not pods.is_cut_off(pod) and pods.name_of(pod) not in self.read:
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
        if time.monotonic() - self.running_at > self.start_deadline:
            raise TfleetError(
                f"Gave up after {self.start_deadline:.0f} s of waiting for the driver's pod. Its Job "
                f"stays: use `tfleet cluster logs {self.name}` or `cancel`."
                + "".join(f"\n  {cause}" for cause in causes)
            )
        return None


def follow(cluster: Cluster, name: str, start_deadline: float = START_DEADLINE) -> RunResult:
    """Streams a training's progress from its start, and returns its result or raises its error."""
    follower, reached = _Follower(cluster, name, _find(cluster, name), start_deadline), time.monotonic()
    while True:
        try:
            if result := follower.step():
                return result
            reached = time.monotonic()
        except Unreachable as error:
            if time.monotonic() - reached > _OUTAGE_SECONDS:
                raise Unreachable(f"{error}\nThe training goes on: `tfleet cluster logs {name}`.") from None
        time.sleep(POLL_SECONDS)


def _delete_and_wait(cluster: Cluster, component: str, name: str) -> None:
    labels = manifests.labels(component, name)
    for job in cluster.select("jobs", labels):
        cluster.delete("jobs", pods.name_of(job))

    def remaining() -> list[str]:
        return [
            f"pod {pods.name_of(pod)} on node {pod['spec'].get('nodeName')}"
            for pod in cluster.select("pods", labels)
            if not pods.is_over(pod)
        ]

    wait_for(f"the {component} pods of {name} to stop", remaining, _STOP_SECONDS, "Is tfleet-admin running?")


def release(cluster: Cluster, name: str) -> None:
    """Deletes a model's workers, and waits for them to write their checkpoint and stop."""
    _delete_and_wait(cluster, "worker", name)


def take_over(cluster: Cluster, name: str, driver_uid: str) -> None:
    """Gives way to an earlier driver of the model, or else stops the workers of one that has gone."""
    rivals = _running(cluster, name)[:1]
    for job in cluster.select("jobs", manifests.labels("worker", name)):
        for owner in job["metadata"].get("ownerReferences", []):  # one made with kubectl can have any label
            rival = cluster.get("jobs", owner["name"])
            rivals += [rival] if rival and _is_running(cluster, rival) else []
    if any(rival["metadata"]["uid"] != driver_uid for rival in rivals):
        raise _busy(name)
    release(cluster, name)


def cancel(cluster: Cluster, name: str) -> None:
    _find(cluster, name)
    _delete_and_wait(cluster, "driver", name)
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
            members = pods.pods_of(cluster, job)
            lost = [pod for pod in members if pod["status"].get("reason") == pods.NODE_LOST]
            causes += pods.causes(cluster, job, members) if ready < size or lost else []
    else:
        state = "preparing" if any(pods.state(pod, "running") for pod in found) else "waiting"
    started = driver["metadata"]["creationTimestamp"]
    return {"name": name, "state": state, "workers": workers, "started": started, "causes": causes}
