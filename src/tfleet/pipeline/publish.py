"""Takes a trained run to a version: export, proof, gate, then the rollout."""

import platform
import shutil
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from tfleet.data.prepared import Prepared
from tfleet.store import files, rollout, versions
from tfleet.store.run import Run
from tfleet.store.versions import Record, Verdict
from tfleet.supervise.children import call


def publish(run: Run, data: Prepared, *, promote: bool) -> tuple[int, Record]:
    """Safe to repeat after a crash at any point: a run never gets two versions."""
    store, name = run.store, run.name
    version = _version_of(run)
    if version is None:
        with files.scratch(run.path) as draft:
            call(
                "tfleet.export.saved_model",
                {"run": str(run.path), "draft": str(draft)},
                run.logs / "export.log",
            )
            _furnish(run, data, draft)
            while version is None:
                live = rollout.live(store, name)
                record = _record(run, _prove(run, draft, live))
                with store.lock():
                    # If another run went live meanwhile, that one is now the version to beat.
                    if rollout.live(store, name) == live:
                        run.save("judged", {"live": live})
                        version = versions.add(store, name, draft, record)
                        _go_live(run, version, record, promote)
    else:
        record = versions.read(store, name, version)
        _go_live(run, version, record, promote)
    return version, record


def _go_live(run: Run, version: int, record: Record, promote: bool) -> None:
    with run.store.lock():
        if promote and record.gate.passed and rollout.live(run.store, run.name) == run.load("judged")["live"]:
            rollout.promote(run.store, run.name, version)


def _version_of(run: Run) -> int | None:
    """The version that a run added before it was killed."""
    if judged := run.load("judged"):
        for number in files.numbered(run.store.model(run.name)):
            if (
                number > (judged["live"] or 0)
                and versions.read(run.store, run.name, number).run == run.number
            ):
                return number
    return None


def _prove(run: Run, draft: Path, live: int | None) -> dict[str, Any]:
    arguments = {"run": str(run.path), "draft": str(draft), "live": live}
    return next(
        m for m in call("tfleet.export.proof", arguments, run.logs / "proof.log") if m["event"] == "result"
    )


def _furnish(run: Run, data: Prepared, draft: Path) -> None:
    """Adds what makes a version whole without its run."""
    for path in run.trained.iterdir():
        shutil.copyfile(path, draft / path.name)
    for name in run.plan.code:
        (draft / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(run.code / name, draft / "code" / name)
    (draft / versions.SCHEMA).write_text(data.schema.model_dump_json())
    np.save(draft / versions.SEEN_ROWS, data.seen())


def _record(run: Run, proven: dict[str, Any]) -> Record:
    libraries = {name: metadata.version(name) for name in ("tfleet", "tensorflow", "keras", "numpy")}
    return Record(
        created=datetime.now(UTC),
        run=run.number,
        job=run.plan.job.model_dump(mode="json"),
        data=run.plan.data,
        code=run.plan.code,
        libraries=libraries | {"python": platform.python_version()},
        metrics=proven["metrics"],
        gate=Verdict(**proven["gate"]),
    )
