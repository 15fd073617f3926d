"""The socket between a supervisor and a process that it started."""

import os
import queue
import select
import socket
import threading
from typing import TypeVar

from tfleet.ipc.messages import Heartbeat, Message, Note, Signalled, Stop, parse

Expected = TypeVar("Expected", bound=Message)


def pack(message: Message) -> bytes:
    # The leading newline ends whatever a killed writer left half sent.
    return f"\n{message.dump()}\n".encode()


class Inbox:
    """Splits a stream into messages."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, received: bytes) -> list[Message]:
        *lines, self._rest = (self._rest + received).split(b"\n")
        return [message for line in lines if line and (message := parse(line))]


class Link:
    """The child's end. Once listening, it sends heartbeats, and ends the process if the supervisor goes."""

    def __init__(self, channel: socket.socket) -> None:
        self.stop_requested = False
        self._channel, self._inbox, self._sending = channel, Inbox(), threading.Lock()
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._listening = False

    def send(self, message: Message) -> None:
        try:
            with self._sending:
                self._channel.sendall(pack(message))
        except OSError:
            os._exit(1)

    def note(self, text: str) -> None:
        self.send(Note(text=text))

    def request_stop(self) -> None:
        """For a signal handler, which must not wait for a lock that its own thread may hold."""
        self.stop_requested = True
        threading.Thread(target=self.send, args=[Signalled()], daemon=True).start()

    def receive(self, kind: type[Expected]) -> Expected:
        while not self._listening and self._messages.empty():
            self._read()
        if not isinstance(message := self._messages.get(), kind):
            raise TypeError(f"Expected {kind.__name__} from the supervisor, but got {message!r}.")
        return message

    def listen(self) -> None:
        self._listening = True
        threading.Thread(target=self._beat, daemon=True).start()

    def _beat(self) -> None:
        while True:
            if select.select([self._channel], [], [], 1)[0]:
                self._read()
            else:
                self.send(Heartbeat())

    def _read(self) -> None:
        try:
            received = self._channel.recv(1 << 16)
        except OSError:
            received = b""
        if not received:
            os._exit(1)
        for message in self._inbox.feed(received):
            if isinstance(message, Stop):
                self.stop_requested = True
            else:
                self._messages.put(message)
