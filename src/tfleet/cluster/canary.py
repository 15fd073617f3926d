"""Starts a canary, and watches it for a time. This runs in the admin pod."""

import math
import time
from contextlib import suppress

from tfleet.cluster import door, judge, pods, replicas, rollouts, trial
from tfleet.cluster.judge import Counts
from tfleet.cluster.kube_api import Cluster, Object, Unreachable
from tfleet.cluster.launch import START_DEADLINE
from tfleet.cluster.manifests import CANARY, STABLE, labels
from tfleet.cluster.waiting import wait_for
from tfleet.errors import REFUSED_BY_GATE, InputError, TfleetError
from tfleet.store import Store, rollout, versions
from tfleet.terminal import say

_METRICS = "/monitoring/prometheus/metrics"


class Rejected(TfleetError):
    exit_code = REFUSED_BY_GATE


def canary_replicas(stable: int, percent: float | None, *, behind_door: bool = False) -> int:
    """Behind the front door, enough replicas to carry the share. Without it, the most that get no more."""
    if percent is None:
        return 1
    if behind_door:
        return max(1, math.ceil(stable * percent / (100 - percent) - 1e-9))
    if count := math.floor(stable * percent / (100 - percent) + 1e-9):
        return count
    raise InputError(
        f"Without the front door, one canary replica beside {stable} gets {100 / (stable + 1):.0f}% of the "
        f"traffic, not {percent:g}%. Use --share {math.ceil(100 / (stable + 1))}, or raise the autoscaler's "
        f"minReplicas to {math.ceil(100 / percent - 1 - 1e-9)}."
    )


def _deployment(cluster: Cluster, name: str) -> Object:
    if found := cluster.get("deployments", name):
        return found
    raise InputError(f"The namespace {cluster.namespace} has no Deployment {name}. Apply an overlay of k8s/.")


def _members(cluster: Cluster) -> list[Object]:
    found = cluster.select("pods", labels("server") | {"tfleet/track": "canary"})
    return [pod for pod in found if not pod["metadata"].get("deletionTimestamp")]


def start(cluster: Cluster, store: Store, name: str, version: int, percent: float | None) -> str:
    stable, behind_door = _deployment(cluster, STABLE)["spec"]["replicas"], door.is_installed(cluster)
    state = rollout.read(store)
    if others := sorted(state.canary.keys() - {name}):
        if percent not in (None, state.share):
            raise InputError(
                f"Canaries have their servers, and so their share, in common, and {others[0]} has one with "
                f"{door.percent(state):.3g}%. Leave out --share, or stop that canary first."
            )
        percent = state.share
    count = canary_replicas(stable, percent, behind_door=behind_door)
    versions.verify(store, name, version)
    if name in state.live:  # or it is refused below
        trial.require_fit(cluster, store, name, version)
    rollout.set_canary(store, name, version, percent)

    def unready() -> list[str]:
        members = _members(cluster)
        for pod in members:
            if why := pods.last_death(pod):
                raise TfleetError(f"With version {version} of {name}, the canary's server {why}")
        if sum(bool(pods.condition(pod, "Ready")) for pod in members) >= count:
            return []
        causes = [f"pod {pods.name_of(pod)} {why}" for pod in members if (why := pods.cause(pod))]
        return causes or ["they are loading" if members else "they have no pod; a quota may be full"]

    try:
        cluster.patch("deployments", f"{CANARY}/scale", {"spec": {"replicas": count}})
        wait_for("the canary's servers", unready, START_DEADLINE)
        replicas.wait(store, name, canaries=count)
        wait_for("the front door", lambda: door.send_share(cluster, rollout.read(store)), 120)
    except TfleetError as error:
        stop(cluster, store, name)
        raise TfleetError(f"{error}\nThe canary was stopped.") from None
    share = percent if behind_door and percent else 100 * count / (count + stable)
    return (
        f"{name} version {version} on {count} of {count + stable} replicas, with {share:.3g}% of the traffic"
    )


def stop(cluster: Cluster, store: Store, name: str) -> str:
    rollout.set_canary(store, name, None)
    return rollouts.settle(cluster, store, name)


def watch(cluster: Cluster, store: Store, name: str, version: int, seconds: float) -> str:
    """Promotes the canary after a time, or stops it and raises Rejected. More errors stop it at once."""
    totals, readings = {"canary": Counts(), "stable": Counts()}, dict[str, Counts]()
    end, said = time.monotonic() + seconds, -math.inf
    while True:
        if rollout.read(store).canary.get(name) != version:
            raise TfleetError(
                f"Another command has ended the canary of {name} {version}, so it is not judged."
            )
        _count(name, totals, readings)
        left, reason = end - time.monotonic(), judge.more_errors(**totals)
        with suppress(Unreachable):
            deaths = [why for pod in _members(cluster) if (why := pods.last_death(pod))]
            reason = f"its server {deaths[0].rstrip('.')}" if deaths else reason
        if reason or left <= 0:
            break
        if time.monotonic() > said + 60:
            said = time.monotonic()
            say(f"judging  {left:.0f} s to go, after {totals['canary'].requests:.0f} requests to the canary")
        time.sleep(min(left, 2))
    if reason := reason or judge.objection(**totals):
        stop(cluster, store, name)
        raise Rejected(f"The canary of {name} {version} was stopped: {reason}.")
    say(f"judged   no worse than the stable servers in {totals['canary'].requests:.0f} requests")
    try:
        return rollouts.promote(cluster, store, name, version)
    except TfleetError:
        stop(cluster, store, name)
        raise


def _count(name: str, totals: dict[str, Counts], readings: dict[str, Counts]) -> None:
    """Adds to each track's total what its servers have counted since their last reading."""
    for track, total in totals.items():
        with suppress(OSError):  # counters only grow, so the next reading makes up for it
            for replica in replicas.addresses(track):
                with suppress(OSError):
                    reading = Counts.of(replicas.fetch(replica, _METRICS).decode(errors="replace"), name)
                    total.add_growth(readings.get(replica, reading), reading)
                    readings[replica] = reading
