"""Finds the run that a job resumes, or starts one, and clears away what is no longer needed."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import Timeout

from tfleet.data.dataset import Dataset
from tfleet.errors import InputError
from tfleet.job import Job
from tfleet.job.code_files import source_files
from tfleet.store import Store, files, rollout, versions
from tfleet.store.retention import prune
from tfleet.store.run import Run, RunPlan
from tfleet.store.run_state import RunResult
from tfleet.terminal import say

# Settings that change nothing about the weights, so that changing them does not start a run again.
_HARMLESS: Any = {"data": True, "model": True, "gate": True, "train": {"checkpoint_seconds", "histograms"}}


def _make_plan(job: Job, store: Store, data: str, code: dict[str, bytes]) -> RunPlan:
    start = job.train.start_from
    version = rollout.live(store, job.name) if start == "live" else start
    if version:
        versions.verify(store, job.name, version)
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in code.items()}
    return RunPlan(job=job, data=data, code=checksums, start_from=version)


def _differences(old: RunPlan, new: RunPlan) -> list[str]:
    def settings(plan: RunPlan) -> dict[str, Any]:
        fields = plan.job.model_dump(exclude=_HARMLESS)
        return {f"train.{key}": value for key, value in fields.pop("train").items()} | fields

    def code(plan: RunPlan) -> Any:
        return plan.code, plan.job.model and plan.job.model.function

    changed = [key for key, value in settings(new).items() if settings(old)[key] != value]
    facts = {
        "the data": old.data == new.data,
        "the model's code": code(old) == code(new),
        "the version it starts from": old.start_from == new.start_from,
    }
    return changed + [what for what, same in facts.items() if not same]


def is_active(run: Run) -> bool:
    try:
        with run.lock():
            return False
    except Timeout:
        return True


@contextmanager
def open_run(store: Store, job: Job, data: Dataset) -> Iterator[Run]:
    """Locks the unfinished run of this job and data, or else a new one."""
    code = source_files(job)
    plan = _make_plan(job, store, data.fingerprint, code)
    store.create()
    with store.lock():
        unfinished = [run for run in Run.all(store, plan.job.name) if not run.load(RunResult)]
        run = next((run for run in unfinished if not _differences(run.plan, plan)), None)
        if run is None:
            if idle := [other for other in unfinished if other.checkpoints.exists() and not is_active(other)]:
                changed = ", ".join(_differences(idle[-1].plan, plan))
                say(f"Starting a new run instead of resuming run {idle[-1].number}: {changed} changed.")
            run = _create(store, plan, code)
        try:
            lock = run.lock().acquire()
        except Timeout:
            raise InputError(
                f"This job is already running, as run {run.number} of {run.name}. Wait for it, or stop it."
            ) from None
    with lock:
        files.write(run.path / "plan.json", plan.model_dump_json(indent=1))
        yield Run(run.path)


def _create(store: Store, plan: RunPlan, code: dict[str, bytes]) -> Run:
    folder = store.runs(plan.job.name)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / str(max(files.numbered(folder), default=0) + 1)
    with files.scratch(folder) as draft:
        draft.mkdir()
        (draft / "plan.json").write_text(plan.model_dump_json(indent=1))
        (draft / "events.jsonl").touch()
        for name, content in code.items():
            (draft / "code" / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / "code" / name).write_bytes(content)
        files.commit(draft, path)
    return Run(path)


def discard(store: Store, runs: list[Run]) -> None:
    """Deletes runs, and the prepared data that only they used."""
    with store.lock():
        used = {run.data for run in runs}
        for run in runs:
            files.remove(run.path)
        _drop_data(store, used)


def _drop_data(store: Store, candidates: set[Path]) -> None:
    for folder in store.root.glob("runs/[!.]*"):
        runs = Run.all(store, folder.name)
        finished = [run for run in runs if run.load(RunResult)]
        candidates = candidates - {run.data for run in runs if run not in finished[:-1]}
    for path in candidates:
        files.remove(path)


def clean_up(run: Run) -> None:
    """After publishing: prunes old versions, their runs, and prepared data that nothing will read again."""
    store, keep = run.store, run.plan.job.gate.keep
    for path in (
        run.trained,
        run.expected,
        run.path / "rendezvous",
        *run.path.glob(files.SCRATCH_PREFIX + "*"),
    ):
        files.remove(path)
    for path in sorted(run.checkpoints.glob("[0-9]*"), key=lambda path: int(path.stem))[:-1]:
        files.remove(path)
    with store.lock():
        prune(store, run.name, keep)
        kept, runs = set(versions.numbers(store, run.name)), Run.all(store, run.name)
        old = [
            r
            for r in runs[:-keep]
            if not ((result := r.load(RunResult)) and result.version in kept) and not is_active(r)
        ]
        used = {other.data for other in runs}
        discard(store, old)
        _drop_data(store, used)
