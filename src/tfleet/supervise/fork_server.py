"""Starts the fork server. This imports little, so that a command can call it before anything else."""

import atexit
import importlib.util
import os
import platform
import signal
import socket
import subprocess
import sys
from contextlib import suppress


def environment() -> dict[str, str]:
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
                env=environment(),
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
