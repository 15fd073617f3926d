"""Tells the front door's replicas what share of the predictions goes to the canary."""

from tfleet.cluster import pods, replicas
from tfleet.cluster.kube_api import Cluster
from tfleet.cluster.manifests import DOOR, labels
from tfleet.store.rollout import Rollout

_CONTROL_PORT = 8404


def is_installed(cluster: Cluster) -> bool:
    found = cluster.get("deployments", DOOR)
    return bool(found and found["spec"]["replicas"])


def percent(state: Rollout) -> float:
    """The share that was asked for, or else that of the canary's replicas among all."""
    if not state.canary:
        return 0
    if state.share is not None:
        return state.share
    canaries, stable = (len(replicas.addresses(track)) for track in ("canary", "stable"))
    return 100 * canaries / max(canaries + stable, 1)


def send_share(cluster: Cluster, state: Rollout) -> list[str]:
    """Returns what went wrong. A replica that has been told nothing sends all to the stable servers."""
    path, failures = f"/?share={round(percent(state) * 100)}", []
    for pod in cluster.select("pods", labels("door")):
        if pods.condition(pod, "Ready") and not pod["metadata"].get("deletionTimestamp"):
            try:
                replicas.fetch(replicas.address(pod["status"]["podIP"], _CONTROL_PORT), path, b"")
            except OSError as error:
                failures.append(f"pod {pods.name_of(pod)}: {error}")
    return failures
