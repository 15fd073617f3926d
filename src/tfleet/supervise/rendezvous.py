"""The rendezvous of a run's supervisors: each writes one small file in the store, and reads the others'."""

import json
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from tfleet.errors import TfleetError, reported
from tfleet.store import fence, files
from tfleet.store.run import Run


class Status(BaseModel):
    attempt: int
    state: Literal["starting", "ready", "failed"]
    addresses: list[str] = []
    message: str = ""  # why this attempt began, or why it failed
    code: int = 0


class Rendezvous:
    """The highest attempt number is the current one. A supervisor raises it to restart everyone."""

    def __init__(self, run: Run, name: str) -> None:
        self._folder = run.path / "rendezvous" / name

    def announce(self, index: int, status: Status) -> None:
        fence.check()
        files.refresh(self._folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        files.write(self._folder / f"{index}.json", status.model_dump_json(), durable=False)

    def read(self) -> dict[int, Status]:
        statuses = {}
        files.refresh(self._folder)
        for path in self._folder.glob("[0-9]*.json"):
            with suppress(OSError, ValueError):  # a network volume may show a file just replaced as stale
                statuses[int(path.stem)] = Status(**json.loads(path.read_bytes()))
        return statuses


def first_failure(statuses: dict[int, Status]) -> TfleetError | None:
    for _, status in sorted(statuses.items()):
        if status.state == "failed":
            return reported(status.message, status.code)
    return None


def failure(run: Run, name: str) -> TfleetError | None:
    """Why the workers gave up, if they have."""
    return first_failure(Rendezvous(run, name).read())
