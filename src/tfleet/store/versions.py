"""Numbered, immutable SavedModels, each with the record of how it was made."""

from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tfleet.errors import InputError, TfleetError
from tfleet.store import files
from tfleet.store.layout import Store

RECORD = "version.json"
KERAS_MODEL = "model.keras"
KERAS_WEIGHTS = "model.weights.h5"  # in its place, for a model that Keras cannot save whole
SCHEMA = "schema.json"
SEEN_ROWS = "seen.npy"


class Verdict(BaseModel):
    """What the quality gate decided."""

    passed: bool
    reason: str
    metric: str | None = None
    score: float | None = None
    against: str | None = None  # "constant", or "version N"
    against_score: float | None = None
    rows: int = 0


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
    if not path.parent.exists():
        known = ", ".join(map(str, numbers(store, name)))
        raise InputError(f"{name} has no version {version}. It has: {known}.")
    try:
        return Record.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValueError):
        raise TfleetError(f"{path} is missing or damaged. Restore that version, or delete it.") from None


def add(store: Store, name: str, draft: Path, record: Record) -> int:
    """Moves a finished export, on the store's own volume, into place under the next number."""
    contents = sorted(path for path in draft.rglob("*") if path.is_file() and path != draft / RECORD)
    record.checksums = {path.relative_to(draft).as_posix(): files.checksum(path) for path in contents}
    (draft / RECORD).write_text(record.model_dump_json(indent=1))
    store.model(name).mkdir(parents=True, exist_ok=True)
    with store.lock():
        version = max(files.numbered(store.model(name)), default=0) + 1
        files.commit(draft, store.version(name, version))
    return version


def damaged_file(folder: Path) -> str | None:
    """The first of a version's files that is no longer the one that was verified."""
    try:
        checksums = Record.model_validate_json((folder / RECORD).read_bytes()).checksums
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
        raise TfleetError(
            f"Version {version} of {name} is damaged: {file} fails its checksum. "
            "Restore it from a backup, or choose another version."
        )
