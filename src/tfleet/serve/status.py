"""How local servers tell `promote` and `rollback` what they have loaded. Needs no TensorFlow."""

import json
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tfleet.errors import TfleetError
from tfleet.store import Store, files
from tfleet.terminal import say

Stamp = list[int] | None
Report = Callable[[Stamp, dict[str, str]], None]


def stamp(file: Path) -> Stamp:
    """Tells one writing of a file from the next, even if both have the same text."""
    files.refresh(file.parent)
    try:
        stat = file.stat()
    except FileNotFoundError:
        return None
    return [stat.st_ino, stat.st_mtime_ns]


@contextmanager
def announce(store: Store) -> Iterator[Report]:
    """Registers a server. It then reports each config it has acted on, with errors by `NAME/VERSION`."""
    store.servers.mkdir(exist_ok=True)
    file = store.servers / f"{uuid.uuid4().hex}.json"

    def report(config: Stamp, errors: dict[str, str]) -> None:
        files.write(file, json.dumps({"config": config, "errors": errors}), durable=False)

    with FileLock(file.with_suffix(".lock")):
        report(None, {})
        try:
            yield report
        finally:
            _forget(file)


def _forget(file: Path) -> None:
    file.unlink(missing_ok=True)
    file.with_suffix(".lock").unlink(missing_ok=True)


def _read(file: Path) -> dict | None:
    """A running server's last report. Its lock dies with it, so a killed server is never waited for."""
    try:
        with FileLock(file.with_suffix(".lock"), blocking=False):
            _forget(file)
            return None
    except Timeout:
        try:
            return json.loads(file.read_bytes())
        except FileNotFoundError:
            return None


def wait_until_served(store: Store, name: str, version: int | None, *, timeout: float = 120) -> int:
    """Waits until each running local server has acted on the store's config, and returns their number."""
    deadline, said = time.monotonic() + timeout, False
    while True:
        reports = [report for file in store.servers.glob("*.json") if (report := _read(file))]
        if all(report["config"] == stamp(store.config) for report in reports):
            break
        if time.monotonic() > deadline:
            raise TfleetError(
                f"The store's config has changed, but a running `tfleet serve` has not loaded it after "
                f"{timeout:g} s. See that server's output."
            )
        if not said and time.monotonic() > deadline - timeout + 5:
            said = True
            say(f"Waiting up to {timeout:g} s for a running `tfleet serve` to follow the change to {name}.")
        time.sleep(0.05)
    for report in reports:
        if error := report["errors"].get(f"{name}/{version}"):
            raise TfleetError(
                f"A running `tfleet serve` could not load version {version} of {name}, and keeps the one it "
                f"had: {error}"
            )
    return len(reports)
