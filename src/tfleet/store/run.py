"""One run's folder: its job, checkpoints, event log and outcome."""

import json
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel

from tfleet.errors import InputError, TfleetError
from tfleet.ipc.messages import Event, Progress, parse
from tfleet.job import Job
from tfleet.store import fence, files
from tfleet.store.layout import Store
from tfleet.store.run_state import RunResult, State

Saved = TypeVar("Saved", bound=State)

VERIFY_ROWS = 256


class RunPlan(BaseModel):
    """What a run trains. A checkpoint is resumed only under the same plan."""

    job: Job
    data: str  # the prepared data's fingerprint
    code: dict[str, str] = {}  # checksums of the model's source files
    start_from: int | None = None


@dataclass(frozen=True)
class Run:
    path: Path  # STORE/runs/NAME/NUMBER

    @classmethod
    def all(cls, store: Store, name: str) -> list["Run"]:
        folder = store.runs(name)
        return [cls(folder / str(number)) for number in files.numbered(folder)]

    @classmethod
    def latest(cls, store: Store, name: str) -> "Run":
        if runs := cls.all(store, name):
            return runs[-1]
        raise InputError(f"The store {store.root} has no run of {name!r}. Check the name and --store.")

    @property
    def store(self) -> Store:
        return Store(self.path.parents[2])

    @property
    def name(self) -> str:
        return self.path.parent.name

    @property
    def number(self) -> int:
        return int(self.path.name)

    @cached_property
    def plan(self) -> RunPlan:
        try:
            return RunPlan.model_validate_json(files.read(self.path / "plan.json") or b"")
        except ValueError:
            raise self.damaged("plan.json") from None

    @property
    def has_plan(self) -> bool:
        """False if it is damaged."""
        try:
            return bool(self.plan)
        except TfleetError:
            return False

    def damaged(self, file: str) -> TfleetError:
        return TfleetError(
            f"{self.path / file} is missing or damaged. No version is affected. Restore it from a backup, or "
            "delete the run's folder and train again."
        )

    @property
    def finished(self) -> bool:
        """Whether it got a version, even if the file that says which is damaged."""
        return files.exists(self.path / RunResult.file)

    @property
    def data(self) -> Path:
        return self.store.data / self.plan.data

    @property
    def code(self) -> Path:
        """A copy of the model's source files, so that an edit cannot reach a run half way."""
        return self.path / "code"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def has_checkpoint(self) -> bool:
        files.refresh(self.checkpoints)
        return any(self.checkpoints.glob("[0-9]*.npz"))

    @property
    def trained(self) -> Path:
        """The finished Keras model, until a version takes it."""
        return self.path / "trained"

    @property
    def expected(self) -> Path:
        """The trained model's answers on the first VERIFY_ROWS training rows."""
        return self.path / "expected.npz"

    @property
    def predictions(self) -> Path:
        """The export's answers on some test rows, beside the truth."""
        return self.path / "predictions.npz"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def logs(self) -> Path:
        """TensorFlow's own output, a file for each process."""
        return self.path / "logs"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def lock(self) -> FileLock:
        """Held by whichever process drives the run. It dies with that process."""
        return FileLock(self.path / ".lock", blocking=False)

    def is_active(self) -> bool:
        try:
            with self.lock():
                return False
        except Timeout:
            return True

    def save(self, state: State) -> None:
        files.write(self.path / state.file, json.dumps(state.model_dump(), indent=1))

    def load(self, kind: type[Saved]) -> Saved | None:
        """The run's state of one kind, if it has been saved. If it is damaged, its stage is done again."""
        try:
            return kind.model_validate(json.loads(files.read(self.path / kind.file) or b""))
        except ValueError:
            return None

    def forget(self, kind: type[State]) -> None:
        files.remove(self.path / kind.file)

    def log(self, *events: Event) -> None:
        """Appends events. Each begins a new line, so that one cut short by a crash spoils no other."""
        lines = "".join(f"\n{event.model_copy(update={'time': time.time()}).dump()}" for event in events)
        with self._log.open("a") as file:
            fence.check()  # after opening: a successor replaces the file, so an earlier handle is harmless
            file.write(lines)

    @property
    def log_size(self) -> int:
        """The offset after which `events` finds only new ones."""
        return self._log.stat().st_size if self._log.exists() else 0

    @property
    def _log(self) -> Path:
        return self.path / "events.jsonl"

    def history(self) -> dict[int, dict[str, float]]:
        """The loss and metrics by epoch, from 1. An epoch that was repeated after a restart counts once."""
        reports = (event for event in self.events()[0] if isinstance(event, Progress))
        return {entry.epoch: entry.logs for report in reports for entry in report.epochs}

    def events(self, offset: int = 0) -> tuple[list[Event], int]:
        """The events after a byte offset, and the offset to go on from."""
        try:
            with self._log.open("rb") as file:
                file.seek(offset)
                lines = file.readlines()
        except FileNotFoundError:
            return [], offset
        events, end = [], offset
        for line in lines:
            offset += len(line)
            if isinstance(event := parse(line), Event):  # else blank, cut short, or still being written
                events.append(event)
                end = offset
        return events, end
