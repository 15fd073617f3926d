"""Changes which versions the cluster serves, and returns once its replicas answer with them."""

import json
import math
import time

from tfleet.cluster import pods
from tfleet.cluster.kube_api import Cluster, Object
from tfleet.cluster.launch import START_DEADLINE
from tfleet.cluster.manifests import IN_POD, labels
from tfleet.cluster.toolbox import Toolbox
from tfleet.errors import InputError, TfleetError

STABLE, CANARY = "tfleet-stable", "tfleet-canary"


def canary_replicas(stable: int, percent: float | None) -> int:
    """The most replicas that get no more than the share, since each replica gets an equal part."""
    if percent is None:
        return 1
    if not 0 < percent <= 50:
        raise InputError(f"--share got {percent:g}. Expected a percentage above 0 and up to 50.")
    if count := math.floor(stable * percent / (100 - percent) + 1e-9):
        return count
    raise InputError(
        f"Beside {stable} stable replicas, one canary replica gets {100 / (stable + 1):.0f}% of the traffic, "
        f"not {percent:g}%. Use --share {math.ceil(100 / (stable + 1))}, or raise the autoscaler's "
        f"minReplicas to {math.ceil(100 / percent - 1 - 1e-9)}."
    )


def _deployment(cluster: Cluster, name: str) -> Object:
    if found := cluster.get("deployments", name):
        return found
    raise InputError(f"The namespace {cluster.namespace} has no Deployment {name}. Apply an overlay of k8s/.")


def _scale_canary(cluster: Cluster, count: int) -> None:
    cluster.patch("deployments", f"{CANARY}/scale", {"spec": {"replicas": count}})


def settle(box: Toolbox, name: str) -> str:
    """Waits for the replicas to follow the store, and stops the canary's if no model has one."""
    state = json.loads(box.run(*IN_POD, "wait", "--json", "--", name))
    canary = box.cluster.get("deployments", CANARY)
    if not state["canaries"] and canary and canary["spec"]["replicas"]:
        _scale_canary(box.cluster, 0)
    return state["serving"]


def start_canary(box: Toolbox, name: str, version: int, percent: float | None) -> str:
    cluster = box.cluster
    stable = _deployment(cluster, STABLE)["spec"]["replicas"]
    count = canary_replicas(stable, percent)
    box.run(*IN_POD, "canary", "--", name, version)
    _scale_canary(cluster, count)
    report, started = pods.Reporter(), time.monotonic()
    while _deployment(cluster, CANARY)["status"].get("readyReplicas", 0) != count:
        members = cluster.select("pods", labels("server") | {"tfleet/track": "canary"})
        report([f"pod {pods.name_of(pod)} {why}" for pod in members if (why := pods.cause(pod))])
        if time.monotonic() - started > START_DEADLINE:
            raise TfleetError(f"The canary did not start. End it with `tfleet cluster canary {name} --stop`.")
        time.sleep(0.5)
    box.run(*IN_POD, "wait", "--canaries", count, "--", name)
    share = count / (count + stable)
    return (
        f"{name} version {version} on {count} of {count + stable} replicas, with {share:.0%} of the traffic"
    )


def stop_canary(box: Toolbox, name: str) -> str:
    box.run(*IN_POD, "canary", "--", name)
    return settle(box, name)
