"""The messages between a supervisor and its children. Those that are events also go into the run's log."""

import json
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel

_TYPES: dict[str, type["Message"]] = {}


class Message(BaseModel):
    """Travels as one line of JSON, whose `event` names the subclass."""

    event: ClassVar[str]

    def __init_subclass__(cls, event: str = "") -> None:
        cls.event = event or cls.__name__.lower()
        _TYPES[cls.event] = cls

    def dump(self) -> str:
        return json.dumps({"event": self.event, **self.model_dump()}, default=str)


def parse(line: bytes) -> Message | None:
    """None for a line that is blank, cut short, or of a type that this release does not know."""
    try:
        fields: Any = json.loads(line)
        return _TYPES[fields["event"]].model_validate(fields)
    except (ValueError, KeyError, TypeError):
        return None


# From a supervisor to a child.


class Setup(Message):
    """The surroundings that a forked child takes on. Its request follows."""

    log: Path
    output: Literal["events", "terminal", "log"]  # where the user's `print` goes
    netns: int | None  # a process whose network namespace to join
    cwd: Path
    path: list[str]
    environment: dict[str, str]


class Peers(Message):
    addresses: list[str]  # by rank


class Stop(Message):
    """Write a checkpoint at the next sync point, and stop."""


# From a child to its supervisor.


class Forked(Message):
    pid: int


class Heartbeat(Message):
    pass


class Ready(Message):
    """The worker waits for `Peers`."""


class Connected(Message):
    pass


class Signalled(Message):
    """The worker itself got SIGTERM."""


class PeerLost(Message):
    reason: str


class Stopped(Message):
    message: str


class Failed(Message):
    message: str
    code: int


class Done(Message):
    """The request is carried out."""


class Exited(Message):
    code: int | None  # negative for a signal, and None for a process that froze


# Events.


class Event(Message):
    time: float = 0  # set when it is logged


class Note(Event):
    """A line for the user."""

    text: str


class Printed(Note, event="print"):
    """What the user's own code printed."""


class Restart(Note):
    pass


class Started(Event):
    step: int
    steps: int
    epochs: int
    xla: bool = False


class EpochLogs(BaseModel):
    epoch: int  # from 1
    step: int
    logs: dict[str, float]


class Progress(Event):
    step: int
    epoch: int
    logs: dict[str, float]
    examples_per_second: float
    step_seconds: float
    gpu_bytes: int | None = None
    epochs: list[EpochLogs] = []  # those finished since the last report


class Checkpointed(Event, event="checkpoint"):
    step: int
