"""Which version of each model is served.

The state is the first line of TensorFlow Serving's config, as a comment, so that one rename changes both
what is served and what a rollback returns to. The canaries' config has a copy, from which to repair it.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from tfleet.errors import InputError, TfleetError
from tfleet.store import files, versions
from tfleet.store.layout import REPAIR, Store

_HEADER = "# tfleet "
_NO_MODELS = "model_config_list {}\n"  # what the servers of release 0.2.0 put in a new store
_ENTRY = re.compile(r'name: "([a-z0-9_-]+)"[^{]*\{ specific \{ versions: (\d+) ')


class Rollout(BaseModel):
    history: dict[str, Annotated[list[int], Field(min_length=1)]]  # each model's live version is the last
    canary: dict[str, int] = {}
    withdrawn: dict[str, list[int]] = {}  # were promoted and taken back, so they do not wait for `promote`
    share: float | None = None  # the canary servers' percentage of requests; None for their replicas' share

    @property
    def live(self) -> dict[str, int]:
        return {name: history[-1] for name, history in self.history.items()}


def _text(config: Path) -> str | None:
    content = files.read(config)
    return None if content is None else content.decode(errors="replace")


def _state(text: str | None) -> Rollout | None:
    try:
        return Rollout.model_validate_json((text or "").partition("\n")[0].removeprefix(_HEADER))
    except ValueError:
        return None


def read(store: Store) -> Rollout:
    text = _text(store.config)
    if text in (None, _NO_MODELS):
        if not _ENTRY.search(_text(store.canary_config) or ""):
            return Rollout(history={})
        text = _text(store.config)  # the first promotion may have come between the two looks
    if text and text.endswith("\n}\n") and (state := _state(text)):
        return state
    raise TfleetError(
        f"{store.config}, which names the live versions, is missing, damaged or not written by tfleet. "
        f"Running servers keep what they have, and no version is lost. {REPAIR}"
    )


def live(store: Store, name: str) -> int | None:
    return read(store).live.get(name)


def render(store: Store, served: dict[str, list[int]]) -> str:
    """TensorFlow Serving's config for some versions of each model."""
    entries = (
        f'  config {{\n    name: "{name}"\n'
        f"    base_path: {json.dumps(str(store.model(name)), ensure_ascii=False)}\n"
        f'    model_platform: "tensorflow"\n'
        f"    model_version_policy {{ specific {{ {' '.join(f'versions: {n}' for n in numbers)} }} }}\n  }}\n"
        for name, numbers in sorted(served.items())
    )
    return f"model_config_list {{\n{''.join(entries)}}}\n"


def _configs(store: Store, state: Rollout) -> dict[Path, str]:
    header = f"{_HEADER}{state.model_dump_json(exclude_none=True)}\n"
    tracks = {store.canary_config: state.live | state.canary, store.config: state.live}
    return {
        config: header + render(store, {name: [version] for name, version in served.items()})
        for config, served in tracks.items()
    }


@contextmanager
def changing(store: Store) -> Iterator[Rollout]:
    with store.lock():
        state = read(store)
        first = not state.history
        yield state
        if not state.canary:
            state.share = None
        if first:  # or being killed between the two files below would look like damage
            files.write(store.config, _configs(store, Rollout(history={}))[store.config])
        for config, text in _configs(store, state).items():
            files.write(config, text)


def salvage(store: Store) -> Rollout:
    """The state that either config holds, or else just the versions that can still be read from them."""
    stable, canary = (_text(config) or "" for config in (store.config, store.canary_config))
    named = dict(_ENTRY.findall(canary + stable))
    return _state(stable) or _state(canary) or Rollout(history={name: [int(n)] for name, n in named.items()})


def repair(store: Store) -> list[str]:
    """Writes the store's own three files again from what is left of them, and says what it did."""
    if not store.marker.exists() and not store.names():
        raise InputError(f"There is no store at {store.root}. Name one with --store.")
    with store.lock():
        done = [f"Wrote {store.marker} again."] if store.format() is None else []
        store.create()
        texts = {config: _text(config) or "" for config in (store.config, store.canary_config)}
        state = salvage(store)
        if store.names() and not any(map(_state, texts.values())):
            done.append("Neither config has the history. Check the versions below: one may be a canary's.")
        for config, text in _configs(store, state).items():
            if text != texts[config]:
                if texts[config]:
                    files.write(config.with_suffix(".config.before-repair"), config.read_bytes())
                files.write(config, text)
                done.append(f"Wrote {config} again.")
    return (done or ["Nothing was damaged."]) + [
        f"{name} {state.live[name]} is live"
        if name in state.live
        else f"{name} is not served; `promote {name} VERSION` serves it"
        for name in sorted({*store.names(), *state.live})
    ]


def promote(store: Store, name: str, version: int) -> Rollout:
    """Returns the state before, for `undo`."""
    versions.numbers(store, name)  # before the lock's file would create a mistyped store
    with changing(store) as state:
        before = state.model_copy(deep=True)
        versions.verify(store, name, version)
        state.history[name] = [*(v for v in state.history.get(name, []) if v != version), version]
        if state.canary.get(name) == version:
            del state.canary[name]
    return before


def undo(store: Store, name: str, version: int, before: Rollout) -> str:
    """Takes back a promotion, unless another has followed it, and says what is live now."""
    with changing(store) as state:
        if state.live.get(name) == version:
            if kept := [v for v in before.history.get(name, []) if files.exists(store.version(name, v))]:
                state.history[name] = kept
            else:
                del state.history[name]
                state.canary.pop(name, None)
    now = f"{name} {state.live[name]} is live" if name in state.live else f"{name} is not served"
    return f"The promotion was undone: {now}."


def retire(store: Store, name: str) -> None:
    """Stops serving a model, whatever has become of its files. It deletes none of them."""
    if name not in read(store).history:
        versions.numbers(store, name)  # refuses a mistyped name
        return
    with changing(store) as state:
        state.withdrawn.setdefault(name, []).extend(state.history.pop(name, []))
        state.canary.pop(name, None)


def rollback(store: Store, name: str) -> int:
    """Returns to the version that was live before this one, and gives its number."""
    versions.numbers(store, name)
    with changing(store) as state:
        history = state.history.get(name, [])
        if len(history) < 2:
            raise InputError(f"No earlier version of {name} has been live. Choose one with `promote`.")
        state.withdrawn.setdefault(name, []).append(history.pop())
        versions.verify(store, name, history[-1])
    return history[-1]


def set_canary(store: Store, name: str, version: int | None, share: float | None = None) -> None:
    """Names the version that canary servers load, or with None ends the canary."""
    versions.numbers(store, name)
    with changing(store) as state:
        if version is None:
            state.canary.pop(name, None)
            return
        if name not in state.history:
            raise InputError(f"{name} has no live version to try a canary beside. Use `promote` first.")
        versions.verify(store, name, version)
        state.canary[name], state.share = version, share
