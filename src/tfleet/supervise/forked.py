"""The fork server: imports TensorFlow once, then forks a process for each worker, export and evaluation.

It never runs an op, so each child starts with a runtime of its own, and a restart takes milliseconds.
"""

import gc
import importlib
import io
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import NoReturn

from tfleet.errors import Interrupted, TfleetError
from tfleet.imports import without
from tfleet.ipc.link import Link, pack
from tfleet.ipc.messages import (
    Done,
    Exited,
    Failed,
    Forked,
    Printed,
    Setup,
    Stopped,
)
from tfleet.supervise import netns
from tfleet.supervise.requests import Request
from tfleet.supervise.tracebacks import users_traceback


def serve(control: socket.socket) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it leaves when its supervisor does
    terminal = os.dup(2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    _preload()
    channels: dict[int, socket.socket] = {}
    while True:
        if select.select([control], [], [], 0.02 if channels else None)[0]:
            _, descriptors, _, _ = socket.recv_fds(control, 1, 1)
            if not descriptors:
                os.killpg(0, signal.SIGKILL)
            channel = socket.socket(fileno=descriptors[0])
            if not (pid := os.fork()):
                for other in (control, *channels.values()):
                    other.close()
                _child(Link(channel), terminal)
            channels[pid] = channel
        while channels and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with suppress(OSError, KeyError), channels.pop(ended[0]) as channel:
                channel.sendall(pack(Exited(code=os.waitstatus_to_exitcode(ended[1]))))


def _preload() -> None:
    gc.disable()
    with suppress(Exception):  # the first child will meet the same error, and report it
        with without("sklearn", "matplotlib", "pandas", "scipy"):
            importlib.import_module("keras")
        from tfleet.supervise import entries  # noqa: F401
    gc.freeze()
    gc.enable()


class _PrintedLines(io.TextIOBase):
    """Sends what the user's code prints to the supervisor, a line at a time."""

    encoding = "utf-8"

    def __init__(self, link: Link) -> None:
        self._link, self._rest = link, ""

    def write(self, text: str) -> int:
        *lines, self._rest = (self._rest + text).split("\n")
        if lines:
            self._link.send(Printed(text="\n".join(lines)))
        return len(text)


def _child(link: Link, terminal: int) -> NoReturn:
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        link.send(Forked(pid=os.getpid()))
        setup, request = link.receive(Setup), link.receive(Request)
        if setup.netns:
            netns.join(setup.netns)  # needs the process to have one thread still
        link.listen()
        os.chdir(setup.cwd)
        os.environ.clear()
        os.environ.update(setup.environment)
        sys.path[:] = setup.path
        log = os.open(setup.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        os.dup2(log, 1)
        os.dup2(log, 2)
        if setup.output == "terminal":  # for a debugger's prompt
            sys.stdout = sys.stderr = os.fdopen(terminal, "w", buffering=1)
        elif setup.output == "events":
            sys.stdout = sys.stderr = _PrintedLines(link)
        from tfleet.supervise.entries import carry_out

        carry_out(request, link)
        link.send(Done())
    except Interrupted as error:
        link.send(Stopped(message=str(error)))
    except TfleetError as error:
        link.send(Failed(message=str(error), code=error.exit_code))
    except BaseException as error:
        link.send(Failed(message=users_traceback(error), code=TfleetError.exit_code))
    # Leaving is the supervisor's decision: peers would take it for a crash while the chief is still saving.
    while True:
        time.sleep(60)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
