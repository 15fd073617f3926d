"""Runs a command, and takes its time and the peak memory of its largest process."""

import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]


@dataclass(frozen=True, order=True)
class Measured:
    seconds: float
    megabytes: int  # resident
    anonymous_bytes: int  # without mapped files, which the kernel can drop
    output: bytes

    @property
    def printed(self) -> dict:
        """The JSON object on the last line."""
        return json.loads(self.output.splitlines()[-1])


def measure(
    module: str, *arguments: object, cores: set[int] | None = None, env: dict[str, str] | None = None
) -> Measured:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    pin = (lambda: os.sched_setaffinity(0, cores)) if cores else None
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
        start, resident, anonymous = time.perf_counter(), 0, 0
        options = {"cwd": ROOT, "preexec_fn": pin, "env": os.environ | (env or {})}
        with psutil.Popen(command, stdout=out, stderr=log, **options) as process:
            code = None
            while code is None:
                with suppress(psutil.Error):
                    for member in (process, *process.children(recursive=True)):
                        memory = member.memory_info()
                        resident = max(resident, memory.rss)
                        anonymous = max(anonymous, memory.rss - memory.shared)
                with suppress(psutil.TimeoutExpired):
                    code = process.wait(0.2)
        seconds = time.perf_counter() - start
        out.seek(0), log.seek(0)
        if code not in (0, 3):  # a short run of `tfleet train` may not pass the gate
            sys.exit(log.read().decode()[-3000:])
        return Measured(seconds, resident >> 20, anonymous, out.read())


def show(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")
    print(flush=True)
