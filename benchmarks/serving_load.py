"""A load generator: each client has its own connection and one call in flight, and every status is read.

grpcio's client costs more than the fastest server here, and h2load counts a refused gRPC call as a success,
so this speaks just enough HTTP itself.
"""

import re
import selectors
import socket
import struct
import time
from typing import NamedTuple

import hpack
import numpy as np

DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY, WINDOW = 0, 1, 3, 4, 6, 7, 8
END_STREAM = ACK = 1
END_HEADERS = 4
FRAME_BYTES = 16384


class Load(NamedTuple):
    per_second: float  # successes only
    p99: float  # seconds
    failed: int


class Rest:
    def __init__(self, connection: socket.socket, path: str, body: bytes) -> None:
        self._connection, self._received = connection, b""
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        self._request = head.encode() + body

    def send(self) -> None:
        self._connection.sendall(self._request)

    def receive(self, data: bytes) -> bool | None:
        """Whether the call succeeded, or None if its reply is not yet whole."""
        self._received += data
        head, ended, body = self._received.partition(b"\r\n\r\n")
        if not ended or len(body) < int(re.search(rb"(?i)content-length: *(\d+)", head)[1]):
            return None
        self._received = b""
        return head.startswith(b"HTTP/1.1 200") and b'"predictions"' in body


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


class Grpc:
    def __init__(self, connection: socket.socket, path: str, body: bytes) -> None:
        self._connection, self._received, self._stream = connection, b"", -1
        headers = [(":method", "POST"), (":scheme", "http"), (":path", path), (":authority", "localhost")]
        headers += [("content-type", "application/grpc"), ("te", "trailers")]
        encoder = hpack.Encoder()
        self._first, self._later = encoder.encode(headers), encoder.encode(headers)
        self._decoder, self._decoded = hpack.Decoder(), {}
        message = struct.pack(">BI", 0, len(body)) + body
        self._pieces = [message[at : at + FRAME_BYTES] for at in range(0, len(message), FRAME_BYTES)]
        wide = struct.pack(">I", 2**30)  # receive windows that no run can fill
        opening = _frame(SETTINGS, 0, 0, b"\0\4" + wide) + _frame(WINDOW, 0, 0, wide)
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + opening)

    def send(self) -> None:
        self._stream += 2
        frames = [
            _frame(HEADERS, END_HEADERS, self._stream, self._first if self._stream == 1 else self._later)
        ]
        frames += [_frame(DATA, 0, self._stream, piece) for piece in self._pieces[:-1]]
        self._connection.sendall(b"".join(frames) + _frame(DATA, END_STREAM, self._stream, self._pieces[-1]))

    def receive(self, data: bytes) -> bool | None:
        data, outcome = self._received + data, None
        while len(data) >= 9 and len(data) >= (end := 9 + int.from_bytes(data[:3])):
            kind, flags, stream, payload, data = (
                data[3],
                data[4],
                int.from_bytes(data[5:9]),
                data[9:end],
                data[end:],
            )
            if kind == HEADERS:
                headers = self._headers(payload)
                if flags & END_STREAM:
                    outcome = headers["grpc-status"] == "0"
            elif kind in (SETTINGS, PING) and not flags & ACK:
                self._connection.sendall(_frame(kind, ACK, 0, payload if kind == PING else b""))
            elif kind == RESET and stream == self._stream and outcome is None:
                outcome = False
            elif kind == GOAWAY:
                raise ConnectionError(f"the server ended the connection: {payload!r}")
        self._received = data
        return outcome

    def _headers(self, block: bytes) -> dict[str, str]:
        """A block means the same for as long as the decoder's table stays the same."""
        if block in self._decoded:
            return self._decoded[block]
        table = list(self._decoder.header_table.dynamic_entries)
        headers = dict(self._decoder.decode(block))
        unchanged = table == list(self._decoder.header_table.dynamic_entries)
        self._decoded = self._decoded | {block: headers} if unchanged else {}
        return headers


def run(
    protocol: type[Rest | Grpc], port: int, path: str, body: bytes, *, clients: int, seconds: float
) -> Load:
    latencies, failed, sent = [], 0, {}
    with selectors.DefaultSelector() as selector:
        for _ in range(clients):
            connection = socket.create_connection(("127.0.0.1", port))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(connection, selectors.EVENT_READ, protocol(connection, path, body))
        start = time.perf_counter()
        for key in selector.get_map().values():
            sent[key.fd] = time.perf_counter()
            key.data.send()
        while sent:
            if not (ready := selector.select(60)):
                raise TimeoutError("the server stopped answering")
            for key, _ in ready:
                if not (data := key.fileobj.recv(1 << 16)):
                    raise ConnectionError("the server closed a connection")
                if (succeeded := key.data.receive(data)) is None:
                    continue
                now = time.perf_counter()
                latencies += [now - sent[key.fd]] * succeeded
                failed += not succeeded
                if now - start < seconds:
                    sent[key.fd] = now
                    key.data.send()
                else:
                    del sent[key.fd]
                    selector.unregister(key.fileobj).fileobj.close()
    return Load(len(latencies) / (now - start), float(np.quantile(latencies, 0.99)), failed)
