"""The stages of a run, in order, and what is left when one fails."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from tfleet.data.dataset import Dataset
from tfleet.errors import REFUSED_BY_GATE, InputError, Interrupted, TfleetError
from tfleet.evaluate import requirements
from tfleet.ipc.messages import Started
from tfleet.job import Job
from tfleet.job.code_files import source_files
from tfleet.pipeline import cleaning, runs, stages
from tfleet.report.drawing import drawing
from tfleet.runtime.references import References
from tfleet.store import Store, files, rollout, versions
from tfleet.store.run import Run
from tfleet.store.run_state import Ending, Judged, RunOutcome, RunResult, Trained
from tfleet.supervise.fork_server import ForkServer
from tfleet.terminal import say

Admit = Callable[[int], None]


class NotPublished(TfleetError):
    """The model is trained and its weights are kept, but it cannot be exported."""

    exit_code = REFUSED_BY_GATE


def train(
    job: Job, store: Store, *, workers: stages.Workers, promote: bool = True, admit: Admit | None = None
) -> RunResult:
    """Takes a job to a version. Called again after a failure, it resumes.

    `admit` gets the number of a version that is about to go live. If it raises, the run stays unfinished.
    """
    ForkServer.start()
    source_files(job)  # a missing model file is refused before the data is read
    with _leaving_no_scaffold(store):
        data = stages.prepare(job, store)
        for line in data.summary():
            say(line)
        requirements.check(job.gate.require, data)
        with runs.open_run(store, job, data) as run:
            with drawing(run, data, say), _recording_outcome(run):
                result = _complete(run, workers, promote, admit)
            cleaning.clean_up(run)
    return result


def _complete(run: Run, workers: stages.Workers, promote: bool, admit: Admit | None) -> RunResult:
    offset = run.log_size
    trained = stages.fit(run, workers)
    if trained.unservable:
        raise NotPublished(
            f"Trained for {trained.steps:,} steps, but not published. {trained.unservable} "
            f"The weights are in {run.trained}."
        )
    starts = [event.step for event in run.events(offset)[0] if isinstance(event, Started)]
    version = _publish(run, trained, promote, admit)
    record = versions.read(run.store, run.name, version)
    result = RunResult(
        name=run.name,
        version=version,
        live=rollout.live(run.store, run.name) == version,
        gate=record.gate,
        export=str(run.store.version(run.name, version)),
        metrics=record.metrics,
        validation=trained.validation,
        steps=trained.steps,
        resumed_from_step=starts[-1] if starts else trained.steps,
        restarts=max(len(starts) - 1, 0),
        examples_per_second=trained.examples_per_second,
        run=str(run.path),
    )
    run.save(result)
    return result


def _publish(run: Run, trained: Trained, promote: bool, admit: Admit | None) -> int:
    """Safe to repeat after a crash at any point: a run never gets two versions."""
    if not (version := stages.registered(run)):
        version = _register(run, trained, go_live=promote and not admit)
    if promote and admit and _may_go_live(run, version):
        admit(version)  # this can take minutes, so the store is not locked
    if promote:
        _go_live(run, version)
    return version


def _register(run: Run, trained: Trained, *, go_live: bool) -> int:
    with files.scratch(run.path) as draft:
        artifact = stages.export(run, draft)
        while True:  # if another run goes live meanwhile, that one is the version to beat
            live = rollout.live(run.store, run.name)
            evaluation = stages.evaluate(run, trained, artifact, live)
            with files.scratch(run.path) as rows:
                References.of(Dataset(run.data)).save(rows)
                with run.store.lock():
                    if version := stages.register(run, artifact, evaluation, live, rows):
                        if go_live:
                            _go_live(run, version)
                        return version


def _may_go_live(run: Run, version: int) -> bool:
    unchanged = run.load(Judged) == Judged(live=rollout.live(run.store, run.name))
    return unchanged and versions.read(run.store, run.name, version).gate.passed


def _go_live(run: Run, version: int) -> None:
    with run.store.lock():
        if _may_go_live(run, version):
            rollout.promote(run.store, run.name, version)


@contextmanager
def _recording_outcome(run: Run) -> Iterator[None]:
    """Keeps how the run ended for monitoring. Bad input that made no checkpoint leaves no run instead."""

    def record(outcome: Ending, message: str = "") -> None:
        with suppress(OSError):  # a full disk must not hide the error that reports it
            run.save(RunOutcome(outcome=outcome, message=message, time=datetime.now(UTC).timestamp()))

    new = not run.load(RunOutcome)
    record("running")
    try:
        yield
    except BaseException as error:
        if isinstance(error, InputError) and new and not (run.has_checkpoint or run.load(Trained)):
            cleaning.discard(run.store, [run])
        elif isinstance(error, NotPublished):
            record("refused", str(error))
        else:
            record("stopped" if isinstance(error, Interrupted | KeyboardInterrupt) else "failed", str(error))
        raise
    record("published" if (result := run.load(RunResult)) and result.gate.passed else "refused")


@contextmanager
def _leaving_no_scaffold(store: Store) -> Iterator[None]:
    """On failure, removes the empty folders that were made for the run, and the store itself if it is new."""
    existed, was_store = store.root.exists(), store.marker.exists()
    try:
        yield
    except TfleetError:
        for folder in (*store.root.glob("runs/*"), store.root / "runs", store.data):
            with suppress(OSError):
                folder.rmdir()
        if not was_store and {path.name for path in store.root.glob("*")} <= {store.marker.name, ".lock"}:
            for path in (store.marker, store.root / ".lock"):
                files.remove(path)
            if not existed:
                with suppress(OSError):
                    store.root.rmdir()
        raise
