"""Tests what tfleet assumes of a cluster, with pods of its own."""

import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from tfleet.cluster import manifests, pods
from tfleet.cluster.kube_api import Cluster, Object
from tfleet.cluster.launch import CONTAINER, START_DEADLINE
from tfleet.cluster.settings import Settings
from tfleet.errors import TfleetError
from tfleet.store.files import SCRATCH_PREFIX


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAILED"]
    subject: str
    detail: str


@contextmanager
def _pod(
    cluster: Cluster,
    image: str,
    arguments: list[str],
    until: Callable[[Object], object],
    deadline: int,
    gpus: int = 0,
) -> Iterator[Object]:
    name = f"tfleet-check-{secrets.token_hex(3)}"
    job = cluster.create(manifests.probe(name, image, arguments, gpus=gpus, deadline=2 * deadline + 120))
    try:
        yield pods.wait_for_pod(cluster, job, lambda pod: until(pod) or pods.is_over(pod), deadline + 60)
    finally:
        cluster.delete("jobs", name)


def _answer(cluster: Cluster, pod: Object) -> dict[str, Any]:
    log = cluster.log(pods.name_of(pod), CONTAINER, 10) if pods.has_started(pod) else ""
    answers = [line for line in log.splitlines() if line.startswith('{"')]
    if not answers:
        raise TfleetError(f"The check's pod {pods.name_of(pod)} {pods.cause(pod) or 'stopped.'}\n{log}")
    return json.loads(answers[-1])


def probe_pair(cluster: Cluster, image: str, deadline: int = START_DEADLINE) -> dict[str, Any]:
    """What one pod finds of another's files, lock and port, and how many `nodes` they were on."""
    folder = str(manifests.STORE / f"{SCRATCH_PREFIX}check-{secrets.token_hex(8)}")
    # The kubelet can reach the port of a pod that is ready, so a pod that cannot has been kept out.
    with _pod(cluster, image, ["hold", folder], lambda pod: pods.condition(pod, "Ready"), deadline) as holder:
        if pods.is_over(holder):
            _answer(cluster, holder)  # raises with its log, as when the volume is not writable
        with _pod(
            cluster, image, ["examine", folder, holder["status"]["podIP"]], pods.is_over, deadline
        ) as other:
            answer = _answer(cluster, other)
        still = cluster.select(
            "pods", {manifests.UID_LABEL: holder["metadata"]["labels"][manifests.UID_LABEL]}
        )
        if not any(pods.condition(pod, "Ready") for pod in still):
            raise TfleetError(f"The check's pod {pods.name_of(holder)} stopped too soon. Try again.")
    return answer | {"nodes": len({holder["spec"]["nodeName"], other["spec"]["nodeName"]})}


def _gpu(cluster: Cluster, image: str) -> Finding:
    def unschedulable(pod: Object) -> object:
        return pods.condition(pod, "PodScheduled", "False")

    try:
        with _pod(cluster, image, ["gpus"], unschedulable, START_DEADLINE, gpus=1) as pod:
            if unschedulable(pod):
                return Finding("note", "GPU", f"none is free now; a pod that asks for one {pods.cause(pod)}")
            if _answer(cluster, pod)["gpus"]:
                return Finding("ok", "GPU", f"TensorFlow ran a convolution on {pod['spec']['nodeName']}")
    except TfleetError as error:
        return Finding("FAILED", "GPU", str(error))
    advice = "Check the node's NVIDIA driver and container runtime, and that the image is the CUDA one."
    return Finding("FAILED", "GPU", f"a pod was given one, but TensorFlow in {image} finds none. {advice}")


def check(cluster: Cluster) -> bool:
    """Prints each finding as it is made, and returns whether none failed."""
    passed = True
    for finding in _findings(cluster, Settings.of(cluster)):
        print(f"{finding.verdict:<8}{finding.subject:<15}{finding.detail}", flush=True)
        passed &= finding.verdict != "FAILED"
    return passed


def _findings(cluster: Cluster, settings: Settings) -> Iterator[Finding]:
    found = probe_pair(cluster, settings.image)
    where = "on two nodes" if found["nodes"] > 1 else "on one node, which proves nothing about others"
    for key, subject, good, bad in (
        ("shared", "shared writes", f"two pods {where}", "one pod cannot see another's files"),
        ("rename", "atomic rename", "a reader saw only whole files", "a reader saw a partial or stale file"),
        ("fresh", "new files", "seen where there had been none", "seen late; mount without nocto"),
        ("released", "lock release", "a second pod then took the lock", "a released lock stayed taken"),
        ("locks", "file locks", "a second pod was kept out", "two pods held one lock; mount without nolock"),
    ):
        yield Finding("ok", subject, good) if found[key] else Finding("FAILED", subject, bad)
    if found["closed"]:
        yield Finding("ok", "NetworkPolicy", "enforced")
    elif settings.allow_open_worker_ports:
        yield Finding("note", "NetworkPolicy", "not enforced, and allowOpenWorkerPorts trusts every pod")
    else:
        advice = "jobs with several workers are refused unless the ConfigMap tfleet sets allowOpenWorkerPorts"
        yield Finding("FAILED", "NetworkPolicy", f"not enforced, so {advice}")
    yield _gpu(cluster, settings.gpu_image)
