"""The pods of a check. One holds a lock, rewrites a file and listens; the other tries all three."""

import json
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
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
        with FileLock(folder / "lock"), ExitStack() as lent:
            lent.enter_context(FileLock(folder / "lent"))
            files.write(folder / "file", bytes(_SIZE))
            dual = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if dual else socket.AF_INET
            with socket.create_server(("", WORKER_PORT), family=family, dualstack_ipv6=dual, backlog=1024):
                for turn in count(1):
                    files.write(folder / "file", bytes([turn % 256]) * _SIZE)
                    if files.exists(folder / "reply") and not (folder / "answer").exists():
                        lent.close()
                        files.write(folder / "answer", "from the first pod")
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
        content = files.read(path) or b""
        if len(content) != _SIZE or content.count(content[0]) != _SIZE:
            return False
        seen.add(content[0])
    return len(seen) > 2


def is_locked(path: Path) -> bool:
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


def examine(folder: Path) -> dict[str, bool]:
    shared = _soon(lambda: files.exists(folder / "file"))
    if shared:
        (folder / "answer").exists()  # gives the volume its chance to remember that there is none
        files.write(folder / "reply", "from the second pod")
    return {
        "shared": shared,
        "fresh": shared and _soon(lambda: files.exists(folder / "answer")),
        "released": shared and _soon(lambda: not is_locked(folder / "lent")),
        "rename": shared and _renames_are_whole_and_seen(folder / "file"),
        "locks": shared and is_locked(folder / "lock") and not is_locked(folder / "free"),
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
            print(json.dumps(examine(Path(folder)) | {"closed": _soon(lambda: _is_closed(host))}))
        case ["gpus"]:
            print(json.dumps(count_gpus()))
