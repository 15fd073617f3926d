"""Which files a job's data is in, and a fingerprint of what they hold."""

import glob
import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from tfleet.cells.text import listing
from tfleet.data.readers import formats
from tfleet.data.readers.formats import form_of
from tfleet.data.split import SPLITS
from tfleet.errors import InputError
from tfleet.job.data import DataSpec
from tfleet.store.files import checksum

FORMAT = 2  # raised whenever the same files would be prepared differently
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
IMAGE_FOLDERS = ("images", "image", "imgs", "img")
MASK_FOLDERS = ("masks", "mask", "labels", "annotations", "segmentations", "trimaps")


class File(NamedTuple):
    path: Path
    split: str  # files given as `path` are "train", and the other splits may be taken from them
    label: str = ""  # an image's class folder

    def meaning(self, form: str, spec: DataSpec) -> list[str]:
        """The parts of its path that are data: a class, an id, the name of its mask, or partitions."""
        named = form == "images" and (spec.id or self.label.lower() in (*IMAGE_FOLDERS, *MASK_FOLDERS))
        return [
            self.label,
            *(self.path.parts[-2:] if named else (p for p in self.path.parts[:-1] if "=" in p)),
        ]


@dataclass
class Sources:
    form: str  # tables, arrays or images
    files: list[File]
    ignored: list[Path]

    def stamp(self) -> list[tuple[int, int]]:
        """Changes when a file is written to."""
        return [(status.st_size, status.st_mtime_ns) for status in (file.path.stat() for file in self.files)]

    @cached_property
    def digests(self) -> list[str]:
        return [checksum(file.path) for file in self.files]

    def fingerprint(self, spec: DataSpec, adjustments: object, version: int = FORMAT) -> str:
        """The same for the same content and settings, wherever the files are."""
        given = {key for key in ("path", "validation", "test") if isinstance(getattr(spec, key), list)}
        content = [
            (file.split, file.label if version == 1 else file.meaning(self.form, spec), digest)
            for file, digest in zip(self.files, self.digests, strict=True)
        ]
        settings = spec.model_dump(mode="json", exclude=given, exclude_defaults=True)
        return hashlib.sha256(json.dumps([version, settings, adjustments, content]).encode()).hexdigest()[:24]


def find(spec: DataSpec) -> Sources:
    files: list[File] = []
    ignored: list[Path] = []
    for split, paths in zip(SPLITS, (spec.path, spec.validation, spec.test), strict=True):
        for path in chain.from_iterable(map(_expand, paths if isinstance(paths, list) else [])):
            files += _in_folder(path, split, ignored) if path.is_dir() else [File(path, split)]
    forms = {form_of(file.path) or "tables": file.path for file in files}
    if len(forms) > 1:
        kinds = " and ".join(f"{form} ({path})" for form, path in forms.items())
        raise InputError(f"The data mixes {kinds}. Expected files of one sort.")
    seen: dict[Path, str] = {}
    for file in files:
        if file.path in seen:
            raise InputError(
                f"{file.path} is given twice, as {seen[file.path]} and as {file.split} data. Name it once."
            )
        seen[file.path] = file.split
    return Sources(next(iter(forms)), sorted(files, key=lambda file: SPLITS.index(file.split)), ignored)


def _expand(path: Path) -> list[Path]:
    if path.exists():
        if not (path.is_file() or path.is_dir()):
            raise InputError(
                f"{path} is a pipe or device, but data is read more than once. Save it to a file."
            )
        return [path]
    pattern = glob.escape(str(path)).replace("[*]", "*")
    if not (matches := sorted(glob.glob(pattern, recursive=True))):  # noqa: PTH207
        raise InputError(f"There is no file or folder {path}. Check the path.")
    return [Path(match) for match in matches]


def walk(folder: Path, parts: tuple[str, ...] = ()) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Each file with the folders it is in, less what operating systems and Spark leave behind."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "_temporary", "_SUCCESS", "@eaDir"):
            continue
        path = folder / entry.name
        if entry.is_dir():
            if not (entry.is_symlink() and folder.resolve().is_relative_to(path.resolve())):
                yield from walk(path, (*parts, entry.name))
        elif entry.is_file() or entry.is_symlink():  # a broken link is reported when it is read
            yield path, parts


def _in_folder(folder: Path, split: str, ignored: list[Path]) -> list[File]:
    found = [(path, parts, form_of(path)) for path, parts in walk(folder)]
    forms = [form for _, _, form in found if form]
    if any(path.name == "saved_model.pb" for path, _, _ in found):
        raise InputError(f"{folder} holds a SavedModel, not data. {formats.MODEL_ADVICE}.")
    if not forms:
        for path, _, _ in found:
            formats.refuse_unread(path)
        raise InputError(
            f"{folder} holds no data. Expected tables, NPZ or HDF5 files, or a folder of {formats.IMAGES} "
            f"images for each class. It has: {listing([entry[0].name for entry in found], 5) or 'none'}."
        )
    usual = max(sorted(set(forms), reverse=True), key=forms.count)
    ignored += [path for path, _, form in found if form != usual]
    kept = [(path, parts) for path, parts, form in found if form == usual]

    def named_split(path: Path, parts: tuple[str, ...]) -> str | None:
        return SPLIT_WORDS.get((parts[0] if parts else path.name.partition(".")[0]).lower())

    named = {named_split(path, parts) for path, parts in kept}
    if split == "train" and "train" in named and len(named - {None}) > 1:
        ignored += [path for path, parts in kept if not named_split(path, parts)]
        return [
            File(path, own, "".join(parts[1:2])) for path, parts in kept if (own := named_split(path, parts))
        ]
    return [File(path, split, "".join(parts[:1])) for path, parts in kept]
