"""Waits that end, and that say what they are for."""

import time
from collections.abc import Callable

from tfleet.errors import TfleetError
from tfleet.terminal import say

POLL_SECONDS = 0.2
_QUIET_SECONDS = 5


def wait_for(what: str, obstacles: Callable[[], list[str]], seconds: float, advice: str = "") -> None:
    """Returns once there are no `obstacles`. After a few seconds, says each of them once."""
    started, said = time.monotonic(), set[str]()
    while found := obstacles():
        waited = time.monotonic() - started
        if waited > seconds:
            lines = [f"Gave up after {seconds:.0f} s of waiting for {what}. {advice}".strip(), *found[:5]]
            raise TfleetError("\n  ".join(lines))
        if waited > _QUIET_SECONDS:
            for line in (line for line in found[:5] if line not in said):
                said.add(line)
                say(f"waiting  up to {seconds:.0f} s for {what}: {line}")
        time.sleep(POLL_SECONDS if waited < 30 else 1)
