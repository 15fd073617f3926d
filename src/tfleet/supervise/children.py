"""Starts processes from the fork server, listens to them, and ends them."""

import os
import select
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from tfleet.errors import TfleetError, reported
from tfleet.ipc.link import Inbox, pack
from tfleet.ipc.messages import Done, Exited, Failed, Forked, Message, Setup
from tfleet.supervise.fork_server import ForkServer, environment
from tfleet.supervise.requests import Request

FROZEN_SECONDS = 15


class Child:
    """A process that carries out a request, then waits to be ended."""

    def __init__(
        self,
        request: Request,
        *,
        log: Path,
        output: Literal["events", "terminal", "log"] = "log",
        netns: int | None = None,
    ) -> None:
        self.pid: int | None = None
        self._channel, self._inbox, self._ended = ForkServer.start().fork(), Inbox(), False
        self._heard, self._cpu_seconds = time.monotonic(), 0.0
        log.parent.mkdir(exist_ok=True)
        self.send(
            Setup(
                log=log,
                output=output,
                netns=netns,
                cwd=Path.cwd(),
                path=list(map(str, sys.path)),
                environment=environment(),
            )
        )
        self.send(request)

    def fileno(self) -> int:
        return self._channel.fileno()

    def send(self, message: Message) -> None:
        with suppress(OSError):  # its death is reported by `read`
            self._channel.sendall(pack(message))

    def read(self) -> list[Message]:
        try:
            received = self._channel.recv(1 << 20)
        except OSError:
            received = b""
        self._heard = time.monotonic()
        killed = Exited(code=-signal.SIGKILL)  # along with the fork server
        messages: list[Message] = self._inbox.feed(received) if received else [killed]
        for message in messages:
            self.pid = message.pid if isinstance(message, Forked) else self.pid
            self._ended |= isinstance(message, Exited)
        return messages

    @property
    def frozen(self) -> bool:
        """Silent, and using no CPU either: a call that holds the interpreter's lock is slow, not frozen."""
        if self.pid is None or time.monotonic() - self._heard < FROZEN_SECONDS / 3:
            return False
        import psutil

        with suppress(psutil.Error):
            if (used := sum(psutil.Process(self.pid).cpu_times()[:2])) != self._cpu_seconds:
                self._cpu_seconds, self._heard = used, time.monotonic() - FROZEN_SECONDS / 3
        return time.monotonic() - self._heard > FROZEN_SECONDS

    def end(self) -> None:
        """Kills the process and waits until it has gone, so that its port is free."""
        with self._channel:
            while self.pid and not self._ended:
                with suppress(ProcessLookupError):
                    os.kill(self.pid, signal.SIGKILL)
                self.read()


def listen(children: Iterable[Child], seconds: float) -> Iterator[tuple[Child, Message]]:
    """What the children say within a time. One that froze is reported as having exited."""
    children = list(children)
    for child in select.select(children, [], [], seconds)[0]:
        yield from ((child, message) for message in child.read())
    yield from ((child, Exited(code=None)) for child in children if child.frozen)


def cause_of_death(message: Exited) -> str:
    code = message.code
    if code is None:
        return f"was frozen for {FROZEN_SECONDS} s"
    if code == -signal.SIGKILL:
        return "was killed (SIGKILL, which the kernel also sends when memory runs out)"
    return f"died of {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"


def call(request: Request, log: Path) -> list[Message]:
    """Carries out a request in a child, again if the child is killed, and returns what it sent."""
    for _ in range(3):
        child, said = Child(request, log=log), list[Message]()
        try:
            while not (last := next((m for m in said if isinstance(m, Done | Failed | Exited)), None)):
                said += [message for _, message in listen([child], 1)]
        finally:
            child.end()
        if isinstance(last, Failed):
            raise reported(last.message, last.code)
        if isinstance(last, Done):
            return said
        cause = cause_of_death(last)
    raise TfleetError(f"The process for {log.stem} {cause}, three times. See {log}.")
