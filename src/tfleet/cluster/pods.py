"""Why a Job's pods are waiting or have died, in words for the user."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from tfleet.cluster.kube_api import Cluster, Object
from tfleet.cluster.launch import CONTAINER, START_DEADLINE
from tfleet.cluster.manifests import UID_LABEL
from tfleet.errors import TfleetError
from tfleet.terminal import say

POLL_SECONDS = 0.2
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
    statuses = pod["status"].get("containerStatuses", [])
    return next((each["state"].get(kind) for each in statuses if each["name"] in (CONTAINER, "server")), None)


def has_started(pod: Object) -> bool:
    return state(pod, "running") is not None or state(pod, "terminated") is not None


def is_over(pod: Object) -> bool:
    return pod["status"]["phase"] in ("Succeeded", "Failed") or state(pod, "terminated") is not None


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
    report, started = Reporter(), time.monotonic()
    while True:
        pods = pods_of(cluster, job)
        if pods and ready(pods[-1]):
            return pods[-1]
        found = causes(cluster, job, pods)
        hopeless = any(is_over(p) or (state(p, "waiting") or {}).get("reason") in _HOPELESS for p in pods)
        if hopeless or time.monotonic() - started > deadline:
            raise TfleetError("\n".join(found) or f"The pod of job {name_of(job)} did not start.")
        report(found)
        time.sleep(POLL_SECONDS if time.monotonic() - started < 10 else 1)
