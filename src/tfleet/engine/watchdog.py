"""Notices a collective that never ends. NCCL waits for ever, while the process goes on sending heartbeats."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Watchdog:
    """TensorFlow's own timeout for a collective would start a thread at every step."""

    def __init__(self) -> None:
        self._last = time.monotonic()
        self._paused = False

    def progress(self) -> None:
        self._last = time.monotonic()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For work that may take any time: the user's callbacks, and writing to the store."""
        was, self._paused = self._paused, True
        try:
            yield
        finally:
            self.progress()
            self._paused = was

    @contextmanager
    def watching(self, seconds: float, stalled: Callable[[], None]) -> Iterator[None]:
        """Calls `stalled`, from another thread, if the block makes no progress for so long."""
        ended = threading.Event()

        def watch() -> None:
            while not ended.wait(min(seconds / 4, 5)):
                if not self._paused and time.monotonic() > self._last + seconds:
                    stalled()
                    return

        self.progress()
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
