"""Shows a run's event log as it grows: a bar on a terminal, plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tfleet.ipc.messages import (
    Event,
    Note,
    Progress,
    Started,
)
from tfleet.store.run import Run
from tfleet.terminal import say

_LINE_SECONDS = 2


class _View:
    def __init__(self, bar: Any) -> None:
        self._bar, self._printed = bar, 0.0
        self._task = bar.add_task("starting", total=None, status="") if bar else None
        self._epochs = self._steps = 0
        self._pending: str | None = None

    def show(self, event: Event) -> None:
        if isinstance(event, Note):
            self.flush()
            say(event.text)
        elif isinstance(event, Started):
            self._epochs, self._steps = event.epochs, event.steps
            if event.step:
                say(f"Resuming from step {event.step:,} of {self._steps:,}.")
        elif isinstance(event, Progress):
            place = f"epoch {event.epoch}/{self._epochs}"
            logs = [f"{name} {value:.4g}" for name, value in event.logs.items()]
            status = "  ".join([*logs, f"{event.examples_per_second:,.0f} examples/s"])
            if self._bar:
                self._bar.update(
                    self._task, description=place, total=self._steps, completed=event.step, status=status
                )
                return
            self._pending = f"{place}  step {event.step}/{self._steps}  {status}"
            if time.monotonic() > self._printed + _LINE_SECONDS:
                self.flush()

    def flush(self) -> None:
        if self._pending:
            say(self._pending)
            self._pending, self._printed = None, time.monotonic()


def _bar() -> Any:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(16),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True),
        redirect_stdout=False,
    )


@contextmanager
def following(run: Run) -> Iterator[None]:
    done = threading.Event()

    def follow(view: _View, offset: int) -> None:
        finished = False
        while not finished:
            finished = done.wait(0.2)
            events, offset = run.events(offset)
            for event in events:
                view.show(event)
        view.flush()

    with ExitStack() as stack:
        drawn = sys.stderr.isatty() and not run.plan.job.train.eager  # a bar would draw over a debugger
        view = _View(stack.enter_context(_bar()) if drawn else None)
        thread = threading.Thread(target=follow, args=(view, run.log_size), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(done.set)
        yield
