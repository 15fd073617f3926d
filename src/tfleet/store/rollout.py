"""Which version of each model is served.

The state is the first line of TensorFlow Serving's config, as a comment, so that one rename changes both
what is served and what a rollback returns to.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from tfleet.errors import InputError, TfleetError
from tfleet.store import files, versions
from tfleet.store.layout import Store

_HEADER = "# tfleet "


class Rollout(BaseModel):
    history: dict[str, list[int]] = {}  # each model's live version is the last
    canary: dict[str, int] = {}

    @property
    def live(self) -> dict[str, int]:
        return {name: history[-1] for name, history in self.history.items()}


def read(store: Store) -> Rollout:
    text = store.config.read_text(encoding="utf-8") if store.config.exists() else ""
    if text.startswith(_HEADER):
        return Rollout.model_validate_json(text.partition("\n")[0].removeprefix(_HEADER))
    if "base_path" in text:  # rewriting it would unload models that someone else put there
        raise TfleetError(f"{store.config} was not written by tfleet. Move it away, then promote each model.")
    return Rollout()


def live(store: Store, name: str) -> int | None:
    return read(store).live.get(name)


def _render(store: Store, served: dict[str, int]) -> str:
    entries = (
        f'  config {{\n    name: "{name}"\n'
        f"    base_path: {json.dumps(str(store.model(name)), ensure_ascii=False)}\n"
        f'    model_platform: "tensorflow"\n'
        f"    model_version_policy {{ specific {{ versions: {version} }} }}\n  }}\n"
        for name, version in sorted(served.items())
    )
    return f"model_config_list {{\n{''.join(entries)}}}\n"


@contextmanager
def changing(store: Store) -> Iterator[Rollout]:
    with store.lock():
        state = read(store)
        yield state
        files.write(store.canary_config, _render(store, state.live | state.canary))
        files.write(store.config, f"{_HEADER}{state.model_dump_json()}\n{_render(store, state.live)}")


def promote(store: Store, name: str, version: int) -> None:
    versions.numbers(store, name)  # before the lock's file would create a mistyped store
    with changing(store) as state:
        versions.verify(store, name, version)
        state.history[name] = [*(v for v in state.history.get(name, []) if v != version), version]
        if state.canary.get(name) == version:
            del state.canary[name]


def rollback(store: Store, name: str) -> int:
    """Returns to the version that was live before this one, and gives its number."""
    versions.numbers(store, name)
    with changing(store) as state:
        history = state.history.get(name, [])
        if len(history) < 2:
            raise InputError(f"No earlier version of {name} has been live. Choose one with `promote`.")
        history.pop()
        versions.verify(store, name, history[-1])
    return history[-1]


def set_canary(store: Store, name: str, version: int | None) -> None:
    """Names the version that canary servers load, or with None ends the canary."""
    versions.numbers(store, name)
    with changing(store) as state:
        if version is None:
            state.canary.pop(name, None)
            return
        if name not in state.history:
            raise InputError(f"{name} has no live version to try a canary beside. Use `promote` first.")
        versions.verify(store, name, version)
        state.canary[name] = version
