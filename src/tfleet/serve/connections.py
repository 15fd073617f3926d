"""Ends REST connections whose client has stalled, which uvicorn would keep for ever."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

IDLE_SECONDS = 75  # longer than proxies keep theirs, so that they close first
STALL_SECONDS = 10
_LEAST_BYTES = 100_000  # in that time, of a request or reply that is not yet whole
_TIMED_OUT = b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class Connection(HttpToolsProtocol):
    _reading: asyncio.TimerHandle | None = None
    _writing: asyncio.TimerHandle | None = None
    _received = 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._reading = self.loop.call_later(IDLE_SECONDS, transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        _cancel(self._reading)
        _cancel(self._writing)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)

    def on_message_begin(self) -> None:
        _cancel(self._reading)
        self._reading = self.loop.call_later(STALL_SECONDS, self._check_reading, self._received)
        super().on_message_begin()

    def on_message_complete(self) -> None:
        _cancel(self._reading)
        super().on_message_complete()

    def pause_writing(self) -> None:
        self._check_writing(None)
        super().pause_writing()

    def resume_writing(self) -> None:
        _cancel(self._writing)
        super().resume_writing()

    def _check_reading(self, before: int) -> None:
        if self._received - before >= _LEAST_BYTES:
            self._reading = self.loop.call_later(STALL_SECONDS, self._check_reading, self._received)
        elif not self.transport.is_closing():
            self.transport.write(_TIMED_OUT)
            self.transport.close()

    def _check_writing(self, before: int | None) -> None:
        left = self.transport.get_write_buffer_size()
        if before is None or before - left >= _LEAST_BYTES:
            # The kernel takes more only once much of its own buffer has gone, so this is given longer.
            self._writing = self.loop.call_later(3 * STALL_SECONDS, self._check_writing, left)
        else:
            self.transport.abort()


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()
