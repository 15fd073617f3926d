"""Prepares a job's data, once for each content and `data` section."""

import functools
import json
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from tfleet.cells.text import listing, normalize_name
from tfleet.data import sources
from tfleet.data.dataset import DESCRIPTION, Dataset
from tfleet.data.fit import fit_schema
from tfleet.data.ingest import from_arrays, from_images, from_tables
from tfleet.data.ingest.roles import BY_THE_JOB
from tfleet.data.ingest.staging import IngestPlan, Staged, stage
from tfleet.data.row_store import RowStore, blocks
from tfleet.data.split import split
from tfleet.errors import InputError, TfleetError
from tfleet.features.schema import Schema
from tfleet.job.data import DataSpec
from tfleet.store import files

_ABANDONED_SECONDS = 24 * 3600
_INGESTERS = {"tables": from_tables.read, "arrays": from_arrays.read, "images": from_images.read}


def prepare(spec: DataSpec, cache: Path, live: Schema | None = None) -> Dataset:
    """The prepared data under `cache`, which is written whole or not at all.

    As data grows, a column can cross the line between a category and an identifier. Given the `live`
    version's schema, such a column keeps the part that it has there, so that clients keep working.
    """
    data = _prepare(spec, cache, [])
    if not live:
        return data
    chosen = {normalize_name(name) for names in (spec.columns, *spec.inputs.values()) for name in names}
    unused_then, unused_now = _guessed_unusable(live), _guessed_unusable(data.schema)
    held = [
        column.name for column in data.schema.columns if normalize_name(column.name) in unused_then - chosen
    ]
    kept = {column.name: column.kind for column in live.columns if normalize_name(column.name) in unused_now}
    kept = {
        name: kind for name, kind in kept.items() if "empty" not in data.schema.left_out.get(name, "empty")
    }
    if not held and not kept:
        return data
    changes = {"drop": [*spec.drop, *held], "columns": kept | spec.columns}
    return _prepare(spec.model_copy(update=changes), cache, held)


def _guessed_unusable(schema: Schema) -> set[str]:
    return {normalize_name(name) for name, why in schema.left_out.items() if why not in BY_THE_JOB}


def _prepare(spec: DataSpec, cache: Path, held: list[str]) -> Dataset:
    try:
        found = sources.find(spec)
        stamp = found.stamp()
        folder = cache / found.fingerprint(spec, held)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if folder.is_dir():
        return Dataset(folder)
    made = [path for path in (cache, *cache.parents) if not path.exists()]
    try:
        cache.mkdir(parents=True, exist_ok=True)
        _sweep(cache)
        with files.scratch(cache) as draft, files.scratch(cache) as spill:
            draft.mkdir()
            spill.mkdir()
            _build(spec, found, held, draft, spill)
            if found.stamp() != stamp:
                raise InputError("The data changed while it was being read. Run again once it is written.")
            files.commit(draft, folder)
    except OSError as error:
        if not folder.is_dir():  # if it is, another run prepared the same data first
            raise TfleetError(
                f"Cannot write the prepared data to {cache}: {error.strerror or error}."
            ) from None
    finally:
        for path in [] if folder.is_dir() else made:
            with suppress(OSError):
                path.rmdir()
    return Dataset(folder)


def _sweep(cache: Path) -> None:
    """Removes what killed runs left."""
    for path in cache.glob(files.SCRATCH_PREFIX + "*"):
        with suppress(FileNotFoundError):
            if time.time() - max(p.stat().st_mtime for p in (path, *path.rglob("*"))) > _ABANDONED_SECONDS:
                files.remove(path)


def _build(spec: DataSpec, found: sources.Sources, held: list[str], folder: Path, spill: Path) -> None:
    plan, source_blocks = _INGESTERS[found.form](spec, found)
    plan.left_out |= dict.fromkeys(
        held, "the live version left it out; give it a kind in data.columns to add it"
    )
    staged = stage(plan, source_blocks, folder, spill)
    rows = RowStore(folder)

    @functools.lru_cache(maxsize=1)
    def keys(names: frozenset[str]) -> np.ndarray:
        return rows.keys(list(names), is_id=bool(plan.id))

    splits = split(spec, staged.counts, lambda: keys(frozenset([plan.id] if plan.id else plan.split_by)))
    schema = fit_schema(spec, plan, rows, staged, splits["train"])
    np.save(folder / "keys.npy", keys(frozenset(schema.key)))
    keys.cache_clear()
    for name, indices in splits.items():
        (folder / name).mkdir()
        np.save(folder / f"{name}.npy", indices)
        _write_split(folder / name, indices, schema, plan, rows, staged)
    if found.ignored:
        count = len(found.ignored)
        plan.notes.append(f"Ignored {count:,} other file{'s' * (count > 1)}: {listing(found.ignored, 3)}")
    description = {
        "schema": schema.model_dump(mode="json"),
        "rows": {name: len(indices) for name, indices in splits.items()},
        "notes": plan.notes,
    }
    (folder / DESCRIPTION).write_text(json.dumps(description))


def _write_split(
    folder: Path, indices: np.ndarray, schema: Schema, plan: IngestPlan, rows: RowStore, staged: Staged
) -> None:
    # An empty split is written from one row, which gives its arrays their shapes and types.
    count, indices = len(indices), indices if len(indices) else np.zeros(1, np.int64)
    names = [*(column.name for column in schema.columns), *plan.targets, *filter(None, [plan.weight])]
    if names:
        _write(
            folder, count, (_prepared(schema, plan.weight, batch) for batch in rows.gather(indices, names))
        )
    parts = {f"input-{place}": array.name for place, array in enumerate(schema.arrays)}
    parts |= {f"target-{place}": target.name for place, target in enumerate(schema.targets) if target.shape}
    for part, name in parts.items():
        values = staged.arrays[name]
        _write(folder, count, ({part: values[block]} for block in blocks(indices, values[0].nbytes)))


def _prepared(schema: Schema, weight: str | None, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
    arrays = {
        key: np.stack([column.prepare(batch[column.name]) for column in columns], axis=1)
        for key, columns in schema.column_groups().items()
    }
    for place, target in enumerate(schema.targets):
        if not target.shape:
            arrays[f"target-{place}"] = target.prepare(batch[target.name])
    return arrays | ({"weight": np.asarray(batch[weight], np.float32)} if weight else {})


def _write(folder: Path, count: int, pieces: Iterable[dict[str, np.ndarray]]) -> None:
    """Appends to .npy files. Writing through a memory map would crash on a full disk."""
    opened: dict[str, BinaryIO] = {}
    with ExitStack() as stack:
        for piece in pieces:
            for name, values in piece.items():
                if name not in opened:
                    opened[name] = stack.enter_context((folder / f"{name}.npy").open("wb"))
                    header = {
                        "descr": values.dtype.str,
                        "fortran_order": False,
                        "shape": (count, *values.shape[1:]),
                    }
                    np.lib.format.write_array_header_1_0(opened[name], header)
                if count:
                    opened[name].write(np.ascontiguousarray(values).data)
