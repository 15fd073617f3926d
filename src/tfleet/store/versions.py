"""Numbered, immutable SavedModels, each with the record of how it was made."""

from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tfleet.errors import InputError, TfleetError
from tfleet.names import check_name
from tfleet.store import files
from tfleet.store.layout import Store

RECORD = "version.json"
KERAS_MODEL = "model.keras"
KERAS_WEIGHTS = "model.weights.h5"  # in its place, for a model that Keras cannot save whole
SCHEMA = "schema.json"
SEEN_ROWS = "seen.npy"
_WAY_BACK = "Restore it from a backup, `promote` another version, or train a new one."


class Verdict(BaseModel):
    """What the quality gate decided."""

    passed: bool
    reason: str
    metric: str | None = None
    score: float | None = None
    against: str | None = None  # "constant", or "version N"
    against_score: float | None = None
    rows: int = 0
    held: bool = False  # not passed, but only a person can tell whether it is worse
    best: int | None = (
        None  # an earlier version that is better than this one, which later ones must stay near
    )


class Record(BaseModel):
    created: datetime
    run: int
    job: dict[str, Any]
    data: str  # fingerprint
    code: dict[str, str]  # checksums of the model's source files, copied into the version's `code/`
    libraries: dict[str, str]
    metrics: dict[str, float]
    gate: Verdict
    checksums: dict[str, str] = {}


def numbers(store: Store, name: str) -> list[int]:
    """A model's versions, oldest first. Refuses a name that has none."""
    found = files.numbered(store.model(name))
    if not found:
        known = ", ".join(store.names())
        advice = f"It has: {known}." if known else "Train one, or name another store with --store."
        raise InputError(f"The store {store.root} has no model {name!r}. {advice}")
    return found


def read(store: Store, name: str, version: int) -> Record:
    path = store.version(name, version) / RECORD
    if not files.exists(path.parent):
        known = ", ".join(map(str, numbers(store, name)))
        raise InputError(f"{name} has no version {version}. It has: {known}.")
    try:
        return Record.model_validate_json(files.read(path) or b"")
    except ValueError:
        raise damaged(path) from None


def damaged(file: Path) -> TfleetError:
    return TfleetError(f"{file} is missing or damaged. {_WAY_BACK}")


def references(store: Store, name: str, version: int) -> Path:
    """Some of the version's held-out rows. They are outside models/, so that servers cannot read them."""
    return store.root / "references" / check_name(name) / f"{version}.npz"


def add(store: Store, name: str, draft: Path, record: Record, rows: Path | None = None) -> int:
    """Moves a finished export and its reference `rows`, on the store's own volume, under the next number."""
    contents = sorted(path for path in draft.rglob("*") if path.is_file() and path != draft / RECORD)
    record.checksums = {path.relative_to(draft).as_posix(): files.checksum(path) for path in contents}
    (draft / RECORD).write_text(record.model_dump_json(indent=1))
    store.model(name).mkdir(parents=True, exist_ok=True)
    with store.lock():
        version = max(files.numbered(store.model(name)), default=0) + 1
        # The rows go first. They count only once the version is there, and else the next one replaces them.
        files.remove(target := references(store, name, version))
        if rows:
            target.parent.mkdir(parents=True, exist_ok=True)
            files.commit(rows, target)
        files.commit(draft, store.version(name, version))
    return version


def damaged_file(folder: Path) -> str | None:
    """The first of a version's files that is no longer the one that was verified."""
    try:
        checksums = Record.model_validate_json(files.read(folder / RECORD) or b"").checksums
    except (OSError, ValueError):
        return RECORD
    changed = (
        f for f, sum_ in checksums.items() if not (folder / f).is_file() or files.checksum(folder / f) != sum_
    )
    return next(changed, None)


def verify(store: Store, name: str, version: int) -> None:
    """Refuses a version that is missing or damaged."""
    read(store, name, version)
    if file := damaged_file(store.version(name, version)):
        raise TfleetError(f"Version {version} of {name} is damaged: {file} fails its checksum. {_WAY_BACK}")
