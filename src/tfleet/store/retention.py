"""Which versions are kept."""

from contextlib import suppress

from tfleet.errors import TfleetError
from tfleet.store import files, versions
from tfleet.store.layout import Store
from tfleet.store.listing import states
from tfleet.store.rollout import changing, read


def prune(store: Store, name: str, keep: int) -> list[int]:
    """Deletes what is older than the newest `keep` versions and is not needed, and returns its numbers."""
    with store.lock():
        doomed = sorted(set(versions.numbers(store, name)[:-keep]) - _needed(store, name))
        state = read(store)
        if set(doomed) & {*state.history.get(name, []), *state.withdrawn.get(name, [])}:
            with changing(store) as state:
                for past in (state.history, state.withdrawn):
                    if name in past:
                        past[name] = [version for version in past[name] if version not in doomed]
        for version in doomed:
            files.remove(store.version(name, version))
        kept = {versions.references(store, name, version) for version in versions.numbers(store, name)}
        for path in set(versions.references(store, name, 0).parent.glob("[0-9]*")) - kept:
            files.remove(path)
    return doomed


def _needed(store: Store, name: str) -> set[int]:
    """What is served, what `rollback` returns to, what waits for a person, and what the gate needs."""
    state, found = read(store), states(store, name)
    # A retired model has no history, and must still be able to come back as it was.
    needed = set((state.history.get(name) or state.withdrawn.get(name, []))[-2:])
    for version, word in found.items():
        if word in ("canary", "waiting", "damaged") or (word == "held" and version > state.live.get(name, 0)):
            needed.add(version)
    for version in needed & found.keys():
        with suppress(TfleetError):
            needed.add(versions.read(store, name, version).gate.best or version)
    return needed
