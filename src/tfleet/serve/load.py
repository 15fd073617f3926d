"""Bounds what the server holds, and keeps large requests from holding up small ones."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from grpc import StatusCode

from tfleet.serve.request_errors import RequestError

Result = TypeVar("Result")

MAX_HELD_REQUESTS = 1024
MAX_HELD_BYTES = 256 << 20
_SMALL_BYTES = 64 << 10  # requests up to this size have room of their own, and are converted at once
_LARGE_BYTES = 1 << 20  # unpacked, these take many times their size, so they take turns
_LARGE_AT_ONCE = 2


class Load:
    """The requests that the server holds, and their bytes."""

    def __init__(self) -> None:
        self.requests = self.bytes = 0
        self.turns = asyncio.Semaphore(_LARGE_AT_ONCE)
        self.converter = ThreadPoolExecutor(1)  # more would only take the interpreter from the event loop


class Share:
    """One request's part of the load, until the block ends."""

    __slots__ = ("_admitted", "_bytes", "_has_turn", "_load")

    def __init__(self, load: Load) -> None:
        self._load, self._bytes, self._admitted, self._has_turn = load, 0, False, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end_turn()
        self._load.requests -= self._admitted
        self._load.bytes -= self._bytes

    def hold(self, size: int, *, already_made: bool = False) -> None:
        room = MAX_HELD_BYTES + (
            MAX_HELD_REQUESTS * _SMALL_BYTES if self._bytes + size <= _SMALL_BYTES else 0
        )
        if self._load.bytes + size > room and not already_made:
            raise _overloaded()
        self._bytes += size
        self._load.bytes += size

    def admit(self) -> None:
        """Counts a request once it has arrived whole, so that stalled uploads take no one's place."""
        if self._load.requests >= MAX_HELD_REQUESTS:
            raise _overloaded()
        self._load.requests += 1
        self._admitted = True

    async def reserve(self, size: int) -> None:
        """Makes room for values that are about to be computed."""
        if size > _LARGE_BYTES:
            await self._take_turn()
        else:
            self.hold(size)

    async def convert(self, size: int, work: Callable[..., Result], *arguments: Any) -> Result:
        """Parses or encodes about `size` bytes, off the event loop unless they are few."""
        if size <= _SMALL_BYTES:
            return work(*arguments)
        if size > _LARGE_BYTES:
            await self._take_turn()
        return await asyncio.get_running_loop().run_in_executor(self._load.converter, work, *arguments)

    def end_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            self._load.turns.release()

    async def _take_turn(self) -> None:
        if not self._has_turn:
            await self._load.turns.acquire()
            self._has_turn = True


def _overloaded() -> RequestError:
    return RequestError("The server is overloaded. Try again later.", StatusCode.UNAVAILABLE)
