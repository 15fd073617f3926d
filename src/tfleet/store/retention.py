"""Which versions are kept."""

from tfleet.store import files, versions
from tfleet.store.layout import Store
from tfleet.store.rollout import changing, read


def prune(store: Store, name: str, keep: int) -> None:
    """Deletes all but the newest `keep` versions, and never the live, previous or canary one."""
    with store.lock():
        state = read(store)
        needed = {*state.history.get(name, [])[-2:], state.canary.get(name)}
        doomed = set(versions.numbers(store, name)[:-keep]) - needed
        if doomed & set(state.history.get(name, [])):
            with changing(store) as state:
                state.history[name] = [v for v in state.history[name] if v not in doomed]
        for version in doomed:
            files.remove(store.version(name, version))
