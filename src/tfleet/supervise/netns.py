"""A private network namespace for local workers, whose port runs graphs for anyone who can reach it."""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_USER, _NET = 0x10000000, 0x40000000  # CLONE_NEWUSER, CLONE_NEWNET
_SET_INTERFACE_FLAGS, _UP_AND_RUNNING = 0x8914, 0x41


def _libc(function: str, *arguments: int) -> None:
    # Python has os.unshare and os.setns only from 3.12.
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def private_network() -> Iterator[int | None]:
    """The id of a process that holds a new namespace, or None where the system allows none."""
    pipe = subprocess.PIPE
    command = [sys.executable, "-I", "-S", __file__]
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
    ) as holder:
        yield holder.pid if holder.stdout and holder.stdout.readline() else None


def join(holder: int) -> None:
    for kind, flag in (("user", _USER), ("net", _NET)):
        theirs = Path(f"/proc/{holder}/ns/{kind}")
        if not theirs.samefile(f"/proc/self/ns/{kind}"):
            with theirs.open("rb") as namespace:
                _libc("setns", namespace.fileno(), flag)


def _hold() -> None:
    try:
        _libc("unshare", _NET)
    except PermissionError:  # without privileges, a user namespace grants them over the new network alone
        user, group = os.getuid(), os.getgid()
        _libc("unshare", _USER | _NET)
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{user} {user} 1"),
            ("gid_map", f"{group} {group} 1"),
        ):
            Path("/proc/self", name).write_text(text)
    fcntl.ioctl(socket.socket(), _SET_INTERFACE_FLAGS, struct.pack("16sH14x", b"lo", _UP_AND_RUNNING))
    print(flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _hold()
