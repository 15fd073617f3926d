"""Runs one machine's workers until the run is trained. It owns signals, deadlines and restarts."""

import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from tfleet.cpus import cpu_count
from tfleet.errors import Interrupted, TfleetError, reported
from tfleet.ipc.messages import (
    Checkpointed,
    Connected,
    Done,
    Event,
    Exited,
    Failed,
    Message,
    PeerLost,
    Peers,
    Progress,
    Ready,
    Restart,
    Signalled,
    Started,
    Stop,
    Stopped,
)
from tfleet.store import fence
from tfleet.store.run import Run
from tfleet.store.run_state import Trained
from tfleet.supervise.children import Child, cause_of_death, listen
from tfleet.supervise.rendezvous import Rendezvous, Status, first_failure
from tfleet.supervise.requests import Train
from tfleet.supervise.training_metrics import TrainingMetrics

MAX_RESTARTS = 8  # in a row, without a new checkpoint
_STOP_SECONDS = 25  # within a pod's grace period
_CONNECT_SECONDS = 120
_POLL_SECONDS = 0.2
_STOPPED = "Stopped. Run the same command again to resume from the last checkpoint."


@dataclass(frozen=True)
class NodeConfig:
    """This supervisor's place among those of the run."""

    rendezvous: str
    addresses: list[str]  # one for each of its workers
    index: int = 0
    size: int = 1
    gpus: bool = False
    netns: int | None = None  # a process whose network namespace the workers join
    start_deadline: float = 600


@dataclass
class _Attempt:
    number: int
    reason: str
    ranks: dict[Child, int] = field(default_factory=dict)
    said: Counter[type[Message]] = field(default_factory=Counter)  # how many workers have sent each
    began: float = field(default_factory=time.monotonic)
    logged: float = 0
    chief_done: bool = False
    launched: float | None = None  # when the workers were told their peers

    def worth_logging(self, message: Message) -> bool:
        """Thins out progress within an epoch as time goes on, or a week's log would take gigabytes."""
        now = time.monotonic()
        routine = isinstance(message, Progress) and not message.epochs
        if routine and now < self.logged + min((now - self.began) / 100, 10):
            return False
        self.logged = now
        return True

    def all_said(self, kind: type[Message]) -> bool:
        return self.said[kind] >= len(self.ranks)


class _RestartError(Exception):
    """The attempt is over, for the reason given."""


class Supervisor:
    def __init__(self, run: Run, node: NodeConfig, metrics: TrainingMetrics) -> None:
        self._run, self._node, self._metrics = run, node, metrics
        self._rendezvous = Rendezvous(run, node.rendezvous)
        self._failures, self._checkpoint = 0, -1
        self._stop_by: float | None = None

    def run(self) -> None:
        """Returns when the run is trained. Raises Interrupted after a signal, and TfleetError on failure."""
        statuses = self._rendezvous.read()
        number = max((status.attempt for status in statuses.values()), default=1)
        # Finding our own file ready means that we replace a supervisor whose workers have gone.
        mine = statuses.get(self._node.index)
        number += bool(mine and mine.attempt == number and mine.state == "ready")
        attempt = _Attempt(number, f"pod {self._node.index} was replaced")
        with self._catching_signals():
            while not self._run.load(Trained):
                try:
                    self._try(attempt)
                except _RestartError as restart:
                    attempt = self._next(attempt, str(restart))
                except Interrupted:
                    raise
                except OSError:
                    fence.check()
                    if not self._run.load(Trained):  # else the driver has cleared the rendezvous away
                        raise
                except TfleetError as error:
                    failed = Status(
                        attempt=attempt.number, state="failed", message=str(error), code=error.exit_code
                    )
                    with suppress(OSError):  # the error may be that the disk is full
                        self._rendezvous.announce(self._node.index, failed)
                    raise

    def _next(self, attempt: _Attempt, reason: str) -> _Attempt:
        if self._stop_by:
            raise Interrupted(_STOPPED)
        self._metrics.restarted()
        if self._node.index == 0:
            self._run.log(Restart(text=f"Restarting the workers: {reason}."))
        return _Attempt(
            max([attempt.number + 1, *(s.attempt for s in self._rendezvous.read().values())]), reason
        )

    def _try(self, attempt: _Attempt) -> None:
        if error := first_failure(self._rendezvous.read()):
            raise error
        if self._failures > MAX_RESTARTS:
            raise TfleetError(
                f"Gave up after {MAX_RESTARTS} restarts without progress. The last cause: {attempt.reason}. "
                f"TensorFlow's own output is in {self._run.logs}."
            )
        self._announce(attempt, "starting")
        with ExitStack() as stack:
            for place in range(len(self._node.addresses)):
                rank = self._node.index * len(self._node.addresses) + place
                stack.callback((child := self._start_worker(rank, place)).end)
                attempt.ranks[child] = rank
            polled = 0.0
            while not attempt.chief_done:
                for child, message in listen(attempt.ranks, _POLL_SECONDS):
                    self._hear(attempt, attempt.ranks[child], message)
                self._pass_on_stop(attempt)
                if not attempt.launched or time.monotonic() > polled + _POLL_SECONDS:
                    polled = time.monotonic()
                    fence.check()
                    if self._node.index and self._run.load(Trained):
                        return
                    self._look_at_peers(attempt)

    def _start_worker(self, rank: int, place: int) -> Child:
        node, eager = self._node, self._run.plan.job.train.eager
        threads = max(1, cpu_count() // len(node.addresses))
        return Child(
            Train(run=self._run.path, rank=rank, threads=threads, gpu=place if node.gpus else None),
            log=self._run.logs / f"worker-{rank}.log",
            output="log" if rank else "terminal" if eager else "events",
            netns=node.netns,
        )

    def _announce(self, attempt: _Attempt, state: str) -> None:
        fields = {"attempt": attempt.number, "state": state, "message": attempt.reason}
        self._rendezvous.announce(
            self._node.index, Status.model_validate(fields | {"addresses": self._node.addresses})
        )

    def _hear(self, attempt: _Attempt, rank: int, message: Message) -> None:
        attempt.said[type(message)] += 1
        self._metrics.observe(rank, message)
        if rank == 0 and isinstance(message, Event) and attempt.worth_logging(message):
            with suppress(OSError):  # a full disk is reported by the next checkpoint
                self._run.log(message)
        match message:
            case Ready() if attempt.all_said(Ready):
                self._announce(attempt, "ready")
            case Checkpointed(step=step) if step > self._checkpoint:
                self._failures, self._checkpoint = 0, step
            case Signalled():
                self._stop_by = self._stop_by or time.monotonic() + _STOP_SECONDS
            case Stopped() if attempt.all_said(Stopped):
                raise (
                    Interrupted(message.message)
                    if self._stop_by
                    else _RestartError("a pod was asked to stop")
                )
            case Done() if rank == 0:
                attempt.chief_done = True
            case Failed():
                fence.check()  # if that was the cause, it is no failure of the run
                raise reported(message.message, message.code)
            case Exited():
                self._failures += 1
                raise _RestartError(f"worker {rank} {cause_of_death(message)}")
            case PeerLost():
                self._failures += 1
                raise _RestartError(f"worker {rank} lost a peer ({message.reason})")

    def _pass_on_stop(self, attempt: _Attempt) -> None:
        if self._stop_by:
            if not attempt.said[Started] or time.monotonic() > self._stop_by:
                raise Interrupted(_STOPPED)
            for child in attempt.ranks:
                child.send(Stop())

    def _look_at_peers(self, attempt: _Attempt) -> None:
        statuses, now = self._rendezvous.read(), time.monotonic()
        if error := first_failure(statuses):
            raise error
        # While stopping, our workers are about to report the checkpoint that made the peer move on.
        if not self._stop_by and (ahead := [s for s in statuses.values() if s.attempt > attempt.number]):
            raise _RestartError(ahead[0].message)
        if attempt.launched:
            if not attempt.all_said(Connected) and now > attempt.launched + _CONNECT_SECONDS:
                raise TfleetError(
                    f"The workers could not reach each other within {_CONNECT_SECONDS} s. "
                    f"Check that the network lets peers connect to {', '.join(self._node.addresses)}."
                )
            return
        ready = {
            i for i, status in statuses.items() if (status.attempt, status.state) == (attempt.number, "ready")
        }
        if not (missing := sorted(set(range(self._node.size)) - ready)):
            attempt.launched = now
            for child in attempt.ranks:
                child.send(
                    Peers(addresses=[a for i in range(self._node.size) for a in statuses[i].addresses])
                )
        elif now > attempt.began + self._node.start_deadline:
            names = ", ".join(map(str, missing))
            raise TfleetError(f"Worker {names} did not start within {self._node.start_deadline:.0f} s.")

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
