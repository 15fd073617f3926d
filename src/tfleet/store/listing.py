"""A model's versions and their states."""

from tfleet.store import versions
from tfleet.store.layout import Store
from tfleet.store.rollout import read


def list_versions(store: Store, name: str) -> dict[str, object]:
    """A model's versions, as `tfleet versions --json` prints them."""
    state = read(store)
    shown = {"created", "run", "metrics", "gate"}
    return {
        "name": name,
        "live": state.live.get(name),
        "canary": state.canary.get(name),
        "versions": [
            {"version": number, **versions.read(store, name, number).model_dump(mode="json", include=shown)}
            for number in versions.numbers(store, name)
        ],
    }
