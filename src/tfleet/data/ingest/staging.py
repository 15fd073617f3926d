"""The first pass over any source: what it holds, and its rows copied to disk in one form."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfleet.cells.missing import Markers, markers
from tfleet.cells.table import Layout
from tfleet.cells.text import distinct, flags, is_text, listing, normalize_category, normalize_text
from tfleet.data import row_keys
from tfleet.data.row_store import ROWS_FILE
from tfleet.errors import InputError
from tfleet.features.base import Column
from tfleet.features.tensor import Tensor


@dataclass
class IngestPlan:
    """The part that each column or array plays, by the name that the source gives it."""

    columns: list[Column] = field(default_factory=list)
    arrays: list[Tensor] = field(default_factory=list)
    targets: dict[str, str] = field(default_factory=dict)  # name -> auto, or a task
    missing: dict[str, list[str]] = field(default_factory=dict)  # the job's markers, by column
    class_names: list[str] = field(default_factory=list)  # if the source itself names an array's classes
    added: list[str] = field(default_factory=list)  # columns that the first file does not have
    layout: Layout | None = None
    chosen: set[str] = field(default_factory=set)  # columns whose kind the job gave
    weight: str | None = None
    id: str | None = None
    split_by: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Block(NamedTuple):
    split: str
    cells: dict[str, pa.Array]
    arrays: dict[str, np.ndarray]  # each is known by its entry in `cells`, or else by a hash of its values


class Staged(NamedTuple):
    counts: dict[str, int]  # for the splits that the source has; rows are in the order of the splits
    arrays: dict[str, np.ndarray]


def stage(plan: IngestPlan, blocks: Iterable[Block], folder: Path, spill: Path) -> Staged:
    """Writes the rows that have a target: their cells to `folder`, their arrays to `spill`."""
    counts: dict[str, int] = {}
    files: dict[str, BinaryIO] = {}
    samples, writer, untargeted = {}, None, 0
    with ExitStack() as stack:
        for split, cells, arrays in blocks:
            hashes = {name: row_keys.of_array(array) for name, array in arrays.items() if name not in cells}
            batch = pa.record_batch(cells | hashes)
            missing = np.zeros(len(batch), bool)
            for name in plan.targets:
                missing |= is_blank(batch[name]) | _marked(batch[name], markers(*plan.missing.get(name, ())))
            if missing.any():
                untargeted += int(missing.sum())
                batch, arrays = (
                    batch.filter(~missing),
                    {name: array[~missing] for name, array in arrays.items()},
                )
            counts[split] = counts.get(split, 0) + len(batch)
            writer = writer or stack.enter_context(pa.ipc.new_file(str(folder / ROWS_FILE), batch.schema))
            writer.write_batch(batch)
            for name, array in arrays.items():
                if name not in files:
                    files[name] = stack.enter_context((spill / str(len(files))).open("wb"))
                    samples[name] = array
                files[name].write(np.ascontiguousarray(array).data)
    targets = listing(list(plan.targets))
    if empty := [split for split in counts or ["train"] if not counts.get(split)]:
        reason = f"with a value for {targets}" if untargeted else "at all"
        raise InputError(f"The {empty[0]} data has no rows {reason}. Expected at least one.")
    if untargeted:
        plan.notes.append(f"Dropped {untargeted:,} row{'s' * (untargeted > 1)} with no value for {targets}")
    total = sum(counts.values())
    return Staged(
        counts,
        {
            name: np.memmap(files[name].name, sample.dtype, "r", shape=(total, *sample.shape[1:]))
            for name, sample in samples.items()
        },
    )


def is_blank(cells: pa.Array) -> np.ndarray:
    if not is_text(cells):
        return flags(cells.is_null(nan_is_null=True))
    values, places = distinct(cells)
    return flags(pc.equal(normalize_text(values), ""))[places]


def _marked(cells: pa.Array, missing: Markers) -> np.ndarray:
    if cells.type == pa.float64():
        return missing.among(np.asarray(cells))
    if not missing.words or not is_text(cells):
        return np.zeros(len(cells), bool)
    values, places = distinct(cells)
    return flags(pc.is_in(normalize_category(values), pa.array(missing.words)))[places]
