"""The stages of a run: prepare, fit, export, evaluate and register. Each can be used without the next.

Example:
    data = prepare(job, store)
    with runs.open_run(store, job, data) as run:
        print(fit(run, LocalWorkers(2)).validation)
"""

import io
import platform
import shutil
import zipfile
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import numpy as np

from tfleet.data.dataset import Dataset
from tfleet.errors import TfleetError
from tfleet.pipeline.preparation import prepare as prepare
from tfleet.pipeline.progress import following
from tfleet.runtime.artifact import Artifact
from tfleet.store import files, rollout, versions
from tfleet.store.run import Run
from tfleet.store.run_state import Judged, Trained
from tfleet.store.versions import Record
from tfleet.supervise.children import call
from tfleet.supervise.requests import Evaluate, Evaluation, Export

Workers = Callable[[Run], None]
"""Runs a run's workers, on this machine or on a cluster, and returns when they have finished."""


def fit(run: Run, workers: Workers) -> Trained:
    """Trains to the end, from the newest checkpoint, and validates. Nothing is exported."""
    if (earlier := run.load(Trained)) and not earlier.unservable and not _is_whole(run.expected):
        run.forget(Trained)  # the workers write it again, from the last checkpoint
    while not (trained := run.load(Trained)):
        with following(run):
            workers(run)
    return trained


def _is_whole(archive: Path) -> bool:
    try:
        return not zipfile.ZipFile(io.BytesIO(files.read(archive) or b"")).testzip()
    except zipfile.BadZipFile:
        return False


def export(run: Run, folder: Path) -> Artifact:
    """Writes a fitted run's model to a new folder, with all that it needs to outlive the run."""
    call(Export(run=run.path, folder=folder), run.logs / "export.log")
    shutil.copytree(run.trained, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for name in run.plan.code:
        (folder / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(run.code / name, folder / "code" / name)
    data = Dataset(run.data)
    seen = data.seen()
    if _is_sound(run, start := run.plan.start_from) and start:  # its weights know that version's rows too
        seen = np.union1d(seen, Artifact.of(run.store, run.name, start).seen)
    return Artifact.describe(folder, data.schema, seen)


def evaluate(run: Run, trained: Trained, artifact: Artifact, live: int | None) -> Evaluation:
    """Verifies, scores and gates an artifact, in a process that never saw the model's code."""
    # Reduced precision, and a GPU's TF32, round differently from the export's float32.
    exact = run.plan.job.train.precision == "float32" and not trained.gpu
    store, name = run.store, run.name
    history = rollout.read(store).history.get(name, []) if live else []
    # If the live version is damaged, the one before it stands in.
    sound = next((number for number in (live, *reversed(history)) if _is_sound(run, number)), None)
    best = sound and versions.read(store, name, sound).gate.best
    request = Evaluate(
        artifact=artifact.path,
        data=run.data,
        job=run.plan.job,
        store=store.root,
        live=sound,
        best=best if _is_sound(run, best) else None,
        expected=run.expected,
        tolerance=1e-3 if exact else 0.1,
        predictions=run.predictions,
    )
    found = next(reply for reply in call(request, run.logs / "evaluate.log") if isinstance(reply, Evaluation))
    if live and live != sound:
        file = versions.damaged_file(store.version(name, live))
        found.gate.reason += f"; it cannot be compared with live version {live}, whose {file} is damaged"
        if found.gate.passed and not sound:
            found.gate.passed, found.gate.held = False, True
    return found


def _is_sound(run: Run, version: int | None) -> bool:
    return version is not None and not versions.damaged_file(run.store.version(run.name, version))


def register(
    run: Run, artifact: Artifact, evaluation: Evaluation, live: int | None, rows: Path
) -> int | None:
    """Gives an artifact and its reference `rows` the next version number.

    Returns None if `live`, which it was judged against, is no longer live.
    """
    libraries = {name: metadata.version(name) for name in ("tfleet", "tensorflow", "keras", "numpy")}
    record = Record(
        created=datetime.now(UTC),
        run=run.number,
        job=run.plan.job.model_dump(mode="json"),
        data=run.plan.data,
        code=run.plan.code,
        libraries=libraries | {"python": platform.python_version()},
        metrics=evaluation.metrics,
        gate=evaluation.gate,
    )
    with run.store.lock():
        if rollout.live(run.store, run.name) != live:
            return None
        run.save(Judged(live=live))
        return versions.add(run.store, run.name, artifact.path, record, rows)


def registered(run: Run) -> int | None:
    """The version that a run added before it was killed."""
    if judged := run.load(Judged):
        for number in files.numbered(run.store.model(run.name)):
            with suppress(TfleetError):  # a damaged version is no use to the run, whoever added it
                record = versions.read(run.store, run.name, number)
                if number > (judged.live or 0) and record.run == run.number:
                    return number
    return None
