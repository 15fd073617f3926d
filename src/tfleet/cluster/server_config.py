"""A server's sidecar: it gives the server the versions that are whole, and says when they have loaded.

The stock server exits if a model fails at its start, and loads nothing more while one model's folder is
missing. So it starts with no model, sees only the exports, and gets its config from here.
"""

import socket
import time
from pathlib import Path

from tfleet.cluster import replicas
from tfleet.errors import TfleetError
from tfleet.serve import exports
from tfleet.store import Store, files, rollout
from tfleet.terminal import say

_RECHECK_SECONDS = 30


class ServerConfig:
    def __init__(self, store: Store, folder: Path, track: str, port: int = replicas.REST_PORT) -> None:
        self._store, self._track, self._port = store, track, port
        self._config, self._loaded = folder / "models.config", folder / "loaded"
        self._served: dict[str, int] = {}
        self._damaged: dict[Path, float] = {}  # when each was last found so
        self._complaint = ""

    def run(self, trial: tuple[str, int] | None = None) -> None:
        while True:
            try:
                self.step(trial)
            except OSError as error:  # the volume may come back, and the server keeps what it has
                self._complain(str(error))
            time.sleep(0.25)

    def step(self, trial: tuple[str, int] | None = None) -> None:
        """With `trial`, that version is loaded beside the live ones, as for a moment in its promotion."""
        self._served = self._choose(self._wanted())
        served = {name: [version] for name, version in self._served.items()}
        started = self._loaded.exists()
        if trial and started:
            served[trial[0]] = sorted({*served.get(trial[0], []), trial[1]})
        text = rollout.render(self._store, served)
        if files.read(self._config) != text.encode():
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._port)):  # it has yet to start on the empty config
                    return
            files.write(self._config, text, durable=False)
        if not started and all(map(self._is_settled, self._served.items())):
            self._loaded.touch()

    def _wanted(self) -> dict[str, int]:
        try:
            state = rollout.read(self._store)
        except TfleetError as error:
            self._complain(str(error))
            if self._served:
                return self._served
            state = rollout.salvage(self._store)
        return state.live | state.canary if self._track == "canary" else state.live

    def _choose(self, wanted: dict[str, int]) -> dict[str, int]:
        """The wanted versions. In place of a damaged one, the one that is served now, while it is there."""
        chosen = {}
        for name, version in wanted.items():
            now = self._served.get(name)
            if now != version and self._is_whole(self._store.version(name, version)):
                chosen[name] = version
            elif now is not None and files.exists(self._store.version(name, now)):
                chosen[name] = now
        return chosen

    def _is_whole(self, folder: Path) -> bool:
        if folder in self._damaged and time.monotonic() < self._damaged[folder] + _RECHECK_SECONDS:
            return False
        if reason := exports.damage(folder):
            self._damaged[folder] = time.monotonic()
            say(f"Left out: {reason}. Use `rollback`, `promote` or `retire` on {folder.parent.name}.")
        return not reason

    def _is_settled(self, served: tuple[str, int]) -> bool:
        try:
            return not replicas.objection(f"127.0.0.1:{self._port}", *served)
        except TfleetError as error:
            self._complain(str(error))
            return True

    def _complain(self, text: str) -> None:
        if text != self._complaint:
            say(text)
        self._complaint = text
