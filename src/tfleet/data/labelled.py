"""Any labelled data as requests to one version, with no split and nothing fitted."""

import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from tfleet.data import serving_inputs, sources
from tfleet.data.build import INGESTERS
from tfleet.data.ingest import from_tables
from tfleet.data.ingest.staging import Block, IngestPlan, stage
from tfleet.data.readers.table_files import open_as_trained
from tfleet.data.row_store import RowStore
from tfleet.data.serving_inputs import RequestBatch, SplitRows
from tfleet.errors import InputError
from tfleet.features.base import Column
from tfleet.features.category import Category
from tfleet.features.kinds import COLUMNS
from tfleet.features.number import Number
from tfleet.features.schema import Schema
from tfleet.job.data import DataSpec, ImageSize


def requests(spec: DataSpec, schema: Schema) -> Iterator[RequestBatch]:
    """The rows that have a target. `spec` gives the files, how they are written, and any markers."""
    found = sources.find(spec)
    if (found.form == "tables") != bool(schema.columns) and not schema.has_images:
        raise InputError(
            f"{spec.path[0]} holds {found.form}, "
            f"but the model takes {'a table' if schema.columns else 'arrays'}."
        )
    plan, blocks = (_of_tables if schema.columns else _of_arrays)(spec, found, schema)
    with tempfile.TemporaryDirectory(prefix="tfleet-") as folder:
        staged = stage(plan, blocks, Path(folder), Path(folder))
        store = RowStore(Path(folder))
        arrays = {f"input-{place}": staged.arrays[array.name] for place, array in enumerate(plan.arrays)}
        for place, (target, name) in enumerate(zip(schema.targets, plan.targets, strict=True)):
            if not target.in_cells:
                if name not in staged.arrays or staged.arrays[name].shape[1:] != target.shape:
                    raise InputError(f"The data has no target {name!r} of shape {target.shape}.")
                arrays[f"target-{place}"] = staged.arrays[name]
        own = schema.model_copy(update={"arrays": plan.arrays})
        yield from serving_inputs.requests(SplitRows(own, store, None, np.arange(len(store)), arrays), schema)


def _of_tables(spec: DataSpec, found: sources.Sources, schema: Schema) -> tuple[IngestPlan, Iterator[Block]]:
    plan = IngestPlan(targets={target.name: "auto" for target in schema.targets})
    for name in plan.targets:
        plan.missing[name] = (
            spec.missing.get(name, []) if isinstance(spec.missing, dict) else spec.missing or []
        )
    decimal = next(filter(None, (getattr(column, "decimal", None) for column in schema.columns)), None)
    parsers: dict[str, Column] = {name: Category(name=name) for name in schema.key}
    parsers |= {
        t.name: Number(name=t.name, decimal=decimal, missing=plan.missing[t.name])
        for t in schema.targets
        if not t.classes
    }
    parsers |= {t.name: Category(name=t.name) for t in schema.targets if t.classes}
    parsers |= {column.name: column for column in schema.columns}
    tables = (
        open_as_trained(file.path, from_tables.reading_of(spec), schema.layout, parsers)
        for file in found.files
    )
    return plan, chain.from_iterable(
        from_tables.table_blocks(table, "test", plan, parsers, []) for table in tables
    )


def _of_arrays(spec: DataSpec, found: sources.Sources, schema: Schema) -> tuple[IngestPlan, Iterator[Block]]:
    fields: dict[str, object] = {
        "target": [t.name for t in schema.targets],
        "task": "auto" if schema.targets else "autoencoder",
    }
    if schema.has_images:
        height, width, channels = schema.arrays[0].shape
        fields["image"] = ImageSize(height=height, width=width, channels=channels)
    if found.form == "images":
        fields["classes"] = schema.targets[0].classes if schema.targets else []
    else:
        kinds = {
            a.name: (Category if a.dtype == "int32" else Number).kind_name()
            for a in schema.arrays
            if not a.image
        }
        fields["columns"] = kinds | {
            t.name: t.column_kind for t in schema.targets if t.column_kind in COLUMNS
        }
        fields["id"] = schema.key[0] if schema.key_is_id else None
    return INGESTERS[found.form](spec.model_copy(update=fields), found)
