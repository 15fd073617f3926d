"""Runs one machine's workers until the run is trained. It owns signals, deadlines and restarts."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from tfleet.cpus import cpu_count
from tfleet.errors import Interrupted, TfleetError, reported
from tfleet.link import Message
from tfleet.store.run import Run
from tfleet.supervise.children import Child, cause_of_death, listen
from tfleet.supervise.gang import Gang, Status, first_failure
from tfleet.supervise.metrics import Metrics

MAX_RESTARTS = 8  # in a row, without a new checkpoint
_STOP_SECONDS = 25  # within a pod's grace period
_CONNECT_SECONDS = 120
_POLL_SECONDS = 0.2
_LOGGED = {"note", "print", "started", "progress", "checkpoint"}
_STOPPED = "Stopped. Run the same command again to resume from the last checkpoint."


@dataclass(frozen=True)
class Seat:
    """This supervisor's place in a gang."""

    gang: str
    addresses: list[str]  # one for each of its workers
    index: int = 0
    size: int = 1
    gpus: bool = False
    network: int | None = None  # a process whose network namespace the workers join
    start_deadline: float = 600


@dataclass
class _Attempt:
    number: int
    reason: str
    ranks: dict[Child, int] = field(default_factory=dict)
    said: dict[str, int] = field(default_factory=dict)  # how many workers have sent each event
    began: float = field(default_factory=time.monotonic)
    logged: float = 0
    launched: float | None = None  # when the workers were told their peers

    def worth_logging(self, message: Message) -> bool:
        """Thins out progress within an epoch as time goes on, or a week's log would take gigabytes."""
        now = time.monotonic()
        routine = message["event"] == "progress" and not message["epochs"]
        if routine and now < self.logged + min((now - self.began) / 100, 10):
            return False
        self.logged = now
        return True

    def all_said(self, event: str) -> bool:
        return self.said.get(event, 0) >= len(self.ranks)


class _RestartError(Exception):
    """The attempt is over, for the reason given."""


class Supervisor:
    def __init__(self, run: Run, seat: Seat, metrics: Metrics) -> None:
        self._run, self._seat, self._metrics = run, seat, metrics
        self._gang = Gang(run, seat.gang)
        self._setbacks, self._checkpoint = 0, -1
        self._stop_by: float | None = None

    def run(self) -> None:
        """Returns when the run is trained. Raises Interrupted after a signal, and TfleetError on failure."""
        statuses = self._gang.read()
        number = max((status.attempt for status in statuses.values()), default=1)
        # Finding our own file ready means that we replace a supervisor whose workers have gone.
        mine = statuses.get(self._seat.index)
        number += bool(mine and mine.attempt == number and mine.state == "ready")
        attempt = _Attempt(number, f"pod {self._seat.index} was replaced")
        with self._catching_signals():
            while not self._run.load("trained"):
                try:
                    self._try(attempt)
                except _RestartError as restart:
                    attempt = self._next(attempt, str(restart))
                except Interrupted:
                    raise
                except TfleetError as error:
                    failed = Status(
                        attempt=attempt.number, state="failed", message=str(error), code=error.exit_code
                    )
                    with suppress(OSError):  # the error may be that the disk is full
                        self._gang.announce(self._seat.index, failed)
                    raise

    def _next(self, attempt: _Attempt, reason: str) -> _Attempt:
        if self._stop_by:
            raise Interrupted(_STOPPED)
        self._metrics.restarted()
        if self._seat.index == 0:
            self._run.log({"event": "restart", "text": f"Restarting the workers: {reason}."})
        return _Attempt(max([attempt.number + 1, *(s.attempt for s in self._gang.read().values())]), reason)

    def _try(self, attempt: _Attempt) -> None:
        if error := first_failure(self._gang.read()):
            raise error
        if self._setbacks > MAX_RESTARTS:
            raise TfleetError(
                f"Gave up after {MAX_RESTARTS} restarts without progress. The last cause: {attempt.reason}. "
                f"TensorFlow's own output is in {self._run.logs}."
            )
        self._announce(attempt, "starting")
        with ExitStack() as stack:
            for place in range(len(self._seat.addresses)):
                rank = self._seat.index * len(self._seat.addresses) + place
                stack.callback((child := self._start_worker(rank, place)).end)
                attempt.ranks[child] = rank
            polled = 0.0
            while "trained" not in attempt.said:
                for child, message in listen(attempt.ranks, _POLL_SECONDS):
                    self._hear(attempt, attempt.ranks[child], message)
                self._pass_on_stop(attempt)
                if not attempt.launched or time.monotonic() > polled + _POLL_SECONDS:
                    polled = time.monotonic()
                    if self._seat.index and self._run.load("trained"):
                        return
                    self._look_at_peers(attempt)

    def _start_worker(self, rank: int, place: int) -> Child:
        seat, eager = self._seat, self._run.plan.job.train.eager
        threads = max(1, cpu_count() // len(seat.addresses))
        return Child(
            "tfleet.engine.worker",
            {
                "run": str(self._run.path),
                "rank": rank,
                "threads": threads,
                "gpu": place if seat.gpus else None,
            },
            log=self._run.logs / f"worker-{rank}.log",
            output="log" if rank else "terminal" if eager else "events",
            network=seat.network,
        )

    def _announce(self, attempt: _Attempt, state: str) -> None:
        fields = {"attempt": attempt.number, "state": state, "message": attempt.reason}
        self._gang.announce(
            self._seat.index, Status.model_validate(fields | {"addresses": self._seat.addresses})
        )

    def _hear(self, attempt: _Attempt, rank: int, message: Message) -> None:
        event = message["event"]
        attempt.said[event] = attempt.said.get(event, 0) + 1
        self._metrics.observe(rank, message)
        if rank == 0 and event in _LOGGED and attempt.worth_logging(message):
            with suppress(OSError):  # a full disk is reported by the next checkpoint
                self._run.log(message)
        if event == "ready" and attempt.all_said("ready"):
            self._announce(attempt, "ready")
        elif event == "checkpoint" and message["step"] > self._checkpoint:
            self._setbacks, self._checkpoint = 0, message["step"]
        elif event == "signalled":
            self._stop_by = self._stop_by or time.monotonic() + _STOP_SECONDS
        elif event == "stopped" and attempt.all_said("stopped"):
            raise (
                Interrupted(message["message"]) if self._stop_by else _RestartError("a pod was asked to stop")
            )
        elif event == "error":
            raise reported(message["message"], message["code"])
        elif event in ("exit", "lost"):
            self._setbacks += 1
            cause = cause_of_death(message) if event == "exit" else f"lost a peer ({message['reason']})"
            raise _RestartError(f"worker {rank} {cause}")

    def _pass_on_stop(self, attempt: _Attempt) -> None:
        if self._stop_by:
            if "started" not in attempt.said or time.monotonic() > self._stop_by:
                raise Interrupted(_STOPPED)
            for child in attempt.ranks:
                child.send(stop=True)

    def _look_at_peers(self, attempt: _Attempt) -> None:
        statuses, now = self._gang.read(), time.monotonic()
        if error := first_failure(statuses):
            raise error
        # While stopping, our workers are about to report the checkpoint that made the peer move on.
        if not self._stop_by and (ahead := [s for s in statuses.values() if s.attempt > attempt.number]):
            raise _RestartError(ahead[0].message)
        if attempt.launched:
            if not attempt.all_said("connected") and now > attempt.launched + _CONNECT_SECONDS:
                raise TfleetError(
                    f"The workers could not reach each other within {_CONNECT_SECONDS} s. "
                    f"Check that the network lets peers connect to {', '.join(self._seat.addresses)}."
                )
            return
        ready = {
            i for i, status in statuses.items() if (status.attempt, status.state) == (attempt.number, "ready")
        }
        if not (missing := sorted(set(range(self._seat.size)) - ready)):
            attempt.launched = now
            for child in attempt.ranks:
                child.send(
                    addresses=[a for index in range(self._seat.size) for a in statuses[index].addresses]
                )
        elif now > attempt.began + self._seat.start_deadline:
            names = ", ".join(map(str, missing))
            raise TfleetError(f"Worker {names} did not start within {self._seat.start_deadline:.0f} s.")

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        def stop(number: int, _: object) -> None:
            now = time.monotonic()
            if self._stop_by is None:
                self._stop_by = now + _STOP_SECONDS
            elif number == signal.SIGINT and now > self._stop_by - _STOP_SECONDS + 1:
                self._stop_by = now  # Ctrl-C pressed again, and not merely passed on by a parent

        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    stack.callback(signal.signal, number, signal.signal(number, stop))
            yield
