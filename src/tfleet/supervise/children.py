"""Starts processes from the fork server, listens to them, and ends them."""

import atexit
import importlib.util
import os
import platform
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from tfleet.errors import TfleetError, reported
from tfleet.link import Inbox, Message, pack

FROZEN_SECONDS = 15


def _environment() -> dict[str, str]:
    # TensorFlow leaves oneDNN off on x86 without AVX-512, though it trains convolutions 1.6x faster there.
    defaults = {"TF_ENABLE_ONEDNN_OPTS": "1"} if platform.machine() == "x86_64" else {}
    return {**defaults, **os.environ, "KERAS_BACKEND": "tensorflow", "TF_USE_LEGACY_KERAS": "0"}


class ForkServer:
    _current: "ForkServer | None" = None

    @classmethod
    def start(cls) -> "ForkServer":
        """This process's fork server. Call early: TensorFlow then loads while the data is prepared."""
        if importlib.util.find_spec("tensorflow") is None:
            raise ModuleNotFoundError("Training needs tfleet's `train` extra.", name="tensorflow")
        if cls._current is None or cls._current._process.poll() is not None:
            cls._current = cls()
        return cls._current

    def __init__(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            # A session of its own keeps Ctrl-C from the workers, and makes them one group to end.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tfleet.supervise.forked", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,
                env=_environment(),
                start_new_session=True,
            )
        atexit.register(self._close)

    def fork(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):  # if the server has just died, so has this child
            socket.send_fds(self._control, [b"\0"], [theirs.fileno()])
        return ours

    def _close(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


class Child:
    """A process that runs `module.main(link, **arguments)`, then waits to be ended."""

    def __init__(
        self,
        module: str,
        arguments: dict[str, Any],
        *,
        log: Path,
        output: Literal["events", "terminal", "log"] = "log",
        network: int | None = None,
    ) -> None:
        self.pid: int | None = None
        self._channel, self._inbox, self._ended = ForkServer.start().fork(), Inbox(), False
        self._heard, self._cpu_seconds = time.monotonic(), 0.0
        log.parent.mkdir(exist_ok=True)
        context = {"cwd": str(Path.cwd()), "path": sys.path, "environment": _environment()}
        self.send(module=module, arguments=arguments, log=str(log), output=output, network=network, **context)

    def fileno(self) -> int:
        return self._channel.fileno()

    def send(self, **message: Any) -> None:
        with suppress(OSError):  # its death is reported by `read`
            self._channel.sendall(pack(message))

    def read(self) -> list[Message]:
        try:
            received = self._channel.recv(1 << 20)
        except OSError:
            received = b""
        self._heard = time.monotonic()
        killed: Message = {"event": "exit", "code": -signal.SIGKILL}  # along with the fork server
        messages = self._inbox.feed(received) if received else [killed]
        for message in messages:
            self.pid = message["pid"] if message["event"] == "pid" else self.pid
            self._ended |= message["event"] == "exit"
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
    yield from ((child, {"event": "exit", "code": None}) for child in children if child.frozen)


def cause_of_death(message: Message) -> str:
    code = message["code"]
    if code is None:
        return f"was frozen for {FROZEN_SECONDS} s"
    if code == -signal.SIGKILL:
        return "was killed (SIGKILL, which the kernel also sends when memory runs out)"
    return f"died of {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"


def call(module: str, arguments: dict[str, Any], log: Path) -> list[Message]:
    """Runs a step in a child, again if the child is killed, and returns what it sent."""
    for _ in range(3):
        child, said = Child(module, arguments, log=log), list[Message]()
        try:
            while not (last := next((m for m in said if m["event"] in ("done", "error", "exit")), None)):
                said += [message for _, message in listen([child], 1)]
        finally:
            child.end()
        if last["event"] == "error":
            raise reported(last["message"], last["code"])
        if last["event"] == "done":
            return said
        cause = cause_of_death(last)
    raise TfleetError(f"The process for {log.stem} {cause}, three times. See {log}.")
