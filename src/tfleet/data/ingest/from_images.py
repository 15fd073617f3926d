"""A folder of images for each class as training data."""

import json
import math
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import numpy as np
import PIL.Image
import pyarrow as pa

from tfleet.cells.text import listing
from tfleet.data.ingest.staging import Block, IngestPlan
from tfleet.data.row_store import BLOCK_BYTES
from tfleet.data.sources import Sources
from tfleet.errors import InputError, TfleetError
from tfleet.features.image import IMAGE, Image
from tfleet.job.data import DataSpec

_KEPT_UP_TO, _USUAL_SIDE = 224, 128


def read(spec: DataSpec, sources: Sources) -> tuple[IngestPlan, Iterator[Block]]:
    unusable = [key for key in ("columns", "drop", "inputs", "id", "weight") if getattr(spec, key)]
    if unusable or len(spec.target) > 1 or spec.task == "regression":
        raise InputError(
            "A folder of images has one input, and its folders' names as classes. "
            f"Remove {listing([f'data.{key}' for key in unusable] or ['data.task and further targets'])}."
        )
    target = [] if spec.task == "autoencoder" else spec.target or ["label"]
    if target == [IMAGE]:
        raise InputError(f"{IMAGE!r} is the input's name. Give the target another, such as label.")
    found = list(zip(sources.files, sources.digests, strict=True))
    if target:
        untracked = [file.path for file, _ in found if not file.label.strip()]
        if len(untracked) * 2 > len(found):
            raise InputError(
                f"{untracked[0]} is not in a class's folder. Expected a folder for each class, such as "
                "pets/cat/1.jpg, or set data.task to autoencoder."
            )
        sources.ignored += [path.name for path in untracked]
        found = [(file, digest) for file, digest in found if file.label.strip()]
    paths = [file.path for file, _ in found]
    shape = _shape(spec, [file.path for file, _ in found if file.split == "train"])
    plan = IngestPlan(
        arrays=[Image(shape=shape)],
        targets=dict.fromkeys(target, "classification"),
        split_by=[IMAGE],
    )

    def blocks() -> Iterator[Block]:
        start = 0
        for pixels in _decoded(paths, shape):
            for split, group in groupby(found[start : start + len(pixels)], lambda entry: entry[0].split):
                files, digests = zip(*group, strict=True)
                # The file's hash, not the pixels', so that the split does not depend on data.image.
                cells = {IMAGE: pa.array([int(digest[:16], 16) for digest in digests], pa.uint64())}
                labels = [os.fsencode(file.label).decode(errors="replace") for file in files]
                cells |= {name: pa.array(labels) for name in target}
                yield Block(split, cells, {IMAGE: pixels[: len(files)]})
                pixels, start = pixels[len(files) :], start + len(files)

    return plan, blocks()


def _shape(spec: DataSpec, paths: list[Path]) -> tuple[int, int, int]:
    """The job's size; else the images' own if they share a small one; else a square."""
    sizes, grey = [], True
    with warnings.catch_warnings(action="ignore"):
        for path in paths[:: max(1, len(paths) // 200)]:
            # A file that Pillow cannot open is named when it is decoded.
            with (
                suppress(OSError, PIL.Image.DecompressionBombError),
                PIL.Image.open(path, formats=["JPEG", "PNG"]) as image,
            ):
                turned = image.format == "JPEG" and image.getexif().get(0x0112, 1) in (5, 6, 7, 8)
                sizes.append(image.size if turned else image.size[::-1])
                grey &= image.mode in ("1", "L", "LA", "I;16")
    channels = 1 if grey else 3
    if spec.image:
        return spec.image.height, spec.image.width, spec.image.channels or channels
    if len(set(sizes)) == 1 and max(sizes[0]) <= _KEPT_UP_TO:
        return *sizes[0], channels
    side = min(_USUAL_SIDE, int(np.median(sizes))) if sizes else _USUAL_SIDE
    return side, side, channels


def _decoded(paths: list[Path], shape: tuple[int, int, int]) -> Iterator[np.ndarray]:
    """Decodes in a child, which keeps TensorFlow out of this process. It ends when its pipe closes."""
    row_bytes = math.prod(shape)
    rows = max(1, BLOCK_BYTES // row_bytes)
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as log:
        request.write(json.dumps([shape, list(map(str, paths))]).encode())
        request.seek(0)
        command = [sys.executable, "-P", "-m", "tfleet.data.readers.image_decoder"]
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "TF_CPP_MIN_LOG_LEVEL": "3"}
        with subprocess.Popen(
            command, stdin=request, stdout=subprocess.PIPE, stderr=log, env=environment
        ) as child:
            try:
                for start in range(0, len(paths), rows):
                    size = min(rows, len(paths) - start) * row_bytes
                    if not child.stdout or len(data := child.stdout.read(size)) < size:
                        status = child.wait()
                        log.seek(0)
                        last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                        if status == InputError.exit_code:
                            raise InputError(last)
                        raise TfleetError(f"Decoding the images stopped with status {status}: {last}")
                    yield np.frombuffer(data, np.uint8).reshape(-1, *shape)
            finally:
                child.kill()
