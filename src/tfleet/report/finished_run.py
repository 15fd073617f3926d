"""A finished run, as the pages see it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from tfleet.errors import InputError
from tfleet.job import TrainSpec
from tfleet.store import Store
from tfleet.store.run import Run
from tfleet.store.run_state import Outline, RunResult


@dataclass(frozen=True)
class FinishedRun:
    run: Run
    result: RunResult

    @classmethod
    def of(cls, run: Run) -> "FinishedRun":
        if result := run.load(RunResult):
            return cls(run, result)
        if run.finished:
            raise run.damaged(RunResult.file)
        raise InputError(f"Run {run.number} of {run.name} has not finished.")

    @classmethod
    def find(cls, store: Store, reference: str) -> "FinishedRun":
        """The run behind `NAME:VERSION`, or behind the newest version of `NAME`."""
        name, colon, version = reference.partition(":")
        Run.latest(store, name)  # refuses a name that has no run
        found = {str(r.version): cls(run, r) for run in Run.all(store, name) if (r := run.load(RunResult))}
        # A damaged run may be the one that is meant, unless a later or the named one is whole.
        newest = max((each.run.number for each in found.values()), default=0)
        for run in Run.all(store, name):
            if (
                run.finished
                and not run.load(RunResult)
                and (version not in found if colon else run.number > newest)
            ):
                raise run.damaged(RunResult.file)
        if not found:
            raise InputError(f"No run of {name} has finished. `tensorboard {name}` shows one under way.")
        if colon and version not in found:
            raise InputError(
                f"{name} has no run of a version {version!r}. Expected one of: {', '.join(found)}."
            )
        return found[version if colon else max(found, key=int)]

    @property
    def label(self) -> str:
        return f"{self.run.name}:{self.result.version}"

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp((self.run.path / RunResult.file).stat().st_mtime, UTC)

    @cached_property
    def outline(self) -> Outline:
        return self.run.load(Outline) or Outline()

    @cached_property
    def series(self) -> dict[str, dict[int, float]]:
        """The loss first, then each metric, by epoch."""
        found: dict[str, dict[int, float]] = {"loss": {}}
        for epoch, logs in self.run.history().items():
            for key, value in logs.items():
                found.setdefault(key, {})[epoch] = value
        return found

    @property
    def epochs(self) -> int:
        return max((epoch for values in self.series.values() for epoch in values), default=0)

    @property
    def settings(self) -> dict[str, str]:
        """What was chosen for the run. Files go by their names alone, to keep folders private."""
        job = self.run.plan.job
        chosen: dict[str, object] = {
            "data": ", ".join(Path(path).name for path in job.data.path[:5])
            + " …" * (len(job.data.path) > 5),
            "model": f"{job.model.path.name}:{job.model.function}" if job.model else "the default",
            "optimizer": self.outline.optimizer,
            "batch size": self.outline.batch_size,
            "seed": job.train.seed,
        }
        usual = TrainSpec().model_dump()
        train = job.train.model_dump(exclude={"epochs", "batch_size", "seed"})
        chosen |= {f"train.{key}": value for key, value in train.items() if value != usual[key]}
        chosen |= {f"params.{key}": value for key, value in job.params.items()}
        return {key: str(value) for key, value in chosen.items() if value is not None}
