"""A folder of images as training data: with a folder for each class, or beside a folder of masks."""

import os
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from tfleet.cells.text import listing
from tfleet.data.ingest import masks
from tfleet.data.ingest.staging import Block, IngestPlan
from tfleet.data.readers.formats import IMAGES
from tfleet.data.readers.image_files import decoded, image_shape
from tfleet.data.sources import File, Sources
from tfleet.errors import InputError
from tfleet.features.image import IMAGE, Image
from tfleet.job.data import DataSpec

ID = "id"
_ID_PATTERNS = {"folder": r"([^/]+)/[^/]+$", "file": r"/([^/]+?)(?:[-_ ][^-_ /]*)?\.[^./]+$"}


def read(spec: DataSpec, sources: Sources) -> tuple[IngestPlan, Iterator[Block]]:
    unusable = [key for key in ("columns", "drop", "inputs", "weight") if getattr(spec, key)]
    if unusable or len(spec.target) > 1 or spec.task == "regression":
        raise InputError(
            "A folder of images has one input, and its folders' names as classes. "
            f"Remove {listing([f'data.{key}' for key in unusable] or ['data.task and further targets'])}."
        )
    paired = masks.pairs(sources.files) if spec.task != "autoencoder" else {}
    targets = [] if spec.task == "autoencoder" else spec.target or ["mask" if paired else "label"]
    if targets in ([IMAGE], [ID]):
        raise InputError(
            f"{targets[0]!r} names another part of the data. Call the target something else, such as label."
        )
    plan = IngestPlan(split_by=[IMAGE], id=ID if spec.id else None)
    plan.targets = dict.fromkeys(targets, "per-position" if paired else "classification")
    digests = dict(zip(sources.files, sources.digests, strict=True))
    files = list(paired) or (_in_classes(sources, plan) if targets else sources.files)
    shape = image_shape(spec, [file.path for file in files if file.split == "train"])
    plan.arrays = [Image(shape=shape)]
    ids = _ids(spec.id, files) if spec.id else {}
    codes, plan.class_names = masks.classes(list(paired.values()), spec.classes) if paired else ({}, [])

    def blocks() -> Iterator[Block]:
        start = 0
        for pixels in decoded([file.path for file in files], shape):
            for split, group in groupby(files[start : start + len(pixels)], lambda file: file.split):
                part = list(group)
                # The file's hash, not the pixels', so that the split does not depend on data.image.
                cells = {IMAGE: pa.array([int(digests[file][:16], 16) for file in part], pa.uint64())}
                arrays = {IMAGE: pixels[: len(part)]}
                if paired:
                    arrays[targets[0]] = masks.read([paired[file] for file in part], codes, shape[:2])
                elif targets:
                    cells[targets[0]] = pa.array([_text(file.label) for file in part])
                yield Block(
                    split, cells | ({ID: pa.array([ids[file] for file in part])} if ids else {}), arrays
                )
                pixels, start = pixels[len(part) :], start + len(part)

    return plan, blocks()


def _text(name: str | Path) -> str:
    return os.fsencode(name).decode(errors="replace")


def _in_classes(sources: Sources, plan: IngestPlan) -> list[File]:
    files = [file for file in sources.files if file.label.strip()]
    loose = [file.path for file in sources.files if not file.label.strip()]
    if len(loose) > len(files):
        raise InputError(
            f"{loose[0]} is not in a class's folder. Expected a folder for each class, such as "
            "pets/cat/1.jpg, or set data.task to autoencoder."
        )
    sources.ignored += loose
    labels = {file.label for file in files}
    roots = {next(p for p in file.path.parents if p.name == file.label).parent for file in files}
    folders = {
        each.name for root in roots for each in root.iterdir() if each.is_dir() and each.name[0] not in "._@"
    }
    if lost := sorted(map(_text, folders - labels)):
        plan.notes.append(
            f"No class for the folder{'s' * (len(lost) > 1)} {listing(lost)}: no {IMAGES} image is in there"
        )
    return files


def _ids(rule: str, files: list[File]) -> dict[File, str]:
    """`rule` is folder, file, or a pattern whose first group is the id."""
    advice = (
        "Expected folder, file, or a regular expression with the id in brackets, such as 'patient(\\d+)'."
    )
    try:
        pattern = re.compile(_ID_PATTERNS.get(rule, rule))
    except re.error as error:
        raise InputError(f"data.id is {rule!r}: {error}. {advice}") from None
    ids = {}
    for file in files:
        found = list(pattern.finditer(_text(file.path)))
        if not found or not pattern.groups or not found[-1][1]:
            raise InputError(f"data.id is {rule!r}, which finds no id in {file.path}. {advice}")
        ids[file] = found[-1][1]
    if len(different := set(ids.values())) < 3 or different <= {file.label for file in files}:
        raise InputError(
            f"data.id is {rule!r}, which gives only the ids {listing(sorted(different), 5)}. {advice}"
        )
    return ids
