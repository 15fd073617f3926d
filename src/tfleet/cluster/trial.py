"""Loads a version in a server that gets no requests, so that one which does not fit harms no other model."""

from copy import deepcopy

from kubernetes.utils import parse_quantity

from tfleet.cluster import manifests, pods, replicas
from tfleet.cluster.kube_api import Cluster, Object
from tfleet.cluster.launch import merged
from tfleet.cluster.manifests import STABLE
from tfleet.cluster.waiting import wait_for
from tfleet.errors import TfleetError
from tfleet.store import Store, rollout
from tfleet.terminal import say

DEADLINE_SECONDS = 600
_PERCENT_OF_MEMORY = 90  # the rest is for the requests that a real replica holds


def manifest(stable: Object, name: str, version: int) -> Object:
    """A Job with the stable servers' own pod, so with their image, flags and limits."""
    spec = deepcopy(stable["spec"]["template"]["spec"])
    spec |= {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1}
    spec["initContainers"] = [each for each in spec["initContainers"] if each["name"] != "folder"]
    _named(spec["initContainers"], "config")["command"] += ["--trial", name, str(version)]
    server = _named(spec["containers"], "server")
    for key in ("ports", "lifecycle", "readinessProbe", "livenessProbe"):
        server.pop(key, None)
    resources = server.get("resources", {})
    if limit := resources.get("limits", {}).get("memory"):
        resources["limits"]["memory"] = str(int(parse_quantity(limit)) * _PERCENT_OF_MEMORY // 100)
        if request := resources.get("requests", {}).get("memory"):
            resources["requests"]["memory"] = min(request, resources["limits"]["memory"], key=parse_quantity)
    labels = manifests.labels("trial", name)
    template = merged(
        stable["spec"]["template"], {"metadata": {"labels": labels | {"tfleet/track": "trial"}}}
    )
    template["spec"] = spec
    limits = {
        "backoffLimit": 0,
        "activeDeadlineSeconds": DEADLINE_SECONDS + 60,
        "ttlSecondsAfterFinished": 60,
    }
    metadata = {"generateName": "tfleet-trial-", "labels": labels}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": limits | {"template": template},
    }


def _named(containers: list[Object], name: str) -> Object:
    return next(each for each in containers if each["name"] == name)


def require_fit(cluster: Cluster, store: Store, name: str, version: int) -> None:
    """Raises unless a server can load the version beside all that are live."""
    stable = cluster.get("deployments", STABLE)
    if not stable or not stable["spec"]["replicas"]:
        return
    tried = None
    while tried != (live := rollout.read(store).live):  # another model may go live meanwhile
        say(f"trial    loading {name} {version} beside the live versions, in a server without clients")
        _try(cluster, stable, name, version)
        tried = live


def _try(cluster: Cluster, stable: Object, name: str, version: int) -> None:
    job = cluster.create(manifest(stable, name, version))

    def obstacles() -> list[str]:
        found = pods.pods_of(cluster, job)
        if found and pods.ran_out_of_memory(found[-1]):
            limits = _named(stable["spec"]["template"]["spec"]["containers"], "server")["resources"]["limits"]
            raise TfleetError(
                f"Version {version} of {name} does not fit beside the live versions in {_PERCENT_OF_MEMORY}% "
                f"of the servers' memory, {limits.get('memory')}. Raise that limit, or `retire` a model."
            )
        if found and pods.is_over(found[-1]):
            raise TfleetError(
                f"Loading version {version} of {name}, the trial server {pods.cause(found[-1])}"
            )
        if not found or not pods.condition(found[-1], "Ready"):
            return pods.causes(cluster, job, found) or ["it is loading the live versions"]
        try:
            loaded = replicas.available(replicas.address(found[-1]["status"]["podIP"]), name, version)
        except OSError:  # it has died, and its pod will say why
            loaded = []
        return [] if version in loaded else [f"it is loading version {version}"]

    try:
        advice = f"Where there is no room for one, `promote {name} {version} --no-trial` goes without."
        wait_for("a trial server", obstacles, DEADLINE_SECONDS, advice)
    except TfleetError as error:
        raise type(error)(f"{error}\nThe version is kept, and what is served has not changed.") from None
    finally:
        cluster.delete("jobs", pods.name_of(job))
