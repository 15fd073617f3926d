"""Changes which versions the cluster serves, and returns once its replicas answer with them."""

from tfleet.cluster import door, replicas, trial
from tfleet.cluster.kube_api import Cluster, Conflict
from tfleet.cluster.manifests import CANARY
from tfleet.errors import Interrupted, TfleetError
from tfleet.store import Store, rollout, versions
from tfleet.store.rollout import Rollout


def release_canary_servers(cluster: Cluster, store: Store) -> None:
    """Scales them to none if no model has a canary."""
    found = cluster.get("deployments", CANARY)
    if found and found["spec"]["replicas"] and not rollout.read(store).canary:
        unchanged = {"resourceVersion": found["metadata"]["resourceVersion"]}  # or one has just begun
        try:
            cluster.patch("deployments", f"{CANARY}/scale", {"metadata": unchanged, "spec": {"replicas": 0}})
        except Conflict:
            release_canary_servers(cluster, store)


def settle(cluster: Cluster, store: Store, name: str) -> str:
    """Waits for the replicas to follow the store."""
    release_canary_servers(cluster, store)
    serving = replicas.wait(store, name)
    door.send_share(cluster, rollout.read(store))
    return serving


def settle_or_undo(store: Store, name: str, version: int, before: Rollout) -> str:
    """Waits for the replicas to follow a promotion, and takes it back if they cannot."""
    try:
        return replicas.wait(store, name)
    except Interrupted:
        raise
    except TfleetError as error:
        raise TfleetError(f"{error}\n{rollout.undo(store, name, version, before)}") from None


def promote(cluster: Cluster, store: Store, name: str, version: int, *, try_first: bool = True) -> str:
    versions.verify(store, name, version)
    if try_first and rollout.live(store, name) != version:
        trial.require_fit(cluster, store, name, version)
    settle_or_undo(store, name, version, rollout.promote(store, name, version))
    return settle(cluster, store, name)
