"""Writes a dataset's folder: reads the source, splits it, fits the schema and prepares each split."""

import functools
import json
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from tfleet.cells.text import listing
from tfleet.data import near_duplicates, odd_values, repeats
from tfleet.data.continuity import Adjustments
from tfleet.data.dataset import DESCRIPTION, checksums
from tfleet.data.fit import fit_schema
from tfleet.data.ingest import from_arrays, from_images, from_tables
from tfleet.data.ingest.staging import IngestPlan, Staged, stage
from tfleet.data.row_store import RowStore, blocks
from tfleet.data.sources import Sources
from tfleet.data.split import split
from tfleet.features.image import IMAGE
from tfleet.features.schema import Schema
from tfleet.job.data import DataSpec

INGESTERS = {"tables": from_tables.read, "arrays": from_arrays.read, "images": from_images.read}


def build(spec: DataSpec, found: Sources, adjustments: Adjustments, folder: Path, spill: Path) -> None:
    plan, source_blocks = INGESTERS[found.form](adjustments.applied_to(spec), found)
    plan.left_out |= adjustments.held
    staged = stage(plan, source_blocks, folder, spill)
    rows = RowStore(folder)
    odd_values.settle(plan, rows, staged.counts["train"])
    originals = _originals(plan, rows, staged) if IMAGE in plan.split_by else None

    @functools.lru_cache(maxsize=1)
    def keys(names: frozenset[str]) -> np.ndarray:
        return repeats.keys(rows, list(names), plan.targets, is_id=bool(plan.id))

    def split_keys() -> np.ndarray:
        own = keys(frozenset([plan.id] if plan.id else plan.split_by))
        if plan.id or originals is None:
            return own
        lowest = own.copy()
        np.minimum.at(lowest, originals, own)
        return lowest[originals]

    splits = split(spec, staged.counts, split_keys)
    schema = adjustments.refitted(fit_schema(spec, plan, rows, staged, splits["train"]))
    if spec.split != "hash" or "test" in staged.counts:
        _leave_out_trained_rows(splits, schema, plan, rows, originals)
    np.save(folder / "keys.npy", keys(frozenset(schema.key)))
    keys.cache_clear()
    for name, indices in splits.items():
        (folder / name).mkdir()
        np.save(folder / f"{name}.npy", indices)
        _write_split(folder / name, indices, schema, plan, rows, staged)
    if ignored := [path.name for path in dict.fromkeys(found.ignored)]:
        plan.notes.append(
            f"Ignored {len(ignored):,} other file{'s' * (len(ignored) > 1)}: {listing(ignored, 3)}"
        )
    description = {
        "schema": schema.model_dump(mode="json"),
        "rows": {name: len(indices) for name, indices in splits.items()},
        "notes": plan.notes + adjustments.notes,
        "added": plan.added,
        "checksums": checksums(folder),
    }
    (folder / DESCRIPTION).write_text(json.dumps(description))


def _originals(plan: IngestPlan, rows: RowStore, staged: Staged) -> np.ndarray | None:
    if not any(array.image for array in plan.arrays):
        return None
    labels = [name for name in plan.targets if name not in staged.arrays]
    return near_duplicates.originals(
        staged.arrays[IMAGE], rows.hashes(labels) if labels else np.zeros(len(rows))
    )


def _leave_out_trained_rows(
    splits: dict[str, np.ndarray],
    schema: Schema,
    plan: IngestPlan,
    rows: RowStore,
    originals: np.ndarray | None,
) -> None:
    """A test row of which training has a copy would reward memory."""
    names = [*(feature.name for feature in schema.features), *plan.targets]
    test, trained = splits["test"], np.concatenate([splits["train"], splits["validation"]])
    hashes = rows.hashes(names)
    if (copied := np.isin(hashes[test], hashes[trained])).any():
        copied &= ~repeats.by_nature(rows, names, plan.targets, hashes)[test]
    if originals is not None:
        copied |= np.isin(originals[test], originals[trained])
    if count := int(copied.sum()):
        plan.notes.append(
            f"Left {count:,} of {len(test):,} test rows out of the score, as training has them too"
        )
        splits["test"] = test[~copied]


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
    parts |= {
        f"target-{place}": target.name for place, target in enumerate(schema.targets) if not target.in_cells
    }
    for part, name in parts.items():
        values = staged.arrays[name]
        _write(folder, count, ({part: values[block]} for block in blocks(indices, values[0].nbytes)))


def _prepared(schema: Schema, weight: str | None, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
    arrays = {
        key: np.stack([column.prepare(batch[column.name]) for column in columns], axis=1)
        for key, columns in schema.column_groups().items()
    }
    for place, target in enumerate(schema.targets):
        if target.in_cells:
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
