"""The stages of a run, in order, and what is left when one fails."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from tfleet.data.prepare import prepare
from tfleet.data.prepared import Prepared
from tfleet.data.schema import Schema
from tfleet.errors import InputError, Interrupted, TfleetError
from tfleet.job import Job
from tfleet.job.sources import source_files
from tfleet.pipeline import runs
from tfleet.pipeline.progress import following
from tfleet.pipeline.publish import publish
from tfleet.report.drawing import drawing
from tfleet.store import Store, files, rollout
from tfleet.store.run import Run
from tfleet.supervise.children import ForkServer
from tfleet.terminal import say


def train(job: Job, store: Store, *, gang: Callable[[Run], None], promote: bool = True) -> dict[str, Any]:
    """Prepares the data, has `gang` train on it, and publishes. Called again after a failure, it resumes."""
    ForkServer.start()
    code = source_files(job)
    with _leaving_no_scaffold(store):
        data = prepare(job.data, store.data, _live_schema(store, job.name))
        plan = runs.make_plan(job, store, data.fingerprint, code)
        store.create()
        with runs.open_run(store, plan, code) as (run, reason):
            for line in (*data.summary(), *filter(None, [reason])):
                say(line)
            with drawing(run, data, say), _recording_outcome(run):
                result = _complete(run, data, gang, promote)
            runs.tidy(run)
    return result


def _live_schema(store: Store, name: str) -> Schema | None:
    if live := rollout.live(store, name):
        with suppress(OSError, ValueError):  # the gate reports a damaged version
            return Schema.of_version(store.version(name, live))
    return None


def _complete(run: Run, data: Prepared, gang: Callable[[Run], None], promote: bool) -> dict[str, Any]:
    offset = run.log_size
    if not run.load("trained"):
        with following(run):
            gang(run)
    trained = run.load("trained")
    starts = [event["step"] for event in run.events(offset)[0] if event["event"] == "started"]
    version, record = publish(run, data, promote=promote)
    result = {
        "name": run.name,
        "version": version,
        "live": rollout.live(run.store, run.name) == version,
        "gate": record.gate.model_dump(),
        "export": str(run.store.version(run.name, version)),
        "metrics": record.metrics,
        "steps": trained["steps"],
        "resumed_from_step": starts[-1] if starts else trained["steps"],
        "restarts": max(len(starts) - 1, 0),
        "examples_per_second": trained["examples_per_second"],
        "run": str(run.path),
    }
    run.save("result", result)
    return result


@contextmanager
def _recording_outcome(run: Run) -> Iterator[None]:
    """Keeps how the run ended for monitoring. A new run that turns out to be bad input is removed instead."""

    def record(outcome: str, message: str = "") -> None:
        with suppress(OSError):  # a full disk must not hide the error that reports it
            run.save(
                "outcome", {"outcome": outcome, "message": message, "time": datetime.now(UTC).timestamp()}
            )

    new = not run.load("outcome")
    record("running")
    try:
        yield
    except BaseException as error:
        if isinstance(error, InputError) and new and not run.load("trained"):
            runs.discard(run.store, [run])
        else:
            record("stopped" if isinstance(error, Interrupted | KeyboardInterrupt) else "failed", str(error))
        raise
    record("published" if run.load("result")["gate"]["passed"] else "refused")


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
