"""A model's versions and their states."""

from typing import Any, Literal

from tfleet.errors import TfleetError
from tfleet.store import versions
from tfleet.store.layout import Store
from tfleet.store.rollout import Rollout, read

VersionState = Literal["live", "canary", "waiting", "held", "refused", "replaced", "damaged"]


def _entry(store: Store, name: str, version: int, rollout: Rollout) -> dict[str, Any]:
    state: VersionState
    try:
        record = versions.read(store, name, version)
    except TfleetError as error:
        gate = versions.Verdict(passed=False, reason=str(error)).model_dump()
        return {
            "version": version,
            "state": "damaged",
            "created": None,
            "run": None,
            "metrics": {},
            "gate": gate,
        }
    if version == rollout.live.get(name):
        state = "live"
    elif version == rollout.canary.get(name):
        state = "canary"
    elif version in (*rollout.history.get(name, []), *rollout.withdrawn.get(name, [])):
        state = "replaced"
    else:
        state = "waiting" if record.gate.passed else "held" if record.gate.held else "refused"
    shown = record.model_dump(mode="json", include={"created", "run", "metrics", "gate"})
    return {"version": version, "state": state, **shown}


def list_versions(store: Store, name: str) -> dict[str, Any]:
    """A model's versions, as `tfleet versions --json` prints them. One that is damaged hides no other."""
    state = read(store)
    live, canary = state.live.get(name), state.canary.get(name)
    numbers = sorted({*versions.numbers(store, name), *filter(None, (live, canary))})  # also if deleted
    entries = [_entry(store, name, number, state) for number in numbers]
    return {"name": name, "live": live, "canary": canary, "versions": entries}


def states(store: Store, name: str) -> dict[int, VersionState]:
    return {entry["version"]: entry["state"] for entry in list_versions(store, name)["versions"]}
