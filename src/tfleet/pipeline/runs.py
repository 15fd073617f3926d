"""Finds the run that a job resumes, or starts one."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from filelock import Timeout

from tfleet.data.dataset import Dataset
from tfleet.errors import InputError
from tfleet.job import Job
from tfleet.job.code_files import source_files
from tfleet.store import Store, files, rollout, versions
from tfleet.store.run import Run, RunPlan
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


@contextmanager
def open_run(store: Store, job: Job, data: Dataset) -> Iterator[Run]:
    """Locks the unfinished run of this job and data, or else a new one."""
    code = source_files(job)
    plan = _make_plan(job, store, data.fingerprint, code)
    store.create()
    with store.lock():
        unfinished = [run for run in Run.all(store, plan.job.name) if not run.finished]
        for broken in [run for run in unfinished if not run.has_plan]:
            say(f"Run {broken.number} cannot be resumed: {broken.damaged('plan.json')}")
            unfinished.remove(broken)
        run = next((run for run in unfinished if not _differences(run.plan, plan)), None)
        if run is None:
            if idle := [other for other in unfinished if other.has_checkpoint and not other.is_active()]:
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
        for name, content in code.items():
            if files.read(run.code / name) != content:  # damaged, since the plan has the same checksum
                (run.code / name).parent.mkdir(parents=True, exist_ok=True)
                files.write(run.code / name, content)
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
