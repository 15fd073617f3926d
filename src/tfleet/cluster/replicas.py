"""Waits, from inside the cluster, until every server answers with the version that the store names."""

import json
import socket
import time
import urllib.request

from tfleet.errors import TfleetError
from tfleet.store import Store, rollout

DEADLINE_SECONDS = 300
_REST_PORT = 8501
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _addresses(track: str) -> set[str]:
    try:
        found = socket.getaddrinfo(f"tfleet-{track}", _REST_PORT, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        if error.errno in (socket.EAI_NONAME, socket.EAI_NODATA):  # no replica is ready
            return set()
        raise
    return {f"[{address}]" if ":" in str(address) else str(address) for *_, (address, *_) in found}


def objection(replica: str, name: str, version: int) -> str | None:
    """Why a server at HOST:PORT does not yet answer with just this version. Raises if it never will."""
    try:
        with _DIRECT.open(f"http://{replica}/v1/models/{name}", timeout=5) as response:
            entries = {int(each["version"]): each for each in json.load(response)["model_version_status"]}
    except OSError as error:
        return str(error)
    # An unloaded version stays in the list, and a failed one differs from it only by its message.
    if (entry := entries.get(version)) and entry["state"] == "END" and entry["status"].get("error_message"):
        raise TfleetError(
            f"The server at {replica} cannot load version {version} of {name}, and keeps the one it had: "
            f"{entry['status']['error_message']}\nA server that restarts will fail too, so roll back now."
        )
    # The highest version answers, so after a rollback the other one must have gone.
    available = sorted(number for number, each in entries.items() if each["state"] == "AVAILABLE")
    return None if available[-1:] == [version] else f"it serves {available or 'no version'}"


def wait(store: Store, name: str, *, canaries: int = 0, deadline: float = DEADLINE_SECONDS) -> str:
    """Returns a sentence on who now serves the model. DNS must name at least `canaries` canary replicas."""
    started = time.monotonic()
    while True:
        state = rollout.read(store)  # each time, since another rollout may overtake this one
        if name not in state.live:
            return f"{name} has no live version"
        wanted = {"stable": state.live[name], "canary": state.canary.get(name, state.live[name])}
        try:
            found = {track: _addresses(track) for track in wanted}
            replicas = {f"{a}:{_REST_PORT}": v for track, v in wanted.items() for a in found[track]}
            behind = [f"{r}: {why}" for r, v in replicas.items() if (why := objection(r, name, v))]
            behind += ["the canary is not in DNS yet"] if len(found["canary"]) < canaries else []
        except socket.gaierror as error:
            replicas, behind = {}, [f"the cluster's DNS: {error}"]
        if not behind:
            return _summary(name, list(replicas.values()))
        if time.monotonic() - started > deadline:
            raise TfleetError(
                f"The store has changed, but after {deadline:.0f} s not every server has followed it.\n  "
                + "\n  ".join(behind)
            )
        time.sleep(0.2)


def _summary(name: str, served: list[int]) -> str:
    counts = [f"version {v} on {served.count(v)} of {len(served)} replicas" for v in sorted(set(served))]
    return f"{name} {', '.join(counts)}" if served else f"no server is ready; {name} is served once one is"
