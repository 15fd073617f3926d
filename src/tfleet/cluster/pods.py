"""Why a Job's pods are waiting or have died, in words for the user."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from tfleet.cluster.kube_api import Cluster, Object
from tfleet.cluster.launch import CONTAINER, START_DEADLINE
from tfleet.cluster.manifests import UID_LABEL
from tfleet.cluster.waiting import wait_for
from tfleet.errors import TfleetError
from tfleet.terminal import say

NODE_LOST = "NodeLost"
_PULL = "Check the image's name, that it was pushed, and the service accounts' imagePullSecrets."
_ADVICE = {
    "ErrImagePull": _PULL,
    "ImagePullBackOff": _PULL,
    "ErrImageNeverPull": _PULL,
    "InvalidImageName": _PULL,
    "OOMKilled": "It ran out of memory. Give it more with --memory, or use a smaller batch.",
}
_HOPELESS = ("ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_SCHEDULER_ASIDES = " no new claims to deallocate| preemption:"
_ORDINARY = ("ContainerCreating", "PodInitializing")


def name_of(thing: Object) -> str:
    return thing["metadata"]["name"]


def pods_of(cluster: Cluster, job: Object) -> list[Object]:
    return cluster.select("pods", {UID_LABEL: job["metadata"]["uid"]})


def condition(thing: Object, kind: str, status: str = "True") -> Object | None:
    conditions = thing.get("status", {}).get("conditions", [])
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, status)), None)


def state(pod: Object, kind: str) -> Object | None:
    """The details of our container if it is `waiting`, `running` or `terminated`, as asked."""
    if pod["status"].get("reason") == NODE_LOST:  # its node's last word is out of date
        return None
    statuses = pod["status"].get("containerStatuses", [])
    return next((each["state"].get(kind) for each in statuses if each["name"] in (CONTAINER, "server")), None)


def has_started(pod: Object) -> bool:
    return state(pod, "running") is not None or state(pod, "terminated") is not None


def is_over(pod: Object) -> bool:
    return pod["status"]["phase"] in ("Succeeded", "Failed") or state(pod, "terminated") is not None


def is_cut_off(pod: Object) -> bool:
    """Its node has fallen silent: the control plane calls the pod unready, but not its containers."""
    silent = condition(pod, "Ready", "False") and condition(pod, "ContainersReady")
    return bool(silent) and not pod["spec"].get("readinessGates")


def is_stranded(pod: Object) -> bool:
    """It was evicted from a node that is lost, or its node has not ended it within its grace period."""
    if is_over(pod) or not (due := pod["metadata"].get("deletionTimestamp")):
        return False
    evicted = (condition(pod, "DisruptionTarget") or {}).get("reason") == "DeletionByTaintManager"
    overdue = datetime.fromisoformat(due) + timedelta(seconds=30) < datetime.now(UTC)
    return overdue or (evicted and not condition(pod, "Ready"))


def last_death(pod: Object) -> str | None:
    """How a server that has been restarted ended."""
    for status in pod["status"].get("containerStatuses", []):
        if ended := status.get("lastState", {}).get("terminated"):
            starved = ended.get("reason") == "OOMKilled"
            return "ran out of memory." if starved else f"exited with code {ended['exitCode']}."
    return None


def ran_out_of_memory(pod: Object) -> bool:
    ended = state(pod, "terminated") or {}
    return ended.get("reason") == "OOMKilled" and ended["exitCode"] != 0


def _explained(details: Object) -> str:
    reason = details.get("reason", "")
    message = re.split(_SCHEDULER_ASIDES, details.get("message", ""))[0].strip().rstrip(".")
    return f"{reason}{': ' + message if message else ''}. {_ADVICE.get(reason, '')}".strip()


def cause(pod: Object) -> str | None:
    """What the pod's own status says is wrong with it."""
    ended, waiting = state(pod, "terminated"), state(pod, "waiting")
    if ended and ended["exitCode"] == 0:
        return None
    if pod["status"].get("reason") == NODE_LOST:
        return f"was lost with node {pod['spec']['nodeName']}."
    if is_cut_off(pod):
        return f"is on node {pod['spec']['nodeName']}, which does not answer."
    if disrupted := condition(pod, "DisruptionTarget"):
        return f"was lost. {_explained(disrupted)}"
    if pod["metadata"].get("deletionTimestamp"):
        return "was deleted."
    if pod["status"]["phase"] == "Failed" and pod["status"].get("reason"):
        return f"failed. {_explained(pod['status'])}"
    if ended:
        return f"exited with code {ended['exitCode']}. {_explained(ended)}".removesuffix(" Error.")
    if unscheduled := condition(pod, "PodScheduled", "False"):
        return f"is waiting for a node. {_explained(unscheduled)}"
    if waiting and waiting.get("reason") not in _ORDINARY:
        return f"cannot start. {_explained(waiting)}"
    return None


def _last_warning(cluster: Cluster, thing: Object) -> str | None:
    """Events are the only word of a volume that will not mount, or of a pod that a quota refuses."""
    events = cluster.select("events", {}, f"involvedObject.uid={thing['metadata']['uid']},type=Warning")
    return _explained(events[-1]) if events else None


def causes(cluster: Cluster, job: Object, pods: list[Object]) -> list[str]:
    if job["spec"].get("suspend"):
        return [f"job {name_of(job)} is waiting in its queue."]
    found = [f"pod {name_of(pod)} {why}" for pod in pods if (why := cause(pod))]
    silent = [pod for pod in pods if not has_started(pod) and not cause(pod) and state(pod, "waiting")]
    if silent and (why := _last_warning(cluster, silent[0])) and not why.startswith("FailedScheduling"):
        found.append(f"pod {name_of(silent[0])} cannot start. {why}")
    if len(pods) < job["spec"].get("parallelism", 1) and (why := _last_warning(cluster, job)):
        found.append(f"job {name_of(job)} lacks a pod. {why}")
    return found


@dataclass
class Reporter:
    """Says each cause once."""

    said: set[str] = field(default_factory=set)

    def __call__(self, found: list[str]) -> None:
        for line in found:
            if line not in self.said:
                self.said.add(line)
                say(f"cluster  {line}")


def wait_for_pod(
    cluster: Cluster, job: Object, ready: Callable[[Object], object], deadline: float = START_DEADLINE
) -> Object:
    """The pod of a one-pod Job, once it is `ready`. Reports what holds it up, or ends it."""
    pods: list[Object] = []

    def obstacles() -> list[str]:
        pods[:] = pods_of(cluster, job)
        if pods and ready(pods[-1]):
            return []
        found = causes(cluster, job, pods)
        if any(is_over(pod) or (state(pod, "waiting") or {}).get("reason") in _HOPELESS for pod in pods):
            raise TfleetError("\n".join(found) or f"The pod of job {name_of(job)} ended too soon.")
        return found or ["it is starting"]

    wait_for(f"the pod of job {name_of(job)}", obstacles, deadline)
    return pods[-1]
