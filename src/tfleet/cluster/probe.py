"""The pods of a check. One holds a lock, rewrites a file and listens; the other tries all three."""

import json
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from tfleet.cluster.manifests import WORKER_PORT
from tfleet.store import files

_SIZE = 1 << 18
_PATIENCE_SECONDS = 10  # a network plugin may apply a policy some moments after the pod starts


def hold(folder: Path) -> None:
    folder.mkdir()
    try:
        with FileLock(folder / "lock"):
            files.write(folder / "file", bytes(_SIZE))
            dual = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if dual else socket.AF_INET
            with socket.create_server(("", WORKER_PORT), family=family, dualstack_ipv6=dual, backlog=1024):
                for turn in count(1):
                    files.write(folder / "file", bytes([turn % 256]) * _SIZE)
                    time.sleep(0.02)
    finally:
        files.remove(folder)


def _soon(test: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not test():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.25)
    return True


def _renames_are_whole_and_seen(path: Path) -> bool:
    seen, deadline = set[int](), time.monotonic() + _PATIENCE_SECONDS
    while len(seen) < 20 and time.monotonic() < deadline:
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            return False
        except OSError:  # NFS reports a file that was replaced while it was open as stale
            continue
        if len(content) != _SIZE or content.count(content[0]) != _SIZE:
            return False
        seen.add(content[0])
    return len(seen) > 2


def _is_locked(path: Path) -> bool:
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True


def _is_closed(host: str) -> bool:
    try:
        socket.create_connection((host, WORKER_PORT), timeout=2).close()
    except OSError:
        return True
    return False


def examine(folder: Path, host: str) -> dict[str, bool]:
    shared = _soon((folder / "file").exists)
    if shared:
        files.write(folder / "reply", "from the second pod")
    return {
        "shared": shared,
        "rename": shared and _renames_are_whole_and_seen(folder / "file"),
        "locks": shared and _is_locked(folder / "lock") and not _is_locked(folder / "free"),
        "closed": _soon(lambda: _is_closed(host)),
    }


def count_gpus() -> dict[str, int]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow as tf

    devices = tf.config.list_logical_devices("GPU")
    for device in devices:
        with tf.device(device.name):
            tf.nn.conv2d(tf.ones([1, 8, 8, 3]), tf.ones([3, 3, 3, 4]), 1, "SAME").numpy()  # loads cuDNN
    return {"gpus": len(devices)}


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    match sys.argv[1:]:
        case ["hold", folder]:
            hold(Path(folder))
        case ["examine", folder, host]:
            print(json.dumps(examine(Path(folder), host)))
        case ["gpus"]:
            print(json.dumps(count_gpus()))
