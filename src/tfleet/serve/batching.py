"""Merges the requests that wait for one signature into one session call."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from tfleet.serve.request_errors import RequestError

Arrays = dict[str, np.ndarray]

MAX_MERGED_ROWS = 1024
MAX_MERGED_BYTES = 4 << 20
INLINE_SECONDS = 0.002
QUIET_TURNS = 10
ENOUGH_REQUESTS = 32
SLICE_SECONDS = 0.1
SLICE_ROWS = (32, 8192)  # at least, and at most


class _Request(NamedTuple):
    feeds: Arrays
    rows: int  # 0 if it must run alone
    size: int
    reply: asyncio.Future[Arrays]


class Batcher:
    """Runs one call at a time. No timer holds a request back: a batch is whatever has already arrived.

    `row_shapes` has the shape of one row of each input, or is None if rows may depend on each other.
    """

    def __init__(
        self, run: Callable[[Arrays], Arrays], row_shapes: Mapping[str, tuple[int, ...]] | None
    ) -> None:
        self._run = run
        self._row_shapes = row_shapes
        self._waiting: deque[_Request] = deque()
        self._task: asyncio.Task[None] | None = None
        self._last = (float("inf"), 1)  # the seconds that the last call took, and its bytes
        self._slice_rows = SLICE_ROWS[0]

    async def answer(self, feeds: Arrays, size: int, check: Callable[[Arrays, float], None]) -> Arrays:
        """Runs a long request in slices, which bounds the graph's memory and lets others in between.

        `check` is given the outputs of each call, and how many times as large the whole reply will be.
        """
        rows = self._rows(feeds)
        if rows <= self._slice_rows:
            check(outputs := await self._queue(feeds, rows, size), 1)
            return outputs
        parts, start = [], 0
        while start < rows:
            count = min(self._slice_rows, rows - start)
            part = {name: values[start : start + count] for name, values in feeds.items()}
            parts.append(await self._queue(part, count, size * count // rows + 1))
            check(parts[-1], rows / count)
            if any(values.shape[:1] != (count,) for values in parts[-1].values()):
                raise RequestError("The outputs do not have one row for each input row.")
            start += count
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _queue(self, feeds: Arrays, rows: int, size: int) -> asyncio.Future[Arrays]:
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[Arrays] = loop.create_future()
        self._waiting.append(_Request(feeds, rows, size, reply))
        if self._task is None:
            self._task = loop.create_task(self._work())
        return reply

    def _rows(self, feeds: Arrays) -> int:
        # A misshapen request runs alone, so that it can neither fail nor shift its neighbours' rows.
        if not self._row_shapes:
            return 0
        rows = next(iter(feeds.values())).shape[:1]
        for name, shape in self._row_shapes.items():
            if feeds[name].shape != rows + shape:
                return 0
        return rows[0] if rows else 0

    def _take(self) -> list[_Request]:
        batch = [self._waiting.popleft()]
        _, rows, size, _ = batch[0]
        while rows and self._waiting and self._waiting[0].rows:
            rows += self._waiting[0].rows
            size += self._waiting[0].size
            if rows > MAX_MERGED_ROWS or size > MAX_MERGED_BYTES:
                break
            batch.append(self._waiting.popleft())
        return [request for request in batch if not request.reply.cancelled()]

    async def _gather(self) -> None:
        """Lets in what has reached the process: gRPC takes several turns of the loop for each request."""
        quiet = 0
        while quiet < QUIET_TURNS and (count := len(self._waiting)) < ENOUGH_REQUESTS:
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(self._waiting) == count else 0

    async def _work(self) -> None:
        while self._waiting:
            if self._waiting[0].rows:
                await self._gather()
            if not (batch := self._take()):
                continue
            # Handing a short call to a thread takes longer than making it.
            seconds, size = self._last
            if seconds * max(1, sum(request.size for request in batch) / size) < INLINE_SECONDS:
                results = self._answer(batch)
            else:
                results = await asyncio.to_thread(self._answer, batch)
            for request, result in zip(batch, results, strict=True):
                if request.reply.cancelled():
                    continue
                if isinstance(result, Exception):
                    request.reply.set_exception(result)
                else:
                    request.reply.set_result(result)
        self._task = None

    def _answer(self, batch: list[_Request]) -> list[Arrays | Exception]:
        start = time.perf_counter()
        try:
            results = [self._run(batch[0].feeds)] if len(batch) == 1 else self._run_merged(batch)
        except Exception as error:
            if len(batch) == 1:
                return [error]
            # One request's corrupt image must not fail the others.
            return [result for request in batch for result in self._answer([request])]
        self._last = (time.perf_counter() - start, sum(request.size for request in batch) or 1)
        if (rows := sum(request.rows for request in batch)) >= self._slice_rows:
            fitting = min(int(rows * SLICE_SECONDS / self._last[0]), 8 * rows, SLICE_ROWS[1])
            self._slice_rows = max(fitting, SLICE_ROWS[0])
        return list(results)

    def _run_merged(self, batch: list[_Request]) -> list[Arrays]:
        feeds = [request.feeds for request in batch]
        outputs = self._run({name: np.concatenate([each[name] for each in feeds]) for name in feeds[0]})
        results, end = [], 0
        for request in batch:
            start, end = end, end + request.rows
            results.append({name: values[start:end] for name, values in outputs.items()})
        if any(len(values) != end for values in outputs.values()):
            raise ValueError("the outputs do not have one row for each input row")
        return results
