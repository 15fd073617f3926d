"""Asks each server, from inside the cluster, which version it answers with."""

import json
import socket
import urllib.error
import urllib.request
from typing import Any

from tfleet.cluster.waiting import wait_for
from tfleet.errors import TfleetError
from tfleet.store import Store, rollout

DEADLINE_SECONDS = 300
REST_PORT = 8501
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(address: str, path: str, body: bytes | None = None) -> bytes:
    with _DIRECT.open(f"http://{address}{path}", body, timeout=5) as response:
        return response.read()


def address(host: str, port: int = REST_PORT) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def addresses(track: str) -> set[str]:
    """HOST:PORT of each server of a track that is ready."""
    try:
        found = socket.getaddrinfo(f"tfleet-{track}", REST_PORT, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        if error.errno in (socket.EAI_NONAME, socket.EAI_NODATA):
            return set()
        raise
    return {address(str(host)) for *_, (host, *_) in found}


def available(replica: str, name: str, version: int | None) -> list[int]:
    """The versions of a model that a server has loaded. Raises TfleetError if `version` failed to load."""
    try:
        listed: list[Any] = json.loads(fetch(replica, f"/v1/models/{name}"))["model_version_status"]
    except urllib.error.HTTPError as error:
        if error.code != 404:
            raise
        listed = []
    for entry in listed:
        # An unloaded version stays in the list, and a failed one differs from it only by its message.
        reason = entry["state"] == "END" and entry["status"].get("error_message")
        if reason and int(entry["version"]) == version:
            raise TfleetError(f"The server at {replica} cannot load version {version} of {name}: {reason}")
    return sorted(int(entry["version"]) for entry in listed if entry["state"] == "AVAILABLE")


def objection(replica: str, name: str, version: int | None) -> str | None:
    """Why a server does not yet answer with just this version, or with none. Raises if it never will."""
    try:
        loaded = available(replica, name, version)
    except OSError as error:
        return str(error)
    # The highest version answers, so after a rollback the other one must have gone.
    return None if max(loaded, default=None) == version else f"it serves {loaded or 'no version'}"


def wait(store: Store, name: str, *, canaries: int = 0, deadline: float = DEADLINE_SECONDS) -> str:
    """Returns a sentence on who now serves the model. DNS must name at least `canaries` canary replicas."""
    replicas: dict[str, int | None] = {}

    def behind() -> list[str]:
        state = rollout.read(store)  # each time, since another rollout may overtake this one
        wanted = {"stable": state.live.get(name), "canary": (state.live | state.canary).get(name)}
        try:
            found = {track: addresses(track) for track in wanted}
        except socket.gaierror as error:
            return [f"the cluster's DNS: {error}"]
        replicas.clear()
        replicas.update({replica: version for track, version in wanted.items() for replica in found[track]})
        late = [f"{r}: {why}" for r, version in replicas.items() if (why := objection(r, name, version))]
        return late + (["the canary is not in DNS yet"] if len(found["canary"]) < canaries else [])

    wait_for(f"the servers to follow the change to {name}", behind, deadline, "See their sidecars' logs.")
    if name not in rollout.read(store).live:
        return f"{name} is not served"
    served = [version for version in replicas.values() if version]
    counts = [f"version {v} on {served.count(v)} of {len(served)} replicas" for v in sorted(set(served))]
    return f"{name} {', '.join(counts)}" if served else f"no server is ready; {name} is served once one is"
